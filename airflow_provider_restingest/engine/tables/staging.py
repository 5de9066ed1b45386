"""Rows on their way to a destination, spilled to a temporary file so that memory stays flat."""

import struct
from collections.abc import Collection, Container, Iterator, Mapping
from operator import attrgetter
from typing import IO

import msgspec
import pyarrow as pa

from ..common.errors import DataError, LoadError
from ..common.garbage import release_memory
from ..common.temp_files import ALIGNMENT, SpillFile
from .column_types import NULL, ColumnType, cast_exactly
from .columns import HIDDEN, ColumnId, field_id, path_of

MAX_COLUMNS = 4000
FORMAT_VERSION = 1
_FRAME = struct.Struct("<BIQ")  # format version, bytes of the description, bytes of the Arrow stream
_END_OF_STREAM = struct.pack("<ii", -1, 0)
_SEARCHED_BYTES = 1 << 20
_BATCH_CELLS = 2_000_000
_MANY_COLUMNS = 1000
_split_description = msgspec.json.Decoder(tuple[int, msgspec.Raw]).decode
_TYPE_FIELDS = attrgetter("kind", "whole_digits", "scale", "fits_float", "xml_shapes")

Chunk = tuple[pa.Array, ColumnType]
"""Part of a column. Numbers that are not all int64 are held as their text until the column's type is known."""


class StagedTable:
    """The rows of one table, as a series of frames. A frame is one Arrow batch, with its own columns and types."""

    def __init__(self) -> None:
        self.rows = 0
        self._types: dict[ColumnId, ColumnType] = {}
        self._columns: dict[ColumnId, ColumnType] | None = None
        self._file = SpillFile("stage rows", LoadError)

    @property
    def size(self) -> int:
        return self._file.size

    @property
    def columns(self) -> dict[ColumnId, ColumnType]:
        """The columns in first-seen order, without the hidden ones."""
        if self._columns is None:  # a load asks many times
            self._columns = self._visible_columns()
        return dict(self._columns)

    def _visible_columns(self) -> dict[ColumnId, ColumnType]:
        paths = [path_of(column) for column in self._types if column.startswith("[")]
        # A field that was null here and an object there is that object's columns, not one of its own.
        objects = {field_id(path[:end]) for path in paths for end in range(1, len(path))}
        columns = {
            column: kind
            for column, kind in self._types.items()
            if column not in HIDDEN and not (kind == NULL and column in objects)
        }
        return columns or ({field_id(("value",)): NULL} if self.rows else {})

    def has(self, column: ColumnId) -> bool:
        return column in self._types

    def append(self, chunks: Mapping[ColumnId, Chunk], rows: int) -> None:
        filled = {column: array for column, (array, _) in chunks.items() if array.null_count < rows}
        types = {column: _TYPE_FIELDS(kind) for column, (_, kind) in chunks.items()}
        stream: list[bytes | pa.Buffer] = []
        if filled:
            batch = pa.RecordBatch.from_arrays(list(filled.values()), names=list(filled))
            stream = [batch.schema.serialize(), batch.serialize(), _END_OF_STREAM]
        description = msgspec.json.encode([rows, types])
        padding = b" " * (-(_FRAME.size + len(description)) % ALIGNMENT)
        self._write(description + padding, stream, rows, {each: kind for each, (_, kind) in chunks.items()})
        if len(chunks) > _MANY_COLUMNS:  # their small buffers leave tens of megabytes behind
            release_memory(sum(map(len, stream)))

    def batches(self, schema: Mapping[ColumnId, pa.DataType]) -> Iterator[pa.RecordBatch]:
        """The rows in order, as these columns cast to these types. A column that was never seen is all null.

        A type is the column's own, a wider one, or `pa.string()`, which spells numbers as the API did.
        """
        target = pa.schema(list(schema.items()))
        most_rows = max(1, _BATCH_CELLS // max(1, len(schema)))
        for rows, _, arrays in self._frames(schema):
            for start in range(0, rows, most_rows):
                length = min(most_rows, rows - start)
                columns = []
                for column, kind in schema.items():
                    if (array := arrays.get(column)) is None:
                        columns.append(pa.nulls(length, kind))
                    else:
                        columns.append(cast_exactly(array if length == rows else array.slice(start, length), kind))
                yield pa.RecordBatch.from_arrays(columns, schema=target)

    def chunks(self) -> Iterator[tuple[dict[ColumnId, Chunk], int]]:
        """Each frame as `append` was given it."""
        for rows, written_types, arrays in self._frames(self._types):
            types = msgspec.json.decode(written_types)
            chunks = {
                column: (arrays.get(column, pa.nulls(rows)), ColumnType(*fields)) for column, fields in types.items()
            }
            yield chunks, rows

    def holds(self, texts: Collection[bytes]) -> bool:
        """False if no value has any of the texts in it. It searches the file's bytes, which is quick."""
        if not texts:
            return False
        overlap = max(map(len, texts))
        for position in range(0, self.size, _SEARCHED_BYTES):
            block = self._file.read(position, _SEARCHED_BYTES + overlap)
            if any(text in block for text in texts):
                return True
        return False

    def export(self, start: int = 0) -> IO[bytes]:
        """The frames from the byte `start` (an earlier `size`) on, to be read at once and given to `absorb`."""
        return self._file.stream(start)

    def absorb(self, frames: IO[bytes], length: int | None = None) -> None:
        """Append what another table exported: all of it, or its first `length` bytes."""
        end = None if length is None else self.size + length
        while self.size != end and (header := frames.read(_FRAME.size)):
            if len(header) < _FRAME.size or header[0] != FORMAT_VERSION:
                raise LoadError("the staged rows are damaged or from a newer release. Clear the task that staged them")
            _, described, streamed = _FRAME.unpack(header)
            description, stream = frames.read(described), frames.read(streamed)
            if len(description) + len(stream) < described + streamed:
                raise LoadError("the staged rows are cut short. Clear the task that staged them")
            rows, types = msgspec.json.decode(description)
            self._write(description, [stream], rows, {column: ColumnType(*fields) for column, fields in types.items()})

    def _write(
        self, description: bytes, stream: list[bytes | pa.Buffer], rows: int, types: Mapping[ColumnId, ColumnType]
    ) -> None:
        self._columns = None
        for column, kind in types.items():
            self._types[column] = self._types.get(column, NULL).widen(kind)
        if len(self._types) > MAX_COLUMNS + len(HIDDEN):
            raise too_many_columns([path_of(column) for column in self._types])
        self._file.append(_FRAME.pack(FORMAT_VERSION, len(description), sum(map(len, stream))), description, *stream)
        self.rows += rows

    def _frames(self, wanted: Container[ColumnId]) -> Iterator[tuple[int, msgspec.Raw, dict[ColumnId, pa.Array]]]:
        """The number of rows, the JSON of each column's type, and the wanted arrays that are not all null."""
        position = 0
        while position < self.size:
            _, described, streamed = _FRAME.unpack(self._file.read(position, _FRAME.size))
            position += _FRAME.size
            rows, types = _split_description(self._file.read(position, described))
            stream = self._file.view(position + described, streamed)
            position += described + streamed
            arrays = {}
            if stream:
                batch = pa.ipc.open_stream(stream).read_next_batch()
                arrays = {name: batch.column(index) for index, name in enumerate(batch.schema.names) if name in wanted}
                if 2 * sum(array.get_total_buffer_size() for array in arrays.values()) < streamed:
                    # Copied, as whoever keeps a few keys would otherwise keep the whole frame.
                    arrays = {name: pa.concat_arrays([array]) for name, array in arrays.items()}
            yield rows, types, arrays


def too_many_columns(paths: list[tuple[str, ...]]) -> DataError:
    """The error for a table past MAX_COLUMNS. It names the object with the most keys, which is the likely cause."""
    keys: dict[tuple[str, ...], set[str]] = {}
    for path in paths:
        for end in range(len(path)):
            keys.setdefault(path[:end], set()).add(path[end])
    widest = ".".join(max(keys, key=lambda path: len(keys[path])))
    fix = (
        f"The keys of {widest!r} look like data: keep it in one column with keep_json=[{widest!r}]"
        if widest
        else "If the keys are data, make a row of each with records='$.*', or use `columns` or keep_json"
    )
    return DataError(f"the rows have more than {MAX_COLUMNS:,} columns. {fix}")
