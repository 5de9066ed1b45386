"""A table's columns over its life: types that are declared later, drift, and columns that are no longer selected."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa

from ..common.errors import DataError, errors_at
from ..common.fields import is_within, with_prefixes
from ..common.json_values import Number
from ..config.declared_types import DeclaredType
from ..config.endpoint import Endpoint
from ..config.exclusion import Exclusion
from ..config.modes import goes_by_key
from ..config.placeholders import PARENT_PREFIX
from ..tables.column_types import NULL, TEXT, ColumnType, cast_exactly, widen_stored
from ..tables.columns import ColumnId, dotted_name
from ..tables.conversion import convert
from ..tables.staging import Chunk, StagedTable
from .ledger import Layout, Ledger
from .masks import invert
from .rowset import RowSet, Schema
from .store import Filter, StoredTable
from .table_load import TableLoad
from .table_plan import OWN_PREFIX
from .writers import Writer

_MOST_NAMED = 20
_FRACTIONS = ("float", "decimal")
_SHAPING = ("columns", "exclude", "explode", "keep_json", "child_tables")

Conversions = dict[ColumnId, tuple[ColumnType, Callable[[pa.Array], pa.Array]]]
"""The new type of some columns, and what takes their stored values to it."""


class Columns:
    """One table's columns, as a load finds them."""

    def __init__(self, table: StoredTable, load: TableLoad, writer: Writer, ledger: Ledger) -> None:
        self._table, self._load, self._endpoint, self._ledger = table, load, load.endpoint, ledger
        self._writer = writer.entry.writer
        self._earlier = ledger.layout_of(self._writer)
        shaped = {setting: sorted(names) for setting in _SHAPING if (names := getattr(load.endpoint, setting))}
        self._layout = Layout(_declared_types(load.endpoint, load.array), shaped)
        # Tasks of one stream may each have a list of parents, and then a refresh replaces only its own.
        shares_parents = load.has_listed_parents and len(writer.sources) > 1
        is_alone = load.mode == "overwrite" or (writer.is_alone and not table.is_adopted)
        self._owns_all_rows = is_alone and not shares_parents

    def prepare_for(self, incoming: Schema) -> list[ColumnId]:
        """Call it before the table is described for the load. Returns the columns to drop."""
        load = self._load
        with errors_at(f"table {load.table!r}"):
            respelled = self._respelled_keys(incoming)
            self._convert()
            self._refuse_turning_to_text(respelled, incoming)
            if load.endpoint.on_drift == "fail" and not load.is_read_anew:
                self._refuse_drift(incoming)
        self._ledger.set_layout(self._writer, self._layout)
        if load.is_read_anew and self._owns_all_rows and not self._table.is_adopted:
            return self._unselected(incoming)
        return []

    def declared_as_json(self, incoming: Schema) -> list[ColumnId]:
        """But not the key or added columns, whose values are compared as text."""
        names = {name for name, text in self._layout.types.items() if DeclaredType.parse(text).kind == "json"}
        fields = (column for column in incoming if names and column.startswith("[") and column not in self._load.key)
        return [column for column in fields if self._name(column) in names]

    def _convert(self) -> None:
        """Give stored columns the types that are newly declared. If no stored row stays, no value is an obstacle."""
        load = self._load
        marks = load.mode == "merge" and any(each.on_delete == "mark" for each in load.endpoint.lineage)
        keeps_old_rows = load.mode == "history" or marks or not (load.mode == "overwrite" or load.is_part_of_refresh)
        replaces_rows = self._owns_all_rows and not keeps_old_rows
        table, earlier = self._table, self._earlier
        conversions: Conversions = {}
        is_as_before = earlier and earlier.types == self._layout.types and not load.is_part_of_refresh
        if is_as_before or not self._layout.types:
            return
        for column, stored in table.describe({}).items():
            name = self._name(column)
            text = self._layout.types.get(name)
            if text is None or stored == NULL:
                continue
            # An adopted column has the type that its owner chose, until a declaration changes.
            is_new = text != earlier.types.get(name) if earlier else not table.is_adopted
            if is_new or load.is_part_of_refresh:
                converter = _Converter(DeclaredType.parse(text), name, stored, replaces_rows, self._may_be_json(name))
                if kind := converter.new_type(table, column):
                    conversions[column] = replace(kind, xml_shapes=stored.xml_shapes), converter.values
        # A refresh ends with one row for each key, whatever was stored.
        if goes_by_key(load.mode) and not (load.array or load.is_refresh) and conversions.keys() & load.key:
            self._refuse_equal_keys(conversions)
        for column, (kind, converted) in conversions.items():
            table.convert(column, kind, converted)

    def _refuse_equal_keys(self, conversions: Conversions) -> None:
        """Keys such as "01" and "1" are one key as numbers, which would then have two rows."""
        stored = self._table.describe({})
        old = {column: stored[column] for column in self._load.key if column in stored}
        new = old | {column: conversions[column][0] for column in old if column in conversions}
        keys = self._table.scan(old, Filter()).distinct()

        def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch(
                {name: conversions[name][1](batch[name]) if name in conversions else batch[name] for name in old}
            )

        is_repeat = invert(RowSet.collect(new, map(converted, keys.batches())).newest(new))
        if repeats := keys.where(is_repeat):
            values = next(iter(repeats.batches())).to_pylist()[0]
            named = ", ".join(f"{self._name(column)}={value!r}" for column, value in values.items())
            raise DataError(
                f"with the declared `types`, the stored key {named} would equal another, so nothing was changed. If "
                f"they are different rows, leave the key's type as it is. If not, keep one. " + self._load.how_to_reload
            )

    def _respelled_keys(self, incoming: Schema) -> list[ColumnId]:
        """The key's stored columns of numbers that have lost the API's spelling, such as 1.50. It notes this load's."""
        load, ledger = self._load, self._ledger
        if not goes_by_key(load.mode) or load.array:
            return []
        earlier = [] if load.is_refresh else ledger.respelled_keys
        numbers = [column for column in load.key if incoming.get(column, NULL).kind in _FRACTIONS]
        noted = [column for column in numbers if _is_respelled(load.rows, column, incoming[column])]
        ledger.respelled_keys = sorted({*earlier, *noted})
        stored = self._table.describe({}) if earlier else {}
        return [column for column in earlier if column in load.key and stored.get(column, NULL).kind in _FRACTIONS]

    def _refuse_turning_to_text(self, respelled: list[ColumnId], incoming: Schema) -> None:
        for column in respelled:
            if self._table.describe(incoming).get(column) == TEXT:
                raise DataError(
                    f"the key {self._name(column)!r} would become text, in which a stored number such as 1.5 no longer "
                    f"matches the API's 1.50, so nothing was changed. {self._load.how_to_reload}"
                )

    def _refuse_drift(self, incoming: Schema) -> None:
        known = self._table.describe({})
        if all(kind == NULL for column, kind in known.items() if not column.startswith("+")):
            return  # no record has been loaded yet
        # An adopted table may have columns that no load has brought yet.
        before, after = self._table.describe(dict.fromkeys(incoming, NULL)), self._table.describe(incoming)
        changes = []
        for column in incoming:
            if column in self._load.digested or self._is_asked_for(column):
                continue
            name, old, new = self._name(column), before.get(column, NULL), after.get(column, NULL)
            if old != NULL and old.kind != new.kind:
                changes.append(f"{name!r} would go from {old.kind} to {new.kind}")
            elif old == NULL and column not in known and _is_new_field(column, new, known):
                changes.append(f"{name!r} is a new column")
        if changes:
            more = f", and {len(changes) - _MOST_NAMED} more" if len(changes) > _MOST_NAMED else ""
            raise DataError(
                f"on_drift='fail', and {', '.join(changes[:_MOST_NAMED])}{more}. Nothing was changed. To accept "
                "that, declare the column in `types`, or run once with on_drift='allow'. To leave it out, use `columns`"
            )

    def _unselected(self, incoming: Schema) -> list[ColumnId]:
        """The stored fields that `columns` or `exclude` leaves out."""
        selected, exclusion = self._endpoint.columns, Exclusion(self._endpoint.exclude)
        fields = (column for column in self._table.describe({}) if column.startswith("[") and column not in incoming)
        names = {column: self._name(column) for column in fields}
        return [
            column
            for column, name in names.items()
            if (selected and not is_within(name, selected)) or exclusion.matches(name)
        ]

    def _name(self, column: ColumnId) -> str:
        """As the endpoint's settings know it."""
        is_in_array = self._load.array and not column.startswith("+")
        return f"{self._load.array}.{dotted_name(column)}" if is_in_array else dotted_name(column)

    def _may_be_json(self, name: str) -> bool:
        """Whether an earlier load may have declared it so."""
        layouts = self._ledger.layouts.values()
        declared = (DeclaredType.parse(each.types[name]).kind for each in layouts if name in each.types)
        return not layouts or "json" in declared

    def _is_asked_for(self, column: ColumnId) -> bool:
        """Whether the endpoint's settings give the column its type, or have changed what it is made from."""
        name = self._name(column)
        if column.startswith(OWN_PREFIX) or name in self._layout.types or name in self._endpoint.constants:
            return True
        earlier, now = self._earlier.shaped if self._earlier else {}, self._layout.shaped
        if "columns" in earlier and "columns" not in now:
            return True
        if Exclusion(earlier.get("exclude", [])).matches(name):
            return True
        changed = {
            each for setting in {*earlier, *now} for each in {*earlier.get(setting, ())} ^ {*now.get(setting, ())}
        }
        if self._earlier:  # a type such as `json` kept an object in one column
            changed |= self._earlier.types.keys() - self._layout.types.keys()
        is_all_exploded = ["all"] in (earlier.get("explode"), now.get("explode"))
        return is_within(name, changed) or (is_all_exploded and "all" in changed)


def _is_respelled(rows: StagedTable, column: ColumnId, kind: ColumnType) -> bool:
    written = (batch[0] for batch in rows.batches({column: pa.string()}))
    return any(texts != widen_stored(cast_exactly(texts, kind.arrow), pa.string()) for texts in written)


def _is_new_field(column: ColumnId, kind: ColumnType, known: Schema) -> bool:
    """An added column is none. Nor is an object that is null now, or a field of one that has always been null."""
    name = dotted_name(column)
    if column.startswith("+") or (kind == NULL and name in with_prefixes(map(dotted_name, known))):
        return False
    return not is_within(name, [dotted_name(other) for other, stored in known.items() if stored == NULL])


def _declared_types(endpoint: Endpoint, array: str = "") -> dict[str, str]:
    """By the names of one table's columns. A pointer has the type of the column that it points to."""
    types = dict(endpoint.types)
    if isinstance(endpoint.parent, Endpoint):
        inherited = _declared_types(endpoint.parent)
        types = {PARENT_PREFIX + name: inherited[name] for name in endpoint.parent_columns if name in inherited} | types
    types = {name: text for name, text in types.items() if name not in endpoint.secret_columns}  # these hold digests
    if not array:
        return types
    pointers = {PARENT_PREFIX + name: types[name] for name in endpoint.full_key if name in types}
    return pointers | {name: text for name, text in types.items() if name.startswith(f"{array}.")}


class _Converter:
    """Takes one column's stored values to a declared type, as if they had just come from the API."""

    def __init__(
        self, declared: DeclaredType, name: str, stored: ColumnType, may_drop_values: bool, may_be_json: bool
    ) -> None:
        self._declared, self._name, self._stored = declared, name, stored
        self._may_drop_values, self._may_be_json = may_drop_values, may_be_json

    def new_type(self, table: StoredTable, column: ColumnId) -> ColumnType | None:
        """The type of the converted values, or None if the column is as declared. It refuses those that do not fit."""
        declared, stored = self._declared, self._stored
        kind = convert(declared, [], self._name)[1]
        is_same_kind = stored.kind == kind.kind and (kind.kind != "decimal" or stored.widen(kind) == kind)
        if is_same_kind and not (declared.kind == "json" or (declared.kind == "string" and declared.nulls)):
            return None
        has_changed = not is_same_kind
        for batch in table.scan({column: stored}, Filter()).batches():
            array, its_kind = self._chunk(batch[column])
            kind = kind.widen(its_kind)
            has_changed = has_changed or array != batch[column]
        return kind if has_changed else None

    def values(self, stored: pa.Array) -> pa.Array:
        return self._chunk(stored)[0]

    def _chunk(self, stored: pa.Array) -> Chunk:
        values = self._as_they_came(stored)
        try:
            return convert(self._declared, values, self._name)
        except DataError as error:
            if not (self._may_drop_values or self._declared.date_format or self._declared.point):
                raise _refusal(error) from None
        array, kind = convert(self._declared, [], self._name)
        chunks = [self._one(value) for value in values]
        for _, its_kind in chunks:
            kind = kind.widen(its_kind)
        return pa.concat_arrays([array, *(one for one, _ in chunks)]), kind

    def _one(self, value: Any) -> Chunk:
        try:
            return convert(self._declared, [value], self._name)
        except DataError as error:
            refusal = _refusal(error)
        # A text column may also hold values that an earlier load has read by this format, and spelled in our way.
        with suppress(DataError):
            plain = convert(replace(self._declared, date_format=None, point=None), [value], self._name)
            if value in (plain[0].cast(pa.string())[0].as_py(), widen_stored(plain[0], pa.string())[0].as_py()):
                return plain
        if not self._may_drop_values:
            raise refusal
        return convert(self._declared, [None], self._name)

    def _as_they_came(self, stored: pa.Array) -> list[Any]:
        values: list[Any] = stored.to_pylist()
        if self._stored.kind in _FRACTIONS:
            texts = widen_stored(stored, pa.string()).to_pylist()
            return [Number(text) if text and text[-1].isdigit() else text for text in texts]  # NaN comes as text
        if self._stored.kind in ("date", "timestamp") and self._declared.kind not in ("date", "timestamp"):
            return list(widen_stored(stored, pa.string()).to_pylist())
        if self._stored == TEXT and self._declared.kind == "json" and self._may_be_json:
            return [text and _as_raw_json(text) for text in values]
        return values


def _as_raw_json(text: str) -> Any:
    """Text that is JSON already is not to be quoted again."""
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return text


def _refusal(error: DataError) -> DataError:
    return DataError(f"a stored value cannot be converted, so nothing was changed: {error}. A full refresh replaces it")
