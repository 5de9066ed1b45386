"""The ways in which a batch of records is held, and what can be asked of all of them alike.

A batch is a list of JSON values, `Undecoded` text, or `Columns`. Each of them is a sequence of records.
"""

from abc import abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, TypeAlias

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ..common.fields import FieldName, KeyPath, first_keys, look_up
from ..common.json_values import decode, encode, encode_sorted
from ..common.places import MISSING
from ..common.text_arrays import joined, split
from .undecoded import Undecoded

Column: TypeAlias = "pa.Array | list[Any]"
"""A field's value in each record, or null where it has none.

A list holds JSON values. An array holds text, int64 or booleans, or, if it is binary, the JSON of any numbers."""

_ESCAPED_IN_JSON = bytes(range(32)) + b'"\\'
_QUOTE, _NOTHING, _NULL = pa.scalar('"'), pa.scalar(""), pa.scalar("null")
_MOST_TEXT_BYTES = 16 << 20


class Columns(Sequence[dict[str, Any]]):
    """Records that are held as columns, and become dicts only for code that reads them one by one."""

    @abstractmethod
    def fields(self, known: Container[KeyPath]) -> Iterator[tuple[KeyPath, Column]]:
        """Each field that some record has, for a table. One that is `known` may be left out if it is all null."""

    @abstractmethod
    def column(self, name: FieldName) -> "Column | None":
        """None if no record has the field."""

    @abstractmethod
    def take(self, indexes: Sequence[int]) -> "Columns": ...

    @abstractmethod
    def without(self, name: str) -> "Columns | None":
        """The records without the field of this dotted name. None if that takes a look at each of them."""

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return list(self.take(rows)) if isinstance(index, slice) else next(iter(self.take([rows])))


class FlatColumns(Columns):
    """Records that all have the same fields, one or more.

    A missing field has another fingerprint than a null, so rows that lack one cannot be held so.
    """

    def __init__(self, by_name: Mapping[str, Column]) -> None:
        self.by_name = by_name
        self.names = list(by_name)

    def __len__(self) -> int:
        return len(self.by_name[self.names[0]])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in zip(*map(as_list, self.by_name.values()), strict=True):
            yield dict(zip(self.names, row, strict=True))

    def fields(self, known: Container[KeyPath]) -> Iterator[tuple[KeyPath, Column]]:
        return (((name,), column) for name, column in self.by_name.items())

    def column(self, name: FieldName) -> "Column | None":
        holders = {key: self.by_name[key] for key in first_keys(name) if key in self.by_name}
        if len(holders) == 1 and name in (*holders, tuple(holders)):
            return next(iter(holders.values()))
        return values_named(list(FlatColumns(holders)), name) if holders else None

    def take(self, indexes: Sequence[int]) -> "FlatColumns":
        numbers = pa.array(indexes, pa.int64())
        return FlatColumns(
            {
                name: taken(column, indexes) if isinstance(column, list) else column.take(numbers)
                for name, column in self.by_name.items()
            }
        )

    def without(self, name: str) -> "FlatColumns | None":
        others = {key: column for key, column in self.by_name.items() if key != name}
        return FlatColumns(others) if others and others.keys().isdisjoint(first_keys(name)) else None

    def as_json(self) -> Iterator[msgspec.Raw]:
        """What `encode_sorted` writes for each record, put together a column at a time."""
        # That repeats the names, which may be far longer than the cells.
        step = max(1, _MOST_TEXT_BYTES // len(encode(self.names)))
        for start in range(0, len(self), step):
            pieces: list[pa.Array | pa.Scalar] = []
            for name in sorted(self.names):
                opening = "," if pieces else "{"
                pieces.append(pa.scalar(f"{opening}{encode(name).decode()}:"))
                pieces.append(_as_json(self.by_name[name][start : start + step]))
            rows = pc.binary_join_element_wise(*pieces, pa.scalar("}"), _NOTHING)
            yield from map(msgspec.Raw, rows.view(pa.binary()).to_pylist())


class TextColumns(FlatColumns):
    """From a reader of text: about a megabyte of `pa.string()` columns, with valid UTF-8 and distinct names."""

    def __init__(self, columns: pa.RecordBatch) -> None:
        super().__init__(dict(zip(columns.schema.names, columns.columns, strict=True)))
        self.columns = columns

    def __reduce__(self) -> tuple[Any, ...]:
        return TextColumns, (self.columns,)

    def take(self, indexes: Sequence[int]) -> "TextColumns":
        return TextColumns(self.columns.take(pa.array(indexes, pa.int64())))


def _as_json(column: Column) -> pa.Array:
    if isinstance(column, list):
        return pa.array(list(map(encode_sorted, column)), pa.binary()).view(pa.string())
    if not pa.types.is_string(column.type):
        return column.cast(pa.string()).fill_null(_NULL)
    quoted = pc.binary_join_element_wise(_QUOTE, column, _QUOTE, _NOTHING).fill_null(_NULL)
    written = quoted.buffers()[2].to_pybytes()
    own_quotes = 2 * (len(column) - column.null_count)
    if len(written) - len(written.translate(None, _ESCAPED_IN_JSON)) == own_quotes:
        return quoted
    return _as_json(column.to_pylist())


def as_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    values: list[Any] = decode(b"[%s]" % numbers_written(column)) if are_numbers(column) else column.to_pylist()
    return values


def are_numbers(array: pa.Array) -> bool:
    return bool(pa.types.is_binary(array.type))


def numbers_of(written: bytes) -> pa.Array:
    """The column of numbers and nulls that are written with commas between them, and no blanks."""
    return json_texts_of(written, b",")


def json_texts_of(written: bytes, separator: bytes) -> pa.Array:
    """The JSON of each value between the separators, in a binary array. A null is Arrow's own."""
    texts = split(written, separator).view(pa.binary())
    return pc.if_else(pc.equal(texts, b"null"), None, texts) if b"null" in written else texts


def numbers_written(numbers: pa.Array) -> bytes:
    return joined(numbers.fill_null(b"null") if numbers.null_count else numbers, b",")


def taken(values: Any, indexes: "Sequence[int] | pa.Array") -> Any:
    """The records or values at these indexes, held as they were."""
    if isinstance(indexes, range) and isinstance(values, list | pa.Array) and indexes.step == 1:
        return values[indexes.start : indexes.stop]
    if isinstance(values, pa.Array):
        return values.take(indexes if isinstance(indexes, pa.Array) else pa.array(indexes, pa.int64()))
    if not isinstance(values, list | range):
        return values.take(indexes)
    return list(map(values.__getitem__, indexes.to_pylist() if isinstance(indexes, pa.Array) else indexes))


def values_named(records: Sequence[Any], name: FieldName) -> "Column | None":
    """A field of the records as a column, or None if no record has it."""
    if isinstance(records, Columns):
        return records.column(name)
    if isinstance(records, Undecoded):
        records = records.with_fields(first_keys(name))
    values = _values_or_missing(records, name)
    missing = values.count(MISSING)
    if missing == len(values):
        return None
    return [None if value is MISSING else value for value in values] if missing else values


def _values_or_missing(records: Sequence[Any], name: FieldName) -> list[Any]:
    if isinstance(name, str) and "." not in name:
        with suppress(TypeError):  # a record that is not an object
            return list(map(dict.get, records, repeat(name), repeat(MISSING)))
    return [look_up(record, name) for record in records]
