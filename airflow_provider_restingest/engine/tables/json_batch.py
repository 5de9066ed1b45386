"""Parses records that fit a layout twice, at the same time as later ones are fetched: with msgspec and with Arrow."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json

from ..common.byte_counts import count_bytes
from ..common.fields import KeyPath
from ..common.json_values import Number, encode, encode_lines
from ..common.other_processes import OtherProcesses
from ..formats.columns import Column, json_texts_of, numbers_of
from ..formats.undecoded import Undecoded, as_held, records_in_lines
from .cells import Rows
from .json_columns import Arrays, JsonColumns
from .json_layout import Layout
from .json_picker import DoesNotFit, Picks, Slice

DIGEST = "#digest"
"""Carried beside records whose fingerprint was taken while they were parsed."""

_IN_NUMBERS = b"0123456789.,-+eEnul"  # the bytes of a list of numbers and nulls


class JsonBatch:
    """Call `add` for each slice, then `start_parsing`, then `as_columns`.

    msgspec reads each slice as it is added, or with `processes`, all of them in one of those once parsing starts.
    """

    def __init__(self, layout: Layout, *, takes_digests: bool, processes: OtherProcesses | None) -> None:
        self.layout, self._takes_digests, self.processes = layout, takes_digests, processes
        self.size = self.count = 0
        self.cells = 0
        """No fewer than the columns will have, with those of child tables."""
        self._beside = Rows()
        """All but the records. Those are copied, so that each page's memory can take the next while it is cached."""
        self._slices: list[Slice] = []
        self._picks = layout.picker.no_picks()
        self._parsed: Future[pa.StructArray | None] = Future()

    def add(self, rows: Rows, size: int) -> None:
        """Raises DoesNotFit, and then changes nothing."""
        layout, lines = self.layout, encode_lines(as_held(rows.records))
        piece = lines, list(rows.added.values()) if self._takes_digests else []
        if not self.processes:
            layout.picker.pick(piece, self._picks, self._takes_digests)
        self._slices.append(piece)
        self._beside.extend(Rows([], rows.added, rows.carried))
        self.count += len(rows)
        self.size += size
        self.cells += len(rows) * len(layout.kinds)
        if layout.children:
            self.cells += count_bytes(lines, b"{") * (layout.size - len(layout.kinds))

    def start_parsing(self, other_core: Executor) -> None:
        picking = None
        if self.processes:
            picking = self.processes.submit(self.layout.picker.pick_all, self._slices, self._takes_digests)
        self._parsed = other_core.submit(self._parse, picking)

    def give_up(self) -> Rows:
        """Drop what has been parsed, and return the rows with their records as text."""
        # The old future's error refers to this batch. That cycle would keep the text until a rare collection.
        self._parsed = Future()
        return replace(self._beside, records=_records_in(self._slices))

    def as_columns(self) -> Rows:
        """Raises DoesNotFit, or ProcessFailed."""
        parsed, carried = self._parsed.result(), self._beside.carried
        if self._takes_digests:
            carried = {**carried, DIGEST: self._picks.digests}
        source = functools.cache(functools.partial(_records_in, self._slices))
        return replace(self._beside, records=_columns(self.layout, self._picks, parsed, source), carried=carried)

    def _parse(self, picking: Future[Picks | None] | None) -> "pa.StructArray | None":
        """Arrow is only given records that msgspec has found to have the layout's shape."""
        if picking:
            if (picks := picking.result()) is None:
                raise DoesNotFit
            self._picks = picks
        if not self.layout.arrow_fields:
            return None
        text = _joined(self._slices)
        try:
            [batch] = pyarrow.json.read_json(
                pa.BufferReader(text),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pyarrow.json.ParseOptions(
                    pa.schema(self.layout.arrow_fields), newlines_in_values=True, unexpected_field_behavior="ignore"
                ),
            ).to_batches()
            # Some versions of Arrow take half a surrogate pair. Taking digests has refused any.
            if not self._takes_digests and any(b"\\" in lines for lines, _ in self._slices):
                batch.validate(full=True)
        except pa.ArrowException:
            raise DoesNotFit from None
        return batch.to_struct_array()


def _joined(slices: list[Slice]) -> pa.Buffer:
    """In Arrow's memory, which is used again for the next batch, where Python's would go back to the system."""
    text = pa.allocate_buffer(sum(len(lines) for lines, _ in slices))
    view, position = memoryview(text).cast("B"), 0
    for lines, _ in slices:
        view[position : position + len(lines)] = lines
        position += len(lines)
    return text


def _records_in(slices: list[Slice]) -> Undecoded:
    return records_in_lines(b"".join(lines for lines, _ in slices))


def _columns(
    layout: Layout, picks: Picks, parsed: "pa.StructArray | None", source: Callable[[], Undecoded]
) -> JsonColumns:
    columns: dict[KeyPath, Column | Arrays] = {} if parsed is None else dict(_leaves(parsed, ()))
    for path, values in picks.values.items():
        if layout.kinds[path] is list and values:
            columns[path] = json_texts_of(b"\n".join(values), b"\n").view(pa.string())
        elif layout.kinds[path] is Number and values:
            if (written := b",".join(values)).translate(None, _IN_NUMBERS):
                raise DoesNotFit
            columns[path] = numbers_of(written)
        else:
            columns[path] = values
    for path, child in layout.children.items():
        lists: Any = columns.get(path)
        parsed_items = None if lists is None else lists.flatten()
        items = _columns(child, picks.items[path], parsed_items, functools.partial(_items, source, path))
        columns[path] = Arrays.of(items, picks.lengths[path])
    return JsonColumns(layout, picks.count, source, columns)


def _leaves(objects: pa.StructArray, above: KeyPath) -> Iterator[tuple[KeyPath, pa.Array]]:
    for key, array in zip(objects.type.names, objects.flatten(), strict=True):
        if pa.types.is_struct(array.type):
            yield from _leaves(array, (*above, key))
        else:
            yield (*above, key), array


def _items(source: Callable[[], Undecoded], path: KeyPath) -> Undecoded:
    """The items of the arrays at `path`, one record's after another's."""
    nodes = source().with_fields(path[:1])
    for key in path:
        nodes = [node[key] for node in nodes if node.get(key) is not None]
    return Undecoded([msgspec.Raw(encode(item)) for array in nodes for item in array])
