"""PostgreSQL, through psycopg 2 or 3."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from ....common.errors import ConfigError
from ....common.garbage import release_pool
from ....common.parallel import made_ahead
from ....load.rowset import Batches, joined_batches
from ....tables.column_types import MAX_DECIMAL_DIGITS, ColumnType
from ... import names
from ..capacity import Capacity
from ..failures import RAISED_BY_A_TRIGGER, TOO_WIDE, Failure, without_values
from .base import LOCK_WAIT_SECONDS, NEW, OLD, Backend, SqlType, Value, Widening
from .postgres_copy import (
    FEWEST_BINARY_ROWS,
    PIECE_BYTES,
    PIECE_ROWS,
    Copy,
    Piece,
    as_binary,
    as_csv,
    copies,
    send_with_psycopg2,
    send_with_psycopg3,
)
from .postgres_views import views_set_aside

_COPY_DRIVERS = {"psycopg": send_with_psycopg3, "psycopg2": send_with_psycopg2}
# SQLSTATE classes. The first line of these messages is made of names, never of values.
_TRANSIENT = ("08", "25", "40", "53", "55P03", "55006", "57", "58")
_QUOTES_NO_VALUES = (*_TRANSIENT, "0A", "22001", "23", "28", "2B", "3D", "3F", "42", "54", "55")
_USER_DEFINED = "P0"
_COLUMN_OF_COPY = re.compile(r'COPY .*?, line \d+, column (.*?)(?:: "|$)', re.MULTILINE)  # CSV has the value after it
# A published table takes no UPDATE or DELETE unless subscribers can tell which row is meant.
_LACKS_IDENTITY = sa.text("""
SELECT EXISTS (
    SELECT FROM pg_publication JOIN pg_publication_tables USING (pubname)
    WHERE (pubupdate OR pubdelete) AND schemaname = :schema AND tablename = :name
)
FROM pg_class WHERE oid = CAST(:table AS regclass) AND relreplident = 'd'
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
""")
_INDEXES = sa.text("""
SELECT CAST(relname AS text) AS name, ARRAY(
    SELECT CAST(attname AS text) FROM unnest(CAST(indkey AS smallint[])) WITH ORDINALITY AS part(number, position)
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE position <= indnkeyatts ORDER BY position
) AS columns
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid WHERE indrelid = CAST(:table AS regclass) AND indpred IS NULL
""")


class Postgres(Backend):
    most_columns = 1600
    most_name_bytes = 63
    reserved_columns = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
    rolls_back_ddl = True
    json_type = postgresql.JSONB()

    def __init__(self, connection: sa.Connection, schema: str | None) -> None:
        # A name without its schema would be looked up along the whole search_path, and might find another's table.
        super().__init__(connection, schema or connection.dialect.default_schema_name)
        if not self.schema:
            raise ConfigError("none of the schemas on the connection's search_path exists. Give `schema`")

    @classmethod
    def configure(cls, engine: sa.Engine) -> None:
        # A stricter default would hide, after a wait for the lock, what its last holder committed.
        engine.update_execution_options(isolation_level="READ COMMITTED")

        @sa.event.listens_for(engine, "do_connect")
        def set_options(_dialect: Any, _record: Any, _arguments: Any, options: dict[str, Any]) -> None:
            if engine.driver in _COPY_DRIVERS:
                options["client_encoding"] = "utf8"
            if engine.driver == "psycopg":
                # A pooler such as PgBouncer would leave a prepared statement to its next client.
                options["prepare_threshold"] = None

    @classmethod
    def explain(cls, error: Exception) -> Failure:
        diagnosis = getattr(error, "diag", None)
        if diagnosis is None:
            return super().explain(error)
        code, message = diagnosis.sqlstate, diagnosis.message_primary
        if code is None:  # from the client, about the connection
            text = str(error).strip().partition("\n")[0]
            return Failure(text, transient="authentication failed" not in text and "does not exist" not in text)
        if code.startswith(_USER_DEFINED):
            return RAISED_BY_A_TRIGGER
        if not code.startswith(_QUOTES_NO_VALUES):
            column = _COLUMN_OF_COPY.search(diagnosis.context or "")
            where = f"column {column[1]!r}: " if column else ""
            return Failure(f"{where}{type(error).__name__} (SQLSTATE {code}): {without_values(message)}")
        if code.startswith("54"):
            message += ". Choose a `key` with shorter values" if "index" in message else f". {TOO_WIDE}"
        return Failure(message, transient=code.startswith(_TRANSIENT))

    def lock(self, subjects: Iterable[str]) -> None:
        # Every setting and lock ends with the transaction, as a pooler such as PgBouncer needs.
        self.run(
            "SELECT set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO', true),"
            " set_config('extra_float_digits', '3', true), set_config('jit', 'off', true),"
            " set_config('default_statistics_target', '10', true),"  # ANALYZE only has to tell many rows from few
            f" set_config('lock_timeout', '{LOCK_WAIT_SECONDS}s', true)"
        )
        for key in sorted({int(names.digest(self.schema or "", subject)[:15], 16) for subject in subjects}):
            self.run(f"SELECT pg_advisory_xact_lock({key})")

    def sql_type(self, column: ColumnType) -> SqlType:
        # With no precision, NUMERIC takes more digits later without a rewrite of the table.
        return sa.NUMERIC() if column.kind == "decimal" else super().sql_type(column)

    def ascii_type(self, length: int) -> SqlType:
        return sa.String(length, collation="C")

    def sent_as(self, column: ColumnType) -> pa.DataType:
        if self._copies and column.kind == "decimal":
            return pa.string()  # as they are staged
        return super().sent_as(column)

    def measure(self, column: sa.Column[Any], capacity: Capacity) -> ColumnType:
        if capacity.kind == "decimal" and capacity.scale > MAX_DECIMAL_DIGITS:  # NUMERIC with no precision
            capacity = replace(capacity, scale=self.connection.scalar(sa.func.max(sa.func.scale(column))) or 0)
        return super().measure(column, capacity)

    def indexes(self, table: str) -> dict[str, list[str | None]]:
        """SQLAlchemy's reflection takes ten times as long."""
        found = self.connection.execute(_INDEXES, {"table": self.qualified(table)})
        return {index.name: index.columns for index in found}

    def identify_rows(self, table: str) -> None:
        if self.connection.scalar(
            _LACKS_IDENTITY, {"schema": self.schema, "name": table, "table": self.qualified(table)}
        ):
            self.run(f"ALTER TABLE {self.qualified(table)} REPLICA IDENTITY FULL")

    def widen(self, table: str, changes: Sequence[Widening]) -> None:
        clauses = [
            f"ALTER {self.quote(change.name)} TYPE {self.declared(self.sql_type(change.new))}"
            f" USING {self._converted(change)}"
            for change in changes
        ]
        with views_set_aside(self, table, [change.name for change in changes]):
            self.run(f"ALTER TABLE {self.qualified(table)} {', '.join(clauses)}")
        for change in changes:
            if change.mapping is not None:
                self.run(f"DROP FUNCTION pg_temp.{change.mapping.name}_of")
        self.analyze(table, [change.name for change in changes])

    def _converted(self, change: Widening) -> str:
        # Through text, as a direct cast of a float keeps 15 digits.
        text = f"{self.quote(change.name)}::text"
        if change.mapping is not None:
            return f'pg_temp.{change.mapping.name}_of({text} COLLATE "C")'
        if change.new.kind == "string" and change.old.kind == "float":
            has_plain_digits = f"abs({self.quote(change.name)}) >= 1e-15 AND abs({self.quote(change.name)}) < 1e38"
            text = f"CASE WHEN {has_plain_digits} THEN {text}::numeric::text ELSE {text} END"  # as `float_text` does
        if change.new.kind == "string" and change.old.kind == "timestamp":
            text = f"""replace(to_char({self.quote(change.name)}, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), '.000000', '')"""
        return f"CAST({text} AS {self.declared(self.sql_type(change.new))})"

    def analyze(self, table: str, columns: Sequence[str]) -> None:
        self.run(f"ANALYZE {self.qualified(table)} ({self.listed(columns)})")

    def notices_deletes(self, table: str) -> bool:
        # Foreign keys are triggers too.
        query = sa.text(
            "SELECT relkind <> 'r' OR relhassubclass OR relhastriggers OR relhasrules OR relrowsecurity"
            " OR current_setting('wal_level') = 'logical' FROM pg_class WHERE oid = CAST(:table AS regclass)"
        )
        return bool(self.connection.scalar(query, {"table": self.qualified(table)}))

    def scratch(self, query: sa.Select[Any], index: Sequence[str] = (), batches: Batches = ()) -> sa.Table:
        table = self._scratch_table(query, schema=None)
        self.run(f"CREATE TEMP TABLE {table.name} ON COMMIT DROP AS {self.compiled(query)}")
        self.insert(table, batches)
        if index:
            self.run(f"CREATE INDEX ON {table.name} ({self.listed(index)})")
        self.run(f"ANALYZE {table.name} ({self.listed(index or table.c.keys())})")
        return table

    def mapping(self, column: sa.Column[Any], new: ColumnType, batches: Batches) -> sa.Table:
        """It comes with a function, as ALTER TABLE takes no subquery."""
        table = self.scratch(self._mapping_shape(column, new), (), batches)
        self.run(f"CREATE INDEX ON {table.name} USING hash ({OLD})")  # a B-tree takes no long texts
        self.run(
            f"CREATE FUNCTION pg_temp.{table.name}_of(text) RETURNS {self.declared(self.sql_type(new))}"
            f" LANGUAGE sql STABLE STRICT AS 'SELECT {NEW} FROM {table.name} WHERE {OLD} = $1'"
        )
        return table

    def insert(self, table: sa.Table, batches: Batches) -> None:
        if not self._copies:
            for batch in batches:
                self.connection.execute(table.insert(), batch.to_pylist())
            return
        batches = filter(None, batches)
        if (first := next(batches, None)) is None:
            return
        type_ids = self._type_ids(table, first.schema.names)

        def encoded(rows: pa.RecordBatch) -> Piece:
            release_pool()  # the memory of the pieces that have been sent
            binary = as_binary(rows, type_ids) if len(rows) >= FEWEST_BINARY_ROWS else None
            return binary or as_csv(rows)

        target = f"{self.name_of(table)} ({self.listed(first.schema.names)})"
        pieces = map(encoded, joined_batches(chain([first], batches), PIECE_BYTES, PIECE_ROWS))
        with closing(made_ahead(pieces)) as ready:
            for copy in copies(target, ready):
                self._send(copy)

    def _send(self, copy: Copy) -> None:
        dialect = self.connection.dialect
        driver: Any = self.connection.connection.dbapi_connection
        try:
            _COPY_DRIVERS[dialect.driver](driver, copy)
        except dialect.loaded_dbapi.Error:
            raise
        except BaseException:
            # After an interrupt, such as the task's timeout, the driver could not roll back, and the locks would stay.
            driver.close()
            self.connection.invalidate()
            raise
        finally:
            if copy.error:
                raise copy.error

    def _type_ids(self, table: sa.Table, columns: Sequence[str]) -> dict[str, int]:
        with self.run(f"SELECT {self.listed(columns)} FROM {self.name_of(table)} WHERE false") as result:
            description: Any = result.cursor.description
            return {name: column.type_code for name, column in zip(columns, description, strict=True)}

    def as_json(self, texts: pa.Array) -> pa.Array:
        query = sa.text(
            "SELECT CAST(CAST(value AS jsonb) AS text)"
            " FROM unnest(CAST(:texts AS text[])) WITH ORDINALITY AS given(value, position) ORDER BY position"
        )
        return pa.array(self.connection.scalars(query, {"texts": texts.to_pylist()}).all(), pa.string())

    def text_of(self, column: Value) -> Value:
        return super().text_of(column).collate("C")

    @property
    def _copies(self) -> bool:
        return self.connection.dialect.driver in _COPY_DRIVERS
