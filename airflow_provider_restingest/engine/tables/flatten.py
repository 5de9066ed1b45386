"""Flattens records into columns. It works a whole column at a time, so that the loops over rows run in C."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, repeat
from typing import Any

import pyarrow as pa

from ..common.errors import DataError
from ..common.fields import XML_TEXT, KeyPath
from ..common.json_values import MAX_NESTING
from ..config.declared_types import DeclaredType
from ..formats.columns import Columns
from ..http.redaction import shorten
from .columns import ColumnId, field_id
from .conversion import convert, convert_array
from .inference import array_to_chunk, texts_to_chunk, to_chunk
from .staging import MAX_COLUMNS, Chunk, too_many_columns
from .transpose import transpose

MAX_NAME_CHARACTERS = 8_000_000
_NO_FIELDS: dict[str, Any] = {}


class Flattener:
    """Flattens the records of one table.

    `prefix` is the array column that the table was taken from, by whose name `keep_json` and `types` know its
    fields. `paths` gives the top-level keys that stand for a nested field, as selected columns do.
    """

    def __init__(
        self,
        keep_json: Iterable[str] = (),
        types: Mapping[str, DeclaredType] | None = None,
        *,
        prefix: str = "",
        paths: Mapping[str, KeyPath] | None = None,
    ) -> None:
        self._types = types or {}
        self._whole = {*keep_json, *(name for name, kind in self._types.items() if kind.kind in ("json", "string"))}
        self._prefix = f"{prefix}." if prefix else ""
        self._paths = paths or {}
        self._known: dict[KeyPath, tuple[ColumnId, str]] = {}
        self._known_or_above: set[KeyPath] = set()
        self._name_characters = 0
        self._text_key: str | None = None

    def flatten(self, records: Sequence[dict[str, Any]], *, is_xml: bool = False) -> dict[ColumnId, Chunk]:
        self._text_key = XML_TEXT if is_xml else None
        chunks: dict[KeyPath, Chunk] = {}
        if isinstance(records, Columns):
            for (key, *below), column in records.fields(self._known_or_above):
                path = (*self._paths.get(key, (key,)), *below)
                if isinstance(column, list):
                    self._add(path, column, chunks)
                else:
                    self._add_array(path, column, chunks)
        else:
            fields = dict(transpose(records, ()))
            if is_xml and XML_TEXT in fields:  # an element's text, which is `value` where it has no attributes
                pairs = zip(fields.pop(XML_TEXT), fields.get("value", repeat(None)), strict=False)
                fields["value"] = [value if text is None else text for text, value in pairs]
            for key, values in fields.items():
                self._add(self._paths.get(key, (key,)), values, chunks)
        order = self._first_seen_order(records, chunks) if chunks.keys() - self._known.keys() else chunks
        for path in order:
            if path not in self._known:
                self._count_name(path)
                self._known[path] = field_id(path), self._name(path)
                self._known_or_above.update(path[:end] for end in range(1, len(path) + 1))
        return {self._known[path][0]: chunks[path] for path in order}

    def _count_name(self, path: KeyPath) -> None:
        """Each column repeats the keys above it, so a small reply could make very many long names."""
        self._name_characters += sum(map(len, path))
        if self._name_characters > MAX_NAME_CHARACTERS:
            raise DataError(
                f"the names of the columns have more than {MAX_NAME_CHARACTERS:,} characters in all, such as "
                f"{shorten(self._name(path), 60)!r}. Keep the object with the long keys in one column with keep_json"
            )

    def _name(self, path: KeyPath) -> str:
        return self._known[path][1] if path in self._known else self._prefix + ".".join(path)

    def _add_array(self, path: KeyPath, array: pa.Array, chunks: dict[KeyPath, Chunk]) -> None:
        if len(chunks) >= MAX_COLUMNS:
            raise too_many_columns([*chunks, path])
        name = self._name(path)
        declared = self._types.get(name)
        chunks[path] = convert_array(declared, array, name) if declared else array_to_chunk(array)

    def _add(self, path: KeyPath, values: Sequence[Any], chunks: dict[KeyPath, Chunk]) -> None:
        name = self._name(path)
        if len(chunks) >= MAX_COLUMNS:
            raise too_many_columns([*chunks, path])
        if name not in self._types and (texts := texts_to_chunk(values)):
            chunks[path] = texts
            return
        kinds = set(map(type, values))
        if dict in kinds and (name not in self._whole or self._is_xml_text(name)):
            self._add_fields(path, values if len(kinds) == 1 else _objects(values), chunks)
            if self._text_key is None and len(kinds) == 1 and all(values):
                return
            values = [value.get(self._text_key) if type(value) is dict else value for value in values]
            kinds = set(map(type, values))
        declared = self._types.get(name)
        chunks[path] = convert(declared, list(values), name) if declared else to_chunk(values, kinds)

    def _is_xml_text(self, name: str) -> bool:
        return self._text_key is not None and name in self._types and self._types[name].kind == "string"

    def _add_fields(self, path: KeyPath, objects: Sequence[dict[str, Any]], chunks: dict[KeyPath, Chunk]) -> None:
        if len(path) >= MAX_NESTING:
            raise DataError(
                f"objects are nested more than {MAX_NESTING} deep. Keep them as text with keep_json=[{path[0]!r}]"
            )
        for key, values in transpose(objects, path):
            if key != self._text_key:
                self._add((*path, key), values, chunks)

    def _first_seen_order(self, records: Sequence[dict[str, Any]], chunks: Mapping[KeyPath, Chunk]) -> list[KeyPath]:
        """Row by row, so that the order does not depend on how the rows were cut into pages."""
        new = chunks.keys() - self._known.keys()
        missing = Counter(path[0] for path in new)  # by the first key of their paths
        order: dict[KeyPath, None] = {}
        settled: set[str] = set()
        # The first record mostly has them all, which spares making the others of columns.
        for record in chain(records[:1], records):
            for key in filterfalse(settled.__contains__, record):
                top = self._paths.get(key, (key,))
                found = [path for path in _paths(top, record[key]) if path in new and path not in order]
                order.update(dict.fromkeys(found))
                missing[top[0]] -= len(found)
                if not missing[top[0]]:
                    settled.add(key)
            if len(order) == len(new):
                break
        return [*order, *(path for path in chunks if path not in order)]


def _paths(path: KeyPath, value: Any) -> Iterator[KeyPath]:
    yield path
    if type(value) is dict and len(path) < MAX_NESTING:
        for key, item in value.items():
            yield from _paths((*path, key), item)


def _objects(values: Sequence[Any]) -> list[dict[str, Any]]:
    return [value if type(value) is dict else _NO_FIELDS for value in values]
