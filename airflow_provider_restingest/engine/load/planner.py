"""Turns loads into changes, by their mode and by what is stored, and commits those with the new state."""

import functools
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..common.digests import digest
from ..common.errors import errors_at
from ..common.garbage import release_memory
from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key
from ..tables import xml_arrays
from ..tables.column_types import NULL, TEXT, ColumnType
from ..tables.columns import FINGERPRINT, ColumnId
from .absences import DELETED_PARENT, Absences, HeldAbsences
from .activity import ACTIVITY, FORMAT_VERSION, Activity, Effort, Load, is_from_newer_release, load_of
from .append import plan_append, refuse_rivals
from .columns import Columns
from .descendants import columns_for, delete_orphans, descendants_of, ended_partitions, key_in, pointers_to
from .keyless import plan_keyless
from .ledger import LEDGER, Descendant, Ledger
from .merge import Merge, plan_arrays, plan_merge
from .replace import note_vanished, plan_replace, refuse_unknown_writer
from .rowset import RowSet, Schema
from .spellings import note_spellings
from .store import HIDDEN_TYPES, PARTITION, TAG, Filter, State, StateChange, StateKey, Store, StoredTable, is_mark
from .table_load import TableLoad
from .table_plan import (
    DELETED_AT,
    LOADED_AT,
    OWN_PREFIX,
    RUN_ID,
    TIME,
    VALID_FROM,
    VALID_TO,
    Deletion,
    RowCounts,
    TablePlan,
)
from .writers import Writer, changed_key_error

log = logging.getLogger(__name__)

_SUPERSEDED = "%s: nothing is written, as a run that asked later has already committed"

StateUpdates = Mapping[StateKey, Callable[[State | None], StateChange | None]]
"""Each function gets the state that is stored at the time of the commit, and gives its change, if any. It may raise."""


class Committed(NamedTuple):
    counts: dict[str, RowCounts]
    """What became of each loaded table's rows."""
    loads: dict[str, Load]
    """What each changed table's activity has been told."""


def commit(store: Store, loads: Sequence[TableLoad], updates: StateUpdates, effort: Effort | None = None) -> Committed:
    """Commit loads, parents first, together with new states. With an `effort`, the tables' activity lists them."""
    size = sum(load.rows.size for load in loads)
    release_memory(size)
    names = [*(load.table for load in loads), *(key.table for key in updates), *_within_reach(store, loads)]
    with store.lock(list(dict.fromkeys(names))) as tables:
        planned = _Commit(store, tables, loads)
        for key, update in updates.items():
            if change := update(planned.stored_states(key.table).get(key.stream)):
                planned.states[key] = change
        planned.plan()
        listed = {table: planned.note_activity(table, effort) for table in planned.plans} if effort else {}
        release_memory(size)
        store.commit({table: plan.change() for table, plan in planned.plans.items()}, planned.states)
    return Committed({load.table: planned.counts(load.table) for load in loads}, listed)


def _within_reach(store: Store, loads: Sequence[TableLoad]) -> list[str]:
    """The tables that have to learn of the rows that go or come back, and so are locked with these loads.

    So is the parent's table at a child's first load, as it holds those that have gone so far.
    """
    loaded, own = [load.endpoint for load in loads], {load.table for load in loads}
    ledger_of = functools.cache(lambda table: Ledger.of(store.states(table), table))
    tables: list[str] = []
    for load in (each for each in loads if not each.array):
        if load.key and (goes_by_key(load.mode) or load.mode == "overwrite"):
            tables += descendants_of(load, ledger_of(load.table), loaded)
        parent = load.endpoint.parent
        if not (isinstance(parent, Endpoint) and goes_by_key(load.mode)) or parent.name in own:
            continue
        if not ledger_of(load.table).entries and load.table in ledger_of(parent.name).descendants:
            tables.append(parent.name)
    return tables


class _Commit:
    """All that one commit does, worked out under the tables' locks."""

    def __init__(self, store: Store, tables: Mapping[str, StoredTable], loads: Sequence[TableLoad]) -> None:
        self._store, self._tables, self._loads = store, tables, loads
        self.stored_states = functools.cache(store.states)
        self._ledgers = {table: Ledger.of(self.stored_states(table), table) for table in tables}
        # Later than the last version, even if this worker's clock is behind.
        self._now = max([time.time_ns() // 1000, *(ledger.history_at + 1 for ledger in self._ledgers.values())])
        self._absences = {table: self._absences_of(table) for table in tables}
        self._descendants: dict[str, Descendant] = {}
        self._configured: set[str] = set()
        self._columns_before: dict[str, Schema] = {}
        self.plans: dict[str, TablePlan] = {}
        self.states: dict[StateKey, StateChange] = {}

    def counts(self, table: str) -> RowCounts:
        return self.plans[table].counts if table in self.plans else RowCounts()

    def plan(self) -> None:
        for load in self._loads:
            if not load.array or load.endpoint.name in self.plans:
                self._plan_load(load)
        for table, descendant in self._descendants.items():
            if table not in self.plans:
                self._plan_descendant(table, descendant)
            if descendant.reads and descendant.parent in self.plans and table in self._tables:
                self._plan_held(table, descendant.parent)
        for table in self.plans if self._store.keeps_state else ():
            self._plan_states(table)
        for table in self._tables.keys() - self.plans.keys():
            if self._plan_absences(table) and self._ledgers[table].entries:
                self.states[StateKey(table, LEDGER)] = StateChange(self._ledgers[table].state())

    def note_activity(self, table: str, effort: Effort) -> Load:
        plan, before, run = self.plans[table], self._columns_before[table], self._loads[0].run
        load = load_of(run, effort, plan.counts, next((each for each in self._loads if each.table == table), None))
        if self._store.keeps_state and not is_from_newer_release(self.stored_states(table)):
            activity = Activity.of(self.stored_states(table), table)
            if activity is None and before:
                activity = Activity.from_records(plan.stored, plan.ledger, run.task, run.source)
            activity = activity or Activity(FORMAT_VERSION)
            activity.add(load, before, plan.schema)
            self.states[StateKey(table, ACTIVITY)] = StateChange(activity.state())
        return load

    def _absences_of(self, table: str) -> Absences:
        return Absences(self._store, table, self.stored_states(table), self._ledgers[table], self._now)

    def _held_for(self, table: str, parent: str) -> HeldAbsences:
        return HeldAbsences(self._store, table, parent, self.stored_states(parent), self._now)

    def _plan_load(self, load: TableLoad) -> None:
        ledger = Ledger.of(self.stored_states(load.table), load.table)
        has_known_writers = bool(ledger.entries)
        writer = Writer(ledger, load.run, load.stream)
        if not load.array:
            writer.check(load)
            if writer.is_superseded(load, self._now):
                log.info(_SUPERSEDED, load.table)
                return
        self._ledgers[load.table] = ledger
        self._absences[load.table] = self._absences_of(load.table)
        parent = load.endpoint.parent
        if not (has_known_writers or load.array) and isinstance(parent, Endpoint) and parent.name in self._tables:
            self._absences[load.table].take_over(self._held_for(load.table, parent.name))
        owner = self.plans[load.endpoint.name] if load.array else None
        before = self._columns_before[load.table] = self._tables[load.table].describe({})
        plan = self._begin(load, writer, owner, before)
        if load.mode == "overwrite" and not (load.array or has_known_writers):
            refuse_unknown_writer(plan, load, writer, before)
        if goes_by_key(load.mode):
            self._plan_by_key(plan, load, writer, owner)
        elif load.mode == "append" and not load.is_refresh:
            if not plan_append(plan, load, writer, owner):
                log.info(_SUPERSEDED, load.table)
                return
        else:
            if load.mode == "append":
                refuse_rivals(plan, load, writer)
            plan_replace(plan, load, writer, owner)
            if load.mode == "overwrite" and not load.array and self._note_descendants(load, ledger):
                note_vanished(plan, load)
        if load.to.has_load_columns:
            plan.rows = plan.rows.with_value(LOADED_AT, TIME, plan.time).with_value(RUN_ID, TEXT, load.run.run_id)
        writer.note(load)
        ledger.history_at = self._now if plan.is_history else 0
        for stream in self.stored_states(load.table):
            if stream.startswith(tuple(writer.ended_marks)):
                self.states.setdefault(StateKey(load.table, stream), StateChange(None))
        self.plans[load.table] = plan

    def _begin(self, load: TableLoad, writer: Writer, owner: TablePlan | None, before: Schema) -> TablePlan:
        """A plan that inserts all of the load's rows, with the columns widened for them."""
        table, ledger, staged = self._tables[load.table], self._ledgers[load.table], load.rows
        with errors_at(f"table {load.table!r}"):
            xml_arrays.check_shapes(before, staged.columns, f"{load.array}." if load.array else "")
        _refuse_unknown_key(load, ledger, table, before)
        incoming = {**self._incoming_columns(load, owner), **self._own_columns(load)}
        columns = Columns(table, load, writer, ledger)
        drops = columns.prepare_for(incoming)
        schema = {column: kind for column, kind in table.describe(incoming).items() if column not in drops}
        hidden = {column: kind for column, kind in HIDDEN_TYPES.items() if staged.has(column)}
        plan = TablePlan(table, ledger, schema, self._now, load.key or (FINGERPRINT, TAG), drops=drops)
        plan.json_columns = columns.declared_as_json(incoming)
        plan.is_history = load.mode == "history" and not load.array
        plan.record = load.record(writer.entry.source)
        plan.rows = plan.fetched = RowSet.of(staged).select({**schema, **hidden})
        if not load.array:
            self._note_shape(load, ledger, before, schema)
        return plan

    def _incoming_columns(self, load: TableLoad, owner: TablePlan | None) -> Schema:
        """Those that point to a parent must hold any parent's key, as rows are looked up by it."""
        parent_types: dict[ColumnId, ColumnType] = {}
        if owner:
            pairs = zip(load.parent_key, owner.key, strict=True)
            parent_types = {pointer: owner.schema[column] for pointer, column in pairs if column in owner.schema}
        elif load.parent_key and load.parents.rows and (goes_by_key(load.mode) or load.has_listed_parents):
            parent_types = {column: kind for column, kind in load.parents.columns.items() if column.startswith("+")}
        columns = load.rows.columns
        for pointers in [parent_types, *map(pointers_to, self._deleted_parents(load.table))]:
            columns.update({column: columns.get(column, NULL).widen(kind) for column, kind in pointers.items()})
        return columns

    def _own_columns(self, load: TableLoad) -> Schema:
        columns = {LOADED_AT: TIME, RUN_ID: TEXT} if load.to.has_load_columns else {}
        if load.mode == "history" and not load.array:
            columns |= {VALID_FROM: TIME, VALID_TO: TIME}
        elif load.mode == "merge" and any(each.on_delete == "mark" for each in load.endpoint.lineage):
            columns[DELETED_AT] = TIME
        if deletions := self._deleted_parents(load.table):
            columns |= columns_for(deletions, self._descendants[load.table])
        return columns

    def _note_shape(self, load: TableLoad, ledger: Ledger, before: Schema, after: Schema) -> None:
        """Note since when an unchanged record is sure to give the row that is stored, and the VERSION."""
        endpoint, since = load.endpoint, load.sent or self._now
        window = endpoint.window if endpoint.window_owner is endpoint else None
        if window and window.version_column and window.version_column != ledger.version_column:
            ledger.versioned_since = since if ledger.version_column else 0
            ledger.version_column = window.version_column
        if not goes_by_key(load.mode):
            return
        settings = [endpoint.types, endpoint.keep_json, endpoint.child_tables, load.to.has_load_columns]
        arrays = (other for other in self._loads if other.array and other.endpoint is endpoint)
        has_lost_items = any(self._has_lost_rows(other) for other in arrays)
        if has_lost_items or ledger.shape != _shape(settings, before):
            ledger.shaped_since = max(ledger.shaped_since, since)
        ledger.shape = _shape(settings, after)

    def _has_lost_rows(self, load: TableLoad) -> bool:
        table = self._tables[load.table]
        return table.has_lost_rows or (load.rows.rows > 0 and not table.has_rows())

    def _plan_by_key(self, plan: TablePlan, load: TableLoad, writer: Writer, owner: TablePlan | None) -> None:
        plan.stored.digest_secrets(load.digested)
        plan.rows = plan.fetched = plan.stored.with_stored_keys(plan.rows, load.key)
        if not (plan.stored.holds_nul or owner):
            self.states |= note_spellings(self._store, self.stored_states(load.table), load, plan.rows)
        absences = self._absences[load.table]
        self._note_returned_parents(load.table, absences)
        if owner:
            plan.key = load.parent_key
        for deletion in self._deleted_parents(load.table):
            delete_orphans(plan, deletion, self._descendants[load.table], absences)
        if owner:
            if load.is_refresh and writer.entry.key != sorted(load.endpoint.full_key):
                plan.deletes.append(Filter(sources=writer.sources))  # they point to the old key
            plan_arrays(plan, load, owner)
            return
        (plan_merge if load.key else plan_keyless)(Merge(plan, load, writer, absences))
        self._note_descendants(load, plan.ledger)

    def _note_descendants(self, load: TableLoad, ledger: Ledger) -> bool:
        """Returns whether the load's deletions reach any."""
        loaded = [other.endpoint for other in self._loads]
        ledger.descendants = descendants_of(load, ledger, loaded)
        self._descendants.update(ledger.descendants)
        self._configured.update(table for each in [*loaded, *load.run.descendants] for table in each.tables)
        return bool(ledger.descendants)

    def _deleted_parents(self, table: str) -> list[Deletion]:
        descendant = self._descendants.get(table)
        return self.plans[descendant.parent].deletions if descendant and descendant.parent in self.plans else []

    def _note_returned_parents(self, table: str, absences: Absences | None) -> None:
        """A parent that was deleted while this run went on, and that the run has brought since, may have children."""
        descendant = self._descendants.get(table)
        parent = self.plans.get(descendant.parent) if descendant else None
        if absences and parent and parent.present and absences.may_outdate(self._loads[0].began):
            absences.withdraw(parent.present.select(parent.types(*parent.key)), DELETED_PARENT)

    def _plan_descendant(self, table: str, descendant: Descendant) -> None:
        """A table to which this commit brings no rows."""
        self._note_returned_parents(table, self._absences.get(table))
        deletions = self._deleted_parents(table)
        # One that the DAG no longer names may have become someone else's.
        is_ours = table in self._tables and (table in self._configured or LEDGER in self.stored_states(table))
        if not deletions or not is_ours:
            return
        stored, pointers = self._tables[table], pointers_to(deletions[0])
        before = self._columns_before[table] = stored.describe({})
        if not pointers.keys() <= before.keys():
            if descendant.reads and self._ledgers[table].entries:  # its loads have had no parents so far
                for deletion in deletions:
                    self._absences[table].add_deleted_parents(deletion.keys)
            return
        schema = stored.describe({**pointers, **columns_for(deletions, descendant)})
        key = key_in(schema, descendant.key) or tuple(pointers)
        plan = TablePlan(stored, self._ledgers[table], schema, self._now, key, descendant.is_history)
        for deletion in deletions:
            delete_orphans(plan, deletion, descendant, self._absences[table])
        self.plans[table] = plan

    def _plan_held(self, table: str, parent: str) -> None:
        """Until a child's first load, its parent's table holds the list of the deleted parents for it."""
        held = self._held_for(table, parent)
        if Ledger.of(self.stored_states(table), table).entries:
            change = StateChange(None) if held.key.stream in self.stored_states(parent) else None
        else:
            self._note_returned_parents(table, held)
            for deletion in self.plans[parent].deletions:
                held.add_deleted_parents(deletion.keys)
            change = held.change_all() if self.plans[parent].clears else held.change()
        if change:
            self.states[held.key] = change

    def _plan_absences(self, table: str) -> bool:
        """Returns whether the list changes."""
        absences = self._absences[table]
        if change := absences.change():
            self.states[absences.key] = change
        return change is not None

    def _plan_states(self, table: str) -> None:
        stored, ledger = self.stored_states(table), self._ledgers[table]
        if deletions := self._deleted_parents(table):
            ended = ended_partitions(deletions)
            for stream in filter(is_mark, stored):
                key = StateKey(table, stream)
                change = self.states.get(key, StateChange(stored[stream]))
                kept = change.partitions.without(ended.select({PARTITION: TEXT})) if change.partitions else None
                if change.state:
                    self.states[key] = replace(change, partitions=ended.followed_by(kept) if kept else ended)
        self._plan_absences(table)
        if self.plans[table].clears or ledger.state() != stored.get(LEDGER):
            self.states[StateKey(table, LEDGER)] = StateChange(ledger.state())


def _refuse_unknown_key(load: TableLoad, ledger: Ledger, table: StoredTable, columns: Schema) -> None:
    """Where no key is on record, rows that lack one of its columns show that it has changed."""
    if ledger.key or load.array or load.is_refresh or table.is_adopted or not goes_by_key(load.mode):
        return
    if load.rows.rows and not columns.keys() >= set(load.key) and table.has_rows():
        raise changed_key_error(load, "has rows that were not merged by this key")


def _shape(settings: list[object], schema: Schema) -> str:
    """The columns are part of it, so that one which someone has dropped is filled again."""
    return digest([settings, sorted(column for column in schema if not column.startswith(OWN_PREFIX))]).hex()
