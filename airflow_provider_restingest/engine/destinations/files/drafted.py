"""What any table of files does alike: it answers the planner from drafts, and applies a change to them."""

from abc import abstractmethod
from collections.abc import Collection
from datetime import datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ...load.rowset import ArrowTypes, Batches, RowSet, Schema, pick
from ...load.store import FINGERPRINTS, HIDDEN_TYPES, TAG, Change, Filter, LoadRecord, StoredTable, Update
from ...tables.column_types import TEXT
from .batches import Cursor, Spill, arrays_of, as_batch, concatenated
from .draft import Draft
from .index import INDEXED_KINDS
from .loads import LoadBook
from .manifest import Books, PackRange
from .packs import Packs
from .search import Search
from .side_files import SideFiles
from .sizes import to_join
from .states import States


class DraftedTable(StoredTable):
    """A subclass opens the books, gives a draft for each stored file, and writes the drafts that have changed."""

    @cached_property
    @abstractmethod
    def _drafts(self) -> list[Draft]: ...

    def _open_books(self, files: SideFiles, books: Books, columns: Schema) -> None:
        self._packs = Packs(files, books.last_pack)
        self._book = LoadBook(files, books)
        self._search = Search(files, self._book, {**columns, **HIDDEN_TYPES}, is_adopted=self.is_adopted)
        self.states = States(files, books)

    def _save_books(self, books: Books) -> None:
        self._book.save(books)
        books.states, books.partitions, books.last_pack = self.states.by_stream, self.states.files, self._packs.last

    def _note_lookups(self, books: Books, columns: Schema) -> None:
        kinds = {**columns, **HIDDEN_TYPES}
        looked_up = dict.fromkeys(books.looked_up) | self._search.looked_up
        books.looked_up = [column for column in looked_up if column in kinds and kinds[column].kind in INDEXED_KINDS]

    def loads(
        self, sources: Collection[str], window: tuple[datetime, datetime] | None = None, tags: Collection[str] = ()
    ) -> list[LoadRecord]:
        if window is None and not tags:
            return [load.record for load in self._book.of_sources(sources)]
        wanted = set(sources)
        return [record for record in self._book.related(window, tags) if record.source in wanted]

    def scan(self, columns: Schema, where: Filter) -> RowSet:
        found = self._search.find(self._drafts, where)
        rows = concatenated([draft.rows.where(mask) for draft, mask in found.items()]).select(columns)
        # A few rows from large files are copied, so that the files are read once.
        return rows if where.among is None else RowSet.collect(columns, rows.batches())

    def fingerprints(self, name: str, tags: Collection[str]) -> RowSet:
        ranges = [load.lists[name] for load in self._book.with_tags(tags) if name in load.lists]

        def read(types: ArrowTypes) -> Batches:
            batches = (batch for each in ranges for batch in self._packs.read(each))
            return (as_batch(arrays_of(batch), types, batch.num_rows) for batch in batches)

        return RowSet(FINGERPRINTS, sum(each.count for each in ranges), read)

    def _apply(self, change: Change, types: ArrowTypes, may_split: bool) -> None:
        """`types` are the visible columns, as the files are going to hold them."""
        drafts, load, tag = self._drafts, change.load, ""
        if load and change.rows and not load.only_adds:
            for draft, mask in list(self._search.find(drafts, Filter([load.tag])).items())[-1:]:
                draft.place = mask.rfind(1) + 1
        for where in change.deletes:
            self._delete(where)
        self._book.forget(self._book.of_sources(change.forgets))
        if load:
            lists: dict[str, PackRange] = {name: self._packs.write(rows) for name, rows in change.lists.items() if rows}
            tag = self._book.record(load, lists)
        for update in change.updates:
            self._update(update, types, {load.tag: tag} if load and load.tag != tag else {})
        if change.key and change.rows:
            self._delete(change.replaced)
        for draft in drafts:
            draft.may_split = may_split and draft.writes_data
        if change.rows:
            new = Draft.new(change.rows, tag, self._book.last_serial)
            new.may_split = may_split
            if home := next((draft for draft in drafts if draft.place is not None), None):
                home.take_in([new], home.place)
            else:
                drafts.append(new)

    def _delete(self, where: Filter) -> None:
        for draft, mask in self._search.find(self._drafts, where).items():
            draft.delete(mask)

    def _update(self, update: Update, visible: ArrowTypes, joined_tags: dict[str, str]) -> None:
        key = pick(update.rows.schema, update.key)
        held = {**visible, **{column: kind.arrow for column, kind in HIDDEN_TYPES.items()}}
        types = {column: held[column] for column in update.rows.schema if column in held and column not in key}
        found = self._search.find(self._drafts, Filter(among=update.rows.select(key))) if types else {}
        if not found:
            return
        matched = concatenated([draft.rows.where(mask) for draft, mask in found.items()])
        columns = {
            column: TEXT if kind == pa.string() else update.rows.schema[column] for column, kind in types.items()
        }
        values = Cursor(
            _retagged(batch, joined_tags) for batch in matched.looked_up(update.rows, key, columns).read(types)
        )
        spill = Spill()
        for draft, mask in found.items():
            draft.update(mask, spill.add(values.run(mask.count(1))), types.keys(), self._book.last_serial)


def join_small(drafts: list[Draft], format: str) -> None:
    """Make one draft of a run of small ones, if that is worth it by now."""
    if run := to_join([draft.fullness(format) for draft in drafts]):
        first, *others = drafts[run]
        first.take_in(others)
        drafts[run] = [first]


def _retagged(batch: pa.RecordBatch, new_tags: dict[str, str]) -> pa.RecordBatch:
    arrays = arrays_of(batch)
    for old, new in new_tags.items() if TAG in arrays else ():
        arrays[TAG] = pc.if_else(pc.equal(arrays[TAG], old), new, arrays[TAG])
    return pa.record_batch(arrays)
