"""Judges the page behind a total: whether it brings rows, or is only the API's way to say that there are none."""

from collections import Counter

from ..common.duplicates import digest
from ..common.errors import AuthError, PaginationError, ResponseError
from ..config.paginators import PageRequest, Paginator
from .checks import WalkChecks
from .page import Page
from .second_readings import Read, look_alike

_Asked = tuple[PageRequest, Page]
_STATUSES_OF_A_CRASH = (200, 500)  # a 200 may hold an error, or no records


class BehindTotal:
    """For one walk. `last` is always the page that made up the total, with its request."""

    def __init__(self, paginator: Paginator, checks: WalkChecks, probe: Read) -> None:
        self._paginator, self._checks, self._probe = paginator, checks, probe

    def check_refusal(self, last: _Asked, error: ResponseError | AuthError) -> None:
        """Raise the error if it may be an outage. Some APIs crash behind their end, but still give the last page."""
        if not error.transient:
            return
        if isinstance(error, AuthError) or error.status not in _STATUSES_OF_A_CRASH or error.asks_to_wait:
            raise error.at("asking whether there are rows behind the total, which read_twice=False leaves out")
        self._probe(last[0])

    def has_new_rows(self, last: _Asked, request: PageRequest, page: Page) -> bool:
        checks = self._checks
        if checks.knows_all_rows(page) or self.is_page_again(last, request, page) or _is_placeholder(last[1], page):
            return False
        if checks.counts.identified:
            return True
        # Rows without ids are not remembered, but a clamped offset, or a list that has grown, repeats these.
        before = _rows(last[1])
        if _rows(page) <= before:
            self._refuse_alike_rows(last, request, page)
            return False
        if look_alike(last[1], page) and (again := self._probe(last[0])):
            return not before.keys().isdisjoint(_rows(again))  # or else a field is made for each reply
        return True

    def is_page_again(self, last: _Asked, request: PageRequest, page: Page) -> bool:
        if not (page.count or page.removed.count):
            return request == last[0]
        if not self._checks.has_seen(page):
            return False
        # An only page also comes again where the API rounds offsets down, or takes page 0 for page 1.
        if self._checks.counts.pages > 1 and not self._checks.has_ids(page) and _rows(page) == _rows(last[1]):
            self._refuse_alike_rows(last, request, page)
        return True

    def _refuse_alike_rows(self, last: _Asked, request: PageRequest, page: Page) -> None:
        """Rows without ids that repeat the last ones may be further rows, unless something explains the repeat."""
        counts = self._checks.counts
        has_grown = page.read_count(counts.total_place) not in (counts.latest_total, None)
        if has_grown or not (counts.is_by_position and self._paginator.read_twice is not False):
            return
        further = self._paginator.guess(request, last[1])
        if not (further and (beyond := self._probe(further))) or _rows(beyond) == _rows(page):
            return  # the API refuses what lies behind its end, or answers it all alike
        if (again := self._probe(last[0])) and _rows(again) == _rows(last[1]):
            raise PaginationError(
                "the page behind the total repeats the last rows, which have no id, so these may be the same rows or "
                "further ones. Check `start`. If the total is capped or stale, set total=None. Or set `key`",
                transient=True,
            )


def _rows(page: Page) -> Counter[bytes]:
    return Counter(map(digest, page.records()))


def _is_placeholder(last: Page, page: Page) -> bool:
    """Such as [{"message": "No results"}]."""
    row, other = last.content.last, page.content.last
    return page.count == 1 and isinstance(row, dict) and not (isinstance(other, dict) and row.keys() & other.keys())
