"""`merge` and `history`: the table follows the newest version of each key, and loses the keys that are gone."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import pyarrow.compute as pc

from ..common.errors import Overtaken
from ..config.modes import deletes_absent
from ..incremental.open_ended import has_parent_only_in_path, is_bounded_by_parent
from ..incremental.strategy import whole_second
from ..tables.column_types import TEXT, ColumnType
from ..tables.columns import FINGERPRINT, GONE, REQUEST, SENT, VERSION, ColumnId, added_id
from ..tables.versions import version_at
from .absences import DELETED_PARENT, KEPT_FOR, Absences, last_sent
from .masks import either, invert
from .matching import Fate, Fates
from .partial import completed
from .rowset import RowSet
from .store import FINGERPRINTS, HIDDEN_TYPES, TAG, Filter, Update
from .table_load import TableLoad, emptying_error
from .table_plan import OWN_PREFIX, TIME, VALID_FROM, Deletion, TablePlan
from .writers import Writer

_MOST_REMEMBERED = 10_000


class Merge:
    """What the planners for rows with and without a key have in common."""

    def __init__(self, plan: TablePlan, load: TableLoad, writer: Writer, absences: Absences) -> None:
        self.plan, self.load, self.writer, self.absences = plan, load, writer, absences
        self.marks = load.endpoint.on_delete == "mark"
        self.parent_key = [column for column in load.parent_key if column in plan.schema]
        self.walks = RowSet.of(load.parents).select(plan.types(*self.parent_key, REQUEST, SENT))
        """A row for each parent whose pages have all come."""
        # The two kinds of entries in the list of absences. Each holds only for the writer that made it.
        self._walk, self.deleted_key = f"walk {writer.entry.writer}", f"key {writer.entry.writer}"

    @property
    def parents(self) -> RowSet | None:
        """The parents of `walks`, as a filter's `among`."""
        return self.walks.select(self.plan.types(*self.parent_key)) if self.parent_key else None

    @property
    def is_steady(self) -> bool:
        """Whether a parent's request changes only with that parent's values, and has no filter that moves."""
        load = self.load
        return self.writer.has_one_stream and not (load.is_dated or is_bounded_by_parent(load.endpoint))

    def without_outdated(self, rows: RowSet, key: Sequence[ColumnId] = ()) -> RowSet:
        """Leave out what a later request has already shown to be gone."""
        load, absences, is_outdated = self.load, self.absences, bytes(len(rows))
        for kind, columns in {self._walk: [*self.parent_key, REQUEST], self.deleted_key: key}.items():
            if columns and absences.may_outdate(load.sent):
                is_outdated = either(is_outdated, absences.outdates(rows.select(self.plan.types(*columns, SENT)), kind))
        pointers = [column for column in self.parent_key if column in map(added_id, load.endpoint.parent_key)]
        if pointers and absences.may_outdate(load.began):
            # A parent that `where` has dropped still answers. So it counts when it was listed, not when it was asked.
            listed = rows.select(self.plan.types(*pointers)).with_value(SENT, HIDDEN_TYPES[SENT], load.began)
            is_outdated = either(is_outdated, absences.outdates(listed, DELETED_PARENT))
        return rows.where(invert(is_outdated))

    def refuse_too_late(self, new: RowSet) -> None:
        """Of rows that the table lacks, it has to be known that no later run has found them to be gone."""
        load = self.load
        if not (new and self.absences.has_forgotten_since(load.sent)):
            return
        others = self.plan.stored.loads(self.writer.sources[:1])
        if any(other.sent > load.sent and other.run_id != load.run.run_id for other in others):
            raise Overtaken(
                f"table {load.table!r}: a later run has overtaken this one, which could bring deleted rows back, so "
                "nothing was changed. Run it again, or in a group clear its first task with those downstream",
                transient=True,
            )

    def absent_rows(self, fetched: RowSet, *, whatever_the_request: bool = False) -> RowSet:
        """The writer's live rows that this load would have brought if the API still had them."""
        plan, load, sources = self.plan, self.load, self.writer.sources
        if load.is_refresh:
            found = [plan.live_rows(where, REQUEST) for where in self._refreshed(fetched)]
            return self._fetched_earlier(found[0].followed_by(*found[1:]))
        if not (deletes_absent(load.endpoint) and self.walks):
            return RowSet.collect({})
        if load.endpoint.brings_only_changes and load.cannot_reach_older_rows:  # REQUEST leaves a Sync's `first` out
            return RowSet.collect({})
        if not load.is_dated:
            self.absences.add(self.walks, self._walk)
        rows = plan.live_rows(Filter(among=self.parents, not_among=fetched, sources=sources), *self.parent_key, REQUEST)
        if whatever_the_request:
            return self._fetched_earlier(rows)
        was_brought_before = rows.sent_before(self.walks, [REQUEST])
        if not load.is_dated:  # rows that were stored without their request can have had no other
            was_brought_before = either(was_brought_before, rows.mask(lambda batch: pc.is_null(batch[REQUEST])))
        by_other_requests = rows.where(invert(was_brought_before))
        return rows.where(was_brought_before).followed_by(self._under_old_names(by_other_requests, fetched))

    def _under_old_names(self, rows: RowSet, fetched: RowSet) -> RowSet:
        """Those that came by a path which the parent no longer has, as after a rename.

        Such a path is known by its other rows, which have come again.
        """
        load = self.load
        if not (rows and self.is_steady and has_parent_only_in_path(load.endpoint)):
            return RowSet.collect(rows.schema)
        requests = self.plan.types(*self.parent_key, REQUEST)
        came_again = self.plan.live_rows(Filter(among=fetched, sources=self.writer.sources), *requests)
        old_requests = came_again.select(requests).without(self.walks.select(requests))
        return self._fetched_earlier(rows.within(old_requests))

    def delete_absent(self, rows: RowSet) -> None:
        if rows and self.load.is_unexpectedly_empty:
            raise emptying_error(self.load.table)
        self.plan.delete(rows, marks=self.marks)

    def confirm(self, rows: RowSet, key: Sequence[ColumnId], *more: ColumnId) -> None:
        """Leave unchanged rows as they are, but for who has brought them, and when."""
        if rows and self.plan.record:
            hidden = rows.select(self.plan.types(*key, SENT, REQUEST, *more))
            self.plan.updates.append(Update(hidden.with_value(TAG, TEXT, self.plan.record.tag), tuple(key)))

    def _refreshed(self, fetched: RowSet) -> Iterator[Filter]:
        own, *others = self.writer.sources
        if self.load.has_listed_parents and others:
            yield Filter(sources=[own], not_among=fetched)
            yield Filter(sources=others, not_among=fetched, among=self.parents)
        else:
            yield Filter(sources=[own, *others], not_among=fetched)

    def _fetched_earlier(self, rows: RowSet) -> RowSet:
        """Not those that a run has brought which began after this one."""
        sent, now = self.load.sent or self.plan.now, self.plan.now
        is_later = rows.mask(lambda batch: pc.and_(pc.greater(batch[SENT], sent), pc.less(batch[SENT], now)))
        return rows.where(invert(is_later))


def plan_merge(merge: Merge) -> None:
    plan, load = merge.plan, merge.load
    if not all(column in plan.schema for column in plan.key):  # there are no rows, neither fetched nor stored
        return
    key = plan.types(*plan.key)
    if plan.is_history and not plan.ledger.history_at:
        _begin_history(plan)
    fetched_keys = plan.rows.select(key)
    rows = merge.without_outdated(plan.rows, plan.key)
    if load.endpoint.partial and rows:
        rows = completed(rows, _rows_to_complete(merge, rows.select(key)), key)
    hidden = [FINGERPRINT, SENT, *([VERSION] if load.rows.has(VERSION) else [])]
    stored_columns = {**key, **plan.types(FINGERPRINT, SENT, VERSION), **plan.end_columns}
    events = rows.select({**key, **plan.types(*hidden), GONE: ColumnType("bool")}).copied()
    keys = events.select(key).distinct()
    stored = plan.stored.scan(stored_columns, Filter(among=keys))
    fates = Fates(plan, events, keys, stored, is_refresh=load.is_read_anew)
    _refuse_other_accounts_keys(merge, events, fates)
    new, changed = rows.where(fates.of(Fate.NEW)), rows.where(fates.of(Fate.CHANGED, Fate.RESHAPED))
    merge.refuse_too_late(new)  # before this load forgets any absences of its own

    _delete_reported(merge, events, fates)
    if len(rows) < len(fetched_keys) or (plan.end_columns and fates.count(Fate.OUTDATED)):
        _delete_children_of_gone(merge, fetched_keys.without(rows.where(invert(fates.of(Fate.OUTDATED))).select(key)))
    merge.delete_absent(merge.absent_rows(fetched_keys))
    merge.confirm(rows.where(fates.of(Fate.UNCHANGED)), plan.key)
    plan.new_records = rows.where(fates.of(Fate.NEW, Fate.CHANGED, Fate.RESHAPED))
    plan.present = rows.where(fates.of(Fate.NEW, Fate.CHANGED, Fate.RESHAPED, Fate.UNCHANGED))
    plan.counts.rows = len(plan.present)
    plan.counts.inserted = len(new)
    if plan.is_history:
        versions = _new_versions(merge, changed)
        plan.rows = new.followed_by(versions).with_value(VALID_FROM, TIME, plan.time)
        plan.counts.updated = len(versions)
    else:
        plan.rows = plan.new_records
        may_be_marked = [Fate.NEW] if plan.end_columns else []  # a new row may be a marked one that is back
        plan.replacing = events.where(fates.of(*may_be_marked, Fate.CHANGED, Fate.RESHAPED)).select(key)
        plan.counts.updated = fates.count(Fate.CHANGED)


def plan_arrays(plan: TablePlan, load: TableLoad, owner: TablePlan) -> None:
    """The items of the rows that the owner writes anew take the place of the stored ones."""
    records, items = owner.new_records, plan.rows
    if not owner.stored.has_rows():  # it is new, or someone has emptied it
        plan.deletes.append(Filter())
    elif records:
        keys = records.select(owner.types(*owner.key))
        plan.deletes.append(Filter(among=keys.renamed(plan.types(*load.parent_key), owner.key)))
    if items and len(records) < len(owner.fetched):
        items = items.within(records.select(FINGERPRINTS))
        items = items.where(items.newest(plan.types(*load.key)))  # the record itself may have come twice
    plan.rows = items
    plan.counts.rows = plan.counts.inserted = len(items)


def _rows_to_complete(merge: Merge, keys: RowSet) -> RowSet:
    """The stored rows that `partial` records add to. Where all was read again, nothing old is kept."""
    plan, load = merge.plan, merge.load
    if load.is_read_anew:
        return RowSet.collect({})
    read_again = merge.parents if load.endpoint.brings_only_changes and merge.walks else None
    fields = [column for column in plan.schema if not column.startswith(OWN_PREFIX)]
    return plan.live_rows(Filter(among=keys, not_among=read_again), *fields)


def _refuse_other_accounts_keys(merge: Merge, events: RowSet, fates: Fates) -> None:
    """Two accounts often count their ids from 1, and would then take turns at replacing each other's rows."""
    plan, others = merge.plan, merge.writer.other_accounts
    if merge.load.to.adopt or not others:
        return
    matched = events.where(fates.of(Fate.CHANGED, Fate.OUTDATED))
    matched = matched.where(invert(matched.mask(lambda batch: batch[GONE])))
    keys = matched.select(plan.types(*plan.key))
    theirs = plan.live_rows(Filter(among=keys, sources=[other.source for other in others]))
    if differing := theirs.without(matched.select(plan.types(*plan.key, FINGERPRINT))):
        keys = differing.select(keys.schema)
        owner = next(other for other in others if plan.stored.count(Filter(among=keys, sources=[other.source])))
        raise merge.writer.shared_key_error(merge.load, owner)


def _delete_reported(merge: Merge, events: RowSet, fates: Fates) -> None:
    """The keys that came as tombstones, or no longer pass `where`. Another writer's rows stay."""
    plan = merge.plan
    key = plan.types(*plan.key)
    deleted, not_stored = events.where(fates.of(Fate.DELETED)), events.where(fates.of(Fate.NOT_STORED))
    if deleted:
        sources = [*merge.writer.sources, ""]
        if not merge.load.endpoint.conditions.local:  # asking for tombstones is itself an edit of the request
            sources += merge.writer.earlier_requests
        plan.delete(plan.live_rows(Filter(among=deleted.select(key), sources=sources)), marks=merge.marks)
    # A key that the table lacks may still have children in this load. Of those that `where` drops, that goes only for
    # the ones that also came in a version that passes.
    followed_up = not_stored
    if not merge.load.endpoint.has_tombstones:
        followed_up = not_stored.within(events.where(fates.of(Fate.OUTDATED)).select(key))
    if followed_up:
        plan.deletions.append(Deletion(followed_up.select(key), merge.marks))
    remembered = not_stored if _remembers_all(merge, not_stored) else followed_up
    merge.absences.add(deleted.followed_by(remembered).select(plan.types(*plan.key, SENT)), merge.deleted_key)


def _remembers_all(merge: Merge, not_stored: RowSet) -> bool:
    """Whether to list the deletions of keys that the table lacks. If they are many or old, only their time is noted.

    A slower run may bring such a row as it was before, and under a window no later run would put that right.
    """
    span = merge.load.plan.span
    if span is None or not not_stored:
        return False
    is_past = span.end < whole_second(merge.load.plan.now)
    changed_until = version_at(span.end) if is_past else last_sent(not_stored)
    if changed_until > merge.plan.now - KEPT_FOR and len(not_stored) <= _MOST_REMEMBERED:
        return True
    merge.absences.forget(changed_until)
    return False


def _delete_children_of_gone(merge: Merge, outdated: RowSet) -> None:
    """Of the keys that this run brings too late, a later one may have deleted some. Their children stay out too."""
    plan = merge.plan
    if gone := outdated.without(plan.live_rows(Filter(among=outdated)).select(outdated.schema)):
        plan.deletions.append(Deletion(gone, merge.marks))


def _begin_history(plan: TablePlan) -> None:
    """The rows that another mode has left become first versions, from just before this load."""
    if plan.stored.has_rows():
        keys = plan.stored.scan(plan.types(*plan.key), Filter()).distinct()
        plan.updates.append(Update(keys.with_value(VALID_FROM, TIME, plan.time - timedelta(microseconds=1)), plan.key))


def _new_versions(merge: Merge, changed: RowSet) -> RowSet:
    """Those of the changed records that differ in a stored column. The versions before them are closed."""
    plan = merge.plan
    if not changed:
        return changed
    key = plan.types(*plan.key)
    values = [column for column in plan.schema if not column.startswith(OWN_PREFIX)]
    current = plan.live_rows(Filter(among=changed.select(key)), *values)
    # Appends may have left several rows with a key, and then one version takes the place of all.
    repeated = current.where(invert(current.newest(key))).select(key)
    as_stored = plan.stored.as_stored(changed.select(plan.types(*values)), plan.json_columns)
    is_same = as_stored.among(current.without(repeated).select(plan.types(*values)))
    merge.confirm(changed.where(is_same), plan.key, FINGERPRINT, VERSION)
    versions = changed.where(invert(is_same))
    plan.close(current.within(versions.select(key)))
    return versions
