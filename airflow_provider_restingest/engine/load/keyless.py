"""`merge` of a child that has no key: each fetched parent's rows are what the API has now. Equal rows are one key."""

import pyarrow.compute as pc

from ..common.errors import LoadError
from ..tables.columns import FINGERPRINT, REQUEST, SENT
from .masks import invert
from .merge import Merge
from .rowset import RowSet
from .store import FINGERPRINTS, TAG, Filter


def plan_keyless(merge: Merge) -> None:
    plan, load = merge.plan, merge.load
    if not merge.parent_key:  # there have never been any parents
        return
    rows = merge.without_outdated(plan.rows)
    stored, foreign = _stored_rows(merge, rows)
    # Rows that another mode or an earlier release stored have no request, and perhaps no fingerprint.
    unknown = stored.where(stored.mask(lambda batch: pc.is_null(batch[REQUEST]))).select(plan.types(*merge.parent_key))
    if unknown:
        plan.deletes.append(Filter(among=unknown, not_among=foreign))
    known = stored.without(unknown)
    again = known.within(rows.select(FINGERPRINTS))
    if rows and not (again or merge.is_steady or load.is_dated or load.is_refresh):
        _refuse_other_request(merge, known)

    added, surplus = rows.beyond(again.select(FINGERPRINTS)), again.beyond(rows.select(FINGERPRINTS))
    merge.refuse_too_late(added)
    since = plan.now if load.is_read_anew else plan.ledger.shaped_since
    is_intact = again.mask(lambda batch: pc.and_not(pc.greater_equal(batch[SENT], since), plan.has_ended(batch)))
    # Equal rows cannot be told apart, so where their number or their request changes, all of them are written anew.
    brought = rows.select(plan.types(FINGERPRINT, REQUEST))
    rewritten = added.followed_by(surplus, again.where(invert(is_intact)), again.without(brought)).select(FINGERPRINTS)
    if replaced := again.within(rewritten):
        plan.deletes.append(Filter(among=replaced.select(FINGERPRINTS), not_among=foreign))
    if absent := merge.absent_rows(plan.rows.select(FINGERPRINTS), whatever_the_request=merge.is_steady):
        merge.delete_absent(absent.where(absent.mask(lambda batch: pc.is_valid(batch[REQUEST]))))
    unchanged = rows.without(rewritten)
    merge.confirm(unchanged.where(unchanged.newest(FINGERPRINTS)), [FINGERPRINT, REQUEST])
    plan.rows = rows.within(rewritten)
    plan.counts.rows, plan.counts.inserted = len(rows), len(added)
    plan.counts.deleted += len(surplus) + len(stored) - len(known)


def _stored_rows(merge: Merge, fetched: RowSet) -> tuple[RowSet, RowSet]:
    """The rows of the fetched parents, but for those of other writers, and the tags that those have."""
    plan, load, writer = merge.plan, merge.load, merge.writer
    parents = merge.walks.followed_by(fetched).select(plan.types(*merge.parent_key))
    for rival in writer.rivals if fetched else ():
        if plan.stored.count(Filter(among=parents, sources=[rival])):
            raise writer.rival_error(load, rival, "these parents")
    foreign = plan.stored.scan(plan.types(TAG), Filter(among=parents, sources=writer.foreign_sources)).distinct()
    columns = {**plan.types(*merge.parent_key, FINGERPRINT, SENT, REQUEST, TAG), **plan.end_columns}
    stored = plan.stored.scan(columns, Filter(among=parents)).without(foreign)
    if load.is_refresh:  # also those of the parents that are gone
        stored = stored.followed_by(plan.stored.scan(columns, Filter(sources=writer.sources[:1], not_among=parents)))
    return stored, foreign


def _refuse_other_request(merge: Merge, stored: RowSet) -> None:
    """None of the fetched rows is stored. Those that another request brought may be the same, in another form."""
    if stored.without(merge.walks.select(merge.plan.types(REQUEST))):
        raise LoadError(
            f"table {merge.load.table!r} has rows for these parents from another request, and without `key` there is "
            f"no telling whether they are the same. Set `key`. Or: {merge.load.how_to_reload}"
        )
