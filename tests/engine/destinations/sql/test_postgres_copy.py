"""The server has to store the same from COPY's binary format as from CSV, which it parses by its own rules."""

import json
import re
import signal
import threading
from datetime import UTC
from unittest.mock import Mock

import pyarrow as pa
import pytest
from airflow.sdk.exceptions import AirflowTaskTimeout
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_provider_restingest.engine.common.errors import DataError
from airflow_provider_restingest.engine.destinations.sql.backends import postgres_copy
from airflow_provider_restingest.engine.destinations.sql.backends.postgres import Postgres
from airflow_provider_restingest.engine.destinations.sql.backends.postgres_copy import FEWEST_BINARY_ROWS
from tests.servers.databases import on
from tests.support.api import refused

ROWS = 2 * FEWEST_BINARY_ROWS
TEXTS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=5)
COLUMNS = {
    "boolean": (pa.bool_(), st.booleans()),
    "bigint": (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    "float8": (pa.float64(), st.floats()),
    "text": (pa.string(), TEXTS | st.sampled_from(["\\.", "\\N", '"', "\r\n"])),
    "varchar(32)": (pa.string(), TEXTS),
    "date": (pa.date32(), st.dates()),
    "timestamptz": (pa.timestamp("us", "UTC"), st.datetimes(timezones=st.just(UTC))),
    "numeric": (pa.string(), st.from_regex(r"-?[0-9]{1,38}(\.[0-9]{1,38})?", fullmatch=True)),
    "numeric(12,2)": (pa.string(), st.from_regex(r"-?[019]{1,10}(\.[019]{1,2})?", fullmatch=True)),
    "jsonb": (pa.string(), st.sampled_from(["{}", '[1.50, "é"]', "null"])),
}
SOME_ROWS = st.lists(st.tuples(*(st.none() | values for _, values in COLUMNS.values())), min_size=2, max_size=6)


@on("postgres")
@settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=SOME_ROWS)
def test_binary_stores_what_csv_does(warehouse, rows):
    names = [f"c{number}" for number in range(len(COLUMNS))]
    arrays = [
        pa.array(values, kind) for values, (kind, _) in zip(zip(*rows, strict=True), COLUMNS.values(), strict=True)
    ]
    batch = pa.record_batch(arrays, names).slice(1)
    with warehouse.engine.connect() as connection:
        cursor = connection.connection.cursor()
        cursor.execute("set timezone = 'UTC'")
        cursor.execute(f"create temp table t ({', '.join(map(' '.join, zip(names, COLUMNS, strict=True)))})")
        type_ids = {column.name: column.type_code for column in cursor.execute("select * from t").description}
        pieces = [postgres_copy.as_binary(batch, type_ids), postgres_copy.as_csv(batch)]
        for copy in postgres_copy.copies("t", pieces):
            postgres_copy.send_with_psycopg3(cursor.connection, copy)
        stored = cursor.execute("select t::text from t").fetchall()
    assert len(stored) == 2 * len(batch)
    assert stored[: len(batch)] == stored[len(batch) :]


@pytest.mark.parametrize("number", ["1" * 41, "0" * 40 + "7", "0." + "1" * 41, "1e5"])
def test_number_of_very_many_digits_is_left_to_csv(number):
    assert postgres_copy.as_binary(pa.record_batch({"x": ["1", number]}), {"x": 1700}) is None


def many(template):
    return ("[" + ",".join(template % {"id": number} for number in range(ROWS)) + "]").encode()


@pytest.fixture
def formats(monkeypatch):
    """Those in which the table `t` was sent rows."""
    seen, send = set(), Postgres._send

    def noting(backend, copy):
        seen.update(re.findall(r'\."t" \(.*FORMAT (\w+)', copy.statement))
        send(backend, copy)

    monkeypatch.setattr(Postgres, "_send", noting)
    return seen


@on("postgres", "postgres+psycopg2")
@pytest.mark.parametrize(
    ("value", "declared", "format", "stored"),
    [
        ("0.1", None, "binary", "0.1"),
        ("12345678901234567890.10", None, "binary", "12345678901234567890.10"),
        ("1234567890123456789.5e1", None, "csv", "12345678901234567895"),
        ('"1999-12-31T23:59:59.5-01:00"', "timestamp", "binary", "2000-01-01 00:59:59.5+00"),
        ('{"a": [1.50]}', "json", "binary", '{"a": [1.50]}'),
    ],
)
def test_large_merges(load, warehouse, formats, value, declared, format, stored):
    for version in (1, 2):
        records = many(f'{{"id": %(id)d, "v": {version}, "x": {value}}}')
        load(records, "merge", key="id", types={"x": declared} if declared else {})
    warehouse(f"alter database {warehouse.url.database} set timezone = 'UTC'")
    assert warehouse("select v, x::text, count(distinct id), count(*) from t group by 1, 2") == [
        (2, stored, ROWS, ROWS)
    ]
    assert formats == {format}


@on("postgres")
def test_owners_own_types_are_sent_as_text(load, warehouse, formats):
    warehouse("create table t (id integer, x inet)")
    load(many('{"id": %(id)d, "x": "10.0.0.1"}'), to={"adopt": True})
    assert (warehouse("select host(x), count(*) from t group by x"), formats) == ([("10.0.0.1", ROWS)], {"csv"})


@on("postgres")
def test_refused_value_names_its_column(load, warehouse, formats):
    warehouse("create table t (id bigint, x jsonb)")
    with refused("LoadError", "column 'x'") as error:
        load(many('{"id": %(id)d, "x": "canary"}'), to={"adopt": True})
    assert formats == {"binary"}
    assert "canary" not in str(error.value)


def send(connection, pieces):
    for copy in postgres_copy.copies("t (x)", pieces):
        Postgres(connection, None)._send(copy)


@on("postgres", "postgres+psycopg2")
def test_many_pieces_of_both_formats_for_a_server_that_talks_back(warehouse):
    """Each way, there is more than the sockets hold."""
    warehouse("create table t (x text)")
    warehouse(
        "create function say() returns trigger language plpgsql as $$ begin raise notice using message = new.x; "
        "return new; end $$; create trigger say before insert on t for each row execute function say()"
    )
    texts = [f"{number:02}" * 500_000 for number in range(21)]
    batches = [pa.record_batch({"x": [text]}) for text in texts]
    pieces = [postgres_copy.as_binary(batch, {"x": 25}) for batch in batches]
    pieces[3], pieces[4] = map(postgres_copy.as_csv, batches[3:5])
    with warehouse.engine.begin() as connection:
        send(connection, pieces)
    assert warehouse("select x from t order by x") == [(text,) for text in texts]


@on("postgres", "postgres+psycopg2")
@pytest.mark.parametrize("first", [["a"], ["a", "a"]], ids=["taken", "refused"])
def test_failure_to_make_a_piece_is_raised_as_it_is(warehouse, first):
    def pieces():
        yield postgres_copy.as_csv(pa.record_batch({"x": first}))
        raise DataError("no second piece")

    warehouse("create table t (x text unique)")
    with pytest.raises(DataError, match="no second piece"), warehouse.engine.begin() as connection:
        send(connection, pieces())
    assert warehouse("select x from t") == []


@on("postgres", "postgres+psycopg2")
@pytest.mark.parametrize("rows", [5, 40_000], ids=["awaiting_the_result", "sending"])
def test_timeout_during_a_copy_stays_a_timeout_and_frees_the_locks(load, warehouse, request, rows):
    warehouse("create table t (id bigint, x text)")
    warehouse(
        "create function nap() returns trigger language plpgsql as $$ begin if new.id = 1 then perform pg_sleep(1); "
        "end if; return new; end $$; create trigger nap before insert on t for each row execute function nap()"
    )
    earlier = signal.signal(signal.SIGUSR1, Mock(side_effect=AirflowTaskTimeout("too long")))
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, earlier))
    is_over = threading.Event()

    def interrupt_the_nap():
        napping = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
        while not is_over.wait(0.02):
            if warehouse(napping):
                is_over.set()
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    threading.Thread(target=interrupt_the_nap).start()
    request.addfinalizer(is_over.set)
    # The error is kept, as are the frames and the connection that it refers to.
    with pytest.raises(AirflowTaskTimeout) as _error:
        load(json.dumps([{"id": number, "x": "v" * 400} for number in range(rows)]).encode(), to={"adopt": True})
    warehouse("set lock_timeout = '20s'; lock table t")
    assert warehouse("select id from t") == []
