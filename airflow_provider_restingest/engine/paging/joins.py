"""Joins each page of a walk by position to the one before it, to notice a row that has slipped between them.

A deletion moves the later rows forward, so one of them crosses on to a page that has been read. A total does not show
that if another row is added meanwhile. Pages are joined in the cheaper of two ways that works:

- An Offset asks from the last row of the page before, which has to come first.
- The page before is asked for again, and has to hold the same rows.

If rows have moved, rereading.py finds the missed ones.
"""

import logging
from dataclasses import dataclass, replace
from enum import Enum, auto

from ..common.errors import ResponseError
from ..common.fields import as_count, id_of
from ..config.paginators import Offset, PageRequest, Paginator
from .checks import WalkChecks
from .ends import says_done
from .habits import Habits
from .page import Page
from .second_readings import FirstReading, Read, SecondReadings

log = logging.getLogger(__name__)

# From this size on, one row of overlap adds about 5% to the requests at most.
_FEWEST_ROWS_TO_OVERLAP = 20


@dataclass(frozen=True)
class Overlap:
    """A page that was asked for from among the rows of the page before. `known` identifies those at its start."""

    request: PageRequest
    page: Page
    known: list[bytes]

    @property
    def is_new(self) -> list[bool]:
        return [False] * len(self.known) + [True] * (self.page.count - len(self.known))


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
    """One walk's joins. Without `habits`, as for a sample, only `read_twice=True` joins its pages."""

    def __init__(self, paginator: Paginator, checks: WalkChecks, read_again: Read, habits: Habits | None) -> None:
        self._paginator, self._checks = paginator, checks
        self._second_readings = SecondReadings(checks, read_again, are_demanded=bool(paginator.read_twice))
        self._offset = paginator if isinstance(paginator, Offset) and not paginator.step else None
        self._habits = habits or Habits(allows_overlaps=False)
        self._is_sample = habits is None
        self._before: FirstReading | None = None
        self._sign = _Sign.NONE
        self._is_paged_by_id = False
        """Whether the latest page has one row, and its number may as well be that row's id."""

    @property
    def is_reading_twice(self) -> bool:
        """Second readings are for pages that do not overlap, and end once rows are known to have moved."""
        is_open = self._before is not None and not (self._checks.counts.has_shrunk or self._is_paged_by_id)
        return is_open and self._may_read_twice and not self._may_overlap

    def may_be_full(self, request: PageRequest, page: Page) -> bool:
        """Whether no page is known to hold more rows. False too where the next could not be told from a filler."""
        rows = page.count + bool(self._checks.counts.overlapped)
        if not self._wants_more_requests or rows < max(1, self._habits.longest_page) or page.is_one_object:
            return False
        return (lone_id := self._lone_id(page)) is None or lone_id not in map(as_count, request.values.values())

    def as_sent(self, request: PageRequest, before: Page) -> tuple[PageRequest, Page]:
        """What is likely to be sent for the next page, and a page with as many rows as each later one will add."""
        if not (self._offset and self._may_overlap):
            return request, before
        if not self._checks.counts.overlapped:
            before = before.keeping([False] + [True] * (before.count - 1))
        return request.put(self._offset.param, request.get(self._offset.param) - 1), before

    def begin(self, request: PageRequest, first_page: Page, *, may_overlap: bool) -> None:
        """Decide how the walk's pages are joined, before the checks count the first in."""
        counts = self._checks.counts
        counts.is_by_position = self._paginator.read_twice or self._paginator.is_by_position(request, first_page)
        if not counts.is_by_position and first_page.count > 1:
            counts.may_be_by_position = self._goes_on_at(first_page.count, request, first_page)
        self._habits.note_page(first_page.count)
        is_long = first_page.count >= _FEWEST_ROWS_TO_OVERLAP
        if self._offset and may_overlap and is_long and self._habits.allows_overlaps is not False:
            counts.overlapping_page_size = first_page.count

    def settle_cursor(self, before: tuple[PageRequest, Page], request: PageRequest, page: Page) -> None:
        """Find out whether a cursor is an offset or an id. That matters once the ids no longer count the rows."""
        counts = self._checks.counts
        self._is_paged_by_id = counts.is_by_position and self._may_be_id(before, page)
        if not counts.may_be_by_position:
            return
        last_before, last = (as_count(id_of(each.content.last)) for each in (before[1], page))
        if self._goes_on_at(counts.received, *before):
            if last_before is not None and last == last_before + page.count:
                return
            is_last = self._paginator.advance(request, page) is None
            counts.is_by_position = is_last or self._goes_on_at(counts.received + page.count, request, page)
        counts.may_be_by_position = False
        self.note(*before)

    def note(self, request: PageRequest, page: Page) -> None:
        """Call with each page that is counted in."""
        self._before = None
        if page.count and (self._may_read_twice or self._may_overlap):
            self._before = FirstReading(
                request, self._checks.identities(page), self._checks.has_ids(page) and not page.is_one_object
            )
            self._habits.note_page(page.count)

    def note_overlap(self, overlap: Overlap) -> None:
        """The page that was noted last held the new rows of this one."""
        if before := self._before:
            self._before = replace(before, request=overlap.request, identities=overlap.known + before.identities)

    def forget(self) -> None:
        """A page was skipped, so the next has none to be joined to."""
        self._before = None

    def overlapping(self, request: PageRequest, read: Read) -> Overlap | None:
        """A page with the rows from the request's offset on. If None, send the request itself, and then `check`."""
        before, offset, habits, counts = self._before, self._offset, self._habits, self._checks.counts
        self._sign = _Sign.NONE
        if not (before and offset and self._may_overlap):
            return None
        habits.note_page(before.count)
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
            if known_rows < into_whole_page and self._begins_earlier(overlap, before, into_whole_page):
                continue  # an API may move an offset back to keep within its limit, which only looks like new rows
            habits.allows_overlaps = self._second_readings.are_ids_stable = True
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
        if sign is _Sign.NONE and (not self._may_read_twice or (page and self._is_paged_by_id)):
            return
        seems_to_end = sign is _Sign.END or (sign is _Sign.NONE and is_in_order and self._was_last(before))
        if seems_to_end and not (page and page.count):
            return
        if page and self._checks.counts.identified and before.identities[-1] in self._checks.identities(page):
            return  # rows were pushed back, which leaves no gap. The checks see to those that come twice.
        if seems_to_end:
            self._habits.is_only_last_page_short = False
        if sign is _Sign.MOVED or self._has_changed(before):
            counts.has_shrunk = True
        elif sign is _Sign.MISPLACED or (sign is _Sign.UNCLEAR and not self._has_worked):
            log.info("The API does not let pages overlap")
            self._habits.allows_overlaps = False

    def check_last(self) -> None:
        """For a last page that was fetched ahead, and so may be older than the page before it."""
        if self._before and self.is_reading_twice:
            self._checks.counts.has_shrunk = self._has_changed(self._before)

    def _goes_on_at(self, rows: int, request: PageRequest, page: Page) -> bool:
        return rows in self._paginator.next_numbers(request, page).values()

    def _was_last(self, page: FirstReading) -> bool:
        """A page that was short or made up the total was most likely the last, and then no row can cross on to it."""
        is_short = page.count < self._habits.longest_page and self._habits.is_only_last_page_short
        return is_short or self._checks.counts.received == self._checks.counts.latest_total

    def _may_be_id(self, before: tuple[PageRequest, Page], page: Page) -> bool:
        """The 2 that follows the id 1, and brings the id 2, need be no position."""
        last, following = self._lone_id(before[1]), self._lone_id(page)
        return (
            last is not None and following == last + 1 and any(self._goes_on_at(n, *before) for n in (last, last + 1))
        )

    def _lone_id(self, page: Page) -> int | None:
        """That of a page's only row, unless it is certain that pages are asked for by position."""
        is_certain = self._offset or getattr(self._paginator, "size", None) or self._paginator.read_twice
        return None if is_certain or page.count != 1 else as_count(id_of(page.content.last))

    @property
    def _may_read_twice(self) -> bool:
        return self._checks.may_read_again and self._wants_more_requests

    @property
    def _wants_more_requests(self) -> bool:
        """Whether requests are to be spent on checking that no row is missed, as `read_twice` says."""
        counts = self._checks.counts
        if self._paginator.read_twice is not None:
            return self._paginator.read_twice
        return counts.is_by_position and not (self._is_sample or self._second_readings.are_useless)

    @property
    def _may_overlap(self) -> bool:
        counts = self._checks.counts
        if not counts.overlapping_page_size or self._habits.allows_overlaps is False:
            return False
        return bool(counts.overlapped) or counts.identified == counts.received

    @property
    def _has_worked(self) -> bool:
        return bool(self._habits.allows_overlaps or self._checks.counts.overlapped)

    def _follows_on(self, overlap: Overlap, before: FirstReading) -> bool:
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

    def _begins_earlier(self, overlap: Overlap, before: FirstReading, rows: int) -> bool:
        """Whether the overlap is this many rows long, and not as long as was asked for."""
        return overlap.known[-1] != before.identities[-1] and before.identities[-rows:][:1] == overlap.known[:1]

    def _sign_of_misfit(self, overlap: Overlap, before: FirstReading) -> _Sign:
        if not set(self._checks.identities(overlap.page)).isdisjoint(before.identities):
            return _Sign.MISPLACED
        return _Sign.MOVED if self._has_worked else _Sign.UNCLEAR

    def _has_changed(self, before: FirstReading) -> bool:
        return self._second_readings.has_changed(before, is_in_doubt=self._sign is not _Sign.NONE)

    def _unless_refused(self, read: Read, request: PageRequest) -> Page | None:
        try:
            return read(request)
        except ResponseError as error:
            # A refusal may look like an outage: a 500, or for the first odd offset a gateway's error or an HTML page.
            is_outage = error.transient and error.status != 500 and self._has_worked
            if is_outage or error.asks_to_wait:
                raise
            return None
