"""The Strategy seam. Each kind of window has one, and no other code asks which kind an endpoint has."""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from ..common.errors import ConfigError, LoadError
from ..common.times import EPOCH, Duration, in_utc
from ..config.endpoint import Endpoint
from ..config.windows import Bookmark, Interval, Span, Window, read_time
from .streams import Stream, stream_of

if TYPE_CHECKING:
    from .walk_rules import WalkRules

SCRIPT = "script"
MAX_SLICES = 100_000
CONF_EXAMPLE = '{"start": "2024-03-01", "end": "2024-03-02"}'

State = dict[str, Any]
"""What is remembered between runs: JSON with a `version`, which a store keeps with the rows and never looks into."""
W = TypeVar("W", bound=Window)


@dataclass(frozen=True)
class Run:
    """One run of one writer."""

    task: str
    """`<dag>/<task>[<map index>]`, or SCRIPT."""
    run_id: str
    interval: Interval | None = None
    """The time that the run is about. A strategy that keeps state goes by that instead if there is none."""
    may_be_retried: bool = False
    """Whether a later try may come with the same `run_id`, and so has a use for checkpoints."""
    has_new_id: bool = False
    """Whether `run_id` was made up for this run, so that no stored load has it."""
    may_postpone: bool = False
    """Whether the task can give up its worker's slot for a long wait, and be started again."""
    descendant_tables: tuple[str, ...] = ()
    """The tables that later tasks fill from this one's rows, where their endpoints are not known."""
    descendants: tuple[Endpoint, ...] = ()
    """The endpoints that later tasks load from this one's rows, parents first."""
    conn_id: str = ""
    given_source: str | None = None
    """The `source` that the user has set, which owns its loads whatever the request."""
    group: str = ""
    """`<dag>/<group>` for a task of a RestIngestGroup."""
    streams: Mapping[str, Stream] = field(default_factory=dict)
    """By endpoint name, where an operator has worked them out from the Jinja as it was written."""
    full_refresh: bool | frozenset[str] = False
    """Whether one is asked for, or for which endpoints, by their names or `groups`."""
    is_scheduled: bool = False
    """Whether `interval` is the schedule's own, and not that of a manual run or a backfill."""
    periods_since: Callable[[datetime], Iterable[Interval]] | None = None
    """Where the scheduler skips the runs that it has missed: its intervals from a time up to this run's."""
    _worked_out: dict[str, tuple[Endpoint, Stream]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def source(self) -> str:
        return self.given_source or self.task

    def stream(self, endpoint: Endpoint) -> Stream:
        if given := self.streams.get(endpoint.name):
            return given
        known, stream = self._worked_out.get(endpoint.name, (None, None))
        if stream is None or known is not endpoint:
            stream = stream_of(endpoint, self.conn_id, has_source=bool(self.given_source))
            self._worked_out[endpoint.name] = endpoint, stream
        return stream


@dataclass(frozen=True)
class RunDates:
    """What a scheduler knows about the time of a run."""

    asked: Callable[[], Interval | None]
    """Reads the interval in the run's conf, if there is one."""
    is_backfill: bool
    date: datetime
    """The run's own date. It is never the clock, so that a retry gets the same window."""
    scheduled: Callable[[], Interval | None]
    """Works out the run's period of the schedule, if there is one."""


@dataclass(frozen=True)
class Result:
    """What a run has loaded in full, with nothing skipped."""

    span: Span
    mark: datetime | None
    """The newest value of the window's `version_column`, as far as `Plan.mark_at` lets it go."""
    bookmark: Bookmark | None = None
    """Where the next run goes on, for a window that has a bookmark. None if none came."""


class Strategy(ABC, Generic[W]):
    """What a kind of window does. Register it with `@strategy_for.register(TheWindow)`."""

    keeps_state: ClassVar[bool] = False
    """Whether a run goes on from where the last one got to, rather than following the schedule."""
    is_continuous: ClassVar[bool] = False
    """Whether its spans are meant to add up to all time until now, so that any other span may be asked for too."""
    sends_span: ClassVar[bool] = True
    """Whether the API is asked for the span. If not, it is just the time since the last run."""
    has_parent_marks: ClassVar[bool] = False
    """Whether a child with such a window keeps a mark for each parent."""
    can_share_mark: ClassVar[bool] = True
    """Whether two different requests can go on from one mark."""

    def __init__(self, window: W) -> None:
        self.window = window

    @abstractmethod
    def plan(self, state: State | None, interval: Interval | None, now: datetime) -> Span:
        """What to fetch, given the stored state, the run's interval and the time at which the run began."""

    def advance(self, state: State | None, result: Result) -> State | None:
        """The state after a load. It is called under the table's lock, with the state that is stored by then."""
        return state

    def reached(self, newest: int | None, token: Bookmark | None) -> tuple[datetime | None, Bookmark | None]:
        """The time and the bookmark that a load has got to, given its newest VERSION and the last token that came."""
        return None if newest is None else EPOCH + timedelta(microseconds=newest), None

    def walk_rules(self, endpoint: Endpoint) -> "WalkRules | None":
        """What the window changes about each walk. Import them here, as a DAG file's import should not load paging."""
        return None

    def mark_in(self, state: State | None) -> datetime | None:
        """The time that a state stands for, if it is one."""
        return None

    def bookmark_in(self, state: State | None) -> Bookmark | None:
        """What a run goes on from, if that is no time."""
        return None

    def position_in(self, state: State | None) -> Any:
        """Where a state stands, in the terms of `read_mark`."""
        return self.mark_in(state)

    @property
    def mark_settings(self) -> Window | None:
        """A window with no more than it takes to set the mark by hand, for a process that runs no user's code."""
        return None

    @property
    def mark_hint(self) -> str:
        """What `read_mark` takes, for people."""
        return f"A time such as 2024-03-01 or 2024-03-01T09:00:00Z. One with no offset is in {self.window.timezone}."

    def read_mark(self, text: str) -> datetime | int:
        """A mark that someone sets by hand."""
        moment = read_time("the mark", text, self.window.timezone)
        if moment > datetime.now(UTC):
            raise ConfigError(f"{moment.isoformat()} is in the future, so the rows until then would never be loaded")
        return moment

    def state_at(self, mark: Any) -> State:
        """The state for a mark that someone sets by hand."""
        state = self.advance(None, Result(Span(datetime.min.replace(tzinfo=UTC), mark), mark))
        assert state, "a window that keeps state has one after a load"
        return state

    def describe(self, state: State | None) -> str:
        """For the log."""
        if mark := self.mark_in(state):
            return mark.isoformat()
        return json.dumps(state) if state else "the start"

    def has_moved(self, before: State | None, after: State | None) -> bool:
        return self.describe(before) != self.describe(after)

    def summary_mark(self, mark: datetime | None, bookmark: Bookmark | None) -> datetime | int | None:
        """What a run's Summary shows of where it has got to."""
        return mark

    def is_refresh_due(self, last: datetime | None, now: datetime) -> bool:
        """Whether a run that was not asked to is a full refresh. `last` is when all was last read, if that is known."""
        return False

    @property
    def catches_up(self) -> bool:
        """Whether a scheduled run also loads the windows of the runs that were missed."""
        return False

    @property
    def needs_interval(self) -> bool:
        return not self.keeps_state

    def interval(self, dates: RunDates) -> Interval | None:
        """The interval that a scheduler's run gives to this window, or None where it needs none."""
        asked = dates.asked()
        if asked or not (self.needs_interval or dates.is_backfill):
            return asked
        if scheduled := dates.scheduled():
            return scheduled
        raise ConfigError(
            "this run has no data interval, and the DAG's schedule has no whole period before it. Trigger the run with "
            f"a conf such as {CONF_EXAMPLE}, give the DAG a cron or timedelta schedule, or use a Watermark"
        )

    def slices(self, span: Span) -> list[Span]:
        """`span` cut by the window's `step`, with no gap or overlap. An empty span has no slices."""
        if span.start >= span.end:
            return []
        if self.window.step is None:
            return [span]
        step = Duration.parse(self.window.step)
        origin, edges = self.first_edge(span, step), [span.start]
        # Each edge is counted from the origin, so that a short month or a clock change does not move later ones.
        for count in range(1, MAX_SLICES + 1):
            edge = step.shift(origin, self.window.timezone, count)
            if edge >= span.end:
                return [Span(*pair) for pair in pairwise([*edges, span.end])]
            if edge > edges[-1]:
                edges.append(edge)
        raise ConfigError(
            f"step={self.window.step!r} cuts {span.start:%Y-%m-%d} to {span.end:%Y-%m-%d} into more than "
            f"{MAX_SLICES:,} slices. Use a longer step or a shorter window"
        )

    def first_edge(self, span: Span, step: Duration) -> datetime:
        """The time from which steps are counted."""
        return span.start


@functools.singledispatch
def strategy_for(window: Window) -> Strategy[Any]:
    raise ConfigError(f"no strategy is registered for the window {type(window).__name__}")


def span_of(interval: Interval | None) -> Span:
    """The checked span of a run's interval."""
    if interval is None:
        raise ConfigError(
            "the endpoint has a window, but there is no interval to take it from. Pass interval=(start, end), or "
            "use Period(at=...) or a Watermark"
        )
    is_pair = isinstance(interval, tuple | list) and len(interval) == 2
    if not is_pair or not all(isinstance(end, datetime) and end.utcoffset() is not None for end in interval):
        raise ConfigError("interval must be two datetimes with a time zone, such as datetime(2024, 3, 1, tzinfo=UTC)")
    start, end = map(whole_second, interval)
    if start >= end:
        raise ConfigError(
            f"the interval from {start.isoformat()} to {end.isoformat()} holds no time, so it would load nothing. "
            "Its end is left out: for one day, end on the next"
        )
    return Span(start, end)


def lost_rows_error() -> LoadError:
    """For a table whose mark has gone, or gone back, while a run went on from it."""
    return LoadError(
        "it was dropped, emptied or overwritten after its watermark was read, so it lacks the older rows. "
        "The next run loads it in full",
        transient=True,
    )


def whole_second(moment: datetime) -> datetime:
    return in_utc(moment).replace(microsecond=0)
