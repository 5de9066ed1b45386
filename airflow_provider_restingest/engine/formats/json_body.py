"""Reads a body of JSON or JSON Lines: with `parse_json` in memory, and with `stream_json` at any size.

To stream, a pattern finds where runs of whole items end, and each run is parsed like a small body. So a large body
gives the very same values, whereas ijson respells numbers and refuses NaN.
"""

import functools
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import msgspec

from ..common.errors import ResponseError
from ..common.json_values import MAX_NESTING, STRING_PATTERN, load_all_values, may_nest_past
from ..common.parallel import made_ahead
from ..common.spill import IN_MEMORY_BYTES, MAX_RECORD_BYTES, SEGMENT_BYTES, Segment, Spill, Spilled, record_too_large
from ..config.formats import Json, JsonLines
from .source import EncodingError, SourceFile, split_lines
from .undecoded import check_utf8, split_records

_STRING = STRING_PATTERN.encode()
_SCALAR = re.compile(_STRING + rb'|[^\s"\[\]{},:]++(?=[\s\]},])', re.DOTALL)
_BLANKS = re.compile(rb"[ \t\r\n]*")
SCRIPT_GUARD = re.compile(
    r"""\s*(?:\)\]\}'?,?|(?:\]\)\})?while ?\((?:1|true)\);(?:</x>)?|for ?\(;;\);|\{\} ?&&|&&&START&&&"""
    r"""|throw [^;\n]{1,60};(?: ?< ?don'?t be evil'? ?>)?)\s*"""
)
"""What servers put before JSON, so that another site cannot run it as a script."""
_GUARD_LENGTH = 200
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


def parse_json(data: bytes, depth: int = 0) -> Any:
    """The value of UTF-8 text that stands `depth` levels down. Raises UnicodeDecodeError or json.JSONDecodeError."""
    try:
        value = load_all_values(data)
    except RecursionError:
        raise too_deep() from None
    if may_nest_past(data, MAX_NESTING - depth) and _nests_past(value, MAX_NESTING - depth):
        raise too_deep()
    return value


def _nests_past(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        if not (containers := [node for node in level if isinstance(node, dict | list)]):
            return False
        level = [child for node in containers for child in (node.values() if isinstance(node, dict) else node)]
    return True


def too_deep() -> ResponseError:
    return ResponseError(f"the response is nested more than {MAX_NESTING} levels deep. Ask the API for less detail")


@functools.cache
def _patterns() -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """For a run of members that each end in a comma, and for one member. They only pair quotes and brackets."""
    plain, inner = rb'[^"\[\]{}]*+', rb"(?!)"
    for _ in range(MAX_NESTING):
        inner = rb"[\[{]%s(?>(?:(?:%s|%s)%s)*)[\]}]" % (plain, _STRING, inner, plain)
    member = rb'(?>(?:[^"\[\]{},]++|%s|%s)*)' % (_STRING, inner)
    return re.compile(rb"(?:%s,)*" % member, re.DOTALL), re.compile(member, re.DOTALL)


def stream_json(chunks: Iterator[bytes], spill: Spill) -> Any:
    """The tree of UTF-8 text, with a Spilled for each long array or object. Raises what `parse_json` does."""
    return _StreamParser(chunks, spill).document()


class _StreamParser:
    def __init__(self, chunks: Iterator[bytes], spill: Spill) -> None:
        self._chunks = chunks
        self._spill = spill
        self._buffer = b""
        self._position = 0
        self._dropped = 0

    def document(self) -> Any:
        value = self._value(0)
        if self._peek():
            raise _fault("Extra data")
        return value

    def _value(self, depth: int) -> Any:
        if self._peek() in (b"[", b"{"):
            return self._container(depth)
        wanted = SEGMENT_BYTES
        while not (scalar := _SCALAR.match(self._buffer, self._position)):
            if wanted > MAX_RECORD_BYTES:
                raise record_too_large("Ask the API to leave it out")
            wanted *= 2
            if not self._fill(wanted) and not _SCALAR.match(self._buffer, self._position):
                return parse_json(self._take(len(self._buffer)))
        return parse_json(self._take(scalar.end()))

    def _container(self, depth: int) -> Spilled:
        if depth >= MAX_NESTING:
            raise too_deep()
        brackets = b"[]" if self._take(self._position + 1) == b"[" else b"{}"
        node = Spilled(is_array=brackets == b"[]")
        if self._peek() == brackets[1:]:
            self._position += 1
            return node
        while True:
            node.segments.append(self._run(brackets, depth) or self._long_member(node.is_array, depth))
            if self._expect(b",", brackets[1:]) != b",":
                return node

    def _run(self, brackets: bytes, depth: int) -> Segment | None:
        """As many whole members as one segment holds, or None if the next one alone is longer."""
        self._fill(SEGMENT_BYTES)
        members, member = _patterns()
        limit = self._position + SEGMENT_BYTES
        after_commas = _end(members, self._buffer, self._position, limit)
        end = _end(member, self._buffer, after_commas, limit)
        if self._buffer[end : end + 1] != brackets[1:]:
            if after_commas == self._position:
                return None
            end = after_commas - 1
        text = brackets[:1] + self._take(end) + brackets[1:]
        split = split_records(text, depth=depth) if brackets == b"[]" else None
        if not (count := len(split[1] if split else parse_json(text, depth))):
            raise _fault("Expecting value")
        return self._spill.store_json(text, count, len(text))

    def _long_member(self, is_array: bool, depth: int) -> Segment:
        start = self._dropped + self._position
        values: list[Any] | dict[str, Any]
        if is_array:
            values = [self._value(depth + 1)]
        elif self._peek() == b'"':
            name = self._value(depth + 1)
            self._expect(b":")
            values = {name: self._value(depth + 1)}
        else:
            raise _fault("Expecting property name enclosed in double quotes")
        return self._spill.store(values, self._dropped + self._position - start)

    def _expect(self, *marks: bytes) -> bytes:
        if self._peek() not in marks:
            raise _fault(f"Expecting {marks[0].decode()!r} delimiter")
        return self._take(self._position + 1)

    def _peek(self) -> bytes:
        """Move past blanks and return the next byte, or nothing at the end."""
        while True:
            more = self._fill(SEGMENT_BYTES)
            self._position = _end(_BLANKS, self._buffer, self._position, len(self._buffer))
            if self._position < len(self._buffer) or not more:
                return self._buffer[self._position : self._position + 1]

    def _take(self, end: int) -> bytes:
        start, self._position = self._position, end
        return self._buffer[start:end]

    def _fill(self, wanted: int) -> bool:
        """Have `wanted` bytes ahead in the buffer. False if the text ends before that."""
        ahead = len(self._buffer) - self._position
        chunks = []
        while ahead < wanted and (chunk := next(self._chunks, None)) is not None:
            chunks.append(chunk)
            ahead += len(chunk)
        if chunks:
            self._dropped += self._position
            self._buffer, self._position = b"".join([self._buffer[self._position :], *chunks]), 0
        return ahead >= wanted


def _end(pattern: re.Pattern[bytes], text: bytes, start: int, limit: int) -> int:
    match = pattern.match(text, start, limit)
    assert match, "each of these patterns also matches nothing"
    return match.end()


def _fault(reason: str) -> json.JSONDecodeError:
    return json.JSONDecodeError(reason, "", 0)


def read_json(source: SourceFile, options: Json, spill: Spill) -> Any:
    if source.body.size <= IN_MEMORY_BYTES and not options.encoding:
        with suppress(UnicodeDecodeError, json.JSONDecodeError):
            return parse_json(source.body.read())

    def read(encoding: str | None) -> Any:
        chunks = (text.encode() for text in _without_guard(source.text(encoding)))
        try:
            if source.body.size > IN_MEMORY_BYTES:
                return stream_json(chunks, spill)
            return parse_json(b"".join(chunks))
        except json.JSONDecodeError as error:
            fix = "It may have been cut short. If it is in another format, set `format`"
            if error.msg == "Extra data":
                fix = "If it holds one value on each line, set format='jsonl'"
            problem = error.msg.removesuffix(" at")
            raise ResponseError(f"the reply is not valid JSON ({problem}). {fix}", transient=True) from None

    return _in_utf8_or_as_declared(read, source, options.encoding)


def _without_guard(texts: Iterator[str]) -> Iterator[str]:
    start = ""
    for text in texts:
        start += text
        if len(start) >= _GUARD_LENGTH:
            break
    guard = SCRIPT_GUARD.match(start)
    yield start[guard.end() :] if guard else start
    yield from texts


def read_json_lines(source: SourceFile, options: JsonLines, spill: Spill) -> Any:
    return _in_utf8_or_as_declared(lambda label: _read_lines(source, label, spill), source, options.encoding)


def _in_utf8_or_as_declared(read: Callable[[str | None], Any], source: SourceFile, encoding: str | None) -> Any:
    """JSON is UTF-8 by its standard, and many servers that keep to that still declare their default charset."""
    if encoding or not source.charset or source.charset.startswith(("utf", "iso-2022")):
        return read(encoding)
    try:
        return read("utf-8")
    except EncodingError:
        return read(None)


def _read_lines(source: SourceFile, encoding: str | None, spill: Spill) -> list[Any] | Spilled:
    if source.body.size <= IN_MEMORY_BYTES:
        return _parse_lines(list(chain.from_iterable(source.lines(encoding))), 0)
    segments: list[Segment] = []
    before = 0
    counted = ((text, _count_strict_lines(text)) for text in source.whole_lines(encoding))
    with source.decoding(encoding), closing(made_ahead(counted)) as texts:
        for text, count in texts:
            if count:  # they wait as text, and so are parsed only once
                segments.append(spill.store_lines(text.removesuffix(b"\n"), count))
                before += count
                continue
            lines = split_lines(text)
            if parsed := _parse_lines(lines, before):
                segments.append(spill.store(parsed, len(text)))
            before += len(lines)
    return Spilled(is_array=True, segments=segments) if segments else []


def _count_strict_lines(text: bytes) -> int | None:
    """None unless each line is strict JSON, as any other needs a closer look."""
    try:
        check_utf8(text)
        values = list(map(_check_syntax, io.BytesIO(text)))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return None if may_nest_past(text, MAX_NESTING, values) else len(values)


def _parse_lines(lines: list[str], before: int) -> list[Any]:
    filled = [line for line in lines if not line.isspace()]
    with suppress(ValueError, TypeError):
        # One call for all lines. Each gets brackets of its own, so that a line with two values, or half of one, shows.
        wrapped = parse_json(("[[" + "],[".join(filled) + "]]").encode(), depth=-2)
        if len(wrapped) == len(filled):
            return [value for [value] in wrapped]
    return [_parse_line(line, number) for number, line in enumerate(lines, before + 1) if not line.isspace()]


def _parse_line(line: str, number: int) -> Any:
    try:
        return parse_json(line.encode())
    except json.JSONDecodeError as error:
        raise ResponseError(
            f"line {number} is not one JSON value ({error.msg.removesuffix(' at')}). It may have been cut short. If "
            "the reply is not JSON Lines, set `format`",
            transient=True,
        ) from None
