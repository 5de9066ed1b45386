"""Whose rows a load may replace. A writer is a stream under all its task names, or a `source` that the user has set."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..common.digests import digest
from ..common.errors import ConfigError, LoadError
from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key, only_adds
from ..incremental.strategy import SCRIPT, Run
from ..incremental.streams import Stream, code_name, mark_name
from .ledger import Entry, Ledger
from .store import Store
from .table_load import TableLoad


def find(store: Store, table: str, run: Run, endpoint: Endpoint) -> "Writer":
    """A run's writer, by the ledger as it is now. Nothing is stored."""
    return Writer(Ledger.of(store.states(table), table), run, run.stream(endpoint))


class Writer:
    """Finds a run's writer in a table's ledger, and enters the run there."""

    def __init__(self, ledger: Ledger, run: Run, stream: Stream) -> None:
        self._ledger, self._run, self._stream = ledger, run, stream
        self.ended_marks: list[str] = []
        """The names of the marks that must not be taken up again, as rows have been loaded by other settings."""
        self._earlier = next(self._same_source() if run.given_source else self._same_stream(), None)
        self.entry = self._enter()
        self.entry.conn_id = stream.conn_id

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self._ledger.entries if entry.writer == self.entry.writer]

    @property
    def sources(self) -> list[str]:
        """Those of all its loads, this task's first. A task's own name takes over what was stored without a stream."""
        return list(dict.fromkeys(entry.source for entry in [self.entry, *self.entries]))

    @property
    def rivals(self) -> list[str]:
        """The sources under which its tasks have loaded other streams, which may be edits or other accounts."""
        if self._run.given_source:
            return []
        tasks = {entry.task for entry in self.entries}
        others = (entry for entry in self._others if entry.task in tasks and not entry.given_source)
        return [entry.source for entry in others]

    @property
    def earlier_requests(self) -> list[str]:
        """Those of `rivals` that have the same connection, and so are the same account."""
        rivals = set(self.rivals)
        return [e.source for e in self._others if e.source in rivals and e.conn_id == self._stream.conn_id]

    @property
    def foreign_sources(self) -> list[str]:
        return [entry.source for entry in self._others]

    @property
    def other_accounts(self) -> list[Entry]:
        """The entries of the other writers that read over another connection."""
        return [entry for entry in self._others if entry.conn_id != self._stream.conn_id]

    @property
    def is_alone(self) -> bool:
        return not self._others

    @property
    def has_one_stream(self) -> bool:
        return all(entry.reads == self._stream.reads or entry.is_retired for entry in self.entries)

    def rival_error(self, load: TableLoad, rival: str, what: str) -> LoadError:
        return LoadError(
            f"table {load.table!r}: this task has already loaded {what} with another connection or request, so "
            f"nothing was changed. If you have edited the request, set source={self._source_to_set(rival)!r}, and the "
            "new rows go on from the old ones. If this is a second account, give it a source of its own, such as "
            "source='second-account'"
        )

    def shared_key_error(self, load: TableLoad, other: Entry) -> LoadError:
        return LoadError(
            f"table {load.table!r} has other rows with these keys, which {other.task!r} has loaded over the connection "
            f"{other.conn_id!r}, so nothing was changed. If that is another account, give each a value in `constants`, "
            "add that column to `key`, and run a full refresh of each. If the connection was renamed, set "
            f"source={self._source_to_set(other.source)!r}. If both read the same rows, set adopt=True"
        )

    def _source_to_set(self, source: str) -> str:
        """What takes over the loads of this source. A group has one for all its tasks."""
        run = self._run
        return run.group if run.group and source == run.task else source

    def is_superseded(self, load: TableLoad, now: int) -> bool:
        """Whether an overwrite or a full refresh has committed that asked for the same rows later."""
        if load.mode != "overwrite" and not load.is_refresh:
            is_tied_to_run = load.endpoint.window_owner or load.mode == "append"
            if is_tied_to_run and not only_adds(load.endpoint):
                return False
        return any(0 < load.sent < entry.replaced_at <= now for entry in self._replaced_by(load))

    def check(self, load: TableLoad) -> None:
        """Refuse a load that would double or destroy what the table holds."""
        table, ledger = f"table {load.table!r}", self._ledger
        if load.mode == "overwrite" and not load.to.adopt and (other := self._stranger()):
            raise LoadError(
                f"{table} holds rows that {other.task!r} has loaded with another connection or request, and "
                "mode='overwrite' would delete them. Use another `name` or `prefix`, or set adopt=True to replace them"
            )
        if load.is_part_of_refresh:
            return
        if ledger.history_at and load.mode != "history":
            raise ConfigError(
                f"{table} keeps history, which mode={load.mode!r} would spoil. Set mode='history', or use another "
                f"`name` or `prefix`. Or give up its history. {load.how_to_reload}"
            )
        key = sorted(load.endpoint.full_key)
        for earlier in (self.entry.key, ledger.key):
            if goes_by_key(load.mode) and earlier and earlier != key:
                raise changed_key_error(load, f"was merged by the key {earlier}")
        is_reshaped = self.entry.columns not in ("", _columns_digest(load.endpoint))
        if is_reshaped and load.mode == "append" and only_adds(load.endpoint):
            raise ConfigError(
                f"{table}: `columns`, `exclude` or `transform` has changed, so each row would be appended again. "
                + load.how_to_reload
            )

    def note(self, load: TableLoad) -> None:
        """Record how this load leaves the writer's rows."""
        ledger = self._ledger
        ledger.key = sorted(load.endpoint.full_key) if goes_by_key(load.mode) else []
        for entry in self._replaced_by(load):
            entry.key, entry.columns = ledger.key, _columns_digest(load.endpoint)
            if load.mode == "overwrite" or load.is_refresh:
                entry.replaced_at = load.sent
                if entry.reads != self._stream.reads:
                    self._retire(entry)

    def _replaced_by(self, load: TableLoad) -> list[Entry]:
        """The entries whose rows the load stands for."""
        if load.has_listed_parents:
            return [entry for entry in self.entries if entry.source == self.entry.source]
        return self.entries

    @property
    def _others(self) -> list[Entry]:
        return [entry for entry in self._ledger.entries if entry.writer != self.entry.writer]

    def _stranger(self) -> Entry | None:
        """An entry of a writer that has neither this task nor this stream."""
        known = {entry.writer for entry in self._others if entry.task == self._run.task or self._is_this_stream(entry)}
        return next((entry for entry in self._others if entry.writer not in known), None)

    def _is_this_stream(self, entry: Entry) -> bool:
        return (entry.reads, entry.keeps) == (self._stream.reads, self._stream.keeps)

    def _is_unnamed_twin(self, entry: Entry, named: Entry) -> bool:
        """Whether `entry` is this request from before it had a `source`, which now names the task's earlier request."""
        return not entry.given_source and not named.given_source and self._is_this_stream(entry)

    def _likeliest_first(self, entries: Iterable[Entry]) -> list[Entry]:
        task, reads = self._run.task, self._stream.reads
        return sorted(entries, key=lambda e: (e.is_retired, e.reads != reads, e.task != task))

    def _same_source(self) -> Iterator[Entry]:
        """The entries whose writer a run with a `source` may go on as, the best first."""
        run, entries = self._run, self._likeliest_first(self._ledger.entries)
        yield from (entry for entry in entries if entry.source == run.given_source)
        unnamed = [entry for entry in entries if not entry.given_source]
        # A group's source names all its tasks.
        yield from (entry for entry in unnamed if entry.source.startswith(f"{run.given_source}."))
        # A task that is given a source goes on with its rows. Calls from a script may be for any number of sources.
        if run.task != SCRIPT:
            yield from (e for e in unnamed if e.task == run.task and self._is_this_stream(e) and not e.is_retired)

    def _same_stream(self) -> Iterator[Entry]:
        """The same for a run without one: this stream under any task, or this task with another `where` or so."""
        task, reads = self._run.task, self._stream.reads
        entries = self._likeliest_first(e for e in self._ledger.entries if e.reads == reads and not e.is_retired)
        yield from (entry for entry in entries if self._is_this_stream(entry) and not entry.given_source)
        yield from (entry for entry in entries if entry.task == task and not (entry.given_source and task == SCRIPT))

    def _enter(self) -> Entry:
        """Put this run's entry into the ledger, and retire the entries of its writer that had other settings."""
        ledger, run, stream, earlier = self._ledger, self._run, self._stream, self._earlier
        if earlier is None:
            return self._enter_new_writer()
        if run.given_source:  # an edited request has been a writer of its own until the user said what it is
            edited = {e.writer for e in ledger.entries if e.task == run.task and self._is_unnamed_twin(e, earlier)}
            for entry in ledger.entries:
                entry.writer = earlier.writer if entry.writer in edited else entry.writer
        entries = [entry for entry in ledger.entries if entry.writer == earlier.writer]
        own = [entry for entry in entries if entry.task == run.task and entry.given_source == run.given_source]
        source = own[0].source if own else self._free_source()
        new = Entry(earlier.writer, run.task, source, stream.reads, stream.keeps, run.given_source)
        new = replace(new, key=earlier.key, columns=earlier.columns, replaced_at=earlier.replaced_at)
        for entry in entries:
            if entry.reads != stream.reads or entry.is_retired:
                continue
            is_renamed = entry.task == run.task and entry.given_source != run.given_source and run.task != SCRIPT
            has_changed = entry.keeps != stream.keeps and (entry in own or not run.given_source)
            if is_renamed or has_changed:
                self._retire(entry)
        ledger.entries = [entry for entry in ledger.entries if not (entry in own and entry.reads == stream.reads)]
        ledger.entries.append(new)
        ledger.entries.sort(key=lambda entry: (entry.writer, entry.task, entry.reads))
        return new

    def _enter_new_writer(self) -> Entry:
        ledger, run, stream = self._ledger, self._run, self._stream
        number = 1 + max((entry.writer for entry in ledger.entries), default=0)
        # Two tasks were one stream until the other one changed, so this one leaves with its own loads.
        for entry in ledger.entries:
            is_own = (entry.task, entry.given_source) == (run.task, run.given_source)
            if is_own and entry.is_retired and self._is_this_stream(entry):
                entry.writer, entry.is_retired = number, False
                return entry
        new = Entry(number, run.task, self._free_source(), stream.reads, stream.keeps, run.given_source)
        ledger.entries.append(new)
        return new

    def _free_source(self) -> str:
        """What to store a new entry's loads under. A task's second stream needs more than the task's name."""
        run, stream = self._run, self._stream
        if run.given_source or all(entry.source != run.task for entry in self._ledger.entries):
            return run.source
        return f"{run.task}#{digest([stream.reads, stream.keeps]).hex()[:8]}"

    def _retire(self, entry: Entry) -> None:
        entry.is_retired = True
        self.ended_marks.append(mark_name(Stream(entry.reads, entry.keeps), entry.given_source))


def changed_key_error(load: TableLoad, why: str) -> ConfigError:
    return ConfigError(
        f"table {load.table!r} {why}, and the key is now {sorted(load.endpoint.full_key)}, so rows could be doubled "
        f"or lost. {load.how_to_reload}"
    )


def _columns_digest(endpoint: Endpoint) -> str:
    columns = sorted(endpoint.columns) if isinstance(endpoint.columns, list) else endpoint.columns
    if endpoint.exclude or endpoint.transform:
        return digest([columns, sorted(endpoint.exclude), endpoint.transform and code_name(endpoint.transform)]).hex()
    return digest(columns).hex()
