"""A local or mounted file system, where a rename is atomic and the kernel frees a dead process's locks."""

import ctypes
import errno
import fcntl
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ...common.errors import LoadError
from . import volume
from .volume import StillHeld, Volume

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EPERM)


class Disk(Volume):
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self.url = str(self._root)

    def entries(self, folder: str) -> set[str]:
        try:
            with os.scandir(f"{self.url}/{folder}") as found:
                return {entry.name + "/" * entry.is_dir() for entry in found}
        except FileNotFoundError:
            return set()

    def open(self, name: str) -> IO[bytes]:
        return open(f"{self.url}/{name}", "rb")  # noqa: PTH123 (to make the Path takes longer than to open it)

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        path = Path(os.path.realpath(self._root / name))  # `resolve` makes a RuntimeError of a loop of links
        # The draft's name is fixed, so the next writer takes over what a killed one left.
        draft = path.with_name(f".{path.name}.draft")
        with _locked(draft) as file:
            try:
                file.truncate()
                with suppress(FileNotFoundError, PermissionError):
                    shutil.copymode(path, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
        _sync(path.parent)

    @contextmanager
    def create_new(self, name: str) -> Iterator[IO[bytes]]:
        """With no draft to rename, it waits for the disk once rather than twice."""
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)

    def move(self, name: str, to: str) -> None:
        (self._root / name).replace(self._root / to)
        _sync((self._root / to).parent)

    def remove(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        _remove_tree(self._root / folder)

    @contextmanager
    def lock(self, folder: str) -> Iterator[StillHeld]:
        with _locked(self._root / folder / "lock"):
            yield lambda: None

    def check_publishable(self, folder: str) -> None:
        path = self._root / folder
        if path.exists() and path.stat().st_dev != self._root.stat().st_dev:
            raise LoadError(
                f"{path} is on another file system than {self._root}, so it cannot be changed in one step. "
                "Mount or link the folder that `url` names, not the table's own"
            )

    def publish(self, work: str, folder: str, put: Collection[str], drop: Collection[str], held: StillHeld) -> None:
        new, swap, aside = (self._root / work / name for name in ("new", "swap", "aside"))
        table = (self._root / folder).resolve()
        if aside.exists() and not table.exists():
            aside.rename(table)
        if len(put) + len(drop) > 1:
            _remove_tree(swap)
            _assemble(swap, table, [new / name for name in put], leave_out={*put, *drop})
            _swap_in(swap, table, aside)
            return
        # One file is one atomic step, however many the folder has.
        table.mkdir(parents=True, exist_ok=True)
        for name in put:
            if (new / name).exists():
                (new / name).replace(table / name)
        for name in drop:
            (table / name).unlink(missing_ok=True)
        _sync(table)

    def clear_work(self, work: str) -> None:
        """To make and remove the two folders for each commit would cost as much as to write a small file."""
        if self.has_leftovers(work):
            self.remove_folder(work)


@contextmanager
def _locked(path: Path) -> Iterator[IO[bytes]]:
    """The file at `path`, made if need be, which no one else has open through this function."""
    deadline = time.monotonic() + volume.LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b") as file:
            if _take(file, path):
                yield file
                return
        time.sleep(0.02)
    raise volume.lock_timeout(str(path))


def _take(file: IO[bytes], path: Path) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file.fileno()), path.stat())  # the last holder may have renamed it
    except (BlockingIOError, FileNotFoundError):
        return False


def _assemble(swap: Path, table: Path, files: list[Path], leave_out: set[str]) -> None:
    """Build the table's next folder without copying data. What others keep in it, and its permissions, carry over."""
    if table.exists():
        shutil.copytree(
            table,
            swap,
            symlinks=True,
            copy_function=_link,
            ignore=lambda folder, _: leave_out if Path(folder) == table else (),
        )
        with suppress(PermissionError):
            os.chown(swap, -1, table.stat().st_gid)
    else:
        swap.mkdir()
    for file in files:
        _link(file, swap / file.name)
    _sync(swap)


def _link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        shutil.copy2(source, target)


def _swap_in(swap: Path, table: Path, aside: Path) -> None:
    if not table.exists():
        table.parent.mkdir(parents=True, exist_ok=True)
        swap.rename(table)
    elif not _exchange(swap, table):
        _remove_tree(aside)
        table.rename(aside)
        swap.rename(table)
    _sync(table.parent)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where that cannot be done, as on NFS and outside Linux."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0:
        return True
    if (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), str(other))
    return False


def _remove_tree(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)
