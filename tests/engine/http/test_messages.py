"""Replies as odd servers write them, and requests as they go out. The reference is h11, which httpx uses."""

import socketserver
import threading
from contextlib import ExitStack, suppress

import h11
import httpcore
import pytest
from hypothesis import strategies as st

from airflow_provider_restingest.engine.http.messages import MOST_HEAD_BYTES, Reply, request_bytes
from airflow_provider_restingest.engine.http.request import Request
from tests.fuzz.support import damaged, fuzz, made_of
from tests.support.api import hook, refused

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
WHOLE = {
    "length": OK + b"Content-Length: 2 \r\n\r\nab",
    "length twice": OK + b"Content-Length: 2\r\nX: y\r\ncontent-length: 2\r\n\r\nab",
    "length as a list": OK + b"Content-Length: 2, 2\r\n\r\nab",
    "until it closes": b"HTTP/1.0 200 OK\r\n\r\nab",
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Length: 2\n\nab",
    "no reason": b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nab",
    "folded header": OK + b"X: a\r\n b\r\nContent-Length: 2\r\n\r\nab",
    "odd bytes in a header": OK + b"X: \x01\xe4\r\nEmpty:\r\nContent-Length: 2\r\n\r\nab",
    "chunks": OK + CHUNKED + b"\r\n1 \r\na\r\n1;x=y\r\nb\r\n0\r\nTrailer: v\r\n\r\n",
    "chunks and a length": OK + b"Content-Length: 1\r\n" + CHUNKED + b"\r\n2\r\nab\r\n0\r\n\r\n",
    "interim replies": b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n"
    + OK
    + b"Content-Length: 2\r\n\r\nab",
    "offers an upgrade": OK + b"Upgrade: h2c\r\nConnection: Upgrade\r\nContent-Length: 2\r\n\r\nab",
}
BROKEN = {
    "two lengths": OK + b"Content-Length: 2\r\nContent-Length: 1\r\n\r\nab",
    "space behind a name": OK + b"Content-Length : 3\r\n\r\nab",
    "no header": OK + b"not a header\r\nLink: <next>\r\nContent-Length: 2\r\n\r\nab",
    "a chunk's size is wrong": OK + CHUNKED + b"\r\n1\r\nab\r\n0\r\n\r\n",
    "packed for transfer": OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    "another protocol": b"SSH-2.0-OpenSSH\r\n\r\n",
    "switches protocols": b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\nConnection: Upgrade\r\n\r\n",
    "endless header": OK + b"X: " + b"a" * 2 * MOST_HEAD_BYTES + b"\r\n\r\n",
    "endless trailer": OK + CHUNKED + b"\r\n0\r\nX: " + b"a" * 2 * MOST_HEAD_BYTES + b"\r\n\r\n",
}


def ours(data, step=1 << 16):
    pieces = (data[start : start + step] for start in range(0, len(data), step))
    reply = Reply("GET", lambda: next(pieces, b""))
    return reply.status, dict(reply.headers).get(b"X"), b"".join(reply.body())


def reference(data):
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
    client.receive_data(data)
    client.receive_data(b"")
    events = []
    while not isinstance(event := client.next_event(), h11.EndOfMessage):
        events.append(event)
    (head,) = [event for event in events if isinstance(event, h11.Response)]
    body = b"".join(event.data for event in events if isinstance(event, h11.Data))
    return head.status_code, dict(head.headers.raw_items()).get(b"X"), body


@pytest.mark.parametrize("name", WHOLE)
def test_reply_is_read_however_it_is_cut_into_packets(name):
    expected = reference(WHOLE[name])
    assert expected[2] == b"ab"
    assert {ours(WHOLE[name], step) for step in (1, 2, 3, 7, 1000)} == {expected}


@pytest.mark.parametrize("name", [name for name in WHOLE if name != "until it closes"])
def test_reply_that_is_cut_anywhere_fails(name):
    for end in range(len(WHOLE[name])):
        with pytest.raises(httpcore.RemoteProtocolError):
            ours(WHOLE[name][:end])


@pytest.mark.parametrize("name", BROKEN)
def test_broken_reply_fails(name):
    with pytest.raises(httpcore.RemoteProtocolError):
        ours(BROKEN[name])


@fuzz(damaged(st.sampled_from([each.decode("latin-1") for each in WHOLE.values()]), ("\r\n", "\n", ":", "0", "2", " ")))
def test_damaged_reply_fails_or_has_the_body_that_the_reference_reads(text):
    data = text.encode("latin-1", "replace")
    with suppress(httpcore.RemoteProtocolError, h11.RemoteProtocolError):
        assert ours(data)[::2] == reference(data)[::2]


TEXTS = made_of("\r", "\n", "\r\n", " ", ":", "\0", "a", "Host: b", most=4)


@fuzz(st.just("GET") | TEXTS, st.just("/") | TEXTS, st.just("x") | TEXTS, TEXTS)
def test_text_in_a_request_stays_in_its_place(method, target, name, value):
    try:
        data = request_bytes(method, target.encode(), [(b"Host", b"a"), (name.encode(), value.encode())])
    except httpcore.LocalProtocolError:
        return
    request_line, _, header, *rest = data.decode().split("\r\n")
    assert (request_line.split(" "), header.partition(": ")) == ([method, target, "HTTP/1.1"], (name, ": ", value))
    assert (rest, data.count(b"\n"), data.count(b"\r")) == (["", ""], 4, 4)


@pytest.mark.parametrize("header", [(b"Content-Length", b"1"), (b"Transfer-Encoding", b"gzip")])
def test_request_whose_headers_misstate_its_body_is_refused(header):
    with pytest.raises(httpcore.LocalProtocolError):
        request_bytes("POST", b"/", [header], b"ab")


def test_request_in_chunks():
    server = h11.Connection(h11.SERVER)
    server.receive_data(request_bytes("POST", b"/", [(b"Host", b"a"), (b"Transfer-Encoding", b"chunked")], b"x" * 20))
    _, body, end = (server.next_event() for _ in range(3))
    assert (body.data, end) == (b"x" * 20, h11.EndOfMessage())


@pytest.fixture
def answering():
    """Starts a server that gives these replies in turn. It notes the connection on which each request came."""
    with ExitStack() as stack:

        def start(*replies):
            waiting, ports = list(replies), []

            class Handler(socketserver.BaseRequestHandler):
                def handle(self):
                    while self.request.recv(65536):
                        ports.append(self.client_address[1])
                        self.request.sendall(waiting.pop(0))

            server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return hook(f"http://127.0.0.1:{server.server_address[1]}", {"retries": 0, "timeout": 5}), ports

        yield start


@pytest.mark.parametrize(
    ("method", "first", "connections"),
    [
        ("GET", WHOLE["length"], 1),
        ("GET", WHOLE["chunks"], 1),
        ("HEAD", OK + b"Content-Length: 2\r\n\r\n", 1),
        ("GET", b"HTTP/1.1 204 None\r\nContent-Length: 2\r\n\r\n", 1),
        ("GET", b"HTTP/1.1 204 None\r\n\r\n{}", 2),
        ("GET", OK + b"Content-Length: 0\r\n\r\n", 1),
        ("GET", OK + b"Connection: close\r\nContent-Length: 0\r\n\r\n", 2),
        ("GET", OK + b"Connection: Close\r\nConnection: TE\r\nContent-Length: 2\r\n\r\nab", 2),
        ("DELETE", b"HTTP/1.1 204 None\r\nConnection: close\r\n\r\n", 2),
        ("GET", b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nab", 2),
        ("GET", WHOLE["length"] + WHOLE["length"], 2),
        ("GET", WHOLE["length"] + b"HTT", 2),
    ],
)
def test_connection_is_used_again_only_after_one_whole_reply(answering, method, first, connections):
    api, ports = answering(first, OK + b"Content-Length: 3\r\n\r\nnew")
    with api.client() as client:
        request = Request(method, client.url("items"))
        client.fetch(request, client.checked)
        assert client.fetch(Request("GET", request.url), client.checked).content == b"new"
    assert len(set(ports)) == connections


def test_connection_that_the_request_closes_is_not_used_again(answering):
    api, ports = answering(WHOLE["length"], WHOLE["length"])
    with api.client() as client:
        for _ in range(2):
            client.fetch(Request("GET", client.url("items")).with_headers({"Connection": "close"}), client.checked)
    assert len(set(ports)) == 2


def test_broken_reply_says_why(answering):
    api, _ = answering(BROKEN["two lengths"])
    with refused("ResponseError", "not valid HTTP", "Content-Length"):
        api.request("GET", "items")
