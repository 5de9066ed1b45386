"""What a kind of window changes about a walk, beyond the placeholders that it fills."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from ..common.duplicates import DuplicateFilter
from ..config.endpoint import Endpoint
from ..config.paginators import PageRequest
from ..config.placeholders import Values
from ..config.windows import Bookmark
from ..http.redaction import Redactor
from ..http.request import Request
from ..paging.checks import Identify, WalkChecks
from ..paging.fetch import PageFetcher
from ..paging.page import Page
from ..paging.position import FetchedPage
from ..paging.requests import build_request
from ..tables.staged_data import StagedData
from ..tables.version_range import VersionRange
from .plan import Plan
from .strategy import strategy_for


class WalkRules:
    """The rules of an ordinary walk. A strategy that needs others returns a subclass from `Strategy.walk_rules`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def request(
        self,
        values: Values,
        filtered: Mapping[str, Any],
        bookmark: Bookmark | None,
        page: PageRequest,
        url_of: Callable[[str], str],
    ) -> Request:
        """The request for `page`. `filtered` holds the values that `where` sends, by their place."""
        return build_request(self._endpoint, values, filtered, page, url_of)

    def checks(self, identify: Identify | None, seen: DuplicateFilter | None) -> WalkChecks:
        """`seen` holds the rows that an earlier try read, if this walk goes on from there."""
        return WalkChecks(self._endpoint.paginate, identify, seen, guesses_keys=bool(self._endpoint.transform))

    def fetcher(self, fetcher: PageFetcher, bookmark: Bookmark | None) -> PageFetcher:
        """What fetches the pages of a walk that goes on from `bookmark`."""
        return fetcher

    def wanted(self, plan: Plan, start: datetime | None, bookmark: Bookmark | None) -> VersionRange | None:
        """The rows to keep, or None where the API does the filtering. `start` is a parent's own."""
        return None

    def pages(
        self, pages: Iterator[FetchedPage], wanted: VersionRange | None, checks: WalkChecks
    ) -> Iterator[FetchedPage]:
        """Those of a walk's pages that are worth fetching."""
        return pages

    def stage_bookmark(self, page: Page, parent_identity: str, staged: StagedData, redactor: Redactor) -> None:
        """If the page tells where the next run goes on, stage that beside its rows."""


def walk_rules_of(endpoint: Endpoint) -> WalkRules:
    """A child that inherits its window is walked like an endpoint that has none."""
    rules = strategy_for(endpoint.window).walk_rules(endpoint) if endpoint.window else None
    return rules or WalkRules(endpoint)
