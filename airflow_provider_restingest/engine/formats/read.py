"""Reads a response: unpacks it, parses each file in its format, and finds the records."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..common.errors import ResponseError
from ..common.json_values import noting_cut_texts
from ..common.places import Every, JsonPath, Steps, json_path
from ..common.spill import IN_MEMORY_BYTES, Spill, Spilled
from ..config.formats import Delimited, Format, Json, JsonLines, TableFormat, Workbook, Xml
from ..http.response import Response
from .archives import Unpacker
from .content import Content, RecordBatch
from .delimited import read_delimited
from .detect import choose_format, refuse_html, source_of
from .first_match import first_match
from .grid import ColumnNames, HeaderOnly
from .json_body import read_json, read_json_lines
from .records import RecordBuffer, add_records, steps_of
from .source import SourceFile
from .undecoded import split_records
from .workbook import read_workbook
from .xml_body import read_xml, rows_inside_root
from .xml_names import with_local_names


def read_content(
    response: Response,
    format: Format | None,
    paths: Sequence[str],
    *,
    max_bytes: int,
    with_keys: bool = False,
    undecoded: bool = False,
) -> Content:
    """Read the whole body, and select the records at `paths`. Of an archive, the document is its first file's.

    With `undecoded`, the one path is plain keys and nothing else will look into its array, which may then stay text.
    """
    spill = Spill()
    records = RecordBuffer(spill, with_keys=with_keys)
    content: Content | None = None
    counts = [0] * len(paths)
    missing: dict[str, None] = {}
    header: list[str] = []
    cut_texts: set[str] = set()
    unpacker = Unpacker(format, max_bytes, response.body.packed_size)
    for source in unpacker.files(source_of(response)):
        try:
            chosen = choose_format(source, format)
            if undecoded and (plain := _undecoded(source, chosen, paths[0], spill, unpacker.unpacked_bytes)):
                return plain
            with noting_cut_texts(cut_texts):
                tree = _parse(source, chosen, spill)
            # Of a table, the document would be a dict for each row.
            document = spill.outline(tree, 0) if undecoded and isinstance(chosen, TableFormat) else spill.outline(tree)
            spelled = [_spelled_out(path, tree, chosen, spill) for path in paths]
            for number, path in enumerate(spelled):
                before = records.count
                if not _add_path(records, path, tree, document, chosen):
                    missing[path] = None
                counts[number] += records.count - before
        except ResponseError as error:
            raise error.at(f"{source.name!r} in the archive") if source.archived else error from None
        if isinstance(tree, HeaderOnly):
            header += tree.names
        records.end_batch(min(source.body.size, IN_MEMORY_BYTES))
        if content is None:
            document = with_local_names(document) if isinstance(chosen, Xml) else document
            content = Content(document, format=chosen, paths=spelled, cut_texts=cut_texts)
            content = replace(content, select=functools.partial(_select_again, content, tree, spill))
            if isinstance(tree, Spilled):
                along = functools.partial(_document_along, tree, spill, is_xml=content.is_xml)
                first = functools.partial(first_match, tree, spill, is_xml=content.is_xml)
                content = replace(content, document_along=functools.cache(along), first_match=functools.cache(first))
    content = _with_records(content or Content(), records)
    return replace(content, missing=list(missing), header=header, counts=counts, unpacked_bytes=unpacker.unpacked_bytes)


def records_within(items: Sequence[Any], steps: Steps, *, is_xml: bool) -> Iterator[RecordBatch]:
    """The records that `steps` lead to from a list of items, each with its key."""
    records = RecordBuffer(Spill(), with_keys=True)
    add_records(records, list(items), steps, is_xml=is_xml)
    return records.batches()


def _with_records(content: Content, records: RecordBuffer) -> Content:
    return replace(content, count=records.count, last=records.last(), batches=records.batches)


def _select_again(content: Content, tree: Any, spill: Spill, path: str) -> Content:
    records = RecordBuffer(spill)
    add_records(records, tree, _steps(path, content.format), is_xml=content.is_xml)
    return _with_records(content, records)


def _document_along(tree: Spilled, spill: Spill, path: JsonPath, *, is_xml: bool) -> Any:
    document = spill.along(tree, path.steps or path.holder)
    return with_local_names(document) if is_xml else document


def _undecoded(source: SourceFile, chosen: Format, path: str, spill: Spill, unpacked_bytes: int) -> Content | None:
    """The records as text, and the document without them. None for anything but a small, plain array of objects."""
    if not isinstance(chosen, Json) or chosen.encoding or chosen.header or source.archived:
        return None
    if source.body.size > IN_MEMORY_BYTES or not (split := split_records(source.body.read(), json_path(path).holder)):
        return None
    document, records = split
    last = records[-1] if records else None
    if not (last and isinstance(last, dict)):  # records of any other kind are looked at more closely
        return None
    content = functools.partial(Content, document, format=chosen, paths=[path], unpacked_bytes=unpacked_bytes)
    return content(
        len(records),
        last,
        [RecordBatch(records, source.body.size)].__iter__,
        counts=[len(records)],
        select=lambda other: _select_again(content(), document, spill, other),
    )


def _parse(source: SourceFile, chosen: Format, spill: Spill) -> Any:
    if isinstance(chosen, Delimited):
        return read_delimited(source, chosen, spill)
    if isinstance(chosen, JsonLines):
        return read_json_lines(source, chosen, spill)
    if not source.body.size:
        raise ResponseError("the reply is empty, where an API with no rows would send an empty list", transient=True)
    if isinstance(chosen, Xml):
        return read_xml(source, chosen, spill)
    if isinstance(chosen, Workbook):
        return read_workbook(source, chosen, spill)
    assert isinstance(chosen, Json)
    try:
        return read_json(source, chosen, spill)
    except ResponseError:
        refuse_html(source, chosen)  # only now, to spare every good page the look
        raise


def _spelled_out(path: str, tree: Any, chosen: Format, spill: Spill) -> str:
    return rows_inside_root(tree, spill) if isinstance(chosen, Xml) and not steps_of(path) else path


def _steps(path: str, chosen: Format | None) -> Steps:
    steps = steps_of(path)
    if isinstance(chosen, JsonLines) and steps and isinstance(steps[0], str):
        return (Every.ITEM, *steps)  # a name is looked up in each line
    return steps


def _add_path(records: RecordBuffer, path: str, tree: Any, document: Any, chosen: Format) -> bool:
    """Add the records at `path`. False if it is not in the tree."""
    if isinstance(chosen, Json) and json_path(path).is_single and json_path(path).get(document) in ({}, [{}]):
        return True  # how many APIs say that there are none
    if not (isinstance(chosen, Json) and chosen.header):
        return add_records(records, tree, _steps(path, chosen), is_xml=isinstance(chosen, Xml))
    arrays = RecordBuffer(records.spill)
    is_there = add_records(arrays, tree, steps_of(path), is_xml=False)
    records.add_items(records.spill.array(_named_by_first_row(arrays)), None)
    return is_there


def _named_by_first_row(arrays: RecordBuffer) -> Iterator[tuple[list[Any], int]]:
    """For a JSON table that is an array of arrays: the rows under its header as records, in runs with their sizes."""
    columns = None
    for batch in arrays.batches():
        rows = list(batch.records)
        if not all(isinstance(row, list) for row in rows):
            raise ResponseError("`format` says header=True, but the rows are not all arrays. Check `records`")
        if columns is None:
            columns = ColumnNames(rows.pop(0))
        columns.widen(max(map(len, rows), default=0))
        yield columns.records(rows), batch.size
