"""HTTP/1.1 messages as bytes. With llhttp as the parser, a request takes a third of the CPU that httpcore needs."""

import re
from collections.abc import Callable, Iterator

import httptools
from httpcore import LocalProtocolError, RemoteProtocolError

RawHeaders = list[tuple[bytes, bytes]]

MOST_HEAD_BYTES = 1 << 20
_is_name = re.compile(rb"[\w!#$%&'*+.^`|~-]+").fullmatch
_is_value = re.compile(rb"[^\0\r\n]*").fullmatch
_is_target = re.compile(rb"[!-~]+").fullmatch
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_LENGTH_HEADER = re.compile(rb"\ncontent-length:([^\n]*)", re.IGNORECASE)
_WITHOUT_BODY = (204, 304)


def request_bytes(method: str, target: bytes, headers: RawHeaders, content: bytes = b"") -> bytes:
    """Refuses any text that would end its line, and a body that the server would cut elsewhere than at its end."""
    is_valid = all(_is_name(name) and _is_value(value) for name, value in headers)
    if not (is_valid and _is_name(method.encode()) and _is_target(target)):
        raise LocalProtocolError("a part of the request is not allowed in HTTP")
    given = {name.lower(): value for name, value in headers}
    if given.get(b"transfer-encoding", b"").lower() == b"chunked":
        content = (b"%x\r\n%s\r\n" % (len(content), content) if content else b"") + b"0\r\n\r\n"
    elif b"transfer-encoding" in given or given.get(b"content-length", b"0") != b"%d" % len(content):
        raise LocalProtocolError("the headers do not describe the body")
    lines = b"".join([b"%s: %s\r\n" % pair for pair in headers])
    return b"%s %s HTTP/1.1\r\n%s\r\n%s" % (method.encode(), target, lines, content)


def asks_to_close(headers: RawHeaders) -> bool:
    return b"close" in b",".join([value for name, value in headers if name.lower() == b"connection"]).lower()


class _Parsed:
    """Collects what llhttp finds in one message. It calls the methods by these names."""

    def __init__(self) -> None:
        self.headers: RawHeaders = []
        self.parts: list[bytes] = []
        self.is_whole = False
        self.has_more = False
        """Whether anything came behind the message."""

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise RemoteProtocolError("a second reply")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value.rstrip(b" \t")))

    def on_body(self, part: bytes) -> None:
        self.parts.append(part)

    def on_message_complete(self) -> None:
        self.is_whole = True


class Reply:
    """The answer to a request with this method. Its status and headers are read at once, and its body on demand.

    `read` gives the next bytes from the server, or none once it has closed the connection.
    """

    def __init__(self, method: str, read: Callable[[], bytes]) -> None:
        self._read, self._unparsed = read, b""
        self.status = 0
        while self.status < 200:  # past interim replies, such as 103 Early Hints
            self._parse_head(self._read_head())
        self.headers = list(self._parsed.headers)  # a copy, as trailers join the other list
        # llhttp's `should_keep_alive` has forgotten the headers by now, if the reply has no body.
        self._keeps_alive = self._parser.get_http_version() == "1.1" and not asks_to_close(self.headers)
        names = [name.lower() for name, _ in self.headers]
        if not all(map(_is_name, names)):
            raise RemoteProtocolError("it is not valid HTTP: a header's name has a space or the like")
        if any(name.lower() == b"transfer-encoding" and value.lower() != b"chunked" for name, value in self.headers):
            raise RemoteProtocolError("its Transfer-Encoding is not `chunked`")
        self._ends_on_close = b"transfer-encoding" not in names and b"content-length" not in names
        self._parsed.is_whole |= method == "HEAD" or self.status in _WITHOUT_BODY

    @property
    def leaves_connection_open(self) -> bool:
        """Whether it has been read to its end, and the connection can take another request."""
        return self._keeps_alive and self._parsed.is_whole and not (self._unparsed or self._parsed.has_more)

    def body(self) -> Iterator[bytes]:
        """Raises if the connection closes before the length that was announced, or before the last chunk."""
        parsed, bytes_without_body = self._parsed, 0
        while not parsed.is_whole:
            data, self._unparsed = self._unparsed or self._read(), b""
            if not data and self._ends_on_close:
                return
            if not data:
                raise RemoteProtocolError("the server closed it within the body")
            self._feed(data)
            bytes_without_body = 0 if parsed.parts else bytes_without_body + len(data)
            _check_head_size(bytes_without_body)
            yield b"".join(parsed.parts)
            parsed.parts.clear()

    def _read_head(self) -> bytes:
        data, searched = self._unparsed, 0
        while not (end := _END_OF_HEAD.search(data, searched)):
            _check_head_size(len(data))
            if not (more := self._read()):
                raise RemoteProtocolError("the server closed it without a reply")
            data, searched = data + more, max(0, len(data) - 2)
        self._unparsed = data[end.end() :]
        return data[: end.end()]

    def _parse_head(self, head: bytes) -> None:
        self._parsed = _Parsed()
        self._parser = httptools.HttpResponseParser(self._parsed)
        # These are dangerous to a proxy, which passes messages on. Other clients take such replies too.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._feed(_with_length_once(head))
        self.status = self._parser.get_status_code()

    def _feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if not self._parsed.is_whole:
                raise RemoteProtocolError(f"it is not valid HTTP: {error}") from None
            self._parsed.has_more = True


def _with_length_once(head: bytes) -> bytes:
    """Some proxies repeat the Content-Length. RFC 9110 lets a client take that if all agree, but llhttp does not."""
    lengths = [each.strip() for line in _LENGTH_HEADER.findall(head) for each in line.split(b",")]
    if len(lengths) < 2 or len(set(lengths)) > 1:
        return head
    status_line, _, headers = _LENGTH_HEADER.sub(b"", head).partition(b"\n")
    return b"%s\nContent-Length: %s\r\n%s" % (status_line, lengths[0], headers)


def _check_head_size(size: int) -> None:
    if size > MOST_HEAD_BYTES:
        raise RemoteProtocolError(f"its headers are longer than {MOST_HEAD_BYTES:,} bytes")
