"""Finds a parameter by which the API sends only the rows that changed since a time, and proves it with requests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from ..common.times import EPOCH, to_instant
from ..config.endpoint import Endpoint
from ..config.windows import Span
from ..incremental.open_ended import START_WORDS
from ..preview.result import Row
from ..preview.sampler import Sample, Sampler
from ..preview.table import build_table, suggest_watermark, tracks_edits
from .catalog import Candidate
from .operations import Parameter
from .parameters import is_plain_name, words_of
from .samples import SAMPLED_PAGES, Visit, shown_total

_TIME_WORDS = {"date", "time", "datetime", "timestamp", "at", "than"}
_SAYS_EDITS = re.compile(r"(?i)\b(last_?)?(updat|modif|chang|edit)")
_MOST_PARAMETERS = 2
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class _Spelling:
    placeholder: str
    slack: timedelta
    """How much older than the window's start a row may be that the API rightly sends."""


_ISO = _Spelling("{window.start}", _SECOND)
_UNIX = [_Spelling("{window.start:X}", _SECOND), _Spelling("{window.start:x}", _SECOND)]
# Two days early, as the API may leave out the day that it is given, and count days in another time zone.
_DAY = _Spelling("{window.start-2d:YYYY-MM-DD}", timedelta(days=4))


def with_watermark(visit: Visit, candidate: Candidate, endpoint: Endpoint, sample: Sample) -> Endpoint | None:
    """The endpoint with a Watermark, or None if it has to be read in full each time."""
    if candidate.split_by or not (starts := _starts(candidate)):
        return None
    column = suggest_watermark(build_table(endpoint.unset("types"), sample.pages, visit.added))
    # A filter on the time of creation would miss edits, and any filter leaves out rows that have no time.
    if not (endpoint.key and column and tracks_edits(column)) or "." in column:
        return None
    proof = _Proof(visit, endpoint, sample)
    if "null" in candidate.column(endpoint, column).types or column not in proof.time_columns:
        return None
    for parameter in starts[:_MOST_PARAMETERS]:
        for spelling in _spellings(parameter):
            params = endpoint.params | {parameter.name: spelling.placeholder}
            windowed = endpoint.replace(params=params, window={"type": "watermark", "column": column})
            heeded = proof.columns_filtered(windowed, column, spelling.slack)
            # Where the rows' times of creation would explain the replies as well, only the document can tell.
            if column in heeded and (heeded == {column} or _is_about_edits(parameter)):
                return _with_rows_at_the_mark(windowed.replace(mode="merge"), column, proof)
    return None


def _with_rows_at_the_mark(windowed: Endpoint, column: str, proof: "_Proof") -> Endpoint | None:
    """A filter that leaves out its bound would miss a later row with the mark's own time, so it starts earlier."""
    includes_bound = proof.includes_bound(windowed, column)
    if includes_bound is None:
        return None
    if includes_bound:
        return windowed
    return windowed.replace(window={"type": "watermark", "column": column, "lookback": "1s"})


def _starts(candidate: Candidate) -> list[Parameter]:
    """The parameters that may be the start of a range of edits. Those that include their bound come first."""
    found = []
    for parameter in candidate.operation.query:
        words = set(words_of(parameter.name))
        is_start = bool(words & START_WORDS) or parameter.name.endswith((">", ">="))
        is_bare = words <= START_WORDS | _TIME_WORDS
        is_free = is_plain_name(parameter.name) and parameter.name not in candidate.paging.names
        if is_start and is_free and (is_bare or tracks_edits(parameter.name)):
            found.append(parameter)
    return sorted(found, key=lambda each: (not _is_about_edits(each), "gt" in words_of(each.name)))


def _is_about_edits(parameter: Parameter) -> bool:
    return tracks_edits(parameter.name) or bool(_SAYS_EDITS.search(parameter.description))


def _spellings(parameter: Parameter) -> list[_Spelling]:
    if parameter.schema.types & {"integer", "number"}:
        return _UNIX
    form = parameter.schema.get("format")
    if form == "date-time":
        return [_ISO]
    return [_DAY] if form == "date" else [_ISO, _DAY]


class _Proof:
    """Holds filtered walks against the sample that was taken with no filter."""

    def __init__(self, visit: Visit, endpoint: Endpoint, sample: Sample) -> None:
        self._visit, self._endpoint = visit, endpoint
        self._rows = visit.rows(endpoint, sample.pages)
        self._total = shown_total(sample.pages[0])
        self.time_columns = {name for name in self._rows[0] if all(_time(row, name) for row in self._rows)}

    def columns_filtered(self, windowed: Endpoint, column: str, slack: timedelta) -> set[str]:
        """The columns by which the API may be filtering: it sent all newer rows of the sample, and no older row."""
        columns = set(self.time_columns)
        for start in self._test_starts(column, slack):
            walked = self._walk_from(windowed, start)
            if walked.error or not walked.pages:
                return set()
            if start == EPOCH and (shown_total(walked.pages[0]) or 0) < (self._total or 0):
                return set()
            came = self._visit.rows(self._endpoint, walked.pages)
            columns = {name for name in columns if self._is_filtered(came, name, start, slack)}
            if column not in columns:
                break
        return columns

    def includes_bound(self, windowed: Endpoint, column: str) -> bool | None:
        """Whether a row comes when its exact time is sent, as a mark's is. None if the API refuses such a time."""
        newest = max(self._rows, key=lambda row: _time(row, column) or EPOCH)
        walked = self._walk_from(windowed, _time(newest, column) or EPOCH)
        if walked.error:
            return None
        return self._key(newest) in map(self._key, self._visit.rows(self._endpoint, walked.pages))

    def _walk_from(self, windowed: Endpoint, start: datetime) -> Sample:
        sampler = self._visit.sampler
        values = replace(sampler.values, span=Span(start, sampler.values.now))
        return Sampler(sampler.client, values, {}).walk(windowed, SAMPLED_PAGES)

    def _test_starts(self, column: str, slack: timedelta) -> Iterator[datetime]:
        """Just after and just before a row in the middle, which a wrong time zone fails, and a first load's start."""
        times = sorted(filter(None, (_time(row, column) for row in self._rows)))
        middle = times[len(times) // 2].replace(microsecond=0)
        yield from (middle + slack + 2 * _SECOND, middle - _SECOND, EPOCH)

    def _is_filtered(self, came: list[Row], column: str, start: datetime, slack: timedelta) -> bool:
        keys = set(map(self._key, came))
        newer = [row for row in self._rows if (_time(row, column) or start) > start]
        has_older = any((_time(row, column) or start) < start - slack for row in came)
        return not has_older and all(self._key(row) in keys for row in newer)

    def _key(self, row: Row) -> tuple[object, ...]:
        return tuple(row.get(name) for name in self._endpoint.key)


def _time(row: Row, column: str) -> datetime | None:
    try:
        return to_instant(row.get(column))
    except ValueError:
        return None
