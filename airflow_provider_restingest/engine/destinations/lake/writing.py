"""Drafts to data files, which no reader sees until the commit names them."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import LoadError, RestIngestError
from ...common.garbage import release_memory
from ...load.rowset import Batches
from ...tables.columns import ColumnId
from ..files.batches import Cursor
from ..files.draft import Draft
from ..files.index import new_index
from ..files.side_files import SideFiles
from ..files.sizes import file_rows
from ..files.writers.parquet import RowGroups
from .columns import Layout
from .formats import DataFile, Transaction, new_file_name
from .manifest import LakePart
from .survey import Contents


class FileWriter:
    def __init__(self, transaction: Transaction, layout: Layout, side_files: SideFiles, place: str) -> None:
        self._transaction, self._layout, self._side_files, self._place = transaction, layout, side_files, place
        self._paths: list[str] = []
        self.added: list[DataFile] = []

    def write(self, draft: Draft, indexed: Sequence[ColumnId]) -> list[LakePart]:
        cursor, count = Cursor(draft.rows.read(self._layout.types)), len(draft.rows)
        sample = cursor.peek()
        counts = file_rows(count, sample.nbytes / sample.num_rows * count, "parquet")
        return [self._write_file(cursor.run(rows), rows, draft.part.last_load, indexed) for rows in counts]

    def _write_file(self, batches: Batches, rows: int, last_load: int, indexed: Sequence[ColumnId]) -> LakePart:
        transaction, contents = self._transaction, Contents()
        footers: list[pq.FileMetaData] = []
        path = transaction.path_for(new_file_name())
        self._paths.append(path)
        types = {column: self._layout.types[column] for column in indexed}
        with new_index(self._side_files, types, rows) as index, transaction.create(path) as file:
            # Iceberg asks for short decimals as integers, and Spark writes them so for Delta too.
            schema = transaction.file_schema
            with RowGroups(file, schema, metadata_collector=footers, store_decimal_as_integer=True) as groups:
                for batch in batches:
                    index.add(batch)
                    contents.add(batch)
                    groups.add(self._as_stored(batch))
            size = file.tell()
        release_memory(size)
        self.added.append(DataFile(path, rows, size, transaction.entry(path, size, footers[0])))
        return index.described(contents.as_part(path, last_load))

    def _as_stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema, arrays = self._transaction.file_schema, batch.columns
        for position, field in enumerate(schema):
            if not field.nullable and arrays[position].null_count:
                raise LoadError(
                    f"column {field.name!r} of {self._place} takes no nulls, and a row has no value for it. "
                    "Let the column take nulls, or fill it with `constants`"
                )
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def index(self, draft: Draft, part: LakePart, indexed: Sequence[ColumnId]) -> LakePart:
        """Index a file that stays as it is."""
        types = {column: self._layout.types[column] for column in indexed}
        with new_index(self._side_files, types, part.rows) as index:
            for batch in draft.rows.read(types):
                index.add(batch)
        return index.described(part)

    def discard(self) -> None:
        """What is left after a failure here goes when the table's owner next removes orphaned files."""
        with suppress(OSError, RestIngestError):
            while self._paths:
                self._transaction.discard(self._paths.pop())
