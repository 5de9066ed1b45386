"""What the API sent is what the table holds."""

import json
from decimal import Decimal

import pytest

from tests.support.api import records, refused


@pytest.mark.parametrize(
    "literals",
    [
        ["9007199254740993", "null"],
        ["9007199254740993", "1.5"],
        ["18446744073709551617", "1"],
        ["12345678901234567.89", "0.1"],
        ["0.123456789012345678901234567890", "3"],
        ["1e400", "1"],
    ],
)
def test_numbers_keep_their_digits(serve, literals):
    body = "[" + ",".join(f'{{"x":{x}}}' for x in literals) + "]"
    got = [row["x"] for row in serve(body.encode()).rows()]
    assert [x if x is None else Decimal(str(x)) for x in got] == [None if x == "null" else Decimal(x) for x in literals]


def test_plain_columns_get_plain_types(serve):
    api = serve([{"i": 1, "f": 1.5, "b": True, "s": "007", "at": "2024-01-01T00:00:00+02:00"}, {"f": 2}])
    api.ingest()
    types = {f.name: str(f.type) for f in api.table().schema}
    assert types == {"i": "int64", "f": "double", "b": "bool", "s": "string", "at": "string"}


def test_mixed_kinds_become_text(serve):
    assert [r["x"] for r in serve([{"x": 1}, {"x": True}, {"x": "n/a"}, {"x": 1.5}]).rows()] == [
        "1",
        "true",
        "n/a",
        "1.5",
    ]


def test_column_first_seen_in_the_last_row(serve):
    rows = serve([*records(0, 40_000), {"id": 40_000, "late": "x"}]).rows()
    assert (rows[0]["late"], rows[-1]["late"]) == (None, "x")


def test_nested_objects_and_arrays(serve):
    [row] = serve({"n": 1, "user": {"name": "Zoë", "geo": {"lat": 1.5}}, "tags": ["a", {"b": 1}], "gone": None}).rows()
    assert list(row) == ["n", "user.name", "user.geo.lat", "tags", "gone"]
    assert (row["user.name"], row["user.geo.lat"], json.loads(row["tags"])) == ("Zoë", 1.5, ["a", {"b": 1}])


def test_names_that_look_alike_stay_apart(serve):
    [row] = serve([{"a.b": 1, "a": {"b": 2}, "userId": 3, "user_id": 4, "名前": 5, "住所": 6}]).rows()
    assert sorted(row.values()) == [1, 2, 3, 4, 5, 6]


def test_field_is_text_here_and_an_object_there(serve):
    rows = serve([{"owner": "u1"}, {"owner": {"id": 7}}]).rows()
    assert (rows[0]["owner"], rows[1]["owner.id"]) == ("u1", 7)


@pytest.mark.parametrize(("body", "values"), [(b'"John"', ["John"]), (b"[1.0, 2.52]", [1.0, 2.52])])
def test_rows_that_are_not_objects(serve, body, values):
    assert serve(body).rows() == [{"value": v} for v in values]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_byte_order_marks(serve, encoding):
    assert serve('[{"city": "Köln"}]'.encode(encoding)).rows() == [{"city": "Köln"}]


def test_lone_surrogate_does_not_block_the_load(serve):
    rows = serve(b'[{"s": "cut \\ud83d"}, {"s": "fine"}]').rows()
    assert rows[0]["s"].startswith("cut ") and rows[1]["s"] == "fine"


@pytest.mark.parametrize("others", [0, 20_000], ids=["small", "large"])
@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_lone_surrogate_in_a_key_is_not_merged(serve, db, format, others):
    def merge(*rows):
        lines = [json.dumps(row) for row in (*({"id": str(n), "pad": "x" * 250} for n in range(others)), *rows)]
        body = "\n".join(lines) if format == "jsonl" else f"[{','.join(lines)}]"
        return serve(body.encode()).ingest(to=db.to("merge"), key="id", format=format)

    with refused("DataError", "half of a character", "`key`"):
        merge({"id": 'a"\ud83d', "v": 1}, {"id": 'a"\ud83e', "v": 2})
    assert merge({"id": "a\ufffd", "text": "cut \ud83d"}).rows == others + 1


def test_filter_on_a_decimal_number(serve):
    assert serve({"d": [{"id": 1, "p": 1.1}, {"id": 2, "p": 1.3}]}).ids(records="$.d[?(@.p > 1.2)]") == [2]


def test_keys_as_data_meet_the_column_cap(serve):
    with refused("DataError", "keep_json"):
        serve([{"by_user": {f"u{i}": 1}} for i in range(20_000)]).ingest()


def test_nesting_past_the_limit(serve):
    with refused("RestIngestError", "nest"):
        serve(b'{"a":' * 50_000 + b"1" + b"}" * 50_000).ingest()


@pytest.mark.parametrize(
    ("literals", "kind"),
    [
        (["1", "-9223372036854775808"], "int64"),
        (["0.1", "0.30000000000000004", "1e-7", "10000000000000000"], "double"),
        (["9007199254740993", "-0.5"], "decimal128(17, 1)"),
        (["1e30", "0.10000000000000001"], "string"),
        (["0.1234567890123456", "0.50000000000000000"], "double"),
        (["0.1234567890123456", "0.12345678901234567", "1e-7"], "decimal128(18, 17)"),
        (["0.10000000000000001", "1e-38"], "decimal128(38, 38)"),
        (["12345678901234567890123", "1.5e-3"], "decimal128(27, 4)"),
        (["1e99999999999999999999"], "string"),
    ],
)
def test_narrowest_type_that_is_exact(serve, literals, kind):
    api = serve(f"[{','.join(literals)}]".encode())
    values = [row["value"] for row in api.rows()]
    assert str(api.table().schema[0].type) == kind
    assert values == literals or [Decimal(str(value)) for value in values] == list(map(Decimal, literals))


@pytest.mark.parametrize("record", [{"a.b": 1, "a": {"b": 2}, "a.b_2": 3}, {"a.b_2": 3, "a": {"b": 2}, "a.b": 1}])
def test_key_order_does_not_decide_who_gets_a_name(serve, record):
    assert serve([record]).rows() == [{"a.b": 2, "a.b_2": 3, "a.b_3": 1}]


def test_columns_are_in_first_seen_order(serve):
    assert list(serve([{"a": {"x": 1}, "b": 1}, {"c": 1, "a": {"y": 1}}]).rows()[0]) == ["a.x", "b", "c", "a.y"]


def test_object_that_is_sometimes_null_or_empty(serve):
    rows = serve([{"owner": None, "meta": {}}, {"owner": {"id": 7}}]).rows()
    assert rows == [{"meta": None, "owner.id": None}, {"meta": None, "owner.id": 7}]


def test_rows_without_fields_are_still_rows(serve):
    assert serve([{}, None]).rows() == [{"value": None}] * 2


def test_numbers_in_arrays_keep_their_spelling(serve):
    assert serve(b'[{"a": [1.10, 1e400]}]').rows() == [{"a": "[1.10,1e400]"}]


def test_records_as_dicts(serve):
    api = serve(b'[{"a": {"f": 1.5, "d": 0.10000000000000001}}, 7]')
    assert list(api.hook().records({"name": "t", "path": "items"})) == [
        {"a": {"f": 1.5, "d": Decimal("0.10000000000000001")}},
        {"value": 7},
    ]


def test_records_are_fetched_as_they_are_used(serve):
    api = serve(lambda r: [{"id": r.number}])
    stream = api.hook().records({"name": "t", "path": "items", "paginate": {"type": "page", "start": 1}})
    assert next(stream) == {"id": 1}
    stream.close()
    assert len(api.requests) < 5


def test_repeats_are_found_among_more_keys_than_memory_holds(serve, monkeypatch):
    monkeypatch.setattr("airflow_provider_restingest.engine.common.duplicates._MOST_IN_MEMORY", 10)
    assert serve([*records(0, 3000), *records(0, 3001)]).ids(key="id") == list(range(3001))


def test_versions_of_one_key_are_all_kept(serve):
    assert len(serve([{"id": 1, "v": "a"}, {"id": 1, "v": "b"}, {"v": "a", "id": 1}]).rows(key="id")) == 2


def test_mistyped_key(serve):
    with refused("DataError", "'ID'", "Did you mean 'id'"):
        serve([{"id": 1}]).ingest(key="ID")
