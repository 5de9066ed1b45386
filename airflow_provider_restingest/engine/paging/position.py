"""What a walk yields: its pages, each with the position from which a later try can go on."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..config.paginators import PageRequest
from .counts import WalkCounts
from .page import Page


class CannotResume(Exception):
    """The API no longer gives the page at which a walk was saved."""


@dataclass(frozen=True)
class Position:
    """A page that was dealt with, from which a later try can go on."""

    request: PageRequest
    digest: str
    counts: WalkCounts


BEFORE_THE_FIRST_PAGE = Position(PageRequest(), "", WalkCounts())


@dataclass(frozen=True)
class FetchedPage:
    """A page of a walk, less any rows that an earlier page has brought."""

    page: Page
    position: Position | None = None
    """None where a later try cannot go on from this page, as in a scroll."""
    identities: Sequence[bytes] = ()
    """Those that `WalkChecks` first saw on this page."""
    share_done: float | None = None
