"""Export jobs, and waits that are too long to sleep through."""

import json
import shutil
import threading
import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from airflow_provider_restingest import Endpoint, Job, Step
from airflow_provider_restingest.engine import fanout
from airflow_provider_restingest.engine.common.errors import Postponed
from airflow_provider_restingest.engine.extract import extraction
from airflow_provider_restingest.engine.incremental.strategy import Run
from tests.engine.load.support import day
from tests.support.api import Reply, refused

SECRET = "s3cr3t-of-the-job-tests"
CREATE = {"method": "POST", "path": "reports", "body": {"kind": "sales"}, "keep": {"id": "$.id"}}
POLL = {"path": "reports/{job.id}", "status": "$.state", "done": "DONE", "failed": "FATAL", "empty": "NONE"}
POLL |= {"keep": {"url": "$.url"}}
DAYS = {"window": {"type": "interval", "step": "1d"}, "interval": (day(1), day(6))}
WINDOW = {"from": "{window.start:DD}", "to": "{window.end:DD}"}


def job(create=None, poll=None, **more):
    steps = [{**CREATE, **(create or {})}, {**POLL, **(poll or {})}]
    return {"path": "{job.url}", "job": {"steps": steps, "every": 0.001, **more}}


class Reports:
    """Each report is done at its `polls`th poll, and holds one row: what it was created with.

    None is done before `together` of them have been open at once.
    """

    def __init__(self, polls=3, end="DONE", together=1):
        self.together = together
        self.polls, self.end, self.created, self.asked, self.downloaded, self.most_open = polls, end, [], {}, [], 0
        self.fault, self._lock = lambda request: None, threading.Lock()

    def __call__(self, request):
        if fault := self.fault(request):
            return fault
        with self._lock:
            return self._answer(request)

    def _answer(self, request):
        if request.method == "POST":
            self.created.append(request.json)
            self.most_open = max(self.most_open, len(self.created) - len(self.downloaded))
            return Reply({"id": len(self.created) - 1}, 202)
        number = int(request.path.rpartition("/")[2])
        if request.path.startswith("/files"):
            self.downloaded.append(number)
            return [{"id": number, **self.created[number]}]
        self.asked[number] = self.asked.get(number, 0) + 1
        if self.asked[number] < self.polls or self.most_open < self.together:
            return {"state": "RUNNING", "error": "none so far", "partial": True}
        return {"state": self.end, "url": f"/files/{number}", "why": "too much data"}


def test_create_poll_and_download(serve, caplog):
    api = serve(Reports())
    caplog.set_level("INFO")
    assert api.rows(**job()) == [{"id": 0, "kind": "sales"}]
    assert "has the id '0'" in caplog.text
    assert [request.target for request in api.requests] == ["/reports", *["/reports/0"] * 3, "/files/0"]


def test_a_download_elsewhere_gets_no_credentials_or_headers(serve):
    bucket = serve(Reply(b"id\n1\n", type="text/csv"))
    api = serve(lambda r: {"id": 1} if r.body else {"state": "DONE", "url": f"{bucket.url}/f?sig=a%2Fb"})
    connection = {"password": SECRET, "secret_params": {"key": SECRET}}
    assert api.ids(connection=connection, headers={"X-Account": "7"}, **job()) == ["1"]
    [download] = bucket.requests
    assert (download.target, download.headers["Authorization"], download.headers["X-Account"]) == (
        "/f?sig=a%2Fb",
        None,
        None,
    )
    with refused("ConfigError", "allowed_origins"):
        api.ingest(params={"api_key": SECRET}, **job())
    assert len(bucket.requests) == 1


def test_a_step_stays_on_the_connections_origins(serve):
    other = serve({})
    api = serve(Reply({}, 202, {"Location": f"{other.url}/jobs/1"}))
    with refused("ConfigError", "allowed_origins"):
        api.ingest(**job({"keep": {"id": "header:Location"}}, {"path": "{job.id}"}))
    assert not other.requests


def test_failed_overdue_and_empty(serve, db):
    with refused("ResponseError", "step 2", "'FATAL'", "too much data"):
        serve(Reports(end="FATAL")).ingest(**job())
    with refused("ResponseError", "timeout", "'ODD'"):
        serve(Reports(polls=1, end="ODD")).ingest(**job(timeout=0.05))
    with refused("ResponseError", "nothing to keep at '$.link'"):
        serve(Reports()).ingest(**job(poll={"keep": {"url": "$.link"}}))
    reports = Reports()
    api = serve(reports)
    for reports.end, count in [("DONE", 1), ("NONE", 0)]:
        api.ingest(to=db.to("overwrite"), **job())
        assert db("select count(*) from t") == [(count,)]


def test_a_flag_as_the_status(serve):
    api = serve(lambda r: {"id": 1} if r.body else [{"id": 5}] if r.number == 4 else {"jobComplete": r.number == 3})
    poll = {"status": "$.jobComplete", "done": [True], "failed": [], "empty": [], "keep": {}}
    assert api.ids(**job(poll=poll) | {"path": "rows/{job.id}"}) == [5]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_slices_run_side_by_side_up_to_the_stated_number(serve, concurrency):
    reports = Reports(together=concurrency)
    rows = serve(reports).rows(**job({"body": WINDOW}, concurrency=concurrency), **DAYS)
    assert ([row["from"] for row in rows], reports.most_open) == (["01", "02", "03", "04", "05"], concurrency)


def test_parents_run_side_by_side_and_one_may_be_skipped(serve):
    reports = Reports(together=3)
    reports.fault = lambda request: request.body and request.json["shop"] == 4 and Reply({}, 404)
    settings = {"parent": [{"id": number} for number in range(8)], "errors": [{"status": 404, "action": "skip"}]}
    api = serve(reports)
    summary = api.ingest({"concurrency": 1}, **job({"body": {"shop": "{parent.id}"}}, concurrency=3), **settings)
    pairs = sorted((row["shop"], row["_parent_id"]) for row in api.table().to_pylist())
    assert (pairs, summary.skipped, reports.most_open) == ([(n, n) for n in range(8) if n != 4], 1, 3)


@pytest.mark.parametrize("failing", ["/reports/", "/files/"])
@pytest.mark.parametrize("status", [503, 403])
def test_a_retry_goes_on_with_the_jobs_that_exist_and_a_later_run_does_not(serve, failing, status):
    reports = Reports()
    api, settings = serve(reports), {**job({"body": {**WINDOW, "at": "{now:x}"}}), **DAYS, "run_id": "r"}
    reports.fault = lambda request: request.path == f"{failing}2" and Reply({}, status)
    with refused("ResponseError", str(status)):
        api.ingest(**settings)
    reports.fault = lambda request: None
    assert (api.ids(**settings), len(reports.created)) == ([0, 1, 2, 3, 4], 5)
    assert api.ids(**settings) == [5, 6, 7, 8, 9]
    assert not list(api.folder.rglob("job.blob"))


def test_a_note_with_only_the_first_fields_is_taken_up(serve):
    reports = Reports()
    api = serve(reports)
    reports.fault = lambda request: request.path == "/reports/0" and Reply({}, 503)
    with refused("ResponseError", "503"):
        api.ingest(run_id="r", **job())
    [file] = api.folder.rglob("job.blob")
    note = json.loads(file.read_text())
    file.write_text(json.dumps({name: note[name] for name in ("version", "created", "steps_done", "kept")}))
    reports.fault = lambda request: None
    assert (api.ids(run_id="r", **job()), len(reports.created)) == ([0], 1)


@pytest.mark.parametrize("ending", ["gone", "failed", "overdue", "download gone"])
def test_a_job_that_is_lost_is_created_anew(serve, ending):
    reports = Reports(polls=1, end={"failed": "FATAL", "overdue": "ODD"}.get(ending, "DONE"))
    if ending.endswith("gone"):
        path, status = ("/reports/0", 503) if ending == "gone" else ("/files/0", 404)
        reports.fault = lambda request: request.path == path and Reply({}, status)
    api = serve(reports)
    with refused("ResponseError"):
        api.ingest(run_id="r", **job(timeout=0.05))
    reports.end, reports.fault = "DONE", lambda request: request.path.endswith("/0") and Reply({}, 404)
    assert api.ids(run_id="r", **job()) == [1]


@pytest.mark.parametrize("path", ["/reports/0", "/files/0"])
def test_a_job_that_is_refused_in_two_tries_is_given_up(serve, path):
    reports = Reports(polls=1)
    api, reports.fault = serve(reports), lambda request: request.path == path and Reply({}, 400)
    for _ in range(1 if path == "/reports/0" else 2):  # a step's second refusal starts the new job at once
        with refused("ResponseError", "400"):
            api.ingest(run_id="r", **job())
        assert len(reports.created) == 1
    assert api.ids(run_id="r", **job()) == [1]


def test_a_job_whose_second_creating_step_is_refused_twice_is_replaced(serve):
    reports = Reports(polls=1)
    api, settings = serve(reports), job()
    reports.fault = lambda request: request.path.startswith("/queue") and Reply({}, 400 if "0" in request.path else 200)
    settings["job"]["steps"].insert(1, {"method": "POST", "path": "queue/{job.id}"})
    with refused("ResponseError", "step 2", "400"):
        api.ingest(run_id="r", **settings)
    assert api.ids(run_id="r", **settings) == [1]


@pytest.mark.parametrize("answer", [Reply({}, 500), Reply({"id": 0}, cut_at=3)])
def test_a_creation_with_no_answer_is_not_sent_again_until_the_user_says_so(serve, answer):
    reports = Reports(polls=1)
    api, reports.fault = serve(reports), lambda request: request.number == 1 and answer
    with refused("ResponseError", "step 1", "may have started the job", "idempotent=True") as caught:
        api.ingest(run_id="r", **job())
    assert (len(api.requests), caught.value.transient) == (1, False)
    assert api.ids(run_id="r", **job()) == [0]


@pytest.mark.parametrize(
    "settings", [job({"idempotent": True}), {**job(), "errors": [{"status": 500, "action": "retry"}]}]
)
def test_a_creation_is_sent_again_where_that_is_allowed(serve, settings):
    reports = Reports(polls=1)
    reports.fault = lambda request: request.number == 1 and Reply({}, 500)
    assert serve(reports).ids(**settings) == [0]


def test_an_unanswered_creation_outranks_an_error_that_would_be_retried(serve):
    is_creating = threading.Event()

    def respond(request):
        if request.json["shop"] == 0:
            is_creating.wait(5)
            return Reply({}, 429)
        is_creating.set()
        time.sleep(0.3)
        return Reply({}, 504)

    settings = {"parent": [{"id": 0}, {"id": 1}], "run_id": "r", **job({"body": {"shop": "{parent.id}"}})}
    with refused("ResponseError", "504", "may have started") as caught:
        serve(respond).ingest({"concurrency": 2}, **settings)
    assert not caught.value.transient


def test_a_worker_that_dies_while_it_creates_jobs_is_reported_once(serve):
    """The staging is put back as it was while both requests were open, which is what a killed worker leaves."""
    reports, both_are_open = Reports(polls=1), threading.Barrier(2, lambda: shutil.copytree(api.folder, left))
    api = serve(reports)
    left = api.folder.with_name("left")
    reports.fault = lambda request: (both_are_open.wait(5), Reply({}, 400))[1]
    settings = {"parent": [{"id": 0}, {"id": 1}], "run_id": "r", **job({"body": {"shop": "{parent.id}"}})}
    with refused("ResponseError", "400"):
        api.ingest({"concurrency": 2}, **settings)
    shutil.copytree(left, api.folder, dirs_exist_ok=True)
    reports.fault = lambda request: None
    with refused("ResponseError", "an earlier try ended before step 1") as caught:
        api.ingest({"concurrency": 2}, **settings)
    assert (reports.created, caught.value.transient) == ([], False)
    assert api.ids(connection={"concurrency": 2}, **settings) == [0, 1]


def test_steps_are_part_of_the_stream_and_hide_their_secrets(serve, db):
    api = serve(Reports())
    for kind in ("sales", "refunds"):
        api.ingest(to=db.to("merge"), key="id", deleted="absent", **job({"body": {"kind": kind}}))
    assert db("select kind from t order by id") == [("sales",), ("refunds",)]
    endpoint = Endpoint(name="t", **job({"params": {"api_key": SECRET}}))
    assert SECRET not in str(endpoint.serialize())
    with refused("ResponseError", "***"):
        serve(Reply({"message": SECRET}, 400)).hook().ingest(endpoint, db.to("append"))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Step(path="a", status="$.s"), "needs `done`"),
        (lambda: Step(path="a", done="OK"), "need `status`"),
        (lambda: Step(path="a", status="$.s", done="OK", failed="OK"), "twice"),
        (lambda: Job(steps=[POLL]), "{job.id} needs an earlier step"),
        (lambda: Job(steps=[CREATE], timeout="8d"), "7 days"),
        (lambda: Endpoint(name="t", path="{job.link}", job=Job(steps=[CREATE])), "{job.link}"),
    ],
)
def test_bad_settings(make, words):
    with refused("ConfigError", words):
        make()


def as_a_task(api, interval=None, wait=lambda: None, to=None, threads=1, full_refresh=False, hook=None, **settings):
    """Loads as an operator does, calling `wait` and coming back when it is postponed. Returns each postponement."""
    hook, postponed = hook or api.hook({"concurrency": threads}), []
    run = Run("dag/task", uuid.uuid4().hex, interval, may_be_retried=True, may_postpone=True, conn_id=hook.conn_id)
    run = replace(run, full_refresh=full_refresh)
    while len(postponed) < 30:
        try:
            with hook.pipeline(run, to or {"type": "files", "url": str(api.folder), "mode": "append"}) as pipeline:
                pipeline.ingest(Endpoint.checked({"name": "t", "path": "items", **settings}))
            return postponed
        except Postponed as error:
            postponed.append(error)
            wait()
    raise AssertionError(f"it never ends: {postponed[-1]}")


def test_a_slow_job_postpones_the_task_and_is_downloaded_once(serve):
    reports = Reports()
    api = serve(reports)
    postponed = as_a_task(api, **job({"body": WINDOW}, every="2m"), **DAYS)
    assert all(100 < error.until - time.time() <= 120 for error in postponed) and len(postponed) == 10
    assert api.table()["id"].to_pylist() == reports.downloaded == [0, 1, 2, 3, 4]
    assert (len(reports.created), reports.most_open) == (5, 2)
    assert [error.is_new for error in postponed] == [True] + [False] * 9


class Orders:
    """Two stored orders. The second is edited just before the job `edit_at` exports those of its window."""

    def __init__(self, serve, every=0.001, **settings):
        self.rows = [{"id": 1, "at": "2024-03-01T08:00:00Z"}, {"id": 2, "at": "2024-03-01T09:00:00Z"}]
        self.reports, self.edit_at, self.gone = Reports(), None, set()
        self.reports.fault = self.export
        self.api = serve(self.reports)
        self.settings = job({"body": {"from": "{window.start}", "to": "{window.end}"}}, every=every) | settings
        self.settings |= {"window": {"type": "watermark", "column": "at", "start": "2024-01-01"}, "key": "id"}
        self.hook, self.to = self.api.hook(), {"type": "files", "url": str(self.api.folder), "mode": "merge"}
        self.as_a_task()

    def as_a_task(self, **about):
        as_a_task(self.api, hook=self.hook, to=self.to, **about, **self.settings)

    def refresh(self, run_id):
        self.hook.ingest({"name": "t", **self.settings}, self.to, run_id=run_id, full_refresh=True)

    def export(self, request):
        if request.body:
            return None
        number = int(request.path.rpartition("/")[2])
        if number in self.gone:
            return Reply({}, 404)
        if not request.path.startswith("/files"):
            return None
        if number == self.edit_at:
            self.rows[1]["at"] = datetime.now(UTC).isoformat()
        start, end = map(datetime.fromisoformat, self.reports.created[number].values())
        return Reply([row for row in self.rows if start <= datetime.fromisoformat(row["at"]) < end])

    def stored(self):
        return self.api.table().sort_by("id").select(["id", "at"]).to_pylist()


@pytest.mark.parametrize("every", [0.001, "2m"], ids=["in one try", "postponed"])
def test_a_row_that_is_edited_before_a_refresh_has_exported_it_stays(serve, every):
    orders = Orders(serve, every)
    orders.edit_at = 1
    orders.as_a_task(full_refresh=True, wait=lambda: time.sleep(0.4))
    assert (orders.stored(), len(orders.reports.created)) == (orders.rows, 3)


def test_it_stays_too_if_a_retry_has_to_export_all_again(serve):
    orders = Orders(serve)
    orders.gone = {2}  # the job for the edits
    with refused("ResponseError", "404"):
        orders.refresh("run")
    time.sleep(1)
    orders.gone, orders.edit_at = {1}, 3
    orders.refresh("run")
    assert (orders.stored(), len(orders.reports.created)) == (orders.rows, 5)


@pytest.mark.parametrize("run_id", [None, "run"])
def test_filter_values_share_the_job_for_edits(serve, run_id):
    orders = Orders(serve, filters=[{"column": "shop", "output": True}], where=[("shop", "in", ["a", "b"])])
    orders.refresh(run_id)
    assert len(orders.reports.created) == 3


def test_a_server_that_drops_each_job_during_the_wait_gets_only_a_second_one(serve):
    reports = Reports()
    reports.fault = lambda request: not request.body and int(request.path[-1]) in reports.asked and Reply({}, 404)
    with refused("ResponseError", "404"):
        as_a_task(serve(reports), **job(every="2m"))
    assert len(reports.created) == 2


def with_quota(respond, allowed):
    def limited(request):
        is_over = request.number % (allowed + 1) == 0
        return Reply({}, 429, {"Retry-After": "86000"}) if is_over else respond(request)

    return limited


def test_a_daily_quota_delays_a_load_with_the_same_now(serve, monkeypatch):
    def pages(request):
        page = int(request.query.get("page", 0))
        return {"data": [{"id": page}], "next": page < 11 and page + 1}

    def a_day_passes():
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + 90_000)

    api = serve(with_quota(pages, 4))
    paginate = {"type": "cursor", "next": "$.next", "param": "page"}
    postponed = as_a_task(api, records="$.data", paginate=paginate, params={"until": "{now:x}"}, wait=a_day_passes)
    assert api.table()["id"].to_pylist() == list(range(12))
    assert (len(postponed), len({error.progress for error in postponed})) == (3, 3)
    assert len({request.query["until"] for request in api.requests}) == 1


def test_parents_are_not_read_again_after_a_wait(serve):
    def respond(request):
        if request.path == "/shops":
            shops = "".join(f"<shop><id>{number}</id><seen>{request.number}</seen></shop>" for number in range(6))
            return Reply(f"<all>{shops}</all>".encode(), type="text/xml")
        return [{"id": request.path}]

    api = serve(with_quota(respond, 3))
    parent = {"name": "shops", "path": "shops", "records": "$.all.shop", "key": "id"}
    assert len(as_a_task(api, path="orders/{parent.id}", parent=parent)) == 2
    assert [request.path for request in api.requests].count("/shops") == 1
    assert (len(api.table("shops")), sorted(api.table()["_parent_id"].to_pylist())) == (6, list("012345"))


def test_a_script_does_not_wait_past_max_wait(serve):
    with refused("ResponseError", "max_wait"):
        serve(Reply({}, 429, {"Retry-After": "86000"})).ingest(run_id="r")


def five_daily_slices():
    """A watermark, and where its slices start."""
    start = (datetime.now(UTC) - timedelta(days=4)).date()
    window = {"type": "watermark", "column": "at", "start": str(start), "step": "1d", "lookback": "1h"}
    return window, [f"{start + timedelta(n)}T00:00:00Z" for n in range(5)]


def test_a_watermarks_slices_keep_their_edges_after_a_wait(serve):
    """Each committed slice moves the mark, from which the slices would be cut anew."""

    def respond(request):
        if request.number % 2:
            return Reply({}, 429, {"Retry-After": "3600"})
        return [{"id": request.number, "at": request.query["from"].replace("T00", "T07")}]

    (window, starts), api = five_daily_slices(), serve(respond)
    assert as_a_task(api, params={"from": "{window.start}", "to": "{window.end}"}, window=window, key="id")
    assert [request.query["from"] for request in api.requests if not request.number % 2] == starts


@pytest.mark.parametrize("parent", [None, [{"id": 1}]])
def test_a_watermarks_jobs_run_side_by_side_and_each_is_created_once(serve, parent):
    reports = Reports(polls=2)

    def respond(request):
        rows = reports(request)
        return [{**row, "at": row["from"].replace("T00", "T07")} for row in rows] if isinstance(rows, list) else rows

    (window, starts), api = five_daily_slices(), serve(respond)
    body = {"from": "{window.start}", "to": "{window.end}", "shop": "{parent.id}" if parent else 1}
    as_a_task(api, **job({"body": body}, every="2m"), window=window, key="id", parent=parent)
    assert ([asked["from"] for asked in reports.created], reports.most_open) == (starts, 2)
    assert sorted(api.table()["id"].to_pylist()) == reports.downloaded == [0, 1, 2, 3, 4]


def test_a_job_that_is_being_created_when_another_fails_is_noted(serve):
    reports, is_creating = Reports(polls=1), threading.Event()

    def fault(request):
        if request.body and request.json["shop"] == 1:
            is_creating.set()
            time.sleep(0.3)
        return request.body and request.json["shop"] == 0 and is_creating.wait(5) and Reply({}, 400)

    settings = {"parent": [{"id": 0}, {"id": 1}], "run_id": "r", **job({"body": {"shop": "{parent.id}"}})}
    api, reports.fault = serve(reports), fault
    with refused("ResponseError", "400"):
        api.ingest({"concurrency": 2}, **settings)
    reports.fault = lambda request: None
    api.ingest({"concurrency": 2}, **settings)
    assert [request.body and request.json["shop"] for request in api.requests].count(1) == 1


def test_the_timeout_of_a_job_that_starts_with_its_poll_outlasts_a_wait(serve, monkeypatch):
    monkeypatch.setattr(extraction, "LONG_WAIT_SECONDS", 0)
    polled = {"steps": [{**POLL, "path": "reports/latest"}], "every": 0.4, "timeout": 0.5}
    with refused("ResponseError", "timeout"):
        as_a_task(serve({"state": "RUNNING"}), wait=lambda: time.sleep(0.1), path="{job.url}", job=polled)


def test_one_job_serves_all_values_of_a_filter(serve):
    reports = Reports()
    settings = {"filters": [{"column": "region", "output": True}], "where": [("region", "in", ["eu", "us", "asia"])]}
    assert (serve(reports).ids(**job(), **settings), len(reports.created)) == ([0, 0, 0], 1)


@pytest.mark.parametrize("reply", [Reply({}, 403), Reply({}, 503)])
def test_the_query_of_a_link_to_another_origin_is_not_shown(serve, caplog, reply):
    bucket = serve(reply)
    api = serve(lambda r: {"id": 1} if r.body else {"state": "DONE", "url": f"{bucket.url}/f.csv?hmac={SECRET}"})
    with refused("ResponseError", "/f.csv") as caught:
        api.ingest(**job())
    assert SECRET not in str(caught.value) + caplog.text


def test_a_constant_needs_a_step_that_keeps_its_value(serve):
    assert serve(Reports()).rows(**job(), constants={"report": "{job.id}"})[0]["report"] == 0
    with refused("ConfigError", "{job.number}"):
        Endpoint(name="t", **job(), constants={"report": "{job.number}"})


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_waits_of_a_refresh_with_parents_in_a_database(serve, db, mode):
    reports = Reports(polls=2)
    api = serve(lambda request: [{"id": n} for n in range(4)] if request.path == "/shops" else reports(request))
    settings = job({"body": {"shop": "{parent.id}", **WINDOW}}, every="2m", concurrency=4)
    settings |= {"parent": {"name": "shops", "path": "shops", "key": "id"}, "key": "from", "to": db.to(mode)}
    as_a_task(api, (day(1), day(2)), threads=4, **settings)
    as_a_task(api, (day(2), day(3)), threads=4, full_refresh=True, **settings)
    assert db('select "from", count(*) from t group by 1')[:2] == [("01", 4), ("02", 4)]
    assert sorted(reports.downloaded) == list(range(len(reports.created)))


def test_an_overdue_job_that_has_finished_by_the_next_try_is_used(serve):
    reports = Reports(polls=1, end="SLOW")
    api = serve(reports)
    with refused("ResponseError", "timeout"):
        api.ingest(run_id="r", **job(timeout=0.05))
    reports.end = "DONE"
    assert (api.ids(run_id="r", **job(timeout=0.05)), len(reports.created)) == ([0], 1)


def test_a_job_that_is_still_overdue_at_the_next_try_is_replaced(serve):
    reports = Reports(polls=1)
    api, reports.fault = serve(reports), lambda request: request.path == "/reports/0" and {"state": "STUCK"}
    with refused("ResponseError", "timeout"):
        api.ingest(run_id="r", **job(timeout=0.05))
    assert api.ids(run_id="r", **job(timeout=0.05)) == [1]


def test_clearing_a_groups_parent_or_plan_task_starts_no_other_job(serve):
    reports = Reports(polls=1)
    api = serve(lambda request: [{"id": 1}] if request.path == "/shops" else reports(request))
    shops = Endpoint(name="shops", path="shops")
    child = Endpoint(name="t", parent=shops, **job({"body": {"shop": "{parent.id}", "at": "{now:x}"}}))

    def task(name, *descendants):
        run = Run(f"dag/{name}", "run", may_be_retried=True, descendants=descendants)
        return api.hook().pipeline(run, {"type": "files", "url": str(api.folder), "mode": "append"})

    def run_all():
        with task("shops", child) as pipeline:
            parent = pipeline.ingest(shops, [child])
        with task("plan") as pipeline:
            plan, [batch] = fanout.plan_batches(pipeline, child, parent, None, 9)
        with task("plan") as pipeline:
            fanout.fetch_batch(pipeline, child, batch, str)
            fanout.commit_batches(pipeline, child, plan, [])

    reports.fault = lambda request: request.path == "/reports/0" and Reply({}, 503)
    with refused("ResponseError", "503"):
        run_all()
    reports.fault = lambda request: None
    run_all()
    assert len(reports.created) == 1
    run_all()
    assert reports.created[0]["at"] < reports.created[1]["at"]
