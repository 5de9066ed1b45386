"""An HTTP response, whose body is downloaded in full: in memory while it is small, and else in a temporary file."""

import io
import tempfile
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any

import msgspec
from isal import igzip, isal_zlib

from ..common.errors import ResponseError, ResponseTooLarge
from ..common.json_values import decode, encode, to_python
from ..common.parallel import made_ahead
from ..common.temp_files import discard
from .redaction import Redactor

CHUNK_BYTES = 1 << 20
_IN_MEMORY_BYTES = 8 << 20
# Real exports shrink 5 to 100 times, and one layer of deflate reaches about 1,030.
_MAX_EXPANSION = 500
_EXPANSION_FREE_BYTES = 128 << 20
_QUOTED_CHARACTERS = 500
_SCANNED_BYTES = 64 << 10


class Body:
    def __init__(self, chunks: Iterable[bytes], limit: int, *, packed_size: int | None = None) -> None:
        """Take in all of `chunks`. Give `packed_size`, the bytes on the wire, where they are being decompressed."""
        self._file: IO[bytes] = io.BytesIO()
        self.size = 0
        held: list[bytes] = []
        for chunk in chunks:
            self.size += len(chunk)
            check_size(self.size, limit, packed_size)
            held.append(chunk)
            if self.size > _IN_MEMORY_BYTES:
                if isinstance(self._file, io.BytesIO):
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
                self._file.writelines(held)
                held.clear()
        if held:
            self._file = io.BytesIO(b"".join(held))  # unlike one that was written to, it is read without a copy
        self.packed_size = self.size if packed_size is None else packed_size

    def __del__(self) -> None:
        discard(self._file)

    def open(self) -> IO[bytes]:
        """The body's one file, rewound. Do not close it."""
        self._file.seek(0)
        return self._file

    def read(self, size: int = -1) -> bytes:
        """The first `size` bytes, or all."""
        return self.open().read(size)

    def chunks(self) -> Iterator[bytes]:
        return read_chunks(self.open())

    def keep_start(self) -> None:
        """Free the disk space of a body that has been parsed. What a message may quote of it stays."""
        if self.size > _IN_MEMORY_BYTES:
            self._file.truncate(_SCANNED_BYTES)

    def gunzipped(self, limit: int) -> "Body":
        return self._unpacked(self.gunzipped_chunks(limit), limit)

    def gunzipped_chunks(self, limit: int) -> Generator[bytes, None, None]:
        """ISA-L unpacks three times as fast as the standard library."""
        try:
            with igzip.open(self.open()) as file:  # type: ignore[no-untyped-call]
                yield from self._within_limits(read_chunks(file), limit)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise ResponseError(f"the gzip stream is cut or damaged ({error})", transient=True) from None

    def inflated(self, limit: int) -> "Body":
        try:
            return self._unpacked(self._within_limits(self._inflate(), limit), limit)
        except zlib.error as error:
            raise ResponseError(f"the deflate stream is cut or damaged ({error})", transient=True) from None

    def _unpacked(self, chunks: Generator[bytes, None, None], limit: int) -> "Body":
        with closing(made_ahead(chunks) if self.size > CHUNK_BYTES else chunks) as unpacked:
            return Body(unpacked, limit, packed_size=self.packed_size)

    def _within_limits(self, unpacked: Iterator[bytes], limit: int) -> Generator[bytes, None, None]:
        """The size is compared with the input read so far, to stop a bomb early."""
        size = 0
        for chunk in unpacked:
            size += len(chunk)
            check_size(size, limit, self.packed_size * self._file.tell() // max(self.size, 1))
            yield chunk

    def _inflate(self) -> Iterator[bytes]:
        inflater = zlib.decompressobj()
        for chunk in self.chunks():
            while chunk and not inflater.eof:
                yield inflater.decompress(chunk, CHUNK_BYTES)
                chunk = inflater.unconsumed_tail
        yield inflater.flush()
        if not inflater.eof:
            raise zlib.error("it ends early")


def read_chunks(file: IO[bytes] | igzip.IGzipFile) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def check_size(size: int, limit: int, packed_size: int | None = None) -> None:
    """Refuse a body that is over `limit`, or that expands as only a decompression bomb does."""
    if size > limit:
        raise ResponseTooLarge(
            f"the response is larger than max_response_bytes ({limit:,}). Ask for smaller pages, or raise "
            "max_response_bytes on the connection"
        )
    if packed_size is not None and size > max(_EXPANSION_FREE_BYTES, packed_size * _MAX_EXPANSION):
        raise ResponseError(
            f"{packed_size:,} bytes unpack to more than {_MAX_EXPANSION} times their size, which is taken for a "
            "decompression bomb. If the data is real, ask the API for it uncompressed"
        )


class Headers(Mapping[str, str]):
    """Response headers, looked up in any letter case. The values of a repeated header are joined with commas."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name.lower(), []).append(value)

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower()])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._values

    def get(self, name: str, default: Any = None) -> Any:
        """Mapping's own raises and catches an error for each header that is missing, as most that we ask for are."""
        values = self._values.get(name.lower())
        return default if values is None else ", ".join(values)

    def pairs(self) -> list[tuple[str, str]]:
        return [(name, value) for name, values in self._values.items() for value in values]

    def cookies(self) -> dict[str, str]:
        """The cookies that the reply sets, by name and without their attributes."""
        cookies = {}
        for line in self._values.get("set-cookie", []):
            name, _, value = line.partition(";")[0].partition("=")
            cookies[name.strip()] = value.strip()
        return cookies

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True, repr=False)  # the URL and the body may hold secrets
class Response:
    status: int
    headers: Headers
    body: Body
    url: str
    """Where the reply came from, after redirects and without the credentials that were added to it."""
    sent: int = 0
    """When the request that it answers was sent, in microseconds since the epoch."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def content(self) -> bytes:
        return self.body.read()

    def json(self) -> Any:
        try:
            return to_python(decode(self.content))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ResponseError(f"the reply is not JSON ({error})", status=self.status) from None

    def quote(self, redactor: Redactor, part: Any = None) -> str:
        """The start of the body, or of `part` of it, on one line. It is redacted first: a cut could split a secret."""
        said = self.body.read(_SCANNED_BYTES) if part is None else encode(part)[:_SCANNED_BYTES]
        text = redactor.redact(said.decode(errors="replace"))
        text = " ".join("".join(c if c.isprintable() else " " for c in text[: 8 * _QUOTED_CHARACTERS]).split())
        if len(text) > _QUOTED_CHARACTERS:
            return text[:_QUOTED_CHARACTERS] + "..."
        return text or "(no body)"
