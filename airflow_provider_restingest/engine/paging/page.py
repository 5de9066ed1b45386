"""A page: a reply with its records, as paginators and checks see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, count
from typing import Any, Self

from ..common.fields import XML_TEXT, as_count, as_flag
from ..common.places import MISSING, json_path, read_place
from ..formats.columns import taken
from ..formats.content import Content, RecordBatch
from ..http.response import Response


@dataclass(frozen=True, repr=False)
class Page:
    """One response with its records, as a paginator sees it."""

    response: Response
    """The response, with `status`, `headers`, `content` and `json()`."""
    content: Content
    is_last: bool = False
    """An `errors` rule says that the walk ends with this page."""
    removed: Content = field(default_factory=Content)
    """The list at the endpoint's `deleted.records`. Its items are not among the page's records."""

    @property
    def count(self) -> int:
        """How many records came, before any `where`."""
        return self.content.count

    @property
    def is_one_object(self) -> bool:
        """Whether the only record is no item of an array, as where `records` takes the whole response for a row."""
        paths = map(json_path, self.content.paths if self.count == 1 else ())
        return any(path.is_single and isinstance(self.content.get(path), dict) for path in paths)

    def records(self) -> Iterator[Any]:
        for batch in self.content.batches():
            yield from batch.records

    def keeping(self, wanted: Sequence[bool]) -> Self:
        """A copy with only the records for which `wanted` is true."""

        def batches() -> Iterator[RecordBatch]:
            start = 0
            for batch in self.content.batches():
                part = wanted[start : start + len(batch.records)]
                start += len(part)
                keys = batch.keys and list(compress(batch.keys, part))
                yield RecordBatch(taken(batch.records, list(compress(count(), part))), batch.size, keys)

        return replace(self, content=self.content.with_records(batches))

    def read(self, place: str, default: Any = None) -> Any:
        """The value at `$.path`, `header:Name` or `last:$.path`."""
        content = self.content
        if place.startswith(("header:", "last:")):
            headers = self.response.headers
            value = read_place(place, document=MISSING, headers=headers, last=content.last, is_xml=content.is_xml)
        else:
            value = content.get(json_path(place))
        if content.is_xml and isinstance(value, dict):
            value = value.get(XML_TEXT)  # an XML element with attributes
        return default if value is MISSING else value

    def read_all(self, place: str) -> Iterator[Any]:
        """Every value at a place. One that may have several is read like `records`, so no part of a body is missed."""
        content = self.content
        if place.startswith(("header:", "last:")) or (json_path(place).is_single and not content.is_xml):
            if (value := self.read(place, MISSING)) is not MISSING:
                yield value
            return
        for value in replace(self, content=content.select(place)).records():
            yield value.get(XML_TEXT, value) if content.is_xml and isinstance(value, dict) else value

    def read_flag(self, place: str | None) -> bool | None:
        value = self.read(place, MISSING) if place else MISSING
        return None if value is MISSING else as_flag(value)

    def read_count(self, place: str | None) -> int | None:
        return as_count(self.read(place)) if place else None
