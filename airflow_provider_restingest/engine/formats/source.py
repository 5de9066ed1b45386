"""One file to read: a response's body, or what an archive held."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import webencodings

from ..common.errors import ConfigError, ResponseError
from ..common.spill import MAX_RECORD_BYTES, record_too_large
from ..config.formats import find_encoding
from ..http.response import Body

_START_BYTES = 4096
ENCODING_FIX = "Name its encoding in `format`, such as format={'type': ..., 'encoding': 'cp1252'}"


class EncodingError(ResponseError):
    """The bytes are not text in the encoding that was tried."""


@dataclass(frozen=True)
class SourceFile:
    body: Body
    name: str = ""
    media_type: str = ""
    charset: str | None = None
    archived: bool = False
    unpack: Callable[[], Iterator[bytes]] | None = None
    """Gives all of a long text that stays packed. `body` then holds only its start, which is too long for memory."""

    def chunks(self) -> Iterator[bytes]:
        return self.unpack() if self.unpack else self.body.chunks()

    def start(self, encoding: str | None = None) -> str:
        """The first characters that are not blank, to tell what kind of text this is."""
        text: str = webencodings.decode(self.body.read(_START_BYTES), self._encoding(encoding))[0]
        return text.lstrip()

    def text(self, encoding: str | None) -> Iterator[str]:
        """The text in pieces, by its byte-order mark, else `encoding`, else the declared charset, else UTF-8."""
        with self.decoding(encoding):
            yield from webencodings.iter_decode(self.chunks(), self._encoding(encoding), errors="strict")[0]

    def utf8(self, encoding: str | None) -> Iterator[bytes]:
        """The same text as UTF-8. If the body is in that already, it is passed on unchecked: see `decoding`."""
        _, used = webencodings.decode(self.body.read(len(BOM_UTF8)), self._encoding(encoding))
        if used.name != "utf-8":
            return map(str.encode, self.text(encoding))
        chunks = self.chunks()
        return chain([next(chunks, b"").removeprefix(BOM_UTF8)], chunks)

    @contextmanager
    def decoding(self, encoding: str | None) -> Iterator[None]:
        """Explains a failure to decode this file's bytes."""
        try:
            yield
        except UnicodeError as error:
            tried = encoding or self.charset or "utf-8"
            raise EncodingError(
                f"the text is not valid {tried} ({getattr(error, 'reason', error)}). {ENCODING_FIX}"
            ) from None

    def lines(self, encoding: str | None) -> Iterator[list[str]]:
        """Runs of whole lines with their ends."""
        with self.decoding(encoding):
            yield from map(split_lines, self.whole_lines(encoding))

    def whole_lines(self, encoding: str | None) -> Iterator[bytes]:
        """`utf8` in pieces that end where a line does: with LF, CRLF or CR and nothing else."""
        unfinished: list[bytes] = []
        for data in self.utf8(encoding):
            end = data.rfind(b"\n") + 1
            end = max(end, data.rfind(b"\r", end, -1) + 1)  # a CR at the very end may be half of a CRLF
            if end:
                yield b"".join([*unfinished, memoryview(data)[:end]])
                unfinished.clear()
            unfinished.append(data[end:])
            if sum(map(len, unfinished)) > MAX_RECORD_BYTES:
                raise record_too_large("It is one line: check that `format` is right")
        if rest := b"".join(unfinished):
            yield rest

    def _encoding(self, encoding: str | None) -> webencodings.Encoding:
        try:
            return find_encoding(encoding or self.charset or "utf-8")
        except ConfigError:
            raise ResponseError(f"the declared encoding {self.charset!r} is unknown. {ENCODING_FIX}") from None


def split_lines(data: bytes) -> list[str]:
    return list(map(bytes.decode, data.splitlines(keepends=True)))
