"""gzip and zip files, unpacked into the data files that they hold."""

import dataclasses
import fnmatch
import functools
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import IO

from ..common.errors import ResponseError
from ..common.spill import IN_MEMORY_BYTES
from ..common.wording import listed
from ..config.formats import Csv, Format, Tsv, Txt, Xls, Xlsx
from ..http.response import CHUNK_BYTES, Body, check_size, read_chunks
from .detect import XLS_START, ZIP_START, format_by_name
from .source import SourceFile

MAX_FILES = 10_000
MAX_LAYERS = 3
_GZIP_START = b"\x1f\x8b"
_NOT_DATA = re.compile(
    r"(^|/)(__MACOSX/|\.[^./]|~\$)"
    r"|(^|/)(read_?me|_SUCCESS|Thumbs\.db|desktop\.ini)(\.\w+)?$"
    r"|\.(md|pdf|docx?|html?|png|jpe?g|gif|xsd|md5|sha\d+|crc|sig)$",
    re.IGNORECASE,
)
_LICENCE = re.compile(r"(^|/)(licen[cs]e|notice|copying)(\.\w+)?$", re.IGNORECASE)
_UNSUPPORTED = re.compile(
    rb"(?P<bzip2>BZh\d1AY)|(?P<xz>\xfd7zXZ)|(?P<Zstandard>\x28\xb5\x2f\xfd)|(?P<SevenZip>7z\xbc\xaf)|(?P<RAR>Rar!\x1a)"
    rb"|(?P<PDF>%PDF-)|(?P<Parquet>PAR1\x15)|(?P<tar>.{257}ustar(?:\x00|  \x00))",
    re.DOTALL,
)
_SAME_READER: dict[type[Format] | None, type[Format]] = {Tsv: Csv, Xls: Xlsx}


class Unpacker:
    """Unpacks one response, with limits on the size and number of all its files together."""

    def __init__(self, given: Format | None, max_bytes: int, packed_size: int) -> None:
        self._given = given
        self._max_bytes = max_bytes
        self._packed_size = packed_size
        self.unpacked_bytes = 0
        self._files = 0

    def files(self, source: SourceFile, layers: int = 0) -> Iterator[SourceFile]:
        """The data files in `source`, or itself if it is not packed. Each must be read before the next is taken."""
        start = source.body.read(512)
        if other := _UNSUPPORTED.match(start):
            raise ResponseError(
                f"the reply is a {other.lastgroup} file, which cannot be read. Ask the API for JSON, XML, delimited "
                "text or Excel, plain or in gzip or zip"
            )
        if not start.startswith((_GZIP_START, *ZIP_START)):
            yield source
        elif start.startswith(_GZIP_START):
            _check_layers(layers)
            yield from self.files(self._gunzip(source), layers + 1)
        else:
            yield from self._unzip(source, layers)

    def _gunzip(self, source: SourceFile) -> SourceFile:
        """A long text is unpacked while it is parsed, which spares writing it to disk once more."""
        counted = 0

        def unpack() -> Iterator[bytes]:
            nonlocal counted
            size = 0
            for chunk in source.body.gunzipped_chunks(self._max_bytes):
                size += len(chunk)
                self._count(max(0, size - counted), 0)  # it may be read several times
                counted = max(counted, size)
                yield chunk

        as_body = functools.partial(Body, limit=self._max_bytes, packed_size=source.body.packed_size)
        start = as_body(islice(unpack(), IN_MEMORY_BYTES // CHUNK_BYTES + 1))
        if start.size <= IN_MEMORY_BYTES:
            return dataclasses.replace(source, body=start)
        if start.read(8).startswith((_GZIP_START, *ZIP_START, XLS_START)):
            return dataclasses.replace(source, body=as_body(unpack()))
        return dataclasses.replace(source, body=start, unpack=unpack)

    def _unzip(self, source: SourceFile, layers: int) -> Iterator[SourceFile]:
        try:
            with zipfile.ZipFile(source.body.open()) as archive:
                entries = [entry for entry in archive.infolist() if not entry.is_dir()]
                # zipfile reads no more than an entry's stated size, so a bomb shows before anything is unpacked.
                self._count(sum(entry.file_size for entry in entries), len(entries))
                if _is_workbook({part_name(entry.filename) for entry in entries}):
                    yield source
                    return
                _check_layers(layers)
                for entry in self._data_files(entries):
                    with _open(archive, entry) as file:
                        body = Body(read_chunks(file), self._max_bytes, packed_size=self._packed_size)
                    yield from self.files(SourceFile(body, entry.filename, archived=True), layers + 1)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise ResponseError(
                f"the zip file or workbook is cut or damaged ({type(error).__name__})", transient=True
            ) from None

    def _count(self, size: int, files: int) -> None:
        self.unpacked_bytes += size
        self._files += files
        check_size(self.unpacked_bytes, self._max_bytes, self._packed_size)
        if self._files > MAX_FILES:
            raise ResponseError(f"the archive holds more than {MAX_FILES:,} files. Ask the API for less at a time")

    def _data_files(self, entries: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
        data = [entry for entry in entries if _is_data(entry.filename)]
        if self._given and (pattern := self._given.files):
            named = [entry for entry in entries if _is_archive(entry) or _matches(entry.filename, pattern)]
            data = [entry for entry in named if _is_data(entry.filename)] or ([] if "*" in pattern else named)
        elif self._given:
            wanted = _reader_of(type(self._given))
            data = [entry for entry in data if _reader_of(format_by_name(entry.filename)) in (wanted, None)] or data
        elif len({_reader_of(format_by_name(entry.filename)) for entry in data}) > 1:
            raise ResponseError(
                f"the archive holds files of several formats: {_listed(data)}. Set `format` to the one to read, and "
                "narrow it with 'files' if need be, such as format={'type': 'csv', 'files': 'orders*'}"
            )
        if entries and not data:
            raise ResponseError(f"the archive holds no data file to read, only {_listed(entries)}. Check `format`")
        return data


def _check_layers(layers: int) -> None:
    if layers >= MAX_LAYERS:
        raise ResponseError(f"archives are nested more than {MAX_LAYERS} deep, as in a decompression bomb")


def _reader_of(kind: type[Format] | None) -> type[Format] | None:
    return _SAME_READER.get(kind, kind)


def _is_data(name: str) -> bool:
    is_licence = _LICENCE.search(name) and format_by_name(name) in (None, Txt)  # unlike license.csv
    return not (is_licence or _NOT_DATA.search(name))


def _is_archive(entry: zipfile.ZipInfo) -> bool:
    return entry.filename.lower().endswith(".zip")


def _matches(name: str, pattern: str) -> bool:
    return any(fnmatch.fnmatchcase(form.lower(), pattern.lower()) for form in (name, PurePosixPath(name).name))


def _listed(entries: list[zipfile.ZipInfo]) -> str:
    return listed([repr(entry.filename) for entry in entries], 10)


def part_name(name: str) -> str:
    """The name of a workbook's part as Excel compares it, whatever its letter case and slashes."""
    return posixpath.normpath(name.replace("\\", "/").lstrip("/")).lower()


def _is_workbook(names: set[str]) -> bool:
    if "xl/workbook.bin" in names or {"mimetype", "content.xml"} <= names:
        raise ResponseError("the reply is an .xlsb or OpenDocument file, which cannot be read. Ask for .xlsx or CSV")
    return "[content_types].xml" in names


def _open(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & 1:
        raise ResponseError(f"{entry.filename!r} in the archive needs a password. Ask the API for a plain zip file")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile unpacks bzip2 and LZMA without a bound on memory, and lacks Deflate64.
        raise ResponseError(f"{entry.filename!r} in the archive is not packed with deflate. Ask the API for gzip")
    return archive.open(entry)
