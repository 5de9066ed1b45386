"""Logs the progress of a long extraction."""

import logging
import time

from ..common.wording import counted
from ..tables.staged_data import Counts

log = logging.getLogger(__name__)

_EVERY_SECONDS = 10


class Progress:
    """Logs the pages and rows so far every few seconds. `counts` may start with those of an earlier try."""

    def __init__(self, table: str, counts: Counts) -> None:
        self._table, self._counts = table, counts
        self._started = self._due = time.monotonic()
        self._rows_before = counts.received

    def note(self, share_done: float | None) -> None:
        # The summary follows the last page at once.
        if (now := time.monotonic()) >= self._due and share_done != 1:
            self._report(share_done, with_rate=self._due > self._started)  # one page says little about the rate
            self._due = now + _EVERY_SECONDS

    def end(self) -> None:
        if self._counts.pages > 1:
            self._report(1.0, with_rate=True)

    def _report(self, share_done: float | None, *, with_rate: bool) -> None:
        rows = self._counts.received
        parts = [counted(self._counts.pages, "page"), counted(rows, "row")]
        if with_rate:
            parts.append(f"{(rows - self._rows_before) / (time.monotonic() - self._started):,.0f} rows/s")
        if share_done is not None:
            parts.append(f"{share_done:.0%} done")
        log.info("%s: %s", self._table, ", ".join(parts))
