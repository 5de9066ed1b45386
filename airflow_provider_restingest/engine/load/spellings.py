"""Keeps two keys from becoming one in a store that puts U+FFFD in the place of NUL.

Each stored key with a U+FFFD has a partition state, named by its digest, with the digest of the key as it was sent.
"""

import json
from collections.abc import Iterator, Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from ..common.digests import digest
from ..common.errors import DataError
from ..tables.column_types import TEXT
from .rowset import RowSet, identities, pick
from .store import PARTITION, PARTITION_STATES, State, StateChange, StateKey, Store, readable
from .table_load import TableLoad

SPELLINGS = "#spellings"
FORMAT_VERSION = 1


def note_spellings(
    store: Store, states: Mapping[str, State], load: TableLoad, rows: RowSet
) -> dict[StateKey, StateChange]:
    """`rows` are the load's, with their keys as they are stored. Refuses a key that would take another's row."""
    key = pick(rows.schema, [column for column in load.key if column in rows.schema])
    texts = {column: kind for column, kind in key.items() if kind == TEXT}
    is_affected = rows.select(texts).mask(_has_replacement_character) if texts else b""
    if 1 not in is_affected:
        return {}
    state_key = StateKey(load.table, SPELLINGS)
    readable(states.get(SPELLINGS), state_key, FORMAT_VERSION)
    as_stored, as_sent = (each.select(key).where(is_affected) for each in (rows, RowSet.of(load.rows)))
    spellings = RowSet.collect(PARTITION_STATES, _spellings(as_stored, as_sent)).distinct()
    known = RowSet.collect(PARTITION_STATES) if load.is_read_anew else store.partition_states(state_key, spellings)
    both = spellings.followed_by(known).distinct()
    if len(both.select({PARTITION: TEXT}).distinct()) < len(both):
        raise DataError(
            f"table {load.table!r}: two keys differ only where one has a NUL and the other U+FFFD, which this database "
            "stores alike, so nothing was changed. Tell them apart with `transform`. If the API has just changed how "
            'it spells one key, trigger the DAG with the conf {"full_refresh": true}'
        )
    new = spellings.without(known)
    return {state_key: StateChange({"version": FORMAT_VERSION}, new)} if new else {}


def _has_replacement_character(texts: pa.RecordBatch) -> pa.Array:
    return reduce(pc.or_kleene, (pc.match_substring(column, "\ufffd") for column in texts.columns))


def _spellings(as_stored: RowSet, as_sent: RowSet) -> Iterator[pa.RecordBatch]:
    for batches in zip(as_stored.batches(), as_sent.batches(), strict=True):
        names, sent = ([digest(key).hex() for key in identities(batch).to_pylist()] for batch in batches)
        yield pa.record_batch([names, [json.dumps({"sent": each}) for each in sent]], list(PARTITION_STATES))
