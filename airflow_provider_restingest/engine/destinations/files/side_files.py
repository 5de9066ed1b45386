"""The files that a manifest names, which readers of the table never see."""

import io
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any, Protocol, TypeVar

import msgspec
import pyarrow as pa

from ...common.errors import LoadError
from ...tables.columns import FINGERPRINT
from .volume import Volume
from .writers import parquet

T = TypeVar("T")

_SMALL_BYTES = 2**20
_MOST_KEPT_BYTES = 16 * 2**20


class MissingSideFile(LoadError):
    pass


class SideFolders(Protocol):
    volume: Volume
    side: str
    packs: str


class SideFiles:
    """It keeps small files in memory, as one commit reads them several times and each reading may be a download."""

    def __init__(self, folder: SideFolders) -> None:
        self.folder, self._volume = folder, folder.volume
        self._kept: dict[str, bytes] = {}
        self._kept_bytes = 0

    def open(self, name: str, folder: str | None = None) -> IO[bytes]:
        path = f"{folder or self.folder.side}/{name}"
        try:
            return self.open_path(path)
        except FileNotFoundError:
            raise self.damaged(path) from None

    def open_path(self, path: str) -> IO[bytes]:
        if path not in self._kept:
            file = self._volume.open(path)
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            if size > _SMALL_BYTES:
                return file
            if self._kept_bytes + size > _MOST_KEPT_BYTES:
                self._kept, self._kept_bytes = {}, 0
            with file:
                self._kept[path] = file.read()
            self._kept_bytes += size
        kept: IO[bytes] = pa.BufferReader(self._kept[path])  # which Arrow reads without calling back into Python
        return kept

    @contextmanager
    def create(self, name: str, folder: str | None = None) -> Iterator[IO[bytes]]:
        path = f"{folder or self.folder.side}/{name}"
        with self._volume.create(path) as file:
            yield file
        self._kept.pop(path, None)

    def read_rows(self, name: str, columns: Collection[str], rows: int | None = None) -> Iterator[pa.RecordBatch]:
        try:
            with self.open(name) as file:
                yield from parquet.read(file, rows, columns)
        except pa.ArrowInvalid:
            raise self.damaged(f"{self.folder.side}/{name}") from None

    @contextmanager
    def new_rows(self, purpose: str, schema: pa.Schema) -> Iterator[tuple[str, parquet.RowGroups]]:
        """A new Parquet file's name, and its writer."""
        name = f"{purpose}-{uuid.uuid4().hex}.parquet"
        # Compressing fingerprints would take most of the time, and save a tenth.
        compression = {column: "none" if column == FINGERPRINT else "snappy" for column in schema.names}
        with (
            self._create_new(name) as file,
            parquet.RowGroups(file, schema, is_beside=True, compression=compression, write_statistics=False) as groups,
        ):
            yield name, groups

    def read_json(self, name: str, kind: type[T]) -> T:
        try:
            with self.open(name) as file:
                return msgspec.json.decode(file.read(), type=kind)
        except msgspec.DecodeError:
            raise self.damaged(f"{self.folder.side}/{name}") from None

    def write_json(self, purpose: str, content: Any) -> str:
        name = f"{purpose}-{uuid.uuid4().hex}.json"
        with self._create_new(name) as file:
            file.write(msgspec.json.encode(content))
        return name

    def _create_new(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return self._volume.create_new(f"{self.folder.side}/{name}")

    def damaged(self, path: str) -> LoadError:
        return MissingSideFile(
            f"{self._volume.url}/{path} is missing or cut short, so rows could be doubled. "
            "Restore it, or delete the table's folder and load it again"
        )
