"""Judges the page behind a total: whether it brings rows, or is only the API's way to say that there are none."""

from collections import Counter
from typing import Any

from ..common.digests import digest
from ..common.errors import PaginationError
from ..common.fields import id_of
from ..config.paginators import PageRequest, Paginator
from .checks import WalkChecks
from .page import Page
from .refused_pages import Asked
from .second_readings import Read, look_alike


class BehindTotal:
    """For one walk. `last` is always the page that made up the total, with its request.

    There is no `probe` where each page may be asked for only once.
    """

    def __init__(self, paginator: Paginator, checks: WalkChecks, probe: Read | None) -> None:
        self._paginator, self._checks = paginator, checks
        self._may_probe = probe is not None
        self._probe: Read = probe or (lambda _: None)
        self._first_ids: set[bytes] = set()

    def note_first_page(self, page: Page) -> None:
        if self._checks.counts.is_by_position and not self._may_probe:
            self._first_ids = set(self._checks.identities(page))

    def has_new_rows(self, last: Asked, request: PageRequest, page: Page) -> bool:
        checks, before = self._checks, last[1]
        if checks.knows_all_rows(page) or self.is_page_again(last, request, page):
            return False
        # Rows without ids are not remembered, but a clamped offset, or a list that has grown, repeats these.
        if not checks.counts.identified and _rows(page) <= _rows(before):
            self._refuse_alike_rows(last, request, page)
            return False
        if page.count > before.count and _rows(before) < _rows(page):
            return False  # the last page again, which has grown since
        if page.count == 1 and self._is_placeholder(last, request, page):
            return False
        if not self._may_probe:  # then only ids tell new rows from old ones with values that are made for each reply
            repeats = self._first_ids, set(checks.identities(before))
            return checks.has_ids(page) and set(checks.identities(page)) not in repeats
        if page.count == before.count and (page.count == 1 or look_alike(before, page)):
            # It may be the last page again, with a value that has changed or is made for each reply.
            again = self._probe(last[0])
            if again and set(checks.identities(again)) != set(checks.identities(before)):
                return False
        return not self._is_changed_first_page(page)

    def is_page_again(self, last: Asked, request: PageRequest, page: Page) -> bool:
        if not (page.count or page.removed.count):
            return request == last[0]
        if not self._checks.has_seen(page):
            return False
        if not self._checks.has_ids(page) and _rows(page) == _rows(last[1]):
            self._refuse_alike_rows(last, request, page)
        return True

    def _is_changed_first_page(self, page: Page) -> bool:
        """Some APIs start over behind their end. `is_page_again` knows that page only while it stays the same."""
        counts = self._checks.counts
        first = self._probe(self._paginator.first()) if counts.pages > 1 else None
        if first is None or self._checks.sample_digest(first).hex() == counts.first_page:
            return False
        shared = Counter(self._checks.identities(first)) & Counter(self._checks.identities(page))
        return first.count == page.count and 2 * shared.total() > page.count

    def _further_page(self, last: Asked, request: PageRequest) -> Page | None:
        further = self._paginator.guess(request, last[1])
        return self._probe(further) if further else None

    def _is_placeholder(self, last: Asked, request: PageRequest, page: Page) -> bool:
        """For a page of one row. A notice such as "No data" fills only some fields, and comes for every later page."""
        row, other = last[1].content.last, page.content.last
        has_key = self._checks.identify is not None and self._checks.has_ids(page)
        has_lost_id = id_of(row) is not None and id_of(other) is None
        if (has_lost_id and not has_key) or _has_nothing_of_its_own(row, other):
            return True
        if isinstance(row, dict) and all(_is_empty(row[field]) or not _is_empty(other.get(field)) for field in row):
            return False
        further = self._further_page(last, request)
        if further is None or further.count != 1:
            return False
        # A notice may name its page.
        return _rows(further) == _rows(page) or all(_agrees_with(row, each) for each in (other, further.content.last))

    def _refuse_alike_rows(self, last: Asked, request: PageRequest, page: Page) -> None:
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
    """Whether `other` fills none of a true row's fields, like {"message": "No results"}, or has no new value."""
    if not isinstance(row, dict):
        return _is_empty(other)
    if not isinstance(other, dict):
        return True
    filled = {field for field in other if not _is_empty(other[field])}
    return filled.isdisjoint(row) or (filled.issubset(row) and _agrees_with(row, other))


def _agrees_with(row: Any, other: Any) -> bool:
    """Whether `other` has no new value in any field of a true row."""
    if not (isinstance(row, dict) and isinstance(other, dict)):
        return False
    return all(_is_empty(other[field]) or other[field] == row[field] for field in row.keys() & other.keys())


def _is_empty(value: Any) -> bool:
    return value in (None, "", [], {})
