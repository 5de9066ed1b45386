"""Saves an extraction as it goes, so that a later try can go on from its last saved page."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from ..common.errors import DataError, LoadError, Overtaken, PaginationError
from ..common.json_values import as_text, decode
from ..config.paginators import PageRequest
from ..config.windows import Span
from ..http.redaction import Redactor
from ..paging.counts import WalkCounts
from ..paging.position import BEFORE_THE_FIRST_PAGE, Position
from ..tables.staged_data import Snapshot, StagedData
from .partitions import Partition
from .walks import WalkResult
from .workspace import Workspace

log = logging.getLogger(__name__)

_SAVE_EVERY_PAGES = 200
_SAVE_EVERY_SECONDS = 30
# Pages that come fast and large are cheaper to fetch again than to save, so they wait for the clock.
_MOST_BYTES_FOR_PAGE_COUNT = 8 << 20
_FEWEST_PAGES_WORTH_SAVING = 10
_USABLE_FOR_SECONDS = 86_400


@dataclass
class Checkpoint:
    """How far each group has come, by the events that have been dealt with."""

    done_below: int = 0
    done: set[int] = field(default_factory=set)
    open: dict[int, tuple[int, Position | None]] = field(default_factory=dict)
    """For each group under way: which of its walks, and where in it. None is a place from which no try can go on."""
    ended: dict[int, list[WalkResult]] = field(default_factory=dict)
    """The earlier walks of those groups."""
    spans_left: dict[int, list[Span]] = field(default_factory=dict)
    """For those whose walk has been halved: the parts of its slice that are still to be read."""

    def is_done(self, group: int) -> bool:
        return group < self.done_below or group in self.done

    def go_on_with(self, partition: Partition, spans: Sequence[Span]) -> None:
        """The partition is over. Next come these parts of its slice, or with none the group's next walk."""
        walk = partition.walk or 0
        self.open[partition.group] = walk if spans else walk + 1, BEFORE_THE_FIRST_PAGE
        self.spans_left[partition.group] = list(spans)

    def finish(self, group: int) -> list[WalkResult]:
        self.open.pop(group, None)
        self.spans_left.pop(group, None)
        self.done.add(group)
        while self.done_below in self.done:
            self.done.remove(self.done_below)
            self.done_below += 1
        return self.ended.pop(group, [])

    def left_of(self, group: int, walks: list[Partition]) -> list[Partition]:
        """What is still to do of all the walks of a group."""
        number, position = self.open.get(group, (0, BEFORE_THE_FIRST_PAGE))
        if spans := self.spans_left.get(group):
            return [*walks[number].in_parts(spans), *walks[number + 1 :]]
        if position != BEFORE_THE_FIRST_PAGE:
            return [replace(walks[number], position=position), *walks[number + 1 :]]
        return walks[number:]

    @property
    def progress(self) -> list[Any]:
        """Plain data that changes as walks end or are halved."""
        walks = [[group, walk, len(self.spans_left.get(group, ()))] for group, (walk, _) in sorted(self.open.items())]
        return [self.done_below + len(self.done), walks]


def interrupted_at(workspace: Workspace) -> datetime | None:
    """The time of an earlier try whose work can be taken up. This try goes by it, to ask for the same window."""
    stamp = workspace.read_stamp()
    is_usable = stamp and time.time() - stamp["at"] < _USABLE_FOR_SECONDS
    return datetime.fromisoformat(stamp["now"]) if stamp and is_usable else None


@contextmanager
def starting_over_on_bad_rows(workspace: Workspace) -> Iterator[None]:
    """After these errors the saved pages are in doubt themselves, and a try that kept them would fail again."""
    try:
        yield
    except (DataError, PaginationError) as error:
        workspace.delete()
        if isinstance(error, Overtaken):  # an export's rows are as old as its job
            workspace.jobs.delete()
            workspace.for_missed_windows.jobs.delete()
        raise


class Checkpointer:
    """Saves and loads one extraction's checkpoint, with the rows that were staged up to it.

    `settings` stands for all that decides which rows come. Work saved under other settings is not used.
    """

    def __init__(self, workspace: Workspace, name: str, settings: str, now: datetime, redactor: Redactor) -> None:
        self._workspace, self._folder = workspace, workspace / name
        self._settings, self._now, self._redactor = settings, now, redactor
        self._postponed_until = 0.0
        self._reset()

    def postpone(self, until: float) -> None:
        """What is saved from now on has to be usable at this epoch time."""
        self._postponed_until = until
        self.stamp()

    def stamp(self) -> None:
        self._workspace.stamp(now=self._now.isoformat(), at=self._used_at)

    @property
    def _used_at(self) -> float:
        return max(time.time(), self._postponed_until)

    def _reset(self) -> None:
        self._parts, self._is_whole = 0, False
        self._saved = Snapshot()
        self._saved_at, self._saving_took = time.monotonic(), 0.0

    def load(self) -> tuple[StagedData, Checkpoint] | None:
        state = self._folder.read("state")
        if state is None:
            return None
        if state["settings"] != self._settings or time.time() - state["at"] >= _USABLE_FOR_SECONDS:
            self.discard("the settings or the parents have changed, or it is over a day old")
            return None
        staged = StagedData()
        for number in range(state["parts"]):
            if (part := self._folder.get(f"part-{number}")) is None:
                self.discard("its staged rows are gone")
                return None
            staged.absorb(part)
        self._parts, self._saved = state["parts"], staged.snapshot()
        self._is_whole = state.get("is_whole", False)
        positions = {group: (walk, _read_position(text)) for group, walk, text in state["open"]}
        # The first release saved neither of these.
        ended = {group: [WalkResult(**each) for each in results] for group, results in state.get("ended", [])}
        spans_left = {group: list(map(_read_span, spans)) for group, spans in state.get("spans_left", [])}
        log.info("Resuming after page %s, where an earlier try stopped", f"{staged.counts.pages:,}")
        return staged, Checkpoint(state["done_below"], set(state["done"]), dict(positions), ended, spans_left)

    def discard(self, reason: str) -> None:
        log.info("Starting over instead of resuming an earlier try: %s", reason)
        self._folder.delete()
        self._reset()

    def is_due(self, staged: StagedData) -> bool:
        waited = time.monotonic() - self._saved_at
        if waited < 10 * self._saving_took and waited < _SAVE_EVERY_SECONDS:
            return False
        if waited >= max(_SAVE_EVERY_SECONDS, 10 * self._saving_took):
            return True
        if self._unsaved_pages(staged) < _SAVE_EVERY_PAGES:
            return False
        unsaved = sum(table.size for table in staged.tables.values()) - sum(self._saved.sizes.values())
        return unsaved < _MOST_BYTES_FOR_PAGE_COUNT

    def is_worth_saving(self, staged: StagedData) -> bool:
        return self._unsaved_pages(staged) >= _FEWEST_PAGES_WORTH_SAVING

    def can_save(self, checkpoint: Checkpoint) -> bool:
        return all(position and self._write_position(position) for _, position in checkpoint.open.values())

    def save(self, staged: StagedData, checkpoint: Checkpoint) -> None:
        """The state is written last, so a try that dies halfway leaves the earlier state whole."""
        started = time.monotonic()
        self.stamp()
        self._folder.put(f"part-{self._parts}", staged.export(self._saved))
        state = {
            "settings": self._settings,
            "at": self._used_at,
            "is_whole": self._is_whole,
            "parts": self._parts + 1,
            "done_below": checkpoint.done_below,
            "done": sorted(checkpoint.done),
            "open": [[group, walk, at and self._write_position(at)] for group, (walk, at) in checkpoint.open.items()],
            "ended": [[group, list(map(asdict, results))] for group, results in checkpoint.ended.items()],
            "spans_left": [[group, list(map(_write_span, spans))] for group, spans in checkpoint.spans_left.items()],
        }
        self._folder.write("state", state)
        self._parts, self._saved, self._saved_at = self._parts + 1, staged.snapshot(), time.monotonic()
        self._saving_took = self._saved_at - started

    def save_whole(self, staged: StagedData, groups: int, until: float) -> None:
        """Save a finished extraction, in place of its parts: the steps after the last page may have changed rows."""
        if not self._is_whole:
            self._folder.delete()
            self._reset()
        self._is_whole, self._postponed_until = True, until
        self.save(staged, Checkpoint(done_below=groups))

    def save_failure(self, message: str, transient: bool) -> None:
        """For a failure that the task has got past, and is not to meet anew when it is back from a wait."""
        (self._folder / "failure").write(
            "error", {"message": self._redactor.redact_message(message), "transient": transient}
        )

    def raise_saved_failure(self) -> None:
        """It is raised once, so that a retry tries again."""
        if failure := (self._folder / "failure").read("error"):
            (self._folder / "failure").delete()
            raise LoadError(failure["message"], transient=failure["transient"])

    def _unsaved_pages(self, staged: StagedData) -> int:
        return staged.counts.pages - self._saved.counts["pages"]

    def _write_position(self, position: Position) -> str | None:
        """None where it cannot be written without a secret."""
        request = position.request
        link = request.link and self._redactor.without_secret_params(request.link)  # the client adds those again
        text = as_text([request.values, link, position.digest, asdict(position.counts)])
        return text if self._redactor.may_store(text) else None


def _write_span(span: Span) -> list[str]:
    return [span.start.isoformat(), span.end.isoformat()]


def _read_span(ends: list[str]) -> Span:
    return Span(*map(datetime.fromisoformat, ends))


def _read_position(text: str) -> Position:
    fields: list[Any] = decode(text)
    values, link, digest, counts = fields
    return Position(PageRequest(values, link), digest, WalkCounts(**counts))
