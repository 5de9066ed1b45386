"""Takes a deletion to the array tables and child tables that point to the deleted rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from ..config.endpoint import Endpoint
from ..config.modes import goes_by_key, mode_of
from ..config.placeholders import PARENT_PREFIX
from ..incremental.streams import partition_name
from ..tables.column_types import TEXT, cast_exactly
from ..tables.columns import added_id, dotted_name
from .absences import Absences
from .ledger import Descendant, Ledger
from .rowset import RowSet, Schema
from .store import HIDDEN_TYPES, PARTITION, PARTITION_STATES, Filter
from .table_load import TableLoad
from .table_plan import DELETED_AT, TIME, VALID_TO, Deletion, TablePlan


def descendants_of(load: TableLoad, ledger: Ledger, loaded: Iterable[Endpoint]) -> dict[str, Descendant]:
    """Those that the ledger has, brought up to date by the endpoints that are `loaded` now or later in this run."""
    found = dict(ledger.descendants)
    reached = {load.table} if load.endpoint.key else set()
    for endpoint in [load.endpoint, *loaded, *load.run.descendants]:
        if isinstance(endpoint.parent, Endpoint) and endpoint.parent.name in reached:
            mode, earlier = mode_of(endpoint, load.to.effective_mode), found.get(endpoint.name)
            if not goes_by_key(mode):
                found.pop(endpoint.name, None)
                continue
            reads = sorted({load.run.stream(endpoint).reads, *(earlier.reads if earlier else ())})
            marks = endpoint.on_delete == "mark"
            found[endpoint.name] = Descendant(endpoint.parent.name, endpoint.full_key, mode == "history", marks, reads)
            if endpoint.key:
                reached.add(endpoint.name)
        if endpoint.name in reached and goes_by_key(mode_of(endpoint, load.to.effective_mode)):
            found.update({table: Descendant(endpoint.name) for table in endpoint.tables[1:]})
    return found


def pointers_to(deletion: Deletion) -> Schema:
    """The columns by which a descendant's rows point to these keys."""
    return {added_id(PARENT_PREFIX + dotted_name(column)): kind for column, kind in deletion.keys.schema.items()}


def columns_for(deletions: Sequence[Deletion], descendant: Descendant) -> Schema:
    """What a descendant's table needs in order to take these deletions."""
    if descendant.is_history:
        return {VALID_TO: TIME}
    is_marked = descendant.marks or any(deletion.is_marked for deletion in deletions)
    return {DELETED_AT: TIME} if is_marked else {}


def delete_orphans(plan: TablePlan, deletion: Deletion, descendant: Descendant, absences: Absences) -> None:
    """Delete the rows of deleted parents, and leave out those that the load brings for them."""
    pointers = pointers_to(deletion)
    if not pointers.keys() <= plan.schema.keys():
        return
    parents = deletion.keys.renamed(plan.types(*pointers), deletion.keys.schema)
    plan.rows = plan.rows.without(parents)
    sources = None
    if descendant.reads:
        absences.add_deleted_parents(parents)
        sources = _sources_of(plan.ledger, descendant.reads)
    if not all(column in plan.schema or column in HIDDEN_TYPES for column in plan.key):  # it has never had rows
        return
    # A row that has come under another parent has moved.
    moved = plan.rows.select(plan.types(*plan.key)) if descendant.key and plan.rows else None
    orphans = plan.live_rows(Filter(among=parents, not_among=moved, sources=sources))
    plan.delete(orphans, marks=descendant.marks or deletion.is_marked)


def ended_partitions(deletions: Sequence[Deletion]) -> RowSet:
    """The states that a child's table keeps for these parents, to be deleted: one that comes back is a new parent."""

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in (batch for deletion in deletions for batch in deletion.keys.batches()):
            texts = [cast_exactly(column, pa.string()).to_pylist() for column in batch.columns]
            yield pa.record_batch({PARTITION: pa.array(map(partition_name, zip(*texts, strict=True)), pa.string())})

    return RowSet.collect({PARTITION: TEXT}, batches()).distinct().select(PARTITION_STATES)


def key_in(schema: Mapping[str, object], names: Sequence[str]) -> tuple[str, ...]:
    """The stored columns of a key that is known by its names. A secret one may not be stored."""
    ids = {dotted_name(column): column for column in schema}
    return tuple(ids[name] for name in names if name in ids)


def _sources_of(ledger: Ledger, reads: Sequence[str]) -> list[str] | None:
    """Another stream's rows may point to another table's keys. A table with no writers on record has only these."""
    writers = {entry.writer for entry in ledger.entries if entry.reads in reads}
    if writers == {entry.writer for entry in ledger.entries}:
        return None
    return [entry.source for entry in ledger.entries if entry.writer in writers]
