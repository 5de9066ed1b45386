"""A table's ledger: who writes it and how. It is stored as one of the table's states, and commits with its rows."""

from collections.abc import Mapping

import msgspec

from ..common.errors import refuse_newer_format
from .store import State

LEDGER = "#writers"
FORMAT_VERSION = 2


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """One task, and the stream that it loads into the table. Entries with the same `writer` share their loads."""

    writer: int
    task: str
    source: str
    """What its load records are stored under."""
    reads: str
    keeps: str
    given_source: str | None = None
    conn_id: str = ""
    is_retired: bool = False
    """The writer has gone on with other settings, and keeps this entry only for its `source`."""
    key: list[str] = []
    """What its rows are merged by."""
    columns: str = ""
    """A digest of the endpoint's `columns`, `exclude` and `transform`."""
    replaced_at: int = 0
    """When the first request of its last overwrite or full refresh was sent."""


class Descendant(msgspec.Struct, omit_defaults=True):
    """A table that deletions reach, as each of its rows points to one in the table `parent`."""

    parent: str
    key: list[str] = []
    is_history: bool = False
    marks: bool = False
    reads: list[str] = []
    """The streams whose rows these are. An array table has none, as all its rows are."""


class Layout(msgspec.Struct, omit_defaults=True):
    """The settings that gave a writer's last load its columns."""

    types: dict[str, str] = {}
    shaped: dict[str, list[str]] = {}
    """The names in `columns`, `exclude`, `explode`, `keep_json` and `child_tables`."""


class Ledger(msgspec.Struct, omit_defaults=True):
    """Times are microseconds since the epoch."""

    version: int
    entries: list[Entry] = []
    layouts: dict[str, Layout] = {}
    """Each once, under the numbers of the writers that have it, with spaces between."""
    descendants: dict[str, Descendant] = {}
    """At any depth, parents first. Other tasks may be the ones that load them."""
    key: list[str] = []
    """What the table was last merged by."""
    respelled_keys: list[str] = []
    """Columns of that key with numbers which the API has spelled otherwise than they read as text."""
    history_at: int = 0
    """The time of the last commit, if the table keeps history."""
    shape: str = ""
    """A digest of all that decides which columns a record becomes."""
    shaped_since: int = 0
    """A row that was fetched before this time may have another shape, even if its record is unchanged."""
    version_column: str = ""
    versioned_since: int = 0
    """A row that was fetched before this time has its VERSION from another column."""
    absent_at: int = 0
    """The latest time in the list of absences."""
    pruned_at: int = 0
    """When old absences were last taken off that list."""
    forgotten_at: int = 0
    """The latest time of an absence that the list lacks, because it was too old or one of too many."""

    @classmethod
    def of(cls, states: Mapping[str, State], table: str) -> "Ledger":
        """`states` are the table's. One that was stored without a ledger gets an empty one."""
        state = states.get(LEDGER, {"version": FORMAT_VERSION})
        refuse_newer_format(f"the ledger of table {table!r}", state["version"], FORMAT_VERSION)
        return msgspec.convert({**state, "version": FORMAT_VERSION}, cls)

    def layout_of(self, writer: int) -> Layout | None:
        return next((layout for writers, layout in self.layouts.items() if str(writer) in writers.split()), None)

    def set_layout(self, writer: int, layout: Layout) -> None:
        if self.layout_of(writer) == layout:
            return
        sharing, others = [], {}
        for writers, each in self.layouts.items():
            numbers = [number for number in writers.split() if number != str(writer)]
            if each == layout:
                sharing += numbers
            elif numbers:
                others[" ".join(numbers)] = each
        self.layouts = {**others, " ".join([*sharing, str(writer)]): layout}

    def state(self) -> State:
        state: State = msgspec.to_builtins(self)
        return state
