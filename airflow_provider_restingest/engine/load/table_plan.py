"""The change to one table while it is being planned, and the columns that the provider adds to rows."""

import operator
from dataclasses import astuple, dataclass, field
from datetime import datetime, timedelta
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ..common.times import EPOCH
from ..tables.column_types import ColumnType
from ..tables.columns import FINGERPRINT, SENT, ColumnId, added_id
from .ledger import Ledger
from .rowset import RowSet, Schema, pick
from .store import HIDDEN_TYPES, TAG, Change, Filter, LoadRecord, StoredTable, Update

OWN_PREFIX = added_id("_restingest_")
LOADED_AT, RUN_ID = f"{OWN_PREFIX}loaded_at", f"{OWN_PREFIX}run_id"
DELETED_AT = f"{OWN_PREFIX}deleted_at"
VALID_FROM, VALID_TO = f"{OWN_PREFIX}valid_from", f"{OWN_PREFIX}valid_to"
TIME = ColumnType("timestamp")
_NO_ROWS = RowSet({}, 0, lambda _: ())


@dataclass
class RowCounts:
    rows: int = 0
    """Rows that the load has written, or in `merge` and `history` has found unchanged."""
    inserted: int = 0
    updated: int = 0
    deleted: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*map(operator.add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Deletion:
    """Keys that are gone from a table, for the tables that point to it."""

    keys: RowSet
    is_marked: bool


@dataclass
class TablePlan:
    """The planner of a mode fills this in. It reads `stored`, which stays as it is until the commit."""

    stored: StoredTable
    ledger: Ledger
    schema: Schema
    now: int
    """The commit's time, in microseconds since the epoch."""
    key: tuple[ColumnId, ...] = ()
    is_history: bool = False

    record: LoadRecord | None = None
    fetched: RowSet = _NO_ROWS
    rows: RowSet = _NO_ROWS
    """The rows to write. At first, all that were fetched."""
    replacing: RowSet | None = None
    """Given if `rows` are upserted: those of their keys that may be stored."""
    clears: bool = False
    deletes: list[Filter] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    lists: dict[str, RowSet] = field(default_factory=dict)
    forgets: list[str] = field(default_factory=list)
    drops: list[ColumnId] = field(default_factory=list)
    json_columns: list[ColumnId] = field(default_factory=list)

    counts: RowCounts = field(default_factory=RowCounts)
    deletions: list[Deletion] = field(default_factory=list)
    """Rows that are gone, which reach the table's descendants."""
    present: RowSet = _NO_ROWS
    """The fetched rows that the table has after the commit, for its child tables."""
    new_records: RowSet = _NO_ROWS
    """In `merge` and `history`: the rows whose arrays take the place of the stored ones."""
    left_out: RowSet = _NO_ROWS
    """In `append`: the fingerprints of records that are stored under other ones, for its array tables."""
    handed_over: RowSet = _NO_ROWS
    """The fingerprints of the rows of the writer's other tasks that this load replaces, for its array tables."""

    @property
    def time(self) -> datetime:
        return EPOCH + timedelta(microseconds=self.now)

    @property
    def end_columns(self) -> Schema:
        """A row that has a value in one of these is no longer part of the API."""
        return pick(self.schema, [column for column in (DELETED_AT, VALID_TO) if column in self.schema])

    def types(self, *columns: ColumnId) -> Schema:
        return pick({**self.schema, **HIDDEN_TYPES}, columns)

    def has_ended(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        """For stored rows that were scanned with `end_columns`."""
        return reduce(pc.or_, (pc.is_valid(rows[column]) for column in self.end_columns), pa.repeat(False, len(rows)))

    def live_rows(self, where: Filter, *more: ColumnId) -> RowSet:
        """Stored rows that are neither marked nor closed, with `more` and the columns that `delete` needs."""
        columns = self.types(*self._address, TAG, FINGERPRINT, SENT, *more)
        rows = self.stored.scan({**columns, **self.end_columns}, where)
        if self.end_columns:
            rows = rows.where(rows.mask(lambda batch: pc.invert(self.has_ended(batch))))
        return rows.select(columns)

    def delete(self, rows: RowSet, *, marks: bool) -> None:
        """Remove some of `live_rows`, mark them, or in a history close them."""
        if not rows:
            return
        self.counts.deleted += len(rows)
        self.deletions.append(Deletion(rows.select(self.types(*self.key)), marks))
        if self.is_history:
            self.close(rows)
        elif marks:
            self._set_time(rows, DELETED_AT)
        else:
            self.deletes.append(Filter(among=self._addresses(rows)))

    def close(self, rows: RowSet) -> None:
        """End the versions that some of `live_rows` are."""
        if rows:
            self._set_time(rows, VALID_TO)

    def change(self) -> Change:
        key = self.key if self.replacing is not None and self.rows else ()
        return Change(
            self.schema, self.record, self.rows, self.clears, self.deletes, self.updates, key, self.lists,
            self.forgets, self.drops, self.json_columns, self.replacing,
        )  # fmt: skip

    @property
    def _address(self) -> tuple[ColumnId, ...]:
        """The columns that tell a live row from the others."""
        return (*self.key, VALID_FROM) if self.is_history and self.ledger.history_at else self.key

    def _addresses(self, rows: RowSet) -> RowSet:
        addresses = rows.select(self.types(*self._address))
        # Rows from before the key changed may have no value for it.
        if any(column.null_count for batch in addresses.batches() for column in batch.columns):
            addresses = rows.select(self.types(TAG, FINGERPRINT, *self._address[len(self.key) :]))
        return addresses.distinct()

    def _set_time(self, rows: RowSet, column: ColumnId) -> None:
        addresses = self._addresses(rows)
        self.updates.append(Update(addresses.with_value(column, TIME, self.time), tuple(addresses.schema)))
