"""What is gone from the API goes from the table, or is marked, and so does all that points to it."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from airflow_provider_restingest.engine import pipeline
from airflow_provider_restingest.engine.load import absences, merge
from tests.support.api import Reply, refused

from .groups import run_group
from .support import PAGED, WATERMARK, WINDOWED, at, day, ids, only, then_a_skipped_page

ABSENT = {"key": "id", "deleted": "absent"}
TOMBSTONES = {"deleted": {"path": "$.gone", "equals": True}}
quick = only("memory", "disk", "sqlite")


def a_day_later(days=1):
    """What runs then take for `{now}`."""
    return patch.object(pipeline, "datetime", SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(days)))


def marked(target, table="t", column="id"):
    return sorted((row[column], row["_restingest_deleted_at"] is not None) for row in target.read(table))


class Shop:
    """Orders with tags, their lines, and the lines' notes."""

    def __init__(self, target, lines=None, **orders):
        self.target, self.orders = target, {1: [10], 2: [20]}
        self.parent = {"name": "p", "path": "p", "child_tables": ["tags"], **ABSENT, **orders}
        self.child = {"name": "c", "path": "p/{parent.id}", "parent": self.parent, "key": "id", **(lines or {})}

    def respond(self, request):
        if request.path == "/p":
            return [{"id": order, "tags": ["a"]} for order in self.orders]
        kind, number = request.path[1:].split("/")
        return ids(*self.orders[int(number)]) if kind == "p" else [{"note": int(number)}]

    def load(self, **settings):
        return self.target.load(self.respond, "merge", **(settings or {"path": "n/{parent.id}", "parent": self.child}))


def test_a_deletion_reaches_array_tables_children_and_grandchildren(target):
    shop = Shop(target)
    shop.load()
    del shop.orders[1]
    assert shop.load().deleted == 1
    assert target.rows("id", "p") == target.rows("_parent_id", "p__tags") == target.rows("_parent_id", "c") == [(2,)]
    assert target.rows("note") == [(20,)]


def test_a_deletion_reaches_the_tables_that_other_tasks_load(target):
    shop = Shop(target)
    shop.load()
    del shop.orders[1]
    shop.load(**shop.parent)
    assert (target.rows("id", "c"), target.rows("note")) == ([(20,)], [(20,)])


@quick
@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_groups_first_run_loads_no_children_of_a_parent_that_goes_during_the_walk(target, mode):
    orders = [*ids(1, 2, 3), {"id": 1, "gone": True}, {"id": 3, "gone": True}, {"id": 3}]
    parent = {"name": "p", "path": "p", "key": "id", **TOMBSTONES}
    child = {"name": "t", "path": "p/{parent.id}", "parent": parent, "key": "id"}
    target.api.respond = lambda request: orders if request.path == "/p" else ids(int(request.path[3:]))
    run_group(target.api.hook(), target.to(mode), "shop/g", child)
    assert target.ids() == target.column("id", "p") == [2, 3]


def first_group_run(target, orders, meanwhile=lambda: None, settings=TOMBSTONES, **about):
    """Each order has one line, which is still served once the order is gone. `orders` is a function of the request."""
    parent = {"name": "p", "path": "p", "key": "id", **settings}
    child = {"name": "t", "path": "p/{parent.id}", "parent": parent, "key": "id"}
    target.api.respond = lambda request: orders(request) if request.path == "/p" else ids(int(request.path[3:]))
    run_group(target.api.hook(), target.to("merge"), "shop/g", child, meanwhile, **about)


DAYS = [datetime.now(UTC).replace(microsecond=0) - timedelta(days_ago) for days_ago in (3, 2, 1, 0)]


def by_day(request):
    """Order 1 goes on the second day. Order 3 does too, and is back on the third."""
    start, end = (datetime.fromisoformat(request.query[name]) for name in ("gte", "lt"))
    events = [(0, 1, False), (0, 2, False), (0, 3, False), (1, 1, True), (1, 3, True), (2, 3, False)]
    return [
        {"id": order, "at": DAYS[on].isoformat(), "gone": gone} for on, order, gone in events if start <= DAYS[on] < end
    ]


def test_a_new_child_table_gets_no_rows_of_a_parent_that_goes_in_a_later_slice(target):
    window = {"type": "watermark", "column": "at", "start": DAYS[0], "step": "1d"}
    first_group_run(target, by_day, settings={**TOMBSTONES, **WINDOWED, "window": window})
    assert target.ids() == target.column("id", "p") == [2, 3]


@quick
def test_a_new_child_table_gets_no_rows_of_a_parent_that_goes_within_a_refresh(target):
    settings = {**TOMBSTONES, **WINDOWED}
    for interval in pairwise(DAYS[:3]):
        target.load(by_day, "merge", name="p", path="p", key="id", interval=interval, **settings)
    first_group_run(target, by_day, settings=settings, interval=tuple(DAYS[2:]), full_refresh=True)
    assert target.ids() == target.column("id", "p") == [2, 3]


@pytest.mark.parametrize("settings", [ABSENT, {"key": "id", "mode": "overwrite"}], ids=["merge", "overwrite"])
@pytest.mark.parametrize("child_table", ["comes last", "comes meanwhile", "has no columns"])
@only("memory", "sqlite")
def test_a_slow_first_run_leaves_no_children_of_a_parent_that_later_ones_deleted(target, settings, child_table):
    def later_runs():
        for _ in range(2):
            target.load(ids(2), **{"mode": "merge", "name": "p", "path": "p", **settings})
        if child_table == "comes meanwhile":
            first_group_run(target, lambda _: ids(2), settings=settings)
        target.api.respond = lambda request: ids(int(request.path[3:]))

    if child_table == "has no columns":
        first_group_run(target, lambda _: [], settings=settings)
    first_group_run(target, lambda _: ids(1, 2), later_runs, settings)
    assert target.ids() == [2]


@only("memory")
def test_a_parent_holds_deletions_only_until_its_child_has_a_table(target):
    for held in (["#absent.t"], []):
        first_group_run(target, lambda _: [*ids(1, 2), {"id": 1, "gone": True}])
        assert [name for name in target.store.states("p") if name.startswith("#absent.")] == held


def test_marks_reach_as_far_and_go_when_the_row_comes_back(target):
    shop = Shop(target, on_delete="mark")
    shop.load()
    lines = shop.orders.pop(1)
    for is_gone in (True, True, False):
        shop.orders |= {} if is_gone else {1: lines}
        shop.load()
        assert marked(target, "p") == marked(target, "p__tags", "_parent_id") == [(1, is_gone), (2, False)]
        assert marked(target, "c") == marked(target, "t", "note") == [(10, is_gone), (20, False)]


@quick
def test_a_row_that_moves_from_a_deleted_parent_keeps_its_children(target):
    shop = Shop(target, {"key_scope": "table"})
    shop.load()
    shop.orders = {2: [20], 3: [10]}
    shop.load()
    assert (target.rows("_parent_id id", "c"), target.rows("note")) == ([(2, 20), (3, 10)], [(10,), (20,)])


@quick
def test_a_deletion_leaves_an_appended_child_and_another_parents_rows_alone(target):
    shop = Shop(target, {"mode": "append"})
    shop.load()
    other = {"name": "u", "path": "p/{parent.id}", "parent": shop.parent, "key": "id"}
    shop.load(**other)
    target.run("d/other", ids(1), "merge", **{**other, "parent": {"name": "q", "path": "q", "key": "id"}})
    del shop.orders[1]
    shop.load(**shop.parent)
    assert (target.rows("_parent_id", "c"), target.rows("id", "u")) == ([(1,), (2,)], [(1,), (20,)])


@quick
def test_absence_counts_only_in_a_complete_walk_of_the_same_request(target):
    settings = {**ABSENT, **PAGED}
    target.load(ids(1, 2), "merge", **settings)
    target.load(then_a_skipped_page(ids(1)), "merge", **settings)
    target.load(lambda _: Reply(b"", 304), "merge", **settings)
    target.load(ids(3), "merge", **settings, params={"state": "open"}, source="script")
    target.load(ids(4), "merge", connection={"password": "us"}, **settings)
    with refused("LoadError", "allow_empty"):
        target.load([], "merge", **settings)
    assert target.ids() == [1, 2, 3, 4]
    target.load([], "merge", {"allow_empty": True}, **settings)
    assert target.ids() == [3, 4]


@quick
def test_under_a_window_only_a_full_refresh_shows_absence(target):
    target.load([{"id": 1, "at": at(1)}], "merge", deleted="absent", **WATERMARK)
    for full_refresh, left in ((False, [1, 2]), (True, [2])):
        target.load([{"id": 2, "at": at(2)}], "merge", deleted="absent", full_refresh=full_refresh, **WATERMARK)
        assert target.ids() == left


@pytest.mark.parametrize("key", ["id", []], ids=["key", "no key"])
@quick
def test_a_child_that_is_filtered_by_the_clock_keeps_its_history(target, key):
    child = {"path": "{parent.value}", "parent": ["a"], "key": key}
    for number, rows in ((1, ids(1, 2)), (2, ids(2, 3))):
        target.load(rows, "merge", params={"q": f"{{now-{number}d}}"}, source="s", **child)
    assert target.ids() == [1, 2, 3]


@pytest.mark.parametrize(
    ("asked", "left"),
    [
        ({"path": "range/2020-01-01/{now:x}"}, [2]),
        ({"path": "range/2020-01-01T00:00:00Z/{now:YYYY-MM-DD}"}, [2]),
        ({"path": "range/20200101/{now:YYYYMMDD}"}, [2]),
        ({"params": {"q": "created:2020-01-01..{now:YYYY-MM-DD}"}}, [2]),
        ({"params": {"since": "2020-01-01", "until": "{now-1d:x}"}}, [2]),
        ({"path": "2010-04-01/reports/{now:YYYY-MM-DD}"}, [1, 2]),
        ({"path": "accounts/12345678/{now:YYYYMMDD}"}, [1, 2]),
        ({"params": {"since": "{now-7d:x}", "until": "{now:x}"}}, [1, 2]),
    ],
    ids=str,
)
@pytest.mark.parametrize("full_refresh", [False, True])
@only("memory")
def test_rows_are_absent_from_a_request_whose_end_alone_moves(target, asked, left, full_refresh):
    target.load(ids(1, 2), "merge", **ABSENT, **asked)
    with a_day_later():
        target.load(ids(2), "merge", full_refresh=full_refresh, **ABSENT, **asked)
    assert target.ids() == left


@pytest.mark.parametrize("key", ["id", []], ids=["key", "no key"])
@pytest.mark.parametrize(
    ("params", "left"),
    [
        ({"since": "2020-01-01", "until": "{now:x}"}, [2, 3]),
        ({"since": 1577836800, "until": "{now:x}"}, [2, 3]),
        ({"days": 7, "until": "{now:x}"}, [1, 2, 3]),
        ({"from": "5551234567", "min_amount": 10_000_000, "days": 7, "until": "{now:x}"}, [1, 2, 3]),
        ({"since": "2020-01-01", "snapshot": "{now:x}"}, [1, 2, 3]),
        ({"$filter": "start ge 2020-01-01 and end eq {now:x}"}, [1, 2, 3]),
    ],
    ids=["range", "unix time", "counted back", "no date", "snapshot", "equal"],
)
@only("memory")
def test_a_child_loses_rows_only_if_now_ends_a_range(target, key, params, left):
    for rows in (ids(1, 2), ids(2, 3)):
        target.load(rows, "merge", path="{parent.value}", parent=["a"], key=key, params=params)
    assert target.ids() == left


@only("memory")
def test_rows_stay_where_the_api_may_count_back_from_now(target):
    for rows in (ids(1, 2), ids(2)):
        target.load(rows, "merge", params={"days": 7, "until": "{now:x}"}, **ABSENT)
    assert target.ids() == [1, 2]


@only("memory")
def test_a_retry_deletes_no_row_from_after_its_own_end(target):
    settings = {"params": {"since": "2020-01-01", "until": "{now:x}"}, **ABSENT}
    with a_day_later(-1):  # the time of its first try
        target.load(ids(1), "merge", **settings)
    target.load(ids(1, 2), "merge", **settings)
    with a_day_later(-1):
        target.load(ids(1), "merge", **settings)
    assert target.ids() == [1, 2]


@quick
def test_equal_rows_of_a_child_without_a_key_are_counted(target):
    child = {"path": "{parent.value}", "parent": ["a"]}
    for rows, inserted, deleted in (([1, 1, 2], 3, 0), ([1, 1, 2], 0, 0), ([1, 2, 2, 3], 2, 1), ([2], 0, 3)):
        summary = target.load(ids(*rows), "merge", **child)
        assert (target.ids(), summary.inserted, summary.deleted) == (rows, inserted, deleted)


@quick
def test_an_edited_request_does_not_double_a_child_without_a_key(target):
    child = {"path": "{parent.value}", "parent": ["a"]}
    target.load(ids(1), "merge", **child)
    edited, rows = {**child, "params": {"fields": "id,v"}}, [{"id": 1, "v": 2}]
    with refused("LoadError", "source='script'"):
        target.load(rows, "merge", **edited)
    with refused("LoadError", "full_refresh"):
        target.load(rows, "merge", source="script", **edited)
    for full_refresh in (True, False):
        target.load(rows, "merge", source="script", full_refresh=full_refresh, **edited)
    assert target.column("v") == [2]


@quick
def test_a_keys_last_word_wins(target):
    def live(number, day):
        return {"id": number, "at": at(day)}

    target.load([live(number, 5) for number in range(1, 6)], "merge", **TOMBSTONES, **WATERMARK)
    events = [
        *[{"id": 1, "gone": True}],
        *[live(2, 6), {"id": 2, "gone": True}],
        *[{"id": 3, "gone": True}, live(3, 6)],
        *[{**live(4, 1), "gone": True}],
        *[{"id": 9, "gone": True}],
    ]
    summary = target.load(events, "merge", **TOMBSTONES, **WATERMARK)
    assert (target.ids(), summary.updated, summary.deleted) == ([3, 4, 5], 1, 2)


@quick
def test_a_row_that_stops_passing_where_goes_unless_it_is_another_writers(target):
    def run(state, rows):
        target.run(f"d/{state}", rows, "merge", key="id", where=[("state", "=", state)])

    run("open", [{"id": 1, "state": "open"}, {"id": 2, "state": "open"}])
    rows = [{"id": 1, "state": "closed"}, {"id": 2, "state": "lost"}]
    for state in ("closed", "open"):
        run(state, rows)
    assert target.rows("id state") == [(1, "closed")]


@pytest.mark.parametrize(
    ("settings", "later"),
    [(ABSENT, ids(1)), ({**TOMBSTONES, "key": "id"}, [{"id": 1}, {"id": 2, "gone": True}])],
    ids=["absent", "tombstone"],
)
@pytest.mark.parametrize("was_stored", [True, False])
def test_a_slow_run_does_not_bring_back_what_a_later_one_found_gone(target, settings, later, was_stored):
    def slow(_):
        target.load(later, "merge", **settings)
        return ids(1, 2)

    if was_stored:
        target.load(ids(1, 2), "merge", **settings)
    target.load(slow, "merge", **settings)
    assert target.ids() == [1]
    target.load(ids(1, 2), "merge", **settings)
    assert target.ids() == [1, 2]


@pytest.mark.parametrize("on_delete", ["remove", "mark"])
@quick
def test_a_slow_run_leaves_no_children_of_a_parent_that_a_later_one_deleted(target, on_delete):
    shop = Shop(target, on_delete=on_delete)
    shop.load()

    def slow(request):
        reply, lines = shop.respond(request), shop.orders.pop(1)
        shop.load()
        shop.orders[1] = lines
        return reply

    target.load(slow, "merge", **shop.child)
    assert [row["id"] for row in target.read("c") if not row.get("_restingest_deleted_at")] == [20]


@quick
def test_a_slow_run_does_not_delete_what_a_later_one_brought(target):
    def slow(_):
        target.load(ids(1, 2), "merge", **ABSENT)
        return ids(1)

    target.load(slow, "merge", **ABSENT)
    assert target.ids() == [1, 2]


@pytest.mark.parametrize(
    ("mode", "settings", "words"),
    [
        ("append", ABSENT, "deletes no rows"),
        ("overwrite", {"on_delete": "mark"}, "needs mode='merge'"),
        ("history", {"path": "{parent.value}", "parent": ["a"]}, "needs `key`"),
        ("merge", {"path": "{parent.value}", "parent": ["a"], **TOMBSTONES}, "needs `key`"),
        (
            "append",
            {"path": "{parent.id}", "parent": {"name": "p", "path": "p", "mode": "overwrite", **WINDOWED}},
            "one window's",
        ),
    ],
)
@only("memory")
def test_settings_that_cannot_work_are_refused_before_any_request(target, mode, settings, words):
    with refused("ConfigError", words):
        target.load([], mode, **settings)
    assert not target.api.requests


@quick
def test_a_parent_that_an_overwrite_lacks_takes_its_merged_children_along(target):
    shop = Shop(target, mode="overwrite", deleted=None)
    shop.load()
    del shop.orders[1]
    shop.load()
    assert (target.rows("_parent_id", "p__tags"), target.rows("id", "c"), target.rows("note")) == (
        [(2,)],
        *[[(20,)]] * 2,
    )


@quick
def test_a_child_without_a_key_follows_a_renamed_parent_but_not_its_moving_filter(target):
    def load(value, rows, **child):
        parent = {"name": "p", "path": "p", "key": "id"}
        target.load(lambda r: [{"id": 1, "v": value}] if r.path == "/p" else rows, "merge", parent=parent, **child)

    for name in ("old", "new"):
        load(name, ids(1), path="{parent.v}")
    assert target.ids() == [1]
    load(at(1), ids(1, 2), name="u", params={"since": "{parent.v}"})
    with refused("LoadError", "`key`"):
        load(at(2), ids(2), name="u", params={"since": "{parent.v}"})


@pytest.mark.parametrize(
    ("child", "later", "left"),
    [
        ({"path": "{parent.v}"}, [2, 3], [2, 3]),
        ({"path": "{parent.v}"}, [3], [1, 2, 3]),
        ({"params": {"cursor": "{parent.v}"}}, [2, 3], [1, 2, 3]),
        ({"path": "since/{parent.v}"}, [2, 3], [1, 2, 3]),
    ],
    ids=["renamed", "another list", "a parameter", "a start"],
)
@quick
def test_a_child_that_is_deleted_while_its_parent_is_renamed(target, child, later, left):
    def load(value, rows):
        parent = {"name": "p", "path": "p", "key": "id"}
        replies = {"/p": [{"id": 1, "v": value}]}
        target.load(lambda r: replies.get(r.path, rows), "merge", parent=parent, key="id", **child)

    load("old", ids(1, 2))
    load("new", ids(*later))
    assert target.ids() == left


@quick
def test_a_slow_run_does_not_bring_a_row_that_a_later_one_has_dropped_by_where(target):
    settings = {"where": [("state", "=", "open")], **WATERMARK}

    def slow(_):
        target.load(
            [{"id": 1, "at": at(2), "state": "closed"}, {"id": 2, "at": at(9), "state": "open"}], "merge", **settings
        )
        return [{"id": 1, "at": at(1), "state": "open"}]

    target.load(slow, "merge", **settings)
    assert target.ids() == [2]


class Orders:
    """A group whose parent has a `where`, so an order that is gone from the table still answers for its lines."""

    def __init__(self, target):
        self.target, self.states = target, {1: "open", 2: "open"}
        target.api.respond = self.respond

    def respond(self, request):
        if request.path == "/p":
            return [{"id": number, "state": state} for number, state in self.states.items()]
        return ids(int(request.path[3:]))

    def load(self, meanwhile=lambda: None):
        parent = {"name": "p", "path": "p", "key": "id", "where": [("state", "=", "open")], **PAGED}
        child = {"name": "t", "path": "p/{parent.id}", "parent": parent, "key": "id"}
        run_group(self.target.api.hook(), self.target.to("merge"), "shop/g", child, meanwhile)


@quick
def test_a_slow_group_leaves_no_children_of_a_parent_that_a_later_run_dropped_by_where(target):
    def later_run():
        orders.states[1] = "closed"
        orders.load()

    orders = Orders(target)
    orders.load()
    orders.load(later_run)
    assert target.ids() == target.column("id", "p") == [2]


@quick
def test_a_parent_that_is_back_gets_its_children_though_it_was_deleted_during_the_run(target):
    def reopened(request):
        target.api.respond, orders.states[1] = orders.respond, "closed"
        orders.load()
        orders.states[1] = "open"
        return Reply([], headers={"Link": '</p?page=2>; rel="next"'})

    orders = Orders(target)
    orders.load()
    target.api.respond = reopened
    orders.load()
    assert target.ids() == target.column("id", "p") == [1, 2]


@quick
def test_a_slow_run_is_refused_if_a_later_one_has_dropped_too_many_keys_to_list(target, monkeypatch):
    monkeypatch.setattr(merge, "_MOST_REMEMBERED", 1)
    settings = {"where": [("state", "=", "open")], **WATERMARK}
    now = [{"id": number, "at": at(2), "state": "open" if number == 3 else "closed"} for number in (1, 2, 3)]

    def overtaken_by(**other):
        def slow(_):
            target.load(now, "merge", **settings, **other)
            return [{"id": 1, "at": at(1), "state": "open"}]

        return slow

    with refused("DataError", "overtaken"):
        target.load(overtaken_by(), "merge", **settings)
    target.load(now, "merge", **settings)
    assert target.ids() == [3]
    target.load(overtaken_by(path="other"), "merge", **settings)  # another writer's absences say nothing of these rows
    assert target.ids() == [1, 3]


@quick
def test_a_slow_run_is_not_refused_for_the_keys_that_it_drops_itself(target, monkeypatch):
    monkeypatch.setattr(merge, "_MOST_REMEMBERED", 1)
    paginate = {"type": "cursor", "next": "$.next", "param": "after"}
    settings = {"where": [("state", "=", "open")], "records": "$.data", "paginate": paginate, **WATERMARK}

    def page(state, *numbers):
        return {"data": [{"id": number, "at": at(1), "state": state} for number in numbers]}

    def slow(request):
        if "after" not in request.query:
            return {**page("open", 1), "next": 1}
        target.load(lambda _: page("open", 4), "merge", **settings)
        return page("closed", 2, 3)

    target.load(slow, "merge", **settings)
    assert target.ids() == [1, 4]


@quick
def test_a_run_that_is_slower_than_absences_are_kept_is_refused(target, monkeypatch):
    settings = {"key": "id", **TOMBSTONES}

    def slow(_):
        target.load([{"id": 1, "gone": True}], "merge", **settings)
        with monkeypatch.context() as days_later:
            days_later.setattr(absences, "_DAY", 0)
            days_later.setattr(absences, "KEPT_FOR", 0)
            target.load([{"id": 2, "gone": True}], "merge", **settings)
        return ids(1, 2, 3)

    target.load(ids(1, 2, 3), "merge", **settings)
    with refused("DataError", "overtaken"):
        target.load(slow, "merge", **settings)
    assert target.ids() == [3]


@pytest.mark.parametrize("is_missed", [False, True], ids=["own window", "missed window"])
@only("memory")
def test_the_retry_of_an_overtaken_run_starts_a_new_export_job(target, is_missed):
    steps = [{"method": "POST", "path": "exports", "params": WINDOWED["params"], "keep": {"id": "$.id"}}]
    settings = {"path": "exports/{job.id}", "job": {"steps": steps}, "key": "id", **TOMBSTONES}
    settings |= {"may_be_retried": True, "is_scheduled": True, "periods_since": lambda _: [(day(2), day(3))]}
    orders, exports = ids(1), []

    def respond(request):
        if request.method == "POST":
            exports.append(list(orders))
            return {"id": len(exports) - 1}
        if request.path == "/exports/1" and {"id": 2} in orders:
            for gone in (2, 3):  # the second run forgets the first one's deletion
                orders[:] = [{"id": 1}, {"id": gone, "gone": True}]
                with patch.multiple(absences, _DAY=0, KEPT_FOR=0):
                    target.run(
                        "d/t", respond, "merge", interval=(day(8), day(9)), **{**settings, "is_scheduled": False}
                    )
        return exports[int(request.path[9:])]

    def slow_run():
        interval = (day(3), day(4)) if is_missed else (day(2), day(3))
        target.run("d/t", respond, "merge", run_id="slow", interval=interval, **settings)

    target.run("d/t", respond, "merge", interval=(day(1), day(2)), **settings)
    orders += ids(2)
    with refused("DataError", "overtaken"):
        slow_run()
    slow_run()
    assert target.ids() == [1]
