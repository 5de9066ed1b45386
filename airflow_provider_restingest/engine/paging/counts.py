"""The state of a walk's checks."""

import math
from dataclasses import dataclass, field


@dataclass
class WalkCounts:
    """What a walk has counted so far. It is saved with the walk's position."""

    pages: int = 0
    received: int = 0
    rows: int = 0
    """Those of the received rows that are distinct, as far as rows are told apart."""
    identified: int = 0
    """Those of the received rows that would be known if they came again."""
    repeats: dict[str, str] = field(default_factory=dict)
    """Some of the rows that came again on a later page: the digests of each one's identity and of its later copy."""
    first_page: str = ""
    """Its digest, as some APIs send it again behind the last."""

    total_place: str | None = None
    """Where the replies show a total, whether or not the paginator names it."""
    latest_total: int | None = None
    largest_total: int | None = None
    smallest_total: int | None = None
    """The first total less every drop since, which is the fewest rows that can have been there throughout."""
    has_shrunk: bool = False
    """Whether rows have left the list, as a drop of the total shows, or two pages that do not join."""

    is_by_position: bool = False
    """Whether pages are asked for by offset or number, so that a change to the list moves rows between them."""
    may_be_by_position: bool = False
    """Whether each cursor so far could be an offset as well as an id, since the ids count the rows."""
    pages_outer_rows: bool = False
    overlapping_page_size: int = 0
    """The rows of the first page, in a walk that lets its pages overlap."""
    overlapped: int = 0
    """The rows that were asked for again to that end. They do not count as received."""

    @property
    def pages_without_overlap(self) -> int:
        return self.pages - (math.ceil(self.overlapped / self.overlapping_page_size) if self.overlapped else 0)
