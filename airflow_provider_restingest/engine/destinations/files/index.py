"""Tells which parts cannot hold the rows that a load seeks, without opening their files.

The manifest has the least and greatest value of each indexed column, which is enough for keys that grow. For random
keys, a larger part also has an index file, with a number for each row's value: an integer itself, or a text's CRC-32.
"""

import functools
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ...load.rowset import ArrowTypes, RowSet, Schema
from ...tables.columns import ColumnId
from .batches import copied
from .manifest import Bounds, Part
from .side_files import SideFiles
from .writers.parquet import RowGroups

SomePart = TypeVar("SomePart", bound=Part)

LEAST_ROWS = 5000
"""A smaller part is read as quickly as its index would be."""
INDEXED_KINDS = ("int", "string")
_LONGEST_BOUND = 64


class Probe:
    """The values that are sought, in those of their columns that an index can answer for."""

    def __init__(self, files: SideFiles, sought: RowSet, stored: Schema) -> None:
        self._files, self._sought = files, sought
        self.columns = [column for column, kind in sought.schema.items() if kind.kind in INDEXED_KINDS]
        self._usable = {
            column: sought.schema[column]
            for column in self.columns
            if column in stored and stored[column].kind == sought.schema[column].kind
        }

    def may_be_in(self, part: Part) -> bool:
        columns = [column for column in self._values if column in part.indexed]
        for column in columns:
            if (bounds := part.indexed[column]) and not self._any_within(column, bounds):
                return False
        if not columns or not part.index:
            return True
        for batch in self._files.read_rows(part.index, columns, part.rows):
            found = (pc.is_in(batch[column], self._numbers[column]) for column in columns)
            if functools.reduce(pc.and_, found).true_count:
                return True
        return False

    def _any_within(self, column: ColumnId, bounds: Bounds) -> bool:
        least, greatest = self._bounds[column]
        if greatest < bounds[0] or least > bounds[1]:  # type: ignore[operator]
            return False
        values = self._values[column]
        return bool(pc.and_(pc.greater_equal(values, bounds[0]), pc.less_equal(values, bounds[1])).true_count)

    @functools.cached_property
    def _values(self) -> dict[ColumnId, pa.Array]:
        usable, sought = self._usable, self._sought
        if not (usable and sought and sought.can_be_sought):  # more values would be found in most parts anyway
            return {}
        table = pa.Table.from_batches(sought.select(usable).batches())
        return {column: table[column].combine_chunks() for column in usable if not table[column].null_count}

    @functools.cached_property
    def _bounds(self) -> dict[ColumnId, Bounds]:
        return {column: tuple(pc.min_max(values).as_py().values()) for column, values in self._values.items()}

    @functools.cached_property
    def _numbers(self) -> dict[ColumnId, pa.Array]:
        return {column: _as_numbers(values) for column, values in self._values.items()}


class IndexWriter:
    def __init__(self, columns: Sequence[ColumnId], name: str | None = None, groups: RowGroups | None = None) -> None:
        self._name, self._groups = name, groups
        self._ends: dict[ColumnId, list[int | str]] = {column: [] for column in columns}

    def add(self, batch: pa.RecordBatch) -> None:
        for column, ends in self._ends.items():
            if batch[column].null_count < batch.num_rows:
                ends += pc.min_max(batch[column]).as_py().values()
                ends[:] = min(ends), max(ends)
        if self._groups:
            kept = copied(batch, self._ends)
            self._groups.add(pa.record_batch({column: _as_numbers(kept[column]) for column in self._ends}))

    def described(self, part: SomePart) -> SomePart:
        indexed: dict[ColumnId, Bounds | None] = dict.fromkeys(self._ends)
        for column, ends in self._ends.items():
            if ends and all(len(str(end)) <= _LONGEST_BOUND for end in ends):
                indexed[column] = ends[0], ends[1]
        return replace(part, indexed=indexed, index=self._name)


@contextmanager
def new_index(files: SideFiles, types: ArrowTypes, rows: int) -> Iterator[IndexWriter]:
    if not types or rows < LEAST_ROWS:
        yield IndexWriter(list(types))
        return
    schema = pa.schema({column: _as_numbers(pa.nulls(0, kind)).type for column, kind in types.items()})
    with files.new_rows("index", schema) as (name, groups):
        yield IndexWriter(list(types), name, groups)


def _as_numbers(values: pa.Array) -> pa.Array:
    if pa.types.is_integer(values.type):
        return values
    return pa.array(list(map(zlib.crc32, values.fill_null("").cast(pa.binary()).to_pylist())), pa.uint32())
