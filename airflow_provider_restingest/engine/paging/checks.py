"""Checks that a walk makes progress, and that it brought every row."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ..common.digests import digest, digests
from ..common.duplicates import DuplicateFilter
from ..common.errors import PaginationError
from ..common.fields import ID_FIELDS, id_of
from ..common.json_values import as_text, encode
from ..config.paginators import PageRequest, Paginator
from ..formats.columns import as_list, taken, values_named
from ..formats.content import RecordBatch
from ..formats.undecoded import as_held
from .counts import WalkCounts
from .hints import paging_hints
from .page import Page

log = logging.getLogger(__name__)

MAX_EMPTY_PAGES = 1000
_SAMPLED_RECORDS = 8
_SAMPLED_REPEATS = 200
_MOST_STALLED_PAGES = 3

Identify = Callable[[Page, RecordBatch], list[Any]]
"""Returns each record's key, or the record if it has none."""


class WalkChecks:
    """Counts one walk's pages and rows. `seen` holds the identities of the rows before a resume point.

    With `guesses_keys`, `identify` gives the records' ids in place of their keys, and two records may share one.
    """

    may_read_again: ClassVar[bool] = True

    def __init__(
        self,
        paginator: Paginator | None,
        identify: Identify | None,
        seen: DuplicateFilter | None = None,
        *,
        guesses_keys: bool = False,
    ) -> None:
        self._paginator = paginator
        self.identify, self.guesses_keys = identify, guesses_keys
        self._seen_rows, self._seen_pages = seen or DuplicateFilter(), DuplicateFilter()
        self._idle_requests: set[bytes] = set()
        self._recent_ends: deque[Any] = deque(maxlen=_MOST_STALLED_PAGES)
        self._known_ends: tuple[Page | None, list[Any]] = None, []
        self._known_identities: tuple[Page | None, list[bytes], bool] = None, [], False
        self._last_record: Any = None
        self.counts = WalkCounts()
        self.digest = b""
        """Of the page that was admitted last."""
        self.last_request: PageRequest | None = None
        self.has_new_removals = False
        """Whether that page lists deleted keys, and not just those that every page does."""

    def admit(self, request: PageRequest, page: Page) -> tuple[list[bytes], list[bool] | None]:
        """Count a page in. Returns the identities that are new, and if some rows came before, which rows are new."""
        self.last_request = request
        self.counts.pages += 1
        if self._paginator is None:
            self.counts.received += page.count
            return [], None
        self._find_total(self._paginator, page)
        total_before = self.counts.latest_total
        self.note_total(page, left_out=1 if self.counts.overlapped and page.count else 0)
        digest_before, self.digest = self.digest, self.sample_digest(page)
        if page.count and not self.counts.first_page:
            self.counts.first_page = self.digest.hex()
        self._note_removals(page)
        if not page.count:
            self._admit_empty(request, page)
            return [], None
        self._idle_requests.clear()
        # Where pages have overlapped, the server heeds the offset. New rows may have pushed a short last page on.
        may_be_pushed = self.counts.overlapped and self.digest == digest_before and self._has_telling_ends(page)
        is_repeat = not (self._seen_pages.add([self.digest])[0] or may_be_pushed) or self._is_stalled(page)
        # By position, rows also come again when a page's worth was added in front of them.
        if is_repeat and not (self.counts.is_by_position and self.counts.latest_total != total_before):
            sent = ", ".join(request.values) or "the link"
            raise PaginationError(
                f"the server sent the same rows again, so it seems to ignore what `paginate` sends ({sent}). "
                "Check these names, and `start`, against the API's docs. If the API pages another list than "
                "`records`, name that in the paginator's `main_list`"
            )
        self._refuse_overlap(page)
        self._last_record = page.content.last
        return self._count_rows(page)

    def restore(self, page: Page) -> None:
        """Take up a walk after this page, which an earlier try has counted."""
        self._last_record = page.content.last
        self._seen_pages.add([self.sample_digest(page)])
        self._note_removals(page)

    def has_seen(self, page: Page) -> bool:
        # Pages that overlap are cut at other rows than the last page that an API sends again past its end.
        may_be_last = self.counts.overlapped and page.count and page.content.last == self._last_record
        if may_be_last and self.knows_all_rows(page):
            return True
        sample = self.sample_digest(page)
        return sample in self._seen_pages or sample.hex() == self.counts.first_page

    def knows_all_rows(self, page: Page) -> bool:
        return all(identity in self._seen_rows for identity in self.identities(page))

    def sample_digest(self, page: Page) -> bytes:
        """Stands for a page's rows. Where they have ids or keys that differ, a few of them tell it from any other."""
        if first := _first_records(page):
            ends = self._ends_of(page)
            if ends[0] != ends[1] and self.identify:
                return digest([page.count, ends, first[len(first) // 2], page.content.last])
            if ends[0] != ends[1]:
                sample = taken(first, range(0, len(first), max(1, len(first) // _SAMPLED_RECORDS)))
                return digest([page.count, as_held(sample), page.content.last])
        # By value, a page is known again even if its keys come in another order. Without a key, that may decode it all.
        comparable: Callable[[Sequence[Any]], list[Any]] = list if self.identify else as_held
        content = page.content if page.count else page.removed
        return digest([digest(comparable(batch.records)) for batch in content.batches()])

    def identities(self, page: Page) -> list[bytes]:
        """A digest for each row: of its key, else of its id, else of all of it."""
        return self._identified(page)[0]

    def has_ids(self, page: Page) -> bool:
        """Whether `identities` stay the same when a row is edited."""
        return self._identified(page)[1]

    def _identified(self, page: Page) -> tuple[list[bytes], bool]:
        if self._known_identities[0] is page:
            return self._known_identities[1:]
        found: list[bytes] = []
        has_ids = True
        last, may_move = page.content.last, self.counts.is_by_position or self.counts.may_be_by_position
        id_field = next((name for name in ID_FIELDS if name in last), None) if isinstance(last, dict) else None
        for batch in page.content.batches():
            if self.identify and (may_move or not self.guesses_keys):
                values = self.identify(page, batch)
            elif id_field and may_move:
                values = _ids(batch.records, id_field)
            else:
                values, has_ids = as_held(batch.records), False
            has_ids = has_ids and not any(map(isinstance, values, itertools.repeat(dict)))
            found += digests(values, encode)
        self._known_identities = page, found, has_ids
        return found, has_ids

    def count_new(self, identities: Sequence[bytes]) -> set[bytes]:
        """Count the rows that no earlier page had, and return their identities."""
        new = set(itertools.compress(identities, self._seen_rows.add(identities)))
        self.counts.rows += len(new)
        return new

    def note_total(self, page: Page, left_out: int = 0) -> int | None:
        """Keep track of the total, and return the one on this page, whose reply had `left_out` rows more."""
        counts, total = self.counts, page.read_count(self.counts.total_place)
        if total is None:
            return None
        if counts.latest_total is None or counts.smallest_total is None:
            counts.latest_total = counts.largest_total = counts.smallest_total = total
            return total
        # A later page's total may count just that page, or be 0 as only the first is counted.
        if total <= page.count + left_out:
            return None
        if total < counts.latest_total:
            counts.smallest_total -= counts.latest_total - total
            counts.has_shrunk = True
        counts.latest_total, counts.largest_total = total, max(total, counts.largest_total or 0)
        return total

    @property
    def expected_rows(self) -> int | None:
        """By the largest total. None if there is none, or if more rows came, so that it counts something else."""
        expected = self._expected(self.counts.largest_total)
        return None if expected is None or self.counts.rows > expected else expected

    @property
    def rows_left(self) -> int | None:
        """By the total that the paginator names. One that the replies merely show never ends a walk."""
        counts = self.counts
        expected = self._expected(counts.latest_total if counts.is_by_position else counts.largest_total)
        if expected is None or not self._is_total_named:
            return None
        left = expected - (counts.received if counts.is_by_position else counts.rows)
        if left < 0 and not (counts.is_by_position and counts.has_shrunk):
            return None  # the total counts something else, and the walk goes on to its natural end
        return max(0, left)

    @property
    def may_have_missed_rows(self) -> bool:
        """Whether rows moved between pages, and the count does not prove that all came nevertheless."""
        counts = self.counts
        if not (counts.is_by_position and self.may_read_again):
            return False
        if counts.has_shrunk:
            return True
        if self.expected_rows is None:
            # With neither a key nor a total, the list may as well hold a row twice.
            return bool(counts.repeats) and bool(self.identify or counts.total_place)
        has_moved = bool(counts.repeats) or counts.largest_total != counts.smallest_total
        return has_moved and counts.rows < self.expected_rows

    def doubt_scroll(self) -> None:
        if not self._is_total_named or self._expected(self.counts.largest_total) is None:
            raise PaginationError(
                "a request of a scroll (one cursor for every page) had to be sent again, so the server may have moved "
                "past a page. Run the task again; with `total` set, the walk can tell whether it did",
                transient=True,
            )

    def finish(self) -> None:
        """Hold the rows that came against the total."""
        counts, expected = self.counts, self._expected(self.counts.smallest_total)
        rows = counts.rows if self._is_total_named else max(counts.rows, counts.received)
        if expected is not None and rows < expected:
            raise PaginationError(
                f"the API reports {expected} rows at {counts.total_place!r}, but {rows} distinct rows came. If it "
                "gives no more for one query, narrow that, as with a window's `step`. If rows moved while they were "
                "paged, run again. If the API hides rows that it counts, give Offset a fixed `step`, or set "
                "total=None",
                transient=True,
            )

    @property
    def _is_total_named(self) -> bool:
        named = self._paginator and self._paginator.total
        return bool(named) and self.counts.total_place in (named, None)

    def _expected(self, total: int | None) -> int | None:
        if total is None or self._paginator is None or (self._paginator.starts_late and not self._is_total_named):
            return None
        return self._paginator.rows_expected(total)

    def _find_total(self, paginator: Paginator, page: Page) -> None:
        counts = self.counts
        if counts.total_place is None and page.read_count(paginator.total) is not None:
            counts.total_place = paginator.total
        if counts.total_place is None and counts.pages == 1 and paginator.heeds_shown_total:
            totals = [hint.place for hint in paging_hints(page, page.count) if hint.kind == "total"]
            counts.total_place = min(totals, key=lambda place: page.read_count(place) or 0, default=None)
            if paginator.total and page.count:
                log.warning("There is no number at %r, the paginator's `total`", paginator.total)

    def _note_removals(self, page: Page) -> None:
        lists = [digest(as_held(batch.records)) for batch in page.removed.batches()]
        self.has_new_removals = bool(lists) and self._seen_pages.add([digest(["removed", lists])])[0]

    def _admit_empty(self, request: PageRequest, page: Page) -> None:
        if self.has_new_removals:
            self._idle_requests.clear()
        is_bounded = self._paginator is not None and self._paginator.pages_left(request, page) is not None
        if request.signature in self._idle_requests or len(self._idle_requests) >= MAX_EMPTY_PAGES:
            raise PaginationError(
                f"the walk makes no progress: {len(self._idle_requests) + 1:,} empty pages in a row lead on. If the "
                "API sends a cursor or link with its last page too, say how it ends with has_more, is_last or total"
            )
        if not is_bounded:
            self._idle_requests.add(request.signature)

    def _is_stalled(self, page: Page) -> bool:
        """The same rows again may differ in a field such as the time of the request, but not in their ids."""
        ends = self._ends_of(page)
        self._recent_ends.append(ends)
        return self._has_telling_ends(page) and self._recent_ends.count(ends) == _MOST_STALLED_PAGES

    def _has_telling_ends(self, page: Page) -> bool:
        first, last = self._ends_of(page)
        return bool(first != last or (page.count == 1 and first is not None))

    def _ends_of(self, page: Page) -> list[Any]:
        """The ids, or else the keys, of the first and last of the page's `_first_records`."""
        if self._known_ends[0] is not page:
            batch = next(batch for batch in page.content.batches() if batch.records)
            last = page.content.last if len(batch.records) == page.count else batch.records[-1]
            records, keys = [batch.records[0], last], batch.keys and [batch.keys[0], batch.keys[-1]]
            ids = list(map(id_of, records))
            ends = self.identify(page, RecordBatch(records, 0, keys)) if self.identify and None in ids else ids
            self._known_ends = page, ends
        return self._known_ends[1]

    def _refuse_overlap(self, page: Page) -> None:
        # Rows without an id may well be alike, unless a change of the total suggests that one was pushed on.
        counts, last_id = self.counts, id_of(self._last_record)
        is_telling = last_id is not None or (counts.is_by_position and counts.largest_total != counts.smallest_total)
        if not self.identify and is_telling and self._last_record in _first_records(page):
            which = "" if last_id is None else f" (id {as_text(last_id)})"
            raise PaginationError(
                f"the page repeats a row of the page before{which}, as when rows are added during a walk or a cursor "
                "is inclusive. Set `key`, and such a row is loaded once",
                transient=True,
            )

    def _count_rows(self, page: Page) -> tuple[list[bytes], list[bool] | None]:
        counts = self.counts
        tells_apart = self._tells_rows_apart(page)
        counts.received += page.count
        if not tells_apart:
            counts.rows += page.count
            return [], None
        identities = self.identities(page)
        # Rows that were left out as repeats have to be read again first.
        may_stop = not self.identify or (self.guesses_keys and not counts.repeats)
        if may_stop and counts.is_by_position and len(set(identities)) < len(identities):
            self.stop_telling_rows_apart()
            return [], None
        counts.identified += page.count
        new = self.count_new(identities)
        if len(new) == page.count:
            return identities, None
        is_new = [identity in new for identity in identities]
        if not self.identify:  # without a key, rows that are alike within one page are taken as they come
            counts.rows += sum(is_new) - len(new)
        if all(is_new) or not counts.is_by_position:
            return list(new), None
        self._note_repeats(page, identities, is_new)
        return list(new), is_new

    def stop_telling_rows_apart(self) -> None:
        """For a walk without known keys whose rows turn out to share ids."""
        self.counts.rows, self.counts.identified, self.counts.repeats = self.counts.received, 0, {}

    def _tells_rows_apart(self, page: Page) -> bool:
        """That takes time, so it is done only where something can be learned from it."""
        counts = self.counts
        if not self.identify and id_of(page.content.last) is None:
            return False
        if counts.is_by_position:
            is_joined = counts.overlapping_page_size or (self._paginator and self._paginator.read_twice is not False)
            return counts.identified == counts.received and bool(self.identify or counts.total_place or is_joined)
        if counts.may_be_by_position and (self.identify or counts.total_place):
            return True
        return self._is_total_named and self._expected(counts.largest_total) is not None

    def _note_repeats(self, page: Page, identities: list[bytes], is_new: list[bool]) -> None:
        repeats = dict(self.counts.repeats)  # earlier positions hold the old one
        for identity, record, was_new in zip(identities, page.records(), is_new, strict=True):
            if not was_new and len(repeats) < _SAMPLED_REPEATS:
                repeats[identity.hex()] = digest(record).hex()
        self.counts.repeats = repeats


def _ids(records: Sequence[Any], id_field: str) -> list[Any]:
    """Each record's id, or the record if it lacks the field."""
    column = values_named(records, id_field)
    if column is not None and None not in (ids := as_list(column)):
        return ids
    return [record.get(id_field, record) if isinstance(record, dict) else record for record in records]


def _first_records(page: Page) -> Sequence[Any]:
    """All of an ordinary page, and the start of a large one."""
    return next((batch.records for batch in page.content.batches() if batch.records), [])
