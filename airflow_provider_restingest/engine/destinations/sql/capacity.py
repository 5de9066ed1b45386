"""What a column of an existing table is able to hold."""

import sys
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from ...tables.column_types import ColumnType, Kind

_ANY = sys.maxsize
_MICROSECOND_DIGITS = 6
_DOUBLE_BITS = 53
_DATE, _OFFSET = r"\d-\d+-\d", r"\d ?[+-][0:]*[1-9]"
_SMALL_INTEGER_DIGITS = {"TINYINT": 2, "SMALLINT": 4, "MEDIUMINT": 6, "INTEGER": 9}


@dataclass(frozen=True)
class Capacity:
    kind: Kind | Literal["parsed", "loose"]
    """`parsed` is a type that we never make, such as uuid or jsonb: it is sent text, and the database checks it.
    `loose` is a SQLite column whose declared type says nothing sure."""
    whole_digits: int = _ANY
    scale: int = _ANY
    rounds: bool = False
    changes: str | None = None
    """For a `parsed` type: a regular expression that finds what the database would drop from a text without a word."""

    def has_room_for(self, column: ColumnType) -> bool:
        return not self.rounds and column.whole_digits <= self.whole_digits and column.scale <= self.scale


def interval_capacity(places: int | None = None) -> Capacity:
    """`places` are those of its seconds."""
    kept = _MICROSECOND_DIGITS if places is None else places
    return Capacity("parsed", changes=rf"\.\d{{{kept}}}0*[1-9]")


def time_capacity(places: int | None = None, *, has_zone: bool = False) -> Capacity:
    dropped = [interval_capacity(places).changes or "", _DATE, *([] if has_zone else [_OFFSET])]
    return Capacity("parsed", changes="|".join(dropped))


def capacity_of(sql_type: sa.types.TypeEngine[Any]) -> Capacity:
    """Reads a reflected type. Types of one dialect are known by their names, so as not to import every dialect."""
    name = type(sql_type).__name__.upper()
    if isinstance(sql_type, sa.Boolean) or (name == "TINYINT" and getattr(sql_type, "display_width", None) == 1):
        return Capacity("bool")
    if isinstance(sql_type, sa.Integer):
        return Capacity("int", _SMALL_INTEGER_DIGITS.get(name, _ANY))
    if isinstance(sql_type, sa.Float):
        is_double = isinstance(sql_type, sa.Double) or sql_type.precision == _DOUBLE_BITS
        return Capacity("float", rounds=not is_double or getattr(sql_type, "scale", None) is not None)
    if isinstance(sql_type, sa.Numeric):
        scale = sql_type.scale or 0
        return Capacity("decimal", sql_type.precision - scale, scale) if sql_type.precision else Capacity("decimal")
    if isinstance(sql_type, sa.DateTime):
        digits = _places(sql_type)
        return Capacity("timestamp", rounds=digits is not None and digits < _MICROSECOND_DIGITS)
    if isinstance(sql_type, sa.Date):
        return Capacity("date")
    if isinstance(sql_type, sa.Time):
        return time_capacity(_places(sql_type), has_zone=sql_type.timezone)
    if name == "INTERVAL":
        return interval_capacity(_places(sql_type))
    # CHAR pads a text or trims it, so a key does not come back as it was sent.
    is_text = isinstance(sql_type, sa.String) and name not in ("ENUM", "SET", "CHAR")
    return Capacity("string" if is_text else "parsed")


def _places(sql_type: sa.types.TypeEngine[Any]) -> int | None:
    """Of its seconds. MySQL's types have none unless they say so."""
    return (sql_type.fsp or 0) if hasattr(sql_type, "fsp") else getattr(sql_type, "precision", None)
