"""Reads one endpoint: runs its partitions, hands each page to the table builder, counts, and saves checkpoints."""

import itertools
import logging
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ..common.digests import digest
from ..common.duplicates import DuplicateFilter
from ..common.errors import AuthError, LoadError, Postponed, ResponseError, errors_at
from ..common.garbage import rare_collections
from ..common.json_values import decode, encode
from ..common.places import MISSING
from ..common.wording import counted
from ..config.destinations import Mode
from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key
from ..config.windows import number_to_send
from ..http.client import Client
from ..http.pacing import GONE_STATUSES, LONG_WAIT_SECONDS, is_transient_status
from ..incremental.plan import Plan
from ..incremental.walk_rules import walk_rules_of
from ..paging.position import CannotResume
from ..tables.builder import TableBuilder
from ..tables.columns import added_id
from ..tables.inference import to_chunk
from ..tables.staged_data import IDENTITIES, StagedData
from ..tables.versions import version_at
from .calls import Call, ResumedCalls
from .checkpoints import Checkpoint, Checkpointer
from .job_notes import JobNotes, StagedJobNotes
from .jobs import Jobs
from .parents import Parent, Parents
from .partitions import GroupDone, Partition, PartitionQueue, Split, Wait
from .progress import Progress
from .walks import Halved, PageCame, WalkEnded, WalkEvent, WalkResult, Walks
from .workspace import Workspace, short_name

log = logging.getLogger(__name__)

_MOST_SKIPS_LOGGED = 100
_IDENTITY = added_id("identity")


class Extraction:
    """The reading of one endpoint. With a `workspace`, a try that fails leaves a checkpoint there for the next.

    With `may_postpone` too, it does not sleep through a long wait, but saves a checkpoint and raises Postponed.
    A call has no checkpoint, as going on from one repeats a request. It goes on from `call.made`. Its task has
    `job_notes` of its own, and any other keeps them in the workspace.
    """

    def __init__(
        self,
        client: Client,
        endpoint: Endpoint,
        plan: Plan,
        parents: Parents | None,
        mode: Mode | None,
        *,
        conn_id: str,
        where_deletes: bool = True,
        workspace: Workspace | None = None,
        call: Call | None = None,
        job_notes: JobNotes | None = None,
        may_postpone: bool = False,
    ) -> None:
        self._job_notes = job_notes
        self._calls = ResumedCalls(call.made, workspace) if call and call.made else None
        self._workspace = workspace = None if call else workspace
        self.may_postpone = self._calls is not None or (may_postpone and workspace is not None)
        self._client, self._endpoint, self._plan, self._parents = client, endpoint, plan, parents
        self._mode, self._call, self._conn_id = mode, call, conn_id
        self._by_key, self._where_deletes = goes_by_key(mode), where_deletes
        self.groups = 1 if parents is None else len(parents)
        self._key_constants = decode(encode(endpoint.key_constants))
        self._rules = walk_rules_of(endpoint)
        self.checkpointer: Checkpointer | None = None
        if workspace:
            account = [client.settings.host, client.settings.login]
            parents_digest = None if parents is None else parents.digest
            settings = short_name([repr(endpoint), account, plan.plain(), parents_digest, not self._by_key])
            name = short_name([endpoint.name, plan.interval])
            self.checkpointer = Checkpointer(workspace, name, settings, plan.now, client.redactor)

    @rare_collections()
    def stage(self) -> StagedData:
        """Stage all pages. The result may be joined with those of other tasks, and then needs `finish`."""
        self._announce()
        with errors_at(self._endpoint.name):
            if self._calls:
                return self._stage(self._calls.staged_so_far(), Checkpoint(done_below=self._calls.made.count))
            if self.checkpointer and (saved := self.checkpointer.load()):
                with suppress(CannotResume):
                    return self._stage(*saved)
                self.checkpointer.discard("its last page has expired or changed")
            return self._stage(StagedData(), Checkpoint())

    def records(self) -> Iterator[dict[str, Any]]:
        """The shaped records as Python values, page after page, with nothing staged."""
        self._begin(StagedData(), Checkpoint())
        secret_columns = self._endpoint.secret_columns
        with errors_at(self._endpoint.name), closing(self._pages(reads_ahead=False)) as pages:
            for event in pages:
                for added in event.added:
                    for record in self._builder.records(event.fetched.page, added, event.wanted):
                        for column in secret_columns:
                            del record[column]
                        yield record
        finish(self._endpoint, self._staged, self._mode)

    def _begin(self, staged: StagedData, checkpoint: Checkpoint) -> None:
        self._staged, self._checkpoint = staged, checkpoint
        self._builder = TableBuilder(self._endpoint, staged, by_key=self._by_key, where_deletes=self._where_deletes)
        self._requests: dict[int, str] = {}
        self._resumed_groups = set(checkpoint.open)

    def _stage(self, staged: StagedData, checkpoint: Checkpoint) -> StagedData:
        self._begin(staged, checkpoint)
        progress = Progress(self._endpoint.name, staged.counts)
        with closing(self._pages(reads_ahead=self._call is None)) as pages:
            try:
                for event in pages:
                    self._stage_page(event)
                    groups_done = checkpoint.done_below + len(checkpoint.done)
                    progress.note(event.fetched.share_done if self._parents is None else groups_done / self.groups)
            except Postponed as postponed:
                self._save_for_return(postponed)
                raise
            except (ResponseError, AuthError):
                # These come from fetching, between two pages, so what is staged agrees with the checkpoint.
                if self.checkpointer and self.checkpointer.is_worth_saving(staged):
                    with suppress(LoadError):
                        if self._save(self.checkpointer):
                            log.info("Saved %s for the next try to go on from", counted(staged.counts.pages, "page"))
                raise
        self._builder.stage_pending()
        progress.end()
        staged.tables.pop(IDENTITIES, None)
        return staged

    def _save_for_return(self, postponed: Postponed) -> None:
        pages, walks = self._staged.counts.pages, self._checkpoint.progress
        postponed.progress = short_name([self._endpoint.name, self._plan.interval, pages, walks])
        if self._calls:
            self._builder.stage_pending()
            self._calls.save(self._staged)
            return
        assert self.checkpointer
        self.checkpointer.postpone(postponed.until)
        if walks != Checkpoint().progress and not self._save(self.checkpointer):
            log.warning("The pages since the last checkpoint cannot be saved, and will be asked for again")

    def _pages(self, *, reads_ahead: bool) -> Generator[PageCame, None, None]:
        """Every page of every partition that the checkpoint has not done yet.

        `reads_ahead` is for a caller that wants them all, and for whom a request too many does no harm.
        """
        jobs, most_jobs = self._jobs(), self._endpoint.job.concurrency if self._endpoint.job else 1
        most_open = max(1, min(self.groups, most_jobs))
        self._walks = walks = Walks(
            self._client,
            self._endpoint,
            self._plan,
            self._mode,
            self._call,
            jobs=jobs,
            jobs_for_each_group=most_jobs // most_open,
            may_postpone=self.may_postpone,
        )
        saved = deepcopy(self._checkpoint)  # other threads read it, while this one moves the original on
        seen = {group: self._seen_before(group, walk) for group, (walk, _) in saved.open.items()}
        identify = self._builder.keys if self._endpoint.key else None
        # Calls go one at a time, so that none is sent after one has failed.
        threads = 1 if self._call else max(1, min(self.groups, self._client.settings.concurrency))

        def run(partition: Partition) -> Generator[WalkEvent, None, Split | Wait | None]:
            outcome = yield from walks.run(partition, identify, seen, threads)
            if isinstance(outcome, Split) and partition.walk is None:
                return Split(saved.left_of(partition.group, outcome.partitions))
            return outcome

        left = (partition for partition in self._partitions() if not saved.is_done(partition.group))
        queue = (
            PartitionQueue(left, run, most_open, partial(self._wait_for, jobs)) if jobs else PartitionQueue(left, run)
        )
        events = queue.events(threads, _bytes_held if reads_ahead else None)
        with ExitStack() as at_the_end, closing(walks), closing(events):
            if jobs:
                at_the_end.callback(jobs.settle)
            for event in events:
                if isinstance(event, PageCame):
                    yield event
                elif isinstance(event, WalkEnded):
                    self._end_walk(event)
                elif isinstance(event, Halved):
                    self._checkpoint.go_on_with(event.partition, event.spans)
                else:
                    self._end_group(event)
                if self.checkpointer and self.checkpointer.is_due(self._staged):
                    self._save(self.checkpointer)

    def _jobs(self) -> Jobs | None:
        if self._endpoint.job is None:
            return None
        notes = self._job_notes
        if notes is None and self._workspace and self.checkpointer:
            # A later try has to go by the same `{now}` to know a job for its own.
            notes = StagedJobNotes(self._workspace.jobs, self.checkpointer.stamp)
        return Jobs(self._client, self._endpoint, notes, may_postpone=self.may_postpone)

    def _wait_for(self, jobs: Jobs, next_poll: float) -> None:
        """Called while there is nothing to do but wait for jobs."""
        self._client.raise_if_stopped()
        if self.may_postpone and jobs.are_all_noted and next_poll - jobs.oldest > LONG_WAIT_SECONDS:
            is_new = not jobs.has_found_any
            raise Postponed("the job is still running", until=next_poll, is_throttled=False, is_new=is_new)

    def _partitions(self) -> Iterator[Partition]:
        parents = [Parent({}, [{}])] if self._parents is None else self._parents
        payloads = self._call.payloads if self._call and self._call.payloads is not None else [MISSING]
        numbers = itertools.count()
        partitions = (Partition(next(numbers), parent, rows) for rows in payloads for parent in parents)
        return self._calls.tracked(partitions) if self._calls else partitions

    def _stage_page(self, event: PageCame) -> None:
        fetched, counts = event.fetched, self._staged.counts
        group, walk = event.partition.group, event.partition.walk or 0
        self._staged.note_sent(fetched.page.response.sent)
        fetched.page.response.body.keep_start()
        with errors_at(f"at or shortly before page {counts.pages + 1}"):
            for added in event.added:
                self._builder.add(fetched.page, added, self._request_of(event.partition), event.wanted)
        self._rules.stage_bookmark(fetched.page, event.partition.parent.identity, self._staged, self._client.redactor)
        counts.pages += 1
        counts.received += fetched.page.count
        self._checkpoint.open[group] = walk, None if event.partition.is_redone else fetched.position
        if self.checkpointer and fetched.identities and fetched.share_done != 1:
            line = f"{group}.{walk}:{b''.join(fetched.identities).hex()}"
            self._staged.table(IDENTITIES).append({_IDENTITY: to_chunk([line])}, 1)

    def _request_of(self, work: Partition | GroupDone) -> str:
        """A digest of what the group asks for. Only rows of the same request are deleted for being absent."""
        if self._by_key and work.group not in self._requests:
            asked = self._walks.first_requests(work.parent, work.rows)
            self._requests[work.group] = digest([self._conn_id, self._key_constants, asked]).hex()
        return self._requests.get(work.group, "")

    def _end_walk(self, event: WalkEnded) -> None:
        result = event.result
        self._staged.note_sent(result.first_sent)
        if result.skips:
            result = replace(result, skips=list(map(self._client.redactor.redact, result.skips)))
        self._checkpoint.ended.setdefault(event.partition.group, []).append(result)
        self._checkpoint.go_on_with(event.partition, event.partition.later_spans)

    def _end_group(self, event: GroupDone) -> None:
        walks = self._checkpoint.finish(event.group)
        request = self._request_of(event)
        self._requests.pop(event.group, None)
        for walk in walks:
            self._count(walk)
        if event.parent.is_retried:
            self._staged.counts.retried_walks += len(walks)
        if self._parents is not None and self._plan.span and any(walk.skips for walk in walks):
            event.parent.note_skipped(self._staged)
        skipped = [walk for walk in walks if walk.skips and not walk.pages]
        is_unchanged = any(walk.reason == "unchanged" for walk in walks)
        if (self._parents is None and not self._by_key) or is_unchanged or (walks and len(skipped) == len(walks)):
            return
        # A walk that the API says is gone, beside others, lacks no rows.
        if sum(len(walk.skips) for walk in walks) > sum(walk.status in GONE_STATUSES for walk in skipped):
            self._staged.counts.broken_parents += self._parents is not None
            return
        is_whole = self._endpoint.name in self._plan.refreshed or any(walk.is_redone for walk in walks)
        if self._endpoint.brings_only_changes and self._by_key and not is_whole:
            return
        if self._walks.only_grows:  # a retry keeps its `{now}`, and so shows nothing of later rows
            sent = version_at(self._plan.now)
            self._staged.note_sent(sent)
        elif event.group in self._resumed_groups:
            sent = self._staged.sent  # no later than its own first request, which an earlier try sent
        else:
            sent = walks[0].first_sent if walks else time.time_ns() // 1000
        for columns in event.parent.columns:
            self._builder.add_parent(columns | self._key_constants, request, sent)

    def _count(self, walk: WalkResult) -> None:
        """Count a walk, and name what it skipped in the log."""
        staged, counts = self._staged, self._staged.counts
        for skip in walk.skips:
            counts.skipped += 1
            if counts.skipped <= _MOST_SKIPS_LOGGED or counts.skipped % 1000 == 0:
                staged.last_skip = skip
                log.warning("%s: skipped (%d) %s", self._endpoint.name, counts.skipped, staged.last_skip)
        counts.walks += 1
        counts.emptied += walk.reason == "empty"
        counts.unchanged += walk.reason == "unchanged"
        if walk.skips and not walk.pages:
            counts.skipped_walks += 1
            counts.gone_walks += walk.status in GONE_STATUSES
            counts.unavailable_walks += walk.status is not None and is_transient_status(walk.status)
        if walk.skips or not counts.skipped:
            staged.status = walk.status

    def _save(self, checkpointer: Checkpointer) -> bool:
        if can_save := checkpointer.can_save(self._checkpoint):
            self._builder.stage_pending()
            checkpointer.save(self._staged, self._checkpoint)
        return can_save

    def _announce(self) -> None:
        endpoint, span = self._endpoint, self._plan.span
        url = self._client.redactor.redact_message(self._client.url(endpoint.path).partition("?")[0])
        if self._parents is not None:
            url += f" for {counted(self.groups, 'parent')}"
        if (number := number_to_send(endpoint.window, self._plan.bookmark)) is not None:
            url += f" from {number}" if self._parents is None else ""
        elif span and endpoint.window_placeholders:
            url += f" from {span.start.isoformat()} to {span.end.isoformat()}"
        log.info("%s: %s %s", endpoint.name, endpoint.method, url)

    def _seen_before(self, group: int, walk: int) -> DuplicateFilter:
        """The identities of the rows that an earlier try read in this walk."""
        seen = DuplicateFilter()
        for batch in self._staged.table(IDENTITIES).batches({_IDENTITY: pa.string()}):
            owner, _, digits = batch[0][0].as_py().partition(":")
            if owner == f"{group}.{walk}":
                seen.add([bytes.fromhex(digits[start : start + 32]) for start in range(0, len(digits), 32)])
        return seen


def _bytes_held(event: WalkEvent | GroupDone) -> int:
    if not isinstance(event, PageCame):
        return 0
    page = event.fetched.page
    return page.response.body.size + page.content.unpacked_bytes


@rare_collections()
def finish(endpoint: Endpoint, staged: StagedData, mode: Mode | None, *, where_deletes: bool = True) -> StagedData:
    """The steps and checks that need all of a load's pages."""
    counts = staged.counts
    with errors_at(endpoint.name):
        if counts.walks - counts.retried_walks >= 10 and counts.skipped_walks == counts.walks:
            raise ResponseError(
                f"all {counts.walks:,} requests were skipped, so the path or the credentials are probably wrong. "
                f"One was {staged.last_skip}"
            )
        TableBuilder(endpoint, staged, by_key=goes_by_key(mode), where_deletes=where_deletes).finish()
    return staged
