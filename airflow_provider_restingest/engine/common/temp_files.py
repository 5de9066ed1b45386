"""Temporary files, and the error for when there is no room for them."""

import errno
import io
import mmap
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from .errors import LoadError, RestIngestError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Each mapping holds a file descriptor, so there must not be many in a few megabytes.
_FEWEST_MAPPED_BYTES = 512 << 10
_MOST_HELD_BYTES = 256 << 10
ALIGNMENT = 8
"""Arrow wants its buffers at a multiple of this."""


class SpillFile:
    """An append-only temporary file. A failed write raises `error`: "cannot {purpose}".

    A small first write stays in memory, as for a small load it is the only one.
    """

    def __init__(self, purpose: str, error: type[RestIngestError]) -> None:
        self.size = 0
        self._purpose, self._error = purpose, error
        self._file: IO[bytes] | None = None
        self._held = b""

    def __del__(self) -> None:
        discard(self._file)

    def append(self, *parts: bytes | memoryview) -> int:
        """Returns the offset at which the parts start."""
        offset, length = self.size, sum(map(len, parts))
        if not offset and length <= _MOST_HELD_BYTES:
            self._held = b"".join(parts)
        else:
            self._write(offset - len(self._held), [self._held, *parts])
        self.size += length
        return offset

    def append_aligned(self, parts: Iterable[bytes | memoryview]) -> tuple[int, list[slice]]:
        """Start each part at a multiple of ALIGNMENT. Returns the offset of the first, and where each is from there."""
        gap = bytes(-self.size % ALIGNMENT)
        padded: list[bytes | memoryview] = [gap]
        places, start = [], 0
        for part in parts:
            padding = bytes(-len(part) % ALIGNMENT)
            padded += [part, padding]
            places.append(slice(start, start + len(part)))
            start += len(part) + len(padding)
        return self.append(b"".join(padded)) + len(gap), places  # many small writes take twice as long

    def _write(self, offset: int, parts: list[bytes | memoryview]) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
            self._file.seek(offset)
            self._file.writelines(parts)
            self._file.flush()
        except OSError as error:
            problem = f"cannot {self._purpose} in {tempfile.gettempdir()} ({error.strerror})"
            raise self._error(f"{problem}. Free space there, or set TMPDIR", transient=True) from None
        self._held = b""

    def read(self, offset: int, length: int) -> bytes:
        """Several readers may call this at once, as it moves no position."""
        held = self._held
        if held or self._file is None:
            return held[offset : offset + length]
        return os.pread(self._file.fileno(), length, offset)

    def view(self, offset: int, length: int) -> bytes | memoryview:
        """Like `read`, but a long stretch is mapped: it is not copied, and what nobody looks at costs nothing."""
        if self._file is None or length < _FEWEST_MAPPED_BYTES or offset % ALIGNMENT:
            return self.read(offset, length)
        before = offset % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._file.fileno(), before + length, access=mmap.ACCESS_READ, offset=offset - before)
        return memoryview(mapped)[before:]

    def stream(self, offset: int) -> IO[bytes]:
        """The file itself from `offset` on, to be read before the next write."""
        file = io.BytesIO(self._held) if self._held or self._file is None else self._file
        file.seek(offset)
        return file


def temp_database() -> sqlite3.Connection:
    """A private database that SQLite moves to a temporary file once it outgrows a few megabytes."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript("pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -2000")
    return database


def discard(file: IO[bytes] | None) -> None:
    """Close a temporary file. After a failed write, that fails too, for bytes that nobody needs any more."""
    if file:
        with suppress(OSError):
            file.close()


@contextmanager
def temp_file_errors() -> Iterator[None]:
    """Destinations explain their own errors, so a full disk that gets this far is the temporary folder's."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        # The text is tempfile's, for when it can write to none of the folders that it knows.
        if isinstance(error, OSError) and error.errno not in _NO_ROOM and "No usable temporary" not in str(error):
            raise
        raise LoadError(f"cannot write a temporary file ({error}). Free space, or set TMPDIR", transient=True) from None
