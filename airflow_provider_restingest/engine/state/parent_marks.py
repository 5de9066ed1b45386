"""A mark for each parent of a child that has a window of its own. All that grows with the parents is on disk."""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import pyarrow as pa

from ..common.digests import digest
from ..common.errors import ConfigError
from ..common.secret_names import hide_secrets
from ..common.temp_files import temp_database
from ..config.endpoint import Endpoint
from ..extract.parents import Parents
from ..http.client import Client
from ..incremental.plan import Plan
from ..incremental.strategy import strategy_for
from ..incremental.sync_tokens import noted_tokens
from ..load.rowset import RowSet
from ..load.store import Filter, State, StoredTable
from ..tables.column_types import cast_exactly
from ..tables.columns import VERSION
from ..tables.staged_data import StagedData
from .moves import Lines
from .partitions import ParentNames, PartitionStates, as_rows

# `served` has a row for each parent row that a request serves, and `parents` one for each name, which has one mark.
_TABLES = """
create table served (request_number integer, name text, request integer, start text, identity text);
create index by_identity on served (identity);
create table parents (name text primary key, request text, start text, newest integer, is_skipped integer default 0,
    has_rows integer default 0, bookmark text default 'null') without rowid;
"""
# Parents that differ only in a secret share a name, and so a mark. It starts over when there are more or fewer.
_NAME_PARENTS = """
insert into parents (name, request, start)
select name, printf('%x-%d', sum(request), count(*)), min(start) from served group by name
"""


class ParentMarks:
    def __init__(self, endpoint: Endpoint, client: Client, parents: Parents) -> None:
        self._endpoint, self._parents, self._names = endpoint, parents, ParentNames(endpoint, client)
        self._database = temp_database()
        self._database.executescript(_TABLES)
        self._database.executemany("insert into served values (?, ?, ?, ?, ?)", self._served())
        self._database.execute(_NAME_PARENTS)
        assert endpoint.window
        self._strategy = strategy_for(endpoint.window)
        if not self._strategy.can_share_mark:
            self._refuse_shared_names()

    def with_starts(self, stored: Sequence[PartitionStates], start_of: Callable[[State | None], datetime]) -> Parents:
        """The parents, each with the start of the table and the row that are furthest behind. No `stored`, no marks."""

        def starts() -> Iterator[tuple[str, str, str]]:
            for name, request in self._database.execute("select name, request from parents"):
                states = [states.get(name) for states in stored] or [None]
                behind = min(
                    (state if state and state["request"] == request else None for state in states), key=start_of
                )
                yield start_of(behind).isoformat(), json.dumps(self._strategy.bookmark_in(behind)), name

        self._database.executemany("update parents set start = ?, bookmark = ? where name = ?", Lines.of(starts()))
        earliest = self._database.execute(  # SQLite takes `bookmark` from the row that has the minimum
            "select min(parents.start), bookmark from served join parents using (name) "
            "group by request_number order by request_number"
        )
        parents = (
            replace(parent, start=datetime.fromisoformat(start), bookmark=json.loads(bookmark))
            for parent, (start, bookmark) in zip(self._parents, earliest, strict=True)
        )
        return Parents(self._endpoint, parents)

    def starts(self) -> tuple[datetime, datetime] | None:
        """The earliest and the latest, if there are any parents."""
        first, last = self._database.execute("select min(start), max(start) from parents").fetchone()
        return (datetime.fromisoformat(first), datetime.fromisoformat(last)) if first else None

    def note(self, staged: StagedData) -> None:
        """Take in each parent's newest value or token, and which parents were skipped."""
        self._database.execute("update parents set bookmark = 'null'")
        self._database.executemany(
            "update parents set bookmark = ? where name in (select name from served where identity = ?)",
            ((json.dumps(token), identity) for identity, token in noted_tokens(staged)),
        )
        types = {**dict.fromkeys(self._names.columns, pa.string()), VERSION: pa.int64()}
        for batch in staged.table(self._endpoint.name).batches(types):
            newest = (
                pa.table(batch).group_by(list(self._names.columns), use_threads=False).aggregate([(VERSION, "max")])
            )
            texts = {column: newest[column].combine_chunks() for column in self._names.columns}
            pairs = zip(newest[f"{VERSION}_max"].to_pylist(), self._names.of_rows(texts, len(newest)), strict=True)
            self._database.executemany(
                "update parents set newest = ?1 where name = ?2 and (newest is null or newest < ?1)", pairs
            )
        for _, names in self._names.of_parents(self._parents.skipped_in(staged)):
            self._database.executemany("update parents set is_skipped = 1 where name = ?", zip(names))

    def complete(self, plan: Plan) -> Lines:
        """The parents of a MarkMove."""

        def reached(newest: int | None, token: str) -> list[Any]:
            moment, bookmark = self._strategy.reached(newest, json.loads(token))
            mark = plan.mark_at(moment)
            return [mark.isoformat() if mark else None, bookmark]

        found = self._database.execute(
            "select name, request, start, newest, bookmark from parents where not is_skipped"
        )
        return Lines.of([*known_by, *reached(newest, token)] for *known_by, newest, token in found)

    def note_stored_rows(self, table: StoredTable) -> None:
        """Find the parents that have rows in the table, for `sharing`."""
        schema = table.describe({})
        if not self._names.columns or not schema.keys() >= self._names.columns.keys():
            return
        for batch in table.scan({column: schema[column] for column in self._names.columns}, Filter()).batches():
            texts = {column: cast_exactly(batch[column], pa.string()) for column in self._names.columns}
            names = set(self._names.of_rows(texts, len(batch), are_stored=True))
            self._database.executemany("update parents set has_rows = 1 where name = ?", zip(names))

    def sharing(self, mark: State, stored: PartitionStates) -> RowSet:
        """Give the one mark that 0.1.0 kept for the table to each parent that has stored rows, and no mark yet."""
        found = self._database.execute("select name, request from parents where has_rows")
        return as_rows((name, {**mark, "request": request}) for name, request in found if not stored.get(name))

    def _refuse_shared_names(self) -> None:
        if self._database.execute("select 1 from served group by name having count(distinct identity) > 1").fetchone():
            raise ConfigError(
                f"{self._endpoint.name}: two parents have one key but different requests, and cannot share one token "
                "or number as their mark. Give the parent a `key` that tells them apart, or if they differ only in a "
                "secret, add its `_parent_` column to this endpoint's `key`"
            )

    def _served(self) -> Iterator[tuple[int, str, int, str | None, str]]:
        without_secrets = functools.partial(hide_secrets, also=self._endpoint.secret_parent_values)
        for number, (parent, names) in enumerate(self._names.of_parents(self._parents)):
            request = int.from_bytes(digest(without_secrets(parent.values))[:5])
            for name in names:
                yield number, name, request, parent.start.isoformat() if parent.start else None, parent.identity
