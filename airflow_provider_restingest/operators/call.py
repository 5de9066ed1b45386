"""A call with any method."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, XComArg

from ..engine.common.errors import ConfigError, Overtaken, Postponed, RestIngestError
from ..engine.common.summary import Summary
from ..engine.config.endpoint import Endpoint
from ..engine.config.paginators import OnePage
from ..engine.config.row_sources import SqlQuery
from ..engine.incremental.strategy import Run
from ..engine.paging.requests import is_repeatable
from ..hooks.rest import DestinationLike, EndpointLike, rows_of
from .base import LoadingOperator
from .waiting import rescheduling

if TYPE_CHECKING:
    import jinja2

    from ..engine.extract.calls import Call, CallsMade


class RestCallOperator(LoadingOperator):
    """Makes a call with any method, and returns a summary that has the response's `status`. See docs/calls.md.

    :param endpoint: The request. With a `parent`, there is a call for each parent row.
    :param rows: What fills `{rows}` in the body. All rows are read before the first call, and no rows means no call.
    :param batch_size: The most rows in one call. Left out, all go in one.
    :param to: Where to save the responses as a table. Left out, they are ignored.
    :param idempotent: Whether a POST or PATCH may be sent again, though it may have taken effect.
    """

    template_fields: Sequence[str] = (*LoadingOperator.template_fields, "rows")
    is_call = True

    def __init__(
        self,
        *,
        conn_id: str,
        endpoint: EndpointLike,
        rows: Sequence[Any] | SqlQuery | Mapping[str, Any] | XComArg | None = None,
        to: DestinationLike | None = None,
        batch_size: int | None = None,
        idempotent: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(conn_id=conn_id, endpoint=endpoint, to=to, **kwargs)
        if batch_size is not None and batch_size < 1:
            raise ConfigError("batch_size must be 1 or more")
        self.rows = SqlQuery.checked(rows, rendered=False) if isinstance(rows, Mapping) else rows
        self.batch_size = batch_size
        self.idempotent = idempotent
        self._may_have_acted = False

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """Rows are data. Only a query is a template."""
        if content is self.rows and not isinstance(content, SqlQuery):
            return content
        return super().render_template(content, context, jinja_env, seen_oids)

    def may_retry(self, error: RestIngestError) -> bool:
        if self._may_have_acted:
            error.args = (f"{error}. The task is not retried, as the call may have taken effect; see `idempotent`",)
        return error.transient and not self._may_have_acted

    def work(self, context: Context) -> dict[str, Any]:
        from ..engine.extract.calls import CallsMade
        from .call_state import RepeatGuard, TaskJobNotes, keep_for_return, made_before_wait

        endpoint = self.endpoint_of(context)
        guard = RepeatGuard(context, endpoint.method, idempotent=self.idempotent)
        jobs = [each.job for each in endpoint.lineage if each.job]
        self._job_notes = notes = TaskJobNotes(context, jobs) if jobs else None
        if (made := made_before_wait(context)) is None:
            guard.check()
            made = CallsMade((notes.now if notes else datetime.now(UTC)).isoformat())
        elif notes:
            notes.now = datetime.fromisoformat(made.now)
        self._may_have_acted = guard.is_needed and made.count > 0
        try:
            with rescheduling(context, self.log):  # here, as a wait that is too long has to lift the guard too
                call = self._call(context, endpoint, made)
                guard.set()
                try:
                    summary = self._make(context, endpoint, call)
                except Postponed:
                    keep_for_return(context, made)
                    if not made.count:
                        guard.lift()
                    raise
        except RestIngestError as error:
            guard.lift()
            if notes and isinstance(error, Overtaken):
                notes.clear()
            raise
        guard.lift()
        if notes:
            notes.clear()
        return self.report(context, endpoint, summary)

    def _call(self, context: Context, endpoint: Endpoint, made: CallsMade) -> Call:
        from ..engine.extract.calls import Call, is_one_request, payloads

        if (self.rows is not None) != ("rows" in endpoint.placeholders()):
            raise ConfigError("`rows` and {rows} in the endpoint's body go together. Give both or neither")
        rows = None if self.rows is None else rows_of(self.rows, lambda output: output.resolve(context))
        pages_by_rows = not isinstance(endpoint.paginate, OnePage | None) and endpoint.records != ["$"]
        return Call(
            repeatable=is_repeatable(endpoint.method, self.idempotent),
            reads_reply=self.to is not None or pages_by_rows,
            now=datetime.fromisoformat(made.now),
            payloads=None if rows is None else payloads(rows, self.batch_size),
            made=made if is_one_request(endpoint) else None,
        )

    def _make(self, context: Context, endpoint: Endpoint, call: Call) -> Summary:
        interval = self.interval(context, endpoint)
        if self.to is not None:
            opened = self.pipeline(context, interval)
        else:
            opened = self.hook.pipeline(
                Run("", "", interval), None, lambda output: output.resolve(context), self._job_notes
            )
        with opened as pipeline:
            try:
                if self.to is not None:
                    return pipeline.ingest(endpoint, call=call)
                summary = pipeline.call(endpoint, call)
            finally:
                # A job that was started is noted, and a retry goes on with it.
                self._may_have_acted |= not call.repeatable and pipeline.clients.of(endpoint).may_have_acted
        self.log.info("Made %d requests. The last answered %s", summary.requests, summary.status)
        return summary
