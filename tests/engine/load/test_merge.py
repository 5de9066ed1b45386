"""`merge` holds the newest version of each key, and each parent's present rows."""

import pytest

from tests.support.api import Reply, records, refused

from .support import PAGED, WATERMARK, at, days, ids, only

BACKFILL = {**WATERMARK, "interval": days(1, 2)["interval"]}
PARENT = {"name": "p", "path": "parents", "key": "id"}


def family(children):
    """`children` has the reply for each parent."""
    return lambda r: [{"id": key} for key in children] if r.path == "/parents" else children[int(r.path[3:])]


def test_the_last_fetched_version_wins_and_vanished_fields_become_null(target):
    target.load([{"id": 1, "v": "old", "gone": 1}, {"id": 2, "v": "kept", "gone": 2}], "merge", key="id")
    later = [{"id": 1, "v": "new"}, {"id": 1, "v": "mid"}, {"id": 3, "w": 5}, {"id": 1, "v": "new"}]
    assert target.load(later, "merge", key="id").rows == 2
    assert target.rows("id v gone w") == [
        (1, "new", None, None),
        (2, "kept", 2, None),
        (3, None, None, 5),
    ]


def test_the_newest_version_wins_within_a_load_and_against_the_table(target):
    versions = [(1, 9, "newest"), (1, 5, "older"), (2, 5, "first"), (3, 5, "dated")]
    target.load([{"id": key, "at": at(number), "v": v} for key, number, v in versions], "merge", **WATERMARK)
    old = [{"id": 1, "at": at(1), "v": "stale"}, {"id": 2, "at": at(5), "v": "tie"}, {"id": 3, "at": None, "v": "?"}]
    assert target.load(old, "merge", **BACKFILL).rows == 1
    assert target.column("v") == ["newest", "tie", "dated"]


def test_keys_that_differ_in_case_accent_spaces_or_far_in_stay_apart(target):
    keys = ["a", "A", "a ", "á", "😀", "😁", "", " ", "x" * 1500 + "1", "x" * 1500 + "2"]
    for version in (1, 2):
        target.load([{"id": key, "part": 0, "v": version} for key in keys * 2], "merge", key=["id", "part"])
    target.load([{"id": "a", "part": 0, "v": 3}], "merge", key=["id", "part"])
    assert dict(target.rows("id v")) == dict.fromkeys(keys, 2) | {"a": 3}
    assert len(target.ids()) == len(keys)


def test_a_key_that_widens_still_finds_its_rows(target):
    settings = {"key": "id", "child_tables": ["lines"]}
    target.load([{"id": 10**15, "lines": [1, 2]}, {"id": 7, "lines": [1]}], "merge", **settings)
    target.load([{"id": 1.5, "lines": []}, {"id": 7, "lines": []}], "merge", **settings)
    target.load([{"id": "x", "lines": []}], "merge", **settings)
    target.load([{"id": 10**15, "lines": [3]}, {"id": 7}, {"id": "07"}], "merge", **settings)
    assert sorted(target.column("id")) == ["07", "1.5", "1000000000000000", "7", "x"]
    assert target.rows("_parent_id value", "t__lines") == [("1000000000000000", 3)]


@pytest.mark.parametrize("declared", [{}, {"types": {"id": "string"}}], ids=["drift", "declared"])
@pytest.mark.parametrize("number", ["1e-07", "1.0", "12345678901234567890.50"])
@only("memory", "sqlite")
def test_a_key_whose_spelling_is_lost_turns_to_text_only_in_a_refresh(target, number, declared):
    with_text = f'[{{"id": {number}}}, {{"id": "x"}}]'.encode()
    target.load(f'[{{"id": {number}}}]'.encode(), "merge", key="id")
    target.load([{"id": 2}], "merge", key="id")
    with refused("DataError", "'id' would become text", "full refresh"):
        target.load(with_text, "merge", key="id", **declared)
    for full_refresh in (True, False):
        target.load(with_text, "merge", key="id", full_refresh=full_refresh, **declared)
    assert sorted(target.column("id")) == [number, "x"]


def test_keys_that_appends_repeated_end_with_one_row(target):
    for version in "ab":
        target.load([{"id": 1, "v": version}, {"id": 2, "v": version}])
    target.load([{"id": 1, "v": "c"}], "merge", key="id")
    assert target.rows("id v") == [(1, "c"), (2, "a"), (2, "b")]


def test_arrays_follow_the_winning_version(target):
    def order(key, number, *skus):
        return {"id": key, "at": at(number), "lines": [{"sku": sku, "parts": [sku]} for sku in skus]}

    arrays = {"child_tables": ["lines", "lines.parts"]}
    target.load(
        [order(1, 5, "a", "b"), order(2, 5, "c"), order(3, 5, "d"), order(4, 5, "e")], "merge", **WATERMARK, **arrays
    )
    later = [order(1, 7, "f"), order(1, 6, "x", "y"), order(1, 7, "f"), order(2, 1, "z"), order(3, 6)]
    assert target.load(later, "merge", **BACKFILL, **arrays).tables == {"t": 2, "t__lines": 1, "t__lines__parts": 1}
    expected = [(1, "f"), (2, "c"), (4, "e")]
    assert target.rows("_parent_id sku", "t__lines") == expected
    assert target.rows("_parent_id value", "t__lines__parts") == expected


def test_loads_without_rows_change_nothing(target):
    for reply in ([], [{"id": 1, "lines": []}], [{"id": 1, "lines": [5]}], []):
        target.load(reply, "merge", key="id", child_tables=["lines"])
    assert target.rows("_parent_id value", "t__lines") == [(1, 5)]


def test_a_child_without_a_key_is_replaced_for_each_parent_fetched(target):
    child = {"path": "x/{parent.id}", "parent": PARENT}
    target.load(family({1: []}), "merge", **child)
    target.load(family({1: records(0, 2), 2: records(0, 1), 3: records(0, 1)}), "merge", **child)
    target.load(family({1: [{"id": 7}, {"id": 7}], 2: []}), "merge", **child)
    assert target.rows("_parent_id id") == [(1, 7), (1, 7), (3, 0)]


def test_a_vanished_child_takes_its_arrays_along(target):
    child = {"path": "x/{parent.id}", "parent": PARENT, "key": "id", "child_tables": ["tags"]}
    tagged = [{"id": key, "tags": [key]} for key in (10, 11)]
    target.load(family({1: tagged, 2: tagged[:1]}), "merge", **child)
    target.load(family({1: tagged[1:]}), "merge", **child)
    assert target.rows("_parent_id id") == [(1, 11), (2, 10)]
    assert target.rows("_parent__parent_id value", "t__tags") == [(1, 11), (2, 10)]


def test_a_parent_with_a_skipped_page_keeps_its_other_children(target):
    def cut_short(r):
        if r.path == "/p2":
            return Reply({}, 403)
        return Reply(records(0, 1), headers={"Link": '</p2>; rel="next"'})

    child = {"path": "x/{parent.id}", "parent": [{"id": 1}], "key": "id", **PAGED}
    target.load(records(0, 2), "merge", **child)
    target.load(cut_short, "merge", **child)
    assert target.column("id") == [0, 1]


def test_a_child_without_a_key_is_not_doubled_when_one_of_its_walks_is_skipped(target):
    child = {"path": "x/{parent.id}", "parent": [{"id": 1}], "errors": [{"status": [403, 404], "action": "skip"}]}
    child |= {"filters": [{"column": "state", "op": "=", "param": "state"}], "where": [("state", "in", ["a", "b"])]}
    for _ in range(2):
        target.load(lambda r: records(0, 1) if r.query["state"] == "a" else Reply({}, 404), "merge", **child)
    with refused("LoadError", "skipped"):
        target.load(lambda r: records(0, 1) if r.query["state"] == "a" else Reply({}, 403), "merge", **child)
    assert target.column("id") == [0]


def test_accounts_that_a_constant_in_the_key_tells_apart_keep_each_others_children(target):
    child = {"path": "x/{parent.id}", "parent": [{"id": 1}], "key": ["region", "id"], "child_tables": "tags"}
    for region, key in [("eu", 1), ("us", 1), ("eu", 2)]:
        target.load([{"id": key, "tags": ["a"]}], "merge", source=region, constants={"region": region}, **child)
    assert target.rows("region id") == [("eu", 2), ("us", 1)]
    assert target.rows("_parent_region _parent_id", "t__tags") == [("eu", 2), ("us", 1)]


def test_a_stored_row_is_newer_under_a_key_of_any_type(target):
    key = {"id": 1.5, "on": "2024-03-01", "when": at(3), "d": 1.25, "flag": True, "text": "é" * 99}
    settings = {**BACKFILL, "key": list(key), "types": {"on": "date", "when": "timestamp", "d": "decimal(5,3)"}}
    target.load([{**key, "at": at(5), "v": "new"}], "merge", **settings)
    assert target.load([{**key, "at": at(4), "v": "old"}], "merge", **settings).rows == 0
    widening = [{**key, "at": at(4), "v": "old"}, {**key, "id": "x", "at": at(4), "v": "other"}]
    assert target.load(widening, "merge", **settings).rows == 1
    assert target.column("v") == ["new", "other"]


@pytest.mark.every_store
@pytest.mark.parametrize("large", ["2.25", "12345678901234567890.25"], ids=["float", "decimal"])
def test_a_number_key_replaces_its_row_however_it_is_spelled(target, large):
    for version, key in enumerate(["1.5", "1.50", "15e-1"]):
        target.load(f'[{{"id": {key}, "v": {version}}}, {{"id": {large}, "v": {version}}}]'.encode(), "merge", key="id")
        assert target.column("v") == [version, version]


def counts(summary):
    return summary.inserted, summary.updated, summary.deleted


def test_counts_tell_new_changed_and_unchanged_rows_apart(target):
    settings = {"key": "id", "deleted": "absent"}
    assert counts(target.load(ids(1, 2, 3), "merge", **settings)) == (3, 0, 0)
    summary = target.load([{"id": 1}, {"id": 2, "v": 1}, {"id": 4}], "merge", **settings)
    assert (summary.rows, counts(summary)) == (3, (1, 1, 1))
    assert "1 inserted, 1 updated, 1 deleted" in str(summary)


def test_an_unchanged_record_is_written_again_when_its_shape_changes(target):
    rows = [{"id": 1, "a": {"b": 2}, "tags": ["x"]}]
    target.load(rows, "merge", key="id")
    target.load(rows, "merge", key="id", keep_json=["a"], child_tables=["tags"])
    assert (target.column("a"), target.rows("value", "t__tags")) == (['{"b":2}'], [("x",)])


def test_a_slow_run_does_not_undo_a_later_request_but_its_own_later_page_wins(target):
    settings = {"key": "id", "paginate": "link_header"}

    def slow(request):
        if request.path == "/items":
            first = Reply([{"id": 1, "v": "old"}], headers={"Link": '</p2>; rel="next"'})
            target.load([{"id": 1, "v": "new"}, {"id": 2, "v": "old"}], "merge", **settings)
            target.api.respond = slow
            return first
        return [{"id": 2, "v": "new"}]

    target.load(slow, "merge", **settings)
    assert target.column("v") == ["new", "new"]


def test_another_watermark_column_is_not_compared_with_the_old_one(target):
    target.load([{"id": 1, "at": at(9), "seen": at(1), "v": "old"}], "merge", **WATERMARK)
    by_seen = {**WATERMARK, "window": {**WATERMARK["window"], "column": "seen"}}
    target.load([{"id": 1, "at": at(9), "seen": at(2), "v": "new"}], "merge", **by_seen)
    assert target.column("v") == ["new"]


@pytest.mark.parametrize("mode", ["merge", "history"])
@pytest.mark.parametrize("is_adopted", [False, True])
@only("disk")
def test_keys_that_csv_guards_as_formulas_stay_apart_and_are_found_again(target, mode, is_adopted):
    def load(value, *keys):
        summary = target.load([{"=id": key, "v": value} for key in keys], mode, to, key="=id")
        return summary.inserted, summary.updated

    to = {"format": "csv", "adopt": is_adopted}
    assert load("a", "=1", "'=1", "''=1", "-abc", "'a", "'-5") == (6, 0)
    if is_adopted:
        target.lake.delete("_restingest")
    assert [load("b", "=1", "'a", "'-5"), load("c", "'=1")] == [(0, 3), (0, 1)]
    rows = [row for row in target.lake.rows("t", "csv") if not row.get("_restingest_valid_to")]
    expected = {"'=1": "b", "''=1": "c", "'''=1": "a", "'-abc": "a", "'a": "b", "'-5": "b"}
    assert sorted((row["'=id"], row["v"]) for row in rows) == sorted(expected.items())
