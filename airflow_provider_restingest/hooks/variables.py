"""Airflow's Variables as state that tasks share (locks, tokens and pacing), and its log masking, from any thread."""

import hashlib
import os
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import airflow
import tenacity
from airflow.sdk import conf
from packaging.version import Version

from .. import airflow_internals as internals
from ..engine.auth import TokenStore
from ..engine.auth.store import LOCK_SECONDS, key_from_credentials
from ..engine.common.errors import AuthError, RestIngestError
from ..engine.common.ticket_lock import TicketLock, Tickets
from ..engine.config.connection import ConnectionSettings

T = TypeVar("T")

CLAIM_SUFFIX = ".claim"
"""Added to a Variable's name, names the Variable whose team alone may change it."""
_DESCRIPTION = "Kept by the restingest provider. Do not edit."
_STAGING_KEY = "restingest_staging_secret_v1"  # Airflow hides the value of a Variable with "secret" in its name
_KEY_OF_THIS_PROCESS = secrets.token_bytes(32)
_ATTEMPTS = 4
# Airflow warns about a shorter one, and does not mask it.
_SHORTEST_MASKED = 5
_masking = threading.Lock()
# Before this release, a Variable passes to the team that writes it last.
_FIRST_WRITER_KEEPS_A_VARIABLE = Version(airflow.__version__).release >= (3, 3, 2)
# Another team may be about to find that the token is reusable, and give up its claim.
_CLAIM_WAIT_SECONDS = 10
_OWN_CONNECTION = "Give each team a connection of its own, with another `refresh_token` or `client_id`"


class SharedVariables(ABC):
    """Reads, writes, lists and locks Airflow's Variables, from a task or from a process that has the database.

    Unlike `Variable.get`, this asks no cache, and never takes a failure for "not found".
    """

    team: str | None = None
    """The team that owns the Variables which are created from here."""
    sees_all_teams = False

    @property
    def team_suffix(self) -> str:
        """For a name of which each team needs its own, as teams share one set of keys but cannot read each other's."""
        return "" if self.team is None else f".of.{self.team}"

    def get(self, name: str) -> str | None:
        return _persist(lambda: self._get(name))

    def set(self, name: str, value: str) -> None:
        _persist(lambda: self._set(name, value))

    def delete(self, name: str) -> None:
        _persist(lambda: self._delete(name))

    def names(self, prefix: str) -> list[str]:
        return _persist(lambda: self._names(prefix))

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[Callable[[], None]]:
        """Exclude all other holders, on any host. Gives a function that raises if the lock has been taken over."""
        prefix = f"{name}.lock."
        tickets = Tickets(
            place=name,
            error=RestIngestError,
            names=lambda: [key.removeprefix(prefix) for key in self.names(prefix)],
            write=lambda ticket: self.set(prefix + ticket, ""),
            remove=lambda ticket: self.delete(prefix + ticket),
        )
        with TicketLock(tickets, seconds) as lock:
            yield lock.renew

    @abstractmethod
    def _get(self, name: str) -> str | None: ...

    @abstractmethod
    def _set(self, name: str, value: str) -> None: ...

    @abstractmethod
    def _delete(self, name: str) -> None: ...

    @abstractmethod
    def _names(self, prefix: str) -> list[str]: ...


class _ThroughSupervisor(SharedVariables):
    """For a task on a worker, which cannot reach the database."""

    def __init__(self, supervisor: Any) -> None:
        self._send = supervisor.send
        self.team = os.environ.get("AIRFLOW_CTX_TEAM_NAME") or None

    def _get(self, name: str) -> str | None:
        from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType

        try:
            value: str | None = self._ask(internals.comms.GetVariable(key=name)).value
        except AirflowRuntimeError as error:
            if error.error.error != ErrorType.VARIABLE_NOT_FOUND:
                raise
            return None
        return value

    def _set(self, name: str, value: str) -> None:
        self._ask(internals.comms.PutVariable(key=name, value=value, description=_DESCRIPTION))

    def _delete(self, name: str) -> None:
        self._ask(internals.comms.DeleteVariable(key=name))

    def _names(self, prefix: str) -> list[str]:
        return list(self._ask(internals.comms.GetVariableKeys(prefix=prefix)).keys)

    def _ask(self, message: Any) -> Any:
        from airflow.sdk.exceptions import AirflowRuntimeError

        reply = self._send(message)
        if isinstance(reply, internals.comms.ErrorResponse):
            raise AirflowRuntimeError(reply)
        return reply


class _InDatabase(SharedVariables):
    """For the API server, the command line, `dag.test()` and scripts."""

    sees_all_teams = True

    def _get(self, name: str) -> str | None:
        with _session() as session:
            row = session.query(internals.Variable).filter_by(key=name).one_or_none()
            if row is not None and row.val is None:
                raise ValueError(f"{name} cannot be decrypted with this fernet_key")
            return None if row is None else str(row.val)

    def _set(self, name: str, value: str) -> None:
        with _session() as session:
            row = session.query(internals.Variable).filter_by(key=name).one_or_none()
            if row is None:
                row = internals.Variable(key=name, description=_DESCRIPTION)
                row.team_name = self._team_to_exclude(session, name)
            row.set_val(value)
            session.add(row)

    def _delete(self, name: str) -> None:
        with _session() as session:
            session.query(internals.Variable).filter_by(key=name).delete()

    def _names(self, prefix: str) -> list[str]:
        with _session() as session:
            key = internals.Variable.key
            return [row.key for row in session.query(key).filter(key.startswith(prefix, autoescape=True))]

    def _team_to_exclude(self, session: Any, name: str) -> str | None:
        """A team lists only its own Variables, so a lock's ticket must belong to the team that uses what is locked."""
        locked, is_ticket, _ = name.partition(".lock.")
        if not is_ticket:
            return None
        owners = session.query(internals.Variable.team_name)
        claimant: str | None = owners.filter_by(key=locked + CLAIM_SUFFIX).scalar()
        return claimant or owners.filter_by(key=locked).scalar()


def shared_variables() -> SharedVariables | None:
    """None where there is no Airflow to keep them in, as in a script with no metadata database."""
    if supervisor := internals.supervisor():
        return _ThroughSupervisor(supervisor)
    return _InDatabase() if _has_database() else None


def mask(secret: str) -> None:
    """Hide `secret` in Airflow's logs."""
    if len(secret) < _SHORTEST_MASKED:
        return
    from airflow.sdk.log import mask_secret as mask_here_and_in_supervisor

    with _masking:
        (mask_here_and_in_supervisor if internals.supervisor() else internals.mask_secret)(secret)


def _has_database() -> bool:
    from sqlalchemy import inspect
    from sqlalchemy.exc import SQLAlchemyError

    context, engine = internals.process_context(), internals.database_engine()
    if context == "server":
        return True
    if context == "client" or engine is None:
        return False
    if engine.dialect.name == "sqlite" and not Path(engine.url.database or "").is_file():
        return False  # connecting would create it
    try:
        return bool(inspect(engine).has_table("variable"))
    except SQLAlchemyError:
        return False


def _session() -> Any:
    return internals.create_session(scoped=False)  # the thread's own session may be in the middle of other work


def _persist(action: Callable[[], T]) -> T:
    """Try hard, since a failed write can lose the only copy of a refresh token."""
    waits = tenacity.wait_random_exponential(0.25)
    try:
        return tenacity.Retrying(stop=tenacity.stop_after_attempt(_ATTEMPTS), wait=waits, reraise=True)(action)
    except Exception as error:  # the SDK, its socket and SQLAlchemy share no base class
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise RestIngestError(f"Airflow's Variables cannot be reached ({cause})", transient=True) from None


def staging_key(settings: ConnectionSettings) -> bytes:
    """The key for staged rows that hold secrets. It is made at its first use, and each team has its own.

    A script with no database, which has only its own later tries to pass rows to, uses the connection's credentials.
    With none of those either, its key is stored nowhere, and another process fetches the rows again.
    """
    if (variables := shared_variables()) is None:
        return key_from_credentials(settings) or _KEY_OF_THIS_PROCESS
    name = _STAGING_KEY + variables.team_suffix
    if (key := variables.get(name)) is None:
        with variables.lock(name, LOCK_SECONDS):
            if (key := variables.get(name)) is None:
                key = secrets.token_hex(32)
                variables.set(name, key)
    return hashlib.sha256(key.encode()).digest()


def token_store(settings: ConnectionSettings) -> TokenStore | None:
    """Airflow's Variables. None where the scheme keeps no tokens, or there is no Airflow to keep them in."""
    variables = shared_variables() if settings.keeps_tokens else None
    if variables is None:
        return None
    return VariableTokens(variables, has_one_grant=settings.needs_consent or bool(settings.refresh_token))


class VariableTokens:
    """A TokenStore in Variables, which also decides which of Airflow's teams may spend a single-use refresh token.

    A team's task reads its own and global Variables, lists only its own, and cannot create a global one. So it sees
    neither another team's token nor its lock. Nor is it told whether a connection is its own or global.

    :param has_one_grant: Whether all tokens descend from one that a person gave. If not, each team signs in by itself.
    """

    def __init__(self, variables: SharedVariables, *, has_one_grant: bool) -> None:
        self._variables = variables
        self._suffix = "" if has_one_grant else variables.team_suffix
        self._needs_claim = has_one_grant and not variables.sees_all_teams and _has_teams(variables)

    def get(self, name: str) -> str | None:
        return self._variables.get(name + self._suffix)

    def set(self, name: str, value: str) -> None:
        self._variables.set(name + self._suffix, value)

    def delete(self, name: str) -> None:
        """Also deletes each team's own token, and a team's claim."""
        of_teams = [key for key in self._variables.names(f"{name}.of.") if ".lock." not in key]
        for key in (name, *of_teams, name + CLAIM_SUFFIX):
            self._variables.delete(key)

    def lock(self, name: str, seconds: float) -> AbstractContextManager[Callable[[], None]]:
        return self._variables.lock(name + self._suffix, seconds)

    def claim(self, name: str) -> None:
        if not self._needs_claim:
            return
        team = self._variables.team
        allowed = self._variables.get(f"{name}.teams")
        if allowed is not None:
            if team not in allowed.replace(",", " ").split():
                raise _refusal(f"the Variable {name}.teams leaves it to {allowed!r}. {_OWN_CONNECTION}")
        elif _FIRST_WRITER_KEEPS_A_VARIABLE:
            self._win(name + CLAIM_SUFFIX)
            return
        elif not self._is_ours(name):
            self._refuse_unless_unused(name)
        # The claim then stands when Airflow is upgraded, or the list of teams is deleted.
        self._variables.set(name + CLAIM_SUFFIX, "claimed")

    def release(self, name: str) -> None:
        if self._needs_claim:
            self._variables.delete(name + CLAIM_SUFFIX)

    def _win(self, claim: str) -> None:
        """A Variable's key is unique among all teams, so only the first team to write it finds that it owns it."""
        for _ in range(_CLAIM_WAIT_SECONDS):
            self._variables.set(claim, "claimed")
            if self._is_ours(claim):
                return
            time.sleep(1)
        raise _refusal(f"the Variable {claim} shows that another team uses it. {_OWN_CONNECTION}")

    def _refuse_unless_unused(self, name: str) -> None:
        """Only a task without a team can tell, as it lists the Variables of all."""
        team = self._variables.team
        if team is not None:
            raise _refusal(
                f"Airflow before 3.3.2 cannot tell whether another team has spent it. If none uses it, run "
                f"`airflow variables set {name}.teams {team}`. Otherwise: {_OWN_CONNECTION}"
            )
        if name in self._variables.names(name):
            raise _refusal(f"the Variable {name} shows that a team uses it. {_OWN_CONNECTION}")

    def _is_ours(self, name: str) -> bool:
        if self._variables.team is None:
            return self._variables.get(name) is not None
        return name in self._variables.names(name)


def _has_teams(variables: SharedVariables) -> bool:
    return variables.team is not None or conf.getboolean("core", "multi_team", fallback=False)


def _refusal(reason: str) -> AuthError:
    return AuthError(f"the refresh token was not sent, as it may be single-use and {reason}")
