"""The pipeline across mapped tasks: plan batches of parents, fetch each batch, commit them together.

Everything between the steps lies in the destination, and the steps pass each other only references to it.
"""

import itertools
import logging
import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NotRequired, TypedDict

from .common.errors import ConfigError, LoadError, Postponed, RestIngestError
from .common.json_values import as_text
from .common.secret_names import hide_secrets, is_secret
from .common.summary import Summary
from .common.wording import counted
from .config.endpoint import Endpoint
from .config.modes import goes_by_key
from .config.placeholders import PARENT_PREFIX
from .config.windows import Span
from .extract.checkpoints import starting_over_on_bad_rows
from .extract.job_times import JobTimes
from .extract.parents import Parents, PlannedParents, lines_file, parents_workspace, read_staged_parents
from .extract.workspace import StagingArea, Workspace
from .http.redaction import shorten
from .incremental.plan import Plan
from .load.scrub import Echoes
from .pipeline import Pipeline
from .state.base import RunState
from .state.refreshed_windows import Extracted
from .tables.staged_data import StagedData

log = logging.getLogger(__name__)

# A mapped task takes about a second to start, so it should have a good deal more than that to do.
_SMALLEST_BATCH = 250
_USUAL_MOST_BATCHES = 200
_REPLAN = "Clear the plan task, with its downstream tasks, to fetch the rows again"


class PlanReference(TypedDict):
    """Where a plan is staged. It passes between the tasks by XCom."""

    workspace: str
    id: str
    source: str
    task: NotRequired[str]
    given_source: NotRequired[str | None]
    """Like `task`, it is the planning task's, as all tasks of a fan-out are one writer. 0.1.0 stored neither."""


class Batch(TypedDict):
    plan: PlanReference
    number: int


class Piece(NamedTuple):
    """The parents of one batch that belong to one plan. A run that catches up, or refreshes, has several plans."""

    number: int
    plan: int
    batch: int


def plan_batches(
    pipeline: Pipeline, endpoint: Endpoint, parent: Summary | None, batch_size: int | None, most_batches: int
) -> tuple[PlanReference, list[Batch]]:
    """`parent` is the summary of the task that has loaded the parent endpoint, if one has."""
    state = pipeline.state_of(endpoint)
    pipeline.check([endpoint], state)
    staging, run = pipeline.staging_for(endpoint), pipeline.run
    staged_parents = parents_workspace(staging, parent.source, run.run_id, endpoint) if parent else None
    planned_parents = PlannedParents()
    for plan, listed in _plans_and_parents(pipeline, state, staged_parents, parent):
        parents = state.parents(endpoint, plan, lambda: listed)  # noqa: B023 (it is called at once)
        assert parents is not None
        if goes_by_key(pipeline.mode_of(endpoint)):
            parents.refuse_lookalikes()
        planned_parents.add(plan, parents)
    counts = [count for _, count in planned_parents.counts]
    count = sum(counts)
    wanted_size = batch_size or max(_SMALLEST_BATCH, math.ceil(count / _USUAL_MOST_BATCHES))
    size = max(wanted_size, math.ceil(count / most_batches))
    if batch_size and size > batch_size:
        log.info("batch_size is raised to %d, as Airflow maps over %d tasks at most", size, most_batches)

    workspace = Workspace.of(staging, "fanout", [run.source, endpoint.name], run.run_id)
    workspace.delete()
    workspace.stamp()
    reference = PlanReference(
        workspace=workspace.path,
        id=uuid.uuid4().hex[:16],
        source=run.source,
        task=run.task,
        given_source=run.given_source,
    )
    folder, lines, batches = workspace / reference["id"], planned_parents.lines(), math.ceil(count / size)
    pieces = []
    for piece, length in _cut(counts, size):
        folder.put(f"parents-{piece.number}", lines_file(itertools.islice(lines, length)))
        pieces.append(piece)
    planned = {
        "at": pipeline.started,
        "batches": batches,
        "scopes": [plan.plain() for plan, _ in planned_parents.counts],
        "pieces": pieces,
        "state": state.for_commit(),
        "hand_off": staged_parents and staged_parents.path,
        "unchanged": bool(parent and parent.status == 304),
    }
    folder.write("plan", planned)
    JobTimes(staging, run).hold(endpoint, planned_parents.counts[-1][0].now)
    log.info("%s: %s in %s", endpoint.name, counted(count, "parent"), counted(batches, "batch", "batches"))
    return reference, [Batch(plan=reference, number=number) for number in range(batches)]


def fetch_batch(
    pipeline: Pipeline, endpoint: Endpoint, batch: Batch, show_label: Callable[[str], None]
) -> dict[str, int]:
    """Stage one batch's rows in the destination, and return its counts."""
    folder, number = _folder(pipeline.staging_for(endpoint), batch["plan"]), batch["number"]
    planned = folder.read("plan") or {"scopes": [], "pieces": []}
    plans, pieces = _read_plan(planned)
    counts: Counter[str] = Counter()
    for piece in (each for each in pieces if each.batch == number):
        if (parents := _parents_of(folder, endpoint, [piece])) is None:
            break
        if not counts:
            show_label(label := _label(endpoint, parents, number))
            log.info("%s: batch %d of %d, %r", endpoint.name, number + 1, planned["batches"], label)
        counts.update(parents=len(parents), pages=0, skipped=0)
        try:
            staged = _fetch_piece(pipeline, endpoint, plans[piece.plan], parents, batch["plan"], piece)
        except RestIngestError as error:
            if isinstance(error, Postponed) or not plans[piece.plan].is_missed:
                raise
            # The commit task raises it, once it has loaded the run's own window.
            folder.write(f"failed-{piece.number}", {"error": pipeline.clients.own.redactor.redact_message(str(error))})
        else:
            counts.update(pages=staged.counts.pages, skipped=staged.counts.skipped)
    if not counts:
        # Whether that is as it should be is for the commit task to say, which knows if it has committed this plan.
        log.info("This batch is no longer staged, as happens once it is committed. %s", _REPLAN)
        return {}
    return {**counts, "requests": pipeline.clients.requests, "retries": pipeline.clients.retries}


def commit_batches(
    pipeline: Pipeline, endpoint: Endpoint, reference: PlanReference, children: Sequence[Endpoint]
) -> Summary:
    """Load all of a plan's batches, or none. The staging stays until `clean_up`, so this can be tried again."""
    state = pipeline.state_of(endpoint, children)
    pipeline.check([endpoint], state)
    folder = _folder(pipeline.staging_for(endpoint), reference)
    gone = LoadError(f"{endpoint.name}: the staged batches are gone from the destination. {_REPLAN}")
    if (planned := folder.read("plan")) is None:
        raise gone
    plans, pieces = _read_plan(planned)
    state.resume(planned.get("state"))
    by_span: defaultdict[Span | None, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_span[plans[piece.plan].span].append(piece)

    def bring(plan: Plan) -> Extracted:
        staged, some = StagedData(), by_span[plan.span]
        staged.counts.unchanged += planned.get("unchanged", False)
        for piece in some:
            if rows := folder.get(f"rows-{piece.number}"):
                staged.absorb(rows)
            elif failed := folder.read(f"failed-{piece.number}"):
                raise LoadError(failed["error"])
            elif _parents_of(folder, endpoint, [piece]) is None:  # as after the loss of the staging's key
                raise gone
            else:
                raise LoadError(
                    f"{endpoint.name}: batch {piece.batch} of {planned['batches']} was not fetched, so nothing was "
                    f"loaded. Clear the mapped task with the index {piece.batch}, and then this one"
                )
        pipeline.reader.finish(endpoint, staged)
        if state.notes_parents:
            if (parents := _parents_of(folder, endpoint, some)) is None:
                raise gone
            state.note(endpoint, plan, parents, staged)
        pipeline.summary.requests += staged.counts.requests
        pipeline.summary.retries += staged.counts.retries
        return [(endpoint, staged)]

    pipeline.started = planned["at"]
    summary = pipeline.close(endpoint, pipeline.load_plans(state, plans, bring))
    JobTimes(folder.staging, pipeline.run).release(endpoint)
    return summary


def clean_up(pipeline: Pipeline, reference: PlanReference) -> None:
    staging = pipeline.store.staging
    if planned := _folder(staging, reference).read("plan"):
        if planned["hand_off"]:
            Workspace(staging, planned["hand_off"]).clean_up()
        Workspace(staging, reference["workspace"]).clean_up()


def _plans_and_parents(
    pipeline: Pipeline, state: RunState, staged_parents: Workspace | None, parent: Summary | None
) -> Iterator[tuple[Plan, Parents]]:
    endpoint = state.assignment.endpoint
    if endpoint.parent is None:
        raise ConfigError(f"{endpoint.name}: there is nothing to fan out without `parent`. Use RestIngestOperator")
    inherits_window = endpoint.window_owner is not None and endpoint.window_owner is not endpoint
    left = read_staged_parents(staged_parents, endpoint) if staged_parents else None
    if left and inherits_window:
        yield from ((state.inherit(plan), parents) for plan, parents in left)
        return
    if parent and not left:
        log.info("The parent's rows are not staged, as happens once they have been used, so they are fetched again")

    refreshed = state.refreshed()
    with pipeline.checkpoints(endpoint, refreshed) as (workspace, now):

        def fetched(plan: Plan) -> Parents:
            parents = pipeline.reader.fetch_parents(endpoint, plan, workspace)
            assert parents is not None
            return parents

        base = Plan(now, refreshed=refreshed, open_ended=state.assignment.open_ended)
        if not inherits_window:
            [(staged_plan, parents)] = left or [(base, fetched(base))]
            for plan in state.plans(replace(base, now=staged_plan.now), lambda: parents):
                yield plan, parents
        elif parent and parent.window and not base.refreshed:
            plan = replace(base, span=Span(*parent.window))  # the parent's own, as its watermark may have moved since
            yield plan, fetched(plan)
        else:
            yield from ((plan, fetched(plan)) for plan in state.plans(base, lambda: None))


def _cut(counts: Sequence[int], size: int) -> Iterator[tuple[Piece, int]]:
    """The pieces, and the number of parents in each, for plans with these numbers of parents."""
    numbers, position = itertools.count(), 0
    for plan, count in enumerate(counts):
        end = position + count
        while position < end:
            length = min(end - position, size - position % size)
            yield Piece(next(numbers), plan, position // size), length
            position += length


def _read_plan(planned: dict[str, Any]) -> tuple[list[Plan], list[Piece]]:
    if "pieces" not in planned:  # the first release had one plan
        return [Plan.from_plain(planned["scope"])], [Piece(number, 0, number) for number in range(planned["batches"])]
    return list(map(Plan.from_plain, planned["scopes"])), [Piece(*piece) for piece in planned["pieces"]]


def _parents_of(folder: Workspace, endpoint: Endpoint, pieces: Sequence[Piece]) -> Parents | None:
    parents = Parents(endpoint)
    for piece in pieces:
        if (file := folder.get(f"parents-{piece.number}")) is None:
            return None
        with file:
            parents.add_lines(file)
    return parents


def _fetch_piece(
    pipeline: Pipeline, endpoint: Endpoint, plan: Plan, parents: Parents, reference: PlanReference, piece: Piece
) -> StagedData:
    client, folder = pipeline.clients.of(endpoint), _folder(pipeline.staging_for(endpoint), reference)
    # Jobs are noted outside the plan, so that those still running are found after the plan task has been cleared.
    jobs = Workspace(folder.staging, reference["workspace"]).jobs
    resume = replace(folder / f"resume-{piece.number}", jobs_path=f"{jobs.path}-{piece.number}")
    requests, retries = client.requests, client.retries
    with starting_over_on_bad_rows(resume):
        staged = pipeline.reader.stage(endpoint, plan, parents, resume)
    staged.counts.requests, staged.counts.retries = client.requests - requests, client.retries - retries
    echoes = Echoes(client)  # now, as the task that commits does not know the tokens that this one has used
    for table in staged.tables.keys() & endpoint.tables:
        staged.tables[table] = echoes.remove(staged.tables[table])
    folder.put(f"rows-{piece.number}", staged.export())
    resume.delete()
    if endpoint.job:
        resume.jobs.delete()
    return staged


def _folder(staging: StagingArea, reference: PlanReference) -> Workspace:
    return Workspace(staging, reference["workspace"]) / reference["id"]


def _label(endpoint: Endpoint, parents: Parents, number: int) -> str:
    """Such as `batch 0: id 1 to 250`. A value that only a header uses may be secret, and is not shown."""
    public = set(endpoint.parent_columns) - set(endpoint.secret_parent_values)
    texts: dict[str, set[str]] = {name: set() for name in endpoint.parent_values if name in public}
    for parent in parents:
        for name, seen in texts.items():
            seen.add(as_text(parent.values[name]))
    names = [name for name, seen in texts.items() if not any(is_secret(name, text) for text in seen)]
    if not names:
        return f"batch {number}"
    # The value that differs most. Among equals, the parent's own rather than one of an older ancestor.
    shown = max(reversed(names), key=lambda name: (len(texts[name]), not name.startswith(PARENT_PREFIX)))
    ordered = sorted(texts[shown], key=lambda text: (len(text) if text.isdigit() else 0, text))
    ends = dict.fromkeys([ordered[0], ordered[-1]])
    return f"batch {number}: {shown} {' to '.join(shorten(hide_secrets(text), 60) for text in ends)}"
