"""Judges the page behind a total: whether it brings rows, or is only the API's way to say that there are none."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ..common.digests import digest
from ..common.errors import AuthError, DataError, PaginationError, ResponseError
from ..common.fields import id_of
from ..config.paginators import PageRequest, Paginator
from ..http.client import Attempts
from .checks import WalkChecks
from .habits import Habits
from .lookahead import Answer
from .page import Page
from .second_readings import Read, look_alike

_Asked = tuple[PageRequest, Page]
_STATUSES_OF_A_CRASH = (200, 500)  # a 200 may hold an error, or nothing that can be read


class BehindTotal:
    """For one walk. `last` is always the page that made up the total, with its request.

    `probe` gives None where a page may not be asked for again.
    """

    def __init__(self, paginator: Paginator, checks: WalkChecks, probe: Read, habits: Habits | None) -> None:
        self._paginator, self._checks, self._probe, self._habits = paginator, checks, probe, habits or Habits()

    def ask(self, last: _Asked, fetch: Callable[[Attempts], Answer]) -> Answer | None:
        """None if the API refuses. Unlike in an outage, one that crashes behind its end still gives the last page."""
        attempts = Attempts(final_statuses=_STATUSES_OF_A_CRASH if self._habits.crashes_behind_end else ())
        try:
            return fetch(attempts)
        except (ResponseError, AuthError, DataError) as error:
            if not error.transient:
                return None
            is_crash = attempts.last is not None and attempts.last.status in _STATUSES_OF_A_CRASH
            if not (is_crash and isinstance(error, ResponseError)) or error.asks_to_wait:
                raise error.at("asking for rows behind the total, which read_twice=False leaves out") from None
        self._probe(last[0])
        self._habits.crashes_behind_end = True
        return None

    def has_new_rows(self, last: _Asked, request: PageRequest, page: Page) -> bool:
        checks, before = self._checks, last[1]
        if checks.knows_all_rows(page) or self.is_page_again(last, request, page):
            return False
        # Rows without ids are not remembered, but a clamped offset, or a list that has grown, repeats these.
        if not checks.counts.identified and _rows(page) <= _rows(before):
            self._refuse_alike_rows(last, request, page)
            return False
        if page.count == 1 and self._is_placeholder(last, request, page):
            return False
        if page.count == before.count and (page.count == 1 or look_alike(before, page)):
            # It may be the last page again, with a value that has changed or is made for each reply.
            again = self._probe(last[0])
            return again is None or set(checks.identities(again)) == set(checks.identities(before))
        return True

    def is_page_again(self, last: _Asked, request: PageRequest, page: Page) -> bool:
        if not (page.count or page.removed.count):
            return request == last[0]
        if not self._checks.has_seen(page):
            return False
        if not self._checks.has_ids(page) and _rows(page) == _rows(last[1]):
            self._refuse_alike_rows(last, request, page)
        return True

    def _further_page(self, last: _Asked, request: PageRequest) -> Page | None:
        further = self._paginator.guess(request, last[1])
        return self._probe(further) if further else None

    def _is_placeholder(self, last: _Asked, request: PageRequest, page: Page) -> bool:
        """For a page of one row. A notice such as "No data" fills only some fields, and comes for every later page."""
        row, other = last[1].content.last, page.content.last
        if _has_nothing_of_its_own(row, other):
            return True
        if isinstance(row, dict) and all(_is_empty(row[field]) or not _is_empty(other.get(field)) for field in row):
            return False
        further = self._further_page(last, request)
        return further is not None and _rows(further) == _rows(page)

    def _refuse_alike_rows(self, last: _Asked, request: PageRequest, page: Page) -> None:
        """Rows without ids that repeat the last ones may be further rows, unless something explains the repeat."""
        counts = self._checks.counts
        has_grown = page.read_count(counts.total_place) not in (counts.latest_total, None)
        # The rows of an only page also come again where the API rounds offsets down, or counts from 1.
        if has_grown or counts.pages == 1 or not counts.is_by_position or self._paginator.read_twice is False:
            return
        if (further := self._further_page(last, request)) is None or _rows(further) == _rows(page):
            return  # the API refuses what lies behind its end, or answers it all alike
        if (again := self._probe(last[0])) and _rows(again) == _rows(last[1]):
            raise PaginationError(
                "the page behind the total repeats the last rows, which have no id, so these may be the same rows or "
                "further ones. Check `start`. If the total is capped or stale, set total=None. Or set `key`",
                transient=True,
            )


def _rows(page: Page) -> Counter[bytes]:
    return Counter(map(digest, page.records()))


def _has_nothing_of_its_own(row: Any, other: Any) -> bool:
    """Whether `other` has no new value in any field of a true row, like {"message": "No results"} or {"name": null}."""
    if not isinstance(row, dict):
        return _is_empty(other)
    if not isinstance(other, dict) or (id_of(row) is not None and id_of(other) is None):
        return True
    return all(_is_empty(other[field]) or other[field] == row[field] for field in row.keys() & other.keys())


def _is_empty(value: Any) -> bool:
    return value in (None, "", [], {})
