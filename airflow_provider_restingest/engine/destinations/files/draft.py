"""A part as a commit is going to leave it. Changes are views on the stored rows, until the draft is written."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...load.masks import Mask, from_mask, invert
from ...load.rowset import ArrowTypes, Batches, RowSet
from ...load.store import HIDDEN_TYPES, TAG
from ...tables.columns import VERSION, ColumnId
from .batches import Cursor, arrays_of, as_batch, concatenated
from .loads import span
from .manifest import Part
from .sizes import fullness

NEW = 0
"""The number of a part that has no file yet."""


@dataclass(eq=False)
class Draft:
    part: Part
    """As it is stored, less what the changes have made untrue."""
    rows: RowSet
    hidden: frozenset[ColumnId]
    """The hidden columns in which the rows may have values, but for TAG."""
    writes_data: bool = False
    writes_hidden: bool = False
    may_split: bool = False
    place: int | None = None
    """Where the rows go of a load that is run again: after so many rows."""

    @classmethod
    def stored(cls, part: Part, rows: RowSet) -> "Draft":
        has_hidden = part.hidden or part.hidden_values or part.fingerprints
        return cls(part, rows, frozenset(HIDDEN_TYPES.keys() - {TAG} if has_hidden else ()))

    @classmethod
    def new(cls, rows: RowSet, tag: str, serial: int) -> "Draft":
        def read(types: ArrowTypes) -> Batches:
            for batch in rows.read({column: kind for column, kind in types.items() if column in rows.schema}):
                arrays = arrays_of(batch)
                if TAG in types:
                    arrays[TAG] = pa.repeat(tag, batch.num_rows)
                yield as_batch(arrays, types, batch.num_rows)

        hidden = frozenset(rows.schema.keys() & HIDDEN_TYPES.keys() - {TAG})
        part = Part(NEW, len(rows), tag=tag, last_load=serial)
        return cls(part, RowSet({}, len(rows), read), hidden, writes_data=True, writes_hidden=True)

    def fullness(self, format: str) -> float:
        return fullness(len(self.rows), self.part.size * len(self.rows) / self.part.rows, format)

    def delete(self, mask: Mask) -> None:
        self.rows = self.rows.where(invert(mask))
        self.writes_data = self.writes_hidden = True
        if self.place:
            self.place -= mask.count(1, 0, self.place)

    def update(self, mask: Mask, values: RowSet, columns: Collection[ColumnId], serial: int) -> None:
        """Give the rows of the mask these values, one after another, in these columns."""
        before = self.rows

        def read(wanted: ArrowTypes) -> Iterator[pa.RecordBatch]:
            updated = {column: kind for column, kind in wanted.items() if column in columns}
            new, position = Cursor(values.read(updated) if updated else ()), 0
            for batch in before.read(wanted):
                some = mask[position : position + batch.num_rows]
                position += batch.num_rows
                if not updated or 1 not in some:
                    yield batch
                    continue
                arrays, is_updated = arrays_of(batch), from_mask(some)
                for column, array in new.take(some.count(1)).items():
                    if wanted[column] != pa.null():
                        arrays[column] = pc.replace_with_mask(arrays[column], is_updated, array)
                yield pa.record_batch(arrays)

        self.rows = RowSet({}, len(before), read)
        hidden = HIDDEN_TYPES.keys() & columns
        self.hidden |= hidden - {TAG}
        self.writes_hidden |= bool(hidden)
        self.writes_data |= len(hidden) < len(columns)
        indexed = {column: bounds for column, bounds in self.part.indexed.items() if column not in columns}
        self.part = replace(self.part, indexed=indexed)
        if TAG in columns:
            self.part = replace(self.part, tag=None, last_load=serial)
        if VERSION in columns:
            self.part = replace(self.part, versions=None)

    def take_in(self, others: Sequence["Draft"], place: int | None = None) -> None:
        """Add the rows of other drafts, at the end or after so many of its own."""
        drafts, own = [self, *others], self.rows
        head = b"\1" * len(own) if place is None else b"\1" * place + bytes(len(own) - place)
        self.rows = concatenated([own.where(head), *(other.rows for other in others), own.where(invert(head))])
        tags = {draft.part.tag for draft in drafts}
        self.part = Part(
            self.part.number,
            len(self.rows),
            size=sum(draft.part.size for draft in drafts),
            tag=tags.pop() if len(tags) == 1 else None,
            last_load=max(draft.part.last_load for draft in drafts),
            versions=span([draft.part.versions for draft in drafts]),
        )
        self.hidden = self.hidden.union(*(other.hidden for other in others))
        self.writes_data = self.writes_hidden = True
        self.may_split = False
