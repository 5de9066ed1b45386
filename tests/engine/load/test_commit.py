"""Rows and state are committed together or not at all, and loads take turns."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_restingest.engine.load.planner import commit
from airflow_provider_restingest.engine.load.store import StateChange, StateKey
from tests.support.api import Reply, refused

from .support import DATABASES, LAKES, SKIP_404, WATERMARK, at, day, days, ids, only

KEY = StateKey("t", "script")


def set_state(target, key, state):
    with target.open() as store:
        commit(store, [], {key: lambda _: StateChange(state)})


def state_of(target, key=KEY):
    with target.open() as store:
        return store.states(key.table).get(key.stream)


def marks_of(target):
    with target.open() as store:
        return [state["mark"] for state in store.states("t").values() if "mark" in state]


def test_an_update_gets_the_state_as_it_is_under_the_lock(target):
    def count(_):
        with target.open() as store:
            commit(
                store, [], {KEY: lambda state: StateChange({"version": 1, "count": state["count"] + 1 if state else 1})}
            )

    target.load(ids(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert state_of(target)["count"] == 4


def test_a_table_that_is_not_there_keeps_no_state(target):
    set_state(target, KEY, {"version": 1})
    assert state_of(target) is None
    target.load(ids(1))
    assert state_of(target) is None


def test_a_table_with_no_rows_keeps_its_state(target):
    target.load([])
    set_state(target, KEY, {"version": 1})
    assert state_of(target) == {"version": 1}


def test_a_mark_moves_only_forwards_and_starts_over_without_its_table(target):
    for number in (5, 3):
        target.load([{"id": number, "at": at(number)}], **WATERMARK)
    assert marks_of(target) == [day(5).isoformat()]
    target.drop()
    for _ in range(2):
        assert target.load([], **WATERMARK).window[0].month == 1
    target.load([{"id": 5, "at": at(5)}], **WATERMARK)
    assert (target.ids(), marks_of(target)) == ([5], [day(5).isoformat()])


def test_a_table_dropped_during_a_run_does_not_keep_the_mark(target):
    rows = [{"id": 1, "at": at(5)}]
    target.load(rows, **WATERMARK)
    with refused("LoadError", "dropped") as caught:
        target.load(lambda _: target.drop() or rows, **WATERMARK)
    assert (caught.value.transient, marks_of(target)) == (True, [])
    assert target.load(rows, **WATERMARK).window[0].month == 1


@only("memory")
def test_a_mark_of_a_newer_release_is_refused(target):
    target.load(ids(1))
    set_state(target, KEY, {"version": 2})
    with refused("LoadError", "upgrade"):
        target.load([], **WATERMARK)


@pytest.mark.every_store
def test_a_table_that_is_refused_holds_back_the_others(target):
    child = {"name": "c", "path": "x/{parent.id}", "parent": {"name": "t", "path": "items"}, "run_id": "a"}
    target.load(ids(1), **child)
    with refused("LoadError", "'c'", "allow_empty"):
        target.load(lambda r: ids(2) if r.path == "/items" else [], **child)
    assert (target.ids(), target.rows("id", "c")) == ([1], [(1,)])


def race(target, mode):
    tasks = 5
    together = threading.Barrier(tasks)

    def respond(request):
        together.wait(60)
        own = int(request.query["lt"][8:10]) - 2
        return [{"id": -1}, {"id": own, f"c{own}": own, "x": [1, 1.5, "a", None, True][own]}]

    def run(own):
        window = days(1, 2 + own)
        together.wait(60)
        target.load(respond, mode, key="id", **window)

    with ThreadPoolExecutor(tasks) as pool:
        list(pool.map(run, range(tasks)))
    assert target.rows("id x") == list(enumerate([None, "1", "1.5", "a", None, "true"], -1))
    assert len(target.read("t")[0]) == 2 + tasks


@pytest.mark.every_store
def test_first_appends_that_race_take_turns(target):
    race(target, "append")


@only("memory", *DATABASES, *LAKES)
@pytest.mark.every_store
def test_first_merges_that_race_take_turns(target):
    race(target, "merge")


@pytest.mark.parametrize("name", ["#writers", "#absent", "windows.", ".schedule", ".pending"])
@only("memory")
def test_a_state_from_a_newer_release_is_refused(target, name):
    def load():
        target.run("d/t", ids(1), "merge", key="id", deleted={"path": "$.gone"}, is_scheduled=True, **days(1, 2))
        target.run("d/t", [{"id": 1, "gone": 1}], "merge", key="id", deleted={"path": "$.gone"}, **days(1, 2))
        parent = {"name": "p", "path": "p", **WATERMARK}
        skipped = Reply({}, 404)
        target.load(
            lambda request: [{"id": 1, "at": at(1)}] if request.path == "/p" else skipped,
            name="c",
            path="p/{parent.id}",
            parent=parent,
            **SKIP_404,
        )

    load()
    with target.open() as store:
        [key] = [StateKey(table, stream) for table in "tc" for stream in store.states(table) if name in stream][:1]
    set_state(target, key, {"version": 9})
    with refused("LoadError", "format version 9", "upgrade"):
        load()
