"""Drafts to files: the one that readers see, and its side files, in one pass over the rows."""

import uuid
from collections.abc import Iterator

import pyarrow as pa
from msgspec.structs import replace

from ...common.garbage import release_memory
from ...load.rowset import ArrowTypes, Batches
from ...load.store import HIDDEN_TYPES, TAG
from .batches import Cursor, bytes_of
from .draft import NEW, Draft
from .folder import TableFolder
from .hidden import new_hidden
from .index import new_index
from .manifest import Manifest, Part
from .schema import FileSchema
from .side_files import SideFiles
from .sizes import file_rows
from .writers import parquet, write_rows


class PartWriter:
    """It draws numbers from the manifest, and notes there the files that are to be published."""

    def __init__(self, folder: TableFolder, files: SideFiles, manifest: Manifest, schema: FileSchema) -> None:
        self._folder, self._files, self._manifest, self._schema = folder, files, manifest, schema
        self._with_hidden_values = sum(bool(part.hidden_values) for part in manifest.parts)

    def write(self, draft: Draft, indexes: bool) -> list[Part]:
        """Write what has changed. `indexes` asks for a new index even if the rows stay as they are."""
        part, count = draft.part, len(draft.rows)
        if not (draft.writes_data or draft.writes_hidden or indexes):
            return [part]
        hidden = {}
        if draft.hidden or part.tag is None:
            hidden = {column: kind.arrow for column, kind in HIDDEN_TYPES.items() if column in {TAG, *draft.hidden}}
        stored = {**self._schema.types, **hidden}
        indexed = {column: stored[column] for column in self._manifest.looked_up if column in stored}
        indexes = indexes and not indexed.keys() <= part.indexed.keys()
        types = dict(self._schema.types) if draft.writes_data else {}
        if draft.writes_data or indexes:
            types |= indexed
        splits = draft.may_split and draft.writes_data
        if draft.writes_hidden or splits:
            types |= hidden
        if not types:
            return [part]
        cursor, counts = Cursor(draft.rows.read(types)), [count]
        if splits:
            sample = cursor.peek().select(list(self._schema.types))
            counts = file_rows(count, sample.nbytes / sample.num_rows * count, self._schema.style.format)

        parts: list[Part] = []
        for rows in counts:
            part = replace(part, rows=rows)
            if part.number == NEW or parts:
                self._manifest.last_number += 1
                part = replace(part, number=self._manifest.last_number)
            parts.append(
                self._write_part(
                    part,
                    cursor.run(rows) if len(parts) + 1 < len(counts) else cursor.last_run(rows),
                    writes_data=draft.writes_data,
                    hidden=hidden if draft.writes_hidden or len(counts) > 1 else None,
                    indexed=indexed if draft.writes_data or indexes else None,
                )
            )
            release_memory(parts[-1].size)
        return parts

    def write_empty(self) -> None:
        """The file 0, which holds the columns of a table with no rows."""
        self._write_data(0, (), 0)

    def _write_part(
        self, part: Part, batches: Batches, *, writes_data: bool, hidden: ArrowTypes | None, indexed: ArrowTypes | None
    ) -> Part:
        """Where `hidden` or `indexed` is None, the part keeps what it has."""
        sizes: list[int] = []
        with (
            new_index(self._files, indexed or {}, part.rows) as index,
            new_hidden(self._files, part, hidden or {}, self._with_hidden_values) as side,
        ):

            def passed() -> Iterator[pa.RecordBatch]:
                for batch in batches:
                    index.add(batch)
                    side.add(batch)
                    if writes_data:
                        data = self._schema.named(batch)
                        sizes.append(bytes_of(data))
                        yield data

            if writes_data:
                copy = self._write_data(part.number, passed(), part.rows)
                part = replace(part, copy=copy, size=sum(sizes))
            else:
                list(passed())
        if hidden is not None:
            part = side.described(part)
            self._with_hidden_values += bool(part.hidden_values)
        return part if indexed is None else index.described(part)

    def _write_data(self, number: int, batches: Batches, rows: int) -> str | None:
        """Write a file for the folder, and return the name of its Parquet copy if it needs one."""
        folder, schema, name = self._folder, self._schema, self._manifest.file_name(number)
        self._manifest.put.append(name)
        with folder.volume.create_new(f"{folder.new_files}/{name}") as file:
            if schema.style.format == "parquet" or not rows:
                write_rows(file, schema, batches, rows, folder.url)
                return None
            copy = f"{uuid.uuid4().hex}.parquet"
            with self._files.create(copy, folder.copies) as second, parquet.RowGroups(second, schema.arrow) as groups:
                write_rows(file, schema, map(groups.add, batches), rows, folder.url)
            return copy
