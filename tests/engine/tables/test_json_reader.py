"""JSON that is parsed straight into columns gives the very tables that it does as dicts."""

import hashlib
import json
import random
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pytest

from airflow_provider_restingest import Endpoint
from airflow_provider_restingest.engine.common.errors import DataError, PaginationError
from airflow_provider_restingest.engine.common.other_processes import OtherProcesses
from airflow_provider_restingest.engine.formats.content import Content, RecordBatch
from airflow_provider_restingest.engine.formats.json_body import parse_json
from airflow_provider_restingest.engine.formats.undecoded import split_records
from airflow_provider_restingest.engine.paging.page import Page
from airflow_provider_restingest.engine.tables import json_batch, json_reader
from airflow_provider_restingest.engine.tables.builder import TableBuilder
from airflow_provider_restingest.engine.tables.cells import BATCH_ROWS
from airflow_provider_restingest.engine.tables.columns import FINGERPRINT, GONE, dotted_name
from airflow_provider_restingest.engine.tables.json_batch import JsonBatch
from airflow_provider_restingest.engine.tables.json_columns import JsonColumns
from airflow_provider_restingest.engine.tables.staged_data import StagedData
from tests.support.api import Reply, refused

KINDS = {
    "text": ['"a"', '""', '"Köln"', '"2024-01-01"', '"12"', '"\\n\\"\\\\\\t\x7f"'],
    "escaped": ['"a"', '"\\u0000\\n\\""', '"\\ud83d\\ude00"', '"a\\/b"', '"\\u0061"', '"\\u001F"'],
    "int": ["0", "-0", "7", "-9223372036854775808", "9007199254740993"],
    "number": ["1.10", "2", "-0", "2.0", "-0.0", "1E3", "1e-7", "0.30000000000000004", "12345678901234567.89"],
    "bool": ["true", "false"],
    "array": ["[]", '[ "a" , "\\u00e9" ]', '["2024-01-01"]'],
    "objects": ["[]", '[{"b": 1.50, "a": null}, {"a": [{"b": 2}]}]', "[{}]"],
    "null": ["null"],
}
ODD = ["{}", '{"x": 1}', "[1, {}]", "9223372036854775808", "1e400", '"\\ud83d"', '"\\ude00"', "9" * 5000, "true", "1.0"]
KEYS = ["a", "b", "a.b", "é", "", "f0", 'q"', "#text"]
WATERMARK = {
    "window": {"type": "watermark", "column": "at", "start": "2024-01-01"},
    "params": {"since": "{window.start}"},
}
SETTINGS = [
    {},
    {"key": "id"},
    {"key": "id", "types": {"id": "decimal(4,1)", "at": "timestamp", "a": "string", "b.a": "json"}},
    {"types": {"id": "string", "a.b": "float", "f0": "bool"}, "keep_json": ["b"]},
    {"key": "id", "where": [("id", "!=", 1), ("a.b", "!=", "a")]},
    {"key": "id", "where": [("id", ">", 2)], "child_tables": ["a", "a.a", "b.b"]},
    {"key": "id", "child_tables": ["a", "a.b", "é", "é.a"], "types": {"a.a": "string"}, "keep_json": ["é.b"]},
    {"key": "id", "child_tables": ["a.b"], "columns": ["id", "a", "b.a", "é"]},
    {"key": "k", "columns": {"k": "$.id", "deep": "$.a.b", "dotted": "$['a.b']", "all": "$.b.*", "b": "$.b"}},
    {"key": "id", "columns": ["id", "a.b"], "where": [("b", "!=", 7)], "keep_json": ["a.b"]},
    {"key": "id", "deleted": {"path": "$.a", "equals": True}, "where": [("id", "!=", 3)]},
    {"key": "id", "explode": ["a"]},
    {"key": "id", **WATERMARK},
]


@pytest.fixture
def batches_read(monkeypatch):
    """Makes the reader learn from the smallest page, and lists how each batch of undecoded records was read."""
    monkeypatch.setattr(json_reader, "_LEARNING_BYTES", 0)
    kinds = []

    def note(owner, name):
        method = getattr(owner, name)

        def noting(*args):
            rows = method(*args)
            kinds.append(type(rows.records))
            return rows

        monkeypatch.setattr(owner, name, noting)

    note(json_reader.JsonReader, "_as_dicts")
    note(JsonBatch, "as_columns")
    return kinds


def layout(rng, depth=0):
    keys = rng.sample(KEYS if rng.random() < 0.1 else KEYS[:6], rng.randint(0 if depth else 1, 4))
    return {key: nested(rng, depth) if depth < 2 and rng.random() < 0.4 else rng.choice([*KINDS]) for key in keys}


def nested(rng, depth):
    """An object, or an array of them."""
    inner = layout(rng, depth + 1)
    return rng.choice([inner, [inner]])


def write(rng, shape, oddness, *more):
    if rng.random() < oddness and not more:
        return rng.choice(ODD + KINDS[rng.choice([*KINDS])])
    if isinstance(shape, list):
        return f"[{', '.join(write(rng, shape[0], oddness) for _ in range(rng.randrange(4)))}]"
    if isinstance(shape, str):
        return rng.choice(KINDS[shape])
    keys = [key for key in shape if rng.random() < 0.8] + ([rng.choice(KEYS)] if rng.random() < oddness else [])
    values = ["null" if rng.random() < 0.1 else write(rng, shape.get(key, "int"), oddness) for key in keys]
    members = [f"{json.dumps(key, ensure_ascii=False)}: {value}" for key, value in zip(keys, values, strict=True)]
    members += more
    rng.shuffle(members)
    return "{" + ",\n ".join(members) + "}"


def pages_of(rng):
    shape, oddness = layout(rng), rng.choice([0, 0, 0.01, 0.05])

    def record():
        if rng.random() < oddness / 5:
            return rng.choice(ODD)
        return write(
            rng, shape, oddness, f'"id": {rng.randrange(6)}', f'"at": "2024-03-0{rng.randint(1, 2)}T10:00:00Z"'
        )

    return [f"[{','.join(record() for _ in range(rng.choice([1, 3, 20])))}]".encode() for _ in range(5)]


def undecoded(body):
    split = split_records(body)
    return split[1] if split else parse_json(body)


def stage(endpoint, pages, read, by_key=False, gathered=()):
    staged = StagedData()
    builder = TableBuilder(endpoint, staged, by_key=by_key)
    for number, body in enumerate(pages):
        batches = [RecordBatch(read(body), len(body))]
        builder.add(Page(SimpleNamespace(sent=1), Content(batches=batches.__iter__)), {"_shop": "a"})
        if number not in gathered:
            builder.flush()
    builder.finish()
    return staged


def tables(*args, **options):
    """All that is staged, hidden columns too, or else the error."""
    try:
        staged = stage(*args, **options)
    except DataError:
        return "refused"  # which fault is met first depends on how the batches were cut
    found = {}
    for name, table in staged.tables.items():
        hidden = [column for chunks, _ in table.chunks() for column in chunks if column.startswith("#")]
        batches = table.batches(dict.fromkeys([*table.columns, *hidden], pa.string()))
        names = list(map(dotted_name, table.columns))
        # A field that holds both objects and values takes its place when it is first seen not to be an object.
        order = [name for name in names if not any(other.startswith(f"{name}.") for other in names)]
        rows = [row | {GONE: row.get(GONE) == "true"} for batch in batches for row in batch.to_pylist()]
        found[name] = table.columns, order, rows
    return found, staged.counts.records, staged.counts.gone


@pytest.fixture(scope="module")
def shared_processes():
    return OtherProcesses()


@pytest.fixture(params=["alone", "with other processes"])
def either_way(request, monkeypatch, shared_processes):
    if request.param != "alone":
        monkeypatch.setattr(json_reader, "_SETTLED_BYTES", 0)
        monkeypatch.setattr(json_reader, "_BATCH_ROWS", 2)  # so that several batches are under way
        monkeypatch.setattr(json_reader, "OtherProcesses", lambda: shared_processes)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_columns_equal_dicts(settings, batches_read, either_way):
    endpoint, loaded = Endpoint(name="t", path="t", **settings), 0
    for seed in range(30):
        pages, by_key = pages_of(random.Random(f"{settings}{seed}")), bool(seed % 2) and not endpoint.explode
        expected = tables(endpoint, pages, parse_json, by_key)
        assert tables(endpoint, pages, undecoded, by_key, gathered=[2, 3] if seed % 3 else []) == expected, seed
        loaded += not isinstance(expected, str)
    assert loaded > 5
    assert endpoint.explode or batches_read.count(JsonColumns) > len(batches_read) / 4


def test_fingerprints_are_those_of_the_stored_format(batches_read, either_way):
    """The reference shares no code with the product."""
    texts = ['"a\\/b"', '"\\u00e9"', '"é\\n"', "null"]
    records = [f'{{"t": {text}, "o": {{"z": [{{"y": 1, "x": 2}}], "n": 1.50}}, "id": -0}}' for text in texts]
    records += ['{"id": 1, "t": "x"}', '{"id": 1, "o": {}}']
    pages = [f"[{','.join(records)}]".encode(), *(f"[{record}]".encode() for record in records)]
    table = stage(Endpoint(name="t", path="t", key="id"), pages, undecoded, by_key=True).table("t")
    expected = []
    for record in 2 * records:
        row = [json.loads(record, parse_float=Decimal), "a"]
        text = json.dumps(row, sort_keys=True, ensure_ascii=False, separators=(",", ":"), default="<{}>".format)
        expected.append(hashlib.sha256(text.replace('"<1.50>"', "1.50").encode()).hexdigest()[:32])
    assert [value for batch in table.batches({FINGERPRINT: pa.string()}) for value in batch[0].to_pylist()] == expected
    assert batches_read == [list, *[JsonColumns] * len(records)]


@pytest.mark.parametrize("read", [parse_json, undecoded])
def test_arrays_within_more_items_than_a_batch_holds(read, batches_read):
    def page(number):
        lines = [{"n": n, "taxes": [{"of": n, "at": at} for at in range(n % 3)]} for n in range(2 * BATCH_ROWS + 1)]
        return json.dumps([{"id": number, "lines": lines}]).encode()

    endpoint = Endpoint(name="t", path="t", key="id", child_tables=["lines", "lines.taxes"])
    table = stage(endpoint, [page(0), page(1)], read).table("t__lines__taxes")
    batches = table.batches(dict.fromkeys(table.columns, pa.int64()))
    rows = [{dotted_name(column): value for column, value in row.items()} for b in batches for row in b.to_pylist()]
    expected = [(n, n, at, at) for n in range(2 * BATCH_ROWS + 1) for at in range(n % 3)]
    assert [(row["_parent__index"], row["of"], row["_index"], row["at"]) for row in rows] == 2 * expected


def test_keys_that_are_data_do_not_unsettle_the_layout(batches_read):
    def page(start):
        numbers = range(start, start + 300)
        return json.dumps([{"id": n, "notes": [{f"k{n}": 1}], "by_day": {f"d{n}": 1}} for n in numbers]).encode()

    stage(Endpoint(name="t", path="t"), [page(0), page(300), page(600)], undecoded)
    assert batches_read == [list, JsonColumns, JsonColumns]


def test_child_tables_need_no_dicts(monkeypatch, batches_read):
    read_again = []
    monkeypatch.setattr(json_batch, "_records_in", lambda slices: read_again.append(slices))
    first = b'[{"id": 1, "never": null, "has_more": false, "lines": [{"n": 1}]}]'
    endpoint = Endpoint(name="t", path="t", key="id", child_tables=["lines"])
    assert stage(endpoint, [first, first.replace(b"1", b"2")], undecoded).table("t__lines").rows == 2
    assert not read_again
    with pytest.raises(PaginationError, match="only a first page"):
        stage(endpoint, [first, first.replace(b"false", b"true")], undecoded)


def test_records_that_never_settle_are_seldom_read_twice(monkeypatch):
    monkeypatch.setattr(json_reader, "_LEARNING_BYTES", 10)
    add, tries = JsonBatch.add, []
    monkeypatch.setattr(JsonBatch, "add", lambda *args: tries.append(1) or add(*args))
    staged = stage(Endpoint(name="t", path="t"), [b'[{"k%d": 1}]' % number for number in range(100)], undecoded)
    assert len(staged.table("t").columns) == 101
    assert 3 < len(tries) < 15


@pytest.mark.parametrize(
    "record", [b'{"a": "\\x"}', b'{"a": "\xff"}', b'{"a": 01}', b'{"a": "\\u12"}', b'{"a": tru}', b'{"a": 1,}']
)
def test_broken_record_in_the_middle_of_a_page(serve, record):
    with refused("ResponseError"):
        serve(Reply(b'[{"a": 1},' + record + b',{"a": 2}]')).ingest()


@pytest.mark.parametrize("key", [[], ["id"]])
@pytest.mark.parametrize("field", ['"n": 1.5', '"t": "a:b"', '"l": [{"x": 1, "x": 2}]'])
def test_repeated_key_in_a_record_that_would_fit(batches_read, either_way, field, key):
    record = '{"id": 1, "n": 2.5, "t": "c", "l": []}'
    pages = [f"[{record}]".encode(), f"[{record.replace('1,', f'2, {field},')}]".encode()]
    endpoint = Endpoint(name="t", path="t", key=key)
    found = tables(endpoint, pages, undecoded)
    assert found == tables(endpoint, pages, parse_json)
    assert f"{field[1]}#1" in found[0]["t"][1]


@pytest.mark.parametrize("key", [[], ["id"]])
def test_escaped_colon_hides_no_repeated_key(batches_read, either_way, key):
    pages = [b'[{"id": 1, "t": "a", "l": []}]', b'[{"id": 2, "t": "b", "t": "c", "l": ["\\u003a"]}]']
    assert "t#1" in tables(Endpoint(name="t", path="t", key=key), pages, undecoded)[0]["t"][1]


@pytest.mark.parametrize(
    "body",
    [
        b'{"result": {"data": [{"id": 1}], "data": [{"id": 1}, {"id": 2}]}}',
        b'{"result": {"data": [{"id": 1}]}, "cost": 1.5, "result": {"data": [{"id": 2}]}}',
    ],
)
def test_repeated_key_on_the_records_path(serve, body):
    with refused("ResponseError", "more than once"):
        serve(Reply(body)).ingest(records="$.result.data")


def test_repeated_key_for_each_row(serve):
    api = serve(Reply(b'{"items": {"item": {"id": 1}, "item": {"id": 2}, "item": {"id": 2}}, "at": 1, "at": 2}'))
    assert sorted(api.ids(records="$.items.*")) == [1, 2, 2]


@pytest.mark.parametrize("where", [[], [("pin", "=", 2)]])
def test_repeated_key_that_is_excluded(serve, where):
    body = b'[{"pin": 1, "pin": 2, "o": {"pin": 3, "n": 1}, "o": {"pin": 4, "n": 2}, "k": 1, "k": 2, "pin#": 5}]'
    rows = serve(Reply(body)).rows(exclude=["pin", "o.pin", "k#1"], where=where)
    assert rows == [{"o.n": 2, "o#1.n": 1, "k": 2, "pin#": 5}]


def test_cursor_that_is_read_from_the_records(serve):
    api = serve(lambda r: {"data": [{"id": i} for i in range(int(r.query.get("c", -1)) + 1, 5)][:2]})
    paginate = {"type": "cursor", "next": "$.data[-1].id", "param": "c"}
    assert api.ids(records="$.data", paginate=paginate) == list(range(5))


@pytest.mark.parametrize("cursor", ["1.50", "12345678901234567890123", '{"at": 1.10}', "[1.10]"])
def test_numbers_around_the_records_keep_their_digits(cursor):
    body = b'{"next": %s, "result": {"data": [{"id": 1}], "next": %s}}' % (cursor.encode(), cursor.encode())
    document, records = split_records(body, ["result", "data"])
    assert document == parse_json(body.replace(b'{"id": 1}', b""))
    assert list(records) == [{"id": 1}]
