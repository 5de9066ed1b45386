"""A RestCallOperator that gives up its slot for a long wait. Each return is a new operator, as on a worker."""

import sys
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException

from airflow_provider_restingest import RestCallOperator
from airflow_provider_restingest.engine.common.errors import Overtaken
from airflow_provider_restingest.engine.pipeline import Pipeline
from tests.engine.extract.test_jobs import Reports, job
from tests.support.api import Reply, records

QUOTA = Reply({}, 429, {"Retry-After": "3600"})


class TaskState(dict):
    set = dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


class Task:
    def __init__(self, api, endpoint=None, **arguments):
        endpoint = {"name": "t", "path": "send", "method": "POST", "body": "{rows}", **(endpoint or {})}
        self.arguments = {"conn_id": api.hook().conn_id, "endpoint": endpoint, "batch_size": 2, **arguments}
        self.state, self.try_number, self.waits = TaskState(), 1, 0

    def start(self):
        """The summary, or None if the task was rescheduled."""
        with DAG("shop") as dag:
            operator = RestCallOperator(task_id="t", **self.arguments)
        ti = SimpleNamespace(dag_id="shop", task_id="t", map_index=-1, run_id="r", try_number=self.try_number)
        run = SimpleNamespace(run_type="manual", conf={}, run_id="r", run_after=datetime.now(UTC))
        context = {"dag": dag, "dag_run": run, "ti": ti, "task_state_store": self.state}
        try:
            return operator.execute({**context, "outlet_events": defaultdict(SimpleNamespace)})
        except AirflowRescheduleException:
            self.waits += 1
            return None

    def finish(self):
        while (summary := self.start()) is None:
            pass
        return summary


def sent(api, answers):
    return [row["id"] for request in api.requests if request.number not in answers for row in request.json]


@pytest.mark.parametrize("saves_replies", [False, True])
def test_each_call_is_made_once_with_the_same_now(serve, saves_replies):
    answers = {1: QUOTA, 3: Reply({}, 409), 4: QUOTA, 6: QUOTA}
    api = serve(lambda request: answers.get(request.number) or request.json)
    to = {"type": "files", "url": str(api.folder), "mode": "append"} if saves_replies else None
    endpoint = {"params": {"at": "{now:x}"}, "errors": [{"status": 409, "action": "skip"}]}
    task = Task(api, endpoint, rows=records(0, 9), to=to)
    summary = task.finish()

    assert (sent(api, (1, 4, 6)), task.waits, summary["skipped"], summary["pages"]) == (list(range(9)), 3, 1, 4)
    assert summary["status"] == 409
    assert len({request.query["at"] for request in api.requests}) == 1
    if saves_replies:
        assert api.table()["id"].to_pylist() == [0, 1, 4, 5, 6, 7, 8]
    task.try_number += 1  # a clear
    task.finish()
    assert sent(api, range(9)) == list(range(9))


def test_parents_from_the_api_are_kept_with_the_replies(serve):
    api = serve(lambda r: records(0, 3) if r.path == "/p" else QUOTA if r.number == 3 else {"id": r.path})
    endpoint = {"path": "send/{parent.id}", "body": None, "parent": {"name": "p", "path": "p"}}
    Task(api, endpoint, to={"type": "files", "url": str(api.folder), "mode": "append"}).finish()
    assert [request.path for request in api.requests] == ["/p", "/send/0", "/send/1", "/send/1", "/send/2"]
    assert (api.table().num_rows, api.table("p").num_rows) == (3, 3)


@pytest.mark.parametrize("rows", [records(1, 9), records(0, 1)])
def test_rows_that_have_changed_during_the_wait_fail_the_task(serve, rows):
    api = serve(lambda request: QUOTA if request.number == 3 else {})
    task = Task(api, rows=records(0, 9))
    task.start()
    task.arguments["rows"] = rows
    with pytest.raises(AirflowFailException, match=r"made 2 calls before its wait.*order by"):
        task.start()
    assert len(api.requests) == 3


def test_calls_from_before_the_wait_rule_out_a_retry(serve):
    api = serve(lambda request: {1: {}, 2: QUOTA}.get(request.number, Reply({}, 429)))
    task = Task(api, rows=records(0, 4))
    task.start()
    with pytest.raises(AirflowFailException, match="may have taken effect"):
        task.start()


def test_a_try_that_is_lost_while_it_waits_is_not_repeated(serve):
    api = serve(lambda request: QUOTA if request.number == 2 else {})
    task = Task(api, rows=records(0, 4))
    task.start()
    task.try_number += 1
    with pytest.raises(AirflowFailException, match="an earlier try ended"):
        task.start()
    assert len(api.requests) == 2


def test_a_call_that_was_acted_on_does_not_wait_for_its_redirect(serve):
    api = serve(lambda request: Reply({}, 303, {"Location": "/result"}) if request.method == "POST" else QUOTA)
    with pytest.raises(AirflowFailException, match="max_wait"):
        Task(api, rows=records(0, 1)).start()


def test_jobs_outlast_a_killed_try_but_not_the_tasks_success(serve, monkeypatch):
    reports = Reports(polls=1)
    settings = job({"body": {"shop": "{parent.id}", "at": "{now:x}"}})
    task = Task(serve(reports), {"method": "GET", "body": None, "parent": records(0, 3), **settings})
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Pipeline, "_count", lambda *_: sys.exit())
        task.start()
    for jobs in (3, 6):
        task.try_number += 1
        task.finish()
        assert (len(reports.created), task.state) == (jobs, {})


def test_the_retry_of_an_overtaken_call_starts_a_new_job(serve, monkeypatch):
    def overtaken(*_):
        raise Overtaken("a later run has overtaken this one", transient=True)

    api = serve(reports := Reports(polls=1))
    to = {"type": "files", "url": str(api.folder), "mode": "merge"}
    task = Task(api, {"method": "GET", "body": None, "key": "id", **job()}, to=to)
    with monkeypatch.context() as patch, pytest.raises(Overtaken):
        patch.setattr(Pipeline, "load", overtaken)
        task.start()
    task.try_number += 1
    task.finish()
    assert len(reports.created) == 2


def test_the_pages_of_a_post_are_not_asked_for_again_when_rows_move(serve):
    def respond(request):
        rows = records(0, 6) if request.number == 1 else records(1, 6)
        return {"total": len(rows), "data": rows[int(request.query["offset"]) :][:2]}

    api = serve(respond)
    endpoint = {"body": None, "records": "$.data", "key": "id", "paginate": {"type": "offset", "total": "$.total"}}
    with pytest.raises(AirflowFailException, match=r"rows moved.*idempotent"):
        Task(api, endpoint, to={"type": "files", "url": str(api.folder), "mode": "append"}).start()
    assert [request.query["offset"] for request in api.requests] == ["0", "2", "4"]
