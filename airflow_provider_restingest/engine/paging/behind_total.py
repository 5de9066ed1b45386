"""Judges the page behind a total: whether it brings rows, or is only the API's way to say that there are none."""

from collections import Counter
from collections.abc import Callable

from ..common.duplicates import digest
from .checks import WalkChecks
from .page import Page
from .second_readings import look_alike


def has_new_rows(checks: WalkChecks, last: Page, page: Page, read_last_again: Callable[[], Page | None]) -> bool:
    """`last` is the page that made up the total."""
    if checks.knows_all_rows(page) or checks.has_seen(page) or _is_placeholder(last, page):
        return False
    if checks.counts.identified:
        return True
    # Rows without ids are not remembered, but an API that clamps its offset, or a list that has grown, repeats these.
    rows, before = _rows(page), _rows(last)
    if rows <= before:
        return False
    if look_alike(last, page) and (again := read_last_again()):
        return not before.keys().isdisjoint(_rows(again))  # or else a field is made for each reply
    return True


def _rows(page: Page) -> Counter[bytes]:
    return Counter(map(digest, page.records()))


def _is_placeholder(last: Page, page: Page) -> bool:
    """Such as [{"message": "No results"}]."""
    row, other = last.content.last, page.content.last
    return page.count == 1 and isinstance(row, dict) and not (isinstance(other, dict) and row.keys() & other.keys())
