"""Fills `{parent.id}`, `{window.start}` and their like, in one pass, escaped for where they stand."""

import csv
import difflib
import html
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

import pendulum

from ..common.errors import ConfigError, DataError, errors_at
from ..common.fields import as_objects
from ..common.json_values import as_text, encode
from ..common.places import MISSING
from ..common.times import Duration, in_utc, zone
from ..common.urls import is_absolute
from ..common.wording import suggest
from .query_strings import HERE, Query, query_in_body, query_in_pairs, query_in_path, query_named
from .windows import Span

_CALENDAR_PARTS = {"CYYY": "YYYY", "CY": "YY", "MMM": "MMM", "MM": "MM", "M": "M", "DD": "DD", "D": "D"}
_NAMES = ("window.start", "window.end", "now")
_DEFAULT_FORMAT = "YYYY-MM-DD[T]HH:mm:ss[Z]"

TIME_PATTERN = rf"(?:\s*(?i:window)\.[^{{}}]*|now(?: ?[+-][^{{}}]*|:[^\s{{}}][^{{}}]*)?|{'|'.join(_CALENDAR_PARTS)})"
"""What stands between the braces. Misspelt windows match, to be refused; GraphQL's `{now: time}` does not."""

_LITERAL = re.compile(r"\[[^\[\]]+\]|\\.")
# The tokens that pendulum fills in. It sends other letters as they are, even some that its own pattern matches.
_TOKEN = re.compile(
    r"[MQdewW]o|DDDo|Do|M{1,4}|D{1,4}|d{1,4}|YYYY|YY|Y|HH?|hh?|mm?|ss?|S{1,6}|zz?|ZZ?|LTS?|L{1,4}|[QEeAXx]"
)
_FORMAT_HELP = "Write a pendulum format such as YYYY-MM-DD[T]HH:mm:ss, with other letters in [brackets]"
PAGE = "{page}"
PARENT_PREFIX = "_parent_"
"""A row gets the value of `{parent.id}` as the column `_parent_id`."""
_PLACEHOLDER = re.compile(rf"\{{(parent\.[^{{}}]+|job\.\w+|page|rows|{TIME_PATTERN})\}}")
# A word and then a dot or a shift, which neither GraphQL nor JSON has after a brace. `{{` starts another's template.
_LIKE_A_PLACEHOLDER = re.compile(r"""(?<!\{)\{\s*(?P<word>[A-Za-z]{2,8})(?P<rest>(?:\.\w|[+-]\d)[^{}"'=,]*)\}""")
_ALWAYS_PLAIN = re.compile(r"\w*")
_QUERY_START = re.compile(rf"{_PLACEHOLDER.pattern}|(\?)")


@dataclass(frozen=True)
class _TimePlaceholder:
    name: str
    shifts: tuple[tuple[int, Duration], ...]
    format: str


def needs_window(expression: str) -> bool:
    return not expression.startswith("now")


def fill_time(expression: str, span: Span | None, now: datetime, timezone: str) -> str:
    placeholder = parse_time_placeholder(expression)
    if placeholder.name == "now":
        moment = now
    elif span is None:
        raise ConfigError(f"{{{expression}}} needs a window, but there is no interval to take it from")
    else:
        moment = span.start if placeholder.name == "window.start" else span.end
    for sign, duration in placeholder.shifts:
        moment = duration.shift(moment, timezone, sign)
    # A written Z tells the API that this is UTC, so it has to be.
    says_utc = placeholder.format.endswith(("[Z]", "\\Z"))
    local = in_utc(moment).astimezone(UTC if says_utc else zone(timezone))
    return pendulum.instance(local).format(placeholder.format, locale="en")


@lru_cache(maxsize=1024)
def parse_time_placeholder(expression: str) -> _TimePlaceholder:
    if expression in _CALENDAR_PARTS:
        return _TimePlaceholder("window.start", (), _CALENDAR_PARTS[expression])
    head, has_format, form = expression.strip().partition(":")
    name, *rest = (part.strip() for part in re.split(r"([+-])", head))
    with errors_at(f"{{{expression}}}"):
        if name not in _NAMES:
            raise ConfigError(f"unknown placeholder. {suggest(name, _NAMES)}")
        if has_format:
            _check_format(form)
        shifts = [(int(f"{sign}1"), Duration.parse(text)) for sign, text in zip(rest[::2], rest[1::2], strict=True)]
    return _TimePlaceholder(name, tuple(shifts), form or _DEFAULT_FORMAT)


def _check_format(form: str) -> None:
    """Refuse the habits of strftime, Java and spreadsheets, which pendulum would turn into a wrong time."""
    bare = _LITERAL.sub(" ", form)
    tokens = set(_TOKEN.findall(bare))
    if stray := re.search(r"%.?|[A-SU-Za-z]+", _TOKEN.sub(" ", bare)):
        raise ConfigError(f"{stray[0]!r} means nothing in a format. {_FORMAT_HELP}")
    if not tokens:
        raise ConfigError(f"the format holds no part of a time. {_FORMAT_HELP}")
    if tokens & {"d", "dd"} and tokens & {"M", "MM", "MMM", "MMMM"} and not tokens & {"D", "DD", "Do"}:
        raise ConfigError("dd is the day of the week. Write DD for the day of the month")
    if tokens & {"m", "mm"} and tokens & {"Y", "YY", "YYYY"} and not tokens & {"M", "MM", "MMM", "MMMM"}:
        raise ConfigError("mm is the minute. Write MM for the month")
    if re.search(r"[Hh][:.]?M", bare):
        raise ConfigError("MM is the month. Write mm for the minute")
    if re.search(r"m:?SS", bare):
        raise ConfigError("SS is a fraction of a second. Write ss for the second")
    if tokens & {"h", "hh"} and "A" not in tokens:
        raise ConfigError("hh counts to 12. Write HH, or add A for AM and PM")


def expressions(template: Any) -> Iterator[str]:
    """What stands between the braces of each placeholder, in a text or at any depth of a body.

    A misspelt placeholder is a ConfigError, as it would be sent as text.
    """
    if isinstance(template, str):
        _refuse_misspelt(template)
        yield from _PLACEHOLDER.findall(template)
    elif isinstance(template, Mapping | list | tuple):
        for item in template.values() if isinstance(template, Mapping) else template:
            yield from expressions(item)


def _refuse_misspelt(text: str) -> None:
    for found in _LIKE_A_PLACEHOLDER.finditer(text):
        if _PLACEHOLDER.fullmatch(found[0]):
            continue
        word = found["word"].lower()
        for meant in ("parent", "window") if found["rest"].startswith(".") else ("now",):
            if sorted(word) == sorted(meant) or difflib.SequenceMatcher(None, word, meant).ratio() >= 0.8:
                raise ConfigError(f"{found[0]} is no placeholder. Did you mean {{{meant}{found['rest'].strip()}}}?")


def without_query(path: str) -> str:
    """A `?` within a placeholder starts none."""
    return path[: next((match.start() for match in _QUERY_START.finditer(path) if match[2]), len(path))]


def parent_column(expression: str) -> str | None:
    return expression.removeprefix("parent.") if expression.startswith("parent.") else None


def job_value(expression: str) -> str | None:
    return expression.removeprefix("job.") if expression.startswith("job.") else None


def is_jobs_link(path: str) -> bool:
    """Whether the path is nothing but a value that a job has kept."""
    return bool((whole := _PLACEHOLDER.fullmatch(path)) and job_value(whole[1]))


def is_time(expression: str) -> bool:
    return expression not in ("page", "rows") and not expression.startswith(("parent.", "job."))


@dataclass(frozen=True)
class Values:
    """What the placeholders of one request stand for. One that has no value here is just text."""

    now: datetime
    timezone: str = "UTC"
    span: Span | None = None
    parent: Mapping[str, Any] = field(default_factory=dict)
    page: Any = MISSING
    rows: Any = MISSING
    number: int | None = None
    """`{window.start}`, under a Watermark of numbers."""
    job: Mapping[str, Any] = field(default_factory=dict)

    def fill_value(self, template: Any, *, keeps_null: bool = False, name: str = "") -> Any:
        """For parameters, headers and JSON bodies. Text that is exactly one placeholder takes that value's type."""
        if isinstance(template, Mapping):
            return {key: self.fill_value(item, keeps_null=keeps_null, name=str(key)) for key, item in template.items()}
        if isinstance(template, list | tuple):
            return [self.fill_value(item, keeps_null=keeps_null, name=name) for item in template]
        if not isinstance(template, str):
            return template
        if (whole := _PLACEHOLDER.fullmatch(template)) and (value := self._value(whole[1], keeps_null)) is not MISSING:
            if value == [] and not keeps_null and (column := parent_column(whole[1])):
                raise _no_value(column, [])  # as a repeated parameter, it would be left out
            return value
        return self._fill(template, str, partial(query_named, name))

    def fill_constants(self, constants: Mapping[str, Any]) -> dict[str, Any]:
        """They are not sent, so none is a query, whatever its name."""
        return {name: self.fill_value(value, keeps_null=True) for name, value in constants.items()}

    def fill_path(self, template: str) -> str:
        """Fill a path and its query, URL-escaped. A lone value that is a full URL is taken as it is."""
        if (whole := _PLACEHOLDER.fullmatch(template)) and (parent_column(whole[1]) or job_value(whole[1]) in self.job):
            url = as_text(self._value(whole[1]))
            if is_absolute(url):
                return url
        cut = len(without_query(template))
        path = self._fill(template[:cut], _escape_segment, query_in_path)
        if {".", ".."} & set(path.split("/")) - set(template.split("/")):
            raise DataError(f"the values for {template!r} make a '.' or '..' segment, which would change the path")
        return path + template[cut : cut + 1] + self._fill(template[cut + 1 :], _escape_url, query_in_pairs)

    def fill_raw_body(self, template: str, content_type: str) -> str:
        """Fill a text body, with the escaping that its content type needs."""
        escape = next((how for kind, how in _BODY_ESCAPES.items() if kind in content_type), str)
        find_query = partial(query_in_body, content_type=content_type)
        return self._fill(template, escape, find_query, lambda rows: _write_rows(rows, content_type, escape))

    def _fill(
        self,
        template: str,
        escape: Callable[[str], str],
        find_query: Callable[[str], Query | None],
        write_rows: Callable[[Any], str] | None = None,
    ) -> str:
        """`find_query` takes the template with HERE for a value, and gives the query in which that stands."""

        def replacement(match: re.Match[str]) -> str:
            value = self._value(match[1])
            if value is MISSING:
                return match[0]
            if value is None:
                return ""
            if write_rows and match[1] == "rows":
                return write_rows(value)
            text = as_text(value)
            if not _ALWAYS_PLAIN.fullmatch(text) and (query := find_query(_marked(template, match))):
                # A time is spelled by the template's author, and JSON keeps a list's texts within its quotes.
                text = query.escape(text, is_plain=is_time(match[1]) or not isinstance(value, str))
            return escape(text)

        return _PLACEHOLDER.sub(replacement, template)

    def _value(self, expression: str, keeps_null: bool = False) -> Any:
        if expression == "window.start" and self.number is not None:
            return self.number
        if is_time(expression):
            text = fill_time(expression, self.span, self.now, self.timezone)
            return int(text) if parse_time_placeholder(expression).format in ("X", "x") else text
        if name := job_value(expression):
            return self.job.get(name, MISSING)
        if (column := parent_column(expression)) is None:
            return self.page if expression == "page" else self.rows
        if self.parent[column] is None and not keeps_null:
            raise _no_value(column, None)
        return self.parent[column]


def _marked(template: str, placeholder: re.Match[str]) -> str:
    """The template with HERE for this placeholder, and a plain value for each of the others."""
    sides = template[: placeholder.start()], template[placeholder.end() :]
    return HERE.join(_PLACEHOLDER.sub("0", side).replace(HERE, "0") for side in sides)


def _no_value(column: str, value: Any) -> DataError:
    return DataError(
        f"a parent row has no value for {column!r}, and a request without it would fetch something else. "
        f"Leave such rows out of the parent, for instance with where=[({column!r}, '!=', {value})]"
    )


def _escape_url(text: str) -> str:
    return quote(text, safe="")


def _escape_segment(text: str) -> str:
    # Some servers decode %2F before they resolve `..`, so escaping alone is not enough.
    if not text or ".." in re.split(r"[/\\]", text):
        raise DataError(f"the value {text!r} cannot stand in a path: an empty or '..' segment leads somewhere else")
    return _escape_url(text)


def _escape_xml(text: str) -> str:
    if found := _NOT_IN_XML.search(text):
        raise DataError(f"a value for the body holds the character {found[0]!r}, which XML cannot. Leave its row out")
    return html.escape(text).translate(_XML_BLANKS)


_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XML_BLANKS = {ord(blank): f"&#{ord(blank)};" for blank in "\t\n\r"}  # a parser would change them
_BODY_ESCAPES: dict[str, Callable[[str], str]] = {
    "json": lambda text: encode(text).decode()[1:-1],
    "xml": _escape_xml,
    "x-www-form-urlencoded": _escape_url,
}


def _write_rows(rows: list[Any], content_type: str, escape: Callable[[str], str]) -> str:
    if "ndjson" in content_type or "jsonl" in content_type:
        return "".join(f"{encode(row).decode()}\n" for row in rows)
    if "csv" not in content_type:
        return as_text(rows) if "json" in content_type else escape(as_text(rows))
    text, rows = io.StringIO(), as_objects(rows)
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: "" if value is None else as_text(value) for name, value in row.items()} for row in rows)
    return text.getvalue()
