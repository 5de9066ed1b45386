"""A window's `max_rows`: notices a slice that the API has cut short, and halves it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from ..common.errors import PaginationError
from ..common.times import EPOCH, local_day, midnight
from ..config.calendars import Gregorian, Unit, period_holding
from ..config.endpoint import Endpoint
from ..config.paginators import Paginator
from ..config.placeholders import fill_time, parse_time_placeholder
from ..config.window_checks import sends_start_and_end
from ..config.windows import Span
from ..paging.checks import WalkChecks
from ..paging.position import FetchedPage

_SECOND = timedelta(seconds=1)
_CLOCK_UNITS = [timedelta(seconds=seconds) for seconds in (1, 60, 900, 1800, 3600, 86_400)]
_CALENDAR_UNITS: list[Unit] = ["day", "month", "quarter", "year"]


class CapReached(Exception):
    """The API may have more rows for the slice than it gives."""


def cap_of(endpoint: Endpoint) -> int | None:
    """A child that sends its parent's window has that one's cap."""
    window = endpoint.effective_window
    return window.max_rows if window and not endpoint.job and sends_start_and_end(endpoint) else None


def below_cap(
    pages: Iterable[FetchedPage], checks: WalkChecks, cap: int, paginator: Paginator | None
) -> Iterator[FetchedPage]:
    """Hold a walk's pages back until it has ended below the cap, as the halves would bring their rows again."""

    def is_reached() -> bool:
        counts = checks.counts
        is_total_named = paginator is not None and counts.total_place == paginator.total
        return counts.received >= cap or (is_total_named and (counts.latest_total or 0) >= cap)

    held = []
    try:
        for fetched in pages:
            if is_reached():  # before the next page, which many APIs refuse
                raise CapReached
            held.append(fetched)
    except PaginationError:
        if is_reached():  # the reply shows more, but no way to get it
            raise CapReached from None
        raise
    yield from held


def halves(endpoint: Endpoint, span: Span, now: datetime) -> list[Span]:
    """Two slices that meet near the middle, at a time that the request's formats can say."""

    def sent(name: str, moment: datetime) -> list[str]:
        used = (each for each in endpoint.window_placeholders if parse_time_placeholder(each).name == name)
        return [fill_time(each, Span(moment, moment), now, endpoint.timezone) for each in used]

    for cut in _round_times(span.start + (span.end - span.start) / 2, endpoint.timezone):
        if not span.start < cut < span.end:
            continue
        start, end = sent("window.start", cut), sent("window.end", cut)
        # An end may be sent a second early, for an API that includes it.
        is_edge = start != sent("window.start", cut - _SECOND)
        is_edge &= sent("window.end", cut - _SECOND) != sent("window.end", cut + _SECOND)
        if is_edge and start != sent("window.start", span.start) and end != sent("window.end", span.end):
            return [Span(span.start, cut), Span(cut, span.end)]
    raise PaginationError(
        f"{span.start.isoformat()} to {span.end.isoformat()} has max_rows ({cap_of(endpoint):,}) rows or more, and the "
        "request cannot name a shorter time. Send the window in a finer format, or narrow the request with `filters`"
    )


def _round_times(moment: datetime, timezone: str) -> Iterator[datetime]:
    """The whole seconds, minutes and so on just before and after `moment`."""
    for length in _CLOCK_UNITS:
        before = moment.astimezone(UTC) - (moment - EPOCH) % length
        yield from (before, before + length)
    for unit in _CALENDAR_UNITS:
        yield from (midnight(day, timezone) for day in period_holding(local_day(moment, timezone), unit, Gregorian()))
