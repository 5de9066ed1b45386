"""A Watermark for a feed that has no filter."""

import pytest

from tests.engine.load.groups import run_group
from tests.engine.load.support import at, day, ids, only
from tests.support.api import refused

from .support import MARK

UNSENT = {**MARK, "sent": False}
NEWEST_FIRST = {"window": {**UNSENT, "newest_first": True}, "key": "id", "connection": {"concurrency": 1}}
OFFSET = {"type": "offset", "size": 2}
in_memory = only("memory")


def dated(*days):
    return [{"id": number, "at": at(number)} for number in days]


def paged(rows):
    return lambda request: rows[int(request.query["offset"]) :][:2]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_older_rows_are_dropped_and_delete_nothing(target, mode):
    target.load(dated(2, 5), mode, window=UNSENT, key="id")
    target.load([*dated(3, 5, 6), {"id": 7, "at": None}], mode, window=UNSENT, key="id")
    assert target.ids() == [2, 5, 6, 7]
    target.load(dated(1, 3, 4), mode, window=UNSENT, key="id", interval=(day(2), day(4)))
    assert target.ids() == [2, 3, 5, 6, 7]
    target.load(dated(1, 6), mode, window=UNSENT, key="id", full_refresh=True)
    assert target.ids() == [1, 6]


@in_memory
def test_tombstone_counts_whatever_its_time(target):
    for rows in (dated(2, 5), [{"id": 2, "at": at(2), "gone": True}]):
        target.load(rows, "merge", window=UNSENT, key="id", deleted={"path": "$.gone"})
    assert target.ids() == [5]


@in_memory
def test_walk_stops_behind_the_ties_at_the_mark(target):
    target.load(paged(dated(5, 4, 3, 2, 1)), paginate=OFFSET, **NEWEST_FIRST)
    rows = [*dated(6, 5), {"id": 50, "at": at(5)}, *dated(4, 3, 2, 1)]
    assert target.load(paged(rows), paginate=OFFSET, **NEWEST_FIRST).pages == 2
    assert target.ids() == [1, 2, 3, 4, 5, 6, 50]


@in_memory
def test_row_that_a_deletion_moves_is_not_lost(target):
    settings = {**NEWEST_FIRST, "records": "$.rows", "paginate": {**OFFSET, "total": "$.total"}}
    rows = dated(3, 2, 1)

    def feed(request):
        reply = {"rows": paged(rows)(request), "total": len(rows)}
        if rows[0]["id"] == 7:
            del rows[0]
        return reply

    target.load(feed, "merge", **settings)
    rows[:0] = dated(7, 6, 5, 4)
    target.load(feed, "merge", **settings)
    assert target.ids() == [1, 2, 3, 4, 5, 6, 7]


@in_memory
@pytest.mark.parametrize("days", [(1, 2, 3), (2, 1, 4, 3)])
def test_another_order_is_an_error(target, days):
    with refused("PaginationError", "newest first"):
        target.load(paged(dated(*days)), paginate=OFFSET, **NEWEST_FIRST)


@in_memory
def test_column_is_read_after_transform_columns_and_types(target):
    settings = {"columns": {"id": "$.id", "at": "$.when"}, "types": {"at": "timestamp as DD.MM.YYYY"}, **NEWEST_FIRST}
    settings |= {"transform": lambda record: {**record, "when": f"{record['id']:02}.03.2024"}, "paginate": OFFSET}
    target.load(paged(ids(5)), **settings)
    assert target.load(paged(ids(6, 4, 3, 2)), **settings).requests == 1
    assert target.ids() == [5, 6]


@in_memory
@pytest.mark.parametrize("window", [UNSENT, {**UNSENT, "kind": "number", "column": "id", "start": 0}])
def test_each_parent_is_read_down_to_its_own_mark(target, window):
    child = {"name": "t", "path": "{parent.id}", "parent": {"name": "p", "path": "p", "key": "id"}}
    for replies in ({"a": dated(5, 2), "b": dated(1)}, {"a": dated(6, 3), "b": dated(3), "c": dated(1)}):
        target.api.respond = lambda r: replies.get(r.path[1:]) or ids(*replies)  # noqa: B023
        run_group(target.api.hook(), target.to("merge"), "d/g", {**child, "key": "id", "window": window})
    assert target.rows("_parent_id id") == [("a", 2), ("a", 5), ("a", 6), ("b", 1), ("b", 3), ("c", 1)]


@in_memory
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"window": MARK}, "sent=False"),
        ({"window": {**MARK, "newest_first": True}}, "needs sent=False"),
        ({"window": {**UNSENT, "step": "1d"}}, "step"),
        ({"window": UNSENT, "params": {"from": "{window.start}"}}, "Leave one"),
        ({"window": UNSENT, "mode": "overwrite"}, "overwrite"),
    ],
)
def test_what_cannot_work_is_refused(target, settings, words):
    with refused("ConfigError", words):
        target.load([], key="id", **settings)
