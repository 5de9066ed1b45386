"""One exchange with a server: send, and download the whole reply before a deadline."""

import secrets
import ssl
import tempfile
import threading
import time
import urllib.request
import weakref
from collections import defaultdict
from importlib.metadata import version
from typing import TYPE_CHECKING

import httpcore
import httpx

from ..common.errors import ConfigError, ResponseError
from ..common.urls import origin_of
from ..config.connection import ConnectionSettings
from .connection import Connection, target_of
from .messages import RawHeaders
from .request import Request
from .response import Body, Headers, Response, check_size

_DEFAULT_HEADERS = {
    "user-agent": f"airflow-provider-restingest/{version('airflow-provider-restingest')}",
    "accept": "application/json, */*;q=0.8",
    "accept-encoding": "gzip",
}
_FAILURES = (
    *(httpcore.TimeoutException, httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError),
    *(httpx.InvalidURL, UnicodeError, ssl.SSLError),
)
_UNUSED_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes


class NotSent(ResponseError):
    """No connection was made, so the server cannot have acted on the request."""


class TimedOut(ResponseError):
    """No whole reply came within the connection's `timeout`."""


class BadSetting(ConfigError):
    """A field of the connection is wrong, in a way that shows only once it is used."""


class Transport:
    """Sends single requests over keep-alive connections, without redirects or retries. Threads may share it."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self._idle: defaultdict[str, list[Connection]] = defaultdict(list)
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._cookies: defaultdict[str, httpx.Cookies] = defaultdict(httpx.Cookies)
        self._routes: dict[str, tuple[ssl.SSLContext, str | None]] = {}
        self._lock = threading.Lock()

    def send(self, request: Request, *, cookies: bool) -> Response:
        origin = origin_of(request.url)
        if origin is None:
            raise ResponseError(f"{request.url!r} is not an http or https URL")
        connection = self._take_connection(origin)
        try:
            return self._exchange(connection, request, self._cookies[origin] if cookies else None)
        except _FAILURES as error:
            failure = self._explain(error, origin)
        finally:
            self._idle[origin].append(connection)
        raise failure  # outside `except`, so that an error that holds the request is not chained

    def close(self) -> None:
        """Close idle connections, and break those that other threads are still waiting on."""
        with self._lock:
            idle, self._idle = self._idle, defaultdict(list)
            for connection in self._connections:
                connection.interrupt()
        for connections in idle.values():
            for connection in connections:
                connection.close()

    def _take_connection(self, origin: str) -> Connection:
        with self._lock:
            if self._idle[origin]:
                return self._idle[origin].pop()
            if origin not in self._routes:
                self._routes[origin] = self._route(origin)
            try:
                connection = Connection(*self._routes[origin], self._settings.timeout)
            except (ValueError, httpx.InvalidURL):
                raise BadSetting("`proxy` must be a URL such as http://user:password@proxy.example.com:3128") from None
            self._connections.add(connection)
            return connection

    def _route(self, origin: str) -> tuple[ssl.SSLContext, str | None]:
        scheme, _, host = origin.partition("://")
        proxy = self._settings.proxy
        if proxy is None and (offered := urllib.request.getproxies().get(scheme)):
            proxy = None if urllib.request.proxy_bypass(host) else offered
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"  # as curl reads it
        # Loading the trusted certificates takes longer than a small request, and plain HTTP has no use for them.
        return ssl_context(self._settings, origin) if scheme == "https" else _UNUSED_CONTEXT, proxy

    def _exchange(self, connection: Connection, request: Request, cookies: httpx.Cookies | None) -> Response:
        sent = time.time_ns() // 1000
        target, host = target_of(request.url)
        headers = _headers_of(request, host)
        if cookies:
            with_cookies = httpx.Request(request.method, request.url, headers=headers)
            with self._lock:
                cookies.set_cookie_header(with_cookies)
            headers = with_cookies.headers.raw
        with connection.send(request.method, target, headers, request.content) as reply:
            encoding = httpx.Headers(reply.headers).encoding
            received = Headers([(name.decode(encoding), value.decode(encoding)) for name, value in reply.headers])
            if request.method != "HEAD" and received.get("content-length", "").isdecimal():
                check_size(int(received["content-length"]), self._settings.max_response_bytes)
            body = Body(reply.body(), self._settings.max_response_bytes)
        if cookies is not None and "set-cookie" in received:
            with_cookies = httpx.Request(request.method, request.url)
            with self._lock:
                cookies.extract_cookies(httpx.Response(reply.status, headers=reply.headers, request=with_cookies))
        return Response(reply.status, received, self._unpack(body, received), request.url, sent)

    def _unpack(self, body: Body, headers: Headers) -> Body:
        """Not left to httpx, which takes a cut gzip stream for a whole one and unpacks without a limit."""
        limit = self._settings.max_response_bytes
        for coding in reversed(headers.get("content-encoding", "").lower().replace(",", " ").split()):
            if body.size and coding in ("gzip", "x-gzip"):
                body = body.gunzipped(limit)
            elif body.size and coding == "deflate":
                body = body.inflated(limit)
            elif coding in ("br", "zstd", "compress"):
                raise ResponseError(f"the reply is compressed with {coding}. Do not set an Accept-Encoding header")
        return body

    def _explain(self, error: Exception, origin: str) -> ResponseError:
        if isinstance(error, httpcore.TimeoutException):
            message = f"{origin} timed out after {self._settings.timeout:g} s. If it is just slow, raise `timeout`"
            kind = NotSent if isinstance(error, httpcore.ConnectTimeout) else TimedOut
            return kind(message, transient=True)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return NotSent(f"the certificate of {origin} is not trusted ({error}). Put its issuer's PEM in `ca_cert`")
        if any(f"ALERT_{alert}" in str(error) for alert in ("CERTIFICATE_", "BAD_CERTIFICATE", "UNKNOWN_CA")):
            return NotSent(f"{origin} wants a client certificate that it trusts ({error}). Check `client_cert`")
        if isinstance(error, httpx.InvalidURL | httpcore.LocalProtocolError | UnicodeError):
            return NotSent(f"the request to {origin} has an invalid URL or header")
        if isinstance(error, httpcore.ConnectError | httpcore.ProxyError):
            return NotSent(f"cannot connect to {origin} ({error}). Check `host`, `port` and `proxy`", transient=True)
        return ResponseError(f"the connection to {origin} broke before the reply was whole ({error})", transient=True)


def _headers_of(request: Request, host: bytes) -> RawHeaders:
    """The request's own headers, after those of ours that it leaves out."""
    defaults = {"Host": host.decode(), **_DEFAULT_HEADERS}
    given = {name.lower() for name in request.headers}
    if (request.content or request.method in ("POST", "PUT", "PATCH")) and "transfer-encoding" not in given:
        defaults["Content-Length"] = str(len(request.content or b""))
    headers = {name: value for name, value in defaults.items() if name.lower() not in given} | dict(request.headers)
    return [(name.encode(), value.encode()) for name, value in headers.items()]


def ssl_context(settings: ConnectionSettings, origin: str) -> ssl.SSLContext:
    """A context that trusts the public authorities and `ca_cert`. Only our own origins get the client certificate."""
    context = httpx.create_ssl_context()
    if settings.ca_cert:
        _trust(context, settings.ca_cert)
    token_urls = filter(None, (settings.grant_url, settings.refresh_url, settings.initiate_url))
    is_own_origin = origin in {*settings.origins, *map(origin_of, token_urls)}
    if is_own_origin and settings.client_cert and settings.client_private_key:
        _present(context, settings.client_cert, settings.client_private_key)
    return context


def read_private_key(pem: str, field: str) -> "PrivateKeyTypes":
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        return load_pem_private_key(pem.encode(), password=None)
    except (ValueError, UnsupportedAlgorithm):
        raise BadSetting(f"{field} is not a private key. Paste the output of `openssl pkey -in FILE`") from None


def _trust(context: ssl.SSLContext, certificates: str) -> None:
    try:
        context.load_verify_locations(cadata=certificates)
    except (ssl.SSLError, TypeError):
        raise BadSetting("ca_cert is not a certificate. Paste the output of `openssl x509 -in FILE`") from None
    # So that an intermediate authority, or the server's own certificate, serves as well as a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN


def _present(context: ssl.SSLContext, certificates: str, private_key: str) -> None:
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat

    # ssl reads keys from files only. This one is encrypted, in case the process is killed before it is removed.
    passphrase = secrets.token_hex().encode()
    key = read_private_key(private_key, "client_private_key")
    locked = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(passphrase))
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(locked + certificates.encode())
        try:
            context.load_cert_chain(file.name, password=passphrase)
        except ssl.SSLError as error:
            raise BadSetting(
                f"client_cert cannot be used with client_private_key ({error.reason}). Give the key's own "
                "certificate first, then its issuers"
            ) from None
