"""A table's folder as the planner reads it, and its next state, which is prepared out of readers' sight."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...common.errors import LoadError
from ...config.destinations import Files
from ...load.rowset import Schema
from ...load.store import TAG, Change, LoadRecord, StateChange
from ...tables.column_types import ColumnType, widen_stored
from ...tables.columns import ColumnId
from .draft import NEW, Draft
from .drafted import DraftedTable, join_small
from .folder import TableFolder
from .foreign import ForeignFile, has_rows
from .manifest import FileColumn, Manifest, Part, Style
from .reading import PartReader
from .schema import FileSchema, grow, id_of, widen_by_name
from .side_files import SideFiles
from .writing import PartWriter

log = logging.getLogger(__name__)


class FileTable(DraftedTable):
    def __init__(self, folder: TableFolder, style: Style, to: Files) -> None:
        self.folder, self._style, self._to = folder, style, to
        self._files = SideFiles(folder)
        stored, self._entries = folder.read()
        names = stored.file_names() if stored else set()
        self.lost_files = sorted(names - self._entries)
        self._exists = stored is not None and stored.is_in(self._entries)
        self._before = before = stored if stored and self._exists else Manifest(style)
        self._foreign = sorted(self._entries - names)
        self.is_adopted = before.is_adopted or bool(self._foreign)
        self._start_from(before)
        self._reader = PartReader(folder, self._files, self._packs, before)
        self._converted: dict[ColumnId, ColumnType] = {}
        self._incoming: dict[ColumnId, ColumnType] = {}
        self.has_lost_rows = bool(self.lost_files) and self._exists
        if self.has_lost_rows:
            self._forget_lost_files()

    def _start_from(self, manifest: Manifest) -> None:
        self._next = replace(manifest, put=[], drop=[], decided_by=None)
        self._open_books(self._files, manifest, _schema_of(manifest.columns))

    def _forget_lost_files(self) -> None:
        self._next.parts = [part for part in self._before.parts if self._before.file_name(part.number) in self._entries]
        self.states.delete_marks()

    @cached_property
    def _stored_drafts(self) -> list[Draft]:
        """It also forgets the loads whose rows were all in lost files, so that they count as never run."""
        drafts = [Draft.stored(part, self._reader.rows(part)) for part in self._next.parts]
        if len(drafts) < len(self._before.parts):
            log.warning(
                "%s has lost %d of its files, such as %s. Its marks start over, so that the rows come again",
                self.folder.url,
                len(self.lost_files),
                self.lost_files[0],
            )
            kept = {part.number for part in self._next.parts}
            lost = [part for part in self._before.parts if part.number not in kept]
            tags = self._tags_in(lost) - self._tags_in(self._next.parts)
            self._book.forget(load for load in self._book.with_tags(tags) if not load.record.only_adds)
        return drafts

    def _tags_in(self, parts: list[Part]) -> set[str]:
        batches = (batch for part in parts for batch in self._reader.rows(part).read({TAG: pa.string()}))
        return {tag for batch in batches for tag in pc.unique(batch[TAG]).to_pylist() if tag}

    @cached_property
    def _adopted(self) -> list[ForeignFile]:
        self.check(clears=False)
        return [ForeignFile(self.folder.volume, f"{self.folder.name}/{name}", self._style) for name in self._foreign]

    @cached_property
    def _readable(self) -> list[ForeignFile]:
        """No files if one cannot be adopted. `prepare` refuses that, but for `overwrite`, which needs no rows."""
        with suppress(LoadError):
            return self._adopted if self._foreign else []
        return []

    @cached_property
    def _drafts(self) -> list[Draft]:
        """Adopted rows belong to no load, and so are replaced only by their key."""
        drafts = list(self._stored_drafts)
        for file in self._readable:
            rows = self._reader.foreign_rows(file)
            drafts.append(Draft(Part(NEW, file.rows, tag=""), rows, frozenset(), writes_data=True, writes_hidden=True))
        return drafts

    def check(self, clears: bool) -> None:
        """Refuse a folder that is not ours, or whose files the new ones would not go with."""
        url, format, stored_format = self.folder.url, self._style.format, self._before.style.format
        self.folder.volume.check_publishable(self.folder.name)
        if self._foreign and not self._to.adopt:
            raise LoadError(
                f"{url} holds files that this provider has no record of, such as {self._foreign[0]!r}. Move them "
                "away, choose another `url` or `prefix`, or set adopt=True to take them over"
            )
        if odd := [name for name in self._foreign if not name.lower().endswith(f".{format}")]:
            raise LoadError(
                f"{url} holds {odd[0]!r}, and only .{format} files can be adopted. "
                "Move it away, or set `format` to that of the files"
            )
        if stored_format != format and not clears:
            raise LoadError(
                f"{url} holds {stored_format} files, so {format} cannot be appended. "
                f"Set format={stored_format!r}, or choose another `url` or `prefix`"
            )

    def convert(self, column: ColumnId, kind: ColumnType, converted: Callable[[pa.Array], pa.Array]) -> None:
        if old := _schema_of(self._before.columns).get(column):
            self._converted[column] = kind
            self._reader.conversions[column] = lambda array: converted(widen_stored(array, old.arrow))
            self._search.indexed_as.pop(column, None)

    def describe(self, incoming: Schema) -> Schema:
        self._incoming |= incoming
        return _schema_of(self._columns(incoming, self._readable))

    def _columns(self, incoming: Schema, adopted: list[ForeignFile]) -> list[FileColumn]:
        known = self._before.columns
        if self._converted:
            known = [replace(each, type=self._converted.get(id_of(each), each.type)) for each in known]
        if adopted:
            known = widen_by_name(known, (column for file in adopted for column in file.columns))
        columns = grow(known, incoming, self._to.separator)
        self._reader.names |= {id_of(column): column.name for column in columns[: len(known)]}
        return columns

    def has_rows(self) -> bool:
        self.check(clears=True)
        adopted = (has_rows(self.folder.volume, f"{self.folder.name}/{name}") for name in self._foreign)
        return bool(self._next.parts) or any(adopted)

    def loads(
        self, sources: Collection[str], window: tuple[datetime, datetime] | None = None, tags: Collection[str] = ()
    ) -> list[LoadRecord]:
        _ = self._stored_drafts
        return super().loads(sources, window, tags)

    def set_state(self, stream: str, change: StateChange) -> None:
        if self._exists:
            self.states.change(stream, change)

    def next_manifest(self) -> Manifest | None:
        """None if the commit leaves this table as it is."""
        if not self._exists:
            return None
        _ = self._stored_drafts
        after = self._next
        self._save_books(after)
        return None if after == replace(self._before, put=[], drop=[], decided_by=None) else after

    def prepare(self, change: Change) -> None:
        """Write the files that the change needs."""
        if change.load is None and not self._exists and not self._foreign:
            return
        self.check(change.clears)
        self._exists = True
        if change.clears:
            self._start_from(Manifest(self._style, self._before.token))
            self._drafts = self._stored_drafts = []
            # What `describe` took from files to adopt goes with them.
            columns = self._columns({**change.schema, **self._incoming} if self._foreign else change.schema, [])
        else:
            columns = self._columns(change.schema, self._adopted if self._foreign else [])
            self._next.is_adopted = self.is_adopted
        self._next.columns = [column for column in columns if column.id not in change.drops]
        self._next.style = self._style
        schema = FileSchema(self._next.columns, self._style)
        # Only a load that is replaced as a whole is kept in one file, whatever its size.
        may_split = self._to.compact and not change.clears and (change.load is None or change.load.only_adds)
        self._apply(change, schema.types, may_split)
        self._write(schema)

    def _write(self, schema: FileSchema) -> None:
        manifest = self._next
        self._note_lookups(manifest, _schema_of(manifest.columns))
        drafts = [draft for draft in self._drafts if draft.rows]
        if self._to.compact:
            join_small(drafts, self._style.format)
        is_same_schema = schema.writes_like(self._before.columns, self._before.style) and not self._converted
        writer, parts = PartWriter(self.folder, self._files, manifest, schema), []
        for draft in drafts:
            draft.writes_data |= not is_same_schema
            parts += writer.write(draft, indexes=draft in self._search.unindexed)
        manifest.parts = sorted(parts, key=lambda part: part.number)
        names = manifest.file_names()
        if not parts and not (is_same_schema and names <= self._entries):
            writer.write_empty()
        # Rows move only to newer files, or to the oldest of those that are joined. So none is ever missing.
        manifest.put.sort(reverse=True)
        manifest.drop = sorted(self._entries - names)


def _schema_of(columns: list[FileColumn]) -> Schema:
    return {column.id: column.type for column in columns if column.id}
