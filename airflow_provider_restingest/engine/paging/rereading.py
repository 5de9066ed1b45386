"""Reads a list again after its rows have moved between pages, to find those that the first reading missed.

A row is missed when it crosses a page boundary between the two requests on either side of it. So here no page counts
until it is joined to the pages before it: either it starts with a row that they hold, or the page before it, asked
for once more, still ends on the same row. That holds however often the list changes.
"""

import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ..common.digests import digest
from ..common.errors import PaginationError
from ..config.paginators import PageRequest
from .checks import WalkChecks
from .counts import WalkCounts
from .page import Page

log = logging.getLogger(__name__)

_MOST_READINGS = 4
_REMEMBERED_PAGES = 6
_MOST_REQUESTS_PER_PAGE = 30

SharedKeys = Literal["pass", "keep", "refuse"]
"""What to do with a row whose key an earlier page has brought. `pass` hands it on, for the destination to pick one.

The others leave it out if it is the same row, moved. If the list holds both, they `keep` both or `refuse` the list.
"""
ReadPage = Callable[[PageRequest, bool], tuple[Page | None, PageRequest | None]]
"""Takes a request, and whether it lies past the total. Returns its page, if there is one, and the next request."""


@dataclass(frozen=True)
class _Visit:
    """One reading of one page."""

    time: int
    request: PageRequest
    following: PageRequest | None
    start: int
    """How many rows lie before the page."""
    positions: dict[bytes, int]
    """Each row's place in the whole list, by its identity."""
    total: int | None
    removed: int
    added: int
    """The sums of all drops, and of all rises, of the total until this reading."""

    @property
    def first(self) -> bytes | None:
        return next(iter(self.positions), None)

    @property
    def last(self) -> bytes | None:
        return next(reversed(self.positions), None)


class Rereading:
    """Yields each page that it reads, with which of its rows the walk has not had before."""

    def __init__(self, checks: WalkChecks, first: PageRequest, read: ReadPage, shared_keys: SharedKeys) -> None:
        self._checks, self._first, self._read, self._shared_keys = checks, first, read, shared_keys
        self._time = self._removed = self._added = 0
        self._total: int | None = None
        self._has_moved = self._has_jumps = False
        self._keeps_all = False
        self._first_copies: dict[bytes, tuple[int, str]] = {}
        self._reading = b""
        """A digest of the rows that this reading has brought, in their order."""

    def pages(self) -> Iterator[tuple[Page, list[bool]]]:
        checks, counts = self._checks, self._checks.counts
        if counts.identified < counts.received or (counts.repeats and counts.has_shrunk and not checks.identify):
            raise _needs_key(counts)
        log.info("Rows moved while they were paged, so the list is read again for any that were missed")
        reading_before = b""
        for _ in range(_MOST_READINGS):
            self._has_moved = self._has_jumps = False
            self._first_copies, self._reading = {}, b""
            for page, is_new in self._read_through():
                if self._keeps_all:
                    # Rows that were left out are due after all. Those that are loaded already are dropped as repeats.
                    yield from ((page, [True] * page.count) for page, _ in self._read_through())
                    return
                if not counts.identified:  # rows share their ids, and none had moved
                    return
                if checks.identify or not counts.repeats:
                    yield page, is_new
                    if self._has_all_rows(is_new):
                        return
            if counts.repeats and not checks.identify:
                checks.finish()
                raise _needs_key(counts)
            # Joining pages proves nothing about a row that jumped from behind them to before them.
            # But a real jump changes the next reading, unlike pages that always overlap, as where rows are hidden.
            if not self._has_jumps or self._reading == reading_before:
                return
            reading_before = self._reading

    def _has_all_rows(self, is_new: list[bool]) -> bool:
        """While no row has left the list, a count proves it."""
        counts, expected = self._checks.counts, self._checks.expected_rows
        if counts.has_shrunk:
            return False
        if expected is not None:
            return counts.rows == expected
        # Each row that came twice has kept one other from coming. New rows in front must not be counted for those.
        return counts.rows >= counts.received and is_new[-1:] == [False]

    def _read_through(self) -> Iterator[tuple[Page, list[bool]]]:
        """Read from the first page to the last, going back wherever a page is not yet joined to those before it."""
        joined: dict[int, _Visit] = {}
        loose: dict[int, _Visit] = {}
        number = furthest = doubts = 0
        for requests in itertools.count():
            if requests > _MOST_REQUESTS_PER_PAGE * (furthest + 2):
                raise PaginationError(
                    "the list changes too fast for its pages to be fitted together. Ask for larger pages, sort by a "
                    "field that does not change, or page by a cursor",
                    transient=True,
                )
            if number and number - 1 not in joined:
                number, joined, loose = 0, {}, {}  # the rows have moved further than is remembered
            visit, page, is_new = self._visit(joined.get(number - 1), number)
            if page:
                yield page, is_new
            if number and not self._starts_within(visit, joined):
                loose[number] = visit
                number -= 1
                continue
            while True:
                before = joined.get(number)
                self._note_jumps(visit, joined)
                joined[number] = visit
                joined.pop(number - _REMEMBERED_PAGES, None)
                if visit.following is None:
                    return
                number += 1
                if number > furthest:
                    furthest, doubts = number, 0
                if (waiting := loose.pop(number, None)) is None:
                    break
                if not self._starts_within(waiting, joined):
                    if not (before and before.time < waiting.time < visit.time and before.last == visit.last):
                        self._has_moved = True
                        break
                    # A row that was removed, and another that took its place, leave the end of a page as it was.
                    if before.removed < visit.removed and (doubts := doubts + 1) < 3:
                        break
                visit = waiting

    def _visit(self, before: _Visit | None, number: int) -> tuple[_Visit, Page | None, list[bool]]:
        request = before.following if before and before.following else self._first
        start = before.start + len(before.positions) if before else 0
        is_past_total = bool(before and before.total is not None and start >= before.total)
        page, following = self._read(request, is_past_total)
        identities = self._checks.identities(page) if page else []
        # Past the end, some APIs send their last page again, or an empty one that leads on.
        if before and is_past_total and identities in ([], list(before.positions)) and not self._has_grown(page, start):
            page, following, identities = None, None, []
        total = self._checks.note_total(page) if page else None
        if total is not None:
            change = total - (total if self._total is None else self._total)
            self._added += max(0, change)
            self._removed += max(0, -change)
            self._total = total
        if page and self._checks.counts.repeats:
            self._check_repeats(page, identities, number)
        new = self._checks.count_new(identities)
        self._time += 1
        self._reading = digest([self._reading, identities])
        positions = dict(zip(identities, itertools.count(start), strict=False))
        visit = _Visit(self._time, request, following, start, positions, total, self._removed, self._added)
        return visit, page, [identity in new for identity in identities]

    def _has_grown(self, page: Page | None, start: int) -> bool:
        return page is not None and (page.read_count(self._checks.counts.total_place) or 0) > start

    def _starts_within(self, visit: _Visit, joined: dict[int, _Visit]) -> bool:
        return any(visit.first in other.positions for other in joined.values())

    def _note_jumps(self, visit: _Visit, joined: dict[int, _Visit]) -> None:
        """A row that has been pushed back further than new rows explain shows that an old one jumped over it."""
        for other in joined.values():
            earlier, later = sorted((other, visit), key=lambda each: each.time)
            for identity in {visit.first, visit.last} & other.positions.keys():
                assert identity is not None
                shift = later.positions[identity] - earlier.positions[identity]
                self._has_moved |= shift != 0
                self._has_jumps |= shift > later.added - earlier.added

    def _check_repeats(self, page: Page, identities: list[bytes], number: int) -> None:
        """A row that came twice because it moved is in the list once now. Two rows that share a key both still are."""
        repeats = self._checks.counts.repeats
        for identity, record in zip(identities, page.records(), strict=True):
            if identity.hex() not in repeats:
                continue
            content = digest(record).hex()
            first_page, first_content = self._first_copies.setdefault(identity, (number, content))
            is_other_row = number > first_page and content != first_content
            if is_other_row and (content == repeats[identity.hex()] or not (self._has_moved or self._has_jumps)):
                self._take_shared_identity()

    def _take_shared_identity(self) -> None:
        if not self._checks.identify:
            self._checks.stop_telling_rows_apart()
        elif self._checks.guesses_keys:
            self._checks.stop_telling_rows_apart()
            self._keeps_all = self._shared_keys != "pass"
        elif self._shared_keys == "keep":
            self._keeps_all = True
        elif self._shared_keys == "refuse":
            raise PaginationError(
                "two different rows of the list have the same `key`, so a row that moves cannot be told from another. "
                "Add the columns that tell them apart to `key`, or use mode='merge' to keep the last"
            )


def _needs_key(counts: WalkCounts) -> PaginationError:
    otherwise = "If no row is deleted during a load, set read_twice=False"
    if counts.total_place:
        otherwise = "If the total changes for another reason, set total=None"
    return PaginationError(
        "rows moved while they were paged, so some were missed. Set `key` to the columns that identify a row, and "
        f"the walk reads them again. {otherwise}",
        transient=True,
    )
