"""Rows in the formats of PostgreSQL's COPY.

The server takes its binary format in two thirds of the time of CSV, and we write it on another core meanwhile. But that
format differs for each type of column, so CSV serves wherever a table's owner has chosen another type than ours.
"""

import math
import selectors
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import partial
from itertools import chain, groupby
from types import SimpleNamespace
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....common.text_arrays import cut, joined

FEWEST_BINARY_ROWS = 1000
"""With fewer, our work for each column outweighs what the server saves."""

PIECE_ROWS, PIECE_BYTES = 2 * FEWEST_BINARY_ROWS, 4 << 20
"""Either is enough for a piece. Small pieces soon give the server work."""

# The server stands idle between two COPYs. But one over 16 MB outgrows its bulk-write buffer, and waits for the disk.
_COPY_BYTES = 12 << 20
_PART_BYTES = 128 << 10
_AROUND = {"binary": (b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0), struct.pack(">h", -1)), "csv": (b"", b"")}
_NULL_LENGTH = -1
_TIME = pa.timestamp("us", tz="UTC")
_FIRST_DAY = pa.scalar(date(2000, 1, 1)).value
_FIRST_MICROSECOND = pa.scalar(datetime(2000, 1, 1, tzinfo=UTC), _TIME).value
_JSONB_VERSION = b"\1"
_PLAIN_NUMBER = r"^(?P<sign>-?)(?P<whole>\d{1,40})(?:\.(?P<fraction>\d{0,40}))?$"
_NEGATIVE = 0x4000
_GROUP = 4  # a numeric is held in base 10,000


@dataclass(frozen=True)
class Piece:
    """Some rows for a COPY, without the binary format's header and trailer."""

    format: Literal["binary", "csv"]
    data: pa.Buffer


class Copy:
    """One COPY, whose pieces may still be in the making. `target` is a table with its list of columns."""

    def __init__(self, target: str, format: str, pieces: Iterable[Piece]) -> None:
        self.statement = f"COPY {target} FROM STDIN (FORMAT {format})"
        header, trailer = _AROUND[format]
        self._data = chain([header], (piece.data for piece in pieces), [trailer])
        self.error: BaseException | None = None
        """Whoever sends it has to raise this afterwards, as the COPY then lacks rows."""

    def parts(self) -> Iterator[bytes]:
        """The data in short runs. An error only ends them, as a driver would hide it or put it in the server's log."""
        try:
            for data in self._data:
                for start in range(0, len(data), _PART_BYTES):
                    yield bytes(data[start : start + _PART_BYTES])
        except GeneratorExit:
            raise
        except BaseException as error:
            self.error = error


def copies(target: str, pieces: Iterable[Piece]) -> Iterator[Copy]:
    """Neighbouring pieces of one format share a COPY. Send each before taking the next."""
    size = 0

    def format_and_number(piece: Piece) -> tuple[str, int]:
        nonlocal size
        size += piece.data.size
        return piece.format, size // _COPY_BYTES

    return (Copy(target, format, run) for (format, _), run in groupby(pieces, format_and_number))


def send_with_psycopg2(connection: Any, copy: Copy) -> None:
    # It takes reads of any size. A `read` in Python would let a signal's error arise outside `parts`.
    file = SimpleNamespace(read=partial(next, chain(copy.parts(), [b""])))
    connection.cursor().copy_expert(copy.statement, file)


def send_with_psycopg3(connection: Any, copy: Copy) -> None:
    with connection.cursor().copy(copy.statement) as started:
        for part in copy.parts():
            started.write(part)
            _flush(connection.pgconn)


def _flush(libpq: Any) -> None:
    """Most versions of psycopg 3 would let libpq buffer all that the server is not ready for."""
    while libpq.flush():
        with selectors.DefaultSelector() as selector:
            selector.register(libpq.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            selector.select()
        libpq.consume_input()  # or a server that has notices to send would wait for us too


def as_csv(rows: pa.RecordBatch) -> Piece:
    """Arrow quotes every string and leaves a null bare, which is how COPY tells them apart."""
    # Arrow spells a time six times as fast without its zone, and the transaction's is UTC.
    columns = [each.cast(pa.timestamp("us")) if pa.types.is_timestamp(each.type) else each for each in rows.columns]
    text, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.record_batch(columns, rows.schema.names), text, options)
    return Piece("csv", text.getvalue())


def as_binary(rows: pa.RecordBatch, type_ids: Mapping[str, int]) -> Piece | None:
    """`type_ids` has the OID of each column's type. None if we cannot write some column in binary."""
    parts: list[bytes | pa.Array] = [struct.pack(">h", rows.num_columns)]
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        encode = _ENCODERS.get((type_ids[name], column.type))
        if encode is None or (values := encode(column)) is None:
            return None
        parts += [_big_endian(pc.binary_length(values).fill_null(_NULL_LENGTH)), values]
    tuples = pc.binary_join_element_wise(*parts, b"", null_handling="replace")
    return Piece("binary", tuples.buffers()[2].slice(0, tuples.total_values_length))


def _big_endian(numbers: pa.Array) -> pa.Array:
    return pc.binary_reverse(numbers.view(pa.binary(numbers.type.byte_width)).cast(pa.binary()))


def _text(texts: pa.Array) -> pa.Array:
    return texts.view(pa.binary())


def _jsonb(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(_JSONB_VERSION, _text(texts), b"")


def _boolean(flags: pa.Array) -> pa.Array:
    return _big_endian(flags.cast(pa.int8()))


def _date(dates: pa.Array) -> pa.Array:
    return _big_endian(pc.subtract(dates.view(pa.int32()), pa.scalar(_FIRST_DAY, pa.int32())))


def _timestamp(times: pa.Array) -> pa.Array:
    return _big_endian(pc.subtract(times.view(pa.int64()), _FIRST_MICROSECOND))


def _numeric(texts: pa.Array) -> pa.Array | None:
    """None if a number has an exponent, or very many digits.

    A numeric is its count of digit groups, the weight of the first, its sign, its scale, and the groups. All get the
    same count here, as the server drops the zeros at either end.
    """
    numbers = pc.extract_regex(texts.fill_null("0"), _PLAIN_NUMBER)
    if numbers.null_count:
        return None
    sign, whole, fraction = numbers.flatten()
    whole_groups, fraction_groups = _most_groups(whole), _most_groups(fraction)
    count = whole_groups + fraction_groups
    digits = pc.binary_join_element_wise(
        pc.ascii_lpad(whole, whole_groups * _GROUP, "0"), pc.ascii_rpad(fraction, fraction_groups * _GROUP, "0"), ""
    )
    groups = cut(joined(digits), _GROUP).view(pa.string()).cast(pa.int16())
    encoded = pc.binary_join_element_wise(
        struct.pack(">hh", count, whole_groups - 1),
        _big_endian(pc.if_else(pc.equal(sign, "-"), _NEGATIVE, 0).cast(pa.int16())),
        _big_endian(pc.binary_length(fraction).cast(pa.int16())),
        cut(joined(_big_endian(groups)), 2 * count),
        b"",
    )
    return pc.if_else(texts.is_valid(), encoded, None)


def _most_groups(digits: pa.Array) -> int:
    return math.ceil(int(pc.max(pc.binary_length(digits)).as_py()) / _GROUP)


# By the OID of the column's type, which is the same on every server, and the type in which the values come.
_ENCODERS: dict[tuple[int, pa.DataType], Callable[[pa.Array], pa.Array | None]] = {
    (16, pa.bool_()): _boolean,
    (20, pa.int64()): _big_endian,  # bigint
    (25, pa.string()): _text,
    (701, pa.float64()): _big_endian,  # double precision
    (1043, pa.string()): _text,  # varchar
    (1082, pa.date32()): _date,
    (1184, _TIME): _timestamp,
    (1700, pa.string()): _numeric,
    (3802, pa.string()): _jsonb,
}
