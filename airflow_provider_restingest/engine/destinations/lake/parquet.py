"""Reads data files, whoever wrote them, and the statistics of new ones."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

_READ_CELLS = 100_000
_READ_BYTES = 3 * 2**20


def open_file(file: IO[bytes], *, is_remote: bool) -> pq.ParquetFile:
    """From an object store, the wanted columns of a row group come in a few requests. A disk needs less memory."""
    buffer_size = 0 if is_remote else 2**16
    # Spark's old timestamps would overflow as nanoseconds.
    return pq.ParquetFile(file, pre_buffer=is_remote, buffer_size=buffer_size, coerce_int96_timestamp_unit="us")


def read(source: pq.ParquetFile, fields: dict[str, pa.Field]) -> Iterator[pa.RecordBatch]:
    """`fields` has, by the name of a column in the file, the table's column that it is."""
    for group in range(source.num_row_groups):
        about = source.metadata.row_group(group)
        fitting = _READ_BYTES * about.num_rows // max(1, about.total_byte_size)
        size = max(1, min(_READ_CELLS // max(4, len(fields)), fitting))
        for batch in source.iter_batches(size, row_groups=[group], columns=list(fields), use_threads=False):
            for name, field in fields.items():
                position = batch.schema.get_field_index(name)
                if not batch.schema.field(position).equals(field):
                    batch = batch.set_column(position, field, batch[position].cast(field.type))
            yield batch


def column_statistics(footer: pq.FileMetaData, position: int) -> tuple[int | None, tuple[Any, Any] | None]:
    """The number of nulls in a column, and its least and greatest value. Either is None if it is not known."""
    groups = [footer.row_group(group).column(position).statistics for group in range(footer.num_row_groups)]
    if not all(each and each.has_null_count for each in groups):
        return None, None
    nulls, filled = sum(each.null_count for each in groups), [each for each in groups if each.num_values]
    if not filled or not all(each.has_min_max for each in filled):  # Parquet leaves out very long ones
        return nulls, None
    return nulls, (min(each.min_raw for each in filled), max(each.max_raw for each in filled))
