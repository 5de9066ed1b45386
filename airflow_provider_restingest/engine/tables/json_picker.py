"""Reads JSON records with msgspec, for what Arrow cannot give: fingerprints, and numbers and arrays as written.

A long load runs this in other processes, which is why it imports neither Arrow nor pydantic.
"""

import functools
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from types import GenericAlias, NoneType
from typing import Any, TypeAlias

import msgspec
from msgspec import UNSET

from ..common.digests import digests_of_texts
from ..common.json_values import (
    Number,
    encode,
    encode_lines,
    encode_sorted,
    encode_with_dicts_sorted,
    have_same_members,
)

KeyPath = tuple[str, ...]  # as in common/fields.py, which imports pydantic
Kind: TypeAlias = "type | Fields | Items"
"""What a field holds besides nulls: str, int, Number, bool, list, NoneType, or `object` for anything else."""
Fields: TypeAlias = dict[str, Kind]
"""An object that is taken apart."""
Slice: TypeAlias = tuple[bytes, Sequence[Sequence[Any]]]
"""Some records, one to a line, and the added columns that count in their fingerprints."""

# msgspec looks for each key from the last one on, so a wider struct has to keep the server's order.
_MOST_SORTED_KEYS = 50
# Without any of these, each text is written just as `encode` would write it.
_OPTIONAL_ESCAPE = re.compile(rb"\\[u/]")
_ANNOTATIONS = {int: int | None, bool: bool | None, list: list | None, NoneType: None}


class DoesNotFit(Exception):
    """A record has a field or a kind of value that the layout lacks, or repeats a key."""


@dataclass(frozen=True, eq=False)
class Items:
    """An array of objects that goes to a table of its own."""

    fields: Fields


def kinds_by_path(fields: Fields, above: KeyPath = ()) -> Iterator[tuple[KeyPath, Kind]]:
    """Every field and those within it, but not those of Items."""
    for key, kind in fields.items():
        yield (*above, key), kind
        if isinstance(kind, dict):
            yield from kinds_by_path(kind, (*above, key))


@dataclass
class Picks:
    """What was picked from the records of one table."""

    count: int = 0
    digests: list[bytes] = field(default_factory=list)
    values: dict[KeyPath, list[Any]] = field(default_factory=dict)
    """For `object` the values. Otherwise each slice's JSON: a line a value for `list`, between commas for Number."""
    lengths: dict[KeyPath, list[int]] = field(default_factory=dict)
    """Of each array that is Items."""
    items: dict[KeyPath, "Picks"] = field(default_factory=dict)


class Picker:
    """Decodes records into structs that are made to measure, and so refuses any other field."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._kinds = dict(kinds_by_path(fields))
        self._attributes = {path: f"f{number}" for number, path in enumerate(self._kinds)}
        self._picked = [path for path, kind in self._kinds.items() if kind in (Number, list, object)]
        self._items = {path: Picker(kind.fields) for path, kind in self._kinds.items() if isinstance(kind, Items)}
        objects = [kind for kind in (fields, *self._kinds.values()) if isinstance(kind, dict)]
        is_narrow = max(map(len, objects)) <= _MOST_SORTED_KEYS
        self._is_sorted: bool = is_narrow and all(picker._is_sorted for picker in self._items.values())

    def __reduce__(self) -> tuple[Any, ...]:
        """So that the other process makes its structs once, and not for each batch."""
        return _picker_of, (pickle.dumps(self._fields),)

    def no_picks(self) -> Picks:
        return Picks(
            values={path: [] for path in self._picked},
            lengths={path: [] for path in self._items},
            items={path: picker.no_picks() for path, picker in self._items.items()},
        )

    def pick(self, piece: Slice, picks: Picks, takes_digests: bool) -> None:
        """Add to `picks`. Raises DoesNotFit, and then changes nothing."""
        lines, added = piece
        # A fingerprint is of the text that `encode` writes, for which the server's own can mostly stand.
        has_to_decode = takes_digests and b"\\" in lines and _OPTIONAL_ESCAPE.search(lines)
        try:
            structs = (self._decoder if has_to_decode else self._decoder_of_written_text).decode_lines(lines)
        except msgspec.DecodeError:
            raise DoesNotFit from None
        if takes_digests:
            spell = encode_with_dicts_sorted if self._is_sorted else encode_sorted
            written = list(map(spell, zip(structs, *added, strict=True)))
        else:
            written = [encode(structs)]
        may_escape = bool(has_to_decode) or not takes_digests
        read = lines + encode(added) if added else lines
        if not have_same_members(read, b"".join(written), may_escape_colons=may_escape):
            raise DoesNotFit
        if takes_digests:
            picks.digests += digests_of_texts(written)
        self._pick_from(structs, picks)

    def pick_all(self, slices: Iterable[Slice], takes_digests: bool) -> Picks | None:
        """None if a record does not fit."""
        picks = self.no_picks()
        try:
            for piece in slices:
                self.pick(piece, picks, takes_digests)
        except DoesNotFit:
            return None
        return picks

    def _pick_from(self, structs: list[Any], picks: Picks) -> None:
        """Most values are made text at once, while their objects are in the processor's cache."""
        if not structs:
            return
        picks.count += len(structs)
        for path, values in picks.values.items():
            found, kind = self._values_at(path, structs), self._kinds[path]
            if kind is list:
                values.append(encode_lines(found)[:-1])
            elif kind is Number:
                values.append(encode(found)[1:-1])
            else:
                values += found
        for path, picker in self._items.items():
            arrays = [array or () for array in self._values_at(path, structs)]
            picks.lengths[path] += map(len, arrays)
            picker._pick_from(list(chain.from_iterable(arrays)), picks.items[path])

    def _values_at(self, path: KeyPath, structs: list[Any]) -> list[Any]:
        found: Any = structs
        for end in range(1, len(path) + 1):
            found = map(getattr, found, repeat(self._attributes[path[:end]]), repeat(None))
        return [None if value is UNSET else value for value in found]

    @functools.cached_property
    def _decoder(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(self._struct(self._fields, (), str | None, self._is_sorted), float_hook=Number)

    @functools.cached_property
    def _decoder_of_written_text(self) -> msgspec.json.Decoder[Any]:
        """Each text stays the JSON that the server wrote."""
        return msgspec.json.Decoder(self._struct(self._fields, (), msgspec.Raw, self._is_sorted), float_hook=Number)

    def _struct(self, fields: Fields, above: KeyPath, text: Any, is_sorted: bool) -> Any:
        declared, keys = [], {}
        for key in sorted(fields) if is_sorted else fields:
            kind, path = fields[key], (*above, key)
            if isinstance(kind, dict):
                annotation = self._struct(kind, path, text, is_sorted) | None
            elif isinstance(kind, Items):
                annotation = GenericAlias(list, self._items[path]._struct(kind.fields, (), text, is_sorted)) | None
            else:
                annotation = text if kind is str else _ANNOTATIONS.get(kind, Any)
            declared.append((self._attributes[path], annotation, UNSET))
            keys[self._attributes[path]] = key
        return msgspec.defstruct("Record", declared, rename=keys, forbid_unknown_fields=True, gc=False)


@functools.lru_cache(maxsize=1)
def _picker_of(pickled_fields: bytes) -> Picker:
    return Picker(pickle.loads(pickled_fields))
