"""Arrays and objects that are too large for memory, kept in segments in a temporary file."""

import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .errors import ResponseError
from .json_values import encode, load_all_values, object_with_repeats
from .temp_files import SpillFile

# Python's objects take about ten times the bytes of their text, and several pages are in flight at once.
IN_MEMORY_BYTES = 4 << 20
SEGMENT_BYTES = 1 << 20
MAX_RECORD_BYTES = 64 << 20
_SMALL_MEMBER_BYTES = 1024
_SMALL_MEMBERS = 1000


@dataclass(frozen=True)
class Segment:
    """Where some neighbouring items of an array, or members of an object, are in the spill file."""

    offset: int
    length: int
    form: Literal["json", "lines", "pickle"]
    count: int
    size: int
    """About how many bytes of the body they took."""
    holds_spilled: bool = False
    buffers: Sequence[slice] = ()
    """Where a pickle's Arrow buffers are within the segment. They follow it, so that they need not be copied."""


@dataclass
class Spilled:
    """Stands in a tree for an array or object that is on disk. Every node above it is Spilled too."""

    is_array: bool
    segments: list[Segment] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)


def is_array(node: Any) -> bool:
    return node.is_array if isinstance(node, Spilled) else isinstance(node, list)


def is_object(node: Any) -> bool:
    return not node.is_array if isinstance(node, Spilled) else isinstance(node, dict)


class Spill:
    """Stores and loads the Spilled values of one response."""

    def __init__(self) -> None:
        self.may_hold_dates = False
        self._file = SpillFile("hold the response", ResponseError)

    def store(self, values: Sequence[Any] | dict[str, Any], size: int) -> Segment:
        """A sequence that is no list, such as records in Arrow columns, is loaded again as what it is."""
        holds_spilled = False
        if isinstance(values, list | dict):
            holds_spilled = Spilled in map(type, values.values() if isinstance(values, dict) else values)
            if not (holds_spilled or self.may_hold_dates):
                return self.store_json(encode(values), len(values), size)  # several times as fast as pickle
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(values, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        offset, [_, *places] = self._file.append_aligned([data, *map(pickle.PickleBuffer.raw, buffers)])
        return Segment(offset, self._file.size - offset, "pickle", len(values), size, holds_spilled, places)

    def store_json(self, text: bytes, count: int, size: int) -> Segment:
        return Segment(self._file.append(text), len(text), "json", count, size)

    def store_lines(self, text: bytes, count: int) -> Segment:
        """Items that are a line of JSON each, with no line end after the last."""
        return Segment(self._file.append(text), len(text), "lines", count, len(text))

    def read(self, segment: Segment) -> bytes:
        return self._file.read(segment.offset, segment.length)

    def load(self, segment: Segment) -> Any:
        if segment.form == "pickle":  # safe to load: the file has no name and one writer
            view = memoryview(self._file.view(segment.offset, segment.length))
            return pickle.loads(view, buffers=[view[place] for place in segment.buffers])
        data = self.read(segment)
        return load_all_values(data if segment.form == "json" else b"[%s]" % data.replace(b"\n", b","))

    def parts(self, node: Any) -> Iterable[Any]:
        """An array or object as lists or dicts that each fit in memory."""
        return map(self.load, node.segments) if isinstance(node, Spilled) else [node]

    def array(self, runs: Iterable[tuple[Sequence[Any], int]]) -> list[Any] | Spilled:
        """One array from runs of items, each with its size: a list while it is small."""
        held: list[tuple[Sequence[Any], int]] = []
        spilled = Spilled(is_array=True)
        total = 0
        for items, size in runs:
            held.append((items, size))
            total += size
            if total > IN_MEMORY_BYTES:
                spilled.segments += [self.store(items, size) for items, size in held if items]
                held.clear()
        return spilled if spilled.segments else [item for items, _ in held for item in items]

    def whole(self, node: Any) -> Any:
        """`node` with all that it holds, in memory."""
        if not isinstance(node, Spilled):
            return node
        if node.size > MAX_RECORD_BYTES:
            raise record_too_large("Point `records` at the rows inside it, by a path without '..' or slices")
        if node.is_array:
            return [self.whole(item) for items in self.parts(node) for item in items]
        members = [(name, self.whole(value)) for part in self.parts(node) for name, value in part.items()]
        return object_with_repeats(members)

    def outline(self, node: Any, budget: int = IN_MEMORY_BYTES) -> Any:
        """`node` in about `budget` bytes: a long array keeps its two ends, and an object its small members."""
        if not isinstance(node, Spilled) or node.size <= budget:
            return self.whole(node)
        if node.is_array:
            ends = self.load(node.segments[0])[:1]
            if len(node.segments) > 1 or node.segments[0].count > 1:
                ends.append(self.load(node.segments[-1])[-1])
            return [self.outline(item, budget // 2) for item in ends]
        kept = self._small_members(node, budget)
        share = budget // max(1, sum(isinstance(value, Spilled) for value in kept.values()))
        return {name: self.outline(value, share) for name, value in kept.items()}

    def along(self, node: Any, steps: Sequence[object]) -> Any:
        """`node` with only what a path can reach that begins with these steps, and all of that."""
        if not isinstance(node, Spilled) or not steps:
            return self.whole(node)
        step, rest = steps[0], steps[1:]
        if node.is_array and isinstance(step, int) and step in (0, -1):
            return [self.along(self.load(node.segments[step])[step], rest)]
        if not isinstance(step, str):
            return self.whole(node)
        kept = {}
        for members in () if node.is_array else self.parts(node):
            for name, value in members.items():
                if step in (name, name.rpartition(":")[2]):  # in XML, a path may leave a label out
                    kept[name] = self.along(value, rest)
                elif name.startswith(f"{step}."):  # a key with dots in it takes several steps
                    kept[name] = self.whole(value)
        return kept

    def _small_members(self, node: Spilled, budget: int) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for segment in node.segments:
            for name, value in self.load(segment).items():
                size = 0 if isinstance(value, Spilled) else len(name) + len(encode(value))
                is_small = size <= max(budget, 0) or (size <= _SMALL_MEMBER_BYTES and len(kept) < _SMALL_MEMBERS)
                if is_small or not kept:  # an empty object would read as "no rows"
                    kept[name] = value
                    budget -= size
        return kept


def record_too_large(fix: str) -> ResponseError:
    return ResponseError(f"one record or value takes more than {MAX_RECORD_BYTES >> 20} MiB. {fix}")
