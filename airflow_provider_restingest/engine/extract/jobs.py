"""Runs export jobs: one for each slice and parent, taken step by step and noted so that a later try finds it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ..common.errors import ResponseError, RestIngestError, errors_at
from ..common.fields import is_filled
from ..common.json_values import as_text, decode
from ..common.places import MISSING
from ..common.secret_names import hide_secrets
from ..config.endpoint import Endpoint
from ..config.jobs import Job, Step
from ..config.paginators import PageRequest
from ..config.placeholders import Values
from ..config.rules import ErrorRule
from ..http.client import Attempts, Client, resolve_link
from ..http.pacing import GONE_STATUSES
from ..http.redaction import shorten
from ..paging.fetch import NoPage, PageFetcher
from ..paging.page import Page
from ..paging.requests import AskedFor, build_request, is_repeatable
from .job_notes import JobNote, JobNotes
from .workspace import short_name

log = logging.getLogger(__name__)

_LONGEST_SETTLING_SECONDS = 60


class _StillOverdue(Exception):
    """The job that an earlier try found overdue has not finished since."""


@dataclass
class RunningJob:
    name: str
    values: Values
    """With what the steps so far have kept."""
    created: float = field(default_factory=time.time)
    steps_done: int = 0
    is_from_earlier_try: bool = False
    was_refused: bool = False
    is_replacement: bool = False
    was_overdue: bool = False
    next_poll: float = 0.0
    status: str | None = None
    no_rows: NoPage | None = None
    """Why there is nothing to download, if there is not."""


class Jobs:
    """One endpoint's jobs. Threads may share it, as long as no two work on one job.

    `notes` keeps each job that exists for a later try.
    """

    def __init__(
        self,
        client: Client,
        endpoint: Endpoint,
        notes: JobNotes | None = None,
        *,
        may_postpone: bool = False,
    ) -> None:
        assert endpoint.job
        self._client, self._endpoint, self._notes = client, endpoint, notes
        self._job: Job = endpoint.job
        self._fetchers = [self._fetcher(number, may_postpone) for number in range(len(self._job.steps))]
        self._asked_for = [AskedFor(fetcher.endpoint, client.settings.host) for fetcher in self._fetchers]
        self._open: dict[tuple[int, str], RunningJob] = {}
        self._ends_of_edits: dict[int, datetime] = {}
        self.are_all_noted = notes is not None
        self.has_found_any = False
        """Whether it has taken up a job of an earlier try."""
        self._being_created, self._is_closed = 0, False
        self._creation_ended = threading.Condition()
        self._doubt: ResponseError | None = None
        """The error for a step that may have started a job of which nothing is known."""

    def _fetcher(self, number: int, may_postpone: bool) -> PageFetcher:
        """What sends a step, and judges its reply as a call's. Only the first step can show that there are no rows."""
        step = self._job.steps[number]
        actions = ["fail", "retry", "renew", *(["skip", "empty"] if number == 0 else [])]
        rules = [rule for rule in self._endpoint.errors if rule.action in actions]
        if step.status:  # a reply with a status may well tell of errors, or say that it is incomplete
            success: dict[str, Any] = {"action": "accept", "status": list(range(200, 300)), "path": step.status}
            rules += [ErrorRule(**success), ErrorRule(**success, equals=[False, 0])]
        request = {name: getattr(step, name) for name in ("method", "path", "params", "headers", "body", "form")}
        unused = dict.fromkeys(("job", "paginate", "format", "parse", "deleted"))
        as_endpoint = self._endpoint.model_copy(update={**request, **unused, "errors": rules})
        return PageFetcher(
            self._client,
            as_endpoint,
            is_call=True,
            repeatable=self._is_repeatable(number),
            reads_records=False,
            may_postpone=may_postpone,
            resends_by_rule=True,
        )

    def _is_repeatable(self, number: int) -> bool:
        step = self._job.steps[number]
        only_asks = step.status is not None or number >= self._job.creating_steps
        return is_repeatable(step.method, idempotent=step.idempotent or only_asks)

    def first_requests(self, values: Values) -> list[Any]:
        return [asked_for.plain(values, {}) for asked_for in self._asked_for]

    def advance(self, group: int, values: Values, *, only_creates: bool = False) -> RunningJob:
        """The job for these values, taken as far as it goes now. If it has to be asked again, `next_poll` says when.

        `only_creates` is for one whose turn is still to come, as the link to its download may soon expire.
        """
        settings = self._client.settings
        name = short_name(
            [self._endpoint.name, settings.host, settings.login, values.parent, self.first_requests(values)]
        )
        if (group, name) not in self._open:
            self._open[group, name] = self._noted(name, values) or RunningJob(name, values)
        job = self._open[group, name]
        steps = self._job.creating_steps if only_creates else len(self._fetchers)
        while job.steps_done < steps and not job.no_rows and job.next_poll <= time.time():
            job.next_poll = 0.0
            creates = job.steps_done < self._job.creating_steps
            try:
                with errors_at(f"step {job.steps_done + 1} of the job"), self._creating() if creates else nullcontext():
                    self._take_step(job)
            except _StillOverdue:
                log.info("%s: the job of an earlier try is still overdue, so another is started", self._endpoint.name)
                self._forget(job)
                job = self._open[group, name] = RunningJob(name, values)
            except ResponseError as error:
                is_lost = self.forget_if_lost(job, error)
                # Only once, or a server that drops each job during the wait would keep the task going for days.
                if not is_lost or _has_failed(error) or not job.is_from_earlier_try or job.is_replacement:
                    raise
                log.info("%s: the job of an earlier try is lost, so another is started", self._endpoint.name)
                job = self._open[group, name] = RunningJob(name, values, is_replacement=error.status in GONE_STATUSES)
            if job.next_poll:
                break
        return job

    def end_of_edits(self, group: int, values: Values) -> datetime:
        """Up to when a refresh asks for the rows that were edited during this parent's exports. Call after those.

        A job is known by its requests, so each try and each filter value gets the same time.
        """
        if group not in self._ends_of_edits:
            name = self._name_of_end(values)
            note = self._notes.read(name) if self._notes else None
            if note is None or note.is_stale(self._job):
                note = JobNote(time.time(), 0, "{}")
                if self._notes:
                    self._notes.write(name, note)
            self._ends_of_edits[group] = datetime.fromtimestamp(note.created, UTC)
        return self._ends_of_edits[group]

    def forget_end_before(self, job: RunningJob) -> None:
        """An export that had to be made again lacks the rows that were edited since an earlier try's `end_of_edits`."""
        name = self._name_of_end(job.values)
        if self._notes and (note := self._notes.read(name)) and note.created < job.created:
            self._notes.delete(name)

    def _name_of_end(self, values: Values) -> str:
        return short_name([self._endpoint.name, values.parent, values.now])

    @contextmanager
    def _creating(self) -> Iterator[None]:
        with self._creation_ended:
            if self._is_closed:
                raise ResponseError("the load has ended", transient=True)
            self._being_created += 1
        try:
            yield
        finally:
            with self._creation_ended:
                self._being_created -= 1
                self._creation_ended.notify_all()

    def settle(self) -> None:
        """Create no more jobs, and wait until those that other threads are creating are noted for a later try.

        An unanswered step is raised here, in place of any other error, after which Airflow would retry.
        """
        with self._creation_ended:
            self._is_closed = True
            if self._notes:
                self._creation_ended.wait_for(lambda: not self._being_created, _LONGEST_SETTLING_SECONDS)
        if self._doubt:
            if self._notes:
                self._notes.allow_resending()
            raise self._doubt from None

    def forget_if_lost(self, job: RunningJob, error: ResponseError) -> bool:
        """Delete the job's note if the error shows that the job is gone or has failed. Returns whether it does.

        Another refusal, such as a 400 or the 403 of an expired link, may pass. So it counts only the second time.
        """
        if error.transient or error.status is None:
            return False
        if error.status in GONE_STATUSES or _has_failed(error) or job.was_refused:
            self._forget(job)
            return True
        self._amend_note(job, was_refused=True)
        return False

    def close(self, group: int, job: RunningJob) -> None:
        """Call once its download is read. Its note stays, as the rows are not committed yet."""
        del self._open[group, job.name]
        self._ends_of_edits.pop(group, None)

    @property
    def oldest(self) -> float:
        return min((job.created for job in list(self._open.values())), default=time.time())

    def _take_step(self, job: RunningJob) -> None:
        """A step that must not be repeated is noted before it is sent, as the worker may die before the answer."""
        if self._is_repeatable(job.steps_done):
            self._send_step(job, Attempts())
            return
        attempts, steps_before = Attempts(), job.steps_done
        self._note(job, is_unanswered=True)
        try:
            self._send_step(job, attempts)
        except RestIngestError as error:
            if attempts.may_have_acted or job.steps_done > steps_before:  # the second: it could not be noted
                raise self._in_doubt(str(error)) from None
            if steps_before:
                self._note(job)
            else:
                self._forget(job)
            raise
        if job.no_rows:
            self._forget(job)

    def _in_doubt(self, what_happened: str) -> ResponseError:
        self._doubt = ResponseError(
            f"{what_happened}. The server may have started the job all the same, so the request is not sent again. "
            "Look for that job there, and clear the task to start another; or set idempotent=True on the step if a "
            "second job does no harm"
        )
        return self._doubt

    def _send_step(self, job: RunningJob, attempts: Attempts) -> None:
        step, fetcher = self._job.steps[job.steps_done], self._fetchers[job.steps_done]
        request = build_request(fetcher.endpoint, job.values, {}, PageRequest(), self._client.url)
        reply = fetcher.fetch(request, attempts)
        if isinstance(reply, NoPage):
            if reply.reason not in ("skip", "empty"):
                raise reply.error
            job.no_rows = reply
            return
        if step.status and job.steps_done == 0 and job.status is None and not job.is_from_earlier_try:
            self._note(job)  # no step has noted when it began, from which its timeout counts
        if step.status and not self._has_finished(job, step, reply):
            return
        kept = self._kept(job, step, reply)
        job.values, job.steps_done = replace(job.values, job={**job.values.job, **kept}), job.steps_done + 1
        if job.steps_done <= self._job.creating_steps and not job.no_rows:
            self._note(job)
            self._log_kept(job, kept)

    def _log_kept(self, job: RunningJob, kept: dict[str, Any]) -> None:
        """So that the job can be found at the vendor. The query of a link may be a signature."""
        for name, value in hide_secrets(kept).items():
            shown = shorten(as_text(value).partition("?")[0], 200)
            log.info("%s: job %s has the %s %r", self._endpoint.name, job.name, name, shown)

    def _has_finished(self, job: RunningJob, step: Step, reply: Page) -> bool:
        assert step.status
        status, said = reply.read(step.status, MISSING), reply.response.quote(self._client.redactor)
        shown = f"nothing at {step.status!r}" if status is MISSING else repr(as_text(status)[:100])
        if shown != job.status:
            log.info(
                "%s: the status of job %s is %s", self._endpoint.name, job.name, self._client.redactor.redact(shown)
            )
        job.status, outcome = shown, None if status is MISSING else step.outcome(status)
        if outcome == "failed":
            raise ResponseError(f"the job has failed with the status {shown}: {said}", status=reply.response.status)
        if outcome == "empty":
            job.no_rows = _no_rows(reply)
        if outcome is None:
            deadline = job.created + self._job.seconds_allowed
            if time.time() >= deadline:
                if job.was_overdue:
                    raise _StillOverdue
                self._amend_note(job, was_overdue=True)  # it may be done by the next try, which then needs no other
                raise ResponseError(
                    f"the job is not done after its timeout of {self._job.timeout}. Its status is {shown}: {said}. If "
                    "that is how it ends, list the value in done, failed or empty. If it is just slow, raise `timeout`",
                    transient=True,
                )
            job.next_poll = min(time.time() + self._job.seconds_between_polls, deadline)
        return outcome == "done"

    def _kept(self, job: RunningJob, step: Step, reply: Page) -> dict[str, Any]:
        kept = {}
        paths = [self._endpoint.path, *(each.path for each in self._job.steps)]
        for name, place in step.keep.items():
            value = reply.read(place, MISSING)
            if is_filled(value):
                is_link = f"{{job.{name}}}" in paths and as_text(value).startswith("/")
                kept[name] = resolve_link(reply.response.url, value) if is_link else value
            elif self._endpoint.records_optional and step is self._job.steps[-1]:
                job.no_rows = _no_rows(reply)
            else:
                raise ResponseError(
                    f"the reply has nothing to keep at {place!r}: {reply.response.quote(self._client.redactor)}. Check "
                    "the place. If the last step's reply lacks it when there are no rows, set records_optional=True",
                    status=reply.response.status,
                )
        return kept

    def _note(self, job: RunningJob, *, is_unanswered: bool = False) -> None:
        kept = as_text(job.values.job)
        if self._notes is None:
            return
        if self._client.redactor.may_store(kept):
            note = JobNote(job.created, job.steps_done, kept, is_unanswered, job.was_refused, job.is_replacement)
            self._notes.write(job.name, note)
            return
        log.warning("%s: what the job keeps holds a secret, so a later try cannot find it", self._endpoint.name)
        self.are_all_noted = False
        self._forget(job)

    def _noted(self, name: str, values: Values) -> RunningJob | None:
        note = self._notes and self._notes.read(name)
        if not note or note.is_stale(self._job):
            return None
        if note.is_unanswered:
            raise self._in_doubt(f"an earlier try ended before step {note.steps_done + 1} of the job was answered")
        self.has_found_any = True
        values = replace(values, job=decode(note.kept))
        return RunningJob(
            name,
            values,
            note.created,
            note.steps_done,
            is_from_earlier_try=True,
            was_refused=note.was_refused,
            is_replacement=note.is_replacement,
            was_overdue=note.was_overdue,
        )

    def _amend_note(self, job: RunningJob, **changes: Any) -> None:
        if self._notes and (note := self._notes.read(job.name)):
            self._notes.write(job.name, replace(note, **changes))

    def _forget(self, job: RunningJob) -> None:
        if self._notes:
            self._notes.delete(job.name)


def _has_failed(error: ResponseError) -> bool:
    """Whether the server has answered in order, and what it said is the error."""
    return error.status is not None and 200 <= error.status < 300


def _no_rows(reply: Page) -> NoPage:
    return NoPage("empty", ResponseError("the job has no rows"), reply.response.status, reply.response.sent)
