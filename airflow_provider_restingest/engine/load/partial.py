"""Makes whole rows of `partial` records, from the stored row and the load's earlier changes to it."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ..common.digests import digest
from ..common.fields import KeyPath
from ..tables.column_types import TEXT, ColumnType
from ..tables.columns import FINGERPRINT, GIVEN, GONE, VERSION, ColumnId, path_of
from .matching import OLDEST
from .rowset import IDENTITY, ArrowTypes, Batches, RowSet, Schema, identities, pick
from .table_plan import OWN_PREFIX

_COPY = "#copy:"


def completed(changes: RowSet, stored: RowSet, key: Schema) -> RowSet:
    """Each change as the row that it leaves. Those of one key stay in their order.

    `stored` has the rows that the changes start from, with the fields of `changes`.
    """
    fields = [column for column in changes.schema if column.startswith("[") and column not in key]
    values = [column for column in changes.schema if not column.startswith(("#", OWN_PREFIX))]
    schema = {**changes.schema, GONE: ColumnType("bool")}
    events = _with_key_copies(changes.select({**schema, GIVEN: TEXT}), key)
    before = stored.select({**key, **pick(changes.schema, fields)})

    def batches() -> Iterator[pa.RecordBatch]:
        for mine, theirs in events.paired(before, key, min(events.most_in_memory(), before.most_in_memory())):
            if not mine.num_rows:
                continue
            rows = _filled(mine, theirs, fields)
            rows = rows.rename_columns([name.removeprefix(_COPY) for name in rows.column_names]).select(list(schema))
            for batch in rows.to_batches():
                # The record's own fingerprint would call a row unchanged whose last change merely came again.
                digests = [digest(text).hex() for text in identities(batch.select(values)).to_pylist()]
                yield batch.set_column(list(schema).index(FINGERPRINT), FINGERPRINT, pa.array(digests, pa.string()))

    return RowSet.collect(schema, batches()).select(changes.schema)


def _filled(changes: pa.Table, stored: pa.Table, fields: list[ColumnId]) -> pa.Table:
    """The changes by key and in order, each field with the last value that was given for it."""
    if VERSION in changes.column_names:
        changes = _oldest_first(changes)
    # Sorting is stable, so each key's stored row comes before its changes.
    rows = pa.concat_tables([stored, changes], promote_options="default").sort_by(IDENTITY).combine_chunks()
    keys, numbers = rows[IDENTITY].chunk(0), pa.array(range(rows.num_rows), pa.int64())
    is_first = pa.concat_arrays([pa.array([True]), pc.not_equal(keys[1:], keys[:-1])])
    is_stored = pc.is_null(rows[GIVEN].chunk(0))
    # These have a say in every field. A tombstone has no values, so a row that comes back starts afresh.
    is_whole = pc.or_(pc.or_(is_first, is_stored), rows[GONE].chunk(0).fill_null(False))
    shapes = rows[GIVEN].chunk(0).fill_null("[]").dictionary_encode()
    given = [_Given(text) for text in shapes.dictionary.to_pylist()]
    for column in fields:
        has_value = pa.array([each.reaches(path_of(column)) for each in given], pa.bool_()).take(shapes.indices)
        sources = pc.fill_null_forward(pc.if_else(pc.or_(is_whole, has_value), numbers, None))
        rows = rows.set_column(rows.column_names.index(column), column, rows[column].take(sources))
    return rows.filter(pc.invert(is_stored))


def _oldest_first(changes: pa.Table) -> pa.Table:
    """A tombstone with no version follows the changes to its key that came before it."""
    newest: dict[str, int] = {}
    ranks = []
    for identity, version in zip(changes[IDENTITY].to_pylist(), changes[VERSION].to_pylist(), strict=True):
        so_far = newest.get(identity, OLDEST)
        ranks.append(so_far if version is None else version)
        newest[identity] = max(so_far, ranks[-1])
    return changes.take(pc.sort_indices(pa.array(ranks, pa.int64())))


class _Given:
    """The paths of a GIVEN."""

    def __init__(self, text: str) -> None:
        self._paths = set(map(tuple, json.loads(text)))
        self._objects = {path[:end] for path in self._paths for end in range(1, len(path))}

    def reaches(self, column: KeyPath) -> bool:
        """An object replaces a single value in its place, and a single value all fields of an object."""
        return column in self._objects or any(column[:end] in self._paths for end in range(1, len(column) + 1))


def _with_key_copies(rows: RowSet, key: Schema) -> RowSet:
    """`paired` gives a key only as its IDENTITY, so the values travel in columns of their own."""

    def read(types: ArrowTypes) -> Batches:
        for batch in rows.read({column.removeprefix(_COPY): kind for column, kind in types.items()}):
            yield pa.record_batch({column: batch[column.removeprefix(_COPY)] for column in types})

    return RowSet({**rows.schema, **{_COPY + column: kind for column, kind in key.items()}}, len(rows), read)
