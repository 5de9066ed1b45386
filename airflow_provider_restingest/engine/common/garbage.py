"""When memory is reclaimed: rarely by Python's cycle collector, and between steps by Arrow's allocators."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

Batch = TypeVar("Batch")

# More containers than the pages in flight hold. Those have no cycles and are freed at once, which lowers the count
# again, so it is mostly real garbage that reaches this.
_ALLOCATIONS = 100_000
_COLLECTIONS_BETWEEN_FULL_ONES = 200
_WORTH_RELEASING_BYTES = 4 << 20
_lock = threading.Lock()
_holders: list[tuple[int, ...]] = []


@contextmanager
def rare_collections() -> Iterator[None]:
    """Keeps Python's cycle collector from scanning decoded pages, which doubled the time of a load."""
    with _thresholds_of_at_least(_ALLOCATIONS, 0, 0):
        yield


@contextmanager
def rare_full_collections() -> Iterator[None]:
    """Puts off the scan of all objects that is due after imports, which takes as long as loading thousands of rows."""
    with _thresholds_of_at_least(0, 0, _COLLECTIONS_BETWEEN_FULL_ONES):
        yield


@contextmanager
def _thresholds_of_at_least(*least: int) -> Iterator[None]:
    # The setting is the process's, so the last thread to leave puts back what the first one found.
    with _lock:
        found = gc.get_threshold()
        _holders.append(found)
        if found[0]:  # or else the collector is switched off
            gc.set_threshold(*map(max, found, least))
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(*_holders.pop())


def made_with_rare_collections(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Whoever takes the batches, such as users' code, runs with its own setting."""
    while True:
        with rare_collections():
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def release_memory(bytes_of_rows: int) -> None:
    """Call after a step on so many rows. Each thread that has worked on them leaves tens of megabytes behind."""
    if bytes_of_rows > _WORTH_RELEASING_BYTES:
        release_pool()
        pa.system_memory_pool().release_unused()


def release_pool() -> None:
    """Arrow keeps freed memory for a second, in which many batches pass. Each thread has to release its own."""
    pa.default_memory_pool().release_unused()
