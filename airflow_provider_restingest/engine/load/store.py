"""The contract between the planner and a destination. A store keeps rows and state, and knows no modes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import ClassVar, NamedTuple

import msgspec
import pyarrow as pa

from ..common.errors import refuse_newer_format
from ..extract.workspace import StagingArea
from ..incremental.strategy import State as State
from ..tables.column_types import TEXT, ColumnType
from ..tables.columns import FINGERPRINT, REQUEST, SENT, VERSION, ColumnId
from .masks import Mask, both, invert
from .rowset import RowSet, Schema, pick

TAG: ColumnId = "#tag"
"""The `tag` of the load that a row belongs to. An adopted row has none."""
HIDDEN_TYPES: Schema = {
    TAG: TEXT,
    FINGERPRINT: TEXT,
    VERSION: ColumnType("int"),
    SENT: ColumnType("int"),
    REQUEST: TEXT,
}
"""The columns that a store keeps with each row for the planner's sake. One that a row was not given is null."""
FINGERPRINTS: Schema = {FINGERPRINT: TEXT}

PARTITION: ColumnId = "#partition"
STATE: ColumnId = "#state"
PARTITION_STATES: Schema = {PARTITION: TEXT, STATE: TEXT}
"""The name of each partition, which is never empty, and its state as JSON text."""


class StateKey(NamedTuple):
    table: str
    stream: str


def is_mark(stream: str) -> bool:
    """Whether a state says how far loads have got. The planner's own, such as the ledger, have a `#` in front."""
    return not stream.startswith("#")


def readable(state: State | None, key: StateKey, known_version: int) -> State | None:
    """The state, unless a newer release has stored it."""
    if state:
        refuse_newer_format(f"the state {key.stream!r} of table {key.table!r}", state["version"], known_version)
    return state


class StateChange(msgspec.Struct, frozen=True):
    """A stream's next state. That of its partitions, such as a child's parents, may be larger than memory."""

    state: State | None
    """None deletes it, with the states of its partitions."""
    partitions: RowSet | None = None
    """PARTITION_STATES to store, each partition once. A null STATE deletes one."""
    clears_partitions: bool = False
    """Whether the partitions that are not in `partitions` go."""


class LoadRecord(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What a table remembers of a load's last run."""

    tag: str
    """32 hex digits that mark the load's rows. A run with the same tag replaces this record."""
    load_id: str = ""
    """32 hex digits, from the source and the window's values as sent, or else the run id."""
    source: str = ""
    run_id: str = ""
    window: tuple[datetime, datetime] | None = None
    only_adds: bool = False
    """No later run takes its place, as in `merge` or under a Watermark, so its tag matters only for its source.

    A store may join such loads of one source, if they have no lists or holders, and give their rows one tag."""
    fetched: int = 0
    """The rows that it brought, those that were left out included."""
    has_fingerprints: bool = False
    holders: tuple[str, ...] = ()
    """The tags of the loads that already had some of its records."""
    versions: tuple[int, int] | None = None
    """The least and greatest VERSION, if all its rows have one. It only saves work, so a store may forget it."""
    sent: int = 0
    """When its first request was sent, in microseconds since the epoch. 0 is not known."""


class Filter(msgspec.Struct, frozen=True):
    """The stored rows that meet all the conditions given. Values are compared exactly, and null equals nothing."""

    tags: Collection[str] | None = None
    among: RowSet | None = None
    """Rows that equal one of these, in its columns."""
    not_among: RowSet | None = None
    sources: Collection[str] | None = None
    """Rows whose load has one of these sources. That of an adopted row is the empty text."""
    versions: tuple[int, int] | None = None
    """No condition, but a hint: none of the rows that are sought has a VERSION outside this range."""

    def mask(self, rows: RowSet) -> Mask:
        """For a store with no query engine: which of these rows, already chosen by `tags` and `sources`, are meant."""
        mask = b"\1" * len(rows) if self.among is None else rows.among(self.among)
        if self.not_among:
            mask = both(mask, invert(rows.among(self.not_among)))
        return mask


class Update(msgspec.Struct, frozen=True):
    """Gives the stored rows that have the `key` of one of `rows` that one's other columns, which may be hidden ones."""

    rows: RowSet
    """No two have the same key."""
    key: tuple[ColumnId, ...]


class Change(msgspec.Struct, frozen=True):
    """What a commit does to one table: the columns change, then come `deletes`, `updates`, and last `rows`."""

    schema: Schema
    load: LoadRecord | None
    """None where a parent's deletions reach a table to which this commit brings no rows."""
    rows: RowSet
    """Stored with the load's tag, and with the hidden columns that they have."""
    clears: bool = False
    """Delete all rows, load records and states. The columns stay."""
    deletes: Sequence[Filter] = ()
    updates: Sequence[Update] = ()
    key: tuple[ColumnId, ...] = ()
    """If given, a row takes the place of the stored rows with its key. No two of `rows` have the same key."""
    lists: Mapping[str, RowSet] = {}
    """Lists of fingerprints to keep with the load's record, by name, in place of those that it had."""
    forgets: Collection[str] = ()
    """Sources whose earlier load records and lists go, once `deletes` has taken all their rows."""
    drops: Collection[ColumnId] = ()
    """Columns that no row needs after this change. One that a view or the like depends on stays, and is null."""
    json_columns: Collection[ColumnId] = ()
    """Text columns whose values in this change are all JSON, so that a store may give a new one its type for that."""
    replacing: RowSet | None = None
    """With a `key`: the keys of `rows` that may be stored, if it is known that the others are not."""

    @property
    def replaced(self) -> Filter:
        """With a `key`: the stored rows whose place `rows` take."""
        return Filter(among=self.rows.select(pick(self.schema, self.key)) if self.replacing is None else self.replacing)


class StoredTable(ABC):
    """A table as the planner sees it, under a lock. One that is not there yet is empty."""

    is_adopted = False
    """Whether it may hold rows that no load wrote."""
    has_lost_rows = False
    """Whether someone is known to have deleted some of its rows since the last commit."""
    holds_nul = True
    """Otherwise it stores U+FFFD in the place of a NUL."""

    @abstractmethod
    def convert(self, column: ColumnId, kind: ColumnType, converted: Callable[[pa.Array], pa.Array]) -> None:
        """Give a stored column another type with the commit. The calls below already see it so.

        `converted` takes stored values to values of `kind`. If it raises, all values stay as they were.
        """

    @abstractmethod
    def describe(self, incoming: Schema) -> Schema:
        """The columns as they will be once they hold `incoming` too. The calls below see the table so."""

    @abstractmethod
    def scan(self, columns: Schema, where: Filter) -> RowSet:
        """Some columns of the rows that meet the filter, in any order, but in the same one at each reading."""

    def count(self, where: Filter) -> int:
        return len(self.scan({TAG: TEXT}, where))

    def as_stored(self, rows: RowSet, json_columns: Collection[ColumnId]) -> RowSet:
        """The rows as a scan would give them back, for a store that respells some values."""
        return rows

    def with_stored_keys(self, rows: RowSet, key: Collection[ColumnId]) -> RowSet:
        """The rows that are to be merged, with their key as this store spells it, so that it finds its stored row."""
        return rows

    @abstractmethod
    def has_rows(self) -> bool: ...

    @abstractmethod
    def loads(
        self, sources: Collection[str], window: tuple[datetime, datetime] | None = None, tags: Collection[str] = ()
    ) -> list[LoadRecord]:
        """The loads of these sources that overlap `window`, have one of `tags`, or have one among their holders.

        It may give their other loads too.
        """

    @abstractmethod
    def fingerprints(self, name: str, tags: Collection[str]) -> RowSet:
        """The lists of this name that these loads have, one after another."""

    def digest_secrets(self, columns: Collection[ColumnId]) -> None:  # noqa: B027 (a new store has no such rows)
        """Put digests in the place of the secrets that an earlier release merged into these columns."""


class Store(ABC):
    """An opened destination. Tables are named without its prefix. Failures are LoadError, DataError or ConfigError.

    A table that someone has dropped, or has emptied of the rows that a commit left, has no loads and no states.
    """

    staging: StagingArea
    keeps_state: ClassVar[bool] = True

    @abstractmethod
    def check(self, tables: Sequence[str], *, clears: bool = False) -> None:
        """Refuse, before anything is fetched, what `commit` would refuse whatever the rows."""

    @abstractmethod
    def states(self, table: str) -> Mapping[str, State]:
        """By stream. It works with and without the lock, as does `partition_states`."""

    @abstractmethod
    def partition_states(self, key: StateKey, among: RowSet | None = None) -> RowSet:
        """The PARTITION_STATES of a stream: all, or those whose PARTITION is `among` these."""

    @abstractmethod
    def lock(self, tables: Sequence[str]) -> AbstractContextManager[Mapping[str, StoredTable]]:
        """Wait until no other load can change these tables. Only `commit` changes rows or state within the block."""

    @abstractmethod
    def commit(self, changes: Mapping[str, Change], states: Mapping[StateKey, StateChange]) -> None:
        """Called at most once, under the lock: apply the changes in order, and then the states.

        A table's rows and states change together. A table that is not there, even after the changes, keeps no state.
        """

    def close(self) -> None:  # noqa: B027 (most stores keep nothing open)
        """Release connections."""
