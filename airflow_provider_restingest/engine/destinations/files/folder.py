"""A table's folder and its bookkeeping, and the steps by which a commit changes both.

A commit writes its files under `work/` and `side/`, and then `next.json`. Until then nothing has happened. If its
process dies after that, the next one to take the lock finishes the commit. A commit to several tables writes one more
file after every `next.json`, its *decision*, without which they do not count.
"""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import quote

import msgspec

from ...common.errors import ConfigError, LoadError
from .manifest import Manifest, read_manifest
from .volume import BOOKKEEPING, Volume

_DECISION = "decision-"
_MAX_NAME_BYTES = 255
_BAD_SEGMENT = re.compile(r"^\.{0,2}$|[\\\x00-\x1f\x7f]")


class TableFolder:
    def __init__(self, volume: Volume, prefix: str, table: str) -> None:
        self.volume = volume
        self.name = folder_name(prefix, table)
        self.url = f"{volume.url}/{self.name}"
        self._home = f"{BOOKKEEPING}/tables/{quote(self.name, safe='')}"
        self.packs, self.copies, self.side = (f"{self._home}/{name}" for name in ("fingerprints", "copies", "side"))
        self._work = f"{self._home}/work"
        self.new_files = f"{self._work}/new"
        self._current, self._next = f"{self._home}/table.json", f"{self._home}/next.json"

    def has_bookkeeping(self) -> bool:
        return bool(self.volume.entries(self._home))

    def has_unfinished_commit(self) -> bool:
        return "next.json" in self.volume.entries(self._home)

    def read(self) -> tuple[Manifest | None, set[str]]:
        """The last commit's manifest, and the names in the folder that readers see."""
        manifest = read_manifest(self.volume, self._current)
        # Readers pass over names such as _SUCCESS and .DS_Store, and so do we.
        return manifest, {entry for entry in self.volume.entries(self.name) if not entry.startswith(("_", "."))}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the table's lock, with whatever a killed commit left behind finished or cleared away."""
        with self.volume.lock(self._home) as self._still_held:
            left = self.volume.entries(self._home)
            pending = read_manifest(self.volume, self._next) if "next.json" in left else None
            if pending and (pending.decided_by is None or self.volume.read(pending.decided_by)):
                self._publish(pending)
            elif pending or ("work/" in left and self.volume.has_leftovers(self._work)):
                self._take_back()
            for name in left:
                if name.startswith(_DECISION):
                    self._forget_decision(f"{self._home}/{name}")
                elif _DECISION in name:  # the draft of one
                    self.volume.remove(f"{self._home}/{name}")
            yield

    @staticmethod
    def commit(manifests: Mapping["TableFolder", Manifest]) -> None:
        """Change all these locked folders, or none. Their files have been written."""
        first = next(iter(manifests))
        decision = f"{first._home}/{_DECISION}{uuid.uuid4().hex}" if len(manifests) > 1 else None
        try:
            for folder, manifest in manifests.items():
                manifest.decided_by = decision
                folder._still_held()
                folder.volume.write(folder._next, msgspec.json.encode(manifest))
            if decision:
                for folder in manifests:
                    folder._still_held()
                first.volume.write(decision, msgspec.json.encode([folder._next for folder in manifests]))
        except Exception:
            # A write that failed may have been stored all the same. If that cannot be undone, the commit stands.
            with suppress(OSError, LoadError):
                if decision:
                    first._still_held()
                    first.volume.remove(decision)
                for folder in manifests:
                    folder.abandon()
            raise
        for folder, manifest in manifests.items():
            folder._publish(manifest)
        if decision:
            first.volume.remove(decision)

    def abandon(self) -> None:
        """Take back a commit of which nothing is published, and free its space."""
        with suppress(OSError, LoadError):
            self._take_back()

    def _take_back(self) -> None:
        self._still_held()
        self.volume.remove(self._next)
        self._sweep(read_manifest(self.volume, self._current))
        self._clear_work()  # last, as what is there tells the next load that there is something to sweep

    def _publish(self, manifest: Manifest) -> None:
        self.volume.publish(self._work, self.name, manifest.put, manifest.drop, self._still_held)
        self._sweep(manifest)  # while `next.json` is there, so that the next load finishes this too
        self._still_held()
        self.volume.move(self._next, self._current)
        self._clear_work()

    def _clear_work(self) -> None:
        self._still_held()
        self.volume.clear_work(self._work)

    def _forget_decision(self, name: str) -> None:
        """Remove the decision of a killed commit, once none of its tables waits for it."""
        promised = msgspec.json.decode(self.volume.read(name) or b"[]")
        pending = (read_manifest(self.volume, each) for each in promised)
        if not any(manifest and manifest.decided_by == name for manifest in pending):
            self.volume.remove(name)

    def _sweep(self, manifest: Manifest | None) -> None:
        """Remove the files that the manifest has no use for."""
        used = set()
        if manifest:
            used = manifest.side_files() | manifest.packs() | {part.copy for part in manifest.parts}
        unused = [
            f"{folder}/{name}"
            for folder in (self.packs, self.copies, self.side)
            for name in self.volume.entries(folder) - used
        ]
        self._still_held()
        for name in unused:
            self.volume.remove(name)


def folder_name(prefix: str, table: str) -> str:
    name = prefix + table
    segments = name.split("/")
    if not table or "/" in table or any(map(_BAD_SEGMENT.search, segments)) or segments[0].lower() == BOOKKEEPING:
        raise ConfigError(
            f"{name!r} cannot be a table's folder. Change the endpoint's `name` or the `prefix`: only the prefix may "
            f"hold '/', and no part may be empty, '.', '..' or {BOOKKEEPING!r}, or hold '\\' or a control character"
        )
    if len(quote(name, safe="")) > _MAX_NAME_BYTES:
        raise ConfigError(f"{name!r} is too long for a table's folder. Shorten the endpoint's `name` or the `prefix`")
    return name
