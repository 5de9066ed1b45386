"""Records that come as Arrow columns give the very tables that they do as dicts."""

import hashlib
import itertools
import json
import random
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pyarrow as pa
import pytest

from airflow_provider_restingest import Endpoint
from airflow_provider_restingest.engine.common import duplicates
from airflow_provider_restingest.engine.common.digests import digests
from airflow_provider_restingest.engine.common.errors import DataError
from airflow_provider_restingest.engine.common.json_values import Number
from airflow_provider_restingest.engine.common.times import EPOCH, to_instant
from airflow_provider_restingest.engine.config.declared_types import DeclaredType
from airflow_provider_restingest.engine.formats.columns import TextColumns
from airflow_provider_restingest.engine.formats.content import Content, RecordBatch
from airflow_provider_restingest.engine.paging.page import Page
from airflow_provider_restingest.engine.tables import conversion
from airflow_provider_restingest.engine.tables.builder import TableBuilder
from airflow_provider_restingest.engine.tables.columns import VERSION
from airflow_provider_restingest.engine.tables.staged_data import StagedData

CELLS = {
    "id": ["1", "2", "3", "é", 'q"\\', "\n\x00\x7f", "k" * 300],
    "n": ["1", "-0", "007", "", None, "9223372036854775807"],
    "price": ["1.50", "2", "1,234.50", "", None],
    "at": ["2024-03-01T10:00:00Z", "2024-03-01T10:00:00.5+05:30", "2024-03-01 10:00:00", "1 March 2024", None],
    "a.b": ["x", "n/a", " ", "\U0001f600", None],
    "": [None],
}
WATERMARK = {
    "window": {"type": "watermark", "column": "at", "start": "2024-01-01"},
    "params": {"since": "{window.start}"},
}
SETTINGS = [
    {},
    {"key": "id"},
    {"key": ["id", "a.b"]},
    {"key": "id", "types": {"n": "int", "price": "decimal(8,2)", "at": "timestamp", "a.b": "string null for n/a"}},
    {"types": {"n": "float", "id": "json", "": "date", "at": "timestamp in Asia/Tokyo"}},
    {"key": "id", "columns": ["a.b", "id", "rare"], "where": [("n", "!=", "1")]},
    {"key": "k", "columns": {"k": "$.id", "when": "$.at", "deep": "$.a.b"}},
    {"key": "k", "columns": {"k": "$.id", "when": "$.at"}, "types": {"when": "timestamp"}},
    {"types": {"n": "int"}, "where": [("n", ">", 0)]},
    {"key": "id", "child_tables": ["price"]},
    {"key": "id", "deleted": {"path": "$.n", "equals": "1"}},
    {"key": "id", **WATERMARK},
    {"key": "id", "types": {"at": "timestamp"}, **WATERMARK},
]


def page_of(records):
    content = Content(count=len(records), last=records[-1], batches=lambda: iter([RecordBatch(records, 100)]))
    return Page(SimpleNamespace(sent=1), content)


def tables(endpoint, pages, by_key):
    """All that is staged, hidden columns too, or else the error."""
    staged = StagedData()
    builder = TableBuilder(endpoint, staged, by_key=by_key)
    try:
        for records in pages:
            builder.add(page_of(records), {"_shop": "a"})
        builder.finish()
    except DataError as error:
        return str(error)
    found = {}
    for name, table in staged.tables.items():
        columns = dict.fromkeys((column for chunks, _ in table.chunks() for column in chunks), pa.string())
        found[name] = list(table.columns.items()), [row for part in table.batches(columns) for row in part.to_pylist()]
    return found, replace(staged.counts, has=set(+staged.counts.has))


def as_columns(records):
    return TextColumns(pa.RecordBatch.from_pylist(records, pa.schema(dict.fromkeys(records[0], pa.string()))))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_columns_equal_dicts(settings):
    endpoint = Endpoint(name="t", path="t", **settings)
    outcomes = []
    for seed in range(16):
        rng = random.Random(seed)
        cells = {name: rng.sample(choices, min(2, len(choices))) for name, choices in CELLS.items()}
        pages = [[{name: rng.choice(cells[name]) for name in cells} for _ in range(5)] for _ in range(3)]
        mixed = [records if rng.random() < 0.1 else as_columns(records) for records in pages]
        outcomes.append(tables(endpoint, pages, by_key=seed % 2))
        assert tables(endpoint, mixed, by_key=seed % 2) == outcomes[-1], seed
    assert not all(isinstance(outcome, str) for outcome in outcomes)


def test_columns_read_as_a_list_of_dicts():
    records = [{"a": str(number), "b": None} for number in range(5)]
    columns = as_columns(records)
    assert (list(columns), columns[-1], columns[1::2], columns[9:]) == (records, records[-1], records[1::2], [])
    assert records[2] in columns
    with pytest.raises(IndexError):
        columns[5]


def test_fingerprints_of_columns_are_those_of_records():
    """The reference spells out the stored format."""
    rng = random.Random(1)
    letters = [*map(chr, range(130)), "é", "\u2028", "\uffff", "\U0001f600"]
    for _ in range(200):
        names = dict.fromkeys("".join(rng.choices(letters, k=rng.randrange(3))) for _ in range(4))
        cells = [None, *("".join(rng.choices(letters, k=rng.randrange(4))) for _ in range(3))]
        records = [{name: rng.choice(cells) for name in names} for _ in range(3)]
        beside = [[rng.choice([7, None, "x", {"b": 1, "a": [2]}]) for _ in records] for _ in range(rng.randrange(3))]
        rows = zip(records, *beside, strict=True)
        texts = [json.dumps(row, sort_keys=True, ensure_ascii=False, separators=(",", ":")) for row in rows]
        expected = [hashlib.sha256(text.encode()).digest()[:16] for text in texts]
        for held in (as_columns(records).as_json(), records):
            assert digests(zip(held, *beside, strict=True)) == expected


@pytest.mark.parametrize("timezone", ["UTC", "Europe/Berlin"])
def test_versions_equal_those_that_are_read_one_by_one(timezone):
    window = {**WATERMARK["window"], "timezone": timezone}
    endpoint = Endpoint(name="t", path="t", key="id", window=window, params=WATERMARK["params"])
    days = ["1000-01-01", "1969-12-31", "2024-02-29", "2024-10-27", "8999-12-31"]
    times = ["T02:30:00", " 23:59:59.999999", "T00:00:00.5", "T12:00:00.999999999", ""]
    for time, offset in itertools.product(times, ["", "Z", "+05:45", "-00:00", "-23:59", "+0000", "-0330"]):
        texts = [day + time + (offset if time else "") for day in days]
        records = [{"id": number, "at": text} for number, text in enumerate([*texts, "", None])]
        found, _ = tables(endpoint, [records], by_key=False)
        instants = [to_instant(text, timezone=timezone) for text in texts]
        expected = [str((instant - EPOCH) // timedelta(microseconds=1)) for instant in instants]
        assert [row[VERSION] for row in found["t"][1]] == [*expected, None, None]


@pytest.mark.parametrize(
    "text", ["2023-02-29T00:00:00Z", "2024-01-01T25:00:00Z", "2024-01-01T00:61:00Z", "2024-01-01T00:00:00+99:00"]
)
def test_version_that_only_looks_like_a_time(text):
    endpoint = Endpoint(name="t", path="t", key="id", **WATERMARK)
    assert "no ISO time" in tables(endpoint, [[{"id": 1, "at": text}]], by_key=False)


def outcome(read):
    try:
        return read()
    except DataError as error:
        return str(error)


UNIX_TIMES = [
    0,
    -1,
    1709287200,
    -9999999999,
    9999999999999,
    10**20,
    "007",
    "-0",
    "1709287200",
    "",
    Number(b"1.5"),
    None,
]
ISO_TIMES = [
    day + time + offset
    for day in ("1969-12-31", "2024-02-29", "2023-02-29")
    for time in ("T23:59:59.9999999", " 00:00:00.123456789012", "T10:00:00.000", "T24:00:00", "T23:59:60")
    for offset in ("", "Z", "+0000", "-0330", "+05:45", "+0560", "+2400")
]


@pytest.mark.parametrize(
    ("declaration", "choices"),
    [
        ("timestamp as X", UNIX_TIMES),
        ("timestamp as x in Asia/Tokyo", UNIX_TIMES),
        ("date as X", UNIX_TIMES),
        ("timestamp", ISO_TIMES),
        ("timestamp in Asia/Tokyo", ISO_TIMES),
    ],
    ids=range(5),
)
def test_casts_of_times_equal_reading_each_value(declaration, choices):
    declared, rng = DeclaredType.parse(declaration), random.Random(1)
    for choice in choices:
        for values in ([choice, None], [choice, rng.choice(choices)]):
            expected = outcome(lambda values=values: conversion._one_by_one(declared, values, "at"))
            assert outcome(lambda values=values: conversion.convert(declared, values, "at")[0].to_pylist()) == expected


def test_duplicate_filter_equals_a_set(monkeypatch):
    monkeypatch.setattr(duplicates, "_MOST_IN_MEMORY", 20)
    monkeypatch.setattr(duplicates, "_MARK_BYTES", 32)  # so that digests share bits
    rng, seen, known = random.Random(1), duplicates.DuplicateFilter(), set()
    for _ in range(60):
        some = digests(rng.randrange(400) for _ in range(10))
        expected = [item not in known and item not in some[:index] for index, item in enumerate(some)]
        assert seen.add(some) == expected
        known.update(some)
    assert all(item in seen for item in known)


def test_wide_records_are_gathered_into_few_frames():
    staged = StagedData()
    builder = TableBuilder(Endpoint(name="t", path="t"), staged)
    for _ in range(8):
        builder.add(Page(None, Content(batches=lambda: iter([RecordBatch([{"a": 1}] * 20, 1 << 20)]))), {})
    assert [rows for _, rows in staged.table("t").chunks()] == [80, 80]
