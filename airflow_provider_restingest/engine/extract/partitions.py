"""Partitions, and the queue that threads take them from."""

import heapq
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from ..common.places import MISSING
from ..config.windows import Span
from ..paging.position import Position
from .parents import Parent
from .threads import interleave

Event = TypeVar("Event")


@dataclass(frozen=True)
class Partition:
    """A piece of an endpoint's work. Each parent starts as one, and splits into one for each of its walks."""

    group: int
    """The parent's number. The partitions of one group run one after another."""
    parent: Parent
    rows: Any = MISSING
    """For a call: the value of `{rows}`."""
    walk: int | None = None
    """Its number among the group's walks. None until the parent has been split."""
    span: Span | None = None
    filters: int = 0
    """Which of the combinations of filter values it sends."""
    position: Position | None = None
    """The last page that an earlier try has staged."""
    is_redone: bool = False
    """Whether it takes the place of a walk that was given up. A later try cannot go on from within it."""
    later_spans: tuple[Span, ...] = ()
    """What is left of a slice that was halved, behind this part of it."""
    is_for_edits: bool = False
    """Whether it reads the time that has passed during a full refresh, which is known only when its turn comes."""

    def in_parts(self, spans: Sequence[Span]) -> list["Partition"]:
        return [
            replace(self, span=span, later_spans=tuple(spans[number + 1 :]), is_redone=True, is_for_edits=False)
            for number, span in enumerate(spans)
        ]


@dataclass(frozen=True)
class Split:
    """These partitions take the place of the one that ran."""

    partitions: list[Partition]


@dataclass(frozen=True)
class Wait:
    """The partition goes on at this epoch time, and its thread is free for other groups until then."""

    until: float
    partition: Partition


@dataclass(frozen=True)
class GroupDone:
    """All of a parent's partitions have run."""

    group: int
    parent: Parent
    rows: Any = MISSING


RunPartition = Callable[[Partition], Generator[Event, None, Split | Wait | None]]
"""Yields the partition's events, and returns how it ended. None is done."""


class PartitionQueue(Generic[Event]):
    """Takes `partitions` one at a time, so that memory stays flat however many parents there are.

    No more than `most_open` groups run or wait at once. While all of them wait, `on_idle` is called now and then with
    the time at which the first goes on. It may raise.
    """

    def __init__(
        self,
        partitions: Iterator[Partition],
        run: RunPartition[Event],
        most_open: float = math.inf,
        on_idle: Callable[[float], None] = lambda until: None,
    ) -> None:
        self._new, self._run, self._most_open, self._on_idle = partitions, run, most_open, on_idle
        self._waiting: list[tuple[float, int, deque[Partition]]] = []
        self._running = 0
        self._is_closed = False
        self._changed = threading.Condition()

    def events(
        self, threads: int, size_of: Callable[[Event | GroupDone], int] | None = None
    ) -> Generator[Event | GroupDone, None, None]:
        """Partitions run on other threads, so the next page is on its way while the caller works on this one."""
        try:
            yield from interleave(iter(self._take, None), self._run_group, threads, size_of)
        finally:
            with self._changed:
                self._is_closed = True
                self._changed.notify_all()

    def _take(self) -> deque[Partition] | None:
        """The next group that is ready, or None once there will be no more."""
        with self._changed:
            while not self._is_closed:
                wait = self._waiting[0][0] - time.time() if self._waiting else None
                # New groups first, or a job whose next poll is always due would keep the others from starting.
                has_room = self._running + len(self._waiting) < self._most_open
                group = deque(itertools.islice(self._new, 1 if has_room else 0))
                if not group and wait is not None and wait <= 0:
                    group = heapq.heappop(self._waiting)[2]
                if group:
                    self._running += 1
                    return group
                if not (self._running or self._waiting):
                    break
                if not self._running:
                    self._on_idle(self._waiting[0][0])
                self._changed.wait(None if wait is None else min(wait, 1))
        return None

    def _run_group(self, pending: deque[Partition]) -> Generator[Event | GroupDone, None, None]:
        first, wait = pending[0], None
        while pending and wait is None:
            outcome = yield from self._run(pending.popleft())
            if isinstance(outcome, Split):
                pending.extendleft(reversed(outcome.partitions))
            elif isinstance(outcome, Wait):
                pending.appendleft(outcome.partition)
                wait = outcome
        if wait is None:
            yield GroupDone(first.group, first.parent, first.rows)
        with self._changed:
            self._running -= 1
            if wait:
                heapq.heappush(self._waiting, (wait.until, first.group, pending))
            self._changed.notify_all()
