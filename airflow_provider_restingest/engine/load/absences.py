"""What recent loads have found to be gone, so that a slower run, which asked earlier, does not bring it back.

The list is stored as partition states. Each has a digest as its name, and the time of the request that showed it.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ..tables.column_types import TEXT
from ..tables.columns import SENT
from .ledger import Ledger
from .masks import Mask
from .rowset import RowSet, identities
from .store import HIDDEN_TYPES, PARTITION, PARTITION_STATES, STATE, State, StateChange, StateKey, Store, readable

ABSENCES = "#absent"
DELETED_PARENT = "parent"
FORMAT_VERSION = 1
_DAY = 86_400 * 10**6
KEPT_FOR = 3 * _DAY
"""A run that is slower than this is refused, if an absence has been forgotten that could concern it."""
_NAMES = {PARTITION: TEXT}
_TIMED = {**_NAMES, SENT: HIDDEN_TYPES[SENT]}


class Absences:
    """One table's list. An entry stands for the values of some columns, such as a key or a parent's request."""

    def __init__(self, store: Store, table: str, states: Mapping[str, State], ledger: Ledger, now: int) -> None:
        self._store, self.key, self._ledger, self._now = store, StateKey(table, ABSENCES), ledger, now
        readable(states.get(ABSENCES), self.key, FORMAT_VERSION)
        self._new = self._withdrawn = self._taken_over = RowSet.collect(_TIMED)

    def take_over(self, held: "HeldAbsences") -> None:
        """Call at a child's first load."""
        if held._ledger.absent_at:
            self._taken_over = held._stored()
            self._ledger.absent_at = max(self._ledger.absent_at, held._ledger.absent_at)
            self.forget(held._ledger.forgotten_at)

    def add(self, rows: RowSet, kind: str) -> None:
        """As of each row's SENT, nothing has these values in the row's other columns but what is stored."""
        self._new = self._new.followed_by(_named(rows, kind))

    def add_deleted_parents(self, keys: RowSet) -> None:
        self.add(keys.with_value(SENT, HIDDEN_TYPES[SENT], self._now), DELETED_PARENT)

    def withdraw(self, rows: RowSet, kind: str) -> None:
        """Take the entries with these values off the list, as what they stand for is there again."""
        names = _named(rows.select({**rows.schema, SENT: HIDDEN_TYPES[SENT]}), kind).select(_NAMES)
        self._withdrawn = self._withdrawn.followed_by(self._stored(names))

    def forget(self, latest: int) -> None:
        """Note that the list lacks some absences, none of them later than this time."""
        self._ledger.forgotten_at = max(self._ledger.forgotten_at, latest)

    def has_forgotten_since(self, sent: int) -> bool:
        return 0 < sent < self._ledger.forgotten_at <= self._now

    def may_outdate(self, sent: int) -> bool:
        """Whether any entry is later than this time. It seldom is, as runs have to overlap for that."""
        return 0 < sent < self._ledger.absent_at

    def outdates(self, rows: RowSet, kind: str) -> Mask:
        """Which rows were asked for before an entry with their values."""
        named = _named(rows, kind)
        stored = self._stored(named.select(_NAMES)).without(self._withdrawn.select(_NAMES))
        return named.sent_before(stored.where(stored.mask(lambda batch: pc.less(batch[SENT], self._now))), [PARTITION])

    def change(self) -> StateChange | None:
        ledger, ended = self._ledger, self._withdrawn.select(_NAMES)
        new = self._taken_over.without(ended).followed_by(self._new)
        new = new.where(new.mask(lambda batch: pc.is_valid(batch[SENT])))
        if not new:
            return StateChange(self._state(), ended.select(PARTITION_STATES)) if ended else None
        new = new.where(new.newest(_NAMES))
        times = [pc.min_max(batch[SENT]).as_py() for batch in new.batches()]
        if self.may_outdate(min(each["min"] for each in times)):
            new = new.without(new.where(new.sent_before(self._stored(), [PARTITION])).select(_NAMES))
        ledger.absent_at = max(ledger.absent_at, *(each["max"] for each in times))
        states = RowSet.collect(PARTITION_STATES, map(_as_states, new.batches()))
        if ledger.pruned_at < self._now - _DAY:
            ledger.pruned_at, stored = self._now, self._stored()
            old = stored.where(stored.mask(lambda batch: pc.less(batch[SENT], self._now - KEPT_FOR)))
            ended = ended.followed_by(old.without(ended))
            self.forget(last_sent(old.without(new.select(_NAMES))))
        # Those that have ended have no STATE, so they go.
        return StateChange(self._state(), states.followed_by(ended.without(new.select(_NAMES))))

    def _state(self) -> State:
        return {"version": FORMAT_VERSION}

    def _stored(self, among: RowSet | None = None) -> RowSet:
        def timed(batch: pa.RecordBatch) -> pa.RecordBatch:
            times = [json.loads(state)["sent"] for state in batch[STATE].to_pylist()]
            return pa.record_batch([batch[PARTITION], pa.array(times, pa.int64())], list(_TIMED))

        stored = RowSet.collect(_TIMED, map(timed, self._store.partition_states(self.key, among).batches()))
        return stored.followed_by(self._taken_over if among is None else self._taken_over.within(among))


class HeldAbsences(Absences):
    """The deleted parents of a child that has not been loaded yet. A table that is not there can keep no state.

    So the list is a state of the parent's table, and has the times itself that the child's ledger would have.
    """

    def __init__(self, store: Store, table: str, parent: str, states: Mapping[str, State], now: int) -> None:
        key = StateKey(parent, f"{ABSENCES}.{table}")
        state = readable(states.get(key.stream), key, FORMAT_VERSION) or {"version": FORMAT_VERSION}
        super().__init__(store, table, {}, msgspec.convert(state, Ledger), now)
        self.key = key

    def change_all(self) -> StateChange | None:
        """`change`, with the entries that stay too, for a commit that clears the parent's table."""
        change = self.change()
        if not self._ledger.absent_at:
            return None
        changed = change.partitions if change and change.partitions else RowSet.collect(PARTITION_STATES)
        staying = self._store.partition_states(self.key).without(changed.select(_NAMES))
        return StateChange(self._state(), changed.followed_by(staying))

    def _state(self) -> State:
        return self._ledger.state()


def last_sent(rows: RowSet) -> int:
    batches = rows.select({SENT: HIDDEN_TYPES[SENT]}).batches()
    return max((pc.max(batch[SENT]).as_py() or 0 for batch in batches), default=0)


def _named(rows: RowSet, kind: str) -> RowSet:
    """Digests, so that a deleted key is stored nowhere."""

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows.batches():
            values = identities(batch.drop_columns(SENT)).to_pylist()
            names = [hashlib.sha256(f"{kind}:{value}".encode()).hexdigest()[:32] for value in values]
            yield pa.record_batch([pa.array(names, pa.string()), batch[SENT]], list(_TIMED))

    return RowSet.collect(_TIMED, batches())


def _as_states(batch: pa.RecordBatch) -> pa.RecordBatch:
    states = pc.binary_join_element_wise('{"sent":', batch[SENT].cast(pa.string()), "}", "")
    return pa.record_batch([batch[PARTITION], states], list(PARTITION_STATES))
