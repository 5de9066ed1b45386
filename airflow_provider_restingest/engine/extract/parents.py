"""The rows that drive a child endpoint's requests: read to their end, kept on disk, and staged for other tasks."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ..common.digests import digest
from ..common.duplicates import DuplicateFilter
from ..common.errors import ConfigError, DataError, LoadError
from ..common.fields import look_up
from ..common.json_values import decode, encode
from ..common.places import MISSING
from ..common.runs import batched
from ..common.temp_files import SpillFile, temp_database, temp_file_errors
from ..common.wording import suggest
from ..config.endpoint import Endpoint
from ..config.placeholders import PARENT_PREFIX
from ..config.windows import Bookmark
from ..incremental.plan import Plan
from ..incremental.strategy import Run
from ..tables.columns import GONE, added_id, name_columns
from ..tables.inference import to_chunk
from ..tables.staged_data import SKIPPED_PARENTS, StagedData
from ..tables.staging import StagedTable
from .workspace import StagingArea, Workspace

_SKIPPED = added_id("request")
_SPELLED_AS_JSON = ("bool", "int", "float", "decimal")


@dataclass(frozen=True)
class Parent:
    """One request, and the parent rows that it serves: several, if they differ only in their key."""

    values: dict[str, Any]
    columns: list[dict[str, Any]]
    """For each of those rows, the `_parent_` columns that the child's rows get."""
    start: datetime | None = None
    """Where its window begins, if not where the plan's does."""
    is_retried: bool = False
    """Whether it is asked for only because an earlier run has skipped it."""
    bookmark: Bookmark | None = field(default=None, repr=False)
    """What it goes on from, if its mark is no time. It comes with a `start`."""

    @property
    def identity(self) -> str:
        """A digest of the request's values."""
        return digest(self.values).hex()

    def note_skipped(self, staged: StagedData) -> None:
        staged.table(SKIPPED_PARENTS).append({_SKIPPED: to_chunk([self.identity])}, 1)


class Parents:
    """A child's distinct requests, each with the parent rows that it serves. They are kept in a temporary database."""

    def __init__(self, endpoint: Endpoint, parents: Iterable[Parent] = ()) -> None:
        self._endpoint = endpoint
        self._values, self._columns = endpoint.parent_values, endpoint.parent_columns
        self._hash = hashlib.sha256()
        self._database = temp_database()
        self._database.execute(
            "create table parents (request text, columns text, start text, is_retried, bookmark text, "
            "unique (request, columns))"
        )
        self.has_starts = False
        self._insert(
            (
                [each.values[name] for name in self._values],
                list(row.values()),
                each.start and each.start.isoformat(),
                each.is_retried,
                each.bookmark,
            )
            for each in parents
            for row in each.columns
        )

    def __len__(self) -> int:
        """The number of requests."""
        with temp_file_errors():
            return int(self._database.execute("select count(distinct request) from parents").fetchone()[0])

    def __iter__(self) -> Iterator[Parent]:
        names = [PARENT_PREFIX + column for column in self._columns]
        for line in self.lines():
            values, rows, *own = decode(line)
            columns = [dict(zip(names, row, strict=True)) for row in rows]
            start, is_retried = (datetime.fromisoformat(own[0]), bool(own[1])) if own else (None, False)
            yield Parent(dict(zip(self._values, values, strict=True)), columns, start, is_retried, *own[2:])

    def skipped_in(self, staged: StagedData) -> Iterator[Parent]:
        """Those of which an `errors` rule has skipped any page."""
        if noted := staged.tables.get(SKIPPED_PARENTS):
            batches = noted.batches({_SKIPPED: pa.string()})
            skipped = DuplicateFilter(list(map(bytes.fromhex, batch[0].to_pylist())) for batch in batches)
            yield from (parent for parent in self if digest(parent.values) in skipped)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def refuse_lookalikes(self) -> None:
        """`merge` would let the rows of two parents replace each other if only a column that is not stored differs."""
        endpoint = self._endpoint
        dropped = set(endpoint.secret_columns).intersection(endpoint.parent_key) - set(endpoint.secret_key)
        if not dropped:
            return
        stored, whole = DuplicateFilter(), DuplicateFilter()
        for row in (row for parent in self for row in parent.columns):
            [is_new] = whole.add([digest(row)])
            [looks_new] = stored.add([digest({name: row[name] for name in row.keys() - dropped})])
            if is_new and not looks_new:
                raise ConfigError(
                    f"{endpoint.name}: two parents differ only in a secret, which is not stored, so merge could not "
                    f"tell their rows apart. Add {min(dropped)!r} to `key`, and its digest is stored"
                )

    def lines(self) -> Iterator[bytes]:
        """A line of JSON for each request, in the order in which they first came. `add_lines` reads them."""
        query = """
            select request, group_concat(columns), min(start), min(is_retried), min(bookmark) from parents
            group by request order by min(rowid)
        """
        with temp_file_errors():
            for request, columns, start, is_retried, bookmark in self._database.execute(query):
                own = f',"{start}",{"true" if is_retried else "false"}' if start else ""
                own += f",{bookmark}" if bookmark else ""
                yield f"[{request},[{columns}]{own}]\n".encode()

    def add_lines(self, lines: Iterable[bytes]) -> None:
        self._insert((values, row, *own) for values, rows, *own in map(decode, lines) for row in rows)

    def add_rows(self, rows: Iterable[Any]) -> None:
        """Rows from a list, a query or a task. One that is no dict is known as `{parent.value}`."""
        records = (dict(row) if isinstance(row, Mapping) else {"value": row} for row in rows)
        self._insert((self._read(record, self._values), self._read(record, self._columns)) for record in records)

    def add_table(self, table: StagedTable) -> None:
        """The rows of a staged table, but for those that only say that a key is gone."""
        if all(batch[0].true_count == len(batch) for batch in table.batches({GONE: pa.bool_()})):
            return
        kinds = table.columns
        ids = {name: column for column, name in name_columns(kinds).items()}
        needed = list(dict.fromkeys([*self._values, *self._columns]))
        for name in needed:
            if name not in ids:
                raise self._lacks(name, ids)
        # As text, which spells each number as the API did.
        for whole in table.batches({**{ids[name]: pa.string() for name in needed}, GONE: pa.bool_()}):
            batch = whole.filter(pc.invert(whole[GONE].fill_null(False))).drop_columns(GONE)
            columns = [
                [text and decode(text) for text in texts] if kinds[ids[name]].kind in _SPELLED_AS_JSON else texts
                for name, texts in zip(needed, batch.to_pydict().values(), strict=True)
            ]
            self.add_rows(dict(zip(needed, row, strict=True)) for row in zip(*columns, strict=True))

    def _read(self, record: dict[str, Any], names: list[str]) -> list[Any]:
        values = [look_up(record, name) for name in names]
        if MISSING in values:
            raise self._lacks(names[values.index(MISSING)], map(str, record))
        return values

    def _lacks(self, name: str, columns: Iterable[str]) -> ConfigError:
        return ConfigError(f"{self._endpoint.name}: the parent has no column {name!r}. {suggest(name, columns)}")

    def _insert(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Each row has the request's values, the columns, and perhaps `start`, `is_retried` and `bookmark`."""

        def texts() -> Iterator[tuple[str, str, str | None, bool, str | None]]:
            for values, columns, *own in rows:
                start, is_retried, *rest = own or (None, False)
                bookmark = encode(rest[0]).decode() if rest and rest[0] is not None else None
                self.has_starts |= start is not None
                try:
                    pair = encode(values), encode(columns)
                except TypeError as error:
                    raise DataError(f"{self._endpoint.name}: a parent's value is no JSON value: {error}") from None
                self._hash.update(b"".join(pair) + (start or "").encode() + (bookmark or "").encode())
                yield pair[0].decode(), pair[1].decode(), start, is_retried, bookmark

        with temp_file_errors():
            self._database.executemany("insert or ignore into parents values (?, ?, ?, ?, ?)", texts())


class StagedParents:
    """Gathers, from a parent's rows, the values that each of its children needs, for one plan after another."""

    def __init__(self, children: Sequence[Endpoint]) -> None:
        self._children = children
        self._parents = [Parents(child) for child in children]
        self._planned = [PlannedParents() for _ in children]

    def add(self, rows: StagedTable) -> None:
        for parents in self._parents:
            parents.add_table(rows)

    def end(self, plan: Plan) -> None:
        """The rows that were added since the last call belong to this plan."""
        for parents, planned in zip(self._parents, self._planned, strict=True):
            planned.add(plan, parents)
        self._parents = [Parents(child) for child in self._children]

    def save(self, staging: StagingArea, run: Run) -> None:
        for child, planned in zip(self._children, self._planned, strict=True):
            workspace = parents_workspace(staging, run.source, run.run_id, child)
            # Each stamp names its own rows, so that a try that dies halfway cannot pair them with another's window.
            rows = planned.digest[:32]
            if workspace.read_stamp() is None:
                workspace.stamp()
            workspace.put(rows, lines_file(planned.lines()))
            scopes = [[plan.plain(), count] for plan, count in planned.counts]
            workspace.stamp(scopes=scopes, rows=rows, columns=_columns(child))


class PlannedParents:
    """The lines of several plans' parents, one plan after another."""

    def __init__(self) -> None:
        self.counts: list[tuple[Plan, int]] = []
        self.digest = ""
        self._file = SpillFile("stage parents", LoadError)

    def add(self, plan: Plan, parents: Parents) -> None:
        lines = parents.lines()
        for some in batched(lines, 1000):
            self._file.append(*some)
        self.counts.append((plan, len(parents)))
        self.digest = digest([self.digest, parents.digest]).hex()

    def lines(self) -> Iterator[bytes]:
        return iter(self._file.stream(0))


def parents_workspace(staging: StagingArea, source: str, run_id: str, child: Endpoint) -> Workspace:
    """`source` is that of the task that loads the parent."""
    return Workspace.of(staging, "parents", [source, child.name], run_id)


def read_staged_parents(workspace: Workspace, child: Endpoint) -> Iterator[tuple[Plan, Parents]] | None:
    """The parents of each of the parent task's plans, if they are still there."""
    stamp = workspace.read_stamp() or {}
    file = workspace.get(stamp["rows"]) if stamp.get("columns") == _columns(child) else None
    if file is None:
        return None

    def each_plan() -> Iterator[tuple[Plan, Parents]]:
        with file:
            for plan, count in stamp.get("scopes") or [(stamp["scope"], None)]:  # the first release had one
                parents = Parents(child)
                parents.add_lines(itertools.islice(file, count))
                yield Plan.from_plain(plan), parents

    return each_plan()


def lines_file(lines: Iterable[bytes]) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    file.writelines(lines)
    file.seek(0)
    return file


def _columns(child: Endpoint) -> list[list[str]]:
    return [child.parent_values, child.parent_columns]
