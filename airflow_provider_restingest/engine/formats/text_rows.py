"""Splits delimited text into rows, a block of about a megabyte at a time.

The `csv` module defines how text is split. Arrow takes over for each block in which it cannot differ: one of sound
quotes and of rows that are all as wide as the table and not blank. So no rule about odd rows is Arrow's to keep.
"""

import csv
import functools
import itertools
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import stringzilla

from ..common.byte_counts import count_bytes
from ..common.errors import ResponseError
from ..common.parallel import map_in_threads
from ..common.spill import MAX_RECORD_BYTES, SEGMENT_BYTES
from .grid import Row, RowBlock
from .undecoded import as_arrow, check_utf8

MAX_BLOCK_ROWS = 20_000
"""A megabyte may be half a million rows, and later steps make Python objects for each row of a batch."""

_MAX_STEPS_BACK = 20
_SEARCHED_BYTES = 8 << 10
# One character of UTF-8, by its bytes. In a pattern that runs anyway, this check costs nothing.
_BEYOND_ASCII = (
    r"(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]"
    r"|(?:[\xe1-\xec\xee\xef]|\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]"
)
_NO_DELIMITER = "\uffff"  # not a character, so it separates nothing
_RARE_BYTE = "\x01"  # Arrow needs a byte. Where this one does occur, the row is too wide and so left to `csv`.

# The limit is one for the whole process, so it is only ever raised.
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None
    """None for a table of one column, whose lines stay whole."""
    quote: str | None
    first_line: int
    is_spaced: bool = False
    """Whether a space follows each delimiter, as in `a, b, c`."""

    def reader(self, lines: Iterable[str], *, strict: bool) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter or _NO_DELIMITER,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.is_spaced,
            strict=strict,
        )


@dataclass(frozen=True)
class ColumnBlock:
    """Rows that Arrow has split, with the text that they came from and the line at which that starts."""

    columns: pa.RecordBatch
    data: bytes
    line: int
    blanks_before: int

    def __len__(self) -> int:
        return int(self.columns.num_rows)

    def last_rows(self, count: int) -> list[Row]:
        """Arrow keeps no line numbers, so they are counted back from the end of the text."""
        lines = self.data.splitlines()

        def drop_empty_lines() -> int:
            dropped = 0
            while lines and not lines[-1]:
                lines.pop()
                dropped += 1
            return dropped if lines else dropped + self.blanks_before

        drop_empty_lines()
        rows = []
        for cells in reversed(cells_of(self.columns.slice(max(0, len(self) - count)))):
            del lines[-1 - _line_ends(",".join(cells).encode()) :]
            rows.append((self.line + len(lines), cells, drop_empty_lines()))
        return rows[::-1]


def cells_of(columns: pa.RecordBatch) -> list[list[str]]:
    return list(map(list, zip(*(column.to_pylist() for column in columns.columns), strict=True)))


class Splitter:
    """Goes through pieces of UTF-8 that each end with a whole line, and keeps count of lines and blank rows.

    It starts at the dialect's first line. Bytes that are not UTF-8 raise UnicodeDecodeError.
    """

    def __init__(self, pieces: Iterator[bytes], dialect: Dialect) -> None:
        self._pieces = pieces
        self._dialect = dialect
        self._unread: deque[bytes] = deque()  # the lines that are left of the last piece
        self._line = 1 + sum(1 for _ in itertools.islice(self._lines(), dialect.first_line - 1))
        self._blanks = 0

    def first_row(self) -> Row | None:
        while self._has_lines():
            if rows := self._next_rows(max_rows=1).rows:
                return rows[0]
        return None

    def blocks(self, width: int) -> Iterator[RowBlock | ColumnBlock]:
        """The rest of the text, in columns wherever it is a plain table of this width."""
        pieces = _cut_at_likely_row_ends(itertools.chain([b"".join(self._unread)], self._pieces), self._dialect)
        # Each piece is split as if a row started with it. If a row runs on into one, that result is passed over.
        tried = map_in_threads(lambda data: (data, _split_with_arrow(data, self._dialect, width)), pieces)
        self._pieces = (data for data, _ in tried)
        self._unread.clear()
        with closing(tried):
            for data, columns in tried:
                if columns is None:
                    self._unread.extend(data.splitlines(keepends=True))
                    while self._unread:
                        yield self._next_rows(MAX_BLOCK_ROWS)
                else:
                    yield ColumnBlock(columns, data, self._line, self._blanks)
                    self._line += _line_ends(data)
                    self._blanks = max(0, _line_ends(data[len(data.rstrip(b"\r\n")) :]) - 1)

    def _next_rows(self, max_rows: int) -> RowBlock:
        """Split the lines at hand, and as many more as their last row needs."""
        reader = self._dialect.reader(self._lines(), strict=True)
        is_lone = self._dialect.delimiter is None
        rows: list[Row] = []
        read = size = 0
        try:
            for cells in reader:
                text = "".join(cells)
                # In a lone column, `""` is how a writer tells an empty value from a blank line.
                if (text and not text.isspace()) or (is_lone and cells == [""]):
                    rows.append((self._line + read, cells, self._blanks))
                    self._blanks = 0
                    size += len(text) + 4 * len(cells)
                else:
                    self._blanks += 1
                read = reader.line_num
                if not self._unread or size >= SEGMENT_BYTES or len(rows) >= max_rows:
                    break
        except csv.Error as error:
            raise broken_quote(self._line + read, error) from None
        self._line += read
        return RowBlock(rows, size)

    def _lines(self) -> Iterator[str]:
        while self._unread or self._has_lines():
            yield self._unread.popleft().decode()

    def _has_lines(self) -> bool:
        if not self._unread:
            self._unread.extend(next(self._pieces, b"").splitlines(keepends=True))
        return bool(self._unread)


def _line_ends(data: bytes) -> int:
    return count_bytes(data, b"\r\n") - int(stringzilla.count(data, b"\r\n"))


def _cut_at_likely_row_ends(pieces: Iterable[bytes], dialect: Dialect) -> Iterator[bytes]:
    """The same text, where the lines of a row that seems unfinished are moved to the next piece."""
    moved = b""
    for piece in filter(None, pieces):
        if len(moved) + len(piece) < SEGMENT_BYTES // 2:  # so that a short body is one piece
            moved += piece
            continue
        data = moved + piece
        end = _likely_row_end(data, dialect)
        yield data[:end]
        moved = data[end:]
    if moved:
        yield moved


def _likely_row_end(data: bytes, dialect: Dialect) -> int:
    """The end of the text or, if that seems to be inside a quoted cell, of an earlier line. It is checked later."""
    if not dialect.quote or (quote := dialect.quote.encode()) not in data:
        return len(data)
    # A quote between ordinary text and a cell's end is a closing one, so there is no need to count those before it.
    mark, ends = re.escape(quote), re.escape((dialect.delimiter or "").encode()) + rb"\r\n"
    closing = re.compile(rb"[^%s%s]%s[%s]" % (mark, ends, mark, ends)).search(data, len(data) - _SEARCHED_BYTES)
    end, quotes = len(data), data.count(quote, closing.end() if closing else 0)
    for _ in range(_MAX_STEPS_BACK):
        if quotes % 2 == 0:
            return end or len(data)
        last_quote = data.rfind(quote, 0, end)
        line_start = data.rfind(b"\n", 0, last_quote) + 1
        line_start = max(line_start, data.rfind(b"\r", line_start, last_quote) + 1)
        quotes -= data.count(quote, line_start, end)
        end = line_start
    return len(data)


def _split_with_arrow(data: bytes, dialect: Dialect, width: int) -> pa.RecordBatch | None:
    """None unless the text is rows of `width` cells that are not blank, which Arrow splits just as `csv` does."""
    if len(data) < SEGMENT_BYTES // 16:  # Arrow's cost for each column would outweigh its gain
        return None
    delimiter, quote = dialect.delimiter or _RARE_BYTE, dialect.quote
    if dialect.is_spaced or not (delimiter + (quote or "")).isascii():
        return None
    # Arrow drops a leading byte-order mark, may overlook a quote behind a NUL, and has no limit on a cell.
    if data.startswith(BOM_UTF8) or b"\0" in data or len(data) > MAX_RECORD_BYTES:
        return None
    if not _is_sound(data, delimiter, quote):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if not table.num_rows:
        return None
    columns = table.combine_chunks().to_batches()[0]
    return None if _may_have_blank_row(columns) else columns


def _is_sound(data: bytes, delimiter: str, quote: str | None) -> bool:
    """Whether it is UTF-8 in which each quoted cell is closed, with nothing behind its end."""
    if quote and quote.encode() in data:  # Arrow lets both faults of a quote pass
        return bool(
            pc.match_substring_regex(as_arrow(data, pa.large_binary()), _sound_text(delimiter, quote)).true_count
        )
    try:
        check_utf8(data)
    except ValueError:
        return False
    return True


@functools.lru_cache(maxsize=16)
def _sound_text(delimiter: str, quote: str) -> str:
    ends, mark = rf"\x{ord(delimiter):02x}\r\n", rf"\x{ord(quote):02x}"

    def any_but(marks: str) -> str:
        return rf"(?:[^{marks}\x80-\xff]|{_BEYOND_ASCII})"

    quoted = f"{mark}(?:{any_but(mark)}|{mark}{mark})*{mark}"
    cell = f"(?:{quoted}|{any_but(mark + ends)}{any_but(ends)}*)?"
    return rf"\A{cell}(?:[{ends}]{cell})*\z"


def _may_have_blank_row(columns: pa.RecordBatch) -> bool:
    blank = None
    for column in columns.columns:
        is_blank = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
        blank = is_blank if blank is None else pc.and_(blank, is_blank)
        if not pc.any(blank).as_py():
            return False
    return True


def broken_quote(line: int, error: csv.Error) -> ResponseError:
    if "field limit" in str(error):
        return ResponseError(
            f"line {line} has a quote that is not closed, or a cell of over {MAX_RECORD_BYTES >> 20} MiB"
        )
    return ResponseError(
        f"the row at line {line} has a broken quote: it is never closed, or text follows its end. If quotation "
        "marks are ordinary text in this file, add 'quote': None to `format`"
    )
