"""Checks that an Offset's steps neither skip rows nor repeat them, where pages are shorter than was asked for.

A short page has either been capped, or had rows hidden that the offset counts. A fixed `step` skips rows after a cap.
Without one, the offset falls behind after hidden rows, and the page's last rows come again.
"""

from collections.abc import Callable

from ..common.errors import PaginationError
from ..common.fields import id_of
from ..config.paginators import Offset, PageRequest, Paginator
from .checks import WalkChecks
from .page import Page

_CLEAN_PROBES_NEEDED = 3


class OffsetSteps:
    def __init__(self, paginator: Paginator, probe: Callable[[PageRequest], Page | None], checks: WalkChecks) -> None:
        self._paginator, self._probe, self._checks = paginator, probe, checks
        self._clean_probes = 0

    def check(self, previous: Page | None, request: PageRequest, page: Page, following: PageRequest | None) -> None:
        """Call with each page that is counted in, and the one before it."""
        offset = self._paginator
        if not (isinstance(offset, Offset) and page.count):
            return
        if offset.step:
            self._refuse_skip(offset, request, page, following)
        elif previous and not self._checks.identify and id_of(page.content.last) is None:
            self._refuse_repeat(offset, previous, request, page)  # the checks know any other row again

    def _refuse_skip(self, offset: Offset, request: PageRequest, page: Page, following: PageRequest | None) -> None:
        """After a cap, the offset right behind the page's rows gives some that neither neighbour has."""
        if page.count >= (offset.step or 0) or self._clean_probes >= _CLEAN_PROBES_NEEDED:
            return
        position = request.get(offset.param) + page.count
        if (total := page.read_count(offset.total)) is not None and position - min(offset.start, 1) == total:
            return
        between = set(self._rows(request.put(offset.param, position))) - set(self._checks.identities(page))
        if between and following:
            between -= set(self._rows(following))
        if between:
            raise PaginationError(
                f"the server sends {page.count} rows a page, so step={offset.step} skips the rest. Leave `step` out, "
                f"or set both `size` and `step` to {page.count}",
                transient=True,  # a change to the list between these requests looks the same
            )
        self._clean_probes += 1

    def _refuse_repeat(self, offset: Offset, previous: Page, request: PageRequest, page: Page) -> None:
        """Rows without ids may just be alike. If so, a page that starts one row earlier has the last and the first."""
        if previous.count in (0, offset.size):
            return
        before, rows = self._checks.identities(previous), self._checks.identities(page)
        if not _ends_on_start_of(before, rows):
            return
        across = self._rows(request.put(offset.param, request.get(offset.param) - 1))
        is_rounded = across == before
        if len(across) > 1 and not is_rounded and across[:2] != [before[-1], rows[0]]:
            raise PaginationError(
                "the page repeats the last rows of the page before, as when the API hides rows that its offset counts. "
                "Set Offset's `step` to the page size, or set `key`, and such a row is loaded once",
                transient=True,  # rows that were added in front look the same
            )

    def _rows(self, request: PageRequest) -> list[bytes]:
        page = self._probe(request)
        return self._checks.identities(page) if page else []


def _ends_on_start_of(before: list[bytes], rows: list[bytes]) -> bool:
    return any(row == before[-1] and before[-count:] == rows[:count] for count, row in enumerate(rows, 1))
