"""Where a part keeps its hidden columns: in a side file, or for a few rows in the manifest.

A side file costs a small load as much as its data file does: a wait for the disk, or a request to an object store.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...load.rowset import ArrowTypes
from ...load.store import HIDDEN_TYPES, TAG
from ...tables.columns import VERSION, ColumnId
from .batches import copied
from .manifest import Part
from .side_files import SideFiles
from .writers.parquet import RowGroups

MOST_CELLS = 500
"""A part with more hidden values gets a side file."""
MOST_PARTS = 24
"""So do all further parts once so many have their values in the manifest, which each run reads and writes."""


class HiddenWriter:
    """Takes a part's hidden columns as its rows pass by, and gathers what the manifest is to say of them."""

    def __init__(self, part: Part, types: ArrowTypes, name: str | None = None, groups: RowGroups | None = None) -> None:
        self._part, self._types, self._name, self._groups = part, types, name, groups
        self._values: dict[ColumnId, list[object]] = (
            {} if groups else {column: [] for column in kept_by_row(part, types)}
        )
        self._tags: set[str | None] = set()
        self._ends: list[int] = []
        self._versioned = 0

    def add(self, batch: pa.RecordBatch) -> None:
        if self._groups:
            self._groups.add(copied(batch, self._types))
        for column, values in self._values.items():
            values += batch[column].to_pylist()
        if TAG in self._types and self._part.tag is None and len(self._tags) < 2:
            self._tags.update(pc.unique(batch[TAG]).to_pylist())
        if VERSION in self._types and not batch[VERSION].null_count:
            self._ends += pc.min_max(batch[VERSION]).as_py().values()
            self._versioned += batch.num_rows

    def described(self, part: Part) -> Part:
        tag = (next(iter(self._tags)) or "") if len(self._tags) == 1 else part.tag
        # Version 1 kept no VERSION for each row, so where one is null, what was known of the part has to do.
        versions = (min(self._ends), max(self._ends)) if self._versioned == part.rows else part.versions
        values = {column: msgspec.Raw(msgspec.json.encode(values)) for column, values in self._values.items()}
        return replace(part, hidden=self._name, hidden_values=values, fingerprints=None, tag=tag, versions=versions)


@contextmanager
def new_hidden(files: SideFiles, part: Part, types: ArrowTypes, parts_in_manifest: int) -> Iterator[HiddenWriter]:
    """`parts_in_manifest` is the number of parts that have their values there already."""
    is_small = part.rows * len(kept_by_row(part, types)) <= MOST_CELLS
    if not types or (is_small and parts_in_manifest < MOST_PARTS):
        yield HiddenWriter(part, types)
        return
    with files.new_rows("hidden", pa.schema(types)) as (name, groups):
        yield HiddenWriter(part, types, name, groups)


def hidden_values(part: Part, columns: Collection[ColumnId]) -> dict[ColumnId, pa.Array]:
    """Those of these columns that the manifest holds."""
    return {
        column: pa.array(msgspec.json.decode(values), HIDDEN_TYPES[column].arrow)
        for column, values in part.hidden_values.items()
        if column in columns
    }


def kept_by_row(part: Part, types: ArrowTypes) -> list[ColumnId]:
    """All these hidden columns, but for a TAG that the part's `tag` gives."""
    return [column for column in types if column != TAG or part.tag is None]
