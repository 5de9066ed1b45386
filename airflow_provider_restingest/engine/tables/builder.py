"""Pages -> staged tables: records are gathered into batches, shaped, flattened into columns and staged."""

import binascii
import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any

import pyarrow as pa

from ..common.digests import digest, digests
from ..common.duplicates import DuplicateFilter
from ..common.errors import DataError
from ..common.fields import is_within, with_prefixes
from ..common.garbage import made_with_rare_collections
from ..common.json_values import to_python
from ..common.text_arrays import cut
from ..common.wording import suggest
from ..config.endpoint import Endpoint
from ..config.functions import load_function
from ..config.placeholders import PARENT_PREFIX
from ..formats.columns import Column, FlatColumns, as_list
from ..formats.xml_columns import with_arrays
from ..paging.page import Page
from . import xml_arrays
from .array_tables import ArraySplitter
from .cells import BATCH_ROWS, UNSELECTED, Cells, Rows, as_chunk, has_nulls
from .column_types import TEXT, ColumnType
from .columns import (
    FINGERPRINT,
    GIVEN,
    GONE,
    REQUEST,
    SENT,
    VERSION,
    ColumnId,
    added_id,
    dotted_name,
    field_id,
    name_columns,
)
from .flatten import Flattener
from .gathering import Gatherer
from .given_fields import GivenFields
from .json_batch import DIGEST
from .shaper import EXCLUDED, Shaper, refuse_misspelt_exclusion
from .staged_data import BARE_HEADER, FETCHED_PARENTS, HELD_XML, StagedData
from .staging import Chunk, StagedTable
from .tombstones import Tombstones
from .transform import as_python, transformed, with_dates_marked, with_dates_restored
from .version_range import VersionRange, versions_of
from .versions import read_versions

log = logging.getLogger(__name__)

_OWN_TABLE = ""
_PLACE = "#place"
_TIME = ColumnType("int", 18)
_HIDDEN_TYPES = {FINGERPRINT: TEXT, VERSION: _TIME, SENT: _TIME, REQUEST: TEXT, GONE: ColumnType("bool"), GIVEN: TEXT}


def _needs_fingerprints(endpoint: Endpoint) -> bool:
    return bool(endpoint.key or (endpoint.parent_key and endpoint.window_owner))


def _prefix(array_column: str) -> str:
    """What settings put before the names of a table's columns."""
    return f"{array_column}." if array_column else ""


def _with_added(record: dict[str, Any], added: Mapping[str, Any]) -> dict[str, Any]:
    """A field that an added column is named like gets a suffix, as it does in a table."""
    if added.keys().isdisjoint(record):
        return {**record, **added}
    values = {field_id((name,)): value for name, value in record.items()}
    values |= {added_id(name): value for name, value in added.items()}
    return {name: values[column] for column, name in name_columns(values).items()}


def _live(rows: Rows) -> Rows:
    return rows.keep([not is_gone for is_gone in rows.carried[GONE]]) if GONE in rows.carried else rows


def _as_hex(fingerprints: list[bytes]) -> pa.Array:
    return cut(binascii.hexlify(b"".join(fingerprints)), 32).view(pa.string())


def _hidden_chunks(rows: Rows) -> dict[ColumnId, Chunk]:
    chunks = {}
    for column, kind in _HIDDEN_TYPES.items():
        values = rows.carried.get(column)
        if values is not None and (column != GONE or any(values)):
            chunks[column] = values if isinstance(values, pa.Array) else pa.array(values, kind.arrow), kind
    return chunks


class TableBuilder:
    """Stages an endpoint's pages as tables. With `drops_repeats`, a keyed record that comes again is left out.

    `by_key` stages for a mode that picks among the versions of a row: all of them, in their order, each with the
    request that brought it, and a GONE row for each key that is deleted. Otherwise tombstones are left out.
    With `where_deletes`, a record that `where` drops counts as deleted.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        staged: StagedData,
        *,
        drops_repeats: bool = True,
        by_key: bool = False,
        where_deletes: bool = True,
    ) -> None:
        self._endpoint, self._staged, self._by_key = endpoint, staged, by_key
        self._tombstones, self._where_deletes = Tombstones(endpoint), where_deletes
        self._stages_gone = by_key and bool(endpoint.key)
        self._cells = Cells(endpoint, staged.counts)
        self._shaper, self._arrays = Shaper(endpoint, self._cells), ArraySplitter(endpoint, self._cells)
        self.keys = self._shaper.keys
        self._key = endpoint.full_key
        window = endpoint.window if endpoint.window_owner is endpoint else None
        self._version_column = window.version_column if window else None
        self._needs_fingerprints = by_key or _needs_fingerprints(endpoint)
        self._drops_repeats = drops_repeats and not by_key and bool(endpoint.key)
        flattener = functools.partial(Flattener, endpoint.keep_json, self._cells.types)
        self._flatteners = {column: flattener(prefix=column) for column in endpoint.child_tables}
        self._flatteners[_OWN_TABLE] = flattener(paths=self._shaper.selection.paths if self._shaper.selection else None)
        self._transform = load_function("transform", endpoint.transform) if endpoint.transform else None
        self._parents = Rows()
        keeps_all_fields = not (endpoint.columns or endpoint.exclude)  # only those that are kept are digested
        self._gatherer = Gatherer(endpoint, takes_digests=self._needs_fingerprints and keeps_all_fields)
        self._given = GivenFields(endpoint) if endpoint.partial else None
        self._xml_shapes: dict[str, set[str]] = {}

    def add(self, page: Page, added: Mapping[str, Any], request: str = "", wanted: VersionRange | None = None) -> None:
        """Take in a page's records, each with the `added` columns. `request` is their REQUEST."""
        if page.content.header:
            self._note_header(page.content.header, added)
        for rows, size in self._batches(page, added, wanted):
            if not rows.records:
                continue
            if self._by_key:
                rows.carried[SENT], rows.carried[REQUEST] = [page.response.sent] * len(rows), [request] * len(rows)
            if self._given:
                rows.carried[GIVEN] = self._given.of(rows.records)
            for batch in self._gatherer.add(rows, size):
                self._stage_batch(batch)

    def add_parent(self, columns: Mapping[str, Any], request: str, sent: int) -> None:
        """Note a parent whose pages have all come, by its `_parent_` columns and its first request."""
        hidden: dict[str, list[Any]] = {REQUEST: [request], SENT: [sent]} if self._by_key else {}
        self._parents.extend(Rows([{}], {name: [value] for name, value in columns.items()}, hidden))
        if len(self._parents) >= BATCH_ROWS:
            self._stage_parents()

    def flush(self) -> None:
        for batch in self._gatherer.drain():
            self._stage_batch(batch)

    def _stage_batch(self, rows: Rows) -> None:
        if rows.is_xml:
            if self._transform:
                rows.records = with_dates_marked(list(rows.records))
            xml_arrays.hold(self._shaper.without_unneeded(rows), self._staged.table(HELD_XML))
        else:
            self._shape_and_stage(rows)

    def stage_pending(self) -> None:
        """Stage all that was added and still waits in memory, so that it can be exported."""
        self.flush()
        self._stage_parents()

    def finish(self) -> None:
        """Call once, when all pages of the load are staged."""
        self.stage_pending()
        if held := self._staged.tables.pop(HELD_XML, None):
            endpoint = self._endpoint
            shaping = (endpoint.columns, endpoint.exclude, endpoint.explode, endpoint.keep_json, endpoint.child_tables)
            reads_whole_records = any(shaping) or endpoint.transform
            for rows in xml_arrays.release(held, endpoint.types, as_columns=not reads_whole_records):
                if self._transform:
                    rows.records = with_dates_restored(list(rows.records))
                self._shape_and_stage(rows)
            for array_column, shapes in self._xml_shapes.items():
                xml_arrays.note_shapes(self._table(array_column), self._left_to_the_data(shapes, array_column))
        header = self._staged.tables.pop(BARE_HEADER, None)
        if self._staged.counts.records:
            self._check_names()
        elif header:
            self._staged.table(self._endpoint.name).absorb(header.export())

    def records(
        self, page: Page, added: Mapping[str, Any], wanted: VersionRange | None = None
    ) -> Iterator[dict[str, Any]]:
        """A page's records after `columns`, `explode` and `where`, as Python values, without staging them."""
        columns = to_python(dict(added))
        shaped = (rows for unshaped, _ in self._batches(page, added, wanted) for rows in self._shape(_live(unshaped)))
        as_values = (
            to_python(list(rows.records)) if self._transform else as_python(rows.records, page.content)
            for rows in shaped
        )
        for records in made_with_rare_collections(as_values):
            yield from (_with_added(record, columns) for record in records) if columns else records

    def _batches(self, page: Page, added: Mapping[str, Any], wanted: VersionRange | None) -> Iterator[tuple[Rows, int]]:
        """The records and then the page's list of deleted keys, with the bytes that each batch took."""
        for batch in transformed(self._transform, page.content) if self._transform else page.content.batches():
            if self._by_key:
                self._shaper.refuse_cut_keys(page, batch)
            rows = self._tombstones.marked(self._shaper.rows(page, batch, added))
            if wanted and rows.records:
                rows = rows.keep(list(map(wanted.holds, versions_of(self._endpoint, rows, self._tombstones))))
            yield rows if self._stages_gone else _live(rows), batch.size
        if self._stages_gone:
            yield from self._tombstones.listed(page, added)

    def _shape(self, rows: Rows) -> Iterator[Rows]:
        self._staged.counts.records += len(rows)
        return self._shaper.shape(rows, self._fingerprint) if rows.records else iter(())

    def _note_header(self, names: Sequence[str], added: Mapping[str, Any]) -> None:
        """Keep the columns that rows under this header would have, in case the whole load has none."""
        if self._transform:  # which columns it would make is not known
            return
        selection = self._shaper.selection
        kept = filterfalse(self._cells.exclusion.matches, selection.names if selection else names)
        fields = self._flatteners[_OWN_TABLE].flatten([dict.fromkeys(kept)])
        chunks = fields | self._added_chunks(Rows([{}], {name: [value] for name, value in added.items()}))
        empty = {column: (values[:0], kind) for column, (values, kind) in chunks.items()}
        self._staged.table(BARE_HEADER).append(empty, 0)

    def _shape_and_stage(self, unshaped: Rows) -> None:
        if self._stages_gone:
            unshaped.carried[_PLACE] = list(range(len(unshaped)))
        shaped: Iterable[Rows] = filter(None, self._shape(_live(unshaped)))
        if self._stages_gone:
            shaped = list(shaped) or [Rows()]  # without `explode`, which these modes refuse, one batch at most
        for rows in shaped:
            if rows.records:
                self._check_key(rows)
                if self._version_column:
                    rows.carried[VERSION] = self._versions(self._cells.column(rows, self._version_column))
                    if self._given and None in rows.carried[VERSION]:
                        raise DataError(
                            f"a `partial` record has no value in the Watermark column {self._version_column!r}, so "
                            "its place among the row's changes is not known. Choose a column that each change has"
                        )
            staged = self._with_gone(rows, unshaped) if self._stages_gone else rows
            if staged.records:
                self._stage(_OWN_TABLE, staged)
            for column, items in self._arrays.items(rows) if rows.records else ():
                self._stage(column, items)

    def _with_gone(self, live: Rows, unshaped: Rows) -> Rows:
        """The live rows and, each in its place, a GONE row for every other record."""
        if len(live) == len(unshaped):
            return live
        if self._where_deletes:
            live_places = set(live.carried.get(_PLACE, ()))
            is_gone = [place not in live_places for place in range(len(unshaped))]
        else:
            is_gone = unshaped.carried.get(GONE, [False] * len(unshaped))
        gone = self._tombstones.keys_only(unshaped.keep(is_gone))
        if not gone.records:
            return live
        gone.carried[GONE] = [True] * len(gone)
        marks = zip(gone.carried[GONE], gone.records, *gone.added.values(), strict=True)
        gone.carried[FINGERPRINT] = [digest(mark).hex() for mark in marks]
        if self._version_column:
            times = self._tombstones.column(unshaped.take(gone.carried[_PLACE]), self._version_column)
            gone.carried[VERSION] = self._versions(times, may_be_unreadable=True)
        self._staged.counts.gone += len(gone)

        both = Rows()
        for rows in (live, gone):
            kept = gone.carried.keys() & {_PLACE, *_HIDDEN_TYPES}
            carried = {name: as_list(rows.carried.get(name, [False] * len(rows))) for name in kept}
            both.extend(Rows(rows.records, rows.added, carried, rows.is_xml))
        return both.take(sorted(range(len(both)), key=both.carried[_PLACE].__getitem__))

    def _fingerprint(self, rows: Rows) -> Rows:
        """Give each record its fingerprint, drop repeats, and set aside the arrays of `child_tables`."""
        if not self._needs_fingerprints:
            return rows
        fingerprints = rows.carried.pop(DIGEST, None) or self._digests(rows)
        rows.carried[FINGERPRINT] = _as_hex(fingerprints)
        rows = rows.keep(self._seen.add(fingerprints)) if self._drops_repeats else rows
        self._arrays.detach(rows)
        return rows

    def _digests(self, rows: Rows) -> list[bytes]:
        """Of each record, with its added columns and its arrays. Tables store these, so they never change."""
        digested = self._with_named_arrays(rows) if rows.is_xml else rows
        arrays = self._endpoint.child_tables if UNSELECTED in rows.carried else []
        parts = [*rows.added.values(), *(self._cells.fields(digested, column) for column in arrays)]
        records = digested.records.as_json() if isinstance(digested.records, FlatColumns) else digested.records
        return digests(zip(records, *parts, strict=True))

    def _with_named_arrays(self, rows: Rows) -> Rows:
        """So that an XML record's digest does not depend on whether others of its load repeat these elements."""
        names = {*self._endpoint.keep_json, *self._endpoint.explode, *self._endpoint.child_tables}
        wrapped = Rows(with_arrays(rows.records, names), rows.added, is_xml=True)
        if UNSELECTED in rows.carried:
            wrapped.carried[UNSELECTED] = with_arrays(rows.carried[UNSELECTED], names)
        return wrapped

    @functools.cached_property
    def _seen(self) -> DuplicateFilter:
        """Starts with the records that an earlier try staged."""
        batches = self._staged.table(self._endpoint.name).batches({FINGERPRINT: pa.string()})
        return DuplicateFilter(list(map(bytes.fromhex, batch[0].to_pylist())) for batch in batches)

    def _stage(self, array_column: str, rows: Rows) -> None:
        added = self._added_chunks(rows, are_pointers=array_column != _OWN_TABLE)
        records = rows.records
        if rows.is_xml:
            records = with_arrays(records, self._endpoint.keep_json, _prefix(array_column))
            self._xml_shapes.setdefault(array_column, set()).update(xml_arrays.find_shapes(records))
        fields = self._flatteners[array_column].flatten(records, is_xml=rows.is_xml)
        chunks = added | fields if array_column else fields | added
        self._table(array_column).append(chunks | _hidden_chunks(rows), len(rows))

    def _table(self, array_column: str) -> StagedTable:
        return self._staged.table(self._endpoint.array_table(array_column) if array_column else self._endpoint.name)

    def _left_to_the_data(self, shapes: set[str], array_column: str) -> list[str]:
        """The shapes of the XML elements to which no setting gives one."""
        endpoint = self._endpoint
        settled = {*endpoint.keep_json, *with_prefixes(endpoint.explode)}
        left = []
        for shape in shapes:
            name = _prefix(array_column) + xml_arrays.element_of(shape)
            is_exploded = endpoint.explodes_all and not is_within(name, endpoint.keep_json)
            if name not in settled and not is_exploded:
                left.append(shape)
        return left

    def _stage_parents(self) -> None:
        parents, self._parents = self._parents, Rows()
        if parents.records:
            self._staged.table(FETCHED_PARENTS).append(
                self._added_chunks(parents) | _hidden_chunks(parents), len(parents)
            )

    def _added_chunks(self, rows: Rows, *, are_pointers: bool = False) -> dict[ColumnId, Chunk]:
        chunks = {}
        for name, values in rows.added.items():
            # A pointer to the parent row has the type that the row's own key has.
            declared = self._cells.types.get(name.removeprefix(PARENT_PREFIX) if are_pointers else name)
            chunks[added_id(name)] = as_chunk(values, declared, name)
        return chunks

    def _versions(self, values: Column, *, may_be_unreadable: bool = False) -> list[int | None]:
        versions = read_versions(self._endpoint, values, may_be_unreadable=may_be_unreadable)
        self._staged.note_version(max((version for version in versions if version is not None), default=None))
        return versions

    def _check_key(self, rows: Rows) -> None:
        for name in self._key:
            if has_nulls(self._cells.column(rows, name)):
                hint = "" if self._cells.was_found(name) else " " + suggest(name, [*rows.records[0], *rows.added])
                raise DataError(
                    f"a row has no value in the key column {name!r}. Choose a key that all rows have.{hint}"
                )

    def _check_names(self) -> None:
        """A name that no record had is most likely mistyped."""
        endpoint, was_found = self._endpoint, self._cells.was_found
        table = self._staged.table(endpoint.name)
        columns = [dotted_name(column) for column in table.columns] if table.rows > self._staged.counts.gone else []
        needed = {name: "where" for name, _, _ in endpoint.conditions.local}
        if self._version_column and columns:
            needed[self._version_column] = "the Watermark's column"
        for name, setting in needed.items():
            if not was_found(name):
                hint = suggest(name, columns) if columns else "If the API filters by it, declare it in `filters`."
                hint = "Check its entry in `columns`." if name in (endpoint.columns or ()) else hint
                raise DataError(f"{setting}: no record has the column {name!r}. {hint}")
        for name in self._cells.check_selection():
            log.warning("%s: no record has the field of the column %r, so it is null", endpoint.name, name)
        for name in endpoint.exclude:
            if not was_found(EXCLUDED + name):
                refuse_misspelt_exclusion(endpoint, name, self._staged)
                log.warning("%s: exclude: no record has %r. %s", endpoint.name, name, suggest(name, columns))
        # These lose nothing, and a load of a few changed rows may well lack a rare field.
        known = with_prefixes([*columns, *filter(was_found, endpoint.child_tables), "all"])
        for name in [*endpoint.types, *endpoint.keep_json, *endpoint.child_tables, *endpoint.explode]:
            is_elsewhere = endpoint.columns or endpoint.exclude or is_within(name, set(endpoint.child_tables) - {name})
            if columns and name not in known and not is_elsewhere:
                log.warning("%s: no record has the column %r. %s", endpoint.name, name, suggest(name, columns))
