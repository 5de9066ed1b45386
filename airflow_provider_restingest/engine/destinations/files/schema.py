"""The columns of a table's files, and how they grow from load to load."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from ...load.rowset import ArrowTypes, RowSet, Schema
from ...tables.column_types import NULL, ColumnType
from ...tables.columns import ColumnId, field_id, name_columns, path_of
from ...tables.staging import MAX_COLUMNS, too_many_columns
from .manifest import FileColumn, Style

# DuckDB cannot read a Parquet file with no columns. This one is not recorded, so it goes when real ones come.
_STAND_IN = FileColumn("value", NULL)


class FileSchema:
    """What every file of a table looks like."""

    def __init__(self, columns: Sequence[FileColumn], style: Style) -> None:
        self._columns = columns
        columns = columns or [_STAND_IN]
        if style.sort_columns:
            columns = sorted(columns, key=lambda column: column.name)
        self.style = style
        self.kinds = [column.type.kind for column in columns]
        self.arrow = pa.schema([(column.name, self._held_as(column.type)) for column in columns])
        self.types: ArrowTypes = dict(zip(map(id_of, columns), self.arrow.types, strict=True))

    def writes_like(self, columns: Sequence[FileColumn], style: Style) -> bool:
        other = self if (columns, style) == (self._columns, self.style) else FileSchema(columns, style)
        return (self.style, self.kinds, self.arrow) == (other.style, other.kinds, other.arrow)

    def batches(self, rows: RowSet) -> Iterator[pa.RecordBatch]:
        """The rows as a file holds them."""
        for batch in rows.read(self.types):
            yield batch.rename_columns(self.arrow.names)

    def _held_as(self, kind: ColumnType) -> pa.DataType:
        keeps_spelling = self.style.format != "parquet" and kind.kind in ("float", "decimal")
        return pa.string() if keeps_spelling else kind.arrow


def id_of(column: FileColumn) -> ColumnId:
    """No staged column's id starts with "?", so an adopted column that no load has brought is null in new rows."""
    return column.id or f"?{column.name}"


def grow(known: Sequence[FileColumn], brought: Schema, separator: str) -> list[FileColumn]:
    """The known columns, in their places and under their names, widened and followed by the new ones."""

    if not brought:
        return list(known)

    def spell(name: str, suffix: str) -> str:
        return (name.replace(".", separator) or "_") + suffix

    names = {column.id: column.name for column in known if column.id}
    if brought.keys() <= names.keys():
        return widen_by_name(known, [FileColumn(names[column], kind, column) for column, kind in brought.items()])
    paths = [path_of(column) for column in names]
    objects = {field_id(path[:end]) for path in paths for end in range(1, len(path))}
    # An object that is null throughout this load is its known columns, not a new one.
    brought = {
        column: kind for column, kind in brought.items() if column in names or kind != NULL or column not in objects
    }
    # An adopted column goes to the field of just its name. Spark and Hive ignore case, so a new name differs in more.
    taken = {column.name for column in known}
    names = {column: name for column, name in name_columns(brought, names, spell=spell).items() if name in taken}
    names = name_columns(brought, names, spell=spell, fold=str.lower, reserved=taken)
    return widen_by_name(known, [FileColumn(names[column], kind, column) for column, kind in brought.items()])


def widen_by_name(known: Sequence[FileColumn], brought: Iterable[FileColumn]) -> list[FileColumn]:
    columns = {column.name: column for column in known}
    for column in brought:
        before = columns.get(column.name, column)
        columns[column.name] = FileColumn(column.name, before.type.widen(column.type), before.id or column.id)
    if len(columns) > MAX_COLUMNS:
        raise too_many_columns([path_of(column.id) if column.id else (name,) for name, column in columns.items()])
    return list(columns.values())
