"""A run's folder in the destination's staging area, which later runs clear away if it is abandoned."""

import io
import json
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import IO, Any, Self

from ..common.digests import digest
from ..common.errors import LoadError

FORMAT_VERSION = 1
ABANDONED_AFTER_SECONDS = 14 * 86_400
FROM_A_NEWER_RELEASE = "the staging in the destination is from a newer release. Upgrade this worker"
_STAMP = "stamp"


class StagingArea(ABC):
    """Files that tasks pass to each other through the destination, as they may run on different machines.

    A name is ASCII letters, digits, `-`, `_` and `.`, in segments joined by `/`, 200 characters at most.
    """

    @abstractmethod
    def put(self, name: str, content: IO[bytes]) -> None:
        """Store `content` from its position to its end, all or nothing, in place of any file of that name."""

    def put_rows(self, name: str, content: IO[bytes]) -> None:
        """`put` for rows and parents, which unlike a note may hold secrets."""
        self.put(name, content)

    @abstractmethod
    def get(self, name: str) -> IO[bytes] | None:
        """A local, rewound copy for the caller to close, or None."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The whole names of the files below `folder`, sorted."""

    @abstractmethod
    def delete(self, folder: str) -> None:
        """Remove the files below `folder`, if there are any."""


@dataclass(frozen=True)
class Workspace:
    staging: StagingArea
    path: str
    """`<purpose>/<owner>/<run>`, and below."""
    jobs_path: str | None = field(default=None, compare=False)
    """Where `jobs` lies, if not in its usual place."""

    @classmethod
    def of(cls, staging: StagingArea, purpose: str, owner: Any, run_id: str) -> Self:
        return cls(staging, f"{purpose}/{short_name(owner)}/{short_name(run_id)}")

    def __truediv__(self, name: str) -> "Workspace":
        return Workspace(self.staging, f"{self.path}/{name}")

    @property
    def jobs(self) -> "Workspace":
        """For the notes of export jobs. It lies beside this one, as they outlast checkpoints that are in doubt."""
        return Workspace(self.staging, self.jobs_path or f"{self.path}-jobs")

    @property
    def for_missed_windows(self) -> "Workspace":
        """The same, but with its jobs apart, as such a window can stay owed when the run's own is done."""
        return replace(self, jobs_path=f"{self.path}-missed")

    def folders(self) -> set[str]:
        below = (name.removeprefix(f"{self.path}/") for name in self.staging.names(self.path))
        return {name.partition("/")[0] for name in below if "/" in name}

    def put(self, name: str, content: IO[bytes]) -> None:
        with content:
            self.staging.put_rows(f"{self.path}/{name}", content)

    def get(self, name: str) -> IO[bytes] | None:
        return self.staging.get(f"{self.path}/{name}")

    def write(self, name: str, fields: dict[str, Any]) -> None:
        self.staging.put(f"{self.path}/{name}", io.BytesIO(json.dumps({"version": FORMAT_VERSION, **fields}).encode()))

    def read(self, name: str) -> dict[str, Any] | None:
        if (file := self.get(name)) is None:
            return None
        with file:
            fields: dict[str, Any] = json.load(file)
        if fields["version"] != FORMAT_VERSION:
            raise LoadError(FROM_A_NEWER_RELEASE)
        return fields

    def stamp(self, **fields: Any) -> None:
        """Call before the first `put`, and again to show that the run is alive."""
        self.write(_STAMP, {"at": time.time(), **fields})

    def read_stamp(self) -> dict[str, Any] | None:
        return self.read(_STAMP)

    def delete(self) -> None:
        self.staging.delete(self.path)

    def clean_up(self, *, is_window_owed: bool = False) -> None:
        """Delete this workspace, and those that the same owner's other runs left long ago.

        With `is_window_owed`, the jobs of missed windows stay for the retry.
        """
        owner = self.path.rpartition("/")[0]
        for run in {name.split("/")[2] for name in self.staging.names(owner)}:
            other = Workspace(self.staging, f"{owner}/{run}")
            is_own = other == self or other.path.startswith(self.jobs.path)
            is_own |= other == self.for_missed_windows.jobs and not is_window_owed
            if is_own or time.time() - (other.read_stamp() or {"at": 0})["at"] > ABANDONED_AFTER_SECONDS:
                other.delete()


def short_name(value: Any) -> str:
    return digest(value).hex()[:16]
