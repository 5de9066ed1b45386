"""Reads the times in a request, to tell which rows it asks for.

One with a start and no end brings rows that all later ones bring too. One that is filtered by the clock or by the run's
date cannot ask again for the rows of earlier runs.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from ..common.json_values import as_text
from ..common.times import EPOCH
from ..config.endpoint import Endpoint
from ..config.placeholders import TIME_PATTERN, expressions, fill_time, parent_column, parse_time_placeholder
from ..config.row_sources import is_task_output
from ..config.windows import Span

Side = Literal["start", "end"]
START_WORDS = {"since", "after", "from", "start", "begin", "newer", "earliest", "oldest", "min", "gt", "gte", "ge"}
"""By these a parameter's name says that it holds the start of a range."""

_TIME = re.compile(rf"\{{({TIME_PATTERN})\}}|\b\d{{4}}-\d\d-\d\d|\b(?:\d{{8}}|\d{{10}}|\d{{13}})\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[<>]")
_SIDE_WORD = re.compile(
    rf"(?:date)?(?:(?P<start>{'|'.join(sorted(START_WORDS))}|>)|(?P<end>until|before|to|end|max|lte?|le|<))"
    r"(?:date|time)?",
    re.IGNORECASE,
)
# Other numbers of as many digits are more likely an id, an amount or a phone number.
_DATE = r"\d{4}-\d\d-\d\d|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"
_DATE_OR_UNIX_TIME = re.compile(rf"{_DATE}|1\d{{9}}(?:\d{{3}})?")
# A date and what joins it to the next, as in `2020-01-01/` or `20200101..`.
_RANGE_START = re.compile(rf"\b(?:{_DATE})(?:T[\d:.+-]+Z?)?(?:/|,|\.\.|--| to )$", re.IGNORECASE)
_XML_TAG = re.compile(r"</?([\w:.-]+)[^<>]*>")


@dataclass(frozen=True)
class _Time:
    """A time in a request: a placeholder's `expression`, or None for one that stands there as a date."""

    expression: str | None
    named: Side | None
    """What the words before it say that it is."""
    text: str
    follows_date: bool
    """Whether it is the second half of a range, as in `2020-01-01/{now}`."""
    is_matched: bool
    """Whether a field has to equal it, as in `end eq {now}`."""

    @property
    def base(self) -> str | None:
        return self.expression and parse_time_placeholder(self.expression).name

    @property
    def shift(self) -> int:
        """1 if it is moved forwards, -1 if backwards, or 0."""
        shifts = parse_time_placeholder(self.expression).shifts if self.expression else ()
        return shifts[0][0] if shifts else 0

    @property
    def is_start(self) -> bool:
        if self.named or self.expression is None:
            return self.named == "start"
        # A bare {now} is the time of a signature or a snapshot.
        is_past = self.shift < 0 if self.base == "now" else self.base == "window.start"
        return is_past and _is_to_the_second(self.expression)

    @property
    def is_end(self) -> bool:
        return self.named == "end" or (self.follows_date and self.named is None)

    @property
    def leaves_out_older_rows(self) -> bool:
        """A start does, and so does a time that names one period, such as a day."""
        if self.is_end:
            return False
        return self.is_start or self.expression is None or not _is_to_the_second(self.expression)

    def ends(self, start: "_Time") -> bool:
        # Only the window can end a window. Up to {now}, each run would bring the later runs' rows.
        if self is start or (str(start.base).startswith("window") and not str(self.base).startswith("window")):
            return False
        if self.named == "end" or self.base == "window.end":
            return True
        return self.named is None and self.expression is not None and self.shift > start.shift


def is_open_ended(endpoint: Endpoint, *, is_dated: bool) -> bool | None:
    """None where the request holds no time. With `is_dated`, a date in it may be from Jinja, and counts too."""
    if endpoint.open_ended is not None:
        return endpoint.open_ended
    times = list(_times_in(_request_parts(endpoint)))
    placeholders = [time for time in times if time.expression]
    if not is_dated or any(time.base != "now" for time in placeholders):
        times = placeholders
    starts = [time for time in times if time.is_start]
    if starts:
        return not any(time.ends(start) for start in starts for time in times)
    return False if endpoint.window_placeholders else None


def clock_filters(endpoint: Endpoint) -> list[str]:
    """The placeholders, such as `now-7d`, by which the request leaves out more rows as time passes."""
    return [time.expression for time in _filtering_times(endpoint) if time.expression and time.base == "now"]


def only_grows(endpoint: Endpoint) -> bool:
    """Whether the request holds `{now}`, and yet asks each time for all the rows that it did before.

    That is sure only where it ends a range with a fixed start. Otherwise it may name a snapshot, or the API may count
    back from it.
    """
    times = list(_times_in(_request_parts(endpoint)))
    moving = [time for time in times if time.expression]
    if not moving or any(time.base != "now" or time.is_matched or not time.is_end for time in moving):
        return False
    return any(time.follows_date or (time.is_start and _DATE_OR_UNIX_TIME.fullmatch(time.text)) for time in times)


def dates_in(parts: list[Any]) -> tuple[str, ...]:
    """The texts in these parts of a request that look like a date or a Unix time, as some ids do too."""
    return tuple(time.text for time in _times_in(parts) if time.expression is None)


def has_date_filter(endpoint: Endpoint, fixed: Sequence[str]) -> bool:
    """Whether the request leaves out older rows by a date from Jinja: one that is not among its `fixed` dates."""
    rendered = Counter(dates_in(_parts_with_first(endpoint))) - Counter(fixed)
    return any(time.text in rendered for time in _filtering_times(endpoint))


def _filtering_times(endpoint: Endpoint) -> list[_Time]:
    return [time for time in _times_in(_parts_with_first(endpoint)) if time.leaves_out_older_rows]


def _parts_with_first(endpoint: Endpoint) -> list[Any]:
    """With what a Sync sends when it has no token."""
    return [*_request_parts(endpoint), endpoint.window.first_params if endpoint.window else {}]


def is_bounded_by_parent(endpoint: Endpoint) -> bool:
    """Whether a parent's value is sent as a start or an end, as in `since={parent.synced_at}`."""
    for name, text in _named_texts(_request_parts(endpoint), ""):
        if any(_side_of(f"{name} {_last_name(before)}") for before in text.split("{parent.")[:-1]):
            return True
    return False


def has_parent_only_in_path(endpoint: Endpoint) -> bool:
    """Whether the parent's values name what is asked for, and none can be a filter."""
    path, *others = endpoint.templates
    return not any(map(parent_column, expressions([path.partition("?")[2], others])))


def _request_parts(endpoint: Endpoint) -> list[Any]:
    filters = {f"{used.place} {used.op}": values for used, values in endpoint.conditions.sent}
    parts = [endpoint.path, endpoint.params, endpoint.headers, endpoint.body, endpoint.form, filters]
    return parts + [step.templates for step in endpoint.steps]


def _times_in(parts: list[Any]) -> Iterator[_Time]:
    for name, text in _named_texts(parts, ""):
        start = position = 0
        for found in _TIME.finditer(text):
            before = _last_name(text[position : found.start()])
            words = before if position else f"{name} {before}"
            follows_date = _RANGE_START.search(text, start, found.start()) is not None
            yield _Time(found[1], _side_of(words), found[0], follows_date, "eq" in words.lower().split())
            start, position = found.span()


def _named_texts(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        operator = value.get("operator", value.get("op", ""))  # as in {"operator": "GTE", "value": ...}
        for inner, item in value.items():
            yield from _named_texts(item, f"{name} {inner} {operator}")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_texts(item, name)
    elif value is not None and not is_task_output(value):
        yield name, as_text(value)


def _last_name(text: str) -> str:
    """What a query, a path, a search or a document calls the value that follows `text`."""
    if text.endswith("/"):
        segment = text.split("/")[-2]
        return segment if _SIDE_WORD.fullmatch(segment) else ""
    clause = re.split(r"[?&,;/{(]", _XML_TAG.sub(r",\1 ", text))[-1]
    return " ".join([part for part in clause.split() if _WORD.search(part)][-2:])


def _side_of(name: str) -> Side | None:
    """The last word decides, as in `start_time[lt]`."""
    for word in reversed(_WORD.findall(name)):
        if found := _SIDE_WORD.fullmatch(word):
            return "start" if found["start"] else "end"
    return None


def _is_to_the_second(expression: str) -> bool:
    moments = (EPOCH + timedelta(days=20_000, seconds=second) for second in (1, 2))
    return len({fill_time(expression, Span(moment, moment), moment, "UTC") for moment in moments}) > 1
