"""Tells an API's way to refuse every page behind its end from the failure of one page that has rows."""

from collections.abc import Callable
from dataclasses import dataclass

from ..common.errors import AuthError, DataError, ResponseError, ResponseTooLarge, RestIngestError
from ..common.json_values import encode
from ..config.paginators import PageRequest, Paginator
from ..http.client import Attempts
from ..http.response import Response
from .fetch import NoPage
from .habits import Habits
from .lookahead import Answer
from .page import Page
from .second_readings import Read

Asked = tuple[PageRequest, Page]
Fetch = Callable[[PageRequest, Attempts], Answer]

_STATUSES_OF_A_CRASH = (200, 500)  # a 200 may hold an error, or nothing that can be read
_FORBIDDEN = 403
# These may as well mean that the API has stopped answering us.
_DOUBTFUL_STATUSES = (*_STATUSES_OF_A_CRASH, 401, _FORBIDDEN, None)
_COMPARED_BYTES = 64 << 10
_BYTES_OF_A_MESSAGE = 200
_BYTES_OF_A_NUMBER = 32  # by so many, two notices may differ that name their page or the time


@dataclass(frozen=True)
class _Refusal:
    error: RestIngestError
    reply: Response | None
    skipped: Answer | None = None
    """The answer, if an `errors` rule says to skip it."""

    @property
    def status(self) -> int | None:
        return self.reply.status if self.reply else None


class RefusedPages:
    """Asks for the page behind `last`, which made up the total. Without a `probe`, no other page may be asked for."""

    def __init__(self, paginator: Paginator, fetch: Fetch, probe: Read | None, habits: Habits) -> None:
        self._paginator, self._fetch, self._probe, self._habits = paginator, fetch, probe, habits

    def ask(self, last: Asked, request: PageRequest) -> Answer | None:
        """None if the API says that there is no such page. A failure of any other kind is raised, or skipped."""
        is_crash_expected = self._habits.status_behind_end in _STATUSES_OF_A_CRASH
        try:
            answer = self._try(request, retries_a_crash=not is_crash_expected)
            if not isinstance(answer, _Refusal):
                return answer
            if self._is_the_end(last, request, answer):
                self._habits.status_behind_end = answer.status
                return None
            if answer.skipped:
                return answer.skipped
            if is_crash_expected and answer.error.transient:
                return self._fetch(request, Attempts())
            raise answer.error
        except (ResponseError, AuthError, DataError) as error:
            raise error.at("asking for rows behind the total, which read_twice=False leaves out") from None

    def _try(self, request: PageRequest, *, retries_a_crash: bool) -> Answer | _Refusal | None:
        """None if the reply plainly says that there is no such page. An outage is raised."""
        attempts = Attempts(final_statuses=() if retries_a_crash else _STATUSES_OF_A_CRASH)
        try:
            reply, _ = answer = self._fetch(request, attempts)
        except ResponseTooLarge:
            raise
        except (ResponseError, AuthError, DataError) as error:
            refusal = _Refusal(error, attempts.last)
            is_crash = isinstance(error, ResponseError) and refusal.status in _STATUSES_OF_A_CRASH
            if (error.transient and not is_crash) or (isinstance(error, ResponseError) and error.asks_to_wait):
                raise
            return refusal
        if not isinstance(reply, NoPage):
            return answer
        return _Refusal(reply.error, attempts.last, answer) if reply.reason == "skip" and not reply.is_gone else None

    def _is_the_end(self, last: Asked, request: PageRequest, refusal: _Refusal) -> bool:
        """It is if the page after it is refused in the same way, while the API still answers us."""
        is_doubtful = refusal.status in _DOUBTFUL_STATUSES or (refusal.reply is not None and refusal.reply.ok)
        is_known = refusal.status == self._habits.status_behind_end and not is_doubtful
        if self._probe is None or is_known:
            return True
        if further := self._paginator.guess(request, last[1]):
            second = self._try(further, retries_a_crash=False)
            if not (isinstance(second, _Refusal) and _are_alike(refusal, second, last[1])):
                return False
        if not is_doubtful:
            return True
        last_page = self._probe(last[0])  # this raises in an outage
        # Some APIs give each page only once, so only after a 403 does a refusal show that access has ended.
        return last_page is not None or refusal.status != _FORBIDDEN


def _are_alike(one: _Refusal, other: _Refusal, with_rows: Page) -> bool:
    """Two successes that cannot be read are alike only if they look like one notice, and not like pages of rows."""
    if one.status != other.status:
        return False
    if not (one.reply and other.reply and one.reply.ok):
        return True
    if one.reply.headers.get("content-type") != with_rows.response.headers.get("content-type"):
        return True
    first, second = one.reply.body, other.reply.body
    if first.read(_COMPARED_BYTES) == second.read(_COMPARED_BYTES):
        return True
    rows_size = sum(len(encode(row)) for row in with_rows.records())
    added_to_envelope = first.size - (with_rows.response.body.size - rows_size)
    lacks_rows = added_to_envelope < max(rows_size / 2, _BYTES_OF_A_MESSAGE)
    return lacks_rows and abs(first.size - second.size) <= _BYTES_OF_A_NUMBER
