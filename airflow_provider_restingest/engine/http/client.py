"""Requests with credentials, redirects, pacing and retries."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from typing import TypeVar

from ..common.errors import AuthError, ConfigError, Postponed, ResponseError, RestIngestError, Throttled, TokenLapsed
from ..common.urls import is_absolute, join_link, join_path, origin_of
from ..common.wording import counted
from ..config.connection import ConnectionSettings
from .pacing import LONG_WAIT_SECONDS, Booking, Pacer, asked_wait, backoff, is_throttled, is_transient
from .redaction import Redactor, shorten
from .request import Request
from .response import Response
from .transport import NotSent, Transport

log = logging.getLogger(__name__)
T = TypeVar("T")
Pace = Callable[[], None]
Send = Callable[[Request], Response]

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 10


class Auth:
    """An authentication scheme. This base class sends no credentials. Threads share one instance."""

    query_names: Set[str] = frozenset()
    """The query parameters in which it has sent a secret, where the connection's settings do not tell."""

    def sign(self, request: Request) -> Request:
        return request

    def exchange(self, request: Request, pace: Pace, send: Send) -> Response:
        """Send one signed request, and answer any 401. Sign after `pace`, as a signature may expire in its wait."""
        pace()
        return send(self.sign(request))

    def renewing(self, call: Callable[[], T]) -> T:
        """Make the call, and make it again with a new token if it raises TokenLapsed."""
        try:
            return call()
        except TokenLapsed as lapse:
            raise AuthError(
                f"{lapse}. This connection has no token that can be renewed. Check its auth_type and credentials"
            ) from None

    def settle(self) -> None:
        """Wait for any token refresh under way, which closing the client must not cut off."""


@dataclass
class Attempts:
    """What `Client.fetch` records about its attempts at one request."""

    final_statuses: tuple[int, ...] = ()
    """Set by a caller that expects a failure: a reply with one of these gets no further attempt."""
    maybe_served: int = 0
    """Earlier attempts that the server may have acted on."""
    last: Response | None = None
    may_have_acted: bool = False
    """For a request that has failed: whether the server may have acted on it all the same."""


@dataclass(frozen=True)
class _Hop:
    """One request in a chain of redirects."""

    request: Request
    has_left: bool = False
    """The chain has been to another origin. That server picks the URL, so no credentials are sent from then on."""


class Client:
    """The HTTP client of one connection. Threads may share it, and closing it ends their requests and waits."""

    def __init__(self, settings: ConnectionSettings, redactor: Redactor, book: Booking | None = None) -> None:
        self.settings, self.redactor = settings, redactor
        self.auth = Auth()
        self.requests = self.retries = 0
        self.may_have_acted = False
        """Whether a server may have acted on a request to the API that must not be repeated."""
        self.on_reply: Callable[[Response], None] = lambda response: None
        """Sees every reply before it is acted on, redirects and token calls included."""
        self._origins = settings.origins
        self._transport = Transport(settings)
        self._pacer = Pacer(settings.rate_limit, self.sleep, book)
        self._in_flight = threading.Semaphore(settings.concurrency)
        self._stopped = threading.Event()
        self._counting = threading.Lock()

    def url(self, path: str) -> str:
        return join_path(self.settings.host, path)

    def is_own(self, url: str) -> bool:
        """Whether the URL may get the connection's credentials."""
        return origin_of(url) in self._origins

    def fetch(
        self,
        request: Request,
        read: Callable[[Response], T],
        *,
        credentials: bool = True,
        repeatable: bool = True,
        may_postpone: bool = False,
        attempts: Attempts | None = None,
        prepare: Callable[[Request], Request] = lambda request: request,
        is_final: Callable[[Response], bool] = lambda redirect: False,
    ) -> T:
        """Send, and return what `read` makes of the reply, whatever its status. A transient error is retried.

        Without `credentials`, as for a token call, any origin serves and nothing of the connection's is added.
        A request that is not `repeatable` is only sent again when the server cannot have acted on it.
        With `may_postpone`, a long wait that the server asks for is not slept through, but raised as Postponed.
        `prepare` changes the request for each attempt. A redirect that `is_final` is read, and not followed.
        `read` may raise Throttled, which is treated as a 429 is, or TokenLapsed, which is treated as a 401 is.
        """
        self.redactor.note(request)
        if credentials and not self.is_own(request.url):
            raise ConfigError(
                f"{origin_of(request.url) or request.url} is not the connection's origin, "
                f"{origin_of(self.settings.host)}. If it is the same API, add it to the connection's allowed_origins"
            )
        tried = attempts or Attempts()

        home = self._origins | {origin_of(request.url)}
        result_hop: _Hop | None = None  # the GET to which the server sent us once it had acted on the request

        def follow_and_read() -> T:
            nonlocal result_hop
            hop = result_hop or _Hop(prepare(request))
            for _ in range(_MAX_REDIRECTS + 1):
                tried.last = None
                response = self._send_hop(hop, credentials)
                if response.status not in _REDIRECTS or "location" not in response.headers or is_final(response):
                    is_as_asked = response.url == hop.request.url  # unless credentials were added to it
                    tried.last = response if is_as_asked else replace(response, url=hop.request.url)
                    return read(tried.last)
                method, hop = hop.request.method, self._next_hop(hop, response, home)
                if hop.request.method != method:
                    result_hop = hop
            raise ResponseError(f"more than {_MAX_REDIRECTS} redirects. Check the path and the credentials")

        def follow_and_read_signed() -> T:
            nonlocal result_hop
            try:
                return follow_and_read()
            except TokenLapsed:
                if repeatable:
                    result_hop = None  # the redirect may have led to a sign-in page
                raise

        def attempt() -> T:
            return self.auth.renewing(follow_and_read_signed) if credentials else follow_and_read()

        def may_retry(error: ResponseError) -> bool:
            if not error.transient or isinstance(error, Postponed):
                return False
            if tried.last and tried.last.status in tried.final_statuses and not error.asks_to_wait:
                return False
            if result_hop or isinstance(error, NotSent | Throttled) or (tried.last and is_throttled(tried.last)):
                return not self._stopped.is_set()
            tried.maybe_served += 1
            return repeatable and not self._stopped.is_set()

        def can_postpone() -> bool:
            return may_postpone and (repeatable or result_hop is None)  # the task would come back with `request`

        try:
            result = self._retrying(attempt, may_retry, request, tried, can_postpone)
        except RestIngestError:
            tried.may_have_acted = tried.maybe_served > 0 or result_hop is not None
            self.may_have_acted |= credentials and not repeatable and tried.may_have_acted
            raise
        self.may_have_acted |= credentials and not repeatable
        return result

    def refusal(self, response: Response) -> RestIngestError:
        """The error for a reply whose status is not a success."""
        said = f"the server answered {response.status}: {response.quote(self.redactor)}"
        if is_transient(response):
            return ResponseError(said, transient=True, status=response.status)
        if response.status == 401:
            return AuthError(f"{said}. Check the connection's auth_type and credentials")
        fix = "Check what the credentials may read" if response.status == 403 else "Check the path and parameters"
        return ResponseError(f"{said}. {fix}, or add an `errors` rule for this status", status=response.status)

    def checked(self, response: Response) -> Response:
        """A `read` that takes any success."""
        if not response.ok:
            raise self.refusal(response)
        return response

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)
        self.raise_if_stopped()

    def stop(self) -> None:
        """Send nothing more, and end all waits. Requests under way, such as a token refresh, run to their end."""
        self._stopped.set()

    def raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            # Transient, so that a task whose worker is shut down keeps its retries.
            raise NotSent("the task was told to stop", transient=True)

    def close(self) -> None:
        self.stop()
        self.auth.settle()  # cutting a refresh short would lose the rotated token
        self._transport.close()

    def _next_hop(self, hop: _Hop, redirect: Response, home: Set[str | None]) -> _Hop:
        request, status = hop.request, redirect.status
        url = resolve_link(request.url, redirect.headers["location"])
        # Not on a 301: a POST that has moved, as to a trailing slash, would get an answer to something else.
        if status == 303 or (status == 302 and request.method == "POST"):
            request = replace(request, method="GET", content=None).with_headers({"Content-Type": None})
        if not hop.has_left and origin_of(url) in home:
            return _Hop(replace(request, url=url))
        if request.method not in ("GET", "HEAD") or (request.content and status != 302):
            raise ResponseError(
                f"the server answered {status}, and wants the {request.method} sent to {origin_of(url)}, which may get "
                "neither the credentials nor the body. If it is the same API, add it to the connection's "
                "allowed_origins",
                status=status,
            )
        return _Hop(Request(request.method, self.redactor.without_secret_params(url)), has_left=True)

    def with_connection_values(self, request: Request) -> Request:
        """Add the connection's headers and secret parameters."""
        settings = self.settings
        if settings.headers or settings.secret_headers:
            request = (
                replace(request, headers={})
                .with_headers(settings.headers)
                .with_headers(request.headers)
                .with_headers(settings.secret_headers)
            )
        return request.with_params(settings.secret_params)

    def _send_hop(self, hop: _Hop, credentials: bool) -> Response:
        if hop.has_left or not credentials:
            return self._send(hop.request)
        request = self.with_connection_values(hop.request)
        return self.auth.exchange(request, self._pacer.wait, lambda signed: self._send(signed, cookies=True))

    def _send(self, request: Request, *, cookies: bool = False) -> Response:
        with self._in_flight:
            self.raise_if_stopped()
            self.redactor.note(request)
            with self._counting:
                self.requests += 1
            response = self._transport.send(request, cookies=cookies)
        self.on_reply(response)
        return response

    def _retrying(
        self,
        attempt: Callable[[], T],
        may_retry: Callable[[ResponseError], bool],
        request: Request,
        tried: Attempts,
        can_postpone: Callable[[], bool],
    ) -> T:
        for number in itertools.count(1):
            try:
                return attempt()
            except ResponseError as error:
                if not may_retry(error):
                    raise
                failure = error
            asked = None if tried.last is None else asked_wait(tried.last)
            if asked and asked > LONG_WAIT_SECONDS and can_postpone():
                said = f"{failure}. It asks for a wait of {asked:,.0f} s"
                raise Postponed(said, until=time.time() + asked, is_throttled=True)
            wait = self._wait_after(number, tried.last)
            if number > self.settings.retries:
                break
            with self._counting:
                self.retries += 1
            said = f"{request.method} {request.url.partition('?')[0]}: {failure}"
            log.warning("%s. Trying again in %.1f s", self.redactor.redact_message(said), wait)
            # These lead to frames that hold the error, a cycle that would keep the next reply until a rare collection.
            failure.__traceback__ = failure.__context__ = None
            self.sleep(wait)
        attempts = counted(number, "attempt")
        failure.args = (f"{failure}. Gave up after {attempts}; the connection's `retries` allows more",)
        raise failure

    def _wait_after(self, attempts: int, response: Response | None) -> float:
        settings = self.settings
        own = backoff(attempts, settings.retry_delay, settings.max_wait)
        asked = None if response is None else asked_wait(response)
        if response is None or asked is None:
            return own
        if asked > settings.max_wait:
            raise ResponseError(
                f"the server answered {response.status} and asks for a wait of {asked:,.0f} s, more than max_wait "
                f"({settings.max_wait:g} s): {response.quote(self.redactor)}. Raise max_wait, set rate_limit, or let "
                "the task retry later",
                transient=True,
                status=response.status,
            )
        self._pacer.hold(asked)
        return own if asked == 0 else asked + own / 10  # a little more, so that threads do not return together


def resolve_link(base_url: str, link: str) -> str:
    try:
        return link if is_absolute(link) and origin_of(link) else join_link(base_url, link)
    except ValueError:
        raise ResponseError(f"the server sent a link that is not a URL: {shorten(link, 200)!r}") from None
