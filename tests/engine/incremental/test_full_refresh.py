"""A full refresh ends with just the rows that the API has now."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from airflow_provider_restingest.engine.config.destinations import DESTINATIONS
from airflow_provider_restingest.engine.incremental.plan import Plan
from airflow_provider_restingest.engine.incremental.refresh import read_full_refresh
from airflow_provider_restingest.engine.load.store import StateChange, StateKey
from airflow_provider_restingest.hooks.stores import open_store
from tests.support.api import Reply, records, refused

from .scheduled import Daily
from .support import MARK, WINDOWED, between, day, row

MARKED = {"window": MARK, "key": "id", **WINDOWED}
DATED = {"params": {"date": "{window.start:D}"}}


def ids(db, table="t"):
    return [number for (number,) in db(f"select id from {table} order by id")]


@pytest.mark.parametrize(
    ("value", "meant"),
    [
        *((value, True) for value in (True, "true", "True", " yes", 1)),
        *((value, False) for value in (False, "false", None, 0)),
        *((value, {"a", "b"}) for value in (["a", "b"], "a, b", "['a', 'b']")),
        ("", set()),
    ],
)
def test_forms_of_the_setting(value, meant):
    assert read_full_refresh(value, {"a", "b"}) == meant


def test_an_unknown_name_is_refused(serve, daily):
    api = serve([{"id": 1}])
    with refused("ConfigError", "full_refresh", "Did you mean 'orders'"):
        daily(api, name="orders").run(2, "manual", full_refresh=["oders"])
    assert not api.requests


@pytest.mark.parametrize(
    ("mode", "asked"), [("merge", True), ("append", ["p"]), ("append", "t"), ("merge", ["sales"])], ids=str
)
def test_a_watermark_and_its_child(serve, target, daily, mode, asked):
    orders = [row(1, "02-01T00:00"), row(2, "02-02T00:00"), row(3, "03-01T00:00")]
    api = serve(lambda r: between(orders)(r) if r.path == "/p" else [{"id": int(r.path[3:])}])
    parent = {"name": "p", "path": "p", **MARKED}
    dag = daily(api, target.to(mode), path="p/{parent.id}", parent=parent, key="id", groups="sales")
    dag.run(2)
    orders[:] = orders[1:2]
    dag.run(3, "manual", full_refresh=asked)
    assert target.ids() == target.column("id", "p") == [2]
    dag.run(4)
    starts = [r.query["gte"][:10] for r in api.requests if r.path == "/p"]
    before_the_runs = [start for start in starts if start < "2025"]  # `merge` also asks for what was edited meanwhile
    assert before_the_runs == ["2024-01-01", "2024-01-01", "2024-02-02"]


def test_a_child_that_is_named_leaves_its_parent_alone(serve, db, daily):
    rows = {"/p": records(1, 3), "/p/1": [row(10, "02-01T00:00"), row(11, "03-01T00:00")], "/p/2": []}
    api = serve(lambda r: between(rows[r.path])(r) if "gte" in r.query else rows[r.path])
    dag = daily(api, db.to("merge"), path="p/{parent.id}", parent={"name": "p", "path": "p", "key": "id"}, **MARKED)
    dag.run(2)
    del rows["/p"][1], rows["/p/1"][1]
    dag.run(3, "manual", full_refresh="t")
    dag.run(4)
    assert (ids(db, "p"), ids(db), api.requests[-1].query["gte"][:10]) == ([1, 2], [10], "2024-02-01")


@pytest.mark.parametrize("run", [{"run_type": "backfill"}, {"start": "2024-03-01", "end": "2024-03-02"}])
def test_a_watermark_is_not_refreshed_for_an_interval(serve, run):
    with refused("ConfigError", "full refresh", "interval"):
        Daily(serve([]), **MARKED).run(2, full_refresh=True, **run)


def test_slices_commit_together(serve, db):
    rows, broken = [row(1, "02-01T00:00"), row(2, "03-01T00:00")], set()
    api = serve(lambda r: Reply({}, 400) if r.query["gte"][:4] in broken else between(rows)(r))
    settings = {**MARKED, "to": db.to("merge"), "window": {**MARK, "step": "1y"}}
    api.ingest(**settings)
    rows[0] = row(3, "02-01T00:00")
    broken.add("2025")
    with refused("ResponseError"):
        api.ingest(full_refresh=True, **settings)
    assert ids(db) == [1, 2]
    broken.clear()
    api.ingest(full_refresh=True, **settings)
    assert ids(db) == [2, 3]


def test_a_refresh_takes_up_no_checkpoint_of_an_ordinary_try(serve, db):
    def respond(request):
        offset = int(request.query["offset"])
        return Reply({}, 400) if request.number == 13 else records(0, 15)[offset : offset + 1]

    api, paginate = serve(respond), {"type": "offset", "size": 1, "read_twice": False}
    settings = {"to": db.to("merge"), "key": "id", "run_id": "same", "paginate": paginate}
    with refused("ResponseError"):
        api.ingest(**settings)
    api.ingest(full_refresh=True, **settings)
    assert api.requests[13].query["offset"] == "0"


@pytest.mark.parametrize(("every", "expected"), [("7d", [1, 2]), ("0s", [2])])
def test_refresh_every(serve, db, daily, every, expected):
    orders = [row(1, "02-01T00:00"), row(2, "03-01T00:00")]
    api = serve(lambda r: between(orders)(r) if r.path == "/p" else [{"id": int(r.path[3:])}])
    parent = {"name": "p", "path": "p", **MARKED, "window": {**MARK, "refresh_every": every}}
    dag = daily(api, db.to("append"), path="p/{parent.id}", parent=parent, key="id")
    dag.run(2)
    del orders[0]
    dag.run(3)
    assert ids(db) == ids(db, "p") == expected


@pytest.mark.parametrize("modes", ["append append", "merge merge", "merge append", "append merge"])
def test_every_window_that_was_loaded_is_loaded_again(serve, db, daily, modes):
    orders, broken = {"1": [1, 2], "3": [3], "5": [5], "6": [6]}, set()

    def respond(request):
        if request.target in broken:
            return Reply({}, 400)
        return [{"id": id} for id in (orders[request.query["date"]] if request.query else [int(request.path[3:])])]

    api, (above, below) = serve(respond), modes.split()
    parent = {"name": "p", "path": "p", "key": "id", "mode": above, **DATED}
    dag = daily(api, db.to(below), path="p/{parent.id}", parent=parent)
    for number in (2, 4, 6):
        dag.run(number, "manual")
    orders |= {"1": [2], "3": [], "5": [4, 5]}
    broken.add("/p?date=5")
    with refused("ResponseError"):
        dag.run(7, "manual", full_refresh=True)
    assert ids(db, "p") == [1, 2, 3, 5]
    broken.clear()
    dag.run(7, "manual", full_refresh=True)
    assert ids(db, "p") == ids(db) == [2, 4, 5, 6]


def test_a_parent_in_two_windows_brings_its_merged_rows_once(serve, db, daily):
    api = serve([{"id": 1}])
    dag = daily(api, db.to("merge"), path="p/{parent.id}", parent={"name": "p", "path": "p", "key": "id", **DATED})
    dag.run(2)
    dag.run(3, "manual", full_refresh=True)
    assert ids(db) == [1]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_windows_of_the_first_release_and_of_other_columns(serve, db, mode):
    rows = {"1": [{"id": 1, "a": "x"}, {"id": 9, "a": "x"}], "2": [{"id": 2, "a": "x"}]}
    api, settings = serve(lambda r: rows[r.query["date"]]), {"to": db.to(mode), "key": "id", **DATED}
    api.ingest(interval=(day(1), day(2)), columns=["id"], **settings)
    if mode == "append":  # the first release kept only the load's record
        with closing(open_store(DESTINATIONS.checked(settings["to"]))) as store, store.lock(["t"]):
            store.commit({}, {StateKey("t", name): StateChange(None) for name in store.states("t")})
    del rows["1"][1]
    api.ingest(interval=(day(2), day(3)), full_refresh=True, **settings)
    assert db("select id, a from t order by id") == [(1, "x"), (2, "x")]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_refresh_whose_windows_are_all_empty(serve, db, mode):
    api, settings = serve(lambda r: records(0, 1) if r.number == 1 else []), {"key": "id", **DATED}
    api.ingest(to=db.to(mode), interval=(day(1), day(2)), **settings)
    settings |= {"interval": (day(2), day(3)), "full_refresh": True}
    with refused("LoadError", "allow_empty"):
        api.ingest(to=db.to(mode), **settings)
    assert ids(db) == [0]
    api.ingest(to=db.to(mode) | {"allow_empty": True}, **settings)
    assert ids(db) == []


def test_a_request_with_no_end_is_refreshed_by_its_earliest_start(serve, db):
    rows = records(0, 3)
    api, settings = serve(lambda r: rows), {"to": db.to("append"), "key": "id", "params": {"since": "{D}"}}
    for number in (1, 2):
        api.ingest(interval=(day(number), day(number + 1)), **settings)
    del rows[0]
    api.ingest(interval=(day(3), day(4)), full_refresh=True, **settings)
    assert (ids(db), [r.query["since"] for r in api.requests]) == ([1, 2], ["1", "2", "1"])


def test_a_plan_is_staged_whole_and_one_of_the_first_release_opens():
    now = datetime.now(UTC)
    plan = Plan(now, None, frozenset("a"), frozenset("b"), frozenset("c"), True, day(1), "why")
    assert Plan.from_plain(plan.plain()) == plan
    assert Plan.from_plain([each.isoformat() for each in (now, day(1), day(2))]).interval == (day(1), day(2))


@pytest.mark.parametrize("fans_out", [False, True])
@pytest.mark.parametrize("window", [MARK, {"type": "interval"}], ids=["watermark", "interval"])
def test_a_row_that_is_edited_during_the_refresh_stays(serve, db, window, fans_out):
    orders, is_refresh = [row(1, "03-01T08:00"), row(2, "03-01T09:00")], False

    def respond(request):
        if request.path != "/p":
            return [{"id": int(request.path[3:])}]
        if is_refresh and orders[1]["at"] < "2025":
            orders[1] = {"id": 2, "at": datetime.now(UTC).isoformat()}  # past the end that the refresh has set itself
        return between(orders)(request)

    parent = {"name": "p", "path": "p", "window": window, "key": "id", **WINDOWED}
    dag = Daily(serve(respond), db.to("history"), fans_out=fans_out, path="p/{parent.id}", parent=parent, key="id")
    dag.run(2)
    is_refresh = True
    dag.run(3, "manual", full_refresh=True)
    current = "where _restingest_valid_to is null order by id"
    assert db(f"select id, at from p {current}") == [(order["id"], order["at"]) for order in orders]
    assert db("select id, _restingest_valid_to from t order by id") == [(1, None), (2, None)]
