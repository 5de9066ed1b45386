"""What must hold after each try."""

from collections import Counter

from .oracle import Oracle, orphaned_orders

_IN_DOUBT = "may have started the job"


class Promises:
    def __init__(self, scenario, shop, target):
        self._scenario, self._shop, self._target = scenario, shop, target
        self._whole = {table: Counter() for table in scenario.tables}
        """Each table as it was last seen whole."""

    def take_as_loaded(self):
        """The shop's first round is in the tables already."""
        oracle = Oracle(self._scenario, self._shop, self._whole)
        self._whole = {table: oracle.only_outcome(table) for table in self._whole}
        assert self._target.read(self._scenario.tables) == self._whole, "the sample does not fit the shop any more"

    def next_round(self, is_refresh, has_expired):
        self._oracle = Oracle(self._scenario, self._shop, self._whole, is_refresh, has_expired)
        self._may_start_over = is_refresh or has_expired or self._shop.round == 0
        refreshes_windows = is_refresh and (self._scenario.mode, self._scenario.window) == ("append", "interval")
        self._commits_each_window = refreshes_windows or (self._scenario.is_sliced and self._shop.round == 0)
        self._exports_allowed, self._exports_seen, self.is_cleared = 1, 0, False
        self.deletes_rows = self._oracle.deletes_an_order()

    def clear(self):
        self._exports_allowed += 1
        self.is_cleared = True

    def broken_by(self, attempt, is_settled):
        yield from self._about_the_ending(attempt)
        yield from self._about_the_requests(attempt)
        found = self._target.read(self._scenario.tables)
        is_database = self._target.to["type"] == "database"
        if not is_database and (attempt.is_loaded or self._scenario.destination != "s3"):
            yield from (f"{name} has unlike files" for name in found if self._target.has_unlike_files(name))
        if attempt.is_loaded and self._scenario.mode in ("merge", "history") and self._scenario.children:
            yield from (f"order {number} is gone, and its lines are not" for number in orphaned_orders(found))
        # After a failure, what an earlier try of the run has committed may only now have been published.
        is_settled = is_settled if attempt.is_loaded else self.is_cleared
        for tables in self._scenario.commits if is_database else [[table] for table in found]:
            rows = {table: found[table] for table in tables}
            if all(self._oracle.is_loaded(table, rows[table], is_settled) for table in tables):
                self._whole |= rows
            elif attempt.is_loaded or not self._is_old(rows):
                yield "; ".join(self._describe(table, rows[table], is_settled) for table in tables)

    def _about_the_ending(self, attempt):
        failure = attempt.failure
        if failure and not failure.transient and not self._is_in_doubt(failure):
            yield f"the error is {'not transient' if failure.is_ours else 'not one of ours'}:\n{failure.text}"
        if not (attempt.is_loaded or failure or attempt.was_killed):
            yield "the load hung" if attempt.has_hung else f"the process died with {attempt.exit_code}"

    def excuses(self, attempt):
        """Whether a try may fail so with no fault of its own: docs/jobs.md, "A creation that gets no answer"."""
        return self._is_in_doubt(attempt.failure)

    def _is_in_doubt(self, failure):
        return self._scenario.job == "once" and failure.is_ours and _IN_DOUBT in failure.text

    def _about_the_requests(self, attempt):
        if self._shop.was_read_from_start and not self._may_start_over:
            yield "the mark or sync token was lost, so all was read again"
        if self._scenario.job != "once":
            return
        created = self._shop.exports_created
        if max(created.values(), default=0) > self._exports_allowed:
            yield "an export job was created again, though the user was told nothing"
        # The user has been told, or might have been but for the kill, or the job's rows may have been committed.
        was_cut_off_telling = attempt.was_killed and created.total() == self._exports_seen
        is_told = attempt.failure and self._is_in_doubt(attempt.failure)
        self._exports_allowed += bool(is_told or was_cut_off_telling or attempt.has_begun_a_commit)
        self._exports_seen = created.total()

    def _is_old(self, found):
        """Whether a try that did not end has left the tables as they were, or as far from that as the docs allow."""
        scenario, old = self._scenario, {table: self._whole[table] for table in found}
        if scenario.destination in ("mariadb", "mysql8"):
            found = {table: _with_booleans_repaired(rows) for table, rows in found.items()}
        if found == old:
            return True
        is_fanned_out = scenario.children == "fan-out" and "lines" in found
        if is_fanned_out and self._oracle.has_lost_its_orphans(found["lines"], old["lines"]):
            self._whole |= found
            return True
        goes_file_by_file = scenario.destination == "s3" and scenario.mode
        if goes_file_by_file or self._commits_each_window:
            return all(self._oracle.is_between(table, found[table], old[table]) for table in found)
        return False

    def _describe(self, table, rows, is_settled):
        wrong = self._oracle.wrong_orders(table, rows, is_settled)
        said = (
            f"{table} is {'' if rows == self._whole[table] else 'not '}as it was, and {len(wrong)} orders are not new"
        )
        for number, (found, right) in list(wrong.items())[:1]:
            said += f": order {number} has {_shown(found)}, and a load leaves {' or '.join(map(_shown, right))}"
        return said


def _shown(rows):
    return str([{name: str(value) for name, value in sorted(row) if name != "note"} for row in rows.elements()])


def _with_booleans_repaired(rows):
    """docs/databases.md: in MariaDB, a column that has just become text reads 1 for true until the next load."""
    repairs = {("paid", "1"): ("paid", "true"), ("paid", "0"): ("paid", "false")}
    return Counter(frozenset(repairs.get(cell, cell) for cell in row) for row in rows.elements())
