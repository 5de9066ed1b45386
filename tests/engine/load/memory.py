"""A store in memory. It shows what a new store has to do, and that the engine needs nothing more of one."""

import copy
import io
import threading
from contextlib import contextmanager
from operator import itemgetter

import pyarrow as pa

from airflow_provider_restingest.engine.extract.workspace import StagingArea
from airflow_provider_restingest.engine.load.masks import invert
from airflow_provider_restingest.engine.load.rowset import RowSet, pick
from airflow_provider_restingest.engine.load.store import (
    FINGERPRINTS,
    HIDDEN_TYPES,
    PARTITION,
    PARTITION_STATES,
    STATE,
    TAG,
    Filter,
    Store,
    StoredTable,
)
from airflow_provider_restingest.engine.tables.column_types import NULL, TEXT, widen_stored


def rows_of(batches):
    """A RowSet of batches that may each have other columns and narrower types."""

    def read(types):
        for batch in batches:
            stored = dict(zip(batch.schema.names, batch.columns, strict=True))
            nulls = pa.nulls(batch.num_rows)
            yield pa.record_batch({name: widen_stored(stored.get(name, nulls), kind) for name, kind in types.items()})

    return RowSet({}, sum(batch.num_rows for batch in batches), read)


class MemoryTable(StoredTable):
    def __init__(self):
        self.schema = {}
        self.clear()

    def clear(self):
        self.batches, self.records, self.lists, self.states, self.partitions = [], {}, {}, {}, {}

    def convert(self, column, kind, converted):
        stored = self._columns(rows_of(self.batches))
        self.batches = [each.drop_columns(column).append_column(column, converted(each[column])) for each in stored]
        self.schema = {**self.schema, column: kind}

    def describe(self, incoming):
        return self.schema | {column: self.schema.get(column, NULL).widen(kind) for column, kind in incoming.items()}

    def scan(self, columns, where):
        rows = rows_of(self.batches)
        return rows.where(self._mask(rows, where)).select(columns)

    def has_rows(self):
        return bool(rows_of(self.batches))

    def loads(self, sources, window=None, tags=()):
        return [record for record in self.records.values() if record.source in sources]

    def fingerprints(self, name, tags):
        return rows_of([batch for tag in tags for batch in self.lists.get(tag, {}).get(name, [])]).select(FINGERPRINTS)

    def apply(self, change):
        if change.clears:
            self.clear()
        self.schema = {column: kind for column, kind in change.schema.items() if column not in change.drops}
        for where in change.deletes:
            self._delete(where)
        for update in change.updates:
            self._update(update)
        if change.key:
            self._delete(Filter(among=change.rows.select(pick(self.schema, change.key))))
        self.records = {tag: each for tag, each in self.records.items() if each.source not in change.forgets}
        self.lists = {tag: lists for tag, lists in self.lists.items() if tag in self.records}
        if load := change.load:
            self.batches = [*self.batches, *change.rows.with_value(TAG, TEXT, load.tag).batches()]
            self.records = {**self.records, load.tag: load}
            self.lists = {**self.lists, load.tag: {name: list(rows.batches()) for name, rows in change.lists.items()}}

    def set_state(self, stream, change):
        partitions = {} if change.clears_partitions or not change.state else self.partitions.get(stream, {})
        for batch in change.partitions.batches() if change.partitions else ():
            partitions = partitions | dict(zip(batch[PARTITION].to_pylist(), batch[STATE].to_pylist(), strict=True))
        self.partitions = {**self.partitions, stream: {name: text for name, text in partitions.items() if text}}
        self.states = {name: state for name, state in {**self.states, stream: change.state}.items() if state}

    def _columns(self, rows):
        return list(rows.select({**self.schema, **HIDDEN_TYPES}).batches())

    def _delete(self, where):
        rows = rows_of(self.batches)
        self.batches = self._columns(rows.where(invert(self._mask(rows, where))))

    def _update(self, update):
        key = itemgetter(*update.key)
        new = {key(row): row for batch in update.rows.batches() for row in batch.to_pylist()}
        self.batches = [
            pa.RecordBatch.from_pylist([row | new.get(key(row), {}) for row in batch.to_pylist()], batch.schema)
            for batch in self._columns(rows_of(self.batches))
        ]

    def _mask(self, rows, where):
        tags = set(self.records if where.tags is None else where.tags)
        if where.sources is not None:
            tags &= {record.tag for record in self.loads(where.sources)}
        stored = [tag for batch in rows.select({TAG: TEXT}).batches() for tag in batch[TAG].to_pylist()]
        return bytes(is_meant and tag in tags for is_meant, tag in zip(where.mask(rows), stored, strict=True))


class MemoryStagingArea(StagingArea):
    def __init__(self):
        self._files = {}

    def put(self, name, content):
        self._files[name] = b"".join(iter(lambda: content.read(2**20), b""))

    def get(self, name):
        return io.BytesIO(self._files[name]) if name in self._files else None

    def names(self, folder):
        return sorted(name for name in list(self._files) if name.startswith(f"{folder}/"))

    def delete(self, folder):
        for name in self.names(folder):
            del self._files[name]


class MemoryStore(Store):
    def __init__(self):
        self.tables = {}
        self.staging = MemoryStagingArea()
        self._lock = threading.Lock()

    def check(self, tables, *, clears=False):
        """Every table here is ours."""

    def states(self, table):
        return self.tables.get(table, MemoryTable()).states

    def partition_states(self, key, among=None):
        states = self.tables.get(key.table, MemoryTable()).partitions.get(key.stream, {})
        batch = pa.record_batch({PARTITION: list(states), STATE: list(states.values())})
        rows = rows_of([batch] if states else []).select(PARTITION_STATES)
        return rows if among is None else rows.within(among)

    @contextmanager
    def lock(self, tables):
        """The planner works on copies, so that only a commit changes a table."""
        with self._lock:
            self._locked = {name: copy.copy(self.tables.get(name, MemoryTable())) for name in tables}
            yield self._locked

    def commit(self, changes, states):
        for name, change in changes.items():
            self._locked[name].apply(change)
            if change.load or name in self.tables:
                self.tables[name] = self._locked[name]
        for key, change in states.items():
            if key.table in self.tables:
                self.tables[key.table].set_state(key.stream, change)
