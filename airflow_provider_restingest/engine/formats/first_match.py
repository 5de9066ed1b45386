"""Reads a place in a body that is too large for memory, a piece at a time."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..common.errors import ResponseError
from ..common.places import MISSING, JsonPath, Match, PathWalker, Steps
from ..common.spill import MAX_RECORD_BYTES, Spill, Spilled, is_object
from .records import steps_of
from .xml_names import labelled_key, with_local_names

_SLICE = re.compile(r"\$\[(-?\d+)?:(-?\d+)?(?::([1-9]\d*)?)?\]")


def first_match(tree: Spilled, spill: Spill, path: JsonPath, *, is_xml: bool) -> Any:
    """What `path.get` would give for the whole body, or MISSING. A large value comes as its outline."""
    try:
        for _, value in _PlaceWalker(spill, is_xml=is_xml).walk(steps_of(path.text), tree):
            return with_local_names(spill.outline(value)) if is_xml else spill.outline(value)
    except _TooLarge:
        raise ResponseError(
            f"the path {path.text!r} needs more than {MAX_RECORD_BYTES >> 20} MiB of the reply in memory at once. "
            "Name the value by keys, one index, [*] or a filter, or ask for smaller pages"
        ) from None
    return MISSING


class _TooLarge(Exception):
    pass


class _PlaceWalker(PathWalker):
    """Gives jsonpath-ng, which cannot stream, only pieces that fit in memory."""

    def branch(self, steps: Steps, node: Any, key: Any) -> Iterable[Match]:
        if not isinstance(path := steps[0], JsonPath):
            return super().branch(steps, node, key)
        return (match for name, value in self._find(path, node) for match in self.walk(steps[1:], value, name))

    def dead_end(self, steps: Steps, node: Any) -> Iterable[Match]:
        """In XML, a path may leave a label out."""
        if not (self.is_xml and isinstance(steps[0], str) and is_object(node)):
            return ()
        key = labelled_key((str(key) for key, _ in self.children(node)), steps[0])
        return self.walk((key, *steps[1:]), node) if key else ()

    def _find(self, path: JsonPath, node: Any) -> Iterator[Match]:
        if not isinstance(node, Spilled):
            yield from path.find(with_local_names(node) if self.is_xml else node)
        elif path.text.startswith("$.."):
            yield from self.walk(steps_of("$" + path.text[2:]), node)
            for _, child in self.children(node):
                yield from self._find(path, child)
        elif path.text.startswith("$[?"):
            for segment in node.segments:
                yield from self._find(path, self._whole(Spilled(node.is_array, [segment])))
        elif node.is_array and (ends := _SLICE.fullmatch(path.text)):
            count = sum(segment.count for segment in node.segments)
            indexes = range(count)[slice(*(int(end) if end else None for end in ends.groups()))]
            yield from self._items(node, indexes)
        else:
            yield from self._find(path, self._whole(node))

    def _items(self, array: Spilled, indexes: range) -> Iterator[Match]:
        """Loads only the segments that hold some of them."""
        start = 0
        for segment in array.segments:
            if wanted := [index for index in range(start, start + segment.count) if index in indexes]:
                items = self.spill.load(segment)
                yield from ((index, items[index - start]) for index in wanted)
            start += segment.count

    def _whole(self, node: Spilled) -> Any:
        if node.size > MAX_RECORD_BYTES:
            raise _TooLarge
        return self.spill.whole(node)
