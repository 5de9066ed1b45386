"""An Iceberg table's location as a Volume, reached in the same way and with the same credentials as its data."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow.fs
from fsspec.implementations.arrow import ArrowFSWrapper
from pyiceberg.io.fsspec import FsspecFileIO
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import Table

from ...common.errors import ConfigError
from ..files.bucket import Bucket
from ..files.disk import Disk
from ..files.volume import Volume

_RENEW_SECONDS = 600


def volume_of(table: Table) -> Volume:
    scheme, _, path = PyArrowFileIO.parse_location(table.location())
    return Disk(Path(path)) if scheme == "file" else _TableBucket(table)


class _TableBucket(Bucket):
    def __init__(self, table: Table) -> None:
        self._table, self._opened_at = table, time.monotonic()
        fs, root = _file_system(table)
        super().__init__(fs, urlsplit(table.location()).scheme, root)

    def remove_folder(self, folder: str) -> None:
        """Arrow leaves a marker object for each folder that it empties, and removes those only in this way."""
        with suppress(FileNotFoundError):
            self._call("rm", self._path(folder), recursive=True)

    def _call(self, method: str, *arguments: str, **options: int) -> Any:
        # A catalog may hand out credentials with a table, and they run out long before a slow load does.
        if time.monotonic() - self._opened_at > _RENEW_SECONDS:
            with suppress(Exception):  # the old ones may still do, and the next call tries again
                self._fs, _ = _file_system(self._table.catalog.load_table(self._table.name()))
                self._opened_at = time.monotonic()
        return super()._call(method, *arguments, **options)


class _ArrowFiles(ArrowFSWrapper):  # type: ignore[misc]
    """fsspec's own versions of these make several requests more, and create buckets."""

    cachable = False

    def put_file(self, source: str, target: str, **_: int) -> None:
        pyarrow.fs.copy_files(source, target, pyarrow.fs.LocalFileSystem(), self.fs)

    def get_file(self, source: str, target: str, **_: int) -> None:
        try:
            pyarrow.fs.copy_files(source, target, self.fs, pyarrow.fs.LocalFileSystem())
        except OSError:
            # Arrow asks for the size and then for the bytes, and has no clear error for a file that goes in between.
            if self.fs.get_file_info(source).type == pyarrow.fs.FileType.NotFound:
                raise FileNotFoundError(source) from None
            raise


def _file_system(table: Table) -> tuple[Any, str]:
    """An fsspec file system, and the table's location in it."""
    io, location = table.io, table.location()
    if isinstance(io, PyArrowFileIO):
        scheme, host, path = io.parse_location(location)
        return _ArrowFiles(io.fs_by_scheme(scheme, host)), path
    if isinstance(io, FsspecFileIO):
        parts = urlsplit(location)
        fs = io.get_fs(parts.scheme, parts.hostname)
        return fs, fs._strip_protocol(location)
    raise ConfigError(
        f"`py-io-impl` is {type(io).__name__}, which cannot list files. Use PyArrowFileIO or FsspecFileIO"
    )
