"""Small tools for rows that pass by in batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import pyarrow as pa

from ...common.errors import LoadError
from ...common.temp_files import SpillFile
from ...load.rowset import ArrowTypes, Batches, RowSet
from ...tables.column_types import widen_stored

_BLANK_ROWS = 16_384


class Cursor:
    """Hands out the rows of some batches in runs of any length."""

    def __init__(self, batches: Batches) -> None:
        self._batches: Iterator[pa.RecordBatch] = filter(None, batches)
        self._rest: pa.RecordBatch | None = None

    def peek(self) -> pa.RecordBatch:
        self._rest = self._rest or next(self._batches)
        return self._rest

    def run(self, count: int) -> Iterator[pa.RecordBatch]:
        while count:
            batch = self.peek()
            taken, self._rest = batch.slice(0, count), batch.slice(min(count, batch.num_rows))
            count -= taken.num_rows
            yield taken

    def last_run(self, count: int) -> Iterator[pa.RecordBatch]:
        """Like `run`, and then it lets go of the source, which frees what that holds."""
        yield from self.run(count)
        self._batches, self._rest = iter(()), None

    def take(self, count: int) -> dict[str, pa.Array]:
        """The columns of the next rows, of which there must be some."""
        batches = list(self.run(count))
        return arrays_of(batches[0] if len(batches) == 1 else pa.concat_batches(batches))


class Spill:
    """Any number of sets of rows in one temporary file."""

    def __init__(self) -> None:
        self._file = SpillFile("keep updated values", LoadError)

    def add(self, batches: Batches) -> RowSet:
        places, count, schema = [], 0, None
        for batch in batches:
            content, schema = batch.serialize(), batch.schema
            places.append((self._file.append(content), content.size))
            count += batch.num_rows

        def read(types: ArrowTypes) -> Batches:
            for place in places:
                batch = pa.ipc.read_record_batch(pa.py_buffer(self._file.read(*place)), schema)
                yield as_batch(arrays_of(batch), types, batch.num_rows)

        return RowSet({}, count, read)


def arrays_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def bytes_of(batch: pa.RecordBatch) -> int:
    """About its `nbytes`, which takes ten times as long."""
    size: int = pa.ipc.get_record_batch_size(batch)
    return size


def copied(batch: pa.RecordBatch, columns: Iterable[str]) -> pa.RecordBatch:
    """These columns, to be kept for a while. As they are, they would keep the memory of all the others too."""
    return pa.concat_batches([batch.select(list(columns))])


def as_batch(arrays: Mapping[str, pa.Array], types: ArrowTypes, rows: int) -> pa.RecordBatch:
    """These columns, from arrays that may be fewer or narrower."""
    columns = [
        widen_stored(arrays[name], kind) if name in arrays else pa.nulls(rows, kind) for name, kind in types.items()
    ]
    return pa.record_batch(columns, list(types))


def blank(rows: int) -> Batches:
    """So many rows, with no column of use."""
    batches: Batches = pa.table({"": pa.nulls(rows)}).to_batches(_BLANK_ROWS)
    return batches


def concatenated(sets: Sequence[RowSet]) -> RowSet:
    return RowSet({}, sum(map(len, sets)), lambda types: chain.from_iterable(rows.read(types) for rows in sets))
