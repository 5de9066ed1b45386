"""Work on all the texts of an Arrow array at once, as one run of bytes."""

import pyarrow as pa
import pyarrow.compute as pc

from .json_values import encode

_NOT_UTF8 = b"\xff"
_PLAIN_IN_JSON = bytes(set(range(32, 256)) - set(b'"\\'))


def joined(texts: pa.Array, separator: bytes = b"") -> bytes:
    """There must be no nulls."""
    as_one_list = pa.ListArray.from_arrays([0, len(texts)], texts.view(pa.binary()))
    return bytes(pc.binary_join(as_one_list, separator)[0].as_py())


def split(data: bytes, separator: bytes) -> pa.Array:
    """The parts must be valid UTF-8."""
    return pc.split_pattern(pa.array([data], pa.binary()), separator).values.view(pa.string())


def cut(data: bytes, width: int) -> pa.Array:
    """A binary array of parts that all have this many bytes."""
    return pa.Array.from_buffers(pa.binary(width), len(data) // width, [None, pa.py_buffer(data)]).cast(pa.binary())


def escaped_for_json(texts: pa.Array) -> pa.Array:
    """Each text as `encode` writes it, without the quotes around it. There must be no nulls."""
    data = joined(texts, _NOT_UTF8)
    special = data.translate(None, _PLAIN_IN_JSON)
    if not special:
        return texts
    for byte in b'\\"' + bytes(range(32)):  # the backslash first, as the others add some
        if byte in special:
            data = data.replace(bytes([byte]), encode(chr(byte))[1:-1])
    return split(data, _NOT_UTF8)
