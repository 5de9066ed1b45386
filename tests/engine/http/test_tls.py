import base64
import select
import socket
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.support.api import refused
from tests.support.auth import get

CA = trustme.CA()
SERVER, CLIENT = CA.issue_cert("127.0.0.1"), CA.issue_cert("client.test")


def text(blob):
    return blob.bytes().decode()


TRUST = {"ca_cert": text(CA.cert_pem)}
IDENTITY = {"client_cert": text(CLIENT.cert_chain_pems[0]), "client_private_key": text(CLIENT.private_key_pem)}


class Handler(BaseHTTPRequestHandler):
    """Says whether the client showed a certificate. It also redirects, and tunnels as a proxy does."""

    def do_GET(self):
        target = self.path.partition("?to=")[2]
        self.send_response(302 if target else 200)
        self.send_header("Location", target)
        self.send_header("Content-Length", "1")
        self.end_headers()
        self.wfile.write(b"1" if self.connection.getpeercert() else b"0")

    def do_CONNECT(self):
        self.server.tunnels.append(self.headers)
        if "Proxy-Authorization" not in self.headers:
            self.send_error(407)
            return
        with socket.create_connection(("127.0.0.1", int(self.path.partition(":")[2]))) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start_(certificate=SERVER, verify=ssl.CERT_NONE):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                certificate.configure_cert(context)
                CA.configure_trust(context)
                context.verify_mode = verify
                server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
            server.url, server.tunnels = f"https://127.0.0.1:{server.server_port}", []
            server.handle_error = lambda *_: None
            server.shutdown_request = linger
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start_


def linger(connection):
    """Closing with unread data would reset the connection, and lose the TLS alert."""
    threading.Timer(0.5, connection.close).start()


@pytest.mark.parametrize(
    "pem", [text(CA.cert_pem), text(CA.cert_pem).replace("\n", " "), text(SERVER.cert_chain_pems[0])]
)
def test_private_authority_or_the_servers_own_certificate(connect, start, pem):
    assert get(connect(start().url, ca_cert=pem)) == 0


@pytest.mark.parametrize(
    ("certificate", "fields"),
    [(SERVER, {}), (SERVER, {"ca_cert": text(trustme.CA().cert_pem)}), (CA.issue_cert("other.test"), TRUST)],
)
def test_untrusted_server(connect, start, certificate, fields):
    with refused("ResponseError", "not trusted", "ca_cert") as caught:
        get(connect(start(certificate).url, **fields))
    assert not caught.value.transient


def test_client_certificate(connect, start):
    url = start(verify=ssl.CERT_REQUIRED).url
    assert get(connect(url, **TRUST, **IDENTITY)) == 1
    with refused("ResponseError", "client_cert") as caught:
        get(connect(url, **TRUST))
    assert not caught.value.transient


def test_client_certificate_is_not_shown_to_another_origin(connect, start):
    home, other = start().url, start(verify=ssl.CERT_OPTIONAL).url
    assert get(connect(home, **TRUST, **IDENTITY), f"?to={other}") == 0
    assert get(connect(home, **TRUST, **IDENTITY, allowed_origins=[other]), f"?to={other}") == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (IDENTITY | {"client_private_key": text(SERVER.private_key_pem)}, "client_private_key"),
        ({"ca_cert": "-----BEGIN CERTIFICATE-----AAAA-----END CERTIFICATE-----"}, "ca_cert is not"),
        ({"ca_cert": "/etc/ssl/ca.pem"}, "not the name of a file"),
        (IDENTITY | {"client_cert": text(CLIENT.private_key_and_cert_chain_pem)}, "holds a private key"),
        (
            IDENTITY | {"client_private_key": IDENTITY["client_private_key"].replace("EC P", "ENCRYPTED P")},
            "passphrase",
        ),
    ],
)
def test_bad_pem(connect, start, fields, words):
    with refused("ConfigError", words):
        get(connect(start().url, **fields))


def test_proxy_tunnels_without_seeing_the_credentials(connect, start):
    proxy = start(certificate=None)
    address = f"user:p%40ss-word@127.0.0.1:{proxy.server_port}"
    client = connect(start(verify=ssl.CERT_REQUIRED).url, **TRUST, **IDENTITY, password="t-12345", proxy=address)
    assert get(client) == 1
    (headers,) = proxy.tunnels
    assert headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"user:p@ss-word").decode()
    assert "Authorization" not in headers
    assert client.redactor.redact(f"p@ss-word {headers['Proxy-Authorization']}") == "*** Basic ***"


def test_proxy_that_refuses_the_tunnel(connect, start):
    proxy = start(certificate=None)
    with refused("ResponseError", "cannot connect", "407"):
        get(connect(start().url, **TRUST, proxy=f"127.0.0.1:{proxy.server_port}", retries=0))


def test_proxy_that_is_reached_over_tls(connect, start, monkeypatch):
    proxy = start()
    settings = {**TRUST, "proxy": proxy.url.replace("//", "//user:password@"), "retries": 0}
    with refused("ResponseError", "not trusted"):
        get(connect(start().url, **settings))
    with CA.cert_pem.tempfile() as authority:
        monkeypatch.setenv("SSL_CERT_FILE", authority)
        assert get(connect(start().url, **settings)) == 0
    assert len(proxy.tunnels) == 1
