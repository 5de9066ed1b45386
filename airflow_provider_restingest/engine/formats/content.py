"""A response once it is read: its document, and its records in batches."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from ..common.places import MISSING, JsonPath
from ..config.formats import Format, Xml


@dataclass(frozen=True)
class RecordBatch:
    records: Sequence[Any]
    """JSON values, in one of the ways of columns.py. A workbook's cells may also be dates and datetimes."""
    size: int
    """About how many bytes of the body they took."""
    keys: list[Any] | None = None
    """The key or index under which each stood, for the `~` column. Only filled when asked for."""


@dataclass(frozen=True)
class Content:
    """A body that was read to its end without a fault, so that going through its records cannot fail."""

    document: Any = MISSING
    """The parsed body, for cursors and totals. In a large body, a long array keeps only its first and last item."""
    count: int = 0
    last: Any = MISSING
    batches: Callable[[], Iterator[RecordBatch]] = lambda: iter(())
    """The records in order, a few megabytes at most at a time. It may be called more than once."""
    missing: list[str] = field(default_factory=list)
    """The record paths that are not in the document."""
    header: Sequence[str] = ()
    """The column names of a table that has a header and no rows."""
    format: Format | None = None
    paths: list[str] = field(default_factory=list)
    """The record paths, with `$` spelled out where it stands for elements of an XML root."""
    counts: list[int] = field(default_factory=list)
    """How many records each path gave."""
    unpacked_bytes: int = 0
    """The size of all that came out of the body, if it is a gzip or zip file."""
    cut_texts: Set[str] = frozenset()
    """Those of its texts in which U+FFFD stands for half a surrogate pair."""
    select: Callable[[str], "Content"] = lambda path: Content()
    """The same body with the records at another path. Unlike `document`, it sees all of a large body."""
    document_along: Callable[[JsonPath], Any] | None = None
    """For a large body: a document in which this one path finds all that the body has there."""
    first_match: Callable[[JsonPath], Any] | None = None
    """For a large body: the first value at a path in all of it, or MISSING."""

    @property
    def is_xml(self) -> bool:
        return isinstance(self.format, Xml)

    def get(self, path: JsonPath) -> Any:
        """The first value at the path, or MISSING. Unlike `document`, it sees all of a large body."""
        if self.document is MISSING:
            return MISSING
        if self.first_match is None:
            return path.get(self.document, is_xml=self.is_xml)
        is_at_an_end = all(isinstance(step, str) or step in (0, -1) for step in path.steps or ())
        value = path.get(self.document, is_xml=self.is_xml) if path.is_single and is_at_an_end else MISSING
        return self.first_match(path) if value is MISSING else value

    def with_records(self, batches: Callable[[], Iterator[RecordBatch]]) -> "Content":
        """The same document with other records."""
        count, last = 0, MISSING
        for batch in batches():
            count += len(batch.records)
            last = batch.records[-1] if batch.records else last
        return replace(self, count=count, last=last, batches=batches)
