"""Parquet, written and read a row group at a time."""

import io
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO, Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from ....common.garbage import release_pool

ROW_GROUP_BYTES = 6 * 2**20
_SIDE_GROUP_BYTES = 2**20
_ROW_GROUP_ROWS = 2**20
_ARRAY_OVERHEAD_BYTES = 512
# A column of mostly distinct values gains nothing from a dictionary, and this gives up on one early.
_DICTIONARY_BYTES = 2**16
# In a row group of fewer rows, dictionaries cost time and save no space.
_FEWEST_DICTIONARY_ROWS = 1000
# Arrow's allocator sets megabytes aside for each size of buffer above this, and larger pages are hardly more compact.
_PAGE_BYTES = 2**15
_MOST_WRITE_BYTES = 2**20
_READ_CELLS = 100_000


class _Encoded(io.RawIOBase):
    """Holds what one thread writes until another moves it to the file."""

    def __init__(self) -> None:
        self._parts: deque[bytes] = deque()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def move_to(self, file: IO[bytes]) -> None:
        while self._parts:
            file.write(self._parts.popleft())


class RowGroups:
    """Gathers batches, however small, into row groups of a size that reads well and bounds the memory.

    A thread encodes one group while the caller writes the one before it, and gathers the next. But each thread that
    uses Arrow holds on to some 15 MB, so a file that `is_beside` another, and is written in the same pass, gets no
    thread and smaller groups.
    """

    def __init__(self, file: IO[bytes], schema: pa.Schema, *, is_beside: bool = False, **options: Any) -> None:
        self._file, self._schema, self._is_beside, self._options = file, schema, is_beside, options
        self._group_bytes = _SIDE_GROUP_BYTES if is_beside else ROW_GROUP_BYTES
        self._closing, self._encoded = ExitStack(), _Encoded()
        self._writer: pq.ParquetWriter | None = None
        self._encoder = ThreadPoolExecutor(1, "restingest-parquet")
        self._encoding: Future[None] | None = None
        self._gathered: list[pa.RecordBatch] = []
        self._loose: list[pa.RecordBatch] = []
        self._bytes = self._rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._closing, self._encoder:
            if failure is None:
                self._write(self._take_group())
        if failure is None:
            self._encoded.move_to(self._file)

    def add(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns the batch, so that another writer can have it too."""
        self._loose.append(batch)
        self._bytes += batch.get_total_buffer_size()
        self._rows += batch.num_rows
        if self._bytes >= self._group_bytes or self._rows >= _ROW_GROUP_ROWS:
            if self._is_beside:
                self._write(self._take_group())
            else:
                self._encoding = self._encoder.submit(self._write_and_release, self._take_group())
                release_pool()
            self._encoded.move_to(self._file)
        elif len(self._loose) * batch.num_columns * _ARRAY_OVERHEAD_BYTES >= ROW_GROUP_BYTES // 4:
            # Tiny arrays cost more memory than their values do.
            self._gathered.append(pa.concat_batches(self._loose))
            self._loose = []
        return batch

    def _take_group(self) -> pa.Table:
        """The rows gathered so far, once the group before them is written."""
        if self._encoding:
            self._encoding.result()
        group = pa.Table.from_batches(self._gathered + self._loose, self._schema)
        self._gathered, self._loose, self._bytes, self._rows = [], [], 0, 0
        return group

    def _write_and_release(self, group: pa.Table) -> None:
        self._write(group)
        release_pool()

    def _write(self, group: pa.Table) -> None:
        if self._writer is None:
            # Arrow writes each page and header alone, and every write to a Python file waits for the GIL.
            buffer_bytes = min(_MOST_WRITE_BYTES, _PAGE_BYTES + group.get_total_buffer_size())
            buffer = pa.BufferedOutputStream(pa.PythonFile(self._encoded, "w"), buffer_bytes)
            writer = pq.ParquetWriter(
                self._closing.enter_context(buffer),
                self._schema,
                data_page_size=_PAGE_BYTES,
                use_dictionary=group.num_rows >= _FEWEST_DICTIONARY_ROWS,
                dictionary_pagesize_limit=_DICTIONARY_BYTES,
                store_schema=False,  # Parquet's own types say it all, and Arrow's schema would repeat each name
                **self._options,
            )
            self._writer = self._closing.enter_context(writer)
        if group:
            self._writer.write_table(group, group.num_rows)


def write(file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with RowGroups(file, schema) as groups:
        for batch in batches:
            groups.add(batch)


def read(
    file: IO[bytes], expected_rows: int | None = None, columns: Collection[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """The rows, in those of `columns` that the file has. With no rows, one empty batch gives the file's columns."""
    is_in_memory = isinstance(file, pa.BufferReader)
    source = pq.ParquetFile(file, pre_buffer=False, buffer_size=0 if is_in_memory else 2**16)
    rows = source.metadata.num_rows
    if expected_rows not in (None, rows):
        raise pa.ArrowInvalid(f"it has {rows:,} rows, not {expected_rows:,}")
    if not rows:
        yield pa.RecordBatch.from_pylist([], source.schema_arrow)
    in_file = source.schema_arrow.names
    names = [name for name in in_file if columns is None or name in columns]
    batch_size = max(1, _READ_CELLS // max(4, len(names)))
    chosen = None if names == in_file else names
    for group in range(source.num_row_groups):
        yield from source.iter_batches(batch_size, row_groups=[group], columns=chosen, use_threads=False)
