"""Parents whose request was skipped while an ancestor's mark moved on. Later runs ask for them until they answer.

Each is a partition of the stream `<mark name>.pending` in the child's table. Its state has the `request` as
`Parents` writes it, the `start` of the time that it has missed, and the `tables` that lack its rows.
"""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from ..common.digests import digest
from ..common.duplicates import DuplicateFilter
from ..common.json_values import as_text, decode
from ..common.secret_names import secrets_in
from ..common.temp_files import temp_database
from ..common.wording import counted
from ..config.endpoint import Endpoint
from ..extract.parents import Parent, Parents
from ..incremental.streams import partition_name
from ..load.store import State, StateKey, Store, readable
from ..tables.staged_data import StagedData
from .base import Assignment
from .moves import PENDING_VERSION, Lines, PendingMove
from .partitions import ParentNames, PartitionStates

log = logging.getLogger(__name__)

PENDING = ".pending"


class Pending:
    """Those of one child. `tables` are its own and those below it that this run fills."""

    def __init__(self, assignment: Assignment, endpoint: Endpoint, tables: list[str]) -> None:
        self._endpoint, self._redactor, self._tables = endpoint, assignment.client.redactor, tables
        self._key = StateKey(endpoint.name, assignment.mark_name(endpoint) + PENDING)
        self._names = ParentNames(endpoint, assignment.client)
        self._changes = temp_database()
        self._changes.execute("create table changes (name text primary key, skipped text)")
        self.has_secrets = False
        """Whether a parent was skipped that cannot be stored."""

    def added_to(self, parents: Parents, store: Store, start: datetime) -> Parents:
        """`parents` and the pending ones. Those begin where they were skipped, or at `start` if that is earlier."""
        if not readable(store.states(self._key.table).get(self._key.stream), self._key, PENDING_VERSION):
            return parents
        stored, listed = PartitionStates(store, self._key), DuplicateFilter()

        def is_owed(state: State | None) -> bool:
            return state is not None and not set(self._tables).isdisjoint(state["tables"])

        def start_of(state: State) -> datetime:
            return min(start, datetime.fromisoformat(state["start"]))

        def all_parents() -> Iterator[Parent]:
            for parent, names in self._named(parents):
                owed = {name: state for name in names if (state := stored.get(name)) and is_owed(state)}
                listed.add(list(map(digest, owed)))
                yield replace(parent, start=min(map(start_of, owed.values()), default=None))
            for name, state in stored:
                if is_owed(state) and digest(name) not in listed:
                    values, columns = decode(state["request"])
                    yield Parent(values, [columns], start_of(state), is_retried=True)

        if not (count := sum(is_owed(state) for _, state in stored)):
            return parents
        log.info("%s: asking again for %s that earlier runs skipped", self._endpoint.name, counted(count, "parent"))
        return Parents(self._endpoint, all_parents())

    def note(self, parents: Parents, staged: StagedData, start: datetime) -> datetime:
        """Take in who was skipped and who has answered. Returns the start that the children of these rows need."""
        asked_again = Lines.of(
            [name, parent.start.isoformat()]
            for parent, names in self._named(each for each in parents if each.start)
            for name in names
            if parent.start
        )
        self._changes.executemany("insert or replace into changes values (?, null)", ([n] for n, _ in asked_again))
        for parent, names in self._named(parents.skipped_in(staged)):
            for name, columns in zip(names, parent.columns, strict=True):
                self._add_skipped(name, [parent.values, columns], parent.start or start)
        answered = (datetime.fromisoformat(since) for name, since in asked_again if not self._skipped(name))
        return min(start, min(answered, default=start))

    def move(self) -> PendingMove:
        changes = self._changes.execute("select name, skipped from changes")
        return PendingMove(
            self._key, self._tables, Lines.of([name, text and json.loads(text)] for name, text in changes)
        )

    def _add_skipped(self, name: str, request: list[object], start: datetime) -> None:
        endpoint, text = self._endpoint, as_text(request)
        only_sent = set(endpoint.secret_parent_values) - set(endpoint.parent_columns)
        values = [value for part in decode(text) for value in part.values()]
        if only_sent or endpoint.secret_columns or any(secrets_in(values)) or not self._redactor.may_store(text):
            self.has_secrets = True
        elif not self._skipped(name):  # in an earlier slice, which has the earlier start
            skipped = json.dumps({"request": text, "start": start.isoformat()})
            self._changes.execute("insert or replace into changes values (?, ?)", [name, skipped])

    def _skipped(self, name: str) -> bool:
        query = "select 1 from changes where name = ? and skipped is not null"
        return bool(self._changes.execute(query, [name]).fetchone())

    def _named(self, parents: Iterable[Parent]) -> Iterator[tuple[Parent, list[str]]]:
        """With no key, parents may differ in values that only a header sends, so those are part of the name."""
        assert isinstance(self._endpoint.parent, Endpoint)
        for parent, names in self._names.of_parents(parents):
            if self._endpoint.parent.key:
                yield parent, names
            else:
                yield parent, [partition_name([name, digest(parent.values).hex()]) for name in names]
