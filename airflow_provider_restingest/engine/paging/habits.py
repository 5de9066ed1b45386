"""What the walks of one endpoint have learned about its pages, so that each need not find it out again."""

from dataclasses import dataclass


@dataclass
class Habits:
    allows_overlaps: bool | None = None
    longest_page: int = 0
    is_only_last_page_short: bool = True
    status_behind_end: int | None = None
    """With which the API has refused the pages behind a total."""

    def note_page(self, rows: int) -> None:
        self.longest_page = max(self.longest_page, rows)
