"""Masks, which say which rows of a set to take."""

import pyarrow as pa

Mask = bytes
"""A byte for each row: 1 to take it, 0 to leave it."""


def invert(mask: Mask) -> Mask:
    return mask.translate(bytes.maketrans(b"\0\1", b"\1\0"))


def either(one: Mask, other: Mask) -> Mask:
    return (int.from_bytes(one) | int.from_bytes(other)).to_bytes(len(one))


def both(one: Mask, other: Mask) -> Mask:
    return (int.from_bytes(one) & int.from_bytes(other)).to_bytes(len(one))


def to_mask(is_true: pa.Array) -> Mask:
    """Null counts as false."""
    return to_bytes(is_true.fill_null(False))


def to_bytes(values: pa.Array) -> bytes:
    """A byte for each boolean or small number. There must be no nulls."""
    numbers = values.cast(pa.uint8())
    return bytes(numbers.buffers()[1].slice(numbers.offset, len(numbers)))


def from_mask(mask: Mask) -> pa.Array:
    return pa.Array.from_buffers(pa.uint8(), len(mask), [None, pa.py_buffer(mask)]).cast(pa.bool_())
