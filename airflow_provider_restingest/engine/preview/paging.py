"""Finds an endpoint's paginator and page size, or checks those that it has."""

import re

from ..common.errors import PaginationError, RestIngestError
from ..common.spill import IN_MEMORY_BYTES
from ..common.wording import counted
from ..config.endpoint import Endpoint
from ..config.paginators import Cursor, LinkHeader, NextUrl, Offset, OnePage, PageNumber
from ..paging.hints import PagingHint, paging_hints
from ..paging.page import Page
from .record_paths import is_nested
from .result import Notes, Paging
from .sampler import Sampler, ids_of
from .sent import (
    SIZE_NAME,
    asked_size,
    fits,
    looks_like_a_full_page,
    paged_by,
    place_for,
    query_of,
    with_size,
    without_param,
)
from .trials import (
    Documented,
    calibrate,
    calibrate_on_few_rows,
    guesses,
    have_same_rows,
    hinted,
    named_guesses,
    reaches_page_two,
    with_ends,
)

_GOOD_SIZE = 100
_SEARCH_REQUESTS, _SIZE_REQUESTS = 14, 5
_CURSOR_NAME = re.compile(r".*(cursor|token|after|next)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FIRST_CURSORS = ("", "*", "0", "-1")
_EXPLODE_INSTEAD = "Point `records` at the outer rows, and use `explode` or `child_tables` for the inner ones."
_VERIFIED = "The paginator was verified by fetching page two."


class PagingSearch:
    """Finds the paging to suggest. What cannot be verified stays unset, so that a load fails and says why."""

    def __init__(self, sampler: Sampler, endpoint: Endpoint, notes: Notes, documented: Documented) -> None:
        self._documented = documented
        self._sampler, self._given, self._notes = sampler, endpoint, notes
        self._first = sampler.first_page(endpoint)
        self._hints = paging_hints(self._first)
        self._looks_full = looks_like_a_full_page(endpoint, self._first.count)
        # A large reply is an export, too costly to fetch again.
        is_small = self._first.response.body.size <= IN_MEMORY_BYTES
        self._may_probe = is_small and (endpoint.method == "GET" or self._is_search())
        self._cap: int | None = None
        self._link_error: RestIngestError | None = None

    def _is_search(self) -> bool:
        """Whether a POST seems only to ask for a page of rows. Any other may act on the server, and is not repeated."""
        given, first = self._given, self._first
        members = given.body.values() if isinstance(given.body, dict) else [given.body]
        has_sent_the_rows = any(isinstance(each, list) and len(each) == first.count for each in members)
        return given.method == "POST" and first.response.status == 200 and self._looks_full and not has_sent_the_rows

    def run(self) -> tuple[Endpoint, Paging]:
        found = self._check_given() if self._given.paginate else self._suggest()
        endpoint = found or self._given
        paginator = endpoint.paginate
        zero_based = found is not None and isinstance(paginator, PageNumber) and paginator.start == 0
        totals = [paginator.total] if paginator and paginator.total else []
        totals += [hint.place for hint in self._hints if hint.kind == "total"]
        total = self._first.read_count(totals[0]) if totals else None
        if found:
            endpoint = self._from_the_start(found)
        if zero_based:
            self._notes.say("Pages are numbered from 0.")
        if self._cap:
            self._notes.say(f"The API sends {self._cap:,} rows a page when asked for more.")
        if total is not None:
            is_checked = paginator is not None and bool(paginator.total)
            self._notes.say(f"The API reports {total:,} rows{', which a load must reach' if is_checked else ''}.")
        if found and isinstance(paginator, PageNumber) and self._looks_full and paginator.read_twice is None:
            self._notes.say("A load asks for each page twice, to notice rows that move. See `read_twice`.")
        return endpoint, Paging(found is not None, total, zero_based, self._cap)

    def _from_the_start(self, found: Endpoint) -> Endpoint:
        """A URL that was copied from a later page holds that page's cursor, and so leaves out the rows before it."""
        if isinstance(found.paginate, Offset | PageNumber) or len(pages := self._sampler.walk(found).pages) < 2:
            return found
        first, second = (query_of(page.response.url) for page in pages[:2])
        for name, value in first.items():
            if not fits(name, _CURSOR_NAME) or value in _FIRST_CURSORS or second.get(name, value) == value:
                continue
            # A time is a start that someone has chosen, and so is a cursor beside a paginator that they wrote.
            if not (self._given.paginate or _DATE.match(value)):
                whole = without_param(found, name)
                with self._sampler.allowance(2):
                    if whole != found and self._sampler.walk(whole).has_second_page:
                        self._notes.say(
                            f"The cursor in {name!r} was taken out, so that a load starts at the first row."
                        )
                        return whole
            self._notes.warn(f"The request holds a cursor in {name!r}, so a load leaves out the rows before it.")
        return found

    def _suggest(self) -> Endpoint | None:
        found = None
        with self._sampler.allowance(_SEARCH_REQUESTS):
            found = self._find(self._with_served_size(self._given))
        if found:
            found = self._note_cap(found) if asked_size(found) else self._enlarged(found)
            found = with_ends(self._sampler, found, self._first)
        elif self._may_probe and not self._link_error:
            with self._sampler.allowance(2 * _SIZE_REQUESTS):
                found = self._find_on_smaller_pages()
        if found:
            self._notes.say(_VERIFIED)
        else:
            with self._sampler.allowance(_SIZE_REQUESTS):
                self._refuse_a_cut_list()
            self._explain_failure()
        return found

    def _find(self, endpoint: Endpoint) -> Endpoint | None:
        sampler = self._sampler
        if (page := sampler.probe(endpoint)) is None:
            return None
        hints = paging_hints(page)
        may_probe = self._may_probe and _is_list(endpoint, page)
        for guess in guesses(endpoint, page, hints, self._documented, may_probe=may_probe):
            trial, paginator = endpoint, guess
            if isinstance(guess, Offset | PageNumber):
                trial, is_named = paged_by(endpoint, guess), guess in named_guesses(endpoint, page)
                calibrated = calibrate(sampler, trial, guess, None if is_named else ids_of(endpoint, page))
                if isinstance(guess, Offset) and guess.param in self._documented.offsets and 0 < page.count < 3:
                    calibrated = calibrated or calibrate_on_few_rows(sampler, trial, guess, page)
                if not calibrated:
                    continue
                paginator = calibrated
            trial = trial.replace(paginate=paginator)
            sample = sampler.walk(trial)
            if reaches_page_two(paginator, sample, is_more_promised=_promise_more(hints)):
                return with_size(trial, *size) if (size := asked_size(trial)) else trial
            if isinstance(paginator, NextUrl | LinkHeader):
                self._link_error = self._link_error or sample.error
        return None

    def _find_on_smaller_pages(self) -> Endpoint | None:
        """Where all rows fit on one page today, ask for a smaller page to see how the API pages them."""
        given, rows = self._given, ids_of(self._given, self._first)
        if len(rows) < 2:
            return None
        asked = asked_size(given)
        for place in self._size_places(given):
            small = with_size(given, place, len(rows) // 2)
            page = self._sampler.probe(small)
            if page and page.count < len(rows) and (paging_hints(page) or self._documented.positions):
                found = self._find(small)
                if not found or not have_same_rows(self._sampler.walk(found).all_ids, rows):
                    return None
                paginator = with_ends(self._sampler, found, self._first).paginate
                if isinstance(paginator, Offset | PageNumber):
                    paginator = paginator.unset("size", "size_param")
                whole = given.replace(paginate=paginator)
                return with_size(whole, *asked) if asked else whole
        return None

    def _check_given(self) -> Endpoint | None:
        if isinstance(self._given.paginate, OnePage):
            if self._hints:
                self._notes.warn(f"paginate='none' loads one page, but the reply shows more at {_places(self._hints)}.")
            return None
        endpoint = self._with_served_size(self._given)
        with self._sampler.allowance(_SEARCH_REQUESTS):
            endpoint = self._with_true_start(endpoint)
        sample = self._sampler.walk(endpoint)
        if sample.has_second_page and not sample.error:
            self._notes.say(_VERIFIED)
            return self._note_cap(endpoint)
        if not sample.error and _promise_more(self._hints):
            self._notes.warn(
                f"The paginator is not verified: the reply shows more pages at {_places(self._hints)}, but no second "
                "page of rows came. Leave `paginate` out to have one suggested."
            )
        elif not sample.error:
            self._notes.warn("The paginator is not verified, as all rows fit on one page. Try a smaller page size.")
        asked = asked_size(self._given)
        self._given = with_size(endpoint, *asked) if asked and endpoint != self._given else endpoint
        return None

    def _with_true_start(self, endpoint: Endpoint) -> Endpoint:
        given = endpoint.paginate
        # A later start, or a stride, is the author's choice.
        if not isinstance(given, Offset | PageNumber) or given.start > 1 or getattr(given, "increment", 1) > 1:
            return endpoint
        calibrated = calibrate(self._sampler, endpoint, given, None)
        if calibrated is None or calibrated == given:
            return endpoint
        unit = "pages" if isinstance(calibrated, PageNumber) else "rows"
        self._notes.warn(
            f"The API counts {unit} from {calibrated.start} in {calibrated.param!r}, so the given paginator would "
            "miss or repeat rows. The suggested endpoint corrects it."
        )
        return endpoint.replace(paginate=calibrated)

    def _with_served_size(self, endpoint: Endpoint) -> Endpoint:
        """Lower the page size to the rows that came. Some APIs cap a page, but step by the size that was asked for."""
        asked, page = asked_size(endpoint), self._sampler.probe(endpoint)
        if not asked or not page or not 0 < page.count < asked.number:
            return endpoint
        paginator = endpoint.paginate
        if isinstance(paginator, Offset) and (paginator.step or 0) > page.count and self._sampler.walk(endpoint).error:
            endpoint = endpoint.replace(paginate=paginator.replace(step=page.count))
        return with_size(endpoint, asked.place, page.count)

    def _note_cap(self, fitted: Endpoint) -> Endpoint:
        """Keep a lowered page size only if a second page shows that the API capped the first."""
        asked, size, paginator = asked_size(self._given), asked_size(fitted), fitted.paginate
        if not asked or not size or size.number >= asked.number:
            return fitted
        if not self._sampler.walk(fitted).has_second_page:
            return with_size(fitted, *asked)
        self._cap = size.number
        if isinstance(paginator, Offset) and paginator.step != getattr(self._given.paginate, "step", None):
            self._notes.warn(f"The given step would skip rows. The suggested endpoint steps by {paginator.step}.")
        return with_size(fitted, *asked) if isinstance(paginator, Cursor) else fitted

    def _enlarged(self, endpoint: Endpoint) -> Endpoint:
        """The endpoint with larger pages, if the API serves them and they hold the same rows."""
        before = self._sampler.walk(endpoint)
        if not self._may_probe or not before.has_second_page or self._first.count >= _GOOD_SIZE:
            return endpoint
        if self._sampler.time_limit.share_used > 0.4:  # the time is needed for the checks that remain
            return endpoint
        with self._sampler.allowance(_SIZE_REQUESTS):
            for place in self._size_places(endpoint):
                page = self._sampler.probe(with_size(endpoint, place, _GOOD_SIZE))
                if page is None or page.count <= self._first.count:
                    continue
                larger = with_size(endpoint, place, min(page.count, _GOOD_SIZE))
                sample = self._sampler.walk(larger)
                # Without a second page, the parameter might limit the whole result, not one page of it.
                if sample.has_second_page and not sample.error and have_same_rows(before.all_ids, sample.all_ids):
                    self._cap = page.count if page.count < _GOOD_SIZE else None
                    return larger
                break
        return endpoint

    def _size_places(self, endpoint: Endpoint) -> list[str]:
        if asked := asked_size(endpoint):
            return [asked.place]
        usual = ["per_page", "page_size"]
        usual.insert(2 if isinstance(endpoint.paginate, PageNumber) else 0, "limit")
        places = [
            *self._documented.sizes,
            *hinted(endpoint, self._first, self._hints, SIZE_NAME),
            *(place_for(endpoint, name) for name in usual),
        ]
        return list(dict.fromkeys(places))[:3]

    def _refuse_a_cut_list(self) -> None:
        """A reply with no sign of more may be a page all the same. A load would take it for the whole list."""
        count = self._first.count
        if self._hints or not (self._may_probe and _is_list(self._given, self._first)) or asked_size(self._given):
            return
        for place in self._size_places(self._given):
            larger = self._sampler.probe(with_size(self._given, place, count + 1))
            if larger and larger.count > count:
                raise PaginationError(
                    f"the list has more than the {counted(count, 'row')} that came, as {place!r} brings more, and no "
                    "paginator could be verified. Give one from the API's docs, or paginate='none' for just these rows"
                )

    def _explain_failure(self) -> None:
        count = self._first.count
        if self._hints:
            why = f" Following it failed: {self._link_error}." if self._link_error else ""
            self._notes.warn(
                f"No paginator could be verified, yet the reply shows more pages at {_places(self._hints)}.{why} "
                f"A load fails until you set one from the API's docs, such as {self._hints[0].advice}; or "
                "paginate='none' if there is only one page."
            )
        elif any(map(is_nested, self._given.records)):
            self._notes.warn(f"No paginator could be verified for rows inside other rows. {_EXPLODE_INSTEAD}")
        elif self._looks_full:
            self._notes.warn(
                f"No paginator could be verified, and {count:,} rows look like one page of more. Check the API's "
                "docs: without `paginate`, a load takes only these rows."
            )
        else:
            self._notes.say(
                "No paginator could be verified, and nothing in the reply shows more pages, so a load takes this one "
                "reply. If a later one shows more, the load fails and says so."
            )


def _is_list(endpoint: Endpoint, page: Page) -> bool:
    """Whether the page holds rows of a list, rather than one record or none."""
    is_array = endpoint.records != ["$"] or isinstance(page.content.document, list)
    return page.count > 1 or (page.count == 1 and is_array)


def _promise_more(hints: list[PagingHint]) -> bool:
    return any(hint.kind != "bare_cursor" for hint in hints)


def _places(hints: list[PagingHint]) -> str:
    return ", ".join(hint.place for hint in hints[:3])
