"""A Watermark that is not sent: which rows a walk is for, and where one that comes newest first can stop."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from ..common.errors import PaginationError
from ..config.endpoint import Endpoint
from ..config.functions import load_function
from ..config.windows import Bookmark, Watermark, number_to_send
from ..paging.checks import WalkChecks
from ..paging.page import Page
from ..paging.position import FetchedPage
from ..tables.cells import Cells
from ..tables.shaper import Shaper
from ..tables.staged_data import Counts
from ..tables.tombstones import Tombstones
from ..tables.transform import transformed
from ..tables.version_range import VersionRange, versions_of
from ..tables.versions import version_at
from .plan import Plan
from .walk_rules import WalkRules


class UnsentRules(WalkRules):
    def __init__(self, endpoint: Endpoint, watermark: Watermark) -> None:
        super().__init__(endpoint)
        self._watermark = watermark

    def wanted(self, plan: Plan, start: datetime | None, bookmark: Bookmark | None) -> VersionRange:
        if (number := number_to_send(self._watermark, bookmark)) is not None:
            return VersionRange(number)
        assert plan.span
        # An ordinary run also takes the rows that are edited while it goes on, or are dated ahead.
        is_backfill = plan.span.end < plan.now.replace(microsecond=0)
        return VersionRange(version_at(start or plan.span.start), version_at(plan.span.end) if is_backfill else None)

    def pages(
        self, pages: Iterator[FetchedPage], wanted: VersionRange | None, checks: WalkChecks
    ) -> Iterator[FetchedPage]:
        if wanted and self._watermark.newest_first:
            return NewestFirst(self._endpoint, wanted, checks).pages(pages)
        return pages


class NewestFirst:
    """Ends one walk with the first page that reaches the older rows, and makes sure of the order until then."""

    def __init__(self, endpoint: Endpoint, wanted: VersionRange, checks: WalkChecks) -> None:
        self._endpoint, self._wanted, self._checks = endpoint, wanted, checks
        self._shaper, self._tombstones = Shaper(endpoint, Cells(endpoint, Counts())), Tombstones(endpoint)
        self._transform = load_function("transform", endpoint.transform) if endpoint.transform else None

    def pages(self, pages: Iterator[FetchedPage]) -> Iterator[FetchedPage]:
        oldest_before, have_rows_moved = None, False
        for fetched in pages:
            versions = self._versions(fetched.page)
            have_rows_moved |= self._checks.may_have_missed_rows
            is_ordered = all(one >= following for one, following in pairwise(versions))
            # New rows push others on to the next page, so that page may begin with newer rows, but not end with them.
            if versions and oldest_before is not None and not have_rows_moved:
                is_ordered &= versions[-1] <= oldest_before
            if not is_ordered:
                raise self._order_error()
            yield fetched
            oldest_before = versions[-1] if versions else oldest_before
            counts = self._checks.counts
            # A deletion may have moved a row on to an earlier page. Only a walk that gets to its end looks for that.
            if versions and versions[-1] < self._wanted.start and not (counts.is_by_position and counts.has_shrunk):
                return

    def _versions(self, page: Page) -> list[int]:
        found = []
        for batch in transformed(self._transform, page.content) if self._transform else page.content.batches():
            if batch.records:
                rows = self._tombstones.marked(self._shaper.rows(page, batch, {}))
                found += versions_of(self._endpoint, rows, self._tombstones)
        return [version for version in found if version is not None]

    def _order_error(self) -> PaginationError:
        assert self._endpoint.window
        return PaginationError(
            f"page {self._checks.counts.pages}: the rows do not come newest first by "
            f"{self._endpoint.window.version_column!r}, so a walk that stops at the mark could miss some. Ask the API "
            "for that order, or leave newest_first out",
            transient=True,  # a burst of new rows looks the same
        )
