"""Reading files that someone else wrote. They are about to be replaced, so what would not stay as it is, is refused."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from datetime import time, timedelta
from typing import IO, Any
from zipfile import BadZipFile

import pyarrow as pa

from ...common.errors import DataError, LoadError
from ...common.json_values import Number, decode
from ...common.runs import batched
from ...tables.column_types import NULL, TEXT, ColumnType, largest_magnitude
from ...tables.inference import to_chunk
from ...tables.staging import Chunk
from ..adoption import ANY_FLOAT
from .manifest import FileColumn, Style
from .schema import widen_by_name
from .volume import Volume
from .writers import parquet
from .writers.text import DELIMITERS, unescape_formulas

Chunks = dict[str, Chunk]
"""Some rows, by column name."""

_ROWS_AT_ONCE = 2000
_CSV_BLOCK_BYTES = 4 * 2**20


class ForeignFile:
    """A file to adopt. It is read twice: for its columns now, and for its rows once the table's columns are settled."""

    def __init__(self, volume: Volume, name: str, style: Style) -> None:
        self._volume, self._name, self.rows = volume, name, 0
        self._is_escaped = style.escape_formulas and style.format in DELIMITERS
        self.columns: list[FileColumn] = []
        try:
            for chunks in self._chunks():
                self.columns = widen_by_name(self.columns, (FileColumn(n, kind) for n, (_, kind) in chunks.items()))
                self.rows += _as_batch(chunks).num_rows
        except DataError as error:
            raise LoadError(f"cannot adopt {volume.url}/{name}: {error}. Convert the file, or move it away") from None

    def batches(self) -> Iterator[pa.RecordBatch]:
        return map(_as_batch, self._chunks())

    def _chunks(self) -> Iterator[Chunks]:
        """`'=1` is what the rewrite makes of `=1`, so that is its value, and the key that it has to match."""
        chunks = _read(self._volume, self._name)
        return map(_unescaped, chunks) if self._is_escaped else chunks


def has_rows(volume: Volume, name: str) -> bool:
    """Whether there is more in a file than a header. One that cannot be read may hold anything."""
    try:
        return any(_as_batch(chunks).num_rows for chunks in _read(volume, name))
    except FileNotFoundError:
        return False
    except DataError:
        with volume.open(name) as file:
            return bool(file.read(1))


def _read(volume: Volume, name: str) -> Iterator[Chunks]:
    format = name.rpartition(".")[2].lower()
    with volume.open(name) as file:
        try:
            if format in DELIMITERS:
                yield from _delimited(file, DELIMITERS[format])
            else:
                yield from {"parquet": _parquet, "jsonl": _json_lines, "xlsx": _workbook}[format](file)
        except (ValueError, csv.Error, BadZipFile) as error:  # pyarrow's, msgspec's and Unicode errors are ValueErrors
            raise DataError(f"it is not a {format} table ({str(error).partition(':')[0]})") from None


def _as_batch(chunks: Chunks) -> pa.RecordBatch:
    return pa.record_batch({name: array for name, (array, _) in chunks.items()})


def _unescaped(chunks: Chunks) -> Chunks:
    names = _checked(unescape_formulas(pa.array(list(chunks), pa.string())).to_pylist())
    cells = ((unescape_formulas(array) if kind == TEXT else array, kind) for array, kind in chunks.values())
    return dict(zip(names, cells, strict=True))


def _parquet(file: IO[bytes]) -> Iterator[Chunks]:
    for batch in parquet.read(file):
        names = _checked(batch.schema.names)
        yield dict(zip(names, map(_typed_chunk, names, batch.columns), strict=True))


def _delimited(file: IO[bytes], delimiter: str) -> Iterator[Chunks]:
    import pyarrow.csv

    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    names = _checked(next(csv.reader(text, delimiter=delimiter, strict=True), []))
    text.detach().seek(0)
    if len(names) == 1 and (other := set(names[0]) & set(",;\t|")):
        raise DataError(f"its columns seem to be separated by {min(other)!r}, not {delimiter!r}")
    if not names:
        return
    yield {name: (pa.nulls(0), NULL) for name in names}
    batches = pyarrow.csv.open_csv(
        file,
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_CSV_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for batch in batches:
        yield {name: (array, TEXT) for name, array in zip(names, batch.columns, strict=True)}


def _json_lines(file: IO[bytes]) -> Iterator[Chunks]:
    for records in batched((decode(line) for line in file if line.strip()), _ROWS_AT_ONCE):
        if not all(isinstance(record, dict) and record for record in records):
            raise DataError("one of its lines is not an object with fields")
        names = dict.fromkeys(itertools.chain.from_iterable(records))
        yield {name: _plain_chunk(name, [record.get(name) for record in records]) for name in names}


def _workbook(file: IO[bytes]) -> Iterator[Chunks]:
    from openpyxl import load_workbook

    book = load_workbook(file, read_only=True)
    if len(book.sheetnames) > 1:
        raise DataError("it has more than one sheet")
    sheet: Any = book.worksheets[0]
    sheet.reset_dimensions()
    rows = filter(None, map(_cell_values, sheet.iter_rows()))
    names = _checked(next(rows, []))
    yield {name: (pa.nulls(0), NULL) for name in names}
    for run in batched(rows, _ROWS_AT_ONCE):
        if max(map(len, run)) > len(names):
            raise DataError("a row has more cells than the first, which should name the columns")
        padded = (row + [None] * (len(names) - len(row)) for row in run)
        yield dict(zip(names, map(_plain_chunk, names, zip(*padded, strict=True)), strict=True))


def _cell_values(cells: Sequence[Any]) -> list[Any]:
    if any(cell.data_type == "f" for cell in cells):
        raise DataError("it holds formulas")
    values = [Number(repr(cell.value)) if isinstance(cell.value, float) else cell.value for cell in cells]
    while values and values[-1] is None:
        values.pop()
    return values


def _checked(names: list[Any]) -> list[str]:
    if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
        raise DataError("its columns do not each have a name of their own")
    return names


def _plain_chunk(name: str, values: Sequence[Any]) -> Chunk:
    if odd := set(map(type, values)) & {dict, list, time, timedelta}:
        raise _would_change(name, odd.pop().__name__)
    return to_chunk(list(values))


def _typed_chunk(name: str, array: pa.Array) -> Chunk:
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    kind = type_of(array)
    if kind is None:
        raise _would_change(name, str(array.type))
    try:
        return array.cast(kind.arrow), kind
    except pa.ArrowInvalid:
        raise _would_change(name, str(array.type)) from None


def type_of(array: pa.Array) -> ColumnType | None:
    kind = array.type
    if pa.types.is_integer(kind):
        return ColumnType.of_integers(largest_magnitude(array))
    if pa.types.is_decimal128(kind):
        return ColumnType("decimal", kind.precision - kind.scale, kind.scale, fits_float=False)
    if pa.types.is_timestamp(kind):
        return ColumnType("timestamp") if kind.tz else None
    return {
        pa.null(): NULL,
        pa.bool_(): ColumnType("bool"),
        pa.date32(): ColumnType("date"),
        **dict.fromkeys([pa.float32(), pa.float64()], ANY_FLOAT),
        **dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], TEXT),
    }.get(kind)


def _would_change(name: str, kind: str) -> DataError:
    return DataError(f"its column {name!r} holds {kind} values, which would not stay as they are")
