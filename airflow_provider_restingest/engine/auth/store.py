"""Tokens: where one is kept between calls, tasks and runs, and which connections may use it."""

import base64
import dataclasses
import functools
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol

import msgspec

from ..common.errors import AuthError, RestIngestError
from ..common.json_values import encode_sorted
from ..common.secret_names import with_parts
from ..common.urls import origin_of
from ..config.connection import SIGN_IN_FIELDS, ConnectionSettings
from ..http.redaction import Redactor
from .caller import Caller
from .secrets import secrets_of

LOCK_SECONDS = 20
NO_STORE = "Airflow's metadata database is not reachable from here"
_FORMAT = "1"
# These say where a token is put, and have no bearing on which token it is.
_PLACEMENT_FIELDS = ("key_name", "key_in")


class Token(msgspec.Struct, frozen=True, kw_only=True):
    """Times are epoch seconds. `access` is empty where only the refresh token is of use."""

    access: str = ""
    secret: str | None = None
    """OAuth 1 only."""
    cookies: str = ""
    """Those of a login's reply, as a Cookie header holds them."""
    refresh: str | None = None
    refresh_is_reusable: bool = False
    """Whether the server was seen to leave the refresh token in force after a use."""
    expires_at: float | None = None
    renew_at: float | None = None
    scope: str | None = None
    authorized_as: str | None = None
    """The id of the connection for which a person gave consent."""
    holders: tuple[str, ...] = ()
    """That connection, and those that have renewed the token. It is used only while one of them exists.

    0.1.0 recorded none, and such a token serves any connection with its credentials.
    """
    refusal: str | None = None
    """What the server said when it would not renew the token, or would not take one that cannot be renewed."""

    @property
    def is_due(self) -> bool:
        return not self.access or (self.renew_at is not None and time.time() >= self.renew_at)

    @property
    def is_expired(self) -> bool:
        return not self.access or (self.expires_at is not None and time.time() >= self.expires_at)

    def __repr__(self) -> str:
        return "Token(***)"


class TokenStore(Protocol):
    """Text by name, which outlives the process and is shared by all that use the connection."""

    def get(self, name: str) -> str | None: ...

    def set(self, name: str, value: str) -> None: ...

    def delete(self, name: str) -> None: ...

    def lock(self, name: str, seconds: float) -> AbstractContextManager[Callable[[], None]]:
        """Excludes other holders, unless it stalls for `seconds`. The function that it gives then raises."""

    def claim(self, name: str) -> None:
        """Raises an AuthError if the token may have been spent by someone whom this store and its lock do not reach."""

    def release(self, name: str) -> None:
        """Ends a claim."""


class MemoryStore:
    """For the threads of one process."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = {}

    def get(self, name: str) -> str | None:
        return self._values.get(name)

    def set(self, name: str, value: str) -> None:
        self._values[name] = value

    def delete(self, name: str) -> None:
        self._values.pop(name, None)

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[Callable[[], None]]:
        with self._locks.setdefault(name, threading.Lock()):
            yield lambda: None

    def claim(self, name: str) -> None:
        pass

    def release(self, name: str) -> None:
        pass


_this_process = MemoryStore()


class _Record(msgspec.Struct):
    credentials: str
    token: Token


class Vault:
    """One connection's token in a store, under a name and a key that both derive from its credentials.

    The connection's id would not do, as the Test button makes one up. The key keeps tokens out of Airflow's debug
    logs, which show what is written to a Variable, and out of a database that has no Fernet key.
    """

    def __init__(
        self, settings: ConnectionSettings, store: TokenStore | None, redactor: Redactor, caller: Caller
    ) -> None:
        from cryptography.fernet import Fernet

        self.is_durable, self.caller = store is not None, caller
        self._store, self._settings, self._redactor = store or _this_process, settings, redactor
        self._credentials = hashlib.sha256(_credentials_of(settings)).hexdigest()
        self.name, key = _name_and_key(settings)
        self._cipher = Fernet(key)
        self._sharers = {caller.conn_id: True}

    @contextmanager
    def lock(self) -> Iterator[None]:
        with self._store.lock(self.name, LOCK_SECONDS) as self._check_lock:
            yield

    def check_lock(self) -> None:
        """Call with the lock held. Raises if it was taken over, as its next holder may have spent the token."""
        self._check_lock()

    def claim(self, token: Token) -> None:
        """Call before `token` is renewed. Raises an AuthError if its refresh token is not ours to spend."""
        if token.refresh is not None and not token.refresh_is_reusable:
            self._store.claim(self.name)

    def other_owner(self, token: Token) -> str | None:
        """The connection that was authorized, if it is another one that still shares the token."""
        owner = token.authorized_as
        return owner if owner and owner != self.caller.conn_id and self._is_used_by(owner) else None

    def _is_used_by(self, conn_id: str) -> bool:
        """Whether the connection exists, and still has the credentials that lead to this vault."""
        if conn_id not in self._sharers:
            settings = self.caller.settings_of(conn_id)
            self._sharers[conn_id] = settings is not None and _name_and_key(settings)[0] == self.name
        return self._sharers[conn_id]

    def load(self) -> Token:
        """The stored token, or else the one that the connection gives, which may be empty."""
        token = self._read()
        return Token() if self._is_orphan(token) else token

    def orphan(self) -> Token | None:
        """The token that `load` withholds, as all the connections that held it were deleted or edited."""
        token = self._read()
        return token if self._is_orphan(token) else None

    def _is_orphan(self, token: Token) -> bool:
        if not token.holders or self.caller.conn_id in token.holders:
            return False
        return not any(map(self._is_used_by, token.holders))

    def _read(self) -> Token:
        stored = self._store.get(self.name)
        if stored is None:
            return self._given()
        record = self._open(stored)
        token = record.token
        self._hide(token)
        if record.credentials == self._credentials:
            return token
        # The connection was edited since, which may have mended what the server refused.
        if token.refusal and token.refresh == self._settings.refresh_token:
            return self._given()
        return msgspec.structs.replace(token, access="", refusal=None)

    def _given(self) -> Token:
        given = self._settings
        is_oauth2 = given.scheme == "oauth2"
        return Token(access=given.access_token or "", refresh=given.refresh_token) if is_oauth2 else Token()

    def clear(self) -> None:
        """Call with the lock held. It reads nothing, so it also ends a record that is damaged."""
        if self._given() == Token():
            self._store.delete(self.name)
        else:
            self.save(Token())  # with no record, the connection's own tokens would be sent again, spent or not

    def save(self, token: Token) -> None:
        sealed = self._cipher.encrypt(msgspec.json.encode(_Record(self._credentials, token)))
        self._store.set(self.name, f"{_FORMAT}:{sealed.decode()}")
        self._hide(token)
        # Others would start from the connection's own refresh token, so that is the one which must be reusable.
        if token.refresh_is_reusable and self._settings.refresh_token in (None, token.refresh):
            self._store.release(self.name)

    def save_successor(self, old: Token, token: Token) -> None:
        """Saves even if the lock was taken over meanwhile, unless its next holder has stored a later token."""
        with suppress(RestIngestError):  # a failed read must not cost the only copy of a refresh token
            if self.load().refresh not in (None, old.refresh):
                return
        self.save(token)

    def how_to_authorize(self) -> str:
        """The way to a new token, for a connection that cannot get one by itself."""
        if not self._settings.needs_consent:
            return f"Put a new `refresh_token` in {self.caller.name}"
        conn_id = self.other_owner(self.load()) or self.caller.conn_id
        return dataclasses.replace(self.caller, conn_id=conn_id).advice()

    def _open(self, stored: str) -> _Record:
        from cryptography.fernet import InvalidToken

        version, _, sealed = stored.partition(":")
        if version.isdecimal() and version != _FORMAT:
            raise AuthError(
                f"the Variable {self.name} was written by a newer release of this provider. Upgrade it here"
            )
        try:
            return msgspec.json.decode(self._cipher.decrypt(sealed), type=_Record)
        except (InvalidToken, ValueError):
            disconnect = self.caller.advice("Disconnect", "--disconnect")
            raise AuthError(f"the Variable {self.name} is damaged. {disconnect}") from None

    def _hide(self, token: Token) -> None:
        for secret in (*with_parts(token.access), *with_parts(token.cookies), token.secret, token.refresh):
            self._redactor.add(secret)


def key_from_credentials(settings: ConnectionSettings) -> bytes | None:
    """32 bytes that only someone with the connection's credentials can work out. None if those hold no secret.

    Tokens have another key.
    """
    credentials = _credentials_of(settings)
    has_secret = any(encode_sorted(secret)[1:-1] in credentials for secret in secrets_of(settings))
    return _stretch(b"staging" + credentials)[:32] if has_secret else None


def _credentials_of(settings: ConnectionSettings) -> bytes:
    names = [name for name in ("auth_type", "login", "password", *SIGN_IN_FIELDS) if name not in _PLACEMENT_FIELDS]
    # Unset fields are left out, so that a release that adds one still finds the tokens.
    given = {name: value for name in names if (value := getattr(settings, name))}
    # A token call carries the connection's headers, which may pick the tenant. With consent, the person does.
    headers = [] if settings.needs_consent else [settings.headers, settings.secret_headers, settings.secret_params]
    return encode_sorted([origin_of(settings.host), given, *headers])


def _name_and_key(settings: ConnectionSettings) -> tuple[str, bytes]:
    # A given refresh token is spent by its first use. So its successor has to outlive edits to other fields.
    issuer = origin_of(settings.refresh_url or settings.grant_url or "")
    lineage = [settings.refresh_token, settings.client_id, issuer]
    derived = _stretch(encode_sorted(lineage) if settings.refresh_token else _credentials_of(settings))
    return f"restingest_token_{derived[32:].hex()}", base64.urlsafe_b64encode(derived[:32])


@functools.lru_cache(maxsize=64)
def _stretch(credentials: bytes) -> bytes:
    """Slow on purpose: people who may not see a password can see the name that is made from it."""
    return hashlib.scrypt(credentials, salt=b"airflow-provider-restingest", n=2**14, r=8, p=1, maxmem=2**25, dklen=48)
