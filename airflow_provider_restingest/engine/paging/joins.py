"""Joins each page to the one before it, to notice a deleted row where no total shows one.

A deletion moves the later rows forward, so one of them crosses on to a page that has been read. An Offset shows that
cheaply: it asks from the last row of the page before, which has to come first. Otherwise the page before is asked for
again, and has to hold the same rows. Where rows have moved, rereading.py finds those that were missed.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from ..common.errors import Postponed, ResponseError, Throttled
from ..config.paginators import Offset, PageRequest, Paginator
from .checks import WalkChecks
from .ends import says_done
from .page import Page

log = logging.getLogger(__name__)

# From this size on, one row of overlap adds about 5% to the requests at most.
_FEWEST_ROWS_TO_OVERLAP = 20

_Read = Callable[[PageRequest], Page | None]


@dataclass
class Overlaps:
    """What the walks of one endpoint have learned about its offsets, so that each need not find it out again."""

    do_work: bool | None = None
    longest_page: int = 0
    is_only_last_page_short: bool = True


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
    """One walk's joins. `probe` gives a page that is only looked at. Without `overlaps`, no pages overlap."""

    def __init__(self, paginator: Paginator, checks: WalkChecks, probe: _Read, overlaps: Overlaps | None) -> None:
        self._paginator, self._checks, self._probe = paginator, checks, probe
        self._offset = paginator if isinstance(paginator, Offset) and not paginator.step else None
        self._overlaps = overlaps or Overlaps(do_work=False)
        self._before: _Before | None = None
        self._sign = _Sign.NONE

    def begin(self, first_page: Page) -> None:
        """Decide whether the walk's pages overlap, before the checks count the first in."""
        if self._offset and first_page.count >= _FEWEST_ROWS_TO_OVERLAP and self._overlaps.do_work is not False:
            self._checks.counts.overlapping_page_size = first_page.count

    def note(self, request: PageRequest, page: Page) -> None:
        """Call with each page that is counted in."""
        is_needed = page.count and (self._paginator.read_twice or self._may_overlap)
        self._before = _Before(request, self._checks.identities(page)) if is_needed else None

    def note_overlap(self, overlap: Overlap) -> None:
        """The page that was noted last held the new rows of this one."""
        self._before = self._before and _Before(overlap.request, overlap.known + self._before.identities)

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
        # A short page was most likely the last when it came, and then no row can cross on to it.
        is_short = before.count < overlaps.longest_page and overlaps.is_only_last_page_short
        if is_short and not (offset.has_more or offset.is_last):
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
            overlaps.do_work = True
            is_last = says_done(offset, page)
            if is_last and page.count >= counts.overlapping_page_size and known_rows != into_whole_page:
                continue  # an API may work its flag out from a page number, which is only right for a whole page
            if page.count == known_rows and not is_last:  # an API that limits a page's bytes may have had no room
                self._sign = _Sign.END
                return None
            counts.overlapped += known_rows
            return overlap
        return None

    def check(self, request: PageRequest, page: Page | None) -> None:
        """Call with a page that does not overlap the one before, or with None if the API has no such page."""
        before, sign, counts = self._before, self._sign, self._checks.counts
        if before is None or counts.has_shrunk or request == before.request:
            return
        if sign is _Sign.NONE and not self._paginator.read_twice:
            return
        if sign is _Sign.END and not (page and page.count):
            return
        if page and before.identities[-1] in self._checks.identities(page):
            return  # rows were pushed back, which leaves no gap. The checks see to those that come twice.
        if sign is _Sign.END:
            self._overlaps.is_only_last_page_short = False
        if sign is _Sign.MOVED or self._has_changed(before):
            counts.has_shrunk = True
        elif sign is _Sign.MISPLACED or (sign is _Sign.UNCLEAR and not self._has_worked):
            log.info("The API does not let pages overlap, so only read_twice=True would show a row that moves")
            self._overlaps.do_work = False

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
        now = self._identities_at(before.request)
        if now and not self._has_worked and not self._paginator.read_twice and set(now).isdisjoint(before.identities):
            # Ids that are made for each reply say nothing about where rows are.
            return not set(now).isdisjoint(self._identities_at(before.request) or now)
        return set(now[: before.count]) != set(before.identities)  # their order within the page does not matter

    def _identities_at(self, request: PageRequest) -> list[bytes]:
        page = self._probe(request)
        return self._checks.identities(page) if page else []

    def _unless_refused(self, read: _Read, request: PageRequest) -> Page | None:
        try:
            return read(request)
        except ResponseError as error:
            # A refusal may look like an outage: a 500, or for the first odd offset a gateway's error or an HTML page.
            is_outage = error.transient and error.status != 500 and self._has_worked
            if is_outage or error.status == 429 or isinstance(error, Throttled | Postponed):
                raise
            return None
