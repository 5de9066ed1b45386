"""What the tables may hold, worked out from the shop's own orders and the rules in docs/modes.md.

It imports nothing of the product. A table is a Counter of rows, and each order's rows are judged by themselves.
"""

import json
from collections import Counter, defaultdict
from decimal import Decimal, InvalidOperation

CLOSED, MARKED = ("closed", True), ("marked", True)
"""Cells that stand for the time at which `history` closed a row, or `merge` marked it as deleted."""


class Oracle:
    """For one round. While the API stands still, a load has exactly one right outcome.

    Once it has moved, a load may have read each order in any of the round's versions, and an earlier try may have
    committed an earlier one. A load that has seen no change is *settled*, and must end with each order's last version.
    """

    def __init__(self, scenario, shop, before, is_refresh=False, has_expired=False):
        self._scenario, self._shop = scenario, shop
        self._before = {table: _by_order(rows) for table, rows in before.items()}
        mode, window = scenario.mode, scenario.window
        self._goes_by_key = mode in ("merge", "history")
        self._starts_empty = not self._goes_by_key and (is_refresh or mode != "append")
        self._sees_deletions = is_refresh or has_expired or not window or scenario.deleted == "tombstone"
        # Such a load takes the place of an earlier try's, where others add to it.
        self._replaces_itself = not self._goes_by_key and (is_refresh or window in (None, "interval"))

    def only_outcome(self, table):
        """For a round in which the API has not moved."""
        return sum((outcome for (outcome,) in self._outcomes(table, is_settled=True).values()), Counter())

    def deletes_an_order(self):
        """Whether the round's load has to remove, close or mark an order that the table holds as current."""
        held = self._before["orders"]
        gone = [number for number, (*_, last) in self._shop.versions.items() if not last.order]
        is_held = any(row.isdisjoint([CLOSED, MARKED]) for number in gone for row in held[number])
        return is_held and (self._sees_deletions if self._goes_by_key else self._starts_empty)

    def is_loaded(self, table, rows, is_settled):
        return not self.wrong_orders(table, rows, is_settled)

    def wrong_orders(self, table, rows, is_settled):
        """Each order whose rows no load could have left, with those rows and the right ones."""
        found, outcomes = _by_order(rows), self._outcomes(table, is_settled)
        numbers = found.keys() | outcomes.keys()
        return {n: (found[n], outcomes.get(n, [])) for n in numbers if found[n] not in outcomes.get(n, [])}

    def has_lost_its_orphans(self, rows, old):
        """Whether these are the `old` lines, but for those that the commit of their deleted orders has taken along."""
        found, old = _by_order(rows), _by_order(old)
        for number in found.keys() | old.keys():
            is_alive = {bool(version.order) for version in self._shop.versions.get(number, [])}
            right = [old[number] if each else self._ended("lines", old[number]) for each in is_alive]
            if found[number] not in right:
                return False
        return self._scenario.mode != "append"

    def is_between(self, table, rows, old):
        """For a commit in several steps: no row that stays is missing, and each is an old one or a new one."""
        staying, possible, old_by_order = Counter(), Counter(), _by_order(old)
        for number, outcomes in self._outcomes(table, is_settled=False).items():
            common = old_by_order[number]
            for outcome in outcomes:
                common, possible = common & outcome, possible + outcome
            staying += common
        return staying <= rows <= old + possible

    def _outcomes(self, table, is_settled):
        outcomes = {}
        for number, (*earlier, last) in self._shop.versions.items():
            start = Counter() if self._starts_empty else self._before[table][number]
            reached = []
            for version in [] if is_settled and self._replaces_itself else earlier:
                reached += [self._applied(table, number, rows, version) for rows in [start, *reached]]
            with_last = [self._applied(table, number, rows, last) for rows in [start, *reached]]
            outcomes[number] = with_last if is_settled else reached + with_last
        return outcomes

    def _applied(self, table, number, held, version):
        """One order's rows, once a load has brought this version of it."""
        if not version.order:
            return self._ended(table, held) if self._goes_by_key and self._sees_deletions else held
        rows = counted(self._rows(table, number, version))
        if self._keeps_history(table):
            return held if rows and rows <= held else self._ended(table, held) + rows
        if self._scenario.mode != "append":
            return rows
        return held | rows if self._scenario.window else held + rows

    def _ended(self, table, held):
        if self._keeps_history(table):
            return Counter(row | {CLOSED} for row in held.elements())
        if self._scenario.marks_deleted and table == "orders":
            return Counter(row | {MARKED} for row in held.elements())
        return Counter()

    def _keeps_history(self, table):
        return self._scenario.mode == "history" and table != "orders__tags"

    def _rows(self, table, number, version):
        tags = version.order["tags"]
        if table == "lines":
            return [{**line, "_parent_id": number} for line in version.lines]
        if table == "orders__tags":
            return [{"value": tag, "_parent_id": number, "_index": at} for at, tag in enumerate(tags)]
        text = None if self._scenario.child_tables else json.dumps(tags, separators=(",", ":"))
        return [{**version.order, "tags": text}]


def orphaned_orders(tables):
    """Those that have current lines, and no current row themselves."""
    orders, lines = (
        _by_order(Counter(row for row in tables[name] if row.isdisjoint([CLOSED, MARKED])))
        for name in ("orders", "lines")
    )
    return sorted(lines.keys() - orders.keys())


def counted(rows):
    """The rows in a form that is the same for every destination, and before and after a column is widened.

    Rows that point to an order count only until they are marked as deleted.
    """
    return Counter(
        frozenset(_cells(row)) for row in rows if not (row.get("_restingest_deleted_at") and "_parent_id" in row)
    )


def _cells(row):
    for name, value in row.items():
        if value in (None, ""):
            continue
        if name == "_restingest_valid_to":
            yield CLOSED
        elif name == "_restingest_deleted_at":
            yield MARKED
        elif not name.startswith("_restingest"):
            yield name, _spelled(name, value)


def _spelled(name, value):
    if name == "paid":
        return value if isinstance(value, str) else json.dumps(bool(value))
    try:
        return Decimal(str(value))
    except InvalidOperation:
        return value


def _by_order(rows):
    orders = defaultdict(Counter)
    for row, count in rows.items():
        orders[next((value for name, value in row if name in ("id", "_parent_id")), None)][row] = count
    return orders
