"""What a load needs of a database, and the standard SQL for the steps that most do alike."""

# ruff: noqa: B027 (most databases have nothing to do in the empty methods)

import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, count, takewhile
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa

from ....common.garbage import made_with_rare_collections
from ....http.pacing import backoff
from ....load.rowset import Batches
from ....tables.column_types import MAX_DECIMAL_DIGITS, TEXT, ColumnType, Kind
from ... import names
from ...adoption import ANY_FLOAT
from ..capacity import Capacity, capacity_of
from ..failures import Failure, unexplained

SqlType = sa.types.TypeEngine[Any]
Value = sa.ColumnElement[Any]
Pairs = Sequence[tuple[Value, Value]]

LOCK_WAIT_SECONDS = 3600
MOST_INDEXED_COLUMNS = 16
_FIRST_PAUSE = 0.05
CELLS_AT_ONCE = 40_000
NAN_TEXT = "NaN"
"""What SQLite is given for that float, of which it would make a null."""
OLD, NEW = "old_text", "new_value"
"""The columns of a mapping."""


@dataclass(frozen=True)
class Widening:
    name: str
    old: ColumnType
    new: ColumnType
    mapping: sa.Table | None = None
    """If the values change too: the NEW value for each OLD one, which is its `mapping_key`."""


class Backend(ABC):
    """One connection to a database, and the way in which that database does each step of a load."""

    most_columns: ClassVar[int] = sys.maxsize
    most_name_bytes: ClassVar[int]
    reserved_columns: ClassVar[tuple[str, ...]] = ()
    holds_nul: ClassVar[bool] = False
    rolls_back_ddl: ClassVar[bool] = False
    has_indexes: ClassVar[bool] = True
    """A column store has none. It joins whole tables, and gains nothing from looking rows up one by one."""
    has_named_locks: ClassVar[bool] = True
    """Whether `lock` is cheap enough for each staged file."""
    may_stay_connected: ClassVar[bool] = True
    """Whether an idle connection is in nobody's way."""
    converts_in_text: ClassVar[bool] = False
    """Whether to convert values in a text column, and give that its type after the commit."""
    cast_text_type: ClassVar[SqlType] = sa.UnicodeText()
    """A cast to it gives a scratch table a column for any text."""
    blob_type: ClassVar[SqlType] = sa.LargeBinary()
    json_type: ClassVar[SqlType | None] = None
    """For a new column that is declared `json`, if not text."""

    def __init__(self, connection: sa.Connection, schema: str | None) -> None:
        self.connection = connection
        self.schema = schema

    @classmethod
    def configure(cls, engine: sa.Engine) -> None:
        """Set up the connections that `engine` will make."""

    @classmethod
    def explain(cls, error: Exception) -> Failure:
        return unexplained(error)

    def run(self, sql: str) -> sa.CursorResult[Any]:
        """The driver gets it as it is, and takes nothing in it for a parameter."""
        return self.connection.exec_driver_sql(sql, execution_options={"no_parameters": True})

    def fetch(self, query: sa.Select[Any]) -> Iterator[list[Any]]:
        """The query's columns, as lists or Arrow arrays, for some rows at a time."""
        width = len(query.selected_columns)
        at_once = CELLS_AT_ONCE // width
        result = self.connection.execute(query, execution_options={"yield_per": at_once})
        runs = (list(chain.from_iterable(result.fetchmany(at_once))) for _ in count())
        for cells in takewhile(bool, made_with_rare_collections(runs)):
            yield [cells[position::width] for position in range(width)]

    def exists(self, table: sa.FromClause, *conditions: Value) -> bool:
        query = sa.select(sa.literal_column("1", sa.Integer)).select_from(table).where(*conditions).limit(1)
        return self.connection.execute(query).first() is not None

    # The steps of a transaction

    @abstractmethod
    def lock(self, subjects: Iterable[str]) -> None:
        """Wait for whoever holds any of these, and hold them until the transaction or the connection ends."""

    def finish_ddl(self) -> None:
        """Where DDL commits, commit what describes it."""

    def changing_rows(self) -> AbstractContextManager[None]:
        """Around a commit's changes to rows and states, between which there is no DDL, not even for a scratch table."""
        return nullcontext()

    def naming_columns(self, tables: Sequence[str]) -> AbstractContextManager[None]:
        """Around a load of these tables, for a database whose errors may not say which column has refused a row."""
        return nullcontext()

    def clean_up(self) -> None:
        """Remove what would outlive the connection."""

    # Names

    def spell(self, name: str, suffix: str = "") -> str:
        return names.spell(name, suffix, self.most_name_bytes)

    def quote(self, name: str) -> str:
        return self._for_run(self.connection.dialect.identifier_preparer.quote_identifier(name))

    def compiled(self, query: sa.ClauseElement) -> str:
        return self._for_run(str(query.compile(self.connection, compile_kwargs={"literal_binds": True})))

    def _for_run(self, sql: str) -> str:
        """SQLAlchemy doubles `%` for a driver that would take it for a parameter."""
        is_doubled = "%%" in self.connection.dialect.identifier_preparer.quote_identifier("%")
        return sql.replace("%%", "%") if is_doubled else sql

    def listed(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.quote, columns))

    def qualified(self, table: str) -> str:
        return f"{self.quote(self.schema)}.{self.quote(table)}" if self.schema else self.quote(table)

    def name_of(self, table: sa.Table) -> str:
        return self.qualified(table.name) if table.schema else self.quote(table.name)

    def table(self, name: str, columns: Mapping[str, SqlType], **options: Any) -> sa.Table:
        options = {"schema": self.schema, "quote": True, "quote_schema": True, **options}
        fields = [sa.Column(column, sql_type, quote=True) for column, sql_type in columns.items()]
        return sa.Table(name, sa.MetaData(), *fields, **options)

    # Types

    def kind_for(self, column: ColumnType) -> Kind:
        """The kind of column that holds these values."""
        return "string" if column.kind == "null" else column.kind

    def sql_type(self, column: ColumnType) -> SqlType:
        types: dict[Kind, SqlType] = {
            "bool": sa.Boolean(),
            "int": sa.BigInteger(),
            "float": sa.Double(),
            "decimal": sa.Numeric(MAX_DECIMAL_DIGITS, column.scale),
            "string": sa.UnicodeText(),
            "date": sa.Date(),
            "timestamp": sa.DateTime(timezone=True),
        }
        return types[self.kind_for(column)]

    def ascii_type(self, length: int) -> SqlType:
        return sa.String(length)

    def sent_as(self, column: ColumnType) -> pa.DataType:
        """The type in which `insert` takes these values."""
        return pa.string() if self.kind_for(column) == "string" else column.arrow

    def declared(self, sql_type: SqlType) -> str:
        return sql_type.compile(self.connection.dialect)

    # Looking at what is there

    def has_schema(self) -> bool:
        return self.schema is None or sa.inspect(self.connection).has_schema(self.schema)

    def table_names(self) -> list[str]:
        return sa.inspect(self.connection).get_table_names(self.schema) if self.has_schema() else []

    def has_table(self, table: str) -> bool:
        return sa.inspect(self.connection).has_table(table, self.schema)

    def capacities(self, table: str) -> dict[str, Capacity]:
        columns = sa.inspect(self.connection).get_columns(table, self.schema)
        return {column["name"]: capacity_of(column["type"]) for column in columns}

    def measure(self, column: sa.Column[Any], capacity: Capacity) -> ColumnType:
        """The type of the values in a column that the bookkeeping does not describe."""
        if capacity.kind == "int":
            return self._measure_integers(column)
        if capacity.kind == "decimal":
            scale = capacity.scale if capacity.scale <= MAX_DECIMAL_DIGITS else 0
            return ColumnType("decimal", self._measure_integers(column).whole_digits, scale, fits_float=False)
        if capacity.kind == "float":
            return ANY_FLOAT
        return TEXT if capacity.kind == "parsed" or capacity.kind == "loose" else ColumnType(capacity.kind)

    def _measure_integers(self, column: sa.Column[Any]) -> ColumnType:
        extremes = self.connection.execute(sa.select(sa.func.min(column), sa.func.max(column))).one()
        largest = max(abs(int(Decimal(extreme or 0))) for extreme in extremes)
        return ColumnType.of_integers(largest)

    def check_adoptable(self, table: str) -> None:
        """Refuse a table on which a load could not keep its promises."""

    def indexes(self, table: str) -> dict[str, list[str | None]]:
        """The columns of each index that covers the whole table."""
        inspector = sa.inspect(self.connection)
        whole = {
            str(index["name"]): index["column_names"]
            for index in inspector.get_indexes(table, self.schema)
            if not any(option.endswith("_where") for option in index.get("dialect_options", {}))
        }
        return whole | {"": [*inspector.get_pk_constraint(table, self.schema)["constrained_columns"]]}

    # Changing tables

    def create_schema(self) -> None:
        self.connection.execute(sa.schema.CreateSchema(sa.quoted_name(self.schema or "", quote=True)))

    def create_table(self, table: sa.Table) -> None:
        table.create(self.connection)

    def identify_rows(self, table: str) -> None:
        """Give a table what the server's replication needs before it lets the table be changed."""

    def add_columns(self, table: str, columns: Mapping[str, SqlType]) -> None:
        for name, sql_type in columns.items():
            self.run(f"ALTER TABLE {self.qualified(table)} ADD COLUMN {self.quote(name)} {self.declared(sql_type)}")

    @abstractmethod
    def widen(self, table: str, changes: Sequence[Widening]) -> None:
        """Give columns their new types without changing a value."""

    def respell(self, table: str, column: str, old: ColumnType) -> None:
        """Bring values that the database turned into text to our spelling. Doing so twice changes nothing."""

    def drop_column(self, table: str, column: str) -> bool:
        """Whether it is gone. It stays if a view, an index of the user's or the like needs it."""
        indexes = [index for index, columns in self.indexes(table).items() if column in columns]
        if not all(index.startswith(names.BOOKKEEPING) for index in indexes):
            return False
        try:
            self._drop_column(table, column, indexes)
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            return False
        return True

    def _drop_column(self, table: str, column: str, indexes: Sequence[str]) -> None:
        with self.connection.begin_nested():
            self.run(f"ALTER TABLE {self.qualified(table)} DROP COLUMN {self.quote(column)}")

    def add_indexes(self, table: str, wanted: Sequence[Sequence[str]]) -> list[Sequence[str]]:
        """Create those for which no index serves yet, and return them."""
        if not (wanted and self.has_indexes):
            return []
        there = [*self.indexes(table).values()]
        created = []
        for columns in wanted:
            first = columns[:MOST_INDEXED_COLUMNS]
            if not any(set(index[: len(first)]) == set(first) for index in there):
                self.create_index(table, first)
                there.append([*first])
                created.append(first)
        return created

    def create_index(self, table: str, columns: Sequence[str]) -> None:
        self.run(f"CREATE INDEX {unique_name()} ON {self.qualified(table)} ({self.listed(columns)})")

    def analyze(self, table: str, columns: Sequence[str]) -> None:
        """Tell the planner about these columns of a table that was just filled."""

    # Rows

    def notices_deletes(self, table: str) -> bool:
        """Whether a trigger, a foreign key or a change feed could tell an UPDATE from a DELETE and an INSERT."""
        return True

    def scratch(self, query: sa.Select[Any], index: Sequence[str] = (), batches: Batches = ()) -> sa.Table:
        """A table of this connection's own, with the columns and rows of `query`, and the rows of `batches`."""
        table = self._scratch_table(query, schema=None)
        self.run(f"CREATE TEMPORARY TABLE {self.name_of(table)} AS {self.compiled(query)}")
        self.insert(table, batches)
        return table

    def mapping(self, column: sa.Column[Any], new: ColumnType, batches: Batches) -> sa.Table:
        """A scratch table in which the NEW value for each OLD one of a column can be looked up."""
        return self.scratch(self._mapping_shape(column, new), [OLD], batches)

    def _mapping_shape(self, column: sa.Column[Any], new: ColumnType) -> sa.Select[Any]:
        new_value = column if self.converts_in_text else sa.cast(sa.null(), self.sql_type(new))
        old_text = column if self.converts_in_text else self.text_of(column)
        return sa.select(old_text.label(OLD), new_value.label(NEW)).where(sa.false())

    def _scratch_table(self, query: sa.Select[Any], **options: Any) -> sa.Table:
        return self.table(unique_name(), {column.name: column.type for column in query.selected_columns}, **options)

    @abstractmethod
    def insert(self, table: sa.Table, batches: Batches) -> None:
        """The batches' columns are named as the keys of `table.c`."""

    def as_json(self, texts: pa.Array) -> pa.Array:
        """How a column of `json_type` spells these values."""
        return texts

    def mapping_key(self, column: Value) -> Value:
        """What a mapping has as OLD for a stored value."""
        return self.text_of(column)

    def text_of(self, column: Value) -> Value:
        """The value in the database's own spelling, which loses nothing, and is compared exactly."""
        return sa.cast(column, sa.UnicodeText())

    def compared(self, column: Value, kind: ColumnType) -> Value:
        """What stands for a column with values of this type in `equal` and `matches`."""
        return column

    def exact(self, column: Value) -> Value:
        """An expression by which only the very same values are equal, whatever the column's collation."""
        return column

    def equal(self, pairs: Pairs) -> Value:
        # The plain comparison is the one that an index can serve.
        plain = [left == right for left, right in pairs]
        exact = [self.exact(left) == self.exact(right) for left, right in pairs if self.exact(left) is not left]
        return sa.and_(*plain, *exact)

    def matches(self, pairs: Pairs) -> Value:
        """For a DELETE: whether a row agrees with one of a scratch table. Each pair has the scratch column last."""
        return self.equal(pairs)


def tries_for_a_turn(longest_pause: float) -> Iterator[int]:
    """For a database that does not wait by itself: counts from 1, with growing pauses, until the time is up."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    for number in count(1):
        yield number
        if time.monotonic() > deadline:
            return
        time.sleep(backoff(number, _FIRST_PAUSE, longest_pause))


def unique_name() -> str:
    """For an index or a scratch table. An index keeps its name when its table is renamed, so none is made twice."""
    return f"{names.BOOKKEEPING}_{uuid.uuid4().hex[:16]}"
