"""Converts values to the type that `types` declares: with one Arrow cast where they are plain, else one by one."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Context, Decimal
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import DataError
from ..common.json_values import MAX_EXACT_FLOAT, Number, as_text, encode, is_json_text
from ..common.times import zone
from ..config.declared_types import BadValue, DeclaredType
from ..formats.columns import are_numbers, as_list, numbers_of
from .column_types import MAX_DECIMAL_DIGITS, TEXT, ColumnType, largest_magnitude
from .staging import Chunk
from .written import localize, number_reader, parse_time

_FLOAT_DIGITS = 309
_SHOWN_CHARACTERS = 200
_FEW_TEXTS = 200  # Python matches so many before Arrow has compiled the pattern, which it does for each call
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_NOT_FINITE = {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
_ISO_DATE = r"[1-8]\d{3}-\d\d-\d\d"  # Arrow also takes years that Python cannot hold
_ISO_TIME = _ISO_DATE + r"[T ]\d\d:\d\d:\d\d(\.\d{1,6})?"
_PAST_MICROSECONDS = r"(:\d\d\.\d{6})\d+"
# The unit of each format of Unix time, and the counts that stay well within the years that Python can hold.
_UNIX_TIMES = {"X": ("s", r"-?\d{1,10}"), "x": ("ms", r"-?\d{1,13}")}
_TWO_READINGS = r"-?[1-9]\d{0,2}\.\d{3}"


def convert(declared: DeclaredType, values: list[Any], column: str) -> Chunk:
    """JSON values, dates and Nones as the declared type. One that does not fit is a DataError."""
    if declared.nulls:
        values = [None if type(value) is str and value.strip() in declared.nulls else value for value in values]
    if declared.kind in ("string", "json"):
        spell = as_text if declared.kind == "string" else _as_json
        return pa.array([None if value is None else spell(value) for value in values], pa.string()), TEXT
    kind = _column_type(declared)
    array = _all_at_once(declared, values, kind.arrow)
    if array is None:
        array = pa.array(_one_by_one(declared, values, column), kind.arrow)
    return _measured(array, kind)


def convert_array(declared: DeclaredType, array: pa.Array, column: str) -> Chunk:
    """Like `convert`, for a Column that is an array. Its values become Python objects only if no cast reads them."""
    if declared.kind != "json" and not declared.nulls:
        texts = array.cast(pa.string())
        if declared.kind == "string":
            return texts, TEXT
        kind = _column_type(declared)
        if (
            converted := (_cast_numbers if are_numbers(array) else _cast_texts)(declared, texts, kind.arrow)
        ) is not None:
            return _measured(converted, kind)
    return convert(declared, as_list(array), column)


def plain_instants(array: pa.Array, timezone: str) -> pa.Array | None:
    """Timestamps as they are, and texts as timestamps if one cast reads them all. None for any other array."""
    if pa.types.is_timestamp(array.type):
        return array
    if not pa.types.is_string(array.type):
        return None
    declared = DeclaredType("timestamp", "timestamp", zone=None if timezone == "UTC" else zone(timezone))
    return _cast_texts(declared, array, _column_type(declared).arrow)


def _column_type(declared: DeclaredType) -> ColumnType:
    if declared.kind == "decimal":
        return ColumnType("decimal", declared.precision - declared.scale, declared.scale, fits_float=False)
    return ColumnType(declared.kind)  # type: ignore[arg-type]


def _measured(array: pa.Array, kind: ColumnType) -> Chunk:
    if kind.kind == "int":
        return array, ColumnType.of_integers(largest_magnitude(array), array)
    return array, _float_type(array) if kind.kind == "float" else kind


def _as_json(value: Any) -> str:
    if is_json_text(value):
        return str(value)  # JSON already, as in a CSV cell
    return encode(value).decode()


def _all_at_once(declared: DeclaredType, values: list[Any], target: pa.DataType) -> pa.Array | None:
    """None unless every value is spelled in the one plain way that Arrow's cast reads exactly."""
    kinds = set(map(type, values)) - {NoneType}
    if not kinds or (kinds == {bool} and declared.kind == "bool"):
        return pa.array(values, target)
    if kinds == {str}:
        return _cast_texts(declared, pa.array(values, pa.string()), target)
    if kinds <= {int, Number}:
        return _cast_numbers(declared, numbers_of(encode(values)[1:-1]).view(pa.string()), target)
    return None


def _cast_numbers(declared: DeclaredType, text: pa.Array, target: pa.DataType) -> pa.Array | None:
    if declared.kind in ("int", "float", "decimal") or _is_unix_time(declared):
        return _cast_plain(declared, text, target)
    return None


def _cast_texts(declared: DeclaredType, text: pa.Array, target: pa.DataType) -> pa.Array | None:
    if declared.point == "," or (declared.date_format and not _is_unix_time(declared)):
        return None
    text = _null_for(text, "")
    if declared.kind in ("float", "decimal") and not declared.point and _has_ambiguous_points(text):
        return None
    array = _cast_plain(declared, text, target)
    if array is None and declared.kind == "timestamp":
        return _cast_plain(declared, pc.replace_substring_regex(text, _PAST_MICROSECONDS, r"\1"), target)
    return array


def _is_unix_time(declared: DeclaredType) -> bool:
    return declared.kind == "timestamp" and declared.date_format in _UNIX_TIMES


def _null_for(text: pa.Array, blank: str) -> pa.Array:
    is_blank = pc.equal(text, pa.scalar(blank, pa.string()))
    return pc.if_else(is_blank, pa.scalar(None, pa.string()), text) if is_blank.true_count else text


def _cast_plain(declared: DeclaredType, text: pa.Array, target: pa.DataType) -> pa.Array | None:
    if declared.date_format in _UNIX_TIMES:
        unit, counts = _UNIX_TIMES[declared.date_format]
        return text.cast(pa.int64()).cast(pa.timestamp(unit, "UTC")).cast(target) if _all_match(text, counts) else None
    with suppress(pa.ArrowInvalid):  # such as 30 February
        if _all_match(text, _plain_spelling(declared)):
            return pc.cast(text, target)
        if declared.kind == "timestamp" and not declared.zone and _all_match(text, f"{_ISO_TIME}|{_ISO_DATE}"):
            return pc.cast(pc.cast(text, pa.timestamp("us")), target)
    return None


def _plain_spelling(declared: DeclaredType) -> str:
    if declared.kind == "decimal":
        whole = declared.precision - declared.scale
        before_point = rf"-?\d{{1,{whole}}}" if whole else "-?0"
        after_point = rf"(\.\d{{1,{declared.scale}}})?" if declared.scale else ""
        return before_point + after_point
    return {
        "int": r"-?\d{1,19}",
        "float": r"-?\d{1,15}(\.\d{1,30})?",
        "bool": "true|false|0|1",
        "date": _ISO_DATE,
        "timestamp": _ISO_TIME + r"(Z|[-+]\d\d:?[0-5]\d)",
    }[declared.kind]


def _all_match(text: pa.Array, pattern: str) -> bool:
    if len(text) <= _FEW_TEXTS:
        return all(map(re.compile(pattern, re.ASCII).fullmatch, text.drop_null().to_pylist()))
    return bool(pc.all(pc.match_substring_regex(text, f"^(?:{pattern})$"), min_count=0).as_py())


def _has_ambiguous_points(text: pa.Array) -> bool:
    """Whether there are points, and each of them could also stand between thousands."""
    with_point = text.filter(pc.match_substring(text, "."))
    return len(with_point) > 0 and _all_match(with_point, _TWO_READINGS)


def _one_by_one(declared: DeclaredType, values: list[Any], column: str) -> list[Any]:
    texts = [value.strip() for value in values if type(value) is str]
    read = _reader(declared, dict.fromkeys(filter(None, texts)))
    known: dict[str, Any] = {}
    converted = []
    for value in values:
        try:
            if type(value) is not str:
                converted.append(None if value is None else read(value))
                continue
            if value not in known:
                known[value] = read(value.strip()) if value.strip() else None
            converted.append(known[value])
        except BadValue as error:
            raise _explain(error, declared, value, column) from None
    return converted


def _explain(error: BadValue, declared: DeclaredType, value: Any, column: str) -> DataError:
    text = as_text(value)
    # Shown whole or not at all, because a piece of a secret would escape redaction.
    shown = f"a value of {len(text):,} characters" if len(text) > _SHOWN_CHARACTERS else text
    shown = f"'{shown}'" if shown is value else shown
    return DataError(
        f"the column {column!r} is declared as {declared.text!r} in `types`, but {shown} {error.problem}. "
        + error.fix.format(type=declared.name)
    )


def _reader(declared: DeclaredType, texts: dict[str, None]) -> Callable[[Any], Any]:
    """A function that parses one value of a column that holds these texts."""
    if declared.kind == "bool":
        return _as_bool
    if declared.kind == "date":
        return lambda value: _as_date(_as_time(value, declared))
    if declared.kind == "timestamp":
        return lambda value: localize(_as_time(value, declared), declared.zone)
    read = number_reader(texts, declared.point)
    if declared.kind == "float":
        return lambda value: float(value) if str(value).lower() in _NOT_FINITE else _as_float(read(value))
    if declared.kind == "int":
        return lambda value: _as_int(read(value))
    return lambda value: _as_decimal(read(value), declared)


def _as_bool(value: Any) -> bool:
    if (truth := _BOOLEANS.get(as_text(value).lower())) is None:
        raise BadValue(f"is none of {', '.join(_BOOLEANS)}")
    return truth


def _as_time(value: Any, declared: DeclaredType) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    return parse_time(as_text(value), declared.date_format)


def _as_date(moment: datetime) -> date:
    if moment.time() != time():
        raise BadValue("has a time of day", "Declare 'timestamp' to keep it")
    return moment.date()


def _as_int(number: Decimal) -> int:
    if number != number.to_integral_value():
        raise BadValue("is not a whole number", "Declare 'decimal(p,s)' or 'float' to keep its fraction")
    if not -(2**63) <= number < 2**63:
        raise BadValue("is too large for 64 bits", "Declare 'decimal(38,0)' or 'string'")
    return int(number)


def _as_float(number: Decimal) -> float:
    """The nearest float, unless that is further off than the last digits of a fraction."""
    nearest = float(number)
    if (abs(nearest) >= MAX_EXACT_FLOAT or nearest == 0) and Decimal(repr(nearest)) != number:
        raise BadValue(f"would become {nearest!r}", "Declare 'decimal(p,s)' or 'string' to keep its digits")
    return nearest


def _as_decimal(number: Decimal, declared: DeclaredType) -> Decimal:
    if number and number.adjusted() >= declared.precision - declared.scale:
        raise BadValue("has too many digits before the point", "Raise the first number in {type}")
    fitted = number.quantize(Decimal(1).scaleb(-declared.scale), context=Context(prec=MAX_DECIMAL_DIGITS + 1))
    if fitted != number:
        raise BadValue("has too many digits after the point", "Raise the second number in {type}")
    return fitted


def _float_type(array: pa.Array) -> ColumnType:
    if not pc.all(pc.is_finite(array), min_count=0).as_py():
        return ColumnType("float", _FLOAT_DIGITS)  # so that it never widens to a decimal, which has no NaN
    text = pc.cast(array.drop_null(), pa.string())
    has_exponent = pc.match_substring(text, "e")
    plain = text.filter(pc.and_not(pc.match_substring(text, "."), has_exponent))
    scale = pc.max(pc.subtract(pc.binary_length(plain), pc.find_substring(plain, "."))).as_py() or 1
    exponents = (int(Decimal(number).as_tuple().exponent) for number in text.filter(has_exponent).to_pylist())
    whole_digits = Decimal(repr(largest_magnitude(array))).adjusted() + 1
    return ColumnType("float", max(whole_digits, 0), max(scale - 1, -min(exponents, default=0)))
