"""Tests whether the API heeds the parameters that send a window."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ..common.digests import digest
from ..config.endpoint import Endpoint
from ..config.placeholders import expressions
from ..config.windows import Span
from ..paging.page import Page
from .result import Notes
from .sampler import Sampler, records_of
from .sent import sent_values

_LONG_AGO = datetime(1980, 1, 1, tzinfo=UTC)
_FAR_AHEAD = timedelta(days=3650)


def check_window(sampler: Sampler, endpoint: Endpoint, first: Page, notes: Notes) -> None:
    """Note whether the API heeds the window: one in the far future tests its start, one in the far past its end."""
    if (span := sampler.values.span) is None:
        return
    length = min(span.end - span.start, timedelta(days=366))
    for is_end, start in ((False, sampler.values.now + _FAR_AHEAD), (True, _LONG_AGO)):
        used = [each for each in endpoint.window_placeholders if each.strip().startswith("window.end") == is_end]
        if not used:
            continue
        names = _parameters_sending(endpoint, used)
        page = sampler.probe(endpoint, replace(sampler.values, span=Span(start, start + length)))
        if page is None:
            notes.say(f"The API refused a window in {start.year}, so {names} could not be checked.")
        elif set(map(digest, records_of(page))) & set(map(digest, records_of(first))):
            notes.warn(
                f"The API ignores {names}: a window in {start.year} brought the same rows. Each run would load rows "
                "from outside its window. Check the name and the format against the API's docs."
            )
        elif page.count:
            notes.warn(f"The API may ignore {names}: it sent {page.count:,} rows for a window in {start.year}.")
        elif first.count:
            notes.say(f"The API heeds {names}: a window in {start.year} brought no rows.")


def _parameters_sending(endpoint: Endpoint, used: list[str]) -> str:
    """The parameters that send these placeholders, or else the placeholders themselves."""
    names = [repr(name) for name, value in sent_values(endpoint) if set(expressions(value)) & set(used)]
    return " and ".join(names or [f"{{{each}}}" for each in used])
