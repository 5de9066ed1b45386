"""PostgreSQL as people run it: behind a pooler, published, and with several schemas on the search path."""

import json
from pathlib import Path

import pytest

from tests.engine.load.support import WATERMARK, at, day
from tests.servers.databases import Warehouse, behind_pgbouncer, on
from tests.support.api import records, refused

from .support import Loader

pytestmark = on("postgres")
RELEASED = Path(__file__).parents[3] / "samples/version_1/postgres.sql"
AS_JSON = {"key": "id", "types": {"x": "json"}}


@pytest.fixture
def with_extras(load, warehouse, monkeypatch):
    """A loader for the same database, whose connection has these extras."""

    def loader(**extra):
        other = Warehouse(warehouse.url)
        fields = json.loads(other.connection_json) | {"extra": extra}
        monkeypatch.setenv(f"AIRFLOW_CONN_{other.conn_id.upper()}", json.dumps(fields))
        return Loader(load.api, other)

    return loader


def as_released(warehouse):
    for statement in filter(None, RELEASED.read_text().split(";\n")):
        warehouse(statement)


def type_of(warehouse, column):
    return warehouse(f"select pg_typeof({column})::text from t limit 1")[0][0]


def test_loads_that_share_a_pooled_connection(load, warehouse):
    with behind_pgbouncer(warehouse) as pooled:
        for mode, x in [("append", 1), ("merge", 1.5), ("merge", "a")]:
            row = {"id": 1, "x": x, "a": [1], "b": [2], "c": [3]}
            Loader(load.api, pooled)([row], mode, key="id", child_tables=["a", "b", "c"])
        assert pooled("select 1 from pg_prepared_statements union all select 1 from pg_locks where objid > 0") == []
    assert load.column("x") == ["a"]


@pytest.mark.parametrize("mode", ["append", "merge", "overwrite"])
def test_a_publication_of_all_tables(load, warehouse, mode):
    as_released(warehouse)
    warehouse("create publication everything for all tables")
    for version in (1, 2):
        load([{"id": 1, "v": version}], mode, name="new", key="id", run_id="r")
    assert load.column("v", "new") == [2]


def test_a_table_goes_to_the_first_schema_on_the_path(load, warehouse, with_extras):
    warehouse("create schema staging")
    load(records(0, 3), "overwrite")
    with_extras(options="-c search_path=absent,staging,public")(records(7, 8), "overwrite")
    assert (load.column("id"), warehouse("select id from staging.t")) == ([0, 1, 2], [(7,)])
    with refused("ConfigError", "search_path", "`schema`"):
        with_extras(options="-c search_path=absent")([])


def test_an_old_table_whose_bookkeeping_is_later_on_the_path_keeps_its_mark(load, warehouse, with_extras):
    as_released(warehouse)
    warehouse("create schema staging; alter table marked set schema staging")
    staging = with_extras(options="-c search_path=staging,public")
    assert staging([{"id": 6, "at": at(6)}], name="marked", **WATERMARK).window[0] == day(5)
    assert warehouse("select id from staging.marked order by id") == [(4,), (5,), (6,)]
    assert load([], "merge", name="merged", **WATERMARK).window[0] == day(5)


def test_an_iam_token_is_made_for_each_connection(load, warehouse, with_extras, monkeypatch):
    url = warehouse.url
    tokens = iter(["expired", *[url.password] * 9])
    monkeypatch.setattr(
        "airflow.providers.postgres.hooks.postgres.PostgresHook.get_iam_token",
        lambda *_: (url.username, next(tokens), url.port),
    )
    with_extras(iam=True)(records(0, 1))
    assert load.column("id") == [0]


def test_a_declared_json_column_is_jsonb(load, warehouse, caplog):
    values = [{"b": 1, "a": [10**30]}, "text", 5, None, {"nul": "\0\0", "not": "\\u0000"}]
    for mode in ("append", "merge"):
        load([{"id": number, "x": value} for number, value in enumerate(values)], mode, **AS_JSON)
    assert type_of(warehouse, "x") == "jsonb"
    assert load.column("x") == [*values[:-1], {"nul": "\ufffd\ufffd", "not": "\\u0000"}]
    assert "2 NUL characters" in caplog.text


def test_jsonbs_own_spelling_makes_no_new_version(load):
    for left_out, x in enumerate([{"bb": 1, "a": 2}, {"bb": 1, "a": 2}, {"bb": 3}]):
        load([{"id": 1, "x": x, "y": left_out}], "history", columns=["id", "x"], **AS_JSON)
        load(load.api.respond, "history", columns=["id", "x"], full_refresh=True, **AS_JSON)
    assert sorted(map(len, load.column("x"))) == [1, 2]


def test_jsonb_gives_way_only_to_values_that_are_not_declared_json(load, warehouse):
    load([{"id": 1, "x": [1]}], "merge", **AS_JSON)
    load([{"id": 2}], "merge", key="id")
    assert type_of(warehouse, "x") == "jsonb"
    load([{"id": 3, "x": "007"}], "merge", key="id")
    assert load.column("x") == ["[1]", None, "007"]


def test_jsonb_takes_a_type_that_is_declared_later(load):
    load([{"id": 1, "x": 5}], "merge", **AS_JSON)
    load([{"id": 2, "x": "6"}], "merge", key="id", types={"x": "int"})
    assert load.column("x") == [5, 6]


def test_a_text_column_and_a_key_stay_text(load, warehouse):
    load([{"id": [1], "x": [1]}], "merge", key="id", types={"id": "json"})
    load([{"id": [1], "x": [2]}], "merge", key="id", types={"id": "json", "x": "json"})
    assert warehouse("select id, x from t") == [("[1]", "[2]")]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_keys_that_differ_only_in_a_replaced_nul_do_not_replace_each_other(load, mode):
    first, second = {"id": "a\0", "v": 1}, {"id": "a\ufffd", "v": 2}
    with refused("DataError", "NUL", "U+FFFD"):
        load([first, second], mode, key="id")
    for _ in range(2):
        load([first, first, {"id": "b\ufffd", "v": 3}], mode, key="id")
    for other in (second, {"id": "b\0", "v": 4}):
        with refused("DataError", "NUL", "full_refresh"):
            load([other], mode, key="id")
    assert load.column("v") == [1, 3]
    for full_refresh in (True, False):
        load([second], mode, key="id", full_refresh=full_refresh)


@pytest.mark.parametrize("parents_mode", ["merge", "overwrite"])
@pytest.mark.parametrize("child", [{}, {"key": "id"}, {"key": "id", "key_scope": "table"}], ids=str)
def test_a_parent_with_a_nul_in_its_key_keeps_just_its_children(load, parents_mode, child):
    parent = {"name": "p", "path": "p", "key": "id", "mode": parents_mode}
    for lines in ([1, 2], [2, 3], [4], []):
        replies = {"/p": [{"id": "a\0"}], "/c": [{"id": number} for number in lines]}
        load(lambda r: replies[r.path], "merge", path="c", params={"of": "{parent.id}"}, parent=parent, **child)  # noqa: B023
        assert load.column("id") == lines
