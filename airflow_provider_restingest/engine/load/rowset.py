"""Sets of rows that may be larger than memory, and the comparisons that the planner makes between them."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, starmap

import pyarrow as pa
import pyarrow.compute as pc

from ..tables.column_types import NULL, ColumnType, cast_exactly
from ..tables.columns import SENT, VERSION, ColumnId
from ..tables.staging import StagedTable
from .masks import Mask, from_mask, invert, to_mask

Schema = Mapping[ColumnId, ColumnType]
ArrowTypes = Mapping[ColumnId, pa.DataType]
Batches = Iterable[pa.RecordBatch]

MOST_IN_MEMORY = 50_000
_MOST_PART_BYTES = 16 << 20
_MOST_HELD_BYTES = 2**18
_COPIED_BATCH_BYTES = 1 << 20
_ARRAY_OVERHEAD_BYTES = 512
_MOST_BUCKETS = 256
_LONGEST_IDENTITY = 64
IDENTITY, POSITION = "#identity", "#position"
_NUMBERED = {IDENTITY: pa.string(), POSITION: pa.int64()}


@dataclass(frozen=True)
class RowSet:
    """Rows in a fixed order, which can be read any number of times. Methods give views, and copy no rows."""

    schema: Schema
    count: int
    read: Callable[[ArrowTypes], Batches]
    """Gives the rows as these columns, in these types. A column that the rows lack is null."""
    is_distinct: bool = False
    """Whether `distinct` gave it, which need not then be worked out again."""

    @classmethod
    def of(cls, staged: StagedTable) -> "RowSet":
        """It has no columns until some are selected."""
        return cls({}, staged.rows, staged.batches)

    @classmethod
    def collect(cls, schema: Schema, batches: Batches = ()) -> "RowSet":
        """Keep batches for later: in memory if they are small, and else in a temporary file."""
        remaining, held, size = filter(None, batches), [], 0
        for batch in remaining:
            held.append(batch)
            size += batch.get_total_buffer_size() + batch.num_columns * _ARRAY_OVERHEAD_BYTES
            if size > _MOST_HELD_BYTES:
                return cls.of(_spill(chain(held, remaining))).select(schema)
        return cls(schema, sum(map(len, held)), lambda types: (_with_types(batch, types) for batch in held))

    def __len__(self) -> int:
        return self.count

    @property
    def can_be_sought(self) -> bool:
        """Whether these keys fit in memory at once. Without other columns, several times as many do."""
        return self.count <= 5 * MOST_IN_MEMORY

    def most_in_memory(self) -> int:
        """How many of these rows fit in memory at once, where they are more than keys. It reads them all."""
        size = sum(batch.nbytes for batch in self.batches())
        return max(1, min(MOST_IN_MEMORY, _MOST_PART_BYTES * self.count // size)) if size else MOST_IN_MEMORY

    def batches(self) -> Batches:
        return self.read({column: kind.arrow for column, kind in self.schema.items()})

    def copied(self) -> "RowSet":
        """A copy in few batches. It is much quicker to read again than a view of a few columns among many."""
        return RowSet.collect(self.schema, joined_batches(self.batches(), _COPIED_BATCH_BYTES))

    def select(self, schema: Schema) -> "RowSet":
        return RowSet(schema, self.count, self.read)

    def renamed(self, schema: Schema, sources: Iterable[ColumnId]) -> "RowSet":
        """The columns `sources`, under the names and types of `schema`."""
        source_of = dict(zip(schema, sources, strict=True))

        def read(types: ArrowTypes) -> Batches:
            for batch in self.read({source_of[column]: kind for column, kind in types.items()}):
                yield batch.rename_columns(list(types))

        return RowSet(schema, self.count, read)

    def with_value(self, column: ColumnId, kind: ColumnType, value: object) -> "RowSet":
        """With this value in a column of every row."""

        def read(types: ArrowTypes) -> Batches:
            if column not in types:
                yield from self.read(types)
                return
            cell = cast_exactly(pa.array([value], kind.arrow), types[column])[0]
            others = {name: each for name, each in types.items() if name != column}
            for batch in self.read(others) if others else self.batches():
                yield batch.select(list(others)).add_column(
                    list(types).index(column), column, pa.repeat(cell, len(batch))
                )

        return RowSet({**self.schema, column: kind}, self.count, read)

    def followed_by(self, *others: "RowSet") -> "RowSet":
        parts = [self, *others]
        return RowSet(self.schema, sum(map(len, parts)), lambda types: chain(*(part.read(types) for part in parts)))

    def mask(self, test: Callable[[pa.RecordBatch], pa.Array]) -> Mask:
        """Which rows pass a test. Null does not."""
        return b"".join(to_mask(test(batch)) for batch in self.batches() if batch.num_rows)

    def where(self, mask: Mask) -> "RowSet":
        if 0 not in mask:
            return self
        if 1 not in mask:
            return RowSet.collect(self.schema)
        is_taken = from_mask(mask)

        def read(types: ArrowTypes) -> Batches:
            position = 0
            for batch in self.read(types):
                if taken := batch.filter(is_taken.slice(position, batch.num_rows)):
                    yield taken
                position += batch.num_rows

        return RowSet(self.schema, mask.count(1), read)

    def within(self, other: "RowSet") -> "RowSet":
        return self.where(self.among(other))

    def without(self, other: "RowSet") -> "RowSet":
        return self.where(invert(self.among(other)))

    def distinct(self) -> "RowSet":
        return self if self.is_distinct else replace(self.where(self.newest(self.schema)), is_distinct=True)

    def beyond(self, other: "RowSet") -> "RowSet":
        """Like `without`, but each row of `other` takes away only one equal row, the first."""
        if not self or not other:
            return self
        is_surplus = bytearray(self.count)
        for mine, theirs in self.select(other.schema).paired(other, other.schema):
            held = Counter(theirs[IDENTITY].to_pylist())
            for identity, position in zip(mine[IDENTITY].to_pylist(), mine[POSITION].to_pylist(), strict=True):
                held[identity] -= 1
                is_surplus[position] = held[identity] < 0
        return self.where(bytes(is_surplus))

    def includes(self, other: "RowSet") -> bool:
        """Whether each row of `other` is here too, at least as often."""
        return not other.beyond(self.select(other.schema))

    def among(self, other: "RowSet") -> Mask:
        """Which of these rows equal a row of `other`, in the columns that `other` has."""
        if not self or not other:
            return bytes(self.count)
        key = other.schema
        pairs: Iterable[tuple[pa.Table, pa.Table]]
        if other.can_be_sought:  # however many these rows are, they only have to pass by
            (theirs,) = _in_buckets(other, key, 1)
            pairs = ((mine, theirs) for mine in _numbered(self.select(key), key))
        else:
            pairs = self.select(key).paired(other, key)
        found = (mine[POSITION].filter(pc.is_in(mine[IDENTITY], theirs[IDENTITY])) for mine, theirs in pairs)
        return _mask_of(found, self.count)

    def looked_up(self, other: "RowSet", key: Schema, columns: Schema) -> "RowSet":
        """For each of these rows, in order, these columns of the row of `other` that has its key, or else nulls."""
        other = other.select({**columns, **key})
        most_rows = other.most_in_memory()
        per_chunk = max(most_rows, math.ceil(self.count / _MOST_BUCKETS))
        chunks = [StagedTable() for _ in range(math.ceil(self.count / per_chunk))]
        for mine, theirs in self.select(key).paired(other, key, most_rows):
            found = theirs.select(list(columns)).take(pc.index_in(mine[IDENTITY], theirs[IDENTITY]))
            _scatter(found.append_column(POSITION, mine[POSITION]), pc.divide(mine[POSITION], per_chunk), chunks)
        types = {**{column: kind.arrow for column, kind in columns.items()}, POSITION: pa.int64()}

        def in_order() -> Batches:
            while chunks:
                chunk = pa.Table.from_batches(chunks.pop(0).batches(types), pa.schema(types))
                yield from chunk.sort_by(POSITION).drop_columns(POSITION).to_batches()

        return RowSet.collect(columns, in_order())

    def sent_before(self, other: "RowSet", key: Iterable[ColumnId]) -> Mask:
        """Which of these rows have an earlier SENT than a row of `other` with the same values in `key`."""
        columns = pick(other.schema, key)
        timed = {**columns, SENT: other.schema[SENT]}

        def earlier(mine: pa.Table, theirs: pa.Table) -> pa.Array:
            times = theirs[SENT].take(pc.index_in(mine[IDENTITY], theirs[IDENTITY], skip_nulls=True))
            return mine[POSITION].filter(pc.less(mine[SENT], times))

        return _mask_of(starmap(earlier, self.select(timed).paired(other.select(timed), columns)), self.count)

    def newest(self, key: Schema) -> Mask:
        """Picks one row for each key: that with the greatest VERSION, and among equals the last. Null is oldest."""
        versions = pick(self.schema, {VERSION} & (self.schema.keys() - key.keys()))
        buckets = _in_buckets(self.select({**key, **versions}), key, 1 if self.can_be_sought else _bucket_count(self))
        order = [(column, "descending") for column in (*versions, POSITION)]
        winners = (first_of_each(bucket, order) for bucket in buckets)
        return _mask_of((each[POSITION] for each in winners), self.count)

    def paired(self, other: "RowSet", key: Schema, most_rows: int = 0) -> Iterable[tuple[pa.Table, pa.Table]]:
        """Both sets in parts that fit in memory, so that rows with the same key meet.

        In a part, each row has the IDENTITY of its key, its POSITION in its set, and its other columns.
        For sets with more columns than keys and times, give `most_rows` from `most_in_memory`.
        """
        count = max(_bucket_count(self, most_rows), _bucket_count(other, most_rows))
        return zip(_in_buckets(self, key, count), _in_buckets(other, key, count), strict=True)


def joined_batches(batches: Batches, enough_bytes: int, enough_rows: float = math.inf) -> Iterator[pa.RecordBatch]:
    """The same rows, in batches that but for the last have reached one of these sizes."""
    waiting, size, rows = [], 0, 0
    for batch in filter(None, batches):
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        rows += batch.num_rows
        if size >= enough_bytes or rows >= enough_rows:
            yield pa.concat_batches(waiting)
            waiting, size, rows = [], 0, 0
    if waiting:
        yield pa.concat_batches(waiting)


def first_of_each(part: pa.Table, order: list[tuple[ColumnId, str]]) -> pa.Table:
    """For each IDENTITY, the row that comes first in this order. Null comes last."""
    keys = pc.unique(part[IDENTITY])
    if len(keys) == part.num_rows:
        return part
    ranked = part.sort_by(order)
    return ranked.take(pc.index_in(keys, ranked[IDENTITY]))


def pick(schema: Schema, columns: Iterable[ColumnId]) -> Schema:
    return {column: schema[column] for column in columns}


def _mask_of(positions: Iterable[pa.Array], count: int) -> Mask:
    mask = bytearray(count)
    for some in positions:
        if len(some) == count:
            return b"\1" * count
        for position in some.to_pylist():
            mask[position] = 1
    return bytes(mask)


def _bucket_count(rows: RowSet, most_rows: int = 0) -> int:
    if not most_rows and rows.count <= 3 * MOST_IN_MEMORY:  # splitting takes as much memory as these keys do
        return 1
    return min(_MOST_BUCKETS, math.ceil(rows.count / (most_rows or MOST_IN_MEMORY))) or 1


def _in_buckets(rows: RowSet, key: Schema, count: int) -> Iterator[pa.Table]:
    """Split the rows by a hash of the key, so that equal rows meet in a bucket that fits in memory."""
    types = {**_NUMBERED, **{column: kind.arrow for column, kind in rows.schema.items() if column not in key}}
    if count == 1:
        yield pa.concat_tables([pa.schema(types).empty_table(), *_numbered(rows, key)])
        return
    buckets = [StagedTable() for _ in range(count)]
    for table in _numbered(rows, key):
        numbers = pa.array([hash(identity) % count for identity in table[IDENTITY].to_pylist()], pa.int64())
        _scatter(table, numbers, buckets)
    for bucket in buckets:
        yield pa.Table.from_batches(bucket.batches(types), pa.schema(types))


def _scatter(table: pa.Table, numbers: pa.Array, targets: list[StagedTable]) -> None:
    """Append each row to the target that has its number."""
    order = pc.sort_indices(numbers)
    table, start = table.take(order), 0
    for each in pc.value_counts(numbers.take(order)).to_pylist():
        _spill(table.slice(start, each["counts"]).to_batches(), targets[each["values"]])
        start += each["counts"]


def _numbered(rows: RowSet, key: Schema) -> Iterator[pa.Table]:
    """Each row's IDENTITY, POSITION and other columns, in tables as large as memory allows."""
    others = [column for column in rows.schema if column not in key]
    gathered, start, end, size = [], 0, 0, 0
    for batch in rows.select({**rows.schema, **key}).batches():
        positions = pc.cumulative_sum(pa.repeat(1, batch.num_rows), start=end - 1)  # pyarrow 19 has no `arange`
        numbered = [identities(batch.select(list(key))), positions]
        gathered.append(pa.record_batch([*numbered, *batch.select(others).columns], [*_NUMBERED, *others]))
        end += batch.num_rows
        size += gathered[-1].get_total_buffer_size()
        if end - start >= MOST_IN_MEMORY or size >= _MOST_PART_BYTES or end == rows.count:
            yield pa.Table.from_batches(gathered).combine_chunks()
            gathered, start, size = [], end, 0


def identities(batch: pa.RecordBatch) -> pa.Array:
    """A short text for each row, which only equal rows share."""
    # Adding 0 makes 0.0 of -0.0, which databases do not tell apart.
    columns = (pc.add(each, 0.0) if pa.types.is_floating(each.type) else each for each in batch.columns)
    texts = [cast_exactly(column, pa.string()) for column in columns]
    joined = texts[0]
    if len(texts) > 1:
        # The lengths tell ("a:b", "c") from ("a", "b:c"), and null from empty text.
        lengths = [pc.binary_length(text).cast(pa.string()) for text in texts]
        joined = pc.binary_join_element_wise(*lengths, *texts, ":", null_handling="replace")
    if (pc.max(pc.binary_length(joined)).as_py() or 0) > _LONGEST_IDENTITY:
        return pa.array(map(_shortened, joined.to_pylist()), pa.string())
    return joined


def _shortened(text: str | None) -> str | None:
    if text is None or len(text) <= _LONGEST_IDENTITY:
        return text
    return hashlib.sha256(text.encode()).hexdigest()


def _with_types(batch: pa.RecordBatch, types: ArrowTypes) -> pa.RecordBatch:
    """As a StagedTable would give it back."""
    held = dict(zip(batch.schema.names, batch.columns, strict=True))
    arrays = [
        cast_exactly(held[column], kind) if column in held else pa.nulls(len(batch), kind)
        for column, kind in types.items()
    ]
    return pa.RecordBatch.from_arrays(arrays, list(types))


def _spill(batches: Batches, staged: StagedTable | None = None) -> StagedTable:
    staged = staged or StagedTable()
    for batch in batches:
        staged.append({column: (batch[column], NULL) for column in batch.schema.names}, batch.num_rows)
    return staged
