"""Opens a task's destination in the API server, which also serves every worker and so must never wait for long."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from contextvars import copy_context
from typing import TypeVar
from urllib.parse import urlsplit

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import redact  # type: ignore[attr-defined]

from .. import airflow_internals as internals
from ..engine.common.digests import digest
from ..engine.common.errors import LoadError, RestIngestError
from ..engine.config.destinations import Destination
from ..engine.load.store import Store
from ..hooks.stores import OutOfReach, open_existing_store
from ..operators.notes import Note

log = logging.getLogger(__name__)

T = TypeVar("T")
WAIT_SECONDS = 30
_threads = ThreadPoolExecutor(4, "restingest-loads")
_connections_seen: dict[str, bytes] = {}


class StillWaiting(LoadError):
    """The work has begun, and may yet be done."""


def with_store(note: Note, team: str | None, work: Callable[[Store], T]) -> T:
    """Do `work` on the note's destination, with a connection that the DAG's `team` may use."""
    assert note.task
    future: Future[T] = _threads.submit(copy_context().run, _opened, note.task.to, team, work)
    if not wait([future], WAIT_SECONDS).done:
        if future.cancel():
            raise LoadError("the API server is still waiting for other destinations. Try again later")
        raise StillWaiting(f"it has not answered in {WAIT_SECONDS} seconds. A load may be holding it")
    try:
        return future.result()
    except Exception as error:  # a driver may raise anything
        log.warning("The Loads page cannot use the destination of %s", note.task.task, exc_info=True)
        if isinstance(error, RestIngestError) and not note.is_rendered:
            raise LoadError(str(redact(str(error)))) from None
        # Its text may quote a password or a rendered template.
        if isinstance(error, OutOfReach):
            raise LoadError(error.unnamed) from None
        raise LoadError(f"the reason, a {type(error).__name__}, is in the API server's log") from None


def _opened(to: Destination, team: str | None, work: Callable[[Store], T]) -> T:
    url = urlsplit(getattr(to, "url", ""))
    # Airflow reads s3://name@bucket as naming a connection.
    if conn_id := getattr(to, "conn_id", None) or url.netloc.rpartition("@")[0]:
        _use_connection(conn_id, team, url.scheme)
    with closing(open_existing_store(to)) as store:
        return work(store)


def _use_connection(conn_id: str, team: str | None, scheme: str) -> None:
    """Have hooks in this context find the connection as the team's workers would, and as it is now."""
    try:
        fields = internals.Connection.get_connection_from_secrets(conn_id, team_name=team).as_json()
    except AirflowNotFoundException:
        raise OutOfReach("connection", conn_id, "is unknown here. It may be set only on the workers") from None
    internals._preset_connections.set({conn_id: Connection.from_json(fields, conn_id)})
    file_system, version = f"{scheme}-{conn_id}", digest(fields)
    if _connections_seen.get(file_system) != version:
        internals._STORE_CACHE.pop(file_system, None)
        _connections_seen[file_system] = version
