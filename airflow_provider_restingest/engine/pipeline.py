"""The one job: plan, extract, load. A single task, the mapped tasks of fanout.py and `records()` all run it.

Endpoint + state -> plan -> partitions -> pages -> staged tables -> changes + new state -> commit
"""

import functools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, replace
from datetime import UTC, datetime
from typing import Any

from .common.errors import LoadError, Overtaken, Postponed, RestIngestError, SyncExpired
from .common.garbage import rare_full_collections
from .common.summary import Summary
from .config.destinations import Destination, Mode
from .config.endpoint import Endpoint
from .config.modes import check_mode, mode_of, refuse_repeats
from .extract.calls import Call
from .extract.checkpoints import interrupted_at, starting_over_on_bad_rows
from .extract.clients import Clients
from .extract.committed_slices import CommittedSlices
from .extract.encrypted_staging import EncryptedStaging
from .extract.job_notes import JobNotes
from .extract.job_times import JobTimes
from .extract.parents import StagedParents
from .extract.workspace import StagingArea, Workspace
from .incremental.plan import Plan, make_plan
from .incremental.strategy import Run, strategy_for
from .load import planner, writers
from .load.activity import Effort, Load
from .load.scrub import without_secrets
from .load.store import Store
from .load.table_load import TableLoad, table_loads
from .load.table_plan import RowCounts
from .reader import Reader
from .state.base import Assignment, RunState
from .state.marks import Marks
from .state.refreshed_windows import Extracted, RefreshedWindows
from .state.windows import Windows
from .tables.staged_data import StagedData

log = logging.getLogger(__name__)


class Pipeline:
    """One run. Without a destination and its opened store, it can only read and call.

    `rows_of` gives the rows of a parent that is a list, a SqlQuery or a task's output. `staging_key` gives the key
    for staged rows that hold secrets. Without `job_notes`, export jobs are noted in the destination.
    """

    def __init__(
        self,
        clients: Clients,
        run: Run,
        rows_of: Callable[[Any], Iterable[Any]],
        to: Destination | None = None,
        store: Store | None = None,
        *,
        staging_key: Callable[[], bytes],
        job_notes: JobNotes | None = None,
    ) -> None:
        self._staging_key = functools.cache(staging_key)
        self.clients, self.run, self._to, self._store = clients, run, to, store
        self.reader = Reader(clients, run, rows_of, self.mode_of, job_notes)
        self.summary = Summary(run.source)
        self._counts: defaultdict[str, RowCounts] = defaultdict(RowCounts)
        self.loads: dict[str, Load] = {}
        """What has been committed to each table so far."""
        self.started = time.time()
        self._failure: RestIngestError | None = None
        """That of a missed window, for `close` to raise."""

    @property
    def store(self) -> Store:
        assert self._store, "this pipeline was opened without a destination"
        return self._store

    def staging_for(self, endpoint: Endpoint, children: Sequence[Endpoint] = ()) -> StagingArea:
        """The store's staging, where the secrets in this family's rows and parents are encrypted."""
        family = [*endpoint.lineage, *self.run.descendants, *children]
        return EncryptedStaging(self.store.staging, self._staging_key, family, self.clients.of(endpoint).redactor)

    def mode_of(self, endpoint: Endpoint) -> Mode | None:
        return mode_of(endpoint, self._to.effective_mode) if self._to else "append"

    @rare_full_collections()
    def ingest(self, endpoint: Endpoint, children: Sequence[Endpoint] = (), call: Call | None = None) -> Summary:
        """Load `endpoint` and its ancestors. The rows that `children` need are left for the tasks that load those."""
        try:
            return self._ingest(endpoint, children, call)
        except SyncExpired as error:
            if call or endpoint.window_owner is None:
                raise
            log.warning("%s. This run reads all again", self.clients.own.redactor.redact_message(str(error)))
        asked = self.run.full_refresh if isinstance(self.run.full_refresh, frozenset) else frozenset()
        self.run = replace(self.run, full_refresh=asked | {endpoint.window_owner.name})
        return self._ingest(endpoint, children, call, has_expired=True)

    def _ingest(
        self, endpoint: Endpoint, children: Sequence[Endpoint], call: Call | None, *, has_expired: bool = False
    ) -> Summary:
        """The state gives the plans, `bring` stages the rows of one, and `load_plans` commits them."""
        state = self.state_of(endpoint, children, is_call=call is not None)
        self.check(endpoint.lineage, state)
        refreshed = state.refreshed()
        # Ancestors above the window are read once, and committed with the run's own window.
        unwindowed = [each for each in endpoint.lineage if each.window_owner is None]
        windowed = endpoint.lineage[len(unwindowed) :]
        with self.checkpoints(endpoint, refreshed, call) as (workspace, now):
            base = Plan(now, refreshed=refreshed, has_expired=has_expired, open_ended=state.assignment.open_ended)
            self.check_writers(endpoint.lineage, base)
            extracted = self.reader.extract(unwindowed, base, None, workspace, None if windowed else call)
            above = extracted[-1][1] if extracted else None

            def bring(plan: Plan) -> Extracted:
                place = workspace.for_missed_windows if workspace and plan.is_missed else workspace
                return self.reader.extract(windowed, plan, above, place, call, state)

            plans = state.plans(base, lambda: self.reader.parents(windowed[0], above))
            parts = functools.partial(self._parts_left, state, workspace)
            plan = self.load_plans(state, plans, bring, parts, extracted)
        return self.close(endpoint, plan)

    def _parts_left(self, state: RunState, workspace: Workspace | None, plan: Plan) -> Iterator[Plan]:
        """The plan's slices that no earlier try has committed. The caller commits each before it takes the next."""
        endpoint, owner = state.assignment.endpoint, state.assignment.endpoint.window_owner
        # Parents have marks of their own, and children in later tasks need the rows of every part.
        has_one_mark = isinstance(state, Marks) and owner and owner.parent is None and not state.assignment.children
        if not (workspace and self.run.may_postpone and has_one_mark and owner and plan.span):
            yield from state.parts(plan)
            return
        committed = CommittedSlices(workspace, endpoint, plan)
        if (rest := committed.rest()) is not plan:
            state.note(owner, plan, None, StagedData())  # so that the mark goes on from the plan's start, with no gap
        for part in state.parts(rest):
            yield part
            if not self.summary.skipped:  # a skip holds the mark, which a later try would not know
                committed.note(part)

    def records(self, endpoint: Endpoint) -> Iterator[dict[str, Any]]:
        """The endpoint's records, without loading them."""
        endpoint.check_runnable()
        plan = make_plan(endpoint, self.run.interval, datetime.now(UTC))
        parents = self.reader.fetch_parents(endpoint, plan)
        yield from self.reader.extraction(endpoint.replace(child_tables=[]), plan, parents).records()

    def call(self, endpoint: Endpoint, call: Call) -> Summary:
        """Make the endpoint's calls, without keeping their replies."""
        endpoint.check_runnable()
        plan = make_plan(endpoint, self.run.interval, call.now)
        self._count(self.reader.extract(endpoint.lineage, plan, call=call)[-1][1])
        return self._closed_summary(plan)

    def state_of(self, endpoint: Endpoint, children: Sequence[Endpoint] = (), *, is_call: bool = False) -> RunState:
        """What the run reads from the tables' states, and stores in them."""
        assignment = Assignment(self.clients.of(endpoint), self.run, endpoint, self.mode_of, children, is_call)
        window = endpoint.effective_window
        if window is None or not self.store.keeps_state:
            return RunState(assignment)
        if not strategy_for(window).keeps_state:
            return Windows(assignment, self.store)
        return Marks(assignment, self.store) if self.run.interval is None else RunState(assignment)

    def check(self, endpoints: Sequence[Endpoint], state: RunState) -> None:
        """Refuse, before anything is fetched, what could not be loaded whatever the rows."""
        for endpoint in endpoints:
            endpoint.check_runnable()
            check_mode(endpoint, self.mode_of(endpoint))
        state.check(endpoints)
        tables = [table for endpoint in endpoints for table in endpoint.tables]
        refuse_repeats(tables)
        self.store.check(tables, clears=all(self.mode_of(each) == "overwrite" for each in endpoints))

    def check_writers(self, endpoints: Sequence[Endpoint], plan: Plan) -> None:
        """Refuse early what the tables' other writers, or their keys, rule out. The commit checks it again."""
        assert self._to
        for endpoint in endpoints:
            empty, *_ = table_loads(endpoint, StagedData(), plan, self._to, self.run)
            writers.find(self.store, endpoint.name, self.run, endpoint).check(empty)

    def load_plans(
        self,
        state: RunState,
        plans: Sequence[Plan],
        bring: Callable[[Plan], Extracted],
        parts: Callable[[Plan], Iterable[Plan]] = lambda plan: [plan],
        above: Sequence[tuple[Endpoint, StagedData]] = (),
    ) -> Plan:
        """Load what `bring` gives for each plan, and stage what the children need. Returns the plan to report.

        `above` is what the endpoints above the window have brought.
        """
        endpoint, for_children = state.assignment.endpoint, StagedParents(state.assignment.children)

        def load(extracted: Extracted, plan: Plan) -> None:
            self.load(extracted, plan, state.updates([each for each, _ in extracted], [plan]))
            for_children.add(extracted[-1][1].table(endpoint.name))

        *missed, own = plans
        if own.is_window_of_refresh(endpoint):
            own = self._refresh_windows(state, plans, bring, list(above), for_children)
        else:
            for plan in missed:
                try:
                    load(bring(plan), plan)
                except Postponed:
                    raise
                except RestIngestError as error:
                    own = self._still_owed(own, plan, error)
                    if error.transient:  # the others would most likely wait for their retries too
                        break
                else:
                    for_children.end(plan)
            waiting = list(above)
            for part in parts(own):
                load([*waiting, *bring(part)], part)
                waiting = []
            if waiting:
                self.load(waiting, own, {})
            for_children.end(state.for_children(own))
        for_children.save(self.staging_for(endpoint, state.assignment.children), self.run)
        state.finish(self.summary)
        # Only the last task raises a missed window's failure, or its children could not load the run's own window.
        if own.failure and not state.assignment.children:
            self._failure = self._failure or LoadError(own.failure)
        else:
            self._failure = None
        return own

    def _still_owed(self, own: Plan, missed: Plan, error: RestIngestError) -> Plan:
        """The run's own plan, once a missed window has failed."""
        assert missed.span and missed.caught_up and own.caught_up
        error.at(f"the missed window {missed.span.start.isoformat()} to {missed.span.end.isoformat()} stays owed")
        failure = self.clients.own.redactor.redact_message(str(error))
        log.warning("%s", failure)
        self._failure = error if isinstance(error, Overtaken) else self._failure or error
        return replace(own, caught_up=min(own.caught_up, missed.caught_up), failure=own.failure or failure)

    def _refresh_windows(
        self,
        state: RunState,
        plans: Sequence[Plan],
        bring: Callable[[Plan], Extracted],
        above: Extracted,
        for_children: StagedParents,
    ) -> Plan:
        """Nothing is committed until all windows have come. In `append` each is then a load, and else all are one."""
        with closing(RefreshedWindows(self.mode_of)) as windows:
            for plan in plans:
                extracted = bring(plan)
                for_children.add(extracted[-1][1].table(state.assignment.endpoint.name))
                for_children.end(plan)
                windows.add(plan, extracted)
            if not (self._to and self._to.allow_empty):
                windows.refuse_emptying(self.store)
            for extracted, plan, loaded in windows.loads(above):
                self.load(extracted, plan, state.updates([each for each, _ in extracted], loaded))
            return windows.whole

    def load(self, extracted: Extracted, plan: Plan, updates: planner.StateUpdates) -> None:
        """Commit a chain's tables together, and the new states with them."""
        loads: list[TableLoad] = []
        for endpoint, staged in extracted:
            self._count(staged)
            if not staged.is_unchanged:
                assert self._to
                loads += without_secrets(
                    table_loads(endpoint, staged, plan, self._to, self.run), self.clients.of(endpoint)
                )
        self.clients.own.raise_if_stopped()
        effort = Effort(self.started, self.summary.requests + self.clients.requests)
        committed = planner.commit(self.store, loads, updates, effort)
        for table, counts in committed.counts.items():
            self._counts[table] += counts
        self.loads |= {table: load.after(self.loads.get(table)) for table, load in committed.loads.items()}
        self.reader.uncommitted.note_committed(staged for _, staged in extracted)

    def close(self, endpoint: Endpoint, plan: Plan) -> Summary:
        """Finish the summary of a load, and log it. A missed window that has failed is raised only now."""
        summary, own = self.summary, self._counts[endpoint.name]
        summary.rows, summary.inserted, summary.updated, summary.deleted = astuple(own)
        summary.tables = {table: counts.rows for table, counts in self._counts.items()}
        log.info("%s", self._closed_summary(plan))
        if self._failure:
            raise self._failure
        return self.summary

    def _closed_summary(self, plan: Plan) -> Summary:
        summary = self.summary
        summary.requests += self.clients.requests
        summary.retries += self.clients.retries
        summary.window, summary.seconds = plan.interval, round(time.time() - self.started, 3)
        return summary

    def _count(self, staged: StagedData) -> None:
        self.summary.pages += staged.counts.pages
        self.summary.skipped += staged.counts.skipped
        self.summary.status = 304 if staged.counts.unchanged else staged.status

    @contextmanager
    def checkpoints(
        self, endpoint: Endpoint, refreshed: frozenset[str], call: Call | None = None
    ) -> Iterator[tuple[Workspace | None, datetime]]:
        """Where to save checkpoints, if a later try could use them, and the time that the run goes by.

        They are cleared once the block has succeeded.
        """
        if not self.run.may_be_retried or (call and not call.made):
            yield None, call.now if call else datetime.now(UTC)
            return
        owner = [self.run.source, endpoint.name, *sorted(refreshed)]  # a refresh takes up no ordinary try
        workspace = Workspace.of(self.staging_for(endpoint), "resume", owner, self.run.run_id)
        if call and call.made and not call.made.has_waited:
            workspace.delete()  # each try makes all its calls, for the parents that there are then
        now = call.now if call else interrupted_at(workspace)
        now = now or JobTimes(self.store.staging, self.run).held([endpoint, *self.run.descendants])
        with starting_over_on_bad_rows(workspace):
            yield workspace, now or datetime.now(UTC)
        # An overtaken window is owed too, but has no use for its jobs.
        workspace.clean_up(is_window_owed=self._failure is not None and not isinstance(self._failure, Overtaken))
