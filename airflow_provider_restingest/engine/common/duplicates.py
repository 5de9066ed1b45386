"""A filter that tells which digests came before."""

import io
import sqlite3
from collections.abc import Iterable, Sequence

from .temp_files import temp_database, temp_file_errors

_MOST_IN_MEMORY = 120_000
_MARK_BYTES = 4 << 20
# One statement for all, as each would take the GIL anew.
_INSERT_ALL = """
with recursive starts(start) as (select 1 union all select start + 16 from starts where start + 16 < length(?1))
insert or ignore into seen select substr(?1, start, 16) from starts order by 1"""


class DuplicateFilter:
    """A set of digests that moves to a temporary database as it grows, so that memory stays flat.

    Each digest that moves sets one bit of a fixed table. Most new digests find their bit clear, and need no query.
    """

    def __init__(self, earlier: Iterable[Sequence[bytes]] = ()) -> None:
        self._recent: set[bytes] = set()
        self._database: sqlite3.Connection | None = None
        self._marks = bytearray()
        for digests in earlier:
            self.add(digests)

    def __contains__(self, item: bytes) -> bool:
        with temp_file_errors():
            return item in self._recent or bool(self._stored([item]))

    def add(self, digests: Sequence[bytes]) -> list[bool]:
        """For each digest, whether this is the first time that it is added."""
        with temp_file_errors():
            known = self._stored(digests)
            is_new, distinct = [True] * len(digests), set(digests)
            if known or len(distinct) < len(digests) or not self._recent.isdisjoint(distinct):
                for index, item in enumerate(digests):
                    is_new[index] = item not in self._recent and item not in known
                    self._recent.add(item)
            self._recent |= distinct
            if len(self._recent) > _MOST_IN_MEMORY:
                self._spill()
        return is_new

    def _stored(self, digests: Sequence[bytes]) -> set[bytes]:
        known: set[bytes] = set()
        if self._database is None:
            return known
        marks = self._marks
        marked = [item for item in digests if marks[hash(item) % _MARK_BYTES] >> (item[-1] & 7) & 1]
        for start in range(0, len(marked), 500):
            some = marked[start : start + 500]
            query = f"select digest from seen where digest in ({','.join('?' * len(some))})"
            known.update(row[0] for row in self._database.execute(query, some))
        return known

    def _spill(self) -> None:
        if self._database is None:
            self._database = temp_database()
            self._database.execute("create table seen (digest blob primary key) without rowid")
            self._marks = bytearray(_MARK_BYTES)
        for item in self._recent:
            self._marks[hash(item) % _MARK_BYTES] |= 1 << (item[-1] & 7)
        joined = io.BytesIO()
        joined.writelines(self._recent)  # `bytes.join` would need 80 more bytes for each digest, which raises the peak
        self._database.execute(_INSERT_ALL, [joined.getvalue()])
        self._recent.clear()
