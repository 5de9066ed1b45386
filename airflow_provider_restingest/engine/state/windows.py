"""The state of a window that follows the schedule: which windows a table holds, and how far there is no gap.

Each endpoint's table keeps two streams:

- `windows.<writer>` has a partition `<start>/<end>` for each window that was loaded. A full refresh loads them again.
  It outlives a change of `where` or `columns`, which is what a refresh is asked for. So it also has the `caught_up`
  of the writer's scheduled runs, from which the changed stream goes on.
- `<mark name>.schedule` has a *point* for each list of parents. All scheduled windows before its `caught_up` are held,
  and `latest` is the end of the newest scheduled run's.
"""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from ..common.digests import digest
from ..common.duplicates import DuplicateFilter
from ..common.errors import ConfigError
from ..common.times import EPOCH, in_utc
from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key
from ..config.windows import Span
from ..extract.parents import Parents
from ..extract.workspace import short_name
from ..incremental.plan import ALL_TIME, Plan
from ..incremental.strategy import whole_second
from ..load import writers
from ..load.planner import StateUpdates
from ..load.store import LoadRecord, State, StateChange, StateKey, readable
from .base import ReadParents, StoredState
from .partitions import PartitionStates, as_rows

log = logging.getLogger(__name__)

SCHEDULE = ".schedule"
MOST_CAUGHT_UP = 100
FORMAT_VERSION = 1
_at = datetime.fromisoformat


class Windows(StoredState):
    def plans(self, base: Plan, read_parents: ReadParents) -> list[Plan]:
        [own] = super().plans(base, read_parents)
        if self.owner.name in own.refreshed:
            return self._refresh_plans(own)
        run = self.assignment.run
        if not run.is_scheduled or run.interval is None or self.assignment.is_call:
            return [own]
        return self._with_missed(replace(own, caught_up=run.interval[1]))

    def parents(self, endpoint: Endpoint, plan: Plan, read: ReadParents) -> Parents | None:
        """A refresh joins its windows in one load, in which a parent that is in two must not bring its rows twice."""
        parents = read()
        is_joined = plan.is_window_of_refresh(endpoint) and self.assignment.mode_of(endpoint) != "append"
        if parents is None or not is_joined or endpoint.window_placeholders:
            return parents
        seen = self._seen_parents[endpoint.name]
        return Parents(endpoint, (each for each in parents if seen.add([digest([each.values, each.columns])])[0]))

    def updates(self, endpoints: Sequence[Endpoint], plans: Sequence[Plan]) -> StateUpdates:
        updates: dict[StateKey, Callable[[State | None], StateChange | None]] = {}
        for endpoint in (each for each in endpoints if each.window_owner):
            updates[self._windows_key(endpoint)] = functools.partial(self._add_windows, endpoint, plans)
            if caught_up := _caught_up_by(plans):
                updates[self._schedule_key(endpoint)] = functools.partial(self._move_point, caught_up)
        return updates

    def _refresh_plans(self, own: Plan) -> list[Plan]:
        assert own.span
        spans, stretches = {own.span}, set[Span]()
        for endpoint in self.assignment.windowed:
            spans.update(self._listed(endpoint))
            for record in self._records(endpoint):
                if record.window and record.window != ALL_TIME and not record.only_adds:
                    spans.add(Span(*map(in_utc, record.window)))  # the first release kept no list
                elif record.fetched and goes_by_key(self.assignment.mode_of(endpoint)):
                    # It may have been joined with others, or be from before the endpoint had this window.
                    stretches.add(Span(*map(in_utc, record.window)) if record.window else Span(EPOCH, own.span.end))
        if not own.is_window_of_refresh(self.owner):  # it has no end, so the earliest request brings all
            spans.update(span for span in stretches if (span.start, span.end) != ALL_TIME)
            return [replace(own, span=Span(min(span.start for span in spans), max(span.end for span in spans)))]
        if goes_by_key(self.assignment.mode_of(self.owner)):
            spans.update(self._gaps(own, spans, min(span.start for span in spans | stretches)))
        ordered = [*sorted(spans - {own.span}, key=lambda span: (span.end, span.start)), own.span]
        by_request = {self._request(plan): plan for plan in (replace(own, span=span) for span in ordered)}
        log.info("%s: the full refresh loads %d windows", self.owner.name, len(by_request))
        return sorted(by_request.values(), key=lambda plan: (plan.interval or ())[::-1])

    def _gaps(self, own: Plan, spans: set[Span], start: datetime) -> Iterator[Span]:
        """The time from `start` to now that no window holds. An edit moves a row there, and it is not gone for that."""
        reached = max(start, EPOCH)
        if not (self.strategy.is_continuous and own.sends_both_ends(self.owner)):
            if reached < min(span.start for span in spans):
                raise ConfigError(
                    f"{self.owner.name}: the table has rows from before its first window, which a full refresh would "
                    "not ask for and so would delete. Drop the table, and backfill it"
                )
            return
        now = whole_second(own.now)
        for span in [*sorted(spans, key=lambda span: span.start), Span(now, now)]:
            if reached < span.start:
                yield Span(reached, span.start)
            reached = max(reached, span.end)

    def _listed(self, endpoint: Endpoint) -> Iterator[Span]:
        """The windows that the writer has loaded, under any of its names."""
        entries = writers.find(self.store, endpoint.name, self.assignment.run, endpoint).entries
        for stream in {_windows_name(entry.given_source or entry.reads) for entry in entries}:
            if self._stored(key := StateKey(endpoint.name, stream)):
                yield from (Span(*map(_at, name.split("/"))) for name, _ in PartitionStates(self.store, key))

    def _records(self, endpoint: Endpoint) -> list[LoadRecord]:
        sources = writers.find(self.store, endpoint.name, self.assignment.run, endpoint).sources
        with self.store.lock([endpoint.name]) as tables:
            return [record for record in tables[endpoint.name].loads(sources) if record.source in sources]

    def _point_on_record(self, endpoint: Endpoint) -> dict[str, Any] | None:
        """For a stream that has no point yet, as after an upgrade or an edit: its writer's last scheduled load."""
        listed = self._stored(self._windows_key(endpoint)) or {}
        if "caught_up" in listed:
            return dict.fromkeys(["caught_up", "latest"], listed["caught_up"])
        windows = [record.window for record in self._records(endpoint) if record.run_id.startswith("scheduled__")]
        ends = [in_utc(window[1]) for window in windows if window and window != ALL_TIME]
        return dict.fromkeys(["caught_up", "latest"], max(ends).isoformat()) if ends else None

    def _with_missed(self, own: Plan) -> list[Plan]:
        run = self.assignment.run
        assert run.interval
        points = [
            (each, self._point(self._stored(self._schedule_key(each))) or self._point_on_record(each))
            for each in self.assignment.windowed
        ]
        behind = [(each, _at(point["caught_up"])) for each, point in points if point]
        if any(point and _at(point["latest"]) > run.interval[1] for _, point in points):
            return [replace(own, caught_up=None)]  # an old run that was cleared
        behind = [(each, caught_up) for each, caught_up in behind if caught_up < run.interval[0]]
        if not behind or run.periods_since is None or not self.strategy.catches_up:
            return [own]
        held = [(self._held(each), caught_up) for each, caught_up in behind]
        reached = min(caught_up for _, caught_up in behind)
        missed, requests = list[Plan](), {self._request(own)}
        for period in run.periods_since(reached):
            span = self.strategy.plan(None, period, own.now)
            plan = replace(own, span=span, is_missed=True, caught_up=reached)
            is_owed = any(caught_up < period[1] and not _holds(spans, span) for spans, caught_up in held)
            if is_owed and (request := self._request(plan)) not in requests:
                if len(missed) == MOST_CAUGHT_UP:
                    log.warning("%s: more windows were missed than one run loads. The next goes on", self.owner.name)
                    own = replace(own, caught_up=reached)
                    break
                missed.append(plan)
                requests.add(request)
            reached = period[1]
        if missed:
            log.info("%s: catching up on %d missed windows of the schedule", self.owner.name, len(missed))
        return [*missed, own]

    def _held(self, endpoint: Endpoint) -> list[Span]:
        """The stretches that the table holds of this stream and these parents, in order."""
        loader, stretches = self._loader(endpoint), list[Span]()
        for name, state in PartitionStates(self.store, self._windows_key(endpoint)):  # by name, and so by start
            if loader not in state["until"]:
                continue
            span = Span(_at(name.partition("/")[0]), _at(state["until"][loader]))
            if stretches and span.start <= stretches[-1].end:
                stretches[-1] = Span(stretches[-1].start, max(stretches[-1].end, span.end))
            else:
                stretches.append(span)
        return stretches

    def _add_windows(self, endpoint: Endpoint, plans: Sequence[Plan], before: State | None) -> StateChange | None:
        before = readable(before, self._windows_key(endpoint), FORMAT_VERSION)
        # A period that was loaded before it had ended is only held up to then.
        ends = {_name(plan.span): min(plan.span.end, plan.now) for plan in plans if plan.span}
        stored, loader = PartitionStates(self.store, self._windows_key(endpoint), ends), self._loader(endpoint)
        changed = []
        for name, end in ends.items():
            state = stored.get(name) or {"version": FORMAT_VERSION, "until": {}}
            if state["until"].get(loader) != end.isoformat():
                changed.append((name, {**state, "until": {**state["until"], loader: end.isoformat()}}))
        after = before or {"version": FORMAT_VERSION}
        if caught_up := _caught_up_by(plans):
            after = {**after, "caught_up": max(in_utc(caught_up).isoformat(), after.get("caught_up", ""))}
        return StateChange(after, as_rows(changed)) if changed or after != before else None

    def _move_point(self, caught_up: datetime, state: State | None) -> StateChange:
        assert self.assignment.run.interval
        point, latest = self._point(state), self.assignment.run.interval[1]
        others = [each for each in (state["points"] if state else []) if each is not point]
        if point:
            caught_up, latest = max(caught_up, _at(point["caught_up"])), max(latest, _at(point["latest"]))
        moved = {"task": self._task, "parents": self._parent_list}
        moved |= {"caught_up": caught_up.isoformat(), "latest": latest.isoformat()}
        return StateChange({"version": FORMAT_VERSION, "points": [*others, moved]})

    def _point(self, state: State | None) -> dict[str, Any] | None:
        """A renamed task is known by its list of parents, and one whose list was edited by its name."""
        points: list[dict[str, Any]] = state["points"] if state else []
        same_parents = [point for point in points if point["parents"] == self._parent_list]
        same_task = [point for point in points if point["task"] == self._task]
        return next(iter(same_parents + same_task), None)

    def _stored(self, key: StateKey) -> State | None:
        return readable(self.store.states(key.table).get(key.stream), key, FORMAT_VERSION)

    def _request(self, plan: Plan) -> bytes:
        """Windows that are sent alike, as the days of a monthly report, are one load."""
        return digest([plan.as_sent(endpoint) for endpoint in self.assignment.windowed])

    def _loader(self, endpoint: Endpoint) -> str:
        """Who holds a window: this stream with this list of parents."""
        return short_name([self.assignment.mark_name(endpoint), self._parent_list])

    def _windows_key(self, endpoint: Endpoint) -> StateKey:
        run = self.assignment.run
        return StateKey(endpoint.name, _windows_name(run.given_source or run.stream(endpoint).reads))

    def _schedule_key(self, endpoint: Endpoint) -> StateKey:
        return StateKey(endpoint.name, self.assignment.mark_name(endpoint) + SCHEDULE)

    @property
    def _task(self) -> str:
        return self.assignment.run.group or self.assignment.run.task

    @functools.cached_property
    def _parent_list(self) -> str:
        """Stands for the values in a list of parents, which are no part of a stream."""
        top = self.owner.lineage[0]
        if not isinstance(top.parent, list):
            return ""
        parents = Parents(top)
        parents.add_rows(top.parent)
        return parents.digest[:16]

    @functools.cached_property
    def _seen_parents(self) -> defaultdict[str, DuplicateFilter]:
        return defaultdict(DuplicateFilter)


def _caught_up_by(plans: Sequence[Plan]) -> datetime | None:
    """How far these loads take the schedule, if they end with a scheduled run's own window."""
    return None if plans[-1].is_missed else plans[-1].caught_up


def _windows_name(owner: str) -> str:
    return f"windows.{short_name(owner)}"


def _name(span: Span) -> str:
    return f"{in_utc(span.start).isoformat()}/{in_utc(span.end).isoformat()}"


def _holds(stretches: Iterable[Span], span: Span) -> bool:
    return any(held.start <= span.start and span.end <= held.end for held in stretches)
