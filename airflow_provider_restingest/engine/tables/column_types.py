"""The type of a column: the narrowest that holds every value seen, exactly."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import DataError
from ..common.json_values import MAX_EXACT_FLOAT, survives_as_float

Kind = Literal["null", "bool", "int", "float", "decimal", "string", "date", "timestamp"]

MAX_DECIMAL_DIGITS = 38
_NUMBERS = ("int", "float", "decimal")
_ARROW = {
    "null": pa.null(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "string": pa.string(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", tz="UTC"),
}


@dataclass(frozen=True)
class ColumnType:
    """Destinations store these fields, so that a later load can widen a column without reading it."""

    kind: Kind = "null"
    whole_digits: int = 0
    """Numbers: the most digits before the point."""
    scale: int = 0
    """Numbers: the most digits after the point."""
    fits_float: bool = True
    """Numbers: whether every one survives as a float64."""
    xml_shapes: tuple[str, ...] = field(default=(), compare=False)
    """Which of the XML elements that the column comes from repeat, and which do not. See xml_arrays.py."""

    @classmethod
    def of_integers(cls, largest: int, values: pa.Array | None = None) -> "ColumnType":
        """The type for integers up to this magnitude. Whether huge ones fit a float, only their `values` can show."""
        fits_float = largest <= MAX_EXACT_FLOAT
        if not fits_float and values is not None:
            fits_float = all(survives_as_float(str(number)) for number in values.drop_null().to_pylist())
        return cls("int", len(str(largest)), 0, fits_float)

    @classmethod
    def of_numbers(cls, whole_digits: int, scale: int, fits_float: bool) -> "ColumnType":
        """The type for numbers that are not all int64."""
        if fits_float:
            return cls("float", whole_digits, scale)
        if whole_digits + scale <= MAX_DECIMAL_DIGITS:
            return cls("decimal", whole_digits, scale, fits_float=False)
        return TEXT

    def widen(self, other: "ColumnType") -> "ColumnType":
        """The narrowest type that holds the values of both."""
        widened = self._widen_values(other)
        if self.xml_shapes or other.xml_shapes:
            return replace(widened, xml_shapes=tuple(sorted({*self.xml_shapes, *other.xml_shapes})))
        return widened

    def _widen_values(self, other: "ColumnType") -> "ColumnType":
        if self == other or other.kind == "null":
            return self
        if self.kind == "null":
            return other
        if self.kind in _NUMBERS and other.kind in _NUMBERS:
            whole_digits, fits_float = max(self.whole_digits, other.whole_digits), self.fits_float and other.fits_float
            if self.kind == other.kind == "int":
                return ColumnType("int", whole_digits, 0, fits_float)
            return self.of_numbers(whole_digits, max(self.scale, other.scale), fits_float)
        return ColumnType("timestamp") if {self.kind, other.kind} == {"date", "timestamp"} else TEXT

    @property
    def precision(self) -> int:
        return max(1, self.whole_digits + self.scale)

    @property
    def arrow(self) -> pa.DataType:
        return pa.decimal128(self.precision, self.scale) if self.kind == "decimal" else _ARROW[self.kind]


NULL = ColumnType()
TEXT = ColumnType("string")


def largest_magnitude(array: pa.Array) -> Any:
    return max(abs(end.as_py() or 0) for end in pc.min_max(array).values())


def cast_exactly(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Cast to a type that was widened from the array's own, or to text, without changing a value."""
    source = array.type
    if source == target:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if pa.types.is_string(target):
        return _to_text(array)
    if pa.types.is_decimal(target):
        # Through text: a direct cast gives a float's binary tail, and wants room for any int64.
        return _text_to_decimal(_to_text(array), target)
    if pa.types.is_floating(target) and not pa.types.is_string(source):
        return pc.cast(_to_text(array), target)  # a direct cast refuses all integers above 2**53, even 10**16
    return pc.cast(array, target)


def widen_stored(array: pa.Array, target: pa.DataType) -> pa.Array:
    """As `cast_exactly`, but text gets none of the zeros with which a stored decimal column pads its values."""
    if (widened := cast_exactly(array, target)) is array:
        return array
    if pa.types.is_decimal(array.type) and array.type.scale > 0 and pa.types.is_string(target):
        return pc.utf8_rtrim(pc.utf8_rtrim(widened, "0"), ".")
    return widened


def float_text(number: float) -> str:
    """A float's shortest digits. Only extremes get an exponent, so an integer that became a float reads as it did."""
    shortest = repr(number)
    if 1e-15 <= abs(number) < 1e38:
        shortest = f"{Decimal(shortest):f}"
    return shortest.removesuffix(".0")


def _to_text(array: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(array.type):
        text = pc.cast(pc.cast(array, pa.timestamp("us")), pa.string())
        text = pc.replace_substring(pc.replace_substring(text, " ", "T"), ".000000", "")
        return pc.binary_join_element_wise(text, "Z", "")
    text = pc.cast(array, pa.string())
    if pa.types.is_floating(array.type) and _has_exponent(text):
        has_exponent = pc.match_substring(text, "e").fill_null(False)
        respelled = pa.array(map(float_text, array.filter(has_exponent).to_pylist()), pa.string())
        return pc.replace_with_mask(text, has_exponent, respelled)
    if pa.types.is_decimal(array.type) and pc.any(pc.match_substring(text, "E")).as_py():
        return pa.array([None if value is None else f"{value:f}" for value in array.to_pylist()], pa.string())
    return text


def _text_to_decimal(text: pa.Array, target: pa.DataType) -> pa.Array:
    try:
        if pc.max(pc.binary_length(text)).as_py() <= MAX_DECIMAL_DIGITS and not _has_exponent(text):
            return pc.cast(text, target)
        return pa.array([None if value is None else _trimmed(value) for value in text.to_pylist()], target)
    except pa.ArrowInvalid:
        raise DataError(f"a number does not fit {target}") from None


def _has_exponent(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring(text, "e", ignore_case=True)).as_py())


def _trimmed(text: str) -> Decimal:
    number = Decimal(text)
    plain = f"{number:f}" if number else "0"
    return Decimal(plain.rstrip("0").rstrip(".") if "." in plain else plain)
