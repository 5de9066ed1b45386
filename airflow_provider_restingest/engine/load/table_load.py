"""What an endpoint's staged data brings to each table, described for the planner."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from ..common.digests import digest
from ..common.errors import DataError, LoadError
from ..common.times import EPOCH
from ..common.wording import suggest
from ..config.destinations import Destination, Mode
from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key, mode_of, only_adds
from ..config.placeholders import PARENT_PREFIX, fill_time
from ..incremental.open_ended import clock_filters, has_date_filter, only_grows
from ..incremental.plan import Plan
from ..incremental.strategy import Run
from ..incremental.streams import Stream
from ..tables.array_tables import index_columns
from ..tables.columns import FINGERPRINT, ColumnId, added_id, dotted_name, field_id, name_columns
from ..tables.staged_data import FETCHED_PARENTS, StagedData
from ..tables.staging import StagedTable
from ..tables.versions import version_at
from .store import LoadRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableLoad:
    """The rows that one load brings to one table."""

    table: str
    rows: StagedTable
    endpoint: Endpoint
    to: Destination
    run: Run
    plan: Plan
    sent: int
    """When its first request was sent, in microseconds since the epoch. 0 is not known."""
    parents: StagedTable
    """A row for each parent whose pages have all come, with REQUEST and SENT. An endpoint with no parent has one."""
    is_partial: bool = False
    """Rows that it lacks may still exist, as where a page or a parent was skipped."""
    may_be_empty: bool = False
    """There is a good reason if it has no rows, such as `allow_empty` or a `where` that dropped them all."""
    key: tuple[ColumnId, ...] = ()
    """With a key, the rows carry FINGERPRINT, and no key value is null. In `append`, no record comes twice."""
    parent_key: tuple[ColumnId, ...] = ()
    """The columns that say which parent a row belongs to, in an array table or a child endpoint's table."""
    array: str = ""
    """For an array table: the array's column. The endpoint's own table comes earlier in the same commit."""
    digested: tuple[ColumnId, ...] = ()
    """The columns that hold a secret's digest. Rows from earlier releases hold the secret itself there."""

    @property
    def mode(self) -> Mode | None:
        """None for one named file, which is overwritten with or without a window."""
        return mode_of(self.endpoint, self.to.effective_mode)

    @property
    def stream(self) -> Stream:
        return self.run.stream(self.endpoint)

    @cached_property
    def is_dated(self) -> bool:
        """Whether its own request holds a time or a value of the run, by which each run may ask for other rows."""
        return self.stream.is_dated and not (self.stream.fixed_dates is None and only_grows(self.endpoint))

    @property
    def began(self) -> int:
        """When the run began, and so before any of its ancestors' requests, in microseconds since the epoch."""
        return version_at(self.plan.now)

    @property
    def is_read_anew(self) -> bool:
        """Whether a full refresh has fetched these rows. It replaces the others only if `is_part_of_refresh`."""
        return self.endpoint.name in self.plan.refreshed | self.plan.reloaded

    @property
    def is_part_of_refresh(self) -> bool:
        """Whether it takes the place of stored rows for a full refresh: of all, or in `append` of one window's."""
        # A token expires unasked, and what `append` has gathered from a feed cannot be fetched again.
        is_only_catching_up = self.plan.has_expired and self.mode == "append"
        return self.is_read_anew and not is_only_catching_up and not self.cannot_reach_older_rows

    @property
    def is_refresh(self) -> bool:
        """Whether it brings all that the API has, in the place of all its writer's rows."""
        return self.endpoint.name in self.plan.refreshed and self.is_part_of_refresh

    @cached_property
    def cannot_reach_older_rows(self) -> bool:
        """Whether the table gathers rows that no later run asks for, as under `{now-7d}` or a date in Jinja."""
        if self.mode in ("overwrite", None):
            return False
        for endpoint in self.endpoint.lineage:
            stream = self.run.stream(endpoint)
            has_jinja_date = stream.fixed_dates is not None and has_date_filter(endpoint, stream.fixed_dates)
            if has_jinja_date or stream.has_dated_where or clock_filters(endpoint):
                return True
        return False

    def has_clock_moved_on(self, earlier: LoadRecord) -> bool:
        """Whether an earlier run of this load asked for other rows, because a filter such as `{now-7d}` has moved."""
        moments = [EPOCH + timedelta(microseconds=sent) for sent in (earlier.sent, self.sent)]
        return any(
            len({fill_time(expression, None, moment, endpoint.timezone) for moment in moments}) > 1
            for endpoint in self.endpoint.lineage
            for expression in clock_filters(endpoint)
        )

    @property
    def how_to_reload(self) -> str:
        """The end of an error about settings that the stored rows do not go with."""
        if self.cannot_reach_older_rows:
            return (
                "Delete the table's rows, or use another `name`. A full refresh does not do, as the endpoint asks only "
                "for the rows of the last days or of the run's date"
            )
        return """Run a full refresh: trigger the DAG with the conf {"full_refresh": true}, or pass full_refresh=True"""

    @property
    def has_listed_parents(self) -> bool:
        """Such values are no part of a stream, so two tasks of one stream may each fetch other parents."""
        return isinstance(self.endpoint.lineage[0].parent, list)

    def load_id(self, source: str) -> str:
        """What tells a second run of this load from another load."""
        return digest([source, self._known_by]).hex()

    @cached_property
    def _known_by(self) -> object:
        return self.plan.as_sent(self.endpoint) if self.endpoint.window_owner else self.run.run_id

    def record(self, source: str) -> LoadRecord:
        is_replaceable = not (only_adds(self.endpoint) or goes_by_key(self.mode))
        return LoadRecord(
            tag=self.load_id(source) if is_replaceable else uuid.uuid4().hex,
            load_id=self.load_id(source),
            source=source,
            run_id=self.run.run_id,
            window=self.plan.covered(self.endpoint),
            only_adds=not is_replaceable,
            fetched=self.rows.rows,
            has_fingerprints=self.rows.has(FINGERPRINT),
            sent=self.sent,
        )

    @property
    def is_unexpectedly_empty(self) -> bool:
        """Many APIs answer a failure with an empty list, so such a load must not take the place of stored rows."""
        return not self.rows.rows and not self.may_be_empty


def emptying_error(table: str) -> LoadError:
    return LoadError(
        f"table {table!r}: the API gave rows before and none now, so nothing was changed. If the rows are really gone "
        "from the API, set allow_empty=True on the destination"
    )


def table_loads(endpoint: Endpoint, staged: StagedData, plan: Plan, to: Destination, run: Run) -> list[TableLoad]:
    """The endpoint's own table, and then its array tables."""
    rows = staged.table(endpoint.name)
    own = TableLoad(
        table=endpoint.name,
        rows=rows,
        endpoint=endpoint,
        to=to,
        run=run,
        plan=plan,
        sent=staged.sent,
        parents=staged.table(FETCHED_PARENTS),
        key=_columns(endpoint, rows, endpoint.full_key),
        parent_key=tuple(map(added_id, [*endpoint.parent_key, *endpoint.key_constants])),
    )
    own = replace(own, is_partial=_is_partial(own, staged), may_be_empty=_may_be_empty(own, staged))
    return [own, *(_array_load(own, staged, column) for column in sorted(endpoint.child_tables))]


def _is_partial(load: TableLoad, staged: StagedData) -> bool:
    """Whether rows may exist that this load lacks. Those of a parent that answers 404 or 410 do not."""
    endpoint, counts = load.endpoint, staged.counts
    is_child = endpoint.parent is not None
    replaces_all = load.mode in ("overwrite", None) or load.is_refresh
    if counts.unchanged and replaces_all:
        fix = "Send" if load.is_refresh else "Use mode='merge', or send"
        raise LoadError(
            f"{endpoint.name}: some requests were answered with 304, so this load lacks their rows and cannot "
            f"overwrite the table. Nothing was changed. {fix} no If-Modified-Since or If-None-Match"
        )
    if load.is_refresh and counts.skipped > (counts.gone_walks if is_child else 0):
        raise LoadError(
            f"{endpoint.name}: an `errors` rule skipped a request, so a full refresh could delete rows that still "
            "exist. Nothing was changed. If such a reply means that there are none, use the action 'empty'. "
            f"Skipped was {staged.last_skip}"
        )
    broken_walks = counts.skipped - (counts.skipped_walks if is_child else 0)
    # A parent that is closed to us stays so, but one that the server could not serve just now has rows to keep.
    would_lose = replaces_all and broken_walks + counts.unavailable_walks
    would_double = load.mode == "merge" and not endpoint.key and counts.broken_parents
    if would_lose or would_double:
        raise LoadError(
            f"{endpoint.name}: an `errors` rule skipped a page, so this load cannot overwrite rows that may still "
            f"exist. Nothing was changed. Skipped was {staged.last_skip}"
        )
    if load.is_read_anew and load.cannot_reach_older_rows:
        if not load.plan.reloaded:  # or it would be said for each window
            log.info("%s: the rows that do not come again stay, as a date or {now} filters them out", endpoint.name)
        return True
    return counts.unchanged > 0 or counts.skipped > (counts.gone_walks if is_child else 0)


def _may_be_empty(load: TableLoad, staged: StagedData) -> bool:
    """Whether something explains a load with no rows: `where`, an `empty` rule, or parents that have no children."""
    if load.to.allow_empty or staged.counts.records or staged.counts.emptied:
        return True
    if load.endpoint.transform and staged.counts.received:  # like `where`, it may drop every record
        return True
    if load.endpoint.name in load.plan.reloaded:  # the refresh as a whole has been checked
        return True
    # An `append` that is run again asks for the past, which the API may have forgotten for a child too.
    return load.endpoint.parent is not None and (load.mode != "append" or load.is_refresh)


def _array_load(own: TableLoad, staged: StagedData, column: str) -> TableLoad:
    endpoint = own.endpoint
    pointers = tuple(added_id(PARENT_PREFIX + name) for name in endpoint.full_key)
    depth = sum(column.startswith(f"{other}.") for other in endpoint.child_tables)
    indexes = map(added_id, index_columns(depth))
    table = endpoint.array_table(column)
    return replace(
        own,
        table=table,
        rows=staged.table(table),
        may_be_empty=True,
        key=(*pointers, *indexes),
        parent_key=pointers,
        array=column,
        parents=StagedTable(),
    )


def _columns(endpoint: Endpoint, rows: StagedTable, names: Sequence[str]) -> tuple[ColumnId, ...]:
    if not rows.rows:
        added = {*endpoint.parent_key, *endpoint.constants, *(f.column for f in endpoint.filters if f.output)}
        return tuple(added_id(name) if name in added else field_id(tuple(name.split("."))) for name in names)
    ids = {name: column for column, name in name_columns(rows.columns).items()}
    for name in names:
        if name not in ids:
            hint = suggest(name, map(dotted_name, rows.columns))
            raise DataError(f"{endpoint.name}: the key {name!r} is not one of the table's columns. {hint}")
    return tuple(ids[name] for name in names)
