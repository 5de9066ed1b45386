"""CSV, TSV and JSON Lines, in UTF-8, with numbers spelled as the API spelled them."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ....common.json_values import encode
from ....common.parallel import map_in_threads
from ....common.text_arrays import escaped_for_json, joined
from ....tables.column_types import cast_exactly
from ..schema import FileSchema

DELIMITERS = {"csv": ",", "tsv": "\t"}
_CELLS_AT_ONCE = 100_000
_NAME_BYTES_AT_ONCE = 4 << 20
# Text that already has quotes before a formula gets one more, so that `=1` and `'=1` stay distinct.
_FORMULA = r"(?s)^'*\s*(?:[=+-].|@.*[(|])"
_NUMBER_OR_PHONE = r"^'*\s*[+-][\d\s().,/-]*(?:[eE][+-]?\d+|%)?$"


def write_delimited(file: IO[bytes], schema: FileSchema, batches: Iterable[pa.RecordBatch]) -> int:
    """Returns the number of cells that were escaped as formulas."""
    header, escaped = _delimited_lines(
        schema, ["string"] * len(schema.kinds), [pa.array([name]) for name in schema.arrow.names]
    )
    file.write(header)
    as_lines = functools.partial(_delimited_lines, schema, schema.kinds)
    for lines, count in map_in_threads(as_lines, column_slices(schema, batches)):
        file.write(lines)
        escaped += count
    return escaped


def _delimited_lines(schema: FileSchema, kinds: Sequence[str], columns: list[pa.Array]) -> tuple[bytes, int]:
    delimiter, escaped = DELIMITERS[schema.style.format], 0
    cells = []
    for array, kind in zip(columns, kinds, strict=True):
        text = cast_exactly(array, pa.string())
        if kind == "string" and schema.style.escape_formulas:
            text, count = _escape_formulas(text)
            escaped += count
        cells.append(_quote(text, delimiter) if kind == "string" else text)
    null = '""' if len(cells) == 1 else ""  # a lone null would be an empty line, which readers skip
    lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace", null_replacement=null)
    return joined(lines, b"\n") + b"\n", escaped


def write_json_lines(file: IO[bytes], schema: FileSchema, batches: Iterable[pa.RecordBatch]) -> None:
    keys = [f"{',' if position else '{'}{encode(name).decode()}:" for position, name in enumerate(schema.arrow.names)]

    def as_lines(columns: list[pa.Array]) -> bytes:
        pieces: list[pa.Array | str] = []
        for key, array, kind in zip(keys, columns, schema.kinds, strict=True):
            pieces += [key, _as_json(array, kind)]
        return joined(pc.binary_join_element_wise(*pieces, "}\n", "", null_handling="replace", null_replacement="null"))

    file.writelines(map_in_threads(as_lines, column_slices(schema, batches)))


def column_slices(schema: FileSchema, batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.Array]]:
    """The columns of a few rows at a time, few enough that their text takes little memory."""
    name_bytes = len(encode(schema.arrow.names))  # each line of JSON repeats them
    most_rows = max(1, min(_CELLS_AT_ONCE // len(schema.kinds), _NAME_BYTES_AT_ONCE // name_bytes))
    as_numbers = schema.style.booleans_as_numbers
    for batch in batches:
        for start in range(0, batch.num_rows, most_rows):
            columns = batch.slice(start, most_rows).columns
            yield [array.cast(pa.int8()) if as_numbers and array.type == pa.bool_() else array for array in columns]


def _as_json(array: pa.Array, kind: str) -> pa.Array:
    text = cast_exactly(array, pa.string())
    if kind not in ("string", "date", "timestamp"):
        return text
    quotes = pc.if_else(text.is_valid(), '"', None)
    return pc.binary_join_element_wise(quotes, escaped_for_json(text.fill_null("")), '"', "")


def _escape_formulas(text: pa.Array) -> tuple[pa.Array, int]:
    is_formula = _is_formula(text)
    if not is_formula.true_count:
        return text, 0
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text), is_formula.true_count


def unescape_formulas(text: pa.Array) -> pa.Array:
    """The values that were written as this text."""
    is_escaped = pc.and_(_is_formula(text), pc.starts_with(text, "'"))
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(text, 1), text) if is_escaped.true_count else text


def _is_formula(text: pa.Array) -> pa.Array:
    suspect = pc.match_substring_regex(text, _FORMULA)
    return pc.and_not(suspect, pc.match_substring_regex(text, _NUMBER_OR_PHONE)) if suspect.true_count else suspect


def _quote(text: pa.Array, delimiter: str) -> pa.Array:
    """Empty text is quoted to tell it from null, and any common separator in case a spreadsheet splits on that one."""
    needs_quotes = pc.match_substring_regex(text, f'^$|["\r\n\t;{delimiter}]|^\ufeff')
    if not needs_quotes.true_count:
        return text
    return pc.if_else(
        needs_quotes, pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', ""), text
    )
