"""`append`: each load's rows once, however often it runs and whichever loads overlap it.

A record that an overlapping load already has is not written again. That load is its *holder*, and the new one keeps
the record's fingerprint in its list of *claims*. When a holder runs again without a claimed record, the row stays and
goes into the holder's list of *leftovers*. It is deleted when the last claim on it is given up.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from ..common.digests import digest
from ..common.errors import LoadError
from ..incremental.plan import ALL_TIME
from ..tables.column_types import TEXT
from ..tables.columns import FINGERPRINT, VERSION, added_id
from .replace import count_deleted, same_parents
from .rowset import RowSet, pick
from .store import FINGERPRINTS, TAG, Filter, LoadRecord
from .table_load import TableLoad, emptying_error
from .table_plan import OWN_PREFIX, TablePlan
from .writers import Writer

CLAIMS, LEFTOVERS = "claims", "leftovers"
_NOTHING = RowSet.collect(FINGERPRINTS)
_TAGGED = {**FINGERPRINTS, TAG: TEXT}


def plan_append(plan: TablePlan, load: TableLoad, writer: Writer, owner: TablePlan | None) -> bool:
    """Narrow down a plan that inserts all of the load's rows. False if a later run of the load has committed."""
    append = _Append(plan, load, writer, owner)
    if not owner and any(0 < load.sent < earlier.sent <= plan.now for earlier in append.earlier_runs):
        return False
    if not append.earlier_runs:
        refuse_rivals(plan, load, writer)
    append.plan()
    return True


def refuse_rivals(plan: TablePlan, load: TableLoad, writer: Writer) -> None:
    """After an edit of the request, the rows that the task has loaded before would be there twice."""
    record = plan.record
    if load.array or not plan.rows or not record or _can_have_no_rival(load, record):
        return
    rivals = writer.rivals
    if not rivals:
        return
    if record.only_adds or load.is_refresh:
        # Such a load covers all time, so only its rows can show that it is no second account.
        keys = plan.rows.select(plan.types(*(load.key or load.parent_key or list(plan.schema)[:1])))
        for rival in rivals:
            if plan.stored.count(Filter(among=keys, sources=[rival])):
                raise writer.rival_error(load, rival, "some of these rows")
        return
    tags = {load.load_id(rival) for rival in rivals}
    for other in plan.stored.loads(rivals, record.window, tags):
        if other.fetched and (other.tag in tags or _overlap(record, other)):
            raise writer.rival_error(load, other.source, "this window" if record.window else "rows in this run")


def _can_have_no_rival(load: TableLoad, record: LoadRecord) -> bool:
    """Whether only its run's id could tie a load to another, and no other has that id."""
    covers_time = load.endpoint.window_owner or record.window or record.only_adds or load.is_refresh
    return load.run.has_new_id and not covers_time


class _Append:
    def __init__(self, plan: TablePlan, load: TableLoad, writer: Writer, owner: TablePlan | None) -> None:
        assert plan.record
        self._plan, self._table, self._load, self._owner = plan, plan.stored, load, owner
        # Writers are kept apart: the same record from two accounts is two rows.
        self._sources = writer.sources
        record = replace(plan.record, versions=_version_range(plan.rows))
        self._fetched = plan.rows.select(FINGERPRINTS) if record.has_fingerprints else _NOTHING

        tags = [] if record.only_adds else list(map(load.load_id, self._sources))
        # A request with no end overlaps every load, so it reads only those that turn out to hold its records.
        window = None if record.window == ALL_TIME and tags else record.window
        self._others = {other.tag: other for other in self._table.loads(self._sources, window, tags)}
        runs = [self._others.pop(tag) for tag in tags if tag in self._others]
        # Each task that may have other parents keeps a load of its own. Otherwise the first one's is taken over.
        self._earlier_run = next((run for run in runs if run.tag == record.tag or not load.has_listed_parents), None)
        self._twins = [run for run in runs if run is not self._earlier_run]
        """The same load as the writer's other tasks have run it."""
        self.earlier_runs = [run for run in runs if run is self._earlier_run or not load.has_listed_parents]
        if earlier := self._earlier_run:
            record = replace(record, tag=earlier.tag, load_id=earlier.load_id, source=earlier.source)
        self._record, self._tag = record, record.tag
        self._is_partial = load.is_partial or any(map(load.has_clock_moved_on, runs))
        """Whether the rows of an earlier run that have not come again may still exist."""
        self._read_loads([holder for near in [*runs, *self._overlapping()] for holder in near.holders])

    def plan(self) -> None:
        plan, record, replaced = self._plan, self._record, self._rows_to_replace()
        claimed_by_others = self._table.scan(FINGERPRINTS, Filter([self._tag], among=self._claims_on(self._tag)))
        leftovers = claimed_by_others.without(self._fetched)
        # A record that others claim from this load has to come back under its tag, whoever else has it.
        shared = self._held_by_others().without(claimed_by_others)
        holders = self._holders_of(shared)
        claims = shared.select(FINGERPRINTS) if holders else _NOTHING

        if self._is_partial and (earlier := self._earlier_run):
            # The records that did not come again may still exist, so the load goes on having them.
            tags = [self._tag, *earlier.holders] if replaced.among else [self._tag]
            superseded = self._table.scan(FINGERPRINTS, replace(replaced, tags=tags))
            claims = claims.followed_by(self._own_list(CLAIMS).without(superseded))
            leftovers = leftovers.within(superseded.followed_by(self._own_list(LEFTOVERS)))
            holders.update(earlier.holders)
            record = _joined(earlier, record)

        # Without a key, a record may rightly come several times, and only as many as are held are left out.
        held = shared.select(FINGERPRINTS)
        plan.rows = self._without_adopted(plan.rows.without(held) if self._load.key else plan.rows.beyond(held))
        plan.rows = self._without_unkeyed(plan.rows)
        plan.rows = self._without_relabelled(plan.rows)
        plan.deletes += [*self._unclaimed_leftovers(claims, holders), *map(self._rows_of_twin, self._twins)]
        if self._earlier_run:
            plan.deletes.append(replace(replaced, not_among=leftovers))
        elif record.only_adds and not plan.rows and not claims:
            record = replace(record, tag=digest([record.load_id, "nothing new"]).hex())  # such runs share one record
        plan.record = replace(record, holders=tuple(sorted(holders)), versions=None if leftovers else record.versions)
        plan.lists = {CLAIMS: claims, LEFTOVERS: leftovers}
        plan.counts.rows = plan.counts.inserted = len(plan.rows)
        plan.counts.deleted = 0 if self._owner else count_deleted(plan)

    def _read_loads(self, tags: Sequence[str]) -> None:
        """Make sure that these loads are known, and those that claim from them."""
        if tags:
            own = {self._tag, *(twin.tag for twin in self._twins)}
            found = self._table.loads(self._sources, None, set(tags))
            self._others.update({other.tag: other for other in found if other.tag not in own})

    def _rows_to_replace(self) -> Filter:
        """The rows of the earlier run that make way: all, or in a partial load those whose key came again."""
        load, rows = self._load, self._plan.rows
        schema = {column: kind for column, kind in self._plan.schema.items() if not column.startswith(OWN_PREFIX)}
        own_rows = Filter([self._tag])
        if self._earlier_run is None or not self._earlier_run.fetched:
            return own_rows
        if not self._is_partial:
            if load.is_unexpectedly_empty:
                raise emptying_error(load.table)
            return own_rows
        if load.key:
            return replace(own_rows, among=self._fetched_keys())
        if len(rows) >= self._earlier_run.fetched and rows.includes(self._table.scan(schema, own_rows)):
            return own_rows
        cause, fix = "a page or a parent was skipped", "Run it again when the API answers in full, or set"
        if load.cannot_reach_older_rows:
            cause, fix = "a page was skipped, or the request's filter by time has moved on", "Set"
        raise LoadError(
            f"table {load.table!r}: {cause}, so replacing the earlier run of this load could drop rows, and nothing "
            f"was changed. {fix} `key` on the endpoint so that the rows that were not fetched can be kept"
        )

    def _rows_of_twin(self, twin: LoadRecord) -> Filter:
        """Those that this load replaces. The ones that other windows claim stay."""
        load = self._load
        rows = Filter([twin.tag], not_among=self._claims_on(twin.tag))
        if load.has_listed_parents:
            return same_parents(self._plan, load, rows, self._owner)
        return replace(rows, among=self._fetched_keys()) if self._is_partial and load.key else rows

    def _fetched_keys(self) -> RowSet:
        """For an array table, those of the rows that hold the arrays: an array that is now empty has come too."""
        keyed = self._owner or self._plan
        if not keyed.fetched:
            return _NOTHING
        columns = self._load.parent_key if self._owner else self._load.key
        return keyed.fetched.renamed(self._plan.types(*columns), keyed.key)

    def _overlapping(self) -> list[LoadRecord]:
        others = self._others.values() if self._record.fetched and self._record.window != ALL_TIME else ()
        return [other for other in others if other.fetched and _overlap(self._record, other)]

    def _held_by_others(self) -> RowSet:
        """The fingerprint and tag of each row of the writer's other loads whose record was fetched."""
        record, overlapping = self._record, self._overlapping()
        for other in overlapping:
            if not (record.has_fingerprints and other.has_fingerprints):
                raise _overlap_error(self._load, record, other)
        # An unchanged record has an unchanged VERSION, which spares a long table most comparisons.
        versions = None if self._plan.ledger.versioned_since else record.versions
        where = Filter(among=self._fetched, versions=versions)
        # A load that only adds can meet a row again in any window: one dated ahead, or a changed parent's child.
        # So can one with no end, whose earlier loads may have been stored with no window.
        if record.only_adds or record.window == ALL_TIME or any(other.only_adds for other in overlapping):
            found = self._table.scan(_TAGGED, replace(where, sources=self._sources))
            replaced = [self._tag, *(twin.tag for twin in self._twins)]
            found = found.where(found.mask(lambda batch: pc.invert(pc.is_in(batch[TAG], pa.array(replaced)))))
        else:
            tags = {tag for other in overlapping for tag in (other.tag, *other.holders)}
            tags.update(self._earlier_run.holders if self._earlier_run else ())
            found = self._table.scan(_TAGGED, replace(where, tags=tags & self._others.keys()))
        for twin in self._twins:
            kept = Filter([twin.tag], among=self._claims_on(twin.tag).within(self._fetched))
            found = found.followed_by(self._table.scan(_TAGGED, kept))
        return RowSet.collect(_TAGGED, found.batches())

    def _holders_of(self, shared: RowSet) -> set[str]:
        """Not the loads that only add, which never let go of a row."""
        tags: set[str] = set()
        for batch in shared.batches():
            tags.update(pc.unique(batch[TAG]).to_pylist())
        self._read_loads(sorted(tags - self._others.keys()))
        known = [*self._others.values(), *self._twins]
        return {other.tag for other in known if other.tag in tags and not other.only_adds}

    def _without_relabelled(self, rows: RowSet) -> RowSet:
        """Under a Watermark, a record is no new version just because a constant or its parent's name has changed."""
        plan, load = self._plan, self._load
        if self._owner:
            return rows.without(self._owner.left_out)
        key = [column for column in load.key if column not in map(added_id, load.endpoint.constants)]
        labels = [column for column in load.rows.columns if column.startswith("+") and column not in key]
        if not (self._record.only_adds and key and labels and rows and self._table.has_rows()):
            return rows
        columns = plan.types(*load.rows.columns)
        stored = self._table.scan(columns, Filter(among=rows.select(plan.types(*key)), sources=self._sources))
        # One that is equal in its labels too has come because of a change in its arrays.
        same = rows.within(stored.select(plan.types(*(each for each in columns if each not in labels)))).without(stored)
        plan.left_out = same.select(FINGERPRINTS)
        return rows.without(plan.left_out)

    def _without_adopted(self, rows: RowSet) -> RowSet:
        """Rows from before an adoption have no fingerprint, so they are compared in the columns that they fill."""
        plan, load = self._plan, self._load
        if not (self._table.is_adopted and load.key and self._record.window and rows):
            return rows
        columns = plan.types(*load.rows.columns)
        adopted = self._table.scan(columns, Filter(among=rows.select(plan.types(*load.key)), sources=[""]))
        filled = {name for batch in adopted.batches() for name in columns if batch[name].null_count < len(batch)}
        return rows.without(adopted.select(plan.types(*filled)))

    def _without_unkeyed(self, rows: RowSet) -> RowSet:
        """A request with no end needs `key`. Rows from before it had one are compared by their values."""
        plan, load = self._plan, self._load
        if not (self._record.window == ALL_TIME and load.key and rows):
            return rows
        columns = plan.types(*load.rows.columns)
        same_keys = Filter(among=rows.select(plan.types(*load.key)), sources=self._sources)
        found = self._table.scan({**columns, **_TAGGED}, same_keys)
        is_kept = pc.field(FINGERPRINT).is_null() & (pc.field(TAG) != self._tag)
        unkeyed = RowSet.collect(columns, (batch.filter(is_kept) for batch in found.batches()))
        return rows.without(unkeyed)

    def _claims_on(self, holder: str) -> RowSet:
        """The claims of the other loads that have this one among their holders."""
        claimants = [tag for tag, other in self._others.items() if holder in other.holders]
        return self._table.fingerprints(CLAIMS, claimants) if claimants else _NOTHING

    def _own_list(self, name: str) -> RowSet:
        return self._table.fingerprints(name, [self._tag])

    def _unclaimed_leftovers(self, claims: RowSet, holders: set[str]) -> Iterable[Filter]:
        """The rows that were kept only for the earlier run of this load, whose claims are now `claims`."""
        for holder in self._earlier_run.holders if self._earlier_run else ():
            leftovers = self._table.fingerprints(LEFTOVERS, [holder])
            if holder in holders:
                leftovers = leftovers.without(claims)
            if leftovers and (unclaimed := leftovers.without(self._claims_on(holder))):
                yield Filter([holder], among=unclaimed)


def _joined(earlier: LoadRecord, record: LoadRecord) -> LoadRecord:
    """The record of a load that has rows of both runs."""
    return replace(
        record,
        fetched=max(earlier.fetched, record.fetched),
        has_fingerprints=all(run.has_fingerprints for run in (earlier, record) if run.fetched),
        versions=None,
    )


def _version_range(rows: RowSet) -> tuple[int, int] | None:
    if VERSION not in rows.schema:
        return None
    ends: list[int] = []
    for batch in rows.select(pick(rows.schema, [VERSION])).batches():
        if batch[VERSION].null_count:
            return None
        ends += pc.min_max(batch[VERSION]).as_py().values()
    return (min(ends), max(ends)) if ends else None


def _overlap(one: LoadRecord, other: LoadRecord) -> bool:
    if one.window is None or other.window is None:
        return False
    return one.window[0] < other.window[1] and other.window[0] < one.window[1]


def _overlap_error(load: TableLoad, record: LoadRecord, other: LoadRecord) -> LoadError:
    fix = "Set `key` on the endpoint, so that rows that are already there can be left out"
    if record.has_fingerprints:
        fix = "That load was made without `key`: run it again now that there is one, or start this window after it"
    new, old = (" to ".join(end.isoformat() for end in each.window or ()) for each in (record, other))
    return LoadError(
        f"table {load.table!r}: the window {new} overlaps {old}, which is already loaded, so rows could be doubled. "
        + fix
    )
