"""What is stored about a table's folder: see docs/stored-formats.md. A change of meaning needs a new version."""

import uuid
from collections import deque
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace

from ...common.errors import LoadError, refuse_newer_format
from ...load.store import LoadRecord, State
from ...tables.column_types import ColumnType
from ...tables.columns import ColumnId
from . import version_1
from .volume import Volume

FORMAT_VERSION = 3


class FileColumn(msgspec.Struct, frozen=True):
    name: str
    type: ColumnType
    id: ColumnId | None = None
    """None for a column of adopted files, until a load brings a column of that name."""


class Style(msgspec.Struct, frozen=True):
    """The settings that decide how rows are written."""

    format: str
    sort_columns: bool
    booleans_as_numbers: bool
    escape_formulas: bool


class PackRange(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A run of fingerprints in a pack file, counted in fingerprints."""

    pack: str
    start: int
    count: int


class Load(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    record: LoadRecord
    serial: int
    """Counts the table's loads from 1. A load that is run again keeps its own."""
    lists: dict[str, PackRange] = {}


class LoadPage(msgspec.Struct, frozen=True):
    """A side file of older loads, and enough about them to tell when it need not be read."""

    name: str
    sources: list[str]
    window: tuple[datetime, datetime] | None
    """From the first start to the last end."""
    packs: list[str]


Bounds = tuple[int | str, int | str]


class Part(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A file in the table's folder, the side files that go with it, and what spares a load from opening them."""

    number: int
    rows: int
    size: int = 0
    """The bytes that its rows take in memory."""
    tag: str | None = None
    """The TAG of all its rows, if they have the same. Empty for adopted rows."""
    last_load: int = 0
    """It holds no row of a load with a greater serial."""
    versions: tuple[int, int] | None = None
    """No row's VERSION is outside these. None is not known."""
    indexed: dict[ColumnId, Bounds | None] = {}
    """The columns in `index`, each with its least and greatest value where that is of use."""
    index: str | None = None
    """A small part has none."""
    hidden: str | None = None
    """A Parquet file of the rows' hidden columns, in order. There is none if `tag` says it all."""
    hidden_values: dict[ColumnId, msgspec.Raw] = {}
    """What a small part has in place of that file: a JSON array for each column."""
    fingerprints: PackRange | None = None
    """Where version 1 kept the only hidden column that it had."""
    copy: str | None = None
    """For formats other than Parquet: a Parquet file of the same rows, from which the file can be written anew."""


class Books(msgspec.Struct, kw_only=True):
    """What a table of files remembers besides its rows. Delta and Iceberg tables store it too."""

    looked_up: list[ColumnId] = []
    """The columns by which loads have sought rows, and which each new part therefore indexes."""
    loads: list[Load] = []
    """The latest. The others are in `load_pages`."""
    last_load: int = 0
    load_pages: list[LoadPage] = []
    page_tags: str | None = None
    """A side file with a checksum of each tag that a page names."""
    last_pack: PackRange | None = None
    states: dict[str, State] = {}
    partitions: dict[str, str] = {}
    """By stream, the side file with the states of its partitions."""

    def side_files(self) -> set[str | None]:
        return {*(page.name for page in self.load_pages), self.page_tags, *self.partitions.values()}

    def packs(self) -> set[str]:
        ranges = [self.last_pack, *(each for load in self.loads for each in load.lists.values())]
        return {each.pack for each in ranges if each}.union(*(page.packs for page in self.load_pages))


class Manifest(Books):
    style: Style
    token: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex[:8])
    """In every file's name. It tells our files from others', and this table from an earlier one of the same name."""
    columns: list[FileColumn] = []
    parts: list[Part] = []
    last_number: int = 0
    is_adopted: bool = False
    put: list[str] = []
    """The files that the commit which wrote this manifest brings into the folder."""
    drop: list[str] = []
    """The files that it takes out."""
    decided_by: str | None = None
    """If that commit changes several tables: the file whose presence says that all of them are to change."""
    version: int = FORMAT_VERSION

    def side_files(self) -> set[str | None]:
        return super().side_files() | {name for part in self.parts for name in (part.hidden, part.index)}

    def packs(self) -> set[str]:
        return super().packs() | {part.fingerprints.pack for part in self.parts if part.fingerprints}

    def file_name(self, number: int) -> str:
        return f"part-{number:08}-{self.token}.{self.style.format}"

    def file_names(self) -> set[str]:
        """A table with no rows has the file 0, which holds its columns."""
        return {self.file_name(part.number) for part in self.parts} or {self.file_name(0)}

    def is_in(self, entries: set[str]) -> bool:
        return any(f"-{self.token}." in entry for entry in entries)


class Versioned(msgspec.Struct):
    version: int


_recent: deque[tuple[bytes, Manifest]] = deque(maxlen=8)
"""A run reads each table's manifest several times. To compare two is much faster than to hash one."""


def _decoded(content: bytes) -> Manifest | None:
    """None unless it is whole, and of this version. Callers share it, so they change only copies."""
    for known, manifest in _recent.copy():
        if known == content:
            return manifest
    with suppress(msgspec.DecodeError):
        manifest = msgspec.json.decode(content, type=Manifest)
        if manifest.version == FORMAT_VERSION:
            _recent.appendleft((content, manifest))
            return manifest
    return None


def read_manifest(volume: Volume, name: str) -> Manifest | None:
    """An older one is upgraded in memory, and stored in this version by the next commit."""
    content = volume.read(name)
    if content is None:
        return None
    try:
        if manifest := _decoded(content):
            return manifest
        version = msgspec.json.decode(content, type=Versioned).version
        refuse_newer_format(f"{volume.url}/{name}", version, FORMAT_VERSION)
        if version == 1:
            marks = volume.read(f"{name.rpartition('/')[0]}/marks.json") or b"{}"
            upgraded = version_1.upgraded(msgspec.json.decode(content), msgspec.json.decode(marks))
            return msgspec.convert({**upgraded, "version": FORMAT_VERSION}, Manifest)
        # Version 2 differs only in that no part has `hidden_values`.
        return replace(msgspec.json.decode(content, type=Manifest), version=FORMAT_VERSION)
    except (msgspec.DecodeError, KeyError) as error:
        raise LoadError(
            f"{volume.url}/{name} is damaged ({error}). Restore it, or delete it and load with adopt=True"
        ) from None
