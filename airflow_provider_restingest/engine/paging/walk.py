"""The one page loop. It owns the end of a walk, so that every paginator gets the same checks."""

import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from urllib.parse import unquote

from ..common.errors import PaginationError, ResponseError, RestIngestError
from ..config.paginators import OnePage, PageRequest
from ..http.client import Attempts
from ..http.request import Request
from .behind_total import BehindTotal
from .checks import WalkChecks
from .ends import Ends, Ties, check_offset, next_request
from .fetch import NoPage, PageFetcher
from .habits import Habits
from .joins import Joins
from .lookahead import Answer, Lookahead
from .offset_steps import OffsetSteps
from .page import Page
from .paged_rows import PagedRows
from .position import CannotResume, FetchedPage, Position
from .refused_pages import RefusedPages
from .rereading import Rereading, SharedKeys
from .second_list import MainRows

_MOST_SKIPS_IN_A_ROW = 3


class Walk:
    """The pages of one request. With a `pool`, pages that can be guessed are fetched `threads` at a time.

    With `habits`, which the walks of an endpoint share, pages are joined to each other.
    """

    def __init__(
        self,
        fetcher: PageFetcher,
        build: Callable[[PageRequest], Request],
        checks: WalkChecks,
        pool: Executor | None = None,
        threads: int = 1,
        *,
        shared_keys: SharedKeys = "keep",
        habits: Habits | None = None,
    ) -> None:
        self._fetcher, self._build, self._checks, self._shared_keys = fetcher, build, checks, shared_keys
        self._endpoint = endpoint = fetcher.endpoint
        self._paginator = endpoint.paginate or OnePage()
        self._ahead = Lookahead(self._paginator, self._fetch, pool, threads)
        self._again = Lookahead(self._paginator, self._fetch, pool, threads)
        """The second readings of pages, for `Joins`."""
        self._joins = Joins(self._paginator, checks, self._second_reading, habits)
        self._ends = Ends(endpoint, checks, checks_unpaged=fetcher.reads_records)
        self._ties = Ties(endpoint)
        self._steps = OffsetSteps(self._paginator, self._probe, checks)
        probe = self._probe if fetcher.may_ask_again and checks.may_read_again else None
        self._refused = RefusedPages(self._paginator, self._fetch, probe, habits or Habits())
        self._behind_total = BehindTotal(self._paginator, checks, probe)
        self._request: PageRequest | None = self._paginator.first()
        self._previous: tuple[PageRequest, Page] | None = None
        self._rows = PagedRows(endpoint, checks)
        self.skips: list[str] = []
        """Why each page, or run of pages, was skipped."""
        self.status: int | None = None
        self.first_sent = 0
        """When the first request that it made was sent."""
        self.ended_on: NoPage | None = None
        """The reply that ended the walk, if it brought no page."""

    @property
    def page_count(self) -> int:
        return self._checks.counts.pages

    def pages(self, resume: Position | None = None) -> Iterator[FetchedPage]:
        """Every page, from the first or from behind `resume`. An error gains the page's number and URL here."""
        try:
            if resume:
                self._go_on_from(resume)
            yield from self._read_once()
            self._cancel()
            if self.skips:
                return
            if self._checks.may_have_missed_rows:
                yield from self._read_again()
            self._checks.finish()
        except RestIngestError as error:
            raise error.at(self._describe(self._request)) from None
        finally:
            self._cancel()

    def _cancel(self) -> None:
        self._ahead.cancel()
        self._again.cancel()

    def _read_once(self) -> Iterator[FetchedPage]:
        skips_in_a_row = 0
        while (request := self._request) is not None:
            fetched = self._step_back(request) or self._overlap(request)
            if fetched is None:
                if (answer := self._answer(request)) is None:
                    self._request = None
                    return
                result, attempts = answer
                if isinstance(result, NoPage) and result.status == 404 and result.reason in ("not found", "skip"):
                    result = self._ask_again(request, result)
                reply = result if isinstance(result, NoPage) else result.response
                self.status, self.first_sent = reply.status, self.first_sent or reply.sent
                if isinstance(result, NoPage):
                    skips_in_a_row += 1
                    self._joins.check(request, None, is_in_order=self._ahead.is_in_order)
                    self._request = self._after_no_page(request, result, skips_in_a_row)
                    continue
                page = self._rows.read(result)
                if self._is_repeat_at_the_end(request, page):
                    self._request = None
                    return
                if self._previous and not self._ends.is_past_total:
                    self._ties.check_going_on(self._previous[1], page)
                self._ties.note(page)
                self._join(request, page)
                fetched = self._take(request, result, page, attempts)
            skips_in_a_row = 0
            yield fetched

    def _answer(self, request: PageRequest) -> Answer | None:
        """None if the request only checks that the total is the end, and brings no new rows, for whatever reason."""
        if not (self._ends.is_checking_total and (last := self._previous)):
            return self._ahead.take(request)
        answer = self._refused.ask(last, request)
        if answer is None or isinstance(answer[0], NoPage):
            return answer
        return answer if self._behind_total.has_new_rows(last, request, self._rows.peek(answer[0])) else None

    def _join(self, request: PageRequest, page: Page) -> None:
        """While the page before is read again, the next one is on its way, so that the walk takes no longer."""
        paginator, is_in_order = self._paginator, self._ahead.is_in_order
        if self._previous and self._fetcher.may_ask_again:
            self._joins.settle_cursor(self._previous, request, page)
        if self._previous and page.count and self._joins.is_reading_twice:
            # A second reading has to follow the first of the next page.
            if arrived := self._ahead.arrived:
                self._again.send(self._previous[0], page, 1 + arrived)
            is_allowed = paginator.max_pages is None or self.page_count + 1 < paginator.max_pages
            is_due = (rows_left := self._checks.rows_left) is None or rows_left > page.count
            if is_allowed and is_due and (following := next_request(paginator, request, page)):
                self._ahead.send(following, page, 1)
        self._joins.check(request, page, is_in_order=is_in_order)

    def _second_reading(self, request: PageRequest) -> Page | None:
        result, _ = self._again.take(request)
        return None if isinstance(result, NoPage) else self._rows.peek(result)

    def _take(self, request: PageRequest, reply: Page, page: Page, attempts: Attempts) -> FetchedPage:
        """Count a page in, and find the request after it. `page` holds the rows that the API counts in `reply`."""
        checks, previous, outer = self._checks, self._previous, self._rows.outer
        if not self.page_count:
            # Without a key, an overlap would double the records of a second list.
            self._joins.begin(request, page, may_overlap=not isinstance(outer, MainRows) or outer.has_key)
            self._behind_total.note_first_page(page)
        identities, is_new = checks.admit(request, page)
        self._rows.second_list.refuse_repeat(reply)
        following = self._following(request, page)
        if previous and following is None and not self.skips:
            self._ends.check_empty_end(previous, page)
        if following and not (isinstance(outer, MainRows) or self._ends.is_checking_total):
            check_offset(self._endpoint, reply, page, is_nested=bool(outer and not outer.is_filter))
        self._steps.check(previous[1] if previous else None, request, page, following)
        is_scroll = request == following or (previous is not None and request == previous[0])
        if is_scroll and attempts.maybe_served and not self._ends.is_past_total:
            checks.doubt_scroll()
        if self._fetcher.may_ask_again:
            self._joins.note(request, page)
        if (following is None or self._ends.is_past_total) and not self._ahead.is_in_order:
            self._joins.check_last()
        position = None
        if not (is_scroll or self.skips or (following is None and checks.may_have_missed_rows)):
            position = Position(request, checks.digest.hex(), replace(checks.counts))
        share = self._send_ahead(request, page, following)
        self._previous, self._request = (request, page), following
        if is_new and checks.identify and self._shared_keys != "pass":
            reply = self._rows.records_of(reply, is_new)
        return FetchedPage(reply, position, identities, share)

    def _step_back(self, request: PageRequest) -> FetchedPage | None:
        """The next page from before the last row's ties, unless that is needless or brings nothing new."""
        if (earlier := self._ties.step_back(request)) is None:
            return None
        result, attempts = self._fetch(earlier)
        if isinstance(result, NoPage):
            return None
        page = self._rows.read(result)
        is_new = self._ties.new_rows(page)
        if page.count:
            self._ties.note(page)
        if not any(is_new):
            return None
        return self._take_new_rows(earlier, earlier, page, is_new, attempts)

    def _overlap(self, request: PageRequest) -> FetchedPage | None:
        """The request's rows, from a page that begins within the one before, if that is due and works."""
        if (overlap := self._joins.overlapping(request, self._read)) is None:
            return None
        fetched = self._take_new_rows(request, overlap.request, overlap.page, overlap.is_new, Attempts())
        self._joins.note_overlap(overlap)
        self._previous = overlap.request, overlap.page
        return fetched

    def _take_new_rows(
        self, request: PageRequest, sent: PageRequest, page: Page, is_new: list[bool], attempts: Attempts
    ) -> FetchedPage:
        """Count some rows of the page that `sent` has brought in, as the page of `request`."""
        new, outer = page.keeping(is_new), self._rows.outer
        fetched = self._take(request, outer.records_of(is_new) if outer else new, new, attempts)
        # A later try will get the whole page, so that is what it has to recognise.
        digest = self._checks.sample_digest(page).hex()
        return replace(fetched, position=fetched.position and replace(fetched.position, request=sent, digest=digest))

    def _is_repeat_at_the_end(self, request: PageRequest, page: Page) -> bool:
        if self._previous is None:
            return False
        if self._ends.is_past_total and self._behind_total.is_page_again(self._previous, request, page):
            return True
        # A `last:` cursor that includes its own row never comes to an empty page, only to that row again.
        may_be_inclusive = bool(self._endpoint.key) and self._paginator.reads_last_record
        is_short = page.count < self._ties.longest_page
        return may_be_inclusive and is_short and page.content.last == self._previous[1].content.last

    def _read_again(self) -> Iterator[FetchedPage]:
        if not self._fetcher.may_ask_again:
            raise PaginationError(
                "rows moved while they were paged, so some may be missing, and a call is not sent again to find them. "
                "Set idempotent=True if a repeat does no harm"
            )
        first = self._paginator.first()
        for page, is_new in Rereading(self._checks, first, self._reread, self._shared_keys).pages():
            if any(is_new):
                yield FetchedPage(self._rows.records_of(page, is_new))

    def _reread(self, request: PageRequest, is_past_total: bool) -> tuple[Page | None, PageRequest | None]:
        self._request = request
        try:
            result, _ = self._fetch(request)
            if isinstance(result, NoPage) and result.is_gone and not is_past_total:
                result, _ = self._fetch(request)
        except ResponseError as error:
            if error.transient or not is_past_total:
                raise
            return None, None
        self._request = None
        if not isinstance(result, NoPage):
            page = self._rows.read(result)
            return page, next_request(self._paginator, request, page)
        # A rule that skips a deleted parent also matches the 404 behind the last page.
        may_be_end = request == self._paginator.first() or (result.status == 404 and self._paginator.ends_on_404)
        if result.reason == "unchanged" or (result.reason == "skip" and not (result.is_gone and may_be_end)):
            raise result.error
        return None, None

    def _ask_again(self, request: PageRequest, missing: NoPage) -> Page | NoPage:
        """A 404 is how some APIs end their pages, but also what a gateway says for a moment during a deployment."""
        if self._previous is None or self._ends.is_past_total:
            return missing
        before = self._previous[1].count
        if before >= max(self._ties.longest_page, getattr(self._paginator, "size", None) or 0) and self.page_count > 1:
            self._fetcher.client.sleep(self._fetcher.client.settings.retry_delay)
        return self._fetch(request)[0]

    def _after_no_page(self, request: PageRequest, reply: NoPage, in_a_row: int) -> PageRequest | None:
        previous, self.ended_on = self._previous, reply
        if reply.status == 404 and self._ends.is_past_total:
            return None
        if reply.status == 404 and previous and self._paginator.ends_on_404 and not self._ends.promises_more(*previous):
            return None
        if reply.reason == "not found" and not (previous and self._has_shrunk_since(*previous)):
            raise reply.error
        if previous and self._has_lost_only_this_page(reply):
            if self._has_shrunk_since(*previous):
                return None
            raise PaginationError(
                f"{reply.error}. But the parent is not gone, as its first page still comes, so rows would be missing. "
                "If this reply marks the end of the pages, add a rule with the action 'end'",
                transient=True,
            )
        if reply.reason == "unchanged" and previous:
            raise PaginationError(
                "this page was answered with 304, unlike the first. Send no If-None-Match or the like"
            )
        if reply.reason != "skip":
            return None
        self._joins.forget()
        if in_a_row == 1:
            self.skips.append(f"{self._describe(request)}: {reply.error}")
        if previous is None:
            return None
        # Numbered pages can go on behind a skipped one. A cursor or a link is lost with its page.
        left = None if self._ends.is_checking_total else self._pages_left(*previous)
        goes_on = in_a_row < (_MOST_SKIPS_IN_A_ROW if left is None else left)
        return self._paginator.guess(request, previous[1]) if goes_on else None

    def _has_lost_only_this_page(self, reply: NoPage) -> bool:
        """A child's rule that skips a 404 or 410 is for a deleted parent, whose first page is then gone too."""
        if reply.reason != "skip" or not reply.is_gone or self._endpoint.parent is None:
            return False
        return not self._fetcher.may_ask_again or self._probe(self._paginator.first()) is not None

    def _has_shrunk_since(self, request: PageRequest, page: Page) -> bool:
        """Whether a page that was promised is gone because rows were deleted."""
        counts = self._checks.counts
        if counts.is_by_position and self._fetcher.may_ask_again and (again := self._probe(request)):
            self._checks.note_total(again)
            counts.has_shrunk |= next_request(self._paginator, request, again) is None
        return counts.has_shrunk

    def _pages_left(self, request: PageRequest, page: Page) -> int | None:
        left, rows_left = self._paginator.pages_left(request, page), self._checks.rows_left
        if left is None and rows_left is not None and page.count:
            return math.ceil(rows_left / page.count)
        return left

    def _go_on_from(self, resume: Position) -> None:
        """An expired cursor, or rows that have shifted since, show when the last saved page is asked for again."""
        self._request = resume.request
        try:
            result, _ = self._fetch(resume.request)
        except ResponseError as error:
            if error.transient and error.status != 500:
                raise
            raise CannotResume from None
        self._checks.counts = replace(resume.counts)
        if (
            isinstance(result, NoPage)
            or self._checks.sample_digest(page := self._rows.read(result)).hex() != resume.digest
        ):
            raise CannotResume
        counts = self._checks.counts
        if counts.rows and not counts.received:  # saved by 0.1, which kept too little to notice rows that move
            if self._paginator.is_by_position(resume.request, page):
                raise CannotResume
            counts.received, counts.latest_total = counts.rows, counts.smallest_total
        self._checks.restore(page)
        self._ties.note(page)
        self._joins.note(resume.request, page)
        self._previous = resume.request, page
        self._request = self._following(resume.request, page)

    def _following(self, request: PageRequest, page: Page) -> PageRequest | None:
        """A call that acts is not sent merely to check its total."""
        may_be_full = self._fetcher.may_ask_again and self._joins.may_be_full(request, page)
        return self._ends.following(request, page, may_be_full=may_be_full)

    def _fetch(self, request: PageRequest, attempts: Attempts | None = None) -> Answer:
        attempts = attempts or Attempts()
        return self._fetcher.fetch(self._build(request), attempts), attempts

    def _read(self, request: PageRequest) -> Page | None:
        result, _ = self._ahead.take(request)
        return None if isinstance(result, NoPage) else self._rows.read(result)

    def _probe(self, request: PageRequest) -> Page | None:
        """A page that is only looked at. None if the API does not give it."""
        try:
            result, _ = self._fetch(request)
        except ResponseError as error:
            if error.transient:
                raise
            return None
        return None if isinstance(result, NoPage) else self._rows.peek(result)

    def _send_ahead(self, request: PageRequest, page: Page, following: PageRequest | None) -> float | None:
        """Returns the share of the walk that is done, if that is known."""
        if following is None:
            return 1.0
        paginator, left = self._paginator, self._pages_left(request, page)
        sent, like = self._joins.as_sent(following, page) if left else (following, page)
        self._ahead.send(sent, like, min(left or 0, (paginator.max_pages or sys.maxsize) - self.page_count))
        return None if left is None else self.page_count / (self.page_count + max(1, left))

    def _describe(self, request: PageRequest | None) -> str:
        if request is None:
            return f"after page {self.page_count}"
        number = self.page_count + (self._checks.last_request is not request)
        try:
            sent = self._build(request)
        except RestIngestError:
            return f"page {number}"
        # Unescaped, because Airflow only masks a templated secret in the spelling that it knows.
        url = sent.url.partition("?")[0] if self._fetcher.is_elsewhere(sent) else sent.url
        url = self._fetcher.client.redactor.redact_message(unquote(url))
        return f"page {number} ({sent.method} {repr(url)[1:-1] if len(url) < 1000 else url.partition('?')[0][:1000]})"
