"""The hook: one connection, its credentials, and the jobs that can be done with them."""

from __future__ import annotations

import copy
import functools
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from ..engine.common.errors import AuthError, ConfigError, errors_at
from ..engine.config.destinations import DESTINATIONS, Destination
from ..engine.config.endpoint import Endpoint
from ..engine.config.group import selectable_names
from ..engine.config.row_sources import SqlQuery
from ..engine.incremental.refresh import read_full_refresh
from ..engine.incremental.strategy import SCRIPT, Run

# A DAG file imports this module at every parse, so the engine's heavy parts are imported when a job starts.
if TYPE_CHECKING:
    from ..engine.auth import Caller, SignIn
    from ..engine.common.summary import Summary
    from ..engine.config.connection import ConnectionSettings
    from ..engine.config.windows import Interval
    from ..engine.discovery import Discovery, Listing, Progress, Spec
    from ..engine.extract.job_notes import JobNotes
    from ..engine.http.client import Client
    from ..engine.http.redaction import Redactor
    from ..engine.http.response import Response
    from ..engine.pipeline import Pipeline
    from ..engine.preview import Preview

EndpointLike = Endpoint | Mapping[str, Any]
DestinationLike = Destination | Mapping[str, Any]
SpecLike = str | os.PathLike[str] | bytes | None


class RestHook(BaseHook):
    """Reads a REST API from a task or a plain script.

    A script needs no metadata database if the connection is in an `AIRFLOW_CONN_...` variable.

    :param conn_id: The `restingest` connection of the API.
    """

    conn_name_attr = "conn_id"
    default_conn_name = "restingest_default"
    conn_type = "restingest"
    hook_name = "REST Ingest"

    def __init__(self, conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.conn_id = conn_id
        self._open_clients: list[Client] = []
        self._is_stopped = False
        self.find_connection: Callable[[str], Any] = self.get_connection
        """Looks up a connection by its id. The command line and the preview page each have their own way."""
        self.is_for_browser = False
        """Whether it serves the Test button or the preview page, whose users may not be allowed to run code."""

    @functools.cached_property
    def connection(self) -> Any:
        return self._connection_named(self.conn_id, self.conn_type)

    @functools.cached_property
    def caller(self) -> Caller:
        from ..engine.auth import Caller
        from .connection import settings_of

        return Caller(self.conn_id, self.is_for_browser, settings_of)

    @functools.cached_property
    def settings(self) -> ConnectionSettings:
        from .connection import read_connection

        return read_connection(self.connection, self.caller)

    def _connection_named(self, conn_id: str, conn_type: str) -> Any:
        try:
            return self.find_connection(conn_id)
        except AirflowNotFoundException:
            # Airflow also says this when its API server does not answer for a moment.
            raise ConfigError(
                f"there is no connection {conn_id!r}. Add one of the type {conn_type!r}", transient=True
            ) from None

    def ingest(
        self,
        endpoint: EndpointLike,
        to: DestinationLike,
        *,
        source: str | None = None,
        run_id: str | None = None,
        interval: Interval | None = None,
        full_refresh: bool | Sequence[str] = False,
    ) -> Summary:
        """Load the endpoint, and the endpoints that it descends from. All calls count as one task, `script`.

        :param endpoint: What to request, and what table to make of it.
        :param to: Where the tables go.
        :param source: A name that owns the loads, whatever they request. See docs/streams.md#source.
        :param run_id: Names the load, so that a second call resumes or replaces it. See docs/scale.md#resuming.
        :param interval: What a DAG's run would give as its interval: a start and an end, each with a time zone.
        :param full_refresh: Whether all the tables, or those of the named endpoints, end with just the rows that the
            API has now.
        """
        checked = Endpoint.checked(endpoint)
        # Either may be given as a number, such as an account's, and the stored records hold text.
        source, run_id = ("" if name is None else str(name) for name in (source, run_id))
        run = Run(
            SCRIPT,
            run_id or uuid.uuid4().hex,
            interval,
            may_be_retried=bool(run_id),
            has_new_id=not run_id,
            conn_id=self.conn_id,
            given_source=source or None,
            full_refresh=read_full_refresh(full_refresh, selectable_names(checked.lineage)),
        )
        with self.pipeline(run, to) as pipeline:
            return pipeline.ingest(checked)

    def records(self, endpoint: EndpointLike, *, interval: Interval | None = None) -> Iterator[dict[str, Any]]:
        """Yield the records as nested dicts, after `transform`, `columns`, `exclude`, `explode` and `where`.

        A number that a float would change is a `Decimal`.

        :param endpoint: What to request.
        :param interval: As in `ingest`.
        """
        checked = Endpoint.checked(endpoint)
        with self.pipeline(Run(SCRIPT, "", interval)) as pipeline:
            yield from pipeline.records(checked)

    def preview(
        self,
        endpoint: EndpointLike,
        *,
        parent: Mapping[str, Any] | None = None,
        interval: Interval | None = None,
        pages: int = 3,
        own_origins_only: bool = False,
        time_limit: float = 45,
    ) -> Preview:
        """Sample the endpoint, and suggest the fields that it leaves unset. Nothing is loaded. See docs/preview.md.

        :param endpoint: The fields that you know. `path` is enough.
        :param parent: Test values for `{parent.COLUMN}`.
        :param interval: Test values for `{window.start}` and `{window.end}`.
        :param pages: How many pages to sample, at most 10.
        :param own_origins_only: Whether to refuse a redirect to another origin, and code that the deployment has not
            allowed.
        :param time_limit: Seconds for the whole preview, at most 600.
        """
        from ..engine.preview import preview, with_short_retries
        from .allowed_code import allowed_code

        hook = copy.copy(self)
        hook.settings = with_short_retries(hook.settings, time_limit)
        with hook.client() as client:
            return preview(
                client, self.conn_id, endpoint, parent, interval, pages, own_origins_only, allowed_code(), time_limit
            )

    def discover(
        self,
        spec: SpecLike = None,
        *,
        only: str | Collection[str] | None = None,
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> Discovery:
        """Find the lists in the API's OpenAPI document, and check each with a few GETs. See docs/discovery.md.

        :param spec: The Swagger 2 or OpenAPI 3 document: a file, a path on the API, or its bytes. Left out, the usual
            places are tried.
        :param only: The names or paths of the lists to check, which may hold `*`. Their parents are checked too.
        :param on_progress: Is told how far the checks have come.
        """
        from ..engine.discovery import discover

        with self._discovery_client() as client:
            chosen = [only] if isinstance(only, str) else only
            return discover(client, self._spec(spec), chosen, on_progress)

    def list_endpoints(self, spec: SpecLike = None) -> Listing:
        """The lists that `discover` would check. None of them is called.

        :param spec: As in `discover`.
        """
        from ..engine.discovery import list_endpoints

        with self._discovery_client() as client:
            return list_endpoints(client, self._spec(spec))

    def _discovery_client(self) -> AbstractContextManager[Client]:
        from ..engine.discovery import with_discovery_limits

        hook = copy.copy(self)
        hook.settings = with_discovery_limits(hook.settings)
        return hook.client()

    def _spec(self, spec: SpecLike) -> Spec:
        """Text names a file where there is one, but never for a browser, whose user may not read the server's files."""
        is_file = isinstance(spec, str) and not self.is_for_browser and os.path.isfile(spec)  # noqa: PTH113 (never raises)
        if isinstance(spec, os.PathLike) or (isinstance(spec, str) and is_file):
            return Path(spec)
        return spec

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, Any] | None = None,
        body: Any = None,
        form: Mapping[str, Any] | None = None,
        idempotent: bool = False,
    ) -> Response:
        """Make one call. The response has `status`, `headers`, `content` and `json()`. An error status raises.

        :param method: The HTTP method.
        :param path: As in an endpoint.
        :param params: The query, as in an endpoint.
        :param headers: The request's headers, as in an endpoint.
        :param body: The request's body, as in an endpoint.
        :param form: A body that goes out URL-encoded.
        :param idempotent: Whether a POST or PATCH may be sent again, though it may have taken effect.
        """
        from ..engine.http.request import Request
        from ..engine.paging.requests import is_repeatable, with_body

        with self.client() as client:
            request = Request(method.upper(), client.url(path)).with_params(params or {}).with_headers(headers or {})
            request = with_body(request, body, form)
            with errors_at(f"{request.method} {request.url}"):
                return client.fetch(request, client.checked, repeatable=is_repeatable(request.method, idempotent))

    def test_connection(self) -> tuple[bool, str]:
        """Sign in and request the connection's `test_path`, for the Test button and `airflow connections test`."""
        from .check import check_connection

        return check_connection(copy.copy(self))

    def stop(self) -> None:
        """Make this hook's jobs fail before their next request or commit. It does not block, so it suits `on_kill`."""
        self._is_stopped = True
        for client in list(self._open_clients):
            client.stop()

    def abort(self) -> None:
        """Stop, and also break off the requests under way. It blocks until a token refresh has been stored."""
        self.stop()
        for client in list(self._open_clients):
            client.close()

    @contextmanager
    def client(self, conn_id: str | None = None, redactor: Redactor | None = None) -> Iterator[Client]:
        """A signed-in client, by default of this hook's connection. Errors that leave the block are redacted."""
        from ..engine.auth import open_client
        from ..engine.common.temp_files import temp_file_errors
        from ..engine.http.transport import BadSetting, NotSent, TimedOut
        from .labels import labelling_errors
        from .turns import shared_booking
        from .variables import mask, token_store

        hook = RestHook(conn_id) if conn_id else self
        settings = hook.settings
        book = shared_booking(hook.conn_id) if settings.rate_limit else None
        with labelling_errors(hook.caller, ConfigError):
            client = open_client(
                settings,
                tokens=token_store(settings),
                mask=mask,
                caller=hook.caller,
                book=book,
                sign_in=hook._sign_in(),
                redactor=redactor,
            )
        self._open_clients.append(client)
        if self._is_stopped:
            client.stop()
        try:
            # Other errors may name an endpoint's fields or an API's columns, which have no labels.
            labels = labelling_errors(hook.caller, AuthError, BadSetting, NotSent, TimedOut)
            with closing(client), labels, client.redactor.redacting_errors(), temp_file_errors():
                yield client
        finally:
            self._open_clients.remove(client)

    def _sign_in(self) -> SignIn | None:
        """The scheme, if it is one that needs more of Airflow than the connection's settings."""
        settings = self.settings
        if settings.scheme == "custom":
            from ..engine.auth.custom import Custom
            from .allowed_code import check_auth_class

            check_auth_class(str(settings.auth_class), self.conn_id, is_for_browser=self.is_for_browser)
            return lambda client: Custom(client, self.connection)
        if settings.scheme == "aws_sigv4":
            from .aws import sigv4

            return lambda client: sigv4(client, self._connection_named(str(settings.aws_conn_id), "aws"))
        return None

    @contextmanager
    def pipeline(
        self,
        run: Run,
        to: DestinationLike | None = None,
        resolve: Callable[[Any], Any] | None = None,
        job_notes: JobNotes | None = None,
    ) -> Iterator[Pipeline]:
        """The engine's job, over a signed-in client and the opened destination. `resolve` reads a task's output."""
        from ..engine.extract.clients import Clients
        from ..engine.pipeline import Pipeline
        from .stores import open_store
        from .variables import staging_key

        destination = None if to is None else DESTINATIONS.checked(to)
        with self.client() as client, ExitStack() as stack:
            store = destination and stack.enter_context(closing(open_store(destination)))

            def connect(conn_id: str) -> Client:
                # With one redactor, as a parent's secret may stand in its child's rows or errors.
                return client if conn_id == self.conn_id else stack.enter_context(self.client(conn_id, client.redactor))

            yield Pipeline(
                Clients(client, connect),
                run,
                lambda parent: rows_of(parent, resolve),
                destination,
                store,
                staging_key=lambda: staging_key(client.settings),
                job_notes=job_notes,
            )


def rows_of(origin: Any, resolve: Callable[[Any], Any] | None) -> Iterable[Any]:
    """The rows of a list, a SqlQuery or another task's output, which `resolve` reads."""
    if isinstance(origin, list | tuple):
        return origin
    if isinstance(origin, SqlQuery):
        from .sql import query_rows

        return query_rows(origin.conn_id, origin.sql)
    if resolve is None:
        raise ConfigError("another task's output can only be read by an operator. Give the hook a list")
    rows = resolve(origin)
    if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping):
        raise ConfigError(f"the upstream task must return a list of rows, not {type(rows).__name__}")
    return rows
