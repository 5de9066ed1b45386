"""The changes that a load makes to marks and to pending parents. They are plain data, as a later task may store them.

A table's mark is its strategy's state, with the `column` that it follows and the time at which all was last
`refreshed`. A parent's mark is the strategy's state too, with a digest of its `request`.
"""

import functools
import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, Any

from ..common.digests import digest
from ..common.duplicates import DuplicateFilter
from ..common.errors import errors_at
from ..common.wording import counted
from ..config.windows import Bookmark, Span, Window
from ..extract.parents import lines_file
from ..extract.workspace import Workspace
from ..incremental.plan import Plan
from ..incremental.strategy import Result, strategy_for
from ..load.planner import StateUpdates
from ..load.store import State, StateChange, StateKey, Store, readable
from .partitions import PartitionStates, as_rows

log = logging.getLogger(__name__)
PENDING_VERSION = 1
_at = datetime.fromisoformat


class Lines:
    """Lists of JSON values on disk, to be read any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __del__(self) -> None:
        self._file.close()

    @classmethod
    def of(cls, items: Iterable[Any]) -> "Lines":
        return cls(lines_file(json.dumps(item).encode() + b"\n" for item in items))

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return map(json.loads, self._file)

    def copy(self) -> IO[bytes]:
        self._file.seek(0)
        return lines_file(self._file)


@dataclass
class MarkMove:
    keys: list[StateKey]
    """Each table that the window fills has a mark of its own, as any one may be dropped."""
    plan: Plan
    """From the start of the run's span to the end of what is loaded."""
    mark: datetime | None
    parents: Lines | None = None
    """For each parent that was read in full: its name, the digest of its request, its start, its own mark and
    perhaps its bookmark."""
    bookmark: Bookmark | None = field(default=None, repr=False)


@dataclass
class PendingMove:
    key: StateKey
    tables: list[str]
    """Those that lack a skipped parent's rows, and get an answering one's."""
    parents: Lines
    """The name of each parent, with its `request` and `start` if it was skipped, or None if it has answered."""


def usable(state: State | None, window: Window) -> State | None:
    """A mark of another column says nothing about this one."""
    return state if state and state.get("column", window.version_column) == window.version_column else None


class Moves:
    """One window's moves, of one task or of all. `held` says why the marks must stay, if they must."""

    def __init__(self, store: Store, owner: str, window: Window) -> None:
        self._store, self._owner, self._window, self._strategy = store, owner, window, strategy_for(window)
        self.mark: MarkMove | None = None
        self.pending: list[PendingMove] = []
        self.held = ""
        self.resets = False
        """Whether the run is a full refresh, after which nothing that was stored counts."""
        self._marks_seen: list[State | None] = []
        self._parents_moved = 0

    def updates(self) -> StateUpdates:
        updates = {move.key: functools.partial(self._change_pending, move) for move in self.pending}
        for key in self.mark.keys if self.mark else ():
            updates[key] = functools.partial(self._change_mark, key)
        return updates

    def report(self) -> None:
        """Log what has become of the mark. Call it once the updates are committed."""
        before, after = (self._marks_seen[0], self._marks_seen[-1]) if self._marks_seen else (None, None)
        was, now = map(self._strategy.describe, (before, after))
        has_moved = self._strategy.has_moved(before, after)
        if self.held:
            log.warning("%s: the mark stays at %s, as %s", self._owner, now, self.held)
        elif self.mark and self.mark.parents:
            newest = f", and the newest has moved from {was} to {now}" if has_moved else ""
            log.info("%s: the mark is stored for %s%s", self._owner, counted(self._parents_moved, "parent"), newest)
        elif self.resets:
            log.info("%s: the mark is reset from %s to %s by the full refresh", self._owner, was, now)
        elif not has_moved:
            log.info("%s: the mark stays at %s, as nothing newer came", self._owner, now)
        else:
            assert self.mark
            is_late = self.mark.mark == self.mark.plan.mark_at(self.mark.plan.now)
            why = "as far as a run may take it" if is_late else "the newest that came"
            log.info("%s: the mark has moved from %s to %s, %s", self._owner, was, now, why)

    def stage(self, workspace: Workspace) -> None:
        """Leave the moves for the task that runs once all descendants have loaded."""
        workspace.delete()
        workspace.stamp()
        mark: list[Any] | None = None
        if move := self.mark:
            mark = [move.keys, move.plan.plain(), move.mark and move.mark.isoformat(), move.parents is not None]
            mark += [] if move.bookmark is None else [move.bookmark]
            if move.parents:
                workspace.put("parents", move.parents.copy())
        for number, pending in enumerate(self.pending):
            workspace.put(f"pending-{number}", pending.parents.copy())
        pending_keys = [[each.key, each.tables] for each in self.pending]
        workspace.write("moves", {"mark": mark, "pending": pending_keys, "held": self.held, "resets": self.resets})

    def add_staged(self, workspace: Workspace) -> bool:
        """False if they are no longer there."""
        if (staged := workspace.read("moves")) is None:
            return False
        self.held, self.resets = self.held or staged["held"], self.resets or staged["resets"]
        if staged["mark"]:
            keys, plan, mark, has_parents, *bookmark = staged["mark"]
            self.mark = MarkMove([StateKey(*key) for key in keys], Plan.from_plain(plan), mark and _at(mark))
            self.mark.bookmark = bookmark[0] if bookmark else None
            if has_parents:
                if (file := workspace.get("parents")) is None:
                    return False
                self.mark.parents = Lines(file)
        for number, (key, tables) in enumerate(staged["pending"]):
            if (file := workspace.get(f"pending-{number}")) is None:
                return False
            self.pending.append(PendingMove(StateKey(*key), tables, Lines(file)))
        return True

    def _change_mark(self, key: StateKey, stored: State | None) -> StateChange | None:
        move = self.mark
        assert move and move.plan.span
        state = None if self.resets else usable(stored, self._window)
        with errors_at(f"table {key.table!r}"):
            span = move.plan.span
            if move.parents:  # it is each parent's mark that the run went on from
                span = Span(self._strategy.plan(None, None, move.plan.now).start, span.end)
            moved = state if self.held else self._strategy.advance(state, Result(span, move.mark, move.bookmark))
            partitions = None
            if moved and move.parents and not self.held:
                partitions = as_rows(self._parent_marks(key, move, moved, goes_on=state is not None))
        if moved:
            refreshed = state.get("refreshed") if state else move.plan.now.isoformat()
            moved = {**moved, "column": self._window.version_column, "refreshed": refreshed}
        if key == move.keys[0]:
            self._marks_seen = [self._marks_seen[0] if self._marks_seen else usable(stored, self._window), moved]
            self._parents_moved = max(self._parents_moved, len(partitions or ()))
        if moved == stored and not partitions and not self.resets:
            return None
        return StateChange(moved, partitions, clears_partitions=state is None)

    def _parent_marks(
        self, key: StateKey, move: MarkMove, overall: State, *, goes_on: bool
    ) -> Iterator[tuple[str, State]]:
        assert move.parents and move.plan.span
        stored = PartitionStates(self._store, key, None if goes_on else [])
        # With a mark of its own, a quiet parent would walk every slice since then in each run.
        together = move.plan.mark_at(self._strategy.mark_in(overall)) if self._window.step else None
        for name, request, start, mark, *bookmark in move.parents:
            state = stored.get(name)
            if state and state["request"] != request:
                state = None
            result = Result(Span(_at(start), move.plan.span.end), together or (mark and _at(mark)), *bookmark)
            moved = self._strategy.advance(state, result)
            if moved and (moved := {**moved, "request": request}) != state:
                yield name, moved

    def _change_pending(self, move: PendingMove, state: State | None) -> StateChange | None:
        readable(state, move.key, PENDING_VERSION)
        stored = PartitionStates(self._store, move.key, None if self.resets else (name for name, _ in move.parents))

        def outcomes() -> Iterator[tuple[str, State | None]]:
            yield from move.parents
            if self.resets:  # a refresh has asked for all parents that there still are
                skipped = DuplicateFilter([digest(name)] for name, _ in move.parents)
                yield from ((name, None) for name, _ in stored if digest(name) not in skipped)

        def changes() -> Iterator[tuple[str, State | None]]:
            for name, skipped in outcomes():
                before = stored.get(name)
                owed = set(before["tables"] if before else ())
                after = None
                if skipped:
                    start = min(skipped["start"], (before or skipped)["start"])
                    tables = sorted(owed.union(move.tables))
                    after = {"version": PENDING_VERSION, **skipped, "start": start, "tables": tables}
                elif before and not owed.issubset(move.tables):  # another task's children still lack it
                    after = {**before, "tables": sorted(owed.difference(move.tables))}
                if after != before:
                    yield name, after

        rows = as_rows(changes())
        return StateChange({"version": PENDING_VERSION}, rows) if rows else None
