"""Infers a column's type: turns a list of values into an Arrow array, with the narrowest type that is exact."""

from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..common.json_values import Number, as_text, encode, survives_as_float
from ..formats.columns import are_numbers, as_list, numbers_of, numbers_written
from .column_types import NULL, TEXT, ColumnType, largest_magnitude
from .staging import Chunk

_FLOAT_SAFE_DIGITS = 15
_LONGEST_MEASURED = 18  # two such runs always fit a decimal, even if the 0 of 0.5 is counted
_STRING, _INT64 = pa.string(), pa.int64()
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789E", b"000000000e")


def texts_to_chunk(values: Any) -> Chunk | None:
    """The chunk if the values are all text or null, which Arrow finds out faster than a look at each one's type."""
    if type(next(filter(None, values), None)) is not str:
        return None
    try:
        return pa.array(values, _STRING), TEXT
    except pa.ArrowTypeError:
        return None


def to_chunk(values: Any, kinds: set[type] | None = None) -> Chunk:
    """`kinds` is the set of the values' types, where the caller has it already."""
    kinds = set(map(type, values)) if kinds is None else kinds
    has_nulls = NoneType in kinds
    kinds = kinds - {NoneType}
    if kinds == {str}:
        return pa.array(values, _STRING), TEXT
    if not kinds:
        return pa.nulls(len(values)), NULL
    if kinds == {bool}:
        return pa.array(values, pa.bool_()), ColumnType("bool")
    if kinds == {int}:
        with suppress(OverflowError):
            return array_to_chunk(pa.array(values, _INT64))
    if kinds <= {int, Number}:
        written = encode(values)[1:-1]
        return _numbers(numbers_of(written), written)
    if all(issubclass(kind, date) for kind in kinds):
        return _moments(values, kinds)
    if kinds <= {list, dict}:
        texts = [None if value is None else encode(value) for value in values] if has_nulls else map(encode, values)
        return pa.array(list(texts), pa.binary()).view(_STRING), TEXT
    return pa.array([None if value is None else as_text(value) for value in values], _STRING), TEXT


def array_to_chunk(array: pa.Array) -> Chunk:
    """For a Column that is an array."""
    if array.null_count == len(array):
        return array, NULL
    if are_numbers(array):
        written = numbers_written(array)
        are_integers = not (b"." in written or b"e" in written or b"E" in written)
        return to_chunk(as_list(array)) if are_integers else _numbers(array, written)
    if array.type == _INT64:
        return array, ColumnType.of_integers(largest_magnitude(array), array)
    return array, TEXT if array.type == _STRING else ColumnType("bool")


def _numbers(numbers: pa.Array, written: bytes) -> Chunk:
    texts = numbers.view(_STRING)
    # With each digit made a 0, the longest runs are found by a few searches, and no number is looked at alone.
    shapes = b"," + written.translate(_DIGITS_AS_ZERO, b"-")
    whole_digits, scale = _longest_run(shapes, b","), _longest_run(shapes, b".")
    if b"e" in shapes or max(whole_digits, scale) > _LONGEST_MEASURED:
        return texts, _measure_with_odd_ones(texts.drop_null())
    fits_float = whole_digits + scale <= _FLOAT_SAFE_DIGITS or _all_fit_floats(texts)
    return texts, ColumnType.of_numbers(whole_digits, scale, fits_float)


def _measure_with_odd_ones(texts: pa.Array) -> ColumnType:
    """So that a few numbers with an exponent, or with very many digits, do not slow down all the others."""
    is_odd = pc.match_substring_regex(texts, rf"[eE]|\d{{{_LONGEST_MEASURED + 1}}}")
    if plain := texts.filter(pc.invert(is_odd)).view(pa.binary()):
        _, kind = _numbers(plain, numbers_written(plain))
        kind = kind.widen(_measure_one_by_one(texts.filter(is_odd).to_pylist()))
        if kind != TEXT:  # which it may be only for the 0 of a 0.5
            return kind
    return _measure_one_by_one(texts.to_pylist())


def _all_fit_floats(texts: pa.Array) -> bool:
    """Most long numbers are floats that a server wrote with their shortest digits, as Arrow does."""
    long = texts.filter(pc.greater(pc.binary_length(texts), _FLOAT_SAFE_DIGITS))
    respelled = long.filter(pc.not_equal(long.cast(pa.float64()).cast(_STRING), long))
    return all(map(_fits_float, respelled.to_pylist()))


def _longest_run(shapes: bytes, after: bytes) -> int:
    length = position = 0
    while length <= _LONGEST_MEASURED and (position := shapes.find(after + b"0" * (length + 1), position)) >= 0:
        length += 1
    return length


def _fits_float(text: str) -> bool:
    return repr(float(text)) == text or survives_as_float(text)


def _measure_one_by_one(texts: list[str]) -> ColumnType:
    try:
        numbers = [number for number in map(Decimal, texts) if number]
    except InvalidOperation:  # an exponent of more than 18 digits
        return TEXT
    whole_digits = max((number.adjusted() + 1 for number in numbers), default=0)
    scale = max((-int(number.as_tuple().exponent) for number in numbers), default=0)
    return ColumnType.of_numbers(max(0, whole_digits), max(0, scale), all(map(_fits_float, texts)))


def _moments(values: Any, kinds: set[type]) -> Chunk:
    if not any(issubclass(kind, datetime) for kind in kinds):
        return pa.array(values, pa.date32()), ColumnType("date")
    kind = ColumnType("timestamp")
    moments = [
        value if value is None or isinstance(value, datetime) else datetime.combine(value, time(), UTC)
        for value in values
    ]
    return pa.array(moments, kind.arrow), kind
