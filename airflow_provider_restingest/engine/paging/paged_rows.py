"""Finds the rows that the API pages and counts, which are not always the records that are loaded."""

from typing import Any

from ..common.fields import id_of
from ..config.endpoint import Endpoint
from ..formats.content import RecordBatch
from .checks import WalkChecks
from .outer_rows import OuterRows, outer_rows
from .page import Page
from .second_list import MainRows, SecondList


class PagedRows:
    """For one walk. They may be the items that hold the records, or a main list beside them."""

    def __init__(self, endpoint: Endpoint, checks: WalkChecks) -> None:
        self._checks = checks
        self._is_one_asked = getattr(endpoint.paginate, "size", 0) == 1
        self.second_list = SecondList(endpoint)
        self.outer: OuterRows | MainRows | None = None
        """How the records belong to the rows that `read` returned last. None if they are the same."""

    def read(self, reply: Page) -> Page:
        """The page with those rows as its records."""
        checks = self._checks
        if main := self.second_list.main_rows(reply):
            self.outer, checks.identify = main, checks.identify and _ids_of_items
            return main.page
        outer = outer_rows(reply)
        if outer:
            # One item on every page is a wrapper around the rows, unless one is all that was asked for.
            checks.counts.pages_outer_rows |= outer.is_filter or outer.page.count > 1 or self._is_one_asked
        self.outer = outer if checks.counts.pages_outer_rows else None
        if outer and self.outer and checks.identify and not outer.is_filter:
            checks.identify = _ids_of_items  # the key is that of the records within them
        return self.outer.page if self.outer else reply

    def peek(self, reply: Page) -> Page:
        """Like `read`, but the walk stays as it is."""
        outer = outer_rows(reply) if self._checks.counts.pages_outer_rows else self.second_list.main_rows(reply)
        return outer.page if outer else reply

    def records_of(self, page: Page, wanted: list[bool]) -> Page:
        """The records that belong to some rows of the page that `read` returned last."""
        return self.outer.records_of(wanted) if self.outer else page.keeping(wanted)


def _ids_of_items(page: Page, batch: RecordBatch) -> list[Any]:
    return [record if id_of(record) is None else id_of(record) for record in batch.records]
