"""Sets each fetched row beside the stored one with its key, and says what becomes of it."""

from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from ..tables.columns import FINGERPRINT, GONE, SENT, VERSION
from .masks import Mask, to_bytes
from .rowset import IDENTITY, POSITION, RowSet, first_of_each
from .table_plan import TablePlan

OLDEST = -(2**63)
_ENDED, _REPEATED = "#ended", "#repeated"


class Fate(IntEnum):
    OUTDATED = 0
    """The load or the table has a newer version."""
    NEW = 1
    CHANGED = 2
    RESHAPED = 3
    """The record is the same, but the stored row may not be what it gives now."""
    UNCHANGED = 4
    DELETED = 5
    NOT_STORED = 6
    """The deletion of a key that the table does not have."""


class Fates:
    """One for each of `fetched`. It and `stored` have the key and the hidden columns, and `stored` the end columns.

    `keys` are the distinct keys of `fetched`.
    """

    def __init__(self, plan: TablePlan, fetched: RowSet, keys: RowSet, stored: RowSet, *, is_refresh: bool) -> None:
        self._plan, self._is_refresh = plan, is_refresh
        self._has_versions = VERSION in fetched.schema and not is_refresh
        fetched = fetched.select({**fetched.schema, **plan.types(VERSION)})
        self._fates = bytearray(len(fetched))
        for mine, theirs in fetched.paired(stored, keys.schema):
            winners = mine.set_column(mine.column_names.index(GONE), GONE, mine[GONE].fill_null(False))
            if len(keys) < len(fetched):
                winners = _last_words(winners)
            fates = self._decide(winners, self._stored_beside(winners, theirs))
            if len(winners) == len(fetched):  # then they are in their order
                self._fates[:] = to_bytes(fates.combine_chunks())
                continue
            for position, fate in zip(winners[POSITION].to_pylist(), fates.to_pylist(), strict=True):
                self._fates[position] = fate

    def of(self, *fates: Fate) -> Mask:
        return bytes(self._fates).translate(bytes(number in fates for number in range(256)))

    def count(self, *fates: Fate) -> int:
        return sum(map(self._fates.count, fates))

    def _stored_beside(self, winners: pa.Table, stored: pa.Table) -> pa.Table:
        """The newest stored row of each winner's key, live ones first, or else nulls."""
        ended = self._plan.has_ended(stored)
        newest = first_of_each(
            stored.append_column(_ENDED, ended), [(_ENDED, "ascending"), (VERSION, "descending"), (SENT, "descending")]
        )
        is_repeated = pa.repeat(False, len(newest))
        if len(newest) < len(stored):
            counts = pc.value_counts(stored[IDENTITY].filter(pc.invert(ended)))
            is_repeated = pc.is_in(
                newest[IDENTITY], counts.field("values").filter(pc.greater(counts.field("counts"), 1))
            )
        newest = newest.append_column(_REPEATED, is_repeated)
        return newest.take(pc.index_in(winners[IDENTITY], newest[IDENTITY]))

    def _decide(self, mine: pa.Table, theirs: pa.Table) -> pa.ChunkedArray:
        is_live = pc.invert(theirs[_ENDED].fill_null(True))
        has_old_shape = pc.less(theirs[SENT], self._plan.ledger.shaped_since).fill_null(True)
        cases = {
            Fate.OUTDATED: pc.invert(self._is_newer(mine, theirs)),
            Fate.DELETED: pc.and_(mine[GONE], is_live),
            Fate.NOT_STORED: mine[GONE],
            Fate.NEW: pc.invert(is_live),
            Fate.CHANGED: pc.not_equal(mine[FINGERPRINT], theirs[FINGERPRINT]).fill_null(True),
            Fate.RESHAPED: pc.or_(pc.or_(has_old_shape, theirs[_REPEATED]), self._is_refresh),
        }
        conditions = pc.make_struct(*cases.values(), field_names=[fate.name for fate in cases])
        return pc.case_when(conditions, *map(int, cases), int(Fate.UNCHANGED))

    def _is_newer(self, mine: pa.Table, theirs: pa.Table) -> pa.ChunkedArray:
        """By the Watermark's column, where null is oldest, and else by which request was sent later."""
        # A time in the future is from a wrong clock, and must not shut out all later runs.
        is_wrong = pc.greater(theirs[SENT], self._plan.now)
        was_sent_later = pc.or_(pc.greater_equal(mine[SENT], theirs[SENT]), is_wrong).fill_null(True)
        if not self._has_versions:
            return was_sent_later
        is_comparable = pc.greater_equal(theirs[SENT].fill_null(0), self._plan.ledger.versioned_since)
        new, old = mine[VERSION].fill_null(OLDEST), theirs[VERSION].fill_null(OLDEST)
        decides = pc.and_not(pc.and_(is_comparable, pc.not_equal(new, old)), _is_undated_deletion(mine))
        return pc.if_else(decides, pc.greater(new, old), was_sent_later)


def _last_words(rows: pa.Table) -> pa.Table:
    """One row for each key: its newest version, or its last row if that is a deletion with no version."""
    last = first_of_each(rows, [(POSITION, "descending")])
    if len(last) == len(rows):
        return rows
    ended = last.filter(_is_undated_deletion(last))
    others = rows.filter(pc.invert(pc.or_(_is_undated_deletion(rows), pc.is_in(rows[IDENTITY], ended[IDENTITY]))))
    return pa.concat_tables([ended, first_of_each(others, [(VERSION, "descending"), (POSITION, "descending")])])


def _is_undated_deletion(rows: pa.Table) -> pa.ChunkedArray:
    return pc.and_(rows[GONE], pc.is_null(rows[VERSION]))
