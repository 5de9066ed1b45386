"""The rows of a table's files, with their hidden columns, in the columns that the table is about to have."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from ...common.errors import LoadError
from ...load.rowset import ArrowTypes, Batches, RowSet
from ...load.store import HIDDEN_TYPES, TAG
from ...tables.columns import FINGERPRINT, ColumnId
from .batches import Cursor, arrays_of, as_batch, blank
from .folder import TableFolder
from .foreign import ForeignFile
from .hidden import hidden_values, kept_by_row
from .manifest import Manifest, Part
from .packs import Packs
from .schema import id_of
from .side_files import SideFiles
from .writers import parquet


class PartReader:
    def __init__(self, folder: TableFolder, files: SideFiles, packs: Packs, stored: Manifest) -> None:
        self._folder, self._files, self._packs, self._stored = folder, files, packs, stored
        self.names = {id_of(column): column.name for column in stored.columns}
        self.conversions: dict[ColumnId, Callable[[pa.Array], pa.Array]] = {}

    def rows(self, part: Part) -> RowSet:
        return RowSet({}, part.rows, partial(self._read, part))

    def foreign_rows(self, file: ForeignFile) -> RowSet:
        def read(types: ArrowTypes) -> Batches:
            return (as_batch(self._by_id(batch, types), types, batch.num_rows) for batch in file.batches() if batch)

        return RowSet({}, file.rows, read)

    def _read(self, part: Part, types: ArrowTypes) -> Iterator[pa.RecordBatch]:
        hidden = {column: kind for column, kind in types.items() if column in HIDDEN_TYPES}
        if len(hidden) == len(types):
            yield from self._read_hidden(part, hidden)
            return
        beside = Cursor(self._read_hidden(part, hidden))
        for batch in self._read_file(part, {self.names[column] for column in types if column in self.names}):
            arrays = self._by_id(batch, types)
            if hidden:
                arrays |= beside.take(batch.num_rows)
            yield as_batch(arrays, types, batch.num_rows)

    def _by_id(self, batch: pa.RecordBatch, types: ArrowTypes) -> dict[ColumnId, pa.Array]:
        stored = arrays_of(batch)
        arrays = {column: stored[self.names[column]] for column in types if self.names.get(column) in stored}
        for column in arrays.keys() & self.conversions.keys():
            arrays[column] = self.conversions[column](arrays[column])
        return arrays

    def _read_hidden(self, part: Part, types: ArrowTypes) -> Iterator[pa.RecordBatch]:
        in_file = kept_by_row(part, types)
        if part.hidden and in_file:
            batches: Batches = self._files.read_rows(part.hidden, in_file, part.rows)
        elif values := hidden_values(part, in_file):
            batches = [pa.record_batch(values)]
        elif part.fingerprints and FINGERPRINT in types:
            batches = self._packs.read(part.fingerprints)
        else:
            batches = blank(part.rows)
        for batch in batches:
            arrays = arrays_of(batch)
            if part.tag and TAG in types:
                arrays[TAG] = pa.repeat(part.tag, batch.num_rows)
            yield as_batch(arrays, types, batch.num_rows)

    def _read_file(self, part: Part, names: set[str]) -> Iterator[pa.RecordBatch]:
        folder = self._folder
        in_folder = f"{folder.name}/{self._stored.file_name(part.number)}"
        path = f"{folder.copies}/{part.copy}" if part.copy else in_folder
        try:
            with self._files.open_path(path) as file:
                yield from parquet.read(file, part.rows, names)
        except (FileNotFoundError, pa.ArrowInvalid) as error:
            raise LoadError(
                f"{folder.volume.url}/{path} is not as it was written ({error}). Restore it, or delete "
                f"{folder.volume.url}/{in_folder} and run its loads again"
            ) from None
