"""An error is never read as "no data", and a retry never doubles a row."""

import gzip
import re
import socketserver
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from decimal import Decimal
from email.utils import formatdate

import pytest

from airflow_provider_restingest.engine.http.pacing import Pacer
from tests.servers.process import free_port
from tests.support.api import Reply, hook, records, refused


@pytest.mark.parametrize("path", ["items:search?a=1", "/items:search?a=1"])
def test_url_is_built_from_base_path_and_params(serve, path):
    api = serve([{"id": 1}])
    api.ingest({"host": api.url + "/v1/"}, path=path, params={"b": True, "c": [1, 2], "d": None})
    assert api.requests[0].path == "/v1/items:search"
    assert api.requests[0].pairs == [("a", "1"), ("b", "true"), ("c", "1"), ("c", "2")]


@pytest.mark.parametrize(
    "fault",
    [
        Reply({}, 500),
        Reply({}, 503, {"Retry-After": "junk"}),
        Reply({}, 429, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
        Reply({}, 403, {"Retry-After": "0"}),
        Reply(records(10, 99), cut_at=200),
        Reply(b'[{"id": 7}, {"id"'),
    ],
)
def test_passing_fault_on_page_two(serve, fault):
    def respond(r):
        if r.path == "/items":
            return Reply([{"id": 1}], headers={"Link": '</p2>; rel="next"'})
        return fault if r.number == 2 else [{"id": 2}]

    assert serve(respond).ids(paginate="link_header") == [1, 2]


def test_fractional_retry_after_is_honoured(serve):
    times = []
    api = serve(
        lambda r: (
            times.append(time.monotonic()) or (Reply({}, 429, {"Retry-After": "0.4"}) if r.number == 1 else [{"id": 1}])
        )
    )
    assert api.ids() == [1]
    assert times[1] - times[0] >= 0.39


def test_wait_of_hours_fails_at_once(serve):
    api = serve(Reply({}, 429, {"Retry-After": "67000"}))
    with refused("ResponseError", "max_wait"):
        api.ingest()
    assert len(api.requests) == 1


def test_client_error_is_not_retried_and_quotes_the_server(serve):
    api = serve(Reply({"message": "unknown field colour"}, 400))
    with refused("ResponseError", "400", "unknown field colour"):
        api.ingest()
    assert len(api.requests) == 1


def test_stalled_server(serve):
    api = serve(lambda r: time.sleep(2) or [])
    with refused("ResponseError", "time"):
        api.ingest({"timeout": 0.2, "retries": 0})


@pytest.mark.parametrize(
    "reply",
    [
        Reply(b"<html><body>Please sign in</body></html>", type="text/html"),
        {"ok": False, "error": "invalid_auth"},
        {"data": None, "errors": [{"message": "boom"}]},
    ],
)
def test_error_inside_a_200(serve, reply):
    with refused("RestIngestError"):
        serve(reply).ingest(records="$.data")


def test_mistyped_records_path_shows_what_is_there(serve):
    with refused("RestIngestError", "$.itms", "items"):
        serve({"items": [{"id": 1}]}).ingest(records="$.itms")


@pytest.mark.parametrize(
    ("reply", "settings"),
    [({"data": []}, {}), ({"data": None}, {}), (Reply(status=204), {}), ({}, {"records_optional": True})],
)
def test_truly_empty(serve, reply, settings):
    assert serve(reply).ingest(records="$.data", **settings).rows == 0


def test_body_rule_retries(serve):
    api = serve(lambda r: {"code": "busy", "data": []} if r.number == 1 else {"code": "ok", "data": [{"id": 1}]})
    assert api.ids(records="$.data", errors=[{"path": "$.code", "equals": "busy", "action": "retry"}]) == [1]


def test_cut_gzip_stream(serve):
    packed = gzip.compress(b"[1]" + b" " * 100_000)
    with refused("ResponseError"):
        serve(Reply(packed[:-12], headers={"Content-Encoding": "gzip"})).ingest()


def test_response_past_the_size_limit(serve):
    api = serve(Reply(gzip.compress(b"[" + b" " * 20_000_000 + b"]"), headers={"Content-Encoding": "gzip"}))
    with refused("RestIngestError", "max_response_bytes"):
        api.ingest({"max_response_bytes": 1_000_000})


def test_rate_limit(serve):
    times = []
    api = serve(lambda r: times.append(time.monotonic()) or [{"id": p} for p in [int(r.query["page"])] if p <= 12])
    assert len(api.ids(connection={"rate_limit": "10/s"}, paginate={"type": "page", "start": 1})) == 12
    times.sort()
    assert times[10] - times[0] >= 0.9


def test_unknown_settings_are_named(serve):
    api = serve([])
    with refused("ConfigError", "pagination"):
        api.ingest(pagination="page")
    with refused("ConfigError", "timeout"):
        api.ingest({"timout": 5})
    assert not api.requests


@contextmanager
def dripping(opening):
    """Sends `opening`, and then a byte now and then for as long as anyone listens."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.request.sendall(opening)
                for _ in range(6000):
                    self.request.sendall(b" ")
                    time.sleep(0.05)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.parametrize("opening", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n["])
def test_dripping_server_meets_the_deadline(opening):
    with dripping(opening) as url, refused("ResponseError", "timed out"):
        hook(url, {"timeout": 0.3, "retries": 0}).request("GET", "items")


def test_nothing_listens():
    with refused("ResponseError", "cannot connect", "3 attempts") as caught:
        hook(f"http://127.0.0.1:{free_port()}").request("POST", "items")
    assert caught.value.transient


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 9000)},
        lambda: {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time() + 9000) * 1000)},
        lambda: {"RateLimit-Remaining": "0", "RateLimit-Reset": "9000"},
        lambda: {"Retry-After": formatdate(time.time() + 9000, usegmt=True)},
    ],
)
def test_ways_to_ask_for_a_wait(serve, headers):
    with refused("ResponseError", "max_wait") as caught:
        serve(Reply({}, 403, headers())).ingest()
    assert re.search(r"wait of (8,99\d|9,00\d) s", str(caught.value))


def test_reset_time_is_ignored_while_there_is_allowance(serve):
    limits = {"X-RateLimit-Remaining": "41", "X-RateLimit-Reset": "9000"}
    assert serve(lambda r: Reply({}, 502, limits) if r.number == 1 else [{"id": 1}]).ids() == [1]
    api = serve(Reply({"message": "not yours"}, 403, limits))
    with refused("ResponseError", "not yours") as caught:
        api.ingest()
    assert (len(api.requests), caught.value.transient) == (1, False)


@pytest.mark.parametrize(
    ("method", "idempotent", "status", "sent"),
    [
        ("POST", False, 500, 1),
        ("PATCH", False, 500, 1),
        ("POST", True, 500, 3),
        ("PUT", False, 500, 3),
        ("POST", False, 429, 3),
    ],
)
def test_which_calls_are_repeated(serve, method, idempotent, status, sent):
    api = serve(Reply({}, status))
    with refused("ResponseError", str(status)):
        api.hook().request(method, "items", body={"a": 1}, idempotent=idempotent)
    assert len(api.requests) == sent


def test_one_call(serve):
    api = serve(Reply(b'{"price": 12345678901234567.89}', 201, {"X-Id": "7"}))
    response = api.hook().request("post", "items", params={"q": "a b"}, form={"x": [1, 2]})
    assert (response.status, response.headers["x-id"]) == (201, "7")
    assert response.json() == {"price": Decimal("12345678901234567.89")}
    assert (api.requests[0].target, api.requests[0].body) == ("/items?q=a%20b", b"x=1&x=2")


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (302, "GET"), (303, "GET"), (307, "POST")])
def test_redirect_of_a_post(serve, status, method):
    api = serve(lambda r: Reply(status=status, headers={"Location": "/moved"}) if r.number == 1 else [{"id": 1}])
    api.ingest(method="POST", body={"q": 1})
    assert (api.requests[1].method, bool(api.requests[1].body)) == (method, method == "POST")


def test_redirect_elsewhere_takes_nothing_along_and_brings_no_credentials_back(serve):
    other = serve(lambda r: Reply(status=307, headers={"Location": api.url + "/back"}))
    away = {"Location": other.url, "Set-Cookie": "session=s-12345"}
    api = serve(lambda r: Reply(status=303, headers=away) if r.path == "/items" else [{"id": 1}])
    api.ingest({"password": "t-12345"}, method="POST", body={"q": "b-12345"}, headers={"X-Own": "h-12345"})
    for request in (other.requests[0], api.requests[1]):
        assert "12345" not in f"{request.headers}{request.body}"


def test_redirect_loop(serve):
    with refused("ResponseError", "redirects"):
        serve(Reply(status=302, headers={"Location": "/items"})).ingest()


def test_cookies_come_back_on_later_pages(serve):
    first = {"Set-Cookie": "node=7", "Link": '</p2>; rel="next"'}
    api = serve(lambda r: Reply([{"id": r.number}], headers=first if r.number == 1 else {}))
    api.ingest(paginate="link_header")
    assert api.requests[1].headers["Cookie"] == "node=7"


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_reply(serve, coding, pack):
    assert serve(Reply(pack(b'[{"id": 1}]'), headers={"Content-Encoding": coding})).ids() == [1]


def test_errors_beside_data(serve):
    api = serve({"data": [{"id": 1, "pad": "x" * 2000}], "errors": [{"message": "no access to row 2"}]})
    with refused("ResponseError", "no access to row 2"):
        api.ingest(records="$.data", errors=[{"path": "$.errors[*].type", "equals": "BUSY", "action": "retry"}])
    assert api.ids(records="$.data", errors=[{"path": "$.errors", "action": "accept"}]) == [1]


def test_first_matching_rule_wins(serve):
    rules = [{"status": 400, "path": "$.code", "equals": 7, "action": "skip"}, {"action": "retry"}]
    assert serve(Reply({"code": 7}, 400)).ingest(errors=rules).skipped == 1
    api = serve(Reply({"code": 8}, 400))
    with refused("ResponseError", "3 attempts"):
        api.ingest(errors=rules)


def test_false_is_not_zero_in_a_rule(serve):
    rule = {"path": "$.ok", "equals": False, "action": "fail"}
    assert serve({"ok": 0, "id": 1}).ids(errors=[rule]) == [1]
    with refused("ResponseError", "invalid_auth"):
        serve({"ok": False, "error": "invalid_auth"}).ingest(errors=[rule])


def test_rate_limit_is_shared_through_bookings():
    calendar, lock, sent = [0.0], threading.Lock(), []

    def book(seconds):
        with lock:
            start = max(calendar[0], time.time())
            calendar[0] = start + seconds
        time.sleep(0.15)  # longer than a first turn lasts
        return start

    def task():
        pacer = Pacer("20/s", time.sleep, book)
        for _ in range(10):
            pacer.wait()
            sent.append(time.time())

    started = time.time()
    with ThreadPoolExecutor(3) as pool:
        [pool.submit(task) for _ in range(3)]
    assert len(sent) == 30
    assert all(moment - started >= number / 20 for number, moment in enumerate(sorted(sent)))


@pytest.mark.parametrize(
    "reply", [{"errors": [{"message": "boom"}]}, {"error": "boom"}, {"errors": ["boom"], "result": None}]
)
def test_error_in_place_of_the_rows_is_not_an_empty_page(serve, reply):
    settings = {"records": "$.result", "records_optional": True}
    with refused("ResponseError", "boom", "`errors` rule"):
        serve(reply).ingest(**settings)
    assert serve(reply).ingest(errors=[{"path": next(iter(reply)), "action": "accept"}], **settings).rows == 0


def test_hash_in_a_path_does_not_cut_the_request(serve):
    api = serve([{"id": 1}])
    api.ingest(path="tags/c#/posts?q=#1&state=open")
    assert api.requests[0].target == "/tags/c%23/posts?q=%231&state=open"


@pytest.mark.parametrize(
    ("inside", "rules"),
    [
        ("<Error><why>boom</why></Error>", []),
        ("<ok>False</ok>boom", {"path": "$.r.ok", "equals": False}),
        ("<e><why>boom</why></e><e><why>too</why></e>", {"path": "$.r.e.why"}),
        ("<e><why>boom</why></e>", {"path": "$.r.e"}),
        ("<code kind='boom'>2</code>", {"path": "$.r.code", "equals": [1, 2]}),
    ],
)
def test_error_in_xml_is_not_an_empty_page(serve, inside, rules):
    with refused("ResponseError", "boom"):
        api = serve(Reply(f"<r>{inside}</r>".encode(), type="text/xml"))
        api.ingest(records="$.r.item", errors=rules and {**rules, "action": "fail"})


def test_xml_that_says_there_is_no_error(serve):
    assert serve(Reply(b"<r><error>0</error><errors/></r>", type="text/xml")).ingest(records="$.r.item").rows == 0


def test_error_beside_no_rows(serve):
    with refused("ResponseError", "quota"):
        serve({"data": None, "error": "quota exceeded"}).ingest(records="$.data")


def test_proxy_variable_without_a_scheme(serve, monkeypatch):
    api, proxy = serve([]), serve(records(0, 2))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "user:password@"))
    assert api.ids() == [0, 1]
    (request,) = proxy.requests
    assert request.target.startswith(api.url)
    assert request.headers["Proxy-Authorization"] == "Basic dXNlcjpwYXNzd29yZA=="
