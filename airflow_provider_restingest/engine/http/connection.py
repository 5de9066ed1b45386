"""A keep-alive connection, with a deadline for the whole of each reply."""

import base64
import contextlib
import functools
import socket
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass

import httpcore
import httpx

from ..common.urls import split_plain
from .messages import RawHeaders, Reply, asks_to_close, request_bytes

# A download earns a second beyond `timeout` for each 64 KiB, so a large reply has time and a dripping one has none.
_SLOWEST_BYTES_PER_SECOND = 64 << 10
_READ_BYTES = 256 << 10
_MOST_IDLE_SECONDS = 5


@dataclass(frozen=True, repr=False)  # the headers hold its password
class _Proxy:
    origin: httpcore.Origin
    headers: RawHeaders


class Connection:
    """A keep-alive connection to one origin. One thread uses it at a time, which is faster than a shared pool.

    Its sockets and TLS are httpcore's. httpx.Client would log each URL, and forward headers on redirects.
    """

    def __init__(self, context: ssl.SSLContext, proxy: str | None, timeout: float) -> None:
        self._context, self._timeout = context, timeout
        self._proxy = _proxy_at(proxy) if proxy else None
        self._stream: httpcore.NetworkStream | None = None
        self._deadline = self._usable_until = 0.0

    @contextlib.contextmanager
    def send(self, method: str, target: httpcore.URL, headers: RawHeaders, content: bytes | None) -> Iterator[Reply]:
        """Read the reply's body within the block, or the connection closes."""
        if self._proxy and target.scheme == b"http":  # it forwards the request, where for https it opens a tunnel
            message = request_bytes(method, bytes(target), [*headers, *self._proxy.headers], content or b"")
        else:
            message = request_bytes(method, target.target, headers, content or b"")
        self._deadline, reply = time.monotonic() + self._timeout, None
        try:
            reply = self._exchange(self._open_stream(target), method, message)
            yield reply
        finally:
            self._usable_until = time.monotonic() + _MOST_IDLE_SECONDS
            if not (reply and reply.leaves_connection_open) or asks_to_close(headers):
                self.close()

    def _open_stream(self, target: httpcore.URL) -> httpcore.NetworkStream:
        # An idle socket is readable once the server has closed it.
        if self._stream and time.monotonic() < self._usable_until and not self._stream.get_extra_info("is_readable"):
            return self._stream
        self.close()
        origin = target.origin
        first = self._proxy.origin if self._proxy else origin
        self._stream = httpcore.SyncBackend().connect_tcp(first.host.decode(), first.port, self._timeout)
        if self._proxy and first.scheme == b"https":
            self._stream = self._with_tls(self._stream, httpcore.default_ssl_context(), first)
        if origin.scheme == b"https":
            if self._proxy:
                self._open_tunnel(self._stream, self._proxy, origin)
            self._stream = self._with_tls(self._stream, self._context, origin)
        return self._stream

    def _with_tls(
        self, stream: httpcore.NetworkStream, context: ssl.SSLContext, origin: httpcore.Origin
    ) -> httpcore.NetworkStream:
        context.set_alpn_protocols(["http/1.1"])
        return stream.start_tls(context, origin.host.decode(), self._timeout)

    def _open_tunnel(self, stream: httpcore.NetworkStream, proxy: _Proxy, origin: httpcore.Origin) -> None:
        address = (b"[%s]:%d" if b":" in origin.host else b"%s:%d") % (origin.host, origin.port)
        message = request_bytes("CONNECT", address, [(b"Host", address), *proxy.headers])
        if (status := self._exchange(stream, "CONNECT", message).status) >= 300:
            raise httpcore.ProxyError(f"the proxy answered {status}")

    def _exchange(self, stream: httpcore.NetworkStream, method: str, message: bytes) -> Reply:
        with contextlib.suppress(httpcore.WriteError):  # a server may answer, and close, before it has read it all
            stream.write(message, self._timeout)
        return Reply(method, functools.partial(self._read, stream))

    def _read(self, stream: httpcore.NetworkStream) -> bytes:
        """A timeout for each read alone would never cut off a server that drips its headers or body."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise httpcore.ReadTimeout("deadline")
        data = stream.read(_READ_BYTES, min(left, self._timeout))
        self._deadline += len(data) / _SLOWEST_BYTES_PER_SECOND
        return data

    def interrupt(self) -> None:
        """End another thread's wait for the server."""
        if stream := self._stream:
            with contextlib.suppress(OSError):
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if stream := self._stream:
            self._stream = None
            stream.close()


def target_of(url: str) -> tuple[httpcore.URL, bytes]:
    """The URL as it is sent, and the value of its Host header."""
    if plain := split_plain(url):
        (origin, host), path = _parsed_origin(plain[0]), plain[1].encode()
        return httpcore.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=path), host
    return _parsed(url)


def _parsed(url: httpx.URL | str) -> tuple[httpcore.URL, bytes]:
    url = httpx.URL(url)
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path), url.netloc


_parsed_origin = functools.lru_cache(maxsize=64)(_parsed)


def _proxy_at(url: str) -> _Proxy:
    proxy = httpx.Proxy(url)
    if proxy.url.scheme not in ("http", "https"):
        raise ValueError(proxy.url.scheme)
    headers = []
    if proxy.raw_auth:
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(proxy.raw_auth))))
    return _Proxy(_parsed(proxy.url)[0].origin, headers)
