"""Decides whether a walk goes on after a page, and refuses an end that would leave rows out."""

import operator
import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..common.digests import digest
from ..common.errors import PaginationError
from ..common.fields import ID_FIELDS, as_count, id_of, is_filled, look_up
from ..common.json_values import as_text
from ..common.places import MISSING, json_path
from ..config.endpoint import Endpoint
from ..config.paginators import SIZE_NAME, Cursor, Offset, OnePage, PageNumber, PageRequest, Paginator
from ..http.client import resolve_link
from .checks import WalkChecks
from .hints import PagingHint, paging_hints
from .page import Page

# Where search engines and CRMs stop counting.
_COMMON_CAPS = (1000, 5000, 10_000)
_MOST_EMPTY_PAGES_THAT_LEAD_ON = 3
_FLAGS = ("has_more", "is_last")
_LINKS = ("link", "link_header")
# With a mere `limit` or `top`, or a size of 1, so many rows may be all that is wanted.
_PAGE_SIZE_NAME = re.compile(r".*(per[\W_]?page|page[\W_]?(size|len(gth)?|limit)\]?)", re.IGNORECASE)
_TIME_NAME = re.compile(r"(_at|At|_on|(?i:time|date|timestamp|created|updated|modified))['\"\]]*$")
_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d{10}")


def next_request(paginator: Paginator, request: PageRequest, page: Page) -> PageRequest | None:
    """The request after `page`, by the paginator and its flags alone."""
    if says_done(paginator, page):
        return None
    following = paginator.advance(request, page)
    if following is None or following.link is None:
        return following
    return following.follow(resolve_link(page.response.url, following.link))


def check_offset(endpoint: Endpoint, reply: Page, page: Page, *, is_nested: bool) -> None:
    """An offset advances by the rows received, so it has to be plain which those are.

    With `is_nested`, `page` holds the items within which the records of `reply` lie.
    """
    if not isinstance(endpoint.paginate, Offset) or endpoint.paginate.step:
        return
    if is_nested and page.count != reply.count:
        raise PaginationError(
            f"an offset could count the rows at {endpoint.records[0]!r} or the items that hold them. Give "
            "Offset a `step`, or point `records` at those items and use explode, child_tables or where"
        )
    if max(reply.content.counts, default=0) < sum(reply.content.counts):
        raise PaginationError(
            "an offset could count the rows of each path in `records`, or those of all paths together. Give "
            "Offset a `step`, by which it advances, or make an endpoint of each path"
        )


def says_done(paginator: Paginator, page: Page) -> bool:
    return page.is_last or page.read_flag(paginator.has_more) is False or bool(page.read_flag(paginator.is_last))


def _says_more(paginator: Paginator, page: Page) -> bool:
    return bool(page.read_flag(paginator.has_more)) or page.read_flag(paginator.is_last) is False


class Ends:
    """Decides where one walk ends. With `checks_unpaged`, an endpoint without `paginate` must show no further pages."""

    def __init__(self, endpoint: Endpoint, checks: WalkChecks, *, checks_unpaged: bool) -> None:
        self._paginator = endpoint.paginate or OnePage()
        self._is_unpaged = endpoint.paginate is None and checks_unpaged
        self._checks = checks
        self._token_place = endpoint.window.token_place if endpoint.window else None
        self._last_filled: Page | None = None
        self._empty_in_a_row = 0
        self.is_past_total = False
        """Whether as many rows have come as the total says, so that the next page may well be empty or a repeat."""
        self.is_checking_total = False
        """Whether the next page is only asked for to check the total, which ends on a full page or at max_pages."""

    def following(self, request: PageRequest, page: Page, *, may_be_full: bool) -> PageRequest | None:
        """The request after a page that the checks have admitted, or None if the walk is complete."""
        paginator, self.is_checking_total = self._paginator, False
        # One page without rows may come on top, to check a total.
        self._check_page_limit(self._checks.counts.pages_without_overlap - (not page.count))
        if following := self._by_the_page(request, page):
            self.is_past_total |= self._steps_over_total(request, page)
            return following
        if not may_be_full or paginator.next_place or says_done(paginator, page):
            return None
        if self.is_past_total or paginator.pages_left(request, page) == 0:
            self.is_past_total = self.is_checking_total = True
            return paginator.guess(request, page)
        return None

    def _steps_over_total(self, request: PageRequest, page: Page) -> bool:
        """Whether the total ends within this page, as it also does where an API moves the last offset back."""
        offset = self._paginator
        if not (isinstance(offset, Offset) and offset.step and offset.pages_left(request, page) is None):
            return False
        return offset.rows_before(request) < (page.read_count(offset.total) or 0)

    def _by_the_page(self, request: PageRequest, page: Page) -> PageRequest | None:
        paginator, counts = self._paginator, self._checks.counts
        self._empty_in_a_row = 0 if page.count or self._checks.has_new_removals else self._empty_in_a_row + 1
        self._last_filled = page if page.count else self._last_filled
        self.is_past_total = self._checks.rows_left == 0 and not _says_more(paginator, page)
        if self.is_past_total and not self._doubts_total(request, page):
            return None
        following = next_request(paginator, request, page) or self._past_empty_page(request, page)
        if self._token_place and following == request and not (page.count or self._checks.has_new_removals):
            following = None  # a feed of changes gives the same cursor for as long as there are none
        if following is None:
            self._check_end(request, page)
        elif self.is_past_total:  # at max_pages, only new rows on the next page show that there is more
            self.is_checking_total = counts.pages_without_overlap == paginator.max_pages
        else:
            self._check_page_limit(counts.pages_without_overlap + 1)
        return following

    def _check_page_limit(self, pages: int) -> None:
        if (most := self._paginator.max_pages) is not None and pages > most:
            raise PaginationError(f"there is more after max_pages ({most}). Raise or remove max_pages")

    def promises_more(self, request: PageRequest, page: Page) -> bool:
        """Whether a 404 after this page is a failure, rather than the end of the pages."""
        paginator = self._paginator
        if paginator.next_place or _says_more(paginator, page) or paginator.pages_left(request, page):
            return True
        # A shortfall against `total` is left to the checks, whose message says more than a 404 does.
        ignored = ["bare_cursor"]
        if paginator.total or paginator.starts_late or not paginator.heeds_shown_total:
            ignored += ["total", "total_pages"]
        return any(hint.kind not in ignored for hint in self._hints(page))

    def check_empty_end(self, before: tuple[PageRequest, Page], page: Page) -> None:
        place = self._paginator.total_pages if isinstance(self._paginator, PageNumber) else None
        left = self._paginator.pages_left(*before)
        if place and left and left > 1 and not (page.count or page.read_count(place)):
            raise PaginationError(
                f"the page has no rows and no count at {place!r}, but the one before it promised {left:,} more pages",
                transient=True,
            )

    def _hints(self, page: Page) -> list[PagingHint]:
        counts = self._checks.counts
        return self._without_token(page, paging_hints(page, max(counts.received, page.count), counts.pages))

    def _without_token(self, page: Page, hints: list[PagingHint]) -> list[PagingHint]:
        """A Sync's token may look like a cursor or a link, but it is for the next run."""
        token = page.read(self._token_place) if self._token_place else None
        if not is_filled(token):
            return hints
        leads = ("cursor", "bare_cursor", "link")
        return [hint for hint in hints if hint.kind not in leads or page.read(hint.place) != token]

    def _doubts_total(self, request: PageRequest, page: Page) -> bool:
        """Whether the total may be a cap, or count just its own page, so that one more request is worth making."""
        paginator, counts = self._paginator, self._checks.counts
        if self._checks.has_new_removals:
            return True  # it does not count those
        if paginator.next_place:
            # A link or cursor outranks the total. Microsoft Graph may begin with empty pages that count 0.
            return bool(page.count) or not (counts.rows or counts.is_by_position)
        is_one_full_page = counts.pages == 1 and page.count == getattr(paginator, "size", None)
        if page.count and (counts.rows in _COMMON_CAPS or is_one_full_page or paginator.pages_left(request, page)):
            return True
        return bool(page.count) and any(hint.kind in (*_FLAGS, *_LINKS, "cursor") for hint in self._hints(page))

    def _past_empty_page(self, request: PageRequest, page: Page) -> PageRequest | None:
        """An empty page that shows a next one may have had all its rows hidden, so the next few are tried."""
        paginator = self._paginator
        if page.count or says_done(paginator, page) or paginator.next_place:
            return None
        if self._empty_in_a_row >= _MOST_EMPTY_PAGES_THAT_LEAD_ON or paginator.pages_left(request, page) == 0:
            return None
        if self._checks.has_new_removals:
            return paginator.guess(request, page)
        if self._last_filled and any(hint.kind in (*_FLAGS, *_LINKS) for hint in self._hints(page)):
            return paginator.guess(request, self._last_filled)
        return None

    def _check_end(self, request: PageRequest, page: Page) -> None:
        paginator, next_place = self._paginator, self._paginator.next_place
        if self._is_unpaged and not page.is_last:
            for hint in self._without_token(page, paging_hints(page)):
                raise PaginationError(
                    f"the reply shows more pages at {hint.place!r}. Set {hint.advice}; or paginate='none' for one page"
                )
            for name, value in parse_qsl(urlsplit(page.response.url).query):
                if _PAGE_SIZE_NAME.fullmatch(name) and as_count(value) == page.count > 1:
                    raise PaginationError(
                        f"the reply is a full page of {name}={page.count} rows, so there may be more. Set `paginate`; "
                        "or paginate='none' for one page"
                    )
        if isinstance(paginator, OnePage):
            return
        lacks = (
            f"there is nothing at {next_place!r} to go on with" if next_place else "there is no way to go on from it"
        )
        is_done = says_done(paginator, page)
        if not is_done and (_says_more(paginator, page) or (next_place and paginator.pages_left(request, page))):
            raise PaginationError(f"the page says that there is more, but {lacks}. Check `paginate` against the reply")
        is_first = self._checks.counts.pages == 1
        for hint in self._hints(page):
            is_total = hint.kind in ("total", "total_pages")
            if is_total and not self._is_short_of_total(page):
                continue
            if not is_total and (is_done or not self._leads_on(hint, page)):
                continue
            if is_first and not page.count and not next_place:
                raise PaginationError(f"the first page is empty, but shows rows at {hint.place!r}. Check `start`")
            fix = f"Try {hint.advice}" + ("; or set total=None if that counts something else" if is_total else "")
            raise PaginationError(f"the reply shows more pages at {hint.place!r}, but {lacks}. {fix}")

    def _is_short_of_total(self, page: Page) -> bool:
        """Whether a total on the last reply speaks against the end. The checks see to the one that they follow."""
        paginator, counts = self._paginator, self._checks.counts
        counts_pages = page.read_count(getattr(paginator, "total_pages", None)) is not None
        if paginator.starts_late or counts_pages or not paginator.heeds_shown_total:
            return False
        return counts.total_place is None or (counts.pages == 1 and not page.count and not paginator.total)

    def _leads_on(self, hint: PagingHint, page: Page) -> bool:
        """Whether a flag, link or cursor on the last reply speaks against the end."""
        paginator, next_place = self._paginator, self._paginator.next_place
        is_first = self._checks.counts.pages == 1
        if hint.kind in _FLAGS:
            return not (is_first and paginator.starts_late)
        if next_place is None or paginator.reads_last_record:
            # Some APIs that count rows or pages make a next link for any page, however far past the end.
            return is_first and hint.kind in _LINKS and not (page.count or paginator.starts_late or paginator.total)
        if hint.place == next_place or (hint.kind == "bare_cursor" and page.read(next_place, MISSING) is not MISSING):
            return False
        # A later page shows that `next_place` is right, and then another cursor is more likely meant for a later run.
        return is_first or hint.kind in _LINKS


class Ties:
    """Keeps a walk from missing the rows that share the cursor's value with the last row of a page.

    A `last:` cursor on a field that rows may share, such as a time, skips the rest of the last row's ties.

    So the next page is asked for from the value before the last, and the rows that come again are left out.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        paginator, key = endpoint.paginate or OnePage(), endpoint.key
        place = paginator.next_place or ""
        self._path = json_path(place.removeprefix("last:")) if paginator.reads_last_record else None
        field = ".".join(self._path.holder) if self._path else ""
        self._paginator = paginator
        self._applies = bool(self._path) and isinstance(paginator, Cursor) and field not in ID_FIELDS and [field] != key
        self._key, self._params = key, endpoint.params
        self._may_tie = bool(_TIME_NAME.search(place))
        self._may_be_time = not field.lower().endswith("id")
        self._earlier_value: Any = None
        self._tail: list[Any] = []
        self._tied_rows = self._pages = 0
        self.longest_page = 0

    def note(self, page: Page) -> None:
        """Call with each page as it came."""
        self._pages += 1
        self.longest_page = max(self.longest_page, page.count)
        self._earlier_value, self._tied_rows = None, 0
        if not (self._applies and self._path and page.count):
            return
        records = list(page.records())
        values = [self._path.get(record) for record in records]
        is_time = self._may_be_time and bool(_TIME.match(as_text(values[-1])))
        self._may_tie |= is_time or any(map(operator.eq, values, values[1:]))
        earlier = next((value for value in reversed(values) if value != values[-1]), None)
        if earlier is None:
            self._tied_rows = page.count
        elif self._may_tie:
            self._earlier_value = earlier
            self._tail = records[values.index(earlier) :]

    def step_back(self, request: PageRequest) -> PageRequest | None:
        """The request that also brings the last row's ties, if those could be skipped."""
        if self._earlier_value is None or not isinstance(self._paginator, Cursor):
            return None
        return request.put(self._paginator.param, self._earlier_value)

    def new_rows(self, page: Page) -> list[bool]:
        """Which rows of the page that `step_back` brought were not on the page before."""
        records = list(page.records())
        identify: Callable[[Any], bytes] = self._identity
        if set(map(identify, self._tail)).isdisjoint(map(identify, records)):
            identify = self._value  # the rows have no id, and differ from reply to reply, so they are counted off
        left = Counter(map(identify, self._tail))
        is_new = []
        for identity in map(identify, records):
            is_new.append(left[identity] <= 0)
            left[identity] -= 1
        return is_new

    def _asks_for_more_than(self, rows: int) -> bool:
        return any(SIZE_NAME.search(name) and (as_count(value) or 0) > rows for name, value in self._params.items())

    def _identity(self, record: Any) -> bytes:
        names = [value for name in self._key if (value := look_up(record, name)) is not MISSING] or [id_of(record)]
        return self._value(record) + digest(record if names == [None] else names)

    def _value(self, record: Any) -> bytes:
        return digest(self._path and self._path.get(record))

    def check_going_on(self, before: Page, page: Page) -> None:
        """Call, before `note`, with a page that was asked for from the last value itself."""
        tied = self._tied_rows
        # Of a list that is one page long, only a round number of rows suggests that the page was full.
        is_round = tied % (50 if self._asks_for_more_than(tied) else 10) == 0
        was_full = tied >= max(2, self.longest_page) and (page.count or self._pages > 1 or is_round)
        if was_full and self._identity(before.content.last) not in map(self._identity, page.records()):
            raise PaginationError(
                f"all {tied} rows of a full page have the same value at {self._paginator.next_place!r}, so the rest "
                "of the rows with that value are skipped. Ask for larger pages, or page by a field that is unique"
            )
