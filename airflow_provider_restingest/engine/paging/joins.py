"""Joins each page to the one before it, to notice a deleted row where no total shows one.

A deletion moves the later rows forward, so one of them crosses on to a page that has been read. An Offset shows that
cheaply: it asks from the last row of the page before, which has to come first. In any other walk by position, the page
before is asked for again, and has to hold the same rows. If they have moved, rereading.py finds the missed ones.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice
from typing import Any

from ..common.errors import AuthError, PaginationError, Postponed, ResponseError, Throttled
from ..config.paginators import Offset, PageNumber, PageRequest, Paginator
from .checks import WalkChecks
from .ends import says_done
from .page import Page

log = logging.getLogger(__name__)

# From this size on, one row of overlap adds about 5% to the requests at most.
_FEWEST_ROWS_TO_OVERLAP = 20
_COMPARED_ROWS = 1000

_Read = Callable[[PageRequest], Page | None]


@dataclass
class Overlaps:
    """What the walks of one endpoint have learned about its pages, so that each need not find it out again."""

    do_work: bool | None = None
    longest_page: int = 0
    is_only_last_page_short: bool = True
    are_pages_given_again: bool = True


@dataclass(frozen=True)
class Overlap:
    """A page that was asked for from among the rows of the page before. `known` identifies those at its start."""

    request: PageRequest
    page: Page
    known: list[bytes]

    @property
    def is_new(self) -> list[bool]:
        return [False] * len(self.known) + [True] * (self.page.count - len(self.known))


@dataclass(frozen=True)
class _Before:
    """The page before, as it was asked for and as it came."""

    request: PageRequest
    identities: list[bytes]
    has_ids: bool

    @property
    def count(self) -> int:
        return len(self.identities)


class _Sign(Enum):
    """What is known about a page that does not overlap the one before, before it comes."""

    NONE = auto()
    """No overlap was due."""
    END = auto()
    """The list seems to end with the page before."""
    UNCLEAR = auto()
    """An overlap failed, which may be the API's way."""
    MISPLACED = auto()
    """An overlap held rows of the page before, but not where they belong, as when a page's order is arbitrary."""
    MOVED = auto()
    """An overlap held no row of the page before, though earlier ones did."""


class Joins:
    """One walk's joins. Without `overlaps`, as for a sample, only `read_twice=True` joins its pages."""

    def __init__(self, paginator: Paginator, checks: WalkChecks, read_again: _Read, overlaps: Overlaps | None) -> None:
        self._paginator, self._checks, self._read_again = paginator, checks, read_again
        self._offset = paginator if isinstance(paginator, Offset) and not paginator.step else None
        self._overlaps = overlaps or Overlaps(do_work=False, are_pages_given_again=False)
        self._before: _Before | None = None
        self._sign = _Sign.NONE
        self._are_ids_stable = False

    @property
    def reads_twice(self) -> bool:
        """Whether each page is read again, as pages do not overlap. That ends once rows are known to have moved."""
        is_open = self._before is not None and not self._checks.counts.has_shrunk
        return is_open and self._may_read_twice and not self._may_overlap

    def begin(self, request: PageRequest, first_page: Page, *, may_overlap: bool) -> None:
        """Decide how the walk's pages are joined, before the checks count the first in."""
        counts = self._checks.counts
        counts.is_by_position = self._paginator.read_twice or self._paginator.is_by_position(request, first_page)
        is_long = first_page.count >= _FEWEST_ROWS_TO_OVERLAP
        if self._offset and may_overlap and is_long and self._overlaps.do_work is not False:
            counts.overlapping_page_size = first_page.count

    def note(self, request: PageRequest, page: Page) -> None:
        """Call with each page that is counted in."""
        self._before = None
        if page.count and (self._may_read_twice or self._may_overlap):
            self._before = _Before(request, self._checks.identities(page), self._checks.has_ids(page))
            self._overlaps.longest_page = max(self._overlaps.longest_page, page.count)

    def note_overlap(self, overlap: Overlap) -> None:
        """The page that was noted last held the new rows of this one."""
        if before := self._before:
            self._before = replace(before, request=overlap.request, identities=overlap.known + before.identities)

    def forget(self) -> None:
        """A page was skipped, so the next has none to be joined to."""
        self._before = None

    def overlapping(self, request: PageRequest, read: _Read) -> Overlap | None:
        """A page with the rows from the request's offset on. If None, send the request itself, and then `check`."""
        before, offset, overlaps, counts = self._before, self._offset, self._overlaps, self._checks.counts
        self._sign = _Sign.NONE
        if not (before and offset and self._may_overlap):
            return None
        overlaps.longest_page = max(overlaps.longest_page, before.count)
        if self._was_last(before) and not (offset.has_more or offset.is_last):
            self._sign = _Sign.END
            return None
        self._sign = _Sign.UNCLEAR
        position = request.get(offset.param)
        # Some APIs let no page reach past a limit such as 1,000. Only a page that starts where it would have without
        # any overlap gets the last rows before that.
        into_whole_page = (position - offset.start) % counts.overlapping_page_size
        for known_rows in [1, into_whole_page] if into_whole_page > 1 else [1]:
            earlier = request.put(offset.param, position - known_rows)
            if (page := self._unless_refused(read, earlier)) is None or page.count < known_rows:
                continue
            is_known = [True] * known_rows + [False] * (page.count - known_rows)
            overlap = Overlap(earlier, page, self._checks.identities(page.keeping(is_known)))
            if not self._follows_on(overlap, before):
                if known_rows == 1:
                    self._sign = self._sign_of_misfit(overlap, before)
                continue
            overlaps.do_work = self._are_ids_stable = True
            is_last = says_done(offset, page)
            if is_last and page.count >= counts.overlapping_page_size and known_rows != into_whole_page:
                continue  # an API may work its flag out from a page number, which is only right for a whole page
            if page.count == known_rows and not is_last:  # an API that limits a page's bytes may have had no room
                self._sign = _Sign.END
                return None
            counts.overlapped += known_rows
            return overlap
        return None

    def check(self, request: PageRequest, page: Page | None, *, is_in_order: bool) -> None:
        """Call with a page that does not overlap the one before, or with None if the API has no such page.

        Unless pages are fetched in order, one may be older than the page before it, which its second reading shows.
        """
        before, sign, counts = self._before, self._sign, self._checks.counts
        if before is None or counts.has_shrunk or request == before.request:
            return
        if sign is _Sign.NONE and not self._may_read_twice:
            return
        seems_to_end = sign is _Sign.END or (sign is _Sign.NONE and is_in_order and self._was_last(before))
        if seems_to_end and not (page and page.count):
            return
        if page and self._checks.counts.identified and before.identities[-1] in self._checks.identities(page):
            return  # rows were pushed back, which leaves no gap. The checks see to those that come twice.
        if seems_to_end:
            self._overlaps.is_only_last_page_short = False
        if sign is _Sign.MOVED or self._has_changed(before):
            counts.has_shrunk = True
        elif sign is _Sign.MISPLACED or (sign is _Sign.UNCLEAR and not self._has_worked):
            log.info("The API does not let pages overlap")
            self._overlaps.do_work = False

    def check_last(self) -> None:
        """For a last page that was fetched ahead, and so may be older than the page before it."""
        if self._before and self.reads_twice:
            self._checks.counts.has_shrunk = self._has_changed(self._before)

    def _was_last(self, page: _Before) -> bool:
        """A short page was most likely the last when it came, and then no row can cross on to it."""
        return page.count < self._overlaps.longest_page and self._overlaps.is_only_last_page_short

    @property
    def _may_read_twice(self) -> bool:
        counts = self._checks.counts
        if not self._checks.may_read_again:
            return False
        if self._paginator.read_twice is not None:
            return self._paginator.read_twice
        # With one row to a page, a number in a link or cursor counts rows just as an id would.
        is_position = isinstance(self._paginator, Offset | PageNumber) or counts.received > counts.pages
        return counts.is_by_position and is_position and not counts.total_place and self._overlaps.are_pages_given_again

    @property
    def _may_overlap(self) -> bool:
        counts = self._checks.counts
        if not counts.overlapping_page_size or counts.total_place or self._overlaps.do_work is False:
            return False
        return bool(counts.overlapped) or counts.identified == counts.received

    @property
    def _has_worked(self) -> bool:
        return bool(self._overlaps.do_work or self._checks.counts.overlapped)

    def _follows_on(self, overlap: Overlap, before: _Before) -> bool:
        """Whether no row lies between the page before and the new rows of this one."""
        last = before.identities[-1]
        # An API that rounds the offset down sends the page before again, whose first row may have the same key.
        if not self._has_worked and before.identities[0] == last:
            return False
        if overlap.known[-1] == last:
            return True
        # Rows that were added in front have pushed it back. With a key, those that come twice are loaded once.
        may_repeat_rows = self._has_worked and self._checks.identify is not None
        if not may_repeat_rows or not set(overlap.known) <= set(before.identities):
            return False
        return last in self._checks.identities(overlap.page)[len(overlap.known) :]

    def _sign_of_misfit(self, overlap: Overlap, before: _Before) -> _Sign:
        if not set(self._checks.identities(overlap.page)).isdisjoint(before.identities):
            return _Sign.MISPLACED
        return _Sign.MOVED if self._has_worked else _Sign.UNCLEAR

    def _has_changed(self, before: _Before) -> bool:
        try:
            return self._differs(before, self._read_again(before.request))
        except (ResponseError, AuthError) as error:
            if error.transient or self._paginator.read_twice or isinstance(error, AuthError):
                raise error.at("asking again for the page before, for `read_twice`") from None
            self._stop_reading_twice("The API refuses to give a page again")
            return False

    def _differs(self, before: _Before, page: Page | None) -> bool:
        now = self._checks.identities(page) if page else []
        trusts_identities = bool(before.has_ids or self._paginator.read_twice or self._sign is not _Sign.NONE)
        may_be_made_anew = not (self._paginator.read_twice or (trusts_identities and self._are_ids_stable))
        if page and now and may_be_made_anew and set(now).isdisjoint(before.identities):
            return self._comes_again(before.request, page) and trusts_identities
        if not trusts_identities:
            return _has_shifted(before.identities, now[: before.count])
        self._are_ids_stable = True
        return set(now[: before.count]) != set(before.identities)  # their order within the page does not matter

    def _comes_again(self, request: PageRequest, second: Page) -> bool:
        """For a second reading that shares no row with the first: whether a third shares any with it."""
        known, third = set(self._checks.identities(second)), self._read_again(request)
        if third and not known.isdisjoint(self._checks.identities(third)):
            return True
        if not (third and third.count and _look_alike(second, third)):
            raise PaginationError(
                "the API sends other rows each time that the page before is asked for. If it moves on with every "
                "request, as a queue or a scroll does, set read_twice=False. If its order is random, have it sort"
            )
        self._stop_reading_twice("The rows' ids or values are made for each reply")
        return False

    def _stop_reading_twice(self, reason: str) -> None:
        log.info("%s, so a row that moves between pages does not show", reason)
        self._overlaps.are_pages_given_again = False

    def _unless_refused(self, read: _Read, request: PageRequest) -> Page | None:
        try:
            return read(request)
        except ResponseError as error:
            # A refusal may look like an outage: a 500, or for the first odd offset a gateway's error or an HTML page.
            is_outage = error.transient and error.status != 500 and self._has_worked
            if is_outage or error.status == 429 or isinstance(error, Throttled | Postponed):
                raise
            return None


def _has_shifted(before: list[bytes], now: list[bytes]) -> bool:
    """For rows without ids, which also differ when one is edited: whether some have left, and others have moved."""
    present = set(now)
    has_moved = any(old != new and old in present for old, new in zip(before, now, strict=False))
    return has_moved and present != set(before)


def _look_alike(one: Page, other: Page) -> bool:
    """Whether both may hold the same rows: of the fields that differ from row to row, one has the same values."""
    ours, theirs = _values_by_field(one), _values_by_field(other)
    telling = [field for field, values in ours.items() if len(values) > 1]
    return not telling or any(ours[field] == theirs.get(field) for field in telling)


def _values_by_field(page: Page) -> dict[tuple[str | int, ...], Counter[str]]:
    found: dict[tuple[str | int, ...], Counter[str]] = defaultdict(Counter)
    waiting: list[tuple[tuple[str | int, ...], Any]] = [((), row) for row in islice(page.records(), _COMPARED_ROWS)]
    while waiting:
        field, value = waiting.pop()
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [((*field, name), member) for name, member in members]
        else:
            found[field][str(value)] += 1
    return found
