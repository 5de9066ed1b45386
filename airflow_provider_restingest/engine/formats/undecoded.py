"""JSON records that are cut out of their reply, and stay text until they are parsed into columns."""

import functools
import io
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypedDict

import msgspec
import pyarrow as pa

from ..common.json_values import (
    MAX_NESTING,
    Number,
    encode,
    have_same_members,
    load_all_values,
    load_json,
    may_nest_past,
)
from ..common.spill import IN_MEMORY_BYTES, Segment, Spill

_Member = list[msgspec.Raw] | dict[str, msgspec.Raw] | str | int | bool | None
_split_members: Callable[[bytes], dict[str, Any]] = msgspec.json.Decoder(dict[str, _Member]).decode
_split_object: Callable[[bytes], dict[str, Any]] = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_lines = msgspec.json.Decoder(msgspec.Raw).decode_lines


class _Record(dict[str, Any]):
    """A decoded record that keeps its text, for `Undecoded.__contains__`."""

    text: msgspec.Raw


class Undecoded(Sequence[Any]):
    """The text of each record. Reading a record decodes it, each time anew."""

    def __init__(self, texts: list[msgspec.Raw]) -> None:
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Any]:
        yield from load_all_values(encode(self.texts))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(Undecoded(self.texts[index]))
        value = load_all_values(bytes(self.texts[index]))
        if isinstance(value, dict):
            value = _Record(value)
            value.text = self.texts[index].copy()  # a view would keep the whole body
        return value

    def __contains__(self, record: object) -> bool:
        """Compares texts where both sides have one, which spares decoding a page.

        A few servers spell a record another way each time. So the first, where a repeat mostly is, goes by value.
        """
        if not isinstance(record, _Record):
            return record in list(self)
        return record.text in self.texts or record in self[:1]

    def take(self, indexes: Iterable[int]) -> "Undecoded":
        return Undecoded(list(map(self.texts.__getitem__, indexes)))

    def with_fields(self, keys: Iterable[str]) -> list[Any]:
        """The records with at least these of their own fields. Skipping the others is several times as fast."""
        with suppress(msgspec.DecodeError):  # not all are objects, or a value needs `load_all_values`
            return _decoder_of(frozenset(keys))(encode(self.texts))
        return list(self)


@functools.lru_cache(maxsize=256)
def _decoder_of(keys: frozenset[str]) -> Callable[[bytes], list[Any]]:
    some_fields: Any = TypedDict("SomeFields", dict.fromkeys(keys, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(list[some_fields], float_hook=Number).decode


def as_held(records: Sequence[Any]) -> list[Any]:
    """Values that encode to the records' JSON, for which none has to be decoded."""
    return records.texts if isinstance(records, Undecoded) else list(records)


def split_records(data: bytes, keys: Sequence[str] = (), depth: int = 0) -> tuple[Any, Undecoded] | None:
    """The document, with the array that `keys` lead to left empty, and that array's items.

    None for anything but strict JSON of that shape, which only the full parser can read or explain. The document
    stands `depth` levels down in its reply.
    """
    try:
        check_utf8(data)  # splitting checks only the syntax
        document, texts = _split(data, keys)
    except (ValueError, KeyError, RecursionError, msgspec.DecodeError):
        return None
    around = _around(texts, data)
    if may_nest_past(data, MAX_NESTING - depth, [around, *texts]):
        return None
    if keys and not have_same_members(around, encode(document)):
        return None
    return document, Undecoded(texts)


def _around(texts: list[msgspec.Raw], data: bytes) -> bytes:
    """The data without these neighbouring texts, which are views of it."""
    if not texts:
        return data
    base, first, last = map(pa.py_buffer, (data, texts[0], texts[-1]))
    return data[: first.address - base.address] + data[last.address - base.address + last.size :]


def records_in_lines(text: bytes) -> Undecoded:
    """Records that stand one after another, each with a line end behind it."""
    return Undecoded(_split_lines(text))


def load_undecoded(spill: Spill, segment: Segment) -> Sequence[Any]:
    """A segment's items, as text if that is how they are stored."""
    is_small = segment.length <= IN_MEMORY_BYTES  # of one huge record, the text would be just another copy
    if is_small and segment.form == "lines":
        # Without its line end, a record has the same text wherever it stands.
        lines = map(bytes.strip, io.BytesIO(spill.read(segment)))
        return Undecoded(list(map(msgspec.Raw, lines)))
    if is_small and segment.form == "json":
        with suppress(msgspec.DecodeError):  # such as NaN
            return Undecoded(_split_array(spill.read(segment)))
    items: Sequence[Any] = spill.load(segment)
    return items


def check_utf8(data: bytes) -> None:
    """Raises a ValueError. Unlike `decode`, it makes no copy."""
    if not data.isascii():
        as_arrow(data, pa.large_string()).validate(full=True)


def as_arrow(data: bytes, kind: pa.DataType) -> pa.Array:
    """An array of large binaries or large strings whose one value is the data, without a copy."""
    return pa.Array.from_buffers(kind, 1, [None, pa.py_buffer(struct.pack("=qq", 0, len(data))), pa.py_buffer(data)])


def _split(text: bytes, keys: Sequence[str]) -> tuple[Any, list[msgspec.Raw]]:
    if not keys:
        return [], _split_array(text)
    if len(keys) > 1:
        fields = _split_object(text)
        inner, texts = _split(fields[keys[0]], keys[1:])
    else:
        fields = _split_with_arrays(text, keys[0])
        inner, texts = [], fields[keys[0]]
        if not isinstance(texts, list):
            raise KeyError(keys[0])
    return {key: inner if key == keys[0] else load_json(encode(value)) for key, value in fields.items()}, texts


def _split_with_arrays(text: bytes, key: str) -> dict[str, Any]:
    """An object's members, with the array at `key` cut into its items in the same pass where that can be done."""
    try:
        return _split_members(text)
    except msgspec.ValidationError:  # a number with a fraction, which a union of types would round
        fields = _split_object(text)
        return {**fields, key: _split_array(fields[key])}
