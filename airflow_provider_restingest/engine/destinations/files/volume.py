"""The few things that are asked of a local disk and of an object store alike."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from ...common.errors import LoadError

BOOKKEEPING = "_restingest"
LOCK_WAIT_SECONDS = 3600.0
_LASTING_ERRORS = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_LASTING_ERRNOS = (errno.ENAMETOOLONG, errno.ELOOP)

StillHeld = Callable[[], None]
"""Raises LoadError if the lock that gave it has been lost."""


class Volume(ABC):
    """Files below one root, named with `/`. Methods fail with OSError, which `explained` turns into LoadError."""

    url: str

    @abstractmethod
    def entries(self, folder: str) -> set[str]:
        """The names in a folder, those of folders with a `/` at the end. Empty if there is no such folder."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """A local file with this content, for the caller to close."""

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """A file to write, which takes this name as a whole if the block ends well. Parent folders are made."""

    def create_new(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Like `create`, for a file that only its commit will name. The sweep removes what a failure leaves."""
        return self.create(name)

    @abstractmethod
    def move(self, name: str, to: str) -> None: ...

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def remove_folder(self, folder: str) -> None:
        """Remove a folder with all that is in it, if it is there."""

    @abstractmethod
    def lock(self, folder: str) -> AbstractContextManager[StillHeld]:
        """Wait until no other thread, process or host holds the lock that is kept in this folder."""

    @abstractmethod
    def check_publishable(self, folder: str) -> None:
        """Raise LoadError if `publish` could never work on this folder."""

    @abstractmethod
    def publish(self, work: str, folder: str, put: Collection[str], drop: Collection[str], held: StillHeld) -> None:
        """Bring the files `put` from `<work>/new` into `folder`, and take `drop` out of it.

        If it is cut short at any point, calling it again finishes the job.
        """

    def has_leftovers(self, work: str) -> bool:
        return bool(self.entries(work) - {"new/"} or self.entries(f"{work}/new"))

    def clear_work(self, work: str) -> None:
        """Remove all that a commit has left in `work`. An empty `<work>/new` may stay."""
        self.remove_folder(work)

    def read(self, name: str) -> bytes | None:
        try:
            with self.open(name) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        with self.create(name) as file:
            file.write(content)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_lasting(error):
                message = f"cannot use {self.url}: {error}. Check the url, and the right to write there"
                raise LoadError(message) from None
            raise LoadError(
                f"cannot use {self.url}: {error}. Check that it can be reached and has free space, and run again",
                transient=True,
            ) from None


def is_lasting(error: OSError) -> bool:
    """Whether a retry would only meet it again."""
    return isinstance(error, _LASTING_ERRORS) or error.errno in _LASTING_ERRNOS


def lock_timeout(where: str) -> LoadError:
    return LoadError(
        f"another load has held {where} for more than {LOCK_WAIT_SECONDS:.0f} s. Run again when it has ended",
        transient=True,
    )
