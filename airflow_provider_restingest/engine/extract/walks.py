"""Runs each partition as a walk, or as the download of a job, and tells of it in events."""

import functools
import itertools
import logging
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from ..common.duplicates import DuplicateFilter
from ..common.errors import ConfigError, PaginationError, ResponseError, RestIngestError, SyncExpired
from ..common.times import EPOCH
from ..common.wording import counted
from ..config.destinations import Mode
from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key
from ..config.placeholders import Values
from ..config.windows import Bookmark, Span, number_to_send
from ..http.client import Client
from ..incremental.open_ended import only_grows
from ..incremental.plan import Plan
from ..incremental.walk_rules import walk_rules_of
from ..paging.checks import Identify
from ..paging.fetch import PageFetcher
from ..paging.habits import Habits
from ..paging.position import CannotResume, FetchedPage
from ..paging.requests import AskedFor
from ..paging.rereading import SharedKeys
from ..paging.walk import Walk
from ..tables.version_range import VersionRange
from .calls import Call
from .caps import CapReached, below_cap, cap_of, halves
from .jobs import Jobs
from .parents import Parent
from .partitions import Partition, Split, Wait

log = logging.getLogger(__name__)

_SHARED_KEYS: dict[Mode | None, SharedKeys] = {"merge": "pass", "history": "pass", "overwrite": "refuse"}


@dataclass(frozen=True)
class PageCame:
    """An event: a walk has brought a page."""

    partition: Partition
    fetched: FetchedPage
    added: list[dict[str, Any]]
    """The columns to add to the page's records, once for each parent row that the request serves."""
    wanted: VersionRange | None = None
    """Which of its records to keep, where the API cannot filter by the Watermark."""


@dataclass(frozen=True)
class WalkResult:
    """What a walk has come to. It is plain data, which a checkpoint keeps until the walk's group is done."""

    pages: int
    skips: list[str]
    status: int | None
    reason: str | None
    """Why the reply that ended the walk brought no page, if it did not."""
    first_sent: int
    is_redone: bool = False


@dataclass(frozen=True)
class WalkEnded:
    partition: Partition
    result: WalkResult


@dataclass(frozen=True)
class Halved:
    """An event: the partition's slice has too many rows. `spans` are all that is now left of its walk."""

    partition: Partition
    spans: list[Span]


WalkEvent = PageCame | WalkEnded | Halved
_Events = Generator[PageCame | WalkEnded, None, None]


class Walks:
    """Runs an endpoint's partitions, on any thread. Concurrency that the partitions leave unused fetches ahead."""

    def __init__(
        self,
        client: Client,
        endpoint: Endpoint,
        plan: Plan,
        mode: Mode | None,
        call: Call | None,
        *,
        jobs: Jobs | None = None,
        jobs_for_each_group: int = 1,
        may_postpone: bool = False,
    ) -> None:
        self._client, self._endpoint, self._call = client, endpoint, call
        self._jobs, self._jobs_for_each_group = jobs, jobs_for_each_group
        self._shared_keys = _SHARED_KEYS.get(mode, "keep")
        self._values = Values(plan.now, endpoint.timezone)
        self.only_grows = only_grows(endpoint)
        self._plan, self._cap = plan, cap_of(endpoint)
        if self._cap and call:
            raise ConfigError("max_rows would send a call again for each half of its window. Use `step`")
        # A row that is edited before its page is read leaves the span, and a refresh would delete it. These last walks
        # may bring rows again, so they need a key that tells.
        may_repeat_rows = goes_by_key(mode) and bool(endpoint.key) and not call
        self._looks_for_edits = may_repeat_rows and plan.refreshes_up_to_now(endpoint)
        self._span, self._rules = plan.span, walk_rules_of(endpoint)
        self._filters = endpoint.conditions.combinations()
        self._slices = functools.lru_cache(maxsize=64)(functools.partial(plan.slices, endpoint))
        self._fetcher = PageFetcher(
            client,
            endpoint,
            is_call=call is not None,
            repeatable=not call or call.repeatable,
            reads_records=not call or call.reads_reply,
            undecoded=True,
            may_postpone=may_postpone,
        )
        self._habits = Habits()
        self._pool = ThreadPoolExecutor(client.settings.concurrency, thread_name_prefix="restingest")

    def run(
        self, partition: Partition, identify: Identify | None, seen: dict[int, DuplicateFilter], threads: int
    ) -> Generator[WalkEvent, None, Split | Wait | None]:
        """Split a parent into its walks, or run one of those.

        `seen` holds, by group, the rows that an earlier try read before the partition's position.
        """
        if partition.walk is None:
            return Split(self._split(partition))
        if partition.is_for_edits:
            parent = replace(self._values, parent=partition.parent.values)
            clock = self._jobs.end_of_edits(partition.group, parent) if self._jobs else datetime.now(UTC)
            return Split(partition.in_parts(self._plan.later_slices(self._endpoint, clock)))
        values = replace(self._values, span=partition.span, parent=partition.parent.values, rows=partition.rows)
        values = replace(values, number=number_to_send(self._endpoint.window, self._bookmark_of(partition.parent)))
        walk = functools.partial(self._walk, partition, identify, seen, threads)
        if self._jobs:
            return (yield from self._download(self._jobs, partition, values, walk))
        try:
            yield from walk(values)
        except SyncExpired as error:
            if self._endpoint.parent is None or self._call:
                raise
            return self._without_token(partition, error)
        except CapReached:
            spans = self._halves(partition)
            yield Halved(partition, [*spans, *partition.later_spans])
            return Split(partition.in_parts([*spans, *partition.later_spans])[: len(spans)])
        return None

    def _split(self, parent: Partition) -> list[Partition]:
        walks = [replace(parent, span=span, filters=used) for span, used in self._walks(parent.parent)]
        if self._looks_for_edits:
            walks += [replace(parent, filters=used, is_for_edits=True) for used in range(len(self._filters))]
        return [replace(each, walk=number) for number, each in enumerate(walks)]

    def _download(
        self, jobs: Jobs, partition: Partition, values: Values, walk: Callable[[Values], _Events]
    ) -> Generator[PageCame | WalkEnded, None, Wait | None]:
        """Start the partition's job and those of the next few slices, and walk its result once there is one."""
        job = jobs.advance(partition.group, values)
        following = itertools.islice(self._walks(partition.parent), (partition.walk or 0) + 1, None)
        spans = [span for span, _ in itertools.islice(following, self._jobs_for_each_group)]
        for span in spans[: self._jobs_for_each_group - 1]:
            jobs.advance(partition.group, replace(values, span=span), only_creates=True)
        if job.next_poll:
            return Wait(job.next_poll, partition)
        if self._looks_for_edits and self._span and partition.span and partition.span.start < self._span.end:
            jobs.forget_end_before(job)
        sent = int(job.created * 1e6)  # the rows are as old as their job
        events: Iterable[PageCame | WalkEnded]
        if no_rows := job.no_rows:
            skips = [str(no_rows.error)] if no_rows.reason == "skip" else []
            events = [WalkEnded(partition, WalkResult(0, skips, no_rows.status, no_rows.reason, sent))]
        else:
            events = walk(job.values)
        try:
            for event in events:
                if isinstance(event, WalkEnded):
                    yield replace(event, result=replace(event.result, first_sent=sent))
                else:
                    page = replace(event.fetched.page, response=replace(event.fetched.page.response, sent=sent))
                    yield replace(event, fetched=replace(event.fetched, page=page))
        except ResponseError as error:
            jobs.forget_if_lost(job, error)
            raise
        if partition.filters == len(self._filters) - 1:  # else the walk for the next filter value downloads from it too
            jobs.close(partition.group, job)
        return None

    def _walk(
        self,
        partition: Partition,
        identify: Identify | None,
        seen: dict[int, DuplicateFilter],
        threads: int,
        values: Values,
    ) -> _Events:
        endpoint = self._endpoint
        filters = self._filters[partition.filters]
        sent = {used.place: value for used, value in filters}
        # A child that does not send the window has the whole of its parent's.
        fixed = endpoint.fixed_columns(filters, replace(values, span=partition.span or self._span))
        added = [columns | fixed for columns in partition.parent.columns]

        rules, bookmark = self._rules, self._bookmark_of(partition.parent)
        build = functools.partial(rules.request, values, sent, bookmark, url_of=self._client.url)
        checks = rules.checks(identify, seen[partition.group] if partition.position else None)
        ahead = 1 if self._call else self._client.settings.concurrency // threads
        fetcher = rules.fetcher(self._fetcher, bookmark)
        walk = Walk(fetcher, build, checks, self._pool, ahead, shared_keys=self._shared_keys, habits=self._habits)
        wanted = rules.wanted(self._plan, partition.parent.start, bookmark)
        pages = rules.pages(walk.pages(partition.position), wanted, checks)
        if self._cap:
            pages = below_cap(pages, checks, self._cap, endpoint.paginate)
        try:
            for fetched in pages:
                yield PageCame(partition, fetched, added, wanted)
        except RestIngestError as error:
            if isinstance(error, SyncExpired) and endpoint.parent is not None and walk.page_count:
                # Its pages so far are staged, and would count as part of the complete list.
                raise PaginationError(f"{error}. The next try reads this parent again", transient=True) from None
            if self._call and partition.group:
                error.at(f"after {counted(partition.group, 'call')}")
            raise
        reason = walk.ended_on.reason if walk.ended_on else None
        result = WalkResult(walk.page_count, walk.skips, walk.status, reason, walk.first_sent, partition.is_redone)
        yield WalkEnded(partition, result)

    def _bookmark_of(self, parent: Parent) -> Bookmark | None:
        return self._plan.bookmark if self._endpoint.parent is None else parent.bookmark

    def _halves(self, partition: Partition) -> list[Span]:
        assert partition.span
        if partition.position:
            raise CannotResume  # an earlier try has staged some of its rows
        return halves(self._endpoint, partition.span, self._plan.now)

    def _without_token(self, partition: Partition, error: SyncExpired) -> Split:
        """One parent's token has expired, so all its rows are read again. The other parents go on from theirs."""
        log.info(
            "%s: reading a parent in full. %s", self._endpoint.name, self._client.redactor.redact_message(str(error))
        )
        return Split([replace(partition, parent=replace(partition.parent, bookmark=None), is_redone=True)])

    def first_requests(self, parent: Parent, rows: Any) -> list[Any]:
        """What each of a parent's walks asks for. A `{now}` that leaves out no earlier row has no say in that."""
        asked: list[Any] = []
        for span, filters in self._walks(parent):
            values = replace(self._values, span=span, parent=parent.values, rows=rows)
            sent = replace(values, now=EPOCH) if self.only_grows else values
            asked.append(self._asked_for.plain(sent, {used.place: value for used, value in self._filters[filters]}))
            asked += self._jobs.first_requests(sent) if self._jobs else []
            # Rows whose key holds another time are not missing from this reply.
            if dated := self._endpoint.dated_key_constants:
                asked.append(replace(values, span=span or self._span).fill_constants(dated))
        return asked

    def _walks(self, parent: Parent) -> Iterable[tuple[Span | None, int]]:
        """A walk for each slice of the window and each combination of filter values."""
        return itertools.product(self._slices(parent.start), range(len(self._filters)))

    @functools.cached_property
    def _asked_for(self) -> AskedFor:
        return AskedFor(self._endpoint, self._client.settings.host)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
