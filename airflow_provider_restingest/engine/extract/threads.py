"""Runs jobs on threads, and hands what they yield to one consumer."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
Job = TypeVar("Job")

_MOST_ITEMS, _MOST_BYTES = 64, 4 << 20
_LONGEST_SLEEP_SECONDS = 0.01


@dataclass(frozen=True)
class _End:
    error: BaseException | None


class _Buffer(Generic[Item]):
    """A queue that always has room for `least` items. With `size_of`, it takes up to _MOST_ITEMS or _MOST_BYTES.

    The consumer is then woken only when the queue is full or a thread ends, and otherwise polls: to wake it for each
    small item costs more than the item does.
    """

    def __init__(self, least: int, size_of: Callable[[Item], int] | None) -> None:
        self._least, self._size_of = least, size_of
        self._items: deque[tuple[Item | _End, int]] = deque()
        self._bytes = 0
        lock = threading.Lock()
        self._has_items, self._has_room = threading.Condition(lock), threading.Condition(lock)
        self._is_closed = False

    def put(self, item: Item | _End) -> None:
        size = self._size_of(item) if self._size_of and not isinstance(item, _End) else 0
        with self._has_room:
            self._has_room.wait_for(lambda: self._is_closed or not self._is_full())
            self._items.append((item, size))
            self._bytes += size
            if self._size_of is None or isinstance(item, _End) or self._is_full():
                self._has_items.notify()

    def get(self) -> Item | _End:
        with self._has_items:
            while not self._items:
                self._has_items.wait(_LONGEST_SLEEP_SECONDS)
            item, size = self._items.popleft()
            self._bytes -= size
            self._has_room.notify()
            return item

    def close(self) -> None:
        with self._has_room:
            self._is_closed = True
            self._has_room.notify_all()

    def _is_full(self) -> bool:
        if len(self._items) < self._least:
            return False
        return self._size_of is None or len(self._items) >= _MOST_ITEMS or self._bytes >= _MOST_BYTES


def interleave(
    jobs: Iterator[Job],
    work: Callable[[Job], Generator[Item, None, None]],
    threads: int,
    size_of: Callable[[Item], int] | None = None,
) -> Generator[Item, None, None]:
    """The items of each job in their order, with `threads` jobs under way at once. The first error ends them all.

    The threads stay about an item ahead of the consumer. With `size_of`, in bytes, they may get a few megabytes ahead.
    """
    items = _Buffer(2 * threads - 1, size_of)
    taking, stopped = threading.Lock(), threading.Event()

    def run() -> None:
        try:
            while not stopped.is_set():
                with taking:
                    job = next(jobs, None)
                if job is None:
                    break
                with closing(work(job)) as produced:
                    for item in produced:
                        items.put(item)
                        if stopped.is_set():
                            return
        except BaseException as error:
            stopped.set()  # at once, as the consumer may have many items to get through before this one
            items.put(_End(error))
        else:
            items.put(_End(None))

    for _ in range(threads):
        # Daemons that are not joined: one that waits on a server must not delay the report of another's failure.
        threading.Thread(target=contextvars.copy_context().run, args=(run,), name="restingest", daemon=True).start()
    try:
        running = threads
        while running:
            item = items.get()
            if not isinstance(item, _End):
                yield item
            elif item.error:
                raise item.error
            else:
                running -= 1
    finally:
        stopped.set()
        items.close()
