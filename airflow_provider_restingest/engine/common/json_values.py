"""JSON values as Python objects. A number that is not an integer stays text, so that no digit is lost."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, time
from decimal import Decimal
from itertools import count
from typing import Any

import msgspec
import stringzilla

from .byte_counts import count_bytes

Number = msgspec.Raw
"""A number with a fraction or an exponent, exactly as it was written."""

MAX_NESTING = 100
MAX_EXACT_FLOAT = 2**53  # a float64 holds every integer up to this one
_ESCAPE = re.compile(r"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<lone>ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)
STRING_PATTERN = r'"[^"\\]*+(?>(?:\\.[^"\\]*+)*)"'
_STRING = re.compile(STRING_PATTERN, re.DOTALL)
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_LONG_PART_BYTES = 500
_FLOAT_DIGITS = 15  # a float64 gives back any decimal of so many
_LONGEST_INTEGER = 4000  # Python refuses to convert much longer ones
_cut_texts: ContextVar[set[str] | None] = ContextVar("cut_texts", default=None)


def _as_plain_time(value: Any) -> str:
    """msgspec takes no subclass of a date, such as pendulum's or pandas'."""
    if not isinstance(value, date | time):
        raise TypeError(f"a value of the type {type(value).__name__} is not text, a number, a date, a list or a dict")
    return value.isoformat()


decode = msgspec.json.Decoder(float_hook=Number).decode
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_as_plain_time)
encode, encode_lines = _encoder.encode, _encoder.encode_lines
encode_sorted = msgspec.json.Encoder(decimal_format="number", enc_hook=_as_plain_time, order="sorted").encode
encode_with_dicts_sorted = msgspec.json.Encoder(
    decimal_format="number", enc_hook=_as_plain_time, order="deterministic"
).encode
"""Like `encode_sorted`, but the fields of a struct keep their order."""


def load_json(data: bytes) -> Any:
    """Like `decode`, but also takes the invalid JSON that servers send. NaN and Infinity become text."""
    try:
        return decode(data)
    except msgspec.DecodeError:
        return _load_leniently(data, dict)


def load_all_values(data: bytes) -> Any:
    """Like `load_json`, but an object that repeats a key loses no value: see `object_with_repeats`."""
    with suppress(msgspec.DecodeError):
        value = decode(data)
        if have_same_members(data, encode(value)):
            return value
    return _load_leniently(data, object_with_repeats)


def have_same_members(text: bytes, written_again: bytes, *, may_escape_colons: bool = True) -> bool:
    """False if a parser has dropped a repeated key. Each member has a colon, and those in strings are in both."""
    if may_escape_colons and stringzilla.contains(text, b"\\u003") and _ESCAPED_COLON.search(text):
        text, written_again = (_ESCAPED_COLON.sub(b":", each.replace(b"\\\\", b"")) for each in (text, written_again))
    return count_bytes(text, b":") == count_bytes(written_again, b":")


def object_with_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key has its last value. Unless all its values are the same, the earlier ones follow as `key#1`, `key#2`..."""
    found = dict(members)
    if len(found) == len(members):
        return found
    values_of: defaultdict[str, list[Any]] = defaultdict(list)
    for key, value in members:
        values_of[key].append(value)
    for key, values in values_of.items():
        if len(values) > 1 and len(set(map(encode_sorted, values))) > 1:
            free_keys = (name for number in count(1) if (name := earlier_key(key, number)) not in found)
            for value, free_key in zip(values[:-1], free_keys, strict=False):
                found[free_key] = value
    return found


def earlier_key(key: str, number: int = 1) -> str:
    return f"{key}#{number}"


def repeated_key(key: str) -> str | None:
    """The reverse of `earlier_key`, for a key of that form."""
    last, mark, number = key.rpartition("#")
    return last if mark and number.isdecimal() else None


@contextmanager
def noting_cut_texts(texts: set[str]) -> Iterator[None]:
    """Add each text that this thread loads meanwhile with U+FFFD in the place of half a surrogate pair."""
    token = _cut_texts.set(texts)
    try:
        yield
    finally:
        _cut_texts.reset(token)


def _load_leniently(data: bytes, make_object: Callable[[list[tuple[str, Any]]], dict[str, Any]]) -> Any:
    sent = data.decode()
    # Half a surrogate pair, left by a server that cut a string, cannot be written as UTF-8.
    text = _ESCAPE.sub(lambda escape: "\ufffd" if escape["lone"] else escape[0], sent)
    value = json.loads(
        text,
        strict=False,
        object_pairs_hook=make_object,
        parse_float=Number,
        parse_int=lambda digits: int(digits) if len(digits) <= _LONGEST_INTEGER else Number(digits),
        parse_constant=str,
    )
    if text != sent and (noted := _cut_texts.get()) is not None:
        strings = zip(_STRING.findall(sent), _STRING.findall(text), strict=True)
        noted.update(json.loads(mended, strict=False) for cut, mended in strings if mended != cut)
    return value


def may_nest_past(data: bytes, limit: int, parts: Sequence[bytes | msgspec.Raw] = ()) -> bool:
    """An estimate from the brackets alone, those in strings too, which costs far less than a walk of the values.

    `parts` is all of the data again, cut into its records and the text around them. That is quicker for long records.
    """
    if parts and len(data) > _LONG_PART_BYTES * len(parts):
        opened = [stringzilla.count_byteset(memoryview(part), b"[{") for part in parts]
        if max(opened) <= limit // 2:  # half for a record, and half for what is around it
            return False
    brackets = data.translate(_AS_SQUARE, _NOT_BRACKETS)
    for levels in range(limit + 1):
        if levels + brackets.count(b"[") <= limit:
            return False
        if (outer := brackets.replace(b"[]", b"")) == brackets:
            break
        brackets = outer
    return True


def is_json_text(value: Any) -> bool:
    """Whether the value is text that spells a JSON object or array."""
    try:
        return isinstance(value, str) and value.lstrip().startswith(("{", "[")) and decode(value) is not None
    except (msgspec.DecodeError, RecursionError):
        return False


def as_text(value: Any) -> str:
    """Text as it is, a date in ISO form, anything else spelled as in JSON."""
    if isinstance(value, str):
        return value
    return value.isoformat() if isinstance(value, date | time) else encode(value).decode()


def survives_as_float(text: str) -> bool:
    return Decimal(repr(float(text))) == Decimal(text)


def to_python(value: Any) -> Any:
    """For users' code: each Number becomes a float where that loses no digit, else a Decimal."""
    if isinstance(value, dict):
        return {name: to_python(item) for name, item in value.items()}
    if isinstance(value, list):
        return [to_python(item) for item in value]
    return _as_number(as_text(value)) if isinstance(value, Number) else value


def json_to_python(values: list[Any]) -> list[Any]:
    """Like `to_python`, and several times as fast, for values among which there are no dates."""
    text = encode(values)
    try:
        return list(_decode_for_python(text))
    except msgspec.DecodeError:  # such as an integer of thousands of digits
        return list(map(to_python, load_json(text)))


def _as_number(text: str) -> float | Decimal:
    number = float(text)
    if len(text) <= _FLOAT_DIGITS and "e" not in text and "E" not in text:
        return number
    return number if repr(number) == text or survives_as_float(text) else Decimal(text)


_decode_for_python = msgspec.json.Decoder(float_hook=_as_number).decode
