"""One table under the lock: what the planner asks of it, and applying a change."""

import logging
from collections.abc import Callable, Collection, Iterator
from datetime import datetime

import pyarrow as pa
import sqlalchemy as sa

from ...common.secret_names import DIGEST_PREFIX, secret_digest
from ...load.rowset import ArrowTypes, Batches, RowSet, Schema, pick
from ...load.store import FINGERPRINTS, HIDDEN_TYPES, TAG, Change, Filter, LoadRecord, StoredTable, Update
from ...tables.column_types import NULL, TEXT, ColumnType, widen_stored
from ...tables.columns import ColumnId
from .bookkeeping import Bookkeeping
from .definition import TableDefinition
from .rows import Rows, chooses_nothing, compared_columns
from .states import TableStates
from .values import without_nuls

log = logging.getLogger(__name__)


class SqlTable(StoredTable):
    def __init__(self, books: Bookkeeping, definition: TableDefinition) -> None:
        self._db, self._books, self._definition = books.db, books, definition
        self._id = definition.entry.id
        self._rows = Rows(books, definition)
        self._nuls = 0
        self._statements: list[sa.Executable] = []
        self._inserts_rows = False
        self.states = TableStates(books, definition)
        self.is_adopted = definition.entry.adopted
        self.holds_nul = books.db.holds_nul

    def convert(self, column: ColumnId, kind: ColumnType, converted: Callable[[pa.Array], pa.Array]) -> None:
        self._definition.convert(column, kind, converted)

    def describe(self, incoming: Schema) -> Schema:
        self._definition.check_ownership()
        return {column: stored.type for column, stored in self._definition.plan(incoming).items()}

    def scan(self, columns: Schema, where: Filter) -> RowSet:
        return self._rows.scan(columns, where)

    def count(self, where: Filter) -> int:
        if where == Filter() and self._definition.exists:
            query = sa.select(sa.func.count()).select_from(self._definition.table)
            return self._db.connection.execute(query).scalar_one()
        return super().count(where)

    def as_stored(self, rows: RowSet, json_columns: Collection[ColumnId]) -> RowSet:
        return self._rows.as_stored(rows, json_columns)

    def with_stored_keys(self, rows: RowSet, key: Collection[ColumnId]) -> RowSet:
        texts = {column: TEXT for column in key if rows.schema.get(column) == TEXT}
        if self._db.holds_nul or not texts:
            return rows
        nuls = sum(
            without_nuls(self._db, array)[1] for batch in rows.select(texts).batches() for array in batch.columns
        )
        self._nuls += nuls

        def read(types: ArrowTypes) -> Batches:
            for batch in rows.read(types):
                arrays = [without_nuls(self._db, batch[name])[0] if name in texts else batch[name] for name in types]
                yield pa.record_batch(arrays, list(types))

        return RowSet(rows.schema, len(rows), read) if nuls else rows

    def has_rows(self) -> bool:
        return self._definition.has_rows()

    def loads(
        self, sources: Collection[str], window: tuple[datetime, datetime] | None = None, tags: Collection[str] = ()
    ) -> list[LoadRecord]:
        return self._books.loads_of(self._id, sources, window, tags) if self._definition.has_valid_records else []

    def fingerprints(self, name: str, tags: Collection[str]) -> RowSet:
        found = self._books.read_lists(self._id, name, tags if self._definition.has_valid_records else ())
        return RowSet.collect(FINGERPRINTS, (pa.record_batch([digests], list(FINGERPRINTS)) for digests in found))

    def digest_secrets(self, columns: Collection[ColumnId]) -> None:
        db, definition = self._db, self._definition
        definition.find(columns)
        for secret_column in filter(definition.has, columns):
            if definition.column(secret_column).type not in (TEXT, NULL) or secret_column in definition.conversions:
                self.convert(secret_column, TEXT, _digested)
                continue
            column = definition.table.c[definition.name_of(secret_column)]
            stored = sa.select(column).where(~column.startswith(DIGEST_PREFIX)).group_by(column, db.exact(column))
            for secret in db.connection.scalars(stored).all():
                db.identify_rows(definition.name)
                update = definition.table.update().values({column: secret_digest(secret)})
                db.connection.execute(update.where(db.equal([(column, sa.literal(secret, column.type))])))

    def prepare_for(self, change: Change) -> None:
        """Change the columns, and fill the scratch tables. `apply` then needs no DDL, which might commit."""
        if not (change.load or self._definition.exists):
            return
        self._definition.check_ownership()
        needed = {column: kind for column, kind in change.schema.items() if column not in change.drops}
        needed.update({column: kind for column, kind in HIDDEN_TYPES.items() if column in change.rows.schema})
        for used in (*map(compared_columns, change.deletes), *(update.rows.schema for update in change.updates)):
            needed = {**used, **needed}
        self._definition.check_parsed(needed, [change.rows, *(update.rows for update in change.updates)])
        keys = [change.key, *(update.key for update in change.updates if update.rows)]
        if change.load and not (change.load.only_adds or change.clears):
            keys.append((TAG,))  # for when the load runs again
        # The longest first, as it may serve for the others too.
        indexes = sorted([*keys, *map(self._rows.index_for, change.deletes)], key=len, reverse=True)
        was_there = self._definition.exists
        self._definition.build(needed, indexes, change.json_columns, self._no_longer_json(change))
        self._inserts_rows = bool(change.rows)
        if was_there:
            self._prepare_statements(change)

    def _no_longer_json(self, change: Change) -> list[ColumnId]:
        """The JSON columns to which the change brings values that are not declared so."""
        stored = self._definition.entry.columns
        undeclared = [column for column in stored if stored[column].is_json and column not in change.json_columns]
        brought = [change.rows, *(update.rows for update in change.updates)]
        return [column for column in undeclared if any(_has_values(rows, column) for rows in brought)]

    def _prepare_statements(self, change: Change) -> None:
        definition, statements = self._definition, self._statements
        statements += definition.text_conversions()
        statements += [self._rows.deletion(where) for where in change.deletes if not chooses_nothing(where)]
        for update in change.updates:
            self._prepare_update(update)
        if change.rows and change.key:
            if definition.has_other_columns or self._db.notices_deletes(definition.name):
                self._prepare_upsert(change)
            elif not chooses_nothing(change.replaced):  # so each row is written once, and not to a scratch table first
                statements.append(self._rows.deletion(change.replaced))

    def apply(self, change: Change) -> None:
        definition, table = self._definition, self._definition.table
        if not definition.exists:
            return
        if change.clears:
            # Not TRUNCATE: it shows an empty table to PostgreSQL's older snapshots, and commits in MySQL.
            self._db.connection.execute(table.delete())
            self._books.forget_rows(self._id)
        for statement in self._statements:
            self._db.connection.execute(statement)
        definition.note_text_conversions()
        if self._inserts_rows:
            self._db.insert(table, self._tagged(change))
        for column in filter(definition.has, change.drops):
            dropped = table.c[definition.name_of(column)]
            self._db.connection.execute(table.update().values({dropped: sa.null()}).where(dropped.is_not(None)))
        definition.note_rows()
        self._books.forget_sources(self._id, change.forgets)
        if change.load:
            tagged = len(change.rows) + sum(len(each.rows) for each in change.updates if TAG in each.rows.schema)
            self._books.save_load(definition.entry, change.load, change.lists, tagged, self._nuls)
        if self._nuls:
            message = "Table %r: %d NUL characters, which this database cannot store, were replaced by U+FFFD"
            log.warning(message, definition.name, self._nuls)

    def finish(self, change: Change) -> None:
        """The DDL that has to wait until the rows and states of every table are in."""
        self._definition.finish(change.drops)

    def _prepare_update(self, update: Update) -> None:
        table = self._definition.table
        changed = [self._definition.name_of(column) for column in update.rows.schema if column not in update.key]
        if update.rows and changed:
            new = self._rows.scratch(update.rows, update.key)
            same_key = self._db.equal(self._rows.pairs(new, update.key))
            values = {table.c[name]: new.c[name] for name in changed}
            self._statements.append(table.update().values(values).where(same_key))

    def _prepare_upsert(self, change: Change) -> None:
        db, table = self._db, self._definition.table
        key = [self._definition.name_of(column) for column in change.key]
        new = db.scratch(sa.select(table).where(sa.false()), key, self._tagged(change))
        self._inserts_rows = False
        same_key = db.equal(self._rows.pairs(new, change.key))
        # Appends or an adoption may have left several rows with a key that is to have one.
        keys = [new.c[name] for name in key]
        groups = [*keys, *(db.exact(column) for column in keys if db.exact(column) is not column)]
        repeated = sa.select(*keys).where(same_key).group_by(*groups).having(sa.func.count() > 1).subquery()
        # An UPDATE, so that the row keeps its other columns and whatever refers to it.
        values = {column: new.c[column.name] for column in table.c if column.name not in key}
        missing = sa.select(new).where(~sa.exists().where(same_key).correlate(new))
        self._statements += [
            table.delete().where(db.matches(self._rows.pairs(repeated, change.key))),
            table.update().values(values).where(same_key),
            table.insert().from_select(table.c.keys(), missing),
        ]

    def _tagged(self, change: Change) -> Iterator[pa.RecordBatch]:
        assert change.load, "rows belong to a load"
        hidden = [column for column in HIDDEN_TYPES if column in change.rows.schema and column != TAG]
        for batch, nuls in self._rows.storable(change.rows, [*self._definition.columns, *hidden]):
            self._nuls += nuls
            yield batch.append_column(self._definition.name_of(TAG), pa.repeat(change.load.tag, batch.num_rows))


def _has_values(rows: RowSet, column: ColumnId) -> bool:
    if column not in rows.schema:
        return False
    return any(batch[0].null_count < len(batch) for batch in rows.select(pick(rows.schema, [column])).batches())


def _digested(secrets: pa.Array) -> pa.Array:
    texts = widen_stored(secrets, pa.string()).to_pylist()
    kept = [text if text is None or text.startswith(DIGEST_PREFIX) else secret_digest(text) for text in texts]
    return pa.array(kept, pa.string())
