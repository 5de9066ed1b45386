"""Finds the rows that meet a filter, and opens as few files as it can."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...common.garbage import release_memory
from ...load.masks import Mask, both, to_mask
from ...load.rowset import RowSet, Schema
from ...load.store import TAG, Filter
from ...tables.columns import ColumnId
from .batches import concatenated
from .draft import Draft
from .index import Probe
from .loads import LoadBook
from .manifest import Part
from .side_files import SideFiles

_COMPARED_BYTES = 200
"""About what a row takes while it is compared."""


class Search:
    def __init__(self, files: SideFiles, book: LoadBook, indexed_as: Schema, *, is_adopted: bool) -> None:
        """`indexed_as` has the types that the columns had when the parts were indexed."""
        self._files, self._book, self.indexed_as = files, book, dict(indexed_as)
        self.is_adopted = is_adopted
        self.looked_up: dict[ColumnId, None] = {}
        """The columns for which an index would be of use."""
        self.unindexed: set[Draft] = set()
        """The drafts that were read for lack of one."""

    def find(self, drafts: Sequence[Draft], where: Filter) -> dict[Draft, Mask]:
        """The drafts that have such rows, in order, and which rows those are."""
        serials = self._serials(where)
        drafts = [draft for draft in drafts if draft.rows and _may_hold(draft.part, serials, where.versions)]
        if where.among is not None:
            if drafts and where.among.can_be_sought:  # they are read twice, and may be a few columns of large rows
                where = replace(where, among=RowSet.collect(where.among.schema, where.among.batches()))
            drafts = self._probed(drafts, where)
        masks = dict.fromkeys(drafts, b"")
        if serials is not None:
            masks = {draft: mask for draft in drafts if 1 in (mask := _tagged(draft, serials))}
        if not masks:
            return {}
        # In one go, as a comparison with many rows costs much however few rows are compared with them.
        mask, start, found = where.mask(concatenated([draft.rows for draft in masks])), 0, {}
        release_memory(len(mask) * _COMPARED_BYTES)
        for draft, tagged in masks.items():
            own = mask[start : start + len(draft.rows)]
            start += len(own)
            own = both(own, tagged) if tagged else own
            if 1 in own:
                found[draft] = own
        return found

    def _probed(self, drafts: list[Draft], where: Filter) -> list[Draft]:
        assert where.among is not None
        probe = Probe(self._files, where.among, self.indexed_as)
        if where.tags is None and where.versions is None:  # these narrow a search down by themselves
            self.looked_up |= dict.fromkeys(probe.columns)
            self.unindexed.update(draft for draft in drafts if set(probe.columns) - draft.part.indexed.keys())
        return [draft for draft in drafts if where.among and probe.may_be_in(draft.part)]

    def _serials(self, where: Filter) -> dict[str, int] | None:
        """The loads whose rows are meant, by tag. None for all."""
        if where.tags is not None:
            loads = self._book.with_tags(where.tags)
            if where.sources is not None:
                loads = [load for load in loads if load.record.source in where.sources]
            return {load.record.tag: load.serial for load in loads}
        if where.sources is None:
            return None
        if self._book.are_all_of(where.sources) and ("" in where.sources or not self.is_adopted):
            return None
        serials = {load.record.tag: load.serial for load in self._book.of_sources(where.sources)}
        return {**serials, "": 0} if "" in where.sources else serials


def _may_hold(part: Part, serials: Mapping[str, int] | None, versions: tuple[int, int] | None) -> bool:
    if versions and part.versions and (part.versions[1] < versions[0] or versions[1] < part.versions[0]):
        return False
    if serials is None:
        return True
    if part.tag is not None:
        return part.tag in serials
    return any(serial <= part.last_load for serial in serials.values())


def _tagged(draft: Draft, serials: Mapping[str, int]) -> Mask:
    if draft.part.tag is not None:
        return b"\1" * len(draft.rows)
    tags = pa.array(list(serials), pa.string())
    return b"".join(to_mask(pc.is_in(batch[TAG].fill_null(""), tags)) for batch in draft.rows.read({TAG: pa.string()}))
