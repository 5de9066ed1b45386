"""A load replaces the rows of its own writer, under whichever name, and nobody else's."""

import pytest

from airflow_provider_restingest.engine.load.ledger import Layout, Ledger
from tests.support.api import Reply, refused

from .support import WATERMARK, at, days, ids, only

EU, US = {"password": "eu"}, {"password": "us"}
DAY = days(1, 2)
quick = only("memory", "disk", "sqlite")


def dated(*numbers):
    return [{"id": number, "at": at(number)} for number in numbers]


def by_path(request):
    return [{"id": request.path, "tags": [request.path]}]


def regions(*names):
    return {"path": "{parent.value}", "parent": list(names), "key": "id", "child_tables": ["tags"]}


@pytest.mark.parametrize("settings", [DAY, WATERMARK], ids=["window", "watermark"])
def test_a_renamed_task_goes_on_with_its_rows(target, settings):
    target.run("shop/old", dated(1), **settings)
    target.run("store/new", dated(1, 2), **settings)
    assert target.ids() == [1, 2]


@quick
def test_a_window_that_was_loaded_under_an_old_name_is_replaced(target):
    target.run("d/old", ids(1, 2), **DAY)
    target.run("d/new", ids(3), **days(2, 3))
    summary = target.run("d/new", ids(2), **DAY)
    assert (target.ids(), summary.inserted, summary.deleted) == ([2, 3], 1, 2)


@quick
def test_two_tasks_that_differ_in_where_keep_their_own_rows(target):
    for _ in range(2):
        for task, number in (("d/a", 1), ("d/b", 2)):
            target.run(task, ids(1, 2), where=[("id", "=", number)], **DAY)
    assert target.ids() == [1, 2]


@quick
def test_one_task_may_change_its_where(target):
    target.run("d/a", ids(1, 2), where=[("id", "=", 1)], **DAY)
    target.run("d/a", ids(1, 2), **DAY)
    assert target.ids() == [1, 2]


@quick
def test_a_task_that_stays_behind_when_its_twin_changes_becomes_a_writer_of_its_own(target):
    narrow = {"where": [("id", "=", 1)], "key": "id", "deleted": "absent"}
    target.run("d/a", ids(1, 2, 3), "merge", **narrow)
    target.run("d/b", ids(1, 2, 3), "merge", **narrow)
    for _ in range(2):
        target.run("d/a", ids(1, 2, 3), "merge", **{**narrow, "where": [("id", "=", 2)]})
        target.run("d/b", ids(1, 2, 3), "merge", **narrow)
    assert target.ids() == [1, 2]


@pytest.mark.parametrize("settings", [DAY, WATERMARK, {"run_id": "a"}], ids=["window", "watermark", "run"])
@quick
def test_an_edited_request_is_refused_until_its_source_says_what_it_is(target, settings):
    target.run("d/t", dated(1), **settings)
    with refused("LoadError", "source='d/t'", "second account"):
        target.run("d/t", dated(1), path="v2", **settings)
    target.run("d/t", dated(1), path="v2", source="d/t", **settings)
    assert target.ids() == [1]
    target.run("d/t", dated(1), connection=US, source="us", **settings)
    assert target.ids() == [1, 1]


@quick
def test_a_groups_source_takes_over_all_its_tasks(target):
    target.run("d/g.t_plan", ids(1), group="d/g", **DAY)
    with refused("LoadError", "source='d/g'"):
        target.run("d/g.t_plan", ids(1), group="d/g", path="v2", **DAY)
    target.run("d/g.t_plan", ids(2), group="d/g", path="v2", source="d/g", **DAY)
    assert target.ids() == [2]


@quick
def test_an_edit_is_still_noticed_after_a_rename(target):
    target.run("d/t", ids(1), **DAY)
    target.run("d/t", ids(2), path="v2", **days(2, 3))
    with refused("LoadError", "source='d/t'"):
        target.run("d/new", ids(1), path="v2", **DAY)


@quick
def test_a_second_account_with_other_rows_may_share_a_script(target):
    for _ in range(2):
        target.load(dated(9), connection=EU, **WATERMARK)
        target.load(dated(1), connection=US, **WATERMARK)
    assert target.ids() == [1, 9]


@quick
def test_mapped_tasks_may_change_places(target):
    for accounts in ([EU, US], [US, EU]):
        for index, account in enumerate(accounts):
            target.run(f"d/t[{index}]", [{"id": account["password"]}], connection=account, **DAY)
    assert target.ids() == ["eu", "us"]


@quick
def test_a_task_that_is_given_a_source_keeps_its_rows(target):
    for source in (None, "shop", None):
        target.run("d/t", dated(1), source=source, **WATERMARK)
    assert target.ids() == [1]


@quick
def test_overwrite_needs_adopt_for_another_tasks_stream(target):
    target.run("shop/t", ids(1), "overwrite")
    target.run("renamed/t", ids(2), "overwrite")
    target.run("renamed/t", ids(3), "overwrite", path="v2")
    with refused("LoadError", "renamed/t", "adopt=True"):
        target.run("erp/t", ids(4), "overwrite", path="erp")
    assert (target.ids(), target.api.requests[-1].path) == ([3], "/v2")
    for to in ({"adopt": True}, None):
        target.run("erp/t", ids(4), "overwrite", to, path="erp")
    assert target.ids() == [4]


@pytest.mark.parametrize(
    ("mode", "more"), [("append", DAY), ("overwrite", {}), ("merge", {"full_refresh": True})], ids=str
)
def test_tasks_over_other_parents_replace_only_those_that_they_fetch(target, mode, more):
    target.run("d/eu", by_path, mode, **regions("de", "fr", "it"), **more)
    target.run("d/us", by_path, mode, **regions("ny", "it"), **more)
    target.run("d/eu", by_path, mode, **regions("de"), **more)
    assert target.ids() == ["/de", "/it", "/ny"]
    assert target.rows("value", "t__tags") == [("/de",), ("/it",), ("/ny",)]


@pytest.mark.parametrize(("mode", "more"), [("append", DAY), ("overwrite", {})], ids=["append", "overwrite"])
def test_a_slow_run_does_not_replace_what_a_later_one_has_committed(target, mode, more):
    def slow(_):
        target.load(ids(2), mode, **more)
        return ids(1)

    assert target.load(slow, mode, **more).rows == 0
    assert target.ids() == [2]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_changed_key_is_refused_until_a_full_refresh(target, mode):
    rows = [{"id": 1, "tags": ["a"]}]
    target.load(rows, mode, key="id", child_tables=["tags"])
    changed = {"key": ["shop", "id"], "constants": {"shop": "eu"}, "child_tables": ["tags"]}
    with refused("ConfigError", "key", "full_refresh"):
        target.load(rows, mode, **changed)
    target.load(rows, mode, full_refresh=True, **changed)
    target.load(rows, mode, **changed)
    assert [row["shop"] for row in target.read("t") if not row.get("_restingest_valid_to")] == ["eu"]
    assert target.rows("_parent_shop value", "t__tags") == [("eu", "a")]
    with refused("ConfigError", "key"):
        target.run("other/t", rows, mode, connection=US, key="id")


@quick
def test_changed_columns_under_a_watermark_are_refused_until_a_full_refresh(target):
    rows = [{"id": 1, "at": at(1), "v": "a"}]
    target.load(rows, columns=["id", "at"], **WATERMARK)
    target.load(rows, columns=["at", "id"], **WATERMARK)
    with refused("ConfigError", "columns", "full_refresh"):
        target.load(rows, **WATERMARK)
    for full_refresh in (True, False):
        target.load(rows, full_refresh=full_refresh, **WATERMARK)
    assert target.column("v") == ["a"]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_full_refresh_replaces_only_its_writers_rows(target, mode):
    target.run("d/old", dated(1, 2), mode, connection=EU, **WATERMARK)
    target.run("d/us", dated(9), mode, connection=US, **WATERMARK)
    with refused("LoadError", "allow_empty"):
        target.run("d/new", [], mode, connection=EU, full_refresh=True, **WATERMARK)
    target.run("d/new", dated(2, 3), mode, connection=EU, full_refresh=True, **WATERMARK)
    assert target.ids() == [2, 3, 9]


@quick
def test_a_where_that_comes_back_does_not_take_up_its_old_mark(target):
    def since(request):
        return [row for row in dated(1, 9) if row["at"] >= request.query["gte"]]

    for where in ([], [("id", "=", 9)], []):
        target.load(since, "merge", where=where, **WATERMARK)
    assert target.ids() == [1, 9]


@quick
def test_the_source_that_the_error_shows_joins_both_requests(target):
    target.run("d/t", ids(1), **DAY)
    target.run("d/t", ids(2), path="v2", **days(2, 3))
    target.run("d/t", ids(2), path="v2", source="d/t", **days(2, 3))
    assert target.ids() == [1, 2]


@quick
def test_two_accounts_keep_their_own_children_without_a_key(target):
    child = {"path": "{parent.value}", "parent": ["a"]}
    target.run("d/eu", ids(1, 2), "merge", connection=EU, **child)
    for rows, left in ((ids(2, 3), [1, 2, 2, 3]), (ids(2), [1, 2, 2]), ([], [1, 2])):
        target.run("d/us", rows, "merge", connection=US, **child)
        assert target.ids() == left


@quick
def test_tombstones_reach_the_rows_from_before_they_were_asked_for_but_no_other_accounts(target):
    target.load(ids(1), "merge", key="id")
    target.load(ids(2), "merge", connection=US, key="id")
    tombstones = [{"id": 1, "gone": True}, {"id": 2, "gone": True}]
    target.load(tombstones, "merge", key="id", params={"with_deleted": 1}, deleted={"path": "$.gone"})
    assert target.ids() == [2]


def in_range(rows):
    return lambda r: [row for row in rows if r.query["gte"] <= row["at"] < r.query["lt"]]


@pytest.mark.parametrize("first", [{"source": "s", **DAY}, DAY, WATERMARK], ids=["source", "same", "watermark"])
@quick
def test_a_full_refresh_by_interval_keeps_every_row_that_the_api_has(target, first):
    rows = dated(1, 2, 3)
    target.run("d/t", in_range(rows), "merge", **{"key": "id", **first})
    target.run("d/t", in_range(rows), "merge", key="id", **days(3, 4))
    rows[2]["at"] = at(20)
    target.run("d/t", in_range(rows), "merge", key="id", full_refresh=True, **days(4, 5))
    assert target.rows("id at") == [(1, at(1)), (2, at(2)), (3, at(20))]


@quick
def test_a_full_refresh_is_refused_if_a_parent_is_skipped_but_not_gone(target):
    child = {"path": "{parent.value}", "parent": ["a", "b"], "key": "id", "errors": {"action": "skip"}}
    target.load(by_path, "merge", **child)

    def refresh(status):
        target.load(lambda r: Reply({}, status) if r.path == "/a" else by_path(r), "merge", full_refresh=True, **child)

    with refused("LoadError", "skipped", "'empty'"):
        refresh(403)
    assert target.ids() == ["/a", "/b"]
    refresh(404)
    assert target.ids() == ["/b"]


@pytest.mark.parametrize("mode", ["merge", "history"])
@quick
def test_two_accounts_with_the_same_ids_do_not_replace_each_others_rows(target, mode):
    def run(name, account, **settings):
        target.run(f"d/{name}", [{"id": 1, "v": name}], mode, connection=account, **{"key": "id", **settings})

    run("eu", EU)
    with refused("LoadError", "'d/eu'", "`constants`", "source='d/eu'", "adopt=True"):
        run("us", US)
    assert target.rows("id v") == [(1, "eu")]
    for name, account in (("eu", EU), ("us", US)):
        run(name, account, key=["account", "id"], constants={"account": name}, full_refresh=True)
    assert [row["v"] for row in target.read("t") if not row.get("_restingest_valid_to")] in (["eu", "us"], ["us", "eu"])


@pytest.mark.parametrize("word", [{"source": "d/t"}, {"to": {"adopt": True}}], ids=["renamed", "same rows"])
@only("memory")
def test_another_connection_takes_keys_over_at_the_users_word(target, word):
    target.run("d/t", [{"id": 1, "v": "a"}, {"id": 2, "v": "a"}], "merge", connection=EU, key="id")
    target.run("d/t", [{"id": 1, "v": "a"}], "merge", connection=US, key="id")  # an equal row loses nothing
    target.run("d/t", [{"id": 2, "v": "b"}], "merge", connection=US, key="id", **word)
    assert target.rows("id v") == [(1, "a"), (2, "b")]


def test_writers_with_the_same_layout_share_its_record():
    dates, texts = Layout({"at": "date"}), Layout({"at": "string"})
    ledger = Ledger(1, layouts={"1": dates, "11": dates, "2": texts})
    ledger.set_layout(3, dates)
    ledger.set_layout(1, texts)
    assert [ledger.layout_of(writer) for writer in (1, 2, 3, 11, 4)] == [texts, texts, dates, dates, None]
    assert len(ledger.layouts) == 2
