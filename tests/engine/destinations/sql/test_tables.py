"""Whose a table is, what it is called, and what stays when its rows or types change."""

import subprocess
import sys
import uuid
from decimal import Decimal

import pytest

from tests.engine.load.support import WATERMARK, at, days
from tests.servers.databases import KINDS, on
from tests.support.api import records, refused

ADOPT = {"adopt": True}
WITH_INDEXES_AND_CASE = [kind for kind in KINDS if kind != "snowflake"]


@pytest.fixture
def role(warehouse):
    name = f"r{uuid.uuid4().hex[:12]}"
    warehouse(f"create role {name}")
    return name


def test_overwrite_replaces_every_row_and_keeps_views(load, warehouse):
    load(records(0, 2), source="other", run_id="a")
    warehouse("create view v as select id from t")
    load(records(5, 7), "overwrite")
    assert warehouse("select id from v order by id") == [(5,), (6,)]
    load([], "overwrite", {"allow_empty": True})
    load([], source="other", run_id="a")
    assert warehouse("select id from v") == []


@on(*WITH_INDEXES_AND_CASE)
def test_widening_keeps_views_and_indexes(load, warehouse):
    load([{"id": 1, "x": 1, "y": None}])
    warehouse("create view v as select id, x, y from t")
    warehouse("create view w as select * from v")
    warehouse("create unique index mine on t (id)")
    load([{"id": 2, "x": "two", "y": 2}])
    assert warehouse("select * from w order by id") == [(1, "1", None), (2, "two", 2)]
    with refused("LoadError"):
        load([{"id": 2}])


@on("postgres", "postgres+psycopg2")
def test_grants_comments_and_options_outlast_overwrite_and_widening(load, warehouse, role):
    load([{"id": 1, "x": 1}], "overwrite")
    warehouse("""create view "v%" with (security_barrier) as select id, x, ':a 5%' as note from t""")
    warehouse(f'grant select on t to {role}; grant select (x), update on "v%" to {role} with grant option')
    warehouse("""comment on view "v%" is 'whole'; comment on column "v%".x is 'it''s x'""")
    warehouse("alter default privileges grant select on tables to public")
    facts = """select relacl::text, attacl::text, reloptions, obj_description(c.oid), col_description(c.oid, attnum)
        from pg_class c join pg_attribute on attrelid = c.oid and attname = 'x' where relname in ('t', 'v%')
        order by relname"""
    before = warehouse(facts)
    load([{"id": 1, "x": 1.5}], "overwrite")
    assert warehouse(facts) == before
    assert warehouse('select * from "v%"') == [(1, 1.5, ":a 5%")]


@on("postgres")
@pytest.mark.parametrize("view", ["view v as select sum(x) from t", "materialized view v as select x from t"])
def test_a_view_that_cannot_follow_is_named(load, warehouse, view):
    load([{"id": 1, "x": 1}])
    warehouse(f"create {view}")
    with refused("LoadError", "view v", "'x'", "drop the view"):
        load([{"id": 2, "x": "two"}])
    assert (load.column("x"), warehouse("select * from v")) == ([1], [(1,)])


def test_a_table_that_we_did_not_create_is_refused_before_any_request(load, warehouse):
    load([{"id": 1}])
    warehouse("drop table t")
    for name in ("t", "theirs"):
        warehouse(f"create table {name} as select 7 as id")
        with refused("LoadError", "adopt=True", name):
            load([{"id": 1}], "overwrite", name=name)
        assert warehouse(f"select * from {name}") == [(7,)]
    assert len(load.api.requests) == 1


@on(*WITH_INDEXES_AND_CASE)
def test_an_adopted_table_keeps_its_rows_and_widens_where_it_would_round(load, warehouse):
    warehouse(
        """create table t (id integer primary key, "Name" varchar(20), price numeric(6,2) default 1, ratio float4,
        n smallint not null default 3, mine varchar(9) default 'untouched')"""
    )
    warehouse("""insert into t (id, "Name", price, ratio) values (1, 'a', 1.25, 0.5), (2, 'b', 2.5, 0.5)""")
    row = {"name": "new", "price": 0.125, "ratio": 0.123456789012, "n": 2**40}
    load([{"id": 2, **row}], "merge", to=ADOPT, key="id")
    load([{"id": 3, **row}], "merge", key="id")
    warehouse("insert into t (id) values (4)")
    assert load.column("Name") == ["a", "new", "new", None]
    assert load.column("price") == [Decimal("1.25"), Decimal("0.125"), Decimal("0.125"), 1]
    assert load.column("ratio") == [0.5, row["ratio"], row["ratio"], None]
    assert (load.column("n"), load.column("mine")) == ([3, 2**40, 2**40, 3], ["untouched"] * 4)


def test_an_adopted_key_is_compared_exactly_and_its_repeats_are_merged(load, warehouse):
    warehouse(f"create table t (id varchar(9) {'collate nocase' * (warehouse.kind == 'sqlite')}, v bigint)")
    warehouse("insert into t values ('a', 0), ('a', 0), ('A', 0), ('b', 0)")
    load([{"id": "a", "v": 1}, {"id": "B", "v": 2}, {"id": "a ", "v": 3}], "merge", to=ADOPT, key="id")
    assert sorted(warehouse("select id, v from t")) == [("A", 0), ("B", 2), ("a", 1), ("a ", 3), ("b", 0)]


@on("postgres", "mariadb")
def test_an_adopted_timestamp_is_not_turned_into_text(load, warehouse):
    warehouse('create table t (id bigint, "at" timestamp(0) null)')
    rows = [{"id": 1, "at": "2024-03-01T08:00:00.25Z"}]
    with refused("LoadError", "types={'at': 'timestamp'}"):
        load(rows, to=ADOPT)
    load(rows, to=ADOPT, types={"at": "timestamp"})
    assert load.column("at")[0].microsecond == 250000


def test_an_adopted_boolean_is_not_turned_into_text(load, warehouse):
    warehouse("create table t (id bigint, flag boolean)")
    with refused("LoadError", "types={'flag': 'bool'}"):
        load([{"id": 1, "flag": 1}], to=ADOPT)
    load([{"id": 1, "flag": 1}], to=ADOPT, types={"flag": "bool"})
    assert load.column("flag") == [True]


@on("postgres")
def test_adopted_columns_of_other_types_parse_the_text(load, warehouse):
    warehouse("create table t (id uuid primary key, tags jsonb)")
    key = uuid.uuid4()
    for tags in ([1], [2]):
        load([{"id": str(key), "tags": tags}], "merge", to=ADOPT, key="id")
    assert warehouse("select id, tags from t") == [(key, [2])]


@on("postgres", "mariadb")
@pytest.mark.parametrize(("mode", "left"), [("merge", [2]), ("history", [1, 2])])
def test_a_key_is_found_in_an_adopted_column_that_pads_it(load, warehouse, mode, left):
    warehouse("create table t (id char(5), v integer)")
    for value in (1, 1, 2):
        for key in ("a", "A", "b "):
            load([{"id": key, "v": value}], mode, to=ADOPT, key="id")
    assert sorted(load.column("v")) == sorted(3 * left)


@on("sqlite")
def test_sqlite_rebuilds_a_table_with_its_constraints_and_triggers(load, warehouse):
    warehouse("create table t ( -- a, b\n id, [x (1, 2)] decimal(5, 2) check (id != 9), twice as (id * 2))")
    warehouse("insert into t values (1, 0.30000000000000004)")
    warehouse("create table seen (id)")
    warehouse("create trigger noting after insert on t begin insert into seen values (new.id); end")
    load([{"id": 2, "x (1, 2)": "007"}], to=ADOPT)
    assert warehouse('select "x (1, 2)", twice from t') == [("0.30000000000000004", 2), ("007", 4)]
    assert warehouse("select id from seen") == [(2,)]
    with refused("LoadError", "CHECK constraint"):
        load([{"id": 9}])


@on("mariadb")
def test_a_table_without_transactions_is_not_adopted(load, warehouse):
    warehouse("create table t (id int) engine = MyISAM")
    with refused("LoadError", "MyISAM", "InnoDB"):
        load([{"id": 1}], to=ADOPT)


@on(*WITH_INDEXES_AND_CASE)
def test_table_names_stay_distinct_and_stable(load, warehouse):
    names = ["Users", "users", "a.b", "a__b", "x" * 70 + "1", "x" * 70 + "2"]
    for order in (names, names[::-1]):
        for name in order:
            load([{"id": name}], "overwrite", to={"prefix": "crm_"}, name=name)
    tables = {load.column("id", table)[0]: table for table in warehouse.tables() if table.startswith("crm_")}
    assert [tables[name] for name in names[:4]] == ["crm_Users", "crm_users_2", "crm_a__b", "crm_a__b_2"]
    assert len(tables) == len(names)
    warehouse('drop table "crm_Users"')
    load([{"id": 1}], to={"prefix": "crm_"}, name="USERS")
    assert "crm_USERS" in warehouse.tables()


@on("sqlite")
def test_bookkeeping_names_and_schemas_are_refused_in_sqlite(load):
    with refused("ConfigError", "_restingest"):
        load([], to={"prefix": "_restingest_"}, name="loads")
    with refused("ConfigError", "no schemas"):
        load([], to={"schema": "raw"})


@on("postgres", "mariadb")
def test_a_schema_is_created_and_holds_the_bookkeeping(load, warehouse):
    schema = f"Raw {uuid.uuid4().hex[:8]}%"
    for reply in ([{"id": 1, "x": 1}], [{"id": 1, "x": "one"}] * 2):
        load(reply, "merge", to={"schema": schema}, key="id")
    assert warehouse(f'select x from "{schema}".t') == [("one",)]
    assert (warehouse.tables(), "_restingest_loads" in warehouse.tables(schema)) == ([], True)


def test_newer_bookkeeping_is_refused(load, warehouse):
    load([{"id": 1}])
    warehouse("update _restingest_format set version = 3")
    with refused("LoadError", "format version 3", "upgrade"):
        load([{"id": 2}])


def test_the_schema_field_raises_no_warning():
    code = "from airflow_provider_restingest import Database; print(Database(conn_id='w', mode='merge').schema)"
    assert subprocess.check_output([sys.executable, "-W", "error", "-c", code], text=True) == "None\n"


def test_a_column_of_the_users_own_survives(load, warehouse):
    load([{"id": 1, "v": "a"}], "merge", key="id")
    warehouse("alter table t add note text")
    warehouse("update t set note = 'mine'")
    load([{"id": 1, "v": "b", "note": "theirs"}], "merge", key="id")
    assert warehouse("select v, note, note_2 from t") == [("b", "mine", "theirs")]


@on("postgres", "mariadb")
def test_a_merged_row_keeps_the_rows_that_refer_to_it(load, warehouse):
    load([{"id": 1, "v": "a"}], "merge", key="id")
    warehouse("create unique index mine on t (id)")
    warehouse("create table notes (id bigint, foreign key (id) references t (id) on delete cascade)")
    warehouse("insert into notes values (1)")
    load([{"id": 1, "v": "b"}], "merge", key="id")
    assert warehouse("select v from t join notes using (id)") == [("b",)]


@on("sqlite")
def test_a_trigger_sees_a_merged_row_as_an_update(load, warehouse):
    load([{"id": 1, "v": "a"}], "merge", key="id")
    warehouse("create table seen (v)")
    warehouse("create trigger noting after update on t begin insert into seen values (old.v || new.v); end")
    load([{"id": 1, "v": "b"}], "merge", key="id")
    assert warehouse("select v from seen") == [("ab",)]


def test_a_row_that_was_deleted_by_hand_is_loaded_again(load, warehouse):
    load([{"id": 1}], key="id", **days(1, 3))
    load([{"id": 1}], key="id", **days(2, 4))
    warehouse("delete from t")
    load([{"id": 1}], key="id", **days(2, 4))
    load([{"id": 1}], key="id", **days(1, 3))
    assert load.column("id") == [1]


@on("postgres", "mariadb")
def test_a_newer_row_stays_where_the_column_respells_its_key(load, warehouse):
    warehouse("create table t (id uuid primary key)")
    key = str(uuid.uuid4()).upper()
    for number in (5, 4):
        load([{"id": key, "at": at(number)}], "merge", to=ADOPT, **WATERMARK)
    assert load.column("at") == [at(5)]


def test_rows_that_hold_a_parents_token_get_its_digest_and_are_not_doubled(load, warehouse):
    child = {"path": "{parent.token}", "parent": [{"token": "abc"}, {"token": "ABC"}], "key": "id"}
    load([{"id": 1}], "merge", **child, **days(1, 2))
    digests = sorted(warehouse("select _parent_token from t"))
    for (digest,), token in zip(digests, ["abc", "ABC"], strict=True):
        warehouse(f"update t set _parent_token = '{token}' where _parent_token = '{digest}'")
    load([{"id": 1}], "merge", **child, **days(2, 3))
    assert sorted(warehouse("select _parent_token from t")) == digests


@on("duckdb", "postgres", "mariadb")
def test_an_adopted_time_takes_only_what_it_keeps_whole(load, warehouse):
    warehouse(f"create table t (id bigint, x {'time' if warehouse.kind == 'duckdb' else 'time(6)'})")
    for text in ("10:00:00.1234567", "10:00:00+02:00", "2024-03-01 10:00:00"):
        with refused("LoadError", "'x'", "would drop"):
            load([{"id": 1, "x": text}], to=ADOPT)
    load([{"id": 1, "x": "10:00:00.123456000"}, {"id": 2}], to=ADOPT)
    assert [value and str(value) for value in load.column("x")] == ["10:00:00.123456", None]


@on("postgres")
@pytest.mark.parametrize(
    ("declared", "kept", "cut"),
    [("timetz(0)", "10:00:00+02", "10:00:00.5+02"), ("interval", "00:00:01.5", "00:00:01.1234567")],
)
def test_so_do_its_kin(load, warehouse, declared, kept, cut):
    warehouse(f"create table t (id bigint, x {declared})")
    load([{"id": 1, "x": kept}], to=ADOPT)
    with refused("LoadError", "'x'", "would drop"):
        load([{"id": 2, "x": cut}])
    assert warehouse("select x::text from t") == [(kept,)]
