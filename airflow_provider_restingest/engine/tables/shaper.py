"""Turns records into rows, by an endpoint's `columns`, `explode` and `where`."""

import difflib
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from ..common.errors import DataError
from ..common.fields import first_keys, id_of, is_within, with_prefixes
from ..common.json_values import MAX_NESTING, Number, as_text
from ..common.secret_names import is_secret_name
from ..common.times import to_instant
from ..config.endpoint import Endpoint
from ..config.exclusion import Exclusion
from ..config.filters import Condition
from ..formats.columns import Column, TextColumns, as_list, values_named
from ..formats.content import RecordBatch
from ..formats.undecoded import Undecoded
from ..http.redaction import shorten
from ..paging.page import Page
from .cells import BATCH_ROWS, UNSELECTED, Cells, Rows, as_records
from .columns import dotted_name
from .first_pages import refuse_first_pages
from .selection import loosely
from .staged_data import StagedData

EXCLUDED = "#excluded:"
"""Stands before a name in `exclude`, among the names that were found."""
_OUTSIDE = "#outside:"
_Condition = tuple[str, Callable[[Any], bool]]
"""A column's name, and what its values must satisfy."""
MAX_ROWS_PER_RECORD = 1_000_000
_NEAR_MISS = 0.87  # as `tokn` is to `token`, but not `has_password` to `password`
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,9})?")
_START_OF_A_TIME = re.compile(r"\d{4}-\d\d-\d\d|/Date\(")


class Exploder:
    """Turns the items of arrays into rows, in every combination. An item that is an array itself stays whole.

    With `names` None, it explodes every array but those in `keep`.
    """

    def __init__(self, names: Iterable[str] | None, keep: Iterable[str] = ()) -> None:
        self._names = None if names is None else with_prefixes(names)
        self._keep = set(keep)

    def explode(self, rows: Rows) -> Iterator[Rows]:
        indexes: list[int] = []
        records: list[Any] = []
        for index, record in enumerate(rows.records):
            for row in self._rows_of(record):
                indexes.append(index)
                records.append(row)
                if len(records) == BATCH_ROWS:
                    yield rows.take(indexes, records)
                    indexes, records = [], []
        yield rows.take(indexes, records)

    def _rows_of(self, record: dict[str, Any]) -> Iterator[dict[str, Any]]:
        count = self._count(record, "", 0)
        if count > MAX_ROWS_PER_RECORD:
            raise DataError(
                f"explode would make {count:,} rows of one record, and the limit is {MAX_ROWS_PER_RECORD:,}. "
                "Explode fewer arrays, or move them to child_tables"
            )
        return self._variants(record, "")

    def _exploded(self, node: dict[str, Any], name: str) -> dict[str, str]:
        """The keys of `node` under which there may be something to explode, with their columns' names."""
        names = {key: f"{name}.{key}" if name else key for key, item in node.items() if type(item) in (list, dict)}
        return {
            key: column
            for key, column in names.items()
            if column not in self._keep and (self._names is None or column in self._names)
        }

    def _count(self, value: Any, name: str, depth: int) -> int:
        if depth > MAX_NESTING:
            raise DataError(
                f"{shorten(name, 80)!r} is nested more than {MAX_NESTING} deep. Keep it as text with keep_json"
            )
        if type(value) is list:
            return sum(1 if type(item) is list else self._count(item, name, depth + 1) for item in value) or 1
        if type(value) is not dict:
            return 1
        return math.prod(
            self._count(value[key], below, depth + 1) for key, below in self._exploded(value, name).items()
        )

    def _variants(self, value: Any, name: str) -> Iterator[Any]:
        if type(value) is list:
            for item in value or [None]:
                yield from [item] if type(item) is list else self._variants(item, name)
        elif type(value) is dict and (exploded := self._exploded(value, name)):
            choices = [self._variants(value[key], below) for key, below in exploded.items()]
            for chosen in itertools.product(*choices) if len(choices) > 1 else zip(choices[0]):
                yield value | dict(zip(exploded, chosen, strict=True))
        else:
            yield value


class Shaper:
    def __init__(self, endpoint: Endpoint, cells: Cells) -> None:
        self._endpoint, self._cells = endpoint, cells
        self.selection = cells.selection
        self._conditions: list[_Condition] = []
        self._unselected_conditions: list[_Condition] = []
        self._excluded_late: set[str] = set()
        """The excluded fields that `where` can only test once their array is exploded, and the fields around them."""
        for condition in endpoint.conditions.local:
            name = condition[0]
            is_selected = not self.selection or is_within(name, self.selection.names)
            is_exploded = endpoint.explodes_all or is_within(name, with_prefixes(endpoint.explode))
            if is_selected and is_exploded and cells.exclusion.matches(name):
                self._excluded_late |= with_prefixes([name])
                self._conditions.append((name, predicate(condition)))
            elif not is_selected or cells.exclusion.matches(name):
                self._unselected_conditions.append((name, predicate(condition)))
            else:
                self._conditions.append((name, predicate(condition)))
        self._before_selection, self._after_selection = self._exploders()

    def rows(self, page: Page, batch: RecordBatch, added: Mapping[str, Any]) -> Rows:
        """The records, with all that they will need from their page."""
        content, count = page.content, len(batch.records)
        columns = {name: [value] * count for name, value in added.items()}
        rows = Rows(batch.records, columns, {}, content.is_xml)
        if self.selection:
            outside = self.selection.from_outside(content, batch.keys, count)
            rows.carried = {_OUTSIDE + name: values for name, values in outside.items()}
        return rows

    def shape(self, rows: Rows, before_explode: Callable[[Rows], Rows]) -> Iterator[Rows]:
        """`before_explode` is given the batch while it still has one row for each record."""
        endpoint = self._endpoint
        for name in (
            _arrays_in(rows.records, endpoint.keep_json) if endpoint.explodes_all else with_prefixes(endpoint.explode)
        ):
            refuse_first_pages(rows.records, name, name, endpoint, self._cells.exclusion)
        batches: Iterable[Rows]
        if self._before_selection:
            whole = before_explode(replace(rows, records=as_records(rows.records)))
            batches = map(self._select_and_filter, self._before_selection.explode(whole))
        else:
            batches = [before_explode(self._select_and_filter(rows))]
        for selected in batches:
            for exploded in self._after_selection.explode(selected) if self._after_selection else [selected]:
                kept = self._filter(exploded, self._conditions)
                yield self._without_excluded(kept, spared=()) if self._excluded_late else kept

    def _select_and_filter(self, rows: Rows) -> Rows:
        """Records that differ only in a field that is left out look like repeats afterwards, so it is tested now."""
        self._cells.note_selection(rows)
        return self._without_excluded(self._filter(self.select(rows), self._unselected_conditions), self._excluded_late)

    def without_unneeded(self, rows: Rows) -> Rows:
        """Unshaped rows without the excluded fields, unless `columns` or `where` has yet to read them."""
        return (
            rows if self.selection or self._unselected_conditions else self._without_excluded(rows, self._excluded_late)
        )

    def _without_excluded(self, rows: Rows, spared: Collection[str]) -> Rows:
        if not self._endpoint.exclude:
            return rows
        exclusion, found = self._cells.exclusion, set[str]()
        rows = replace(rows, records=_excluding(rows.records, exclusion, found, spared), carried=dict(rows.carried))
        if UNSELECTED in rows.carried and self._endpoint.child_tables:
            rows.carried[UNSELECTED] = _excluding(rows.carried[UNSELECTED], exclusion, found)
        for name in found:
            self._cells.note_found(EXCLUDED + name)
        return rows

    def _filter(self, rows: Rows, conditions: Sequence[_Condition]) -> Rows:
        verdicts = [_verdicts(holds, self._cells.column(rows, name)) for name, holds in conditions]
        return rows.keep(list(map(all, zip(*verdicts, strict=True)))) if verdicts else rows

    def keys(self, page: Page, batch: RecordBatch) -> list[Any]:
        """Each record's key, or the record if it has none. Safe to call from any thread."""
        if self._endpoint.transform:  # the key is that of its results
            return [record if id_of(record) is None else [id_of(record)] for record in batch.records]
        if self._endpoint.explode:  # the key may lie within an array
            return list(batch.records)
        records = batch.records
        if isinstance(records, Undecoded) and self._first_keys_of_key is not None:
            records = records.with_fields(self._first_keys_of_key)
        if self.selection:
            records = self.select(self.rows(page, replace(batch, records=records), {})).records
        records = as_records(records)
        found = (values_named(records, name) for name in self._endpoint.key)
        columns = [[None] * len(records) if column is None else as_list(column) for column in found]
        if not any(None in column for column in columns):
            return list(map(list, zip(*columns, strict=True)))
        keys = ([value for value in key if value is not None] for key in zip(*columns, strict=True))
        return [key or record for key, record in zip(keys, batch.records, strict=True)]

    def refuse_cut_keys(self, page: Page, batch: RecordBatch) -> None:
        """Two keys that end in different halves of a character are read alike, and would replace each other's rows."""
        if not page.content.cut_texts or self._endpoint.transform:
            return
        for key in self.keys(page, batch):
            if type(key) is list and any(type(value) is str and value in page.content.cut_texts for value in key):
                raise DataError(
                    f"the key {shorten(as_text(key), 80)} has half of a character, as in a text that the API has cut, "
                    "so it could be taken for another. Choose a `key` with whole values, or make one in `transform`"
                )

    @functools.cached_property
    def _first_keys_of_key(self) -> set[str] | None:
        """The keys of a record under which the values of its `key` may lie. None if it could be any."""
        found: set[str] = set()
        for name in self._endpoint.key:
            keys = self.selection.first_keys(name) if self.selection else first_keys(name)
            if keys is None:
                return None
            found |= keys
        return found

    def select(self, rows: Rows) -> Rows:
        if self.selection is None:
            return replace(rows, records=as_records(rows.records))
        outside = {name.removeprefix(_OUTSIDE): values for name, values in rows.carried.items()}
        selected = self.selection.apply(rows.records, outside, rows.is_xml)
        return replace(rows, records=selected, carried={**rows.carried, UNSELECTED: rows.records})

    def _exploders(self) -> tuple[Exploder | None, Exploder | None]:
        """Arrays that `columns` reads into are exploded before it, and those that it selects after it."""
        endpoint, selection = self._endpoint, self.selection
        if endpoint.explodes_all:
            keep = [*endpoint.keep_json, *(name for name, kind in self._cells.types.items() if kind.kind == "json")]
            holders = {name.rpartition(".")[0] for name in selection.fields if "." in name} if selection else None
            return Exploder(holders, keep) if holders else None, Exploder(None, keep)
        late = [name for name in endpoint.explode if selection is None or is_within(name, selection.names)]
        early = [name for name in endpoint.explode if name not in late]
        return Exploder(early) if early else None, Exploder(late) if late else None


def _arrays_in(nodes: Iterable[Any], keep: Collection[str], prefix: str = "") -> Iterator[str]:
    """The dotted names of all arrays in these values, but for those within `keep`."""
    objects = [node for node in nodes if isinstance(node, dict)]
    for key in set().union(*objects):
        if (name := prefix + key) not in keep:
            values = [each.get(key) for each in objects]
            if arrays := [value for value in values if type(value) is list]:
                yield name
            yield from _arrays_in(itertools.chain(values, *arrays), keep, f"{name}.")


def refuse_misspelt_exclusion(endpoint: Endpoint, name: str, staged: StagedData) -> None:
    """For a name in `exclude` that no record had. If they spell it otherwise, the field that it means is staged.

    For a field that is named like a secret, a near miss is enough.
    """
    fold = str.casefold if "*" in name else loosely  # without its separator, `*_url` would mean `curl`
    meant = Exclusion([fold(name)])
    tables = {"": endpoint.name, **{f"{array}.": endpoint.array_table(array) for array in endpoint.child_tables}}
    for prefix, table in tables.items():
        fields = (prefix + dotted_name(column) for column in staged.table(table).columns if column.startswith("["))
        if field := next((each for each in fields if meant.matches(fold(each)) or _is_secret_like(each, name)), None):
            raise DataError(f"exclude: no record has {name!r}, and {field!r} would be stored. Spell it as the API does")


def _is_secret_like(field: str, name: str) -> bool:
    found = field if "." in name else field.rpartition(".")[2]
    return is_secret_name(field) and difflib.SequenceMatcher(None, loosely(found), loosely(name)).ratio() >= _NEAR_MISS


def _excluding(
    records: Sequence[Any], exclusion: Exclusion, found: set[str], spared: Collection[str] = ()
) -> Sequence[Any]:
    if isinstance(records, TextColumns) and not spared and not all(map(exclusion.matches, records.names)):
        found.update(name for column in records.names for name in exclusion.matching(column))
        return TextColumns(records.columns.select(list(itertools.filterfalse(exclusion.matches, records.names))))
    return [exclusion.apply(record, found, spared) for record in records]


def _verdicts(holds: Callable[[Any], bool], column: Column) -> Iterator[bool]:
    """Of an Arrow array, each distinct value is tested once."""
    if isinstance(column, list):
        return map(holds, column)
    encoded = column.dictionary_encode(null_encoding="encode")
    distinct = list(map(holds, as_list(encoded.dictionary)))
    return map(distinct.__getitem__, encoded.indices.to_pylist())


def predicate(condition: Condition) -> Callable[[Any], bool]:
    """A `where` condition as a function. Numbers and times compare as such, and a null only ever equals None."""
    column, op, wanted = condition
    if op in _ORDERINGS:
        return lambda cell: cell is not None and cell != "" and _ORDERINGS[op](*_ordered(cell, wanted, column))
    choices = wanted if op == "in" else [wanted]
    return lambda cell: any(_equals(cell, choice) for choice in choices) != (op == "!=")


def _equals(cell: Any, wanted: Any) -> bool:
    if cell is None or wanted is None:
        return cell is wanted
    if isinstance(cell, bool) or isinstance(wanted, bool):
        return as_text(cell).lower() == as_text(wanted).lower()
    pair: tuple[Any, Any] | None = _instants(cell, wanted)
    # Two texts are not read as numbers: the postal code "01234" is not "1234".
    if pair is None and not (isinstance(cell, str) and isinstance(wanted, str)):
        pair = _numbers(cell, wanted)
    return bool(pair[0] == pair[1]) if pair else as_text(cell) == as_text(wanted)


def _ordered(cell: Any, wanted: Any, column: str) -> tuple[Any, Any]:
    if pair := _instants(cell, wanted) or _numbers(cell, wanted):
        return pair
    if isinstance(cell, str) and isinstance(wanted, str) and not _is_time(wanted) and _number(wanted) is None:
        return cell, wanted
    raise DataError(
        f"where: the value {shorten(as_text(cell), 100)!r} of {column!r} cannot be compared with {as_text(wanted)!r}. "
        "Say how to read the column in `types`"
    )


def _is_time(value: Any) -> bool:
    return isinstance(value, date) or (isinstance(value, str) and bool(_START_OF_A_TIME.match(value)))


def _instants(cell: Any, wanted: Any) -> tuple[datetime, datetime] | None:
    try:
        first, second = (to_instant(cell), to_instant(wanted)) if _is_time(wanted) else (None, None)
    except ValueError:
        return None
    return (first, second) if first and second else None


def _numbers(cell: Any, wanted: Any) -> tuple[Decimal, Decimal] | None:
    first, second = _number(cell), _number(wanted)
    return None if first is None or second is None else (first, second)


def _number(value: Any) -> Decimal | None:
    text = as_text(value).strip() if isinstance(value, str | int | float | Decimal | Number) else ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None
