"""Parses JSON records straight into columns, once earlier records have shown which fields to expect."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import NoneType

from ..common.fields import as_objects
from ..common.other_processes import OtherProcesses, ProcessFailed
from ..formats.undecoded import Undecoded
from .cells import Rows
from .json_batch import JsonBatch
from .json_layout import Layout, Learner
from .json_picker import DoesNotFit, Kind
from .staging import MAX_COLUMNS

log = logging.getLogger(__name__)

# The objects of so much text stay in the processor's cache.
_SLICE_BYTES, _FEWEST_SLICE_ROWS = 128 << 10, 32
# A smaller load is not worth a layout, and so many bytes show most fields.
_LEARNING_BYTES = 128 << 10
_MOST_BYTES_BETWEEN_TRIES = 32 << 20
_BATCH_BYTES, _BATCH_ROWS, _BATCH_CELLS = 3 << 20, 10_000, 1_000_000
# Wide records are gathered for longer, or the cost of each column of each batch would grow with their square.
_FEWEST_ROWS, _MOST_BATCH_BYTES = 500, 4 << 20
# Another process takes a twentieth of a second to start, and is slower to tell that a record does not fit.
_SETTLED_BYTES = 2 << 20
# Two batches are in other processes while Arrow has the one before, unless they are very large or wide.
_BATCHES_UNDER_WAY, _BYTES_UNDER_WAY, _COLUMNS_UNDER_WAY = 3, 7 * _BATCH_BYTES // 2, 3000

Sized = tuple[Rows, int]
"""Rows, and about how many bytes of the body they took."""


def _is_full(batch: JsonBatch) -> bool:
    if batch.count >= _BATCH_ROWS or batch.cells >= _BATCH_CELLS:
        return True
    return batch.size >= (_MOST_BATCH_BYTES if batch.count < _FEWEST_ROWS else _BATCH_BYTES)


class JsonReader:
    """Turns one table's undecoded records into batches of columns, in their order. Other records pass through.

    Records with a new field, or a new kind of value, become dicts, and the layout learns from them.
    """

    def __init__(self, learner: Learner, *, takes_digests: bool) -> None:
        self._learner, self._takes_digests = learner, takes_digests
        self._fields: Kind = NoneType
        """What has been learned: NoneType at first, and `object` for records that no layout can hold."""
        self._layout: Layout | None = None
        self._bytes_to_skip = self._bytes_to_learn = _LEARNING_BYTES
        self._failures_in_a_row = 0
        self._gathering: JsonBatch | None = None
        self._parsing: deque[JsonBatch] = deque()
        self._bytes_that_fit = 0
        # These two start with their first use, and end when the reader is freed.
        self._processes: OtherProcesses | None = OtherProcesses()
        self._other_core = ThreadPoolExecutor(1, thread_name_prefix="restingest")

    def add(self, rows: Rows, size: int) -> Iterator[Sized]:
        """Yields what is ready, which may be rows that were added earlier."""
        if rows.is_xml or not isinstance(rows.records, Undecoded):
            yield from self.drain()
            yield rows, size
            return
        step = max(_FEWEST_SLICE_ROWS, _SLICE_BYTES * len(rows) // max(1, size))
        if self._layout:
            step = min(step, _BATCH_CELLS // self._layout.size)
        for part in rows.batches(step):
            yield from self._add_slice(part, size * len(part) // len(rows))

    def drain(self) -> Iterator[Sized]:
        """Yields all rows that still wait."""
        while self._gathering or self._parsing:
            self._start_parsing()
            yield from self._finish_oldest()

    def _add_slice(self, rows: Rows, size: int) -> Iterator[Sized]:
        if self._layout:
            batch = self._gathering or self._new_batch(self._layout)
            try:
                batch.add(rows, size)
            except DoesNotFit:
                self._start_learning()
            else:
                self._gathering = batch
                self._bytes_that_fit += size
                if _is_full(batch):
                    self._failures_in_a_row = 0
                    if self._processes and not batch.processes:
                        self._processes.submit(batch.layout.picker.no_picks)  # so that one is ready when needed
                    self._start_parsing()
                while self._has_too_much_under_way():
                    yield from self._finish_oldest()
                return
        yield from self.drain()
        yield self._as_dicts(rows, size), size

    def _new_batch(self, layout: Layout) -> JsonBatch:
        processes = self._processes if self._bytes_that_fit >= _SETTLED_BYTES else None
        return JsonBatch(layout, takes_digests=self._takes_digests, processes=processes)

    def _start_parsing(self) -> None:
        if batch := self._gathering:
            self._gathering = None
            self._parsing.append(batch)
            batch.start_parsing(self._other_core)

    def _has_too_much_under_way(self) -> bool:
        if len(self._parsing) <= 1:
            return False
        return (
            len(self._parsing) > _BATCHES_UNDER_WAY
            or sum(batch.size for batch in self._parsing) > _BYTES_UNDER_WAY
            or sum(batch.layout.size for batch in self._parsing) > _COLUMNS_UNDER_WAY
        )

    def _finish_oldest(self) -> Iterator[Sized]:
        batch = self._parsing.popleft()
        try:
            rows = batch.as_columns()
        except (DoesNotFit, ProcessFailed) as error:
            if isinstance(error, ProcessFailed):
                log.info("A parsing process has failed (%s), so the task parses alone", repr(error.__cause__))
                self._processes = None
            if batch.processes:
                yield from self._add_again(batch)
                return
            self._start_learning()
            self._bytes_to_skip = 0
            rows = self._as_dicts(batch.give_up(), batch.size)
        yield rows, batch.size

    def _add_again(self, failed: JsonBatch) -> Iterator[Sized]:
        """Read it and all later batches in this process, where only the slices that do not fit become dicts."""
        batches = [failed, *self._parsing, *filter(None, [self._gathering])]
        self._parsing.clear()
        self._gathering = None
        self._bytes_that_fit = -sum(batch.size for batch in batches)
        for batch in batches:
            yield from self.add(batch.give_up(), batch.size)

    def _start_learning(self) -> None:
        self._layout, self._bytes_to_learn = None, _LEARNING_BYTES
        self._bytes_that_fit = min(0, self._bytes_that_fit)
        self._failures_in_a_row += 1
        # Records that never settle should not pay for two readings.
        # Nothing is skipped after each of the first three failures, and then twice as much each time.
        skips = 2 ** min(self._failures_in_a_row, 20) // 16
        self._bytes_to_skip = min(skips * _LEARNING_BYTES, _MOST_BYTES_BETWEEN_TRIES)

    def _as_dicts(self, rows: Rows, size: int) -> Rows:
        """Decode the records, and learn from them unless they are to be skipped. This is what makes a layout."""
        records = list(rows.records)
        if self._bytes_to_skip > 0:
            self._bytes_to_skip -= size
        elif self._fields is not object:
            self._fields = self._learner.widened(self._fields, as_objects(records))
            self._bytes_to_learn -= size
            if self._bytes_to_learn <= 0 and isinstance(self._fields, dict) and self._fields:
                self._layout = Layout(self._fields)
                if self._layout.size > 2 * MAX_COLUMNS:  # objects count here too
                    self._fields, self._layout = object, None
        return replace(rows, records=records)
