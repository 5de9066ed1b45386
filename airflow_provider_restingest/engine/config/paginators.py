"""Paginators: pure functions from a request and its page to the next request. The checks are in paging/."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field

from ..common.errors import ConfigError, PaginationError
from ..common.fields import as_count, id_of, is_filled
from ..common.json_values import as_text, encode
from ..common.places import PutPlace, ReadPlace
from ..common.urls import next_link
from .placeholders import PAGE
from .setting import OneOf, PathText, Setting

if TYPE_CHECKING:
    from ..paging.page import Page

Positive = Annotated[int, Field(gt=0)]

SIZE_NAME = re.compile(r"per|size|limit|max|count|top|take|rows|length", re.IGNORECASE)
_OFFSET_NAME = re.compile(r"offset|skip|start|index|position|^from$", re.IGNORECASE)
_PAGE_NAME = re.compile(r"page|^(p|pg)$", re.IGNORECASE)


@dataclass(frozen=True)
class PageRequest:
    """How the request for a page differs from the endpoint's own. It holds JSON values only, so it can be saved."""

    values: Mapping[str, Any] = field(default_factory=dict)
    link: str | None = None

    def put(self, place: str, value: Any) -> Self:
        """A copy with `value` in a parameter, at `$.path` in the body, in `header:Name` or in `{page}`."""
        return type(self)({**self.values, place: value}, self.link)

    def get(self, place: str) -> Any:
        """The value that was put at this place, or None."""
        return self.values.get(place)

    def follow(self, link: str) -> Self:
        """A copy that goes to this URL as it is, with the endpoint's method, headers and body."""
        return type(self)(self.values, link)

    @property
    def signature(self) -> bytes:
        return encode([self.values, self.link])


class Paginator(Setting):
    """What every paginator takes. For a paging style of your own, subclass this and write `advance`."""

    has_more: ReadPlace | None = None
    """A flag in the response that ends the pagination when it is false. It may be text."""
    is_last: ReadPlace | None = None
    """A flag in the response that ends the pagination when it is true. It may be text."""
    total: ReadPlace | None = None
    """Where the response has the number of rows, and a load that gets fewer fails. Set it whenever the API has one.
    `Content-Range: 0-24/3573` is read too. Left out, a total under a usual name is checked all the same. Write
    `total=None` if that counts something else."""
    max_pages: Positive | None = None
    """The load fails if one request has more pages than this."""
    main_list: PathText | None = None
    """The list that the API pages and counts, where `records` is a second list beside it. The records of each of its
    pages are loaded, and with `key` one that comes again is loaded once. Left out, it is `$.data` for records under
    `included` or `includes`."""
    read_twice: bool | None = None
    """Whether each page is asked for again after the next one, to notice rows that a deletion has moved between them.
    It doubles the requests. Left out, that is done for offsets and page numbers, also within links, where the pages
    cannot overlap. Set it to `False` if no row is deleted during a load, or if the API moves on with every request."""

    ends_on_404: ClassVar[bool] = False

    def first(self) -> PageRequest:
        """The request for the first page. Override it to put something there."""
        return PageRequest()

    def advance(self, request: PageRequest, page: "Page") -> PageRequest | None:
        """The request for the page after `page`, or None if there is none."""
        raise NotImplementedError

    def guess(self, request: PageRequest, like: "Page") -> PageRequest | None:
        """The request after `request` if its page turns out like an earlier one, for fetching ahead."""
        return None

    def pages_left(self, request: PageRequest, page: "Page") -> int | None:
        """How many pages follow `page`, where the paginator knows that better than a count of rows would."""
        return None

    def rows_expected(self, total: int) -> int | None:
        """How many rows a walk must bring when the API reports `total`. None turns the check off."""
        return total

    @property
    def next_place(self) -> str | None:
        """The place from which the next page is read, if it is read from the page."""
        return None

    @property
    def reads_last_record(self) -> bool:
        """Whether the next page is asked for by a value of this page's last record."""
        return (self.next_place or "").startswith("last:")

    @property
    def reply_places(self) -> list[str | None]:
        """All that its settings read of a reply."""
        return [self.next_place, self.has_more, self.is_last, self.total, self.main_list]

    @property
    def starts_late(self) -> bool:
        """Whether the walk leaves out the first pages on purpose."""
        return False

    @property
    def heeds_shown_total(self) -> bool:
        """Whether a total that the replies show is held against the rows. Writing total=None says that it is not."""
        return self.total is not None or "total" not in self.model_fields_set

    def is_by_position(self, request: PageRequest, first_page: "Page") -> bool:
        """Whether the second request holds an offset or a page number, as a link or a cursor may."""
        numbers = self.next_numbers(request, first_page)
        if any(_OFFSET_NAME.search(name) or _PAGE_NAME.search(name) for name in numbers):
            return True
        rows = first_page.count
        # Where ids count the rows too, the number may as well be the last id, or the next.
        return rows in numbers.values() and as_count(id_of(first_page.content.last)) not in (rows, rows - 1)

    def next_numbers(self, request: PageRequest, page: "Page") -> dict[str, int]:
        """The numbers by which the next page may be asked for, each under its name."""
        following = None if self.reads_last_record else self.advance(request, page)
        if following is None:
            return {}
        url = urlsplit(following.link or "")
        values = [*following.values.items(), *parse_qsl(url.query), *pairwise(url.path.split("/"))]
        return {
            name: int(value)
            for name, value in values
            if re.fullmatch("[0-9]{1,9}", as_text(value)) and (_OFFSET_NAME.search(name) or not SIZE_NAME.search(name))
        }

    @property
    def fills_page_placeholder(self) -> bool:
        return PAGE in self.__dict__.values()


class Offset(Paginator):
    """Asks for the rows from an offset on, and advances by the rows received. An empty page or `total` ends it."""

    type: Literal["offset"] = "offset"
    size: Positive | None = None
    """How many rows to ask for. Left out, the API chooses."""
    param: PutPlace = "offset"
    """Where the offset goes."""
    size_param: PutPlace | None = "limit"
    """Where `size` goes. `None` sends no size."""
    start: int = Field(default=0, ge=0)
    """The first offset: 1 for an API that counts from 1. A higher one leaves out the rows before it."""
    step: Positive | None = None
    """Advance by this many rows, however many came. Set it to the page size for an API that hides rows which it counts.
    With `total`, the pagination then runs to that total through short and empty pages."""

    def first(self) -> PageRequest:
        return _sized(PageRequest().put(self.param, self.start), self.size_param, self.size)

    def advance(self, request: PageRequest, page: "Page") -> PageRequest | None:
        left = self.pages_left(request, page)
        goes_on = page.count or page.read_flag(self.has_more) if left is None else left
        return self.guess(request, page) if goes_on else None

    def guess(self, request: PageRequest, like: "Page") -> PageRequest | None:
        step = self.step or like.count
        return request.put(self.param, request.get(self.param) + step) if step else None

    def pages_left(self, request: PageRequest, page: "Page") -> int | None:
        if not (self.step and self.total):
            return None
        if (total := page.read_count(self.total)) is None:
            raise PaginationError(f"a fixed step needs a total on every page, and there is no number at {self.total!r}")
        position = self.rows_before(request)
        # Rows past the total show that it is none, as where an API counts only for the first page.
        return None if page.count and position + page.count > total else max(0, (total - 1 - position) // self.step)

    def rows_before(self, request: PageRequest) -> int:
        """How many rows of the list stand before the request's page."""
        offset: int = request.get(self.param)
        return offset - (1 if self.start == 1 else 0)

    def rows_expected(self, total: int) -> int | None:
        # 0 and 1 are the two ways to count from the first row. A later start leaves rows out on purpose.
        return None if self.step else max(0, total - (self.start if self.starts_late else 0))

    def is_by_position(self, request: PageRequest, first_page: "Page") -> bool:
        return True

    @property
    def starts_late(self) -> bool:
        return self.start > 1


class PageNumber(Paginator):
    """Counts pages up from `start`, or reads the next number from the response.

    It ends on an empty page, `total`, `total_pages` or an empty `next`. A 404 after the first page ends it too, if no
    more was promised.
    """

    type: Literal["page"] = "page"
    start: int = Field(ge=0)
    """The number of the first page, mostly 0 or 1. It has no default, as a wrong guess would drop page 0."""
    param: PutPlace = "page"
    """Where the page's number goes."""
    size: Positive | None = None
    """How many rows to ask for. It needs `size_param`."""
    size_param: PutPlace | None = None
    """Where `size` goes, such as `per_page`."""
    total_pages: ReadPlace | None = None
    """Where the response has the number of pages."""
    next: ReadPlace | None = None
    """Where the response has the next page's number, for an API that gives it. 0 and -1 mean that there is none."""
    increment: Positive = 1
    """What is added to the number for each page."""

    ends_on_404: ClassVar[bool] = True

    def check(self) -> None:
        if self.size and "size_param" not in self.model_fields_set:
            raise ConfigError("`size` needs size_param, the API's name for it, such as 'per_page' or 'page_size'")

    def first(self) -> PageRequest:
        return _sized(PageRequest().put(self.param, self.start), self.size_param, self.size)

    def advance(self, request: PageRequest, page: "Page") -> PageRequest | None:
        left = self.pages_left(request, page)
        if left == 0:
            return None
        if self.next:
            return self._read_next(request, page, self.next)
        return self.guess(request, page) if page.count or left or page.read_flag(self.has_more) else None

    def guess(self, request: PageRequest, like: "Page") -> PageRequest | None:
        return request.put(self.param, request.get(self.param) + self.increment)

    def pages_left(self, request: PageRequest, page: "Page") -> int | None:
        pages = page.read_count(self.total_pages)
        fetched: int = (request.get(self.param) - self.start) // self.increment + 1
        # Rows on a page past the count show that it is none, as where an API sends 0 for "not counted".
        return None if pages is None or (pages < fetched and page.count) else max(0, pages - fetched)

    def is_by_position(self, request: PageRequest, first_page: "Page") -> bool:
        return True

    @property
    def next_place(self) -> str | None:
        return self.next

    @property
    def reply_places(self) -> list[str | None]:
        return [*super().reply_places, self.total_pages]

    @property
    def starts_late(self) -> bool:
        return self.start > 1

    def _read_next(self, request: PageRequest, page: "Page", place: str) -> PageRequest | None:
        value = page.read(place)
        if not is_filled(value) or as_text(value) in ("0", "-1"):
            return None
        if not as_text(value).strip().isdecimal():
            raise PaginationError(f"{place!r} holds no page number. If it is a link, use NextUrl(next={place!r})")
        return request.put(self.param, as_count(value))


class Cursor(Paginator):
    """Reads a value from each page, and sends it with the next request.

    It ends on a cursor that is missing, null or empty. 0 is a cursor. With `last:` it ends on an empty page, or with
    `key` on a short one that ends on the cursor's own row.
    """

    type: Literal["cursor"] = "cursor"
    next: ReadPlace
    """Where the response has the cursor. `last:$.id` takes it from the page's last record."""
    param: PutPlace
    """Where the cursor goes."""
    start: str | int | None = None
    """The cursor of the first request, for an API that needs one, such as `*`."""
    end: str | int = "null"
    """A cursor by which the API says that there is no further page."""
    alone: bool = False
    """Whether later pages send only the cursor and the headers, without the endpoint's parameters and body."""
    path: str | None = Field(default=None, min_length=1)
    """Where later pages are asked for, if not at the endpoint's `path`."""

    def is_later(self, request: PageRequest) -> bool:
        return request.get(self.param) not in (None, self.start)

    def first(self) -> PageRequest:
        return PageRequest() if self.start is None else PageRequest().put(self.param, self.start)

    def advance(self, request: PageRequest, page: "Page") -> PageRequest | None:
        cursor = page.read(self.next)
        if is_filled(cursor) and as_text(cursor) == as_text(self.end) and not self.reads_last_record:
            return None
        if is_filled(cursor):
            return request.put(self.param, cursor)
        if self.reads_last_record and page.count:
            raise PaginationError(f"the page's last record has no value at {self.next!r}. Name a field that all have")
        return None

    @property
    def next_place(self) -> str:
        return self.next


class NextUrl(Paginator):
    """Follows a link in the response, until that is missing, null or empty."""

    type: Literal["next_url"] = "next_url"
    next: ReadPlace
    """Where the response has the next page's URL."""

    def advance(self, request: PageRequest, page: "Page") -> PageRequest | None:
        link = page.read(self.next)
        if is_filled(link) and not isinstance(link, str):
            raise PaginationError(
                f"{self.next!r} holds no link but {as_text(link)[:1]}...: name the field with the URL"
            )
        return request.follow(link.strip()) if is_filled(link) else None

    @property
    def next_place(self) -> str:
        return self.next


class LinkHeader(Paginator):
    """Follows `rel="next"` in the Link header, until there is none."""

    type: Literal["link_header"] = "link_header"

    def advance(self, request: PageRequest, page: "Page") -> PageRequest | None:
        link = next_link(page.response.headers.get("link", ""))
        return request.follow(link) if link else None

    @property
    def next_place(self) -> str:
        return "header:Link"


class OnePage(Paginator):
    """Says that one page is meant, whatever it shows."""

    type: Literal["none"] = "none"

    def advance(self, request: PageRequest, page: "Page") -> None:
        return None

    @property
    def heeds_shown_total(self) -> bool:
        return False


def _sized(request: PageRequest, place: str | None, size: int | None) -> PageRequest:
    return request.put(place, size) if place and size else request


PAGINATORS = OneOf(Paginator, Offset, PageNumber, Cursor, NextUrl, LinkHeader, OnePage)
