"""The checks of a walk through changes, as under a Sync."""

from .checks import WalkChecks
from .page import Page


class EventChecks(WalkChecks):
    """A key that comes again has changed again. So it is no sign that rows have moved, or that the walk is stuck."""

    may_read_again = False  # that would also put older changes behind newer ones

    def _tells_rows_apart(self, page: Page) -> bool:
        return False

    def _is_stalled(self, page: Page) -> bool:
        return False
