"""Counts bytes with the processor's vector instructions, several times as fast as `bytes.count`."""

import functools

import stringzilla


def count_bytes(data: bytes, wanted: bytes) -> int:
    """How many of the data's bytes are among `wanted`. Each of those becomes a 1, any other a 0, and all are added."""
    return int(stringzilla.bytesum(stringzilla.translate(data, _ones_for(wanted))))


@functools.cache
def _ones_for(wanted: bytes) -> bytes:
    return bytes(byte in wanted for byte in range(256))
