"""Digests of JSON values. Tables store them as fingerprints, so they never change."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

from .json_values import encode_sorted


def digest(value: Any) -> bytes:
    """16 bytes that stand for a JSON value, whatever the order of its keys."""
    return hashlib.sha256(encode_sorted(value)).digest()[:16]


def digests(values: Iterable[Any], spell: Callable[[Any], bytes] = encode_sorted) -> list[bytes]:
    """The `digest` of each value. With `encode` to spell them it is faster, and the order of keys counts."""
    return digests_of_texts(map(spell, values))


def digests_of_texts(texts: Iterable[bytes]) -> list[bytes]:
    """For values that are spelled already."""
    return [hashed.digest()[:16] for hashed in map(hashlib.sha256, texts)]
