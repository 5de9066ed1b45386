"""The secrets of a request show in no message and no table, and ordinary values are left alone."""

import gc
import hashlib
import logging
import weakref
from urllib.parse import quote

import pytest

from airflow_provider_restingest import Endpoint, RestIngestError
from airflow_provider_restingest.engine.common.secret_names import is_secret
from airflow_provider_restingest.engine.extract.parents import Parents
from airflow_provider_restingest.engine.fanout import _label
from airflow_provider_restingest.engine.http.redaction import Redactor, shorten
from airflow_provider_restingest.engine.http.request import Request
from tests.support.api import Reply, records, refused

SECRET = "s3cr3t/V4lu3+XYZ"
BY_TOKEN = {"params": {"access_token": "{parent.token}"}, "key": "id"}


def echo(request, status=403):
    return Reply([request.target, *request.headers.values(), request.body.decode()], status)


@pytest.mark.parametrize(
    "name",
    ["apikey", "accessToken", "page_access_token", "Ocp-Apim-Subscription-Key", "X-Auth-Key", "sig", "auth[pass]"],
)
def test_secret_names(name):
    assert is_secret(name, "plain")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            (name, SECRET)
            for name in ("pageToken", "next_token", "$skiptoken", "nextpagetoken", "token_type", "author")
        ),
        ("sort_key", "lastModifiedDateTime"),
        ("project_key", "PLATFORM2024-12345"),
        ("key", "ABC"),
        ("include_signature", "false"),
    ],
)
def test_ordinary_values(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize(
    "endpoint",
    [
        {"params": {"key": SECRET}},
        {"path": "items?api_key=s3cr3t-typed"},
        {"headers": {"X-Auth-Key": SECRET}},
        {"headers": {"Cookie": f"lang=en; session={SECRET}"}},
        {"method": "POST", "form": {"client_secret": SECRET}},
        {"method": "POST", "body": {"login": {"password": SECRET}, "pad": "x" * 100_000}},
        {"method": "POST", "body": f"<r><ApiKey>{SECRET}</ApiKey></r>"},
        {"path": "hooks/{parent.token}", "parent": [{"token": SECRET}]},
        {"headers": {"X-Custom": "a {parent.api_key}"}, "parent": [{"api_key": SECRET}]},
        {"params": {"api_key": "{parent.value}"}, "parent": [SECRET]},
    ],
)
def test_secret_of_an_endpoint_is_in_no_message(serve, caplog, endpoint, status):
    caplog.set_level(logging.DEBUG)
    with refused("ResponseError", "***") as caught:
        serve(lambda request: echo(request, status)).ingest(**endpoint)
    rendered = Endpoint(**{"name": "t", "path": "items", **endpoint}).serialize()
    assert "s3cr3t" not in f"{caught.value}{caplog.text}{rendered}"


@pytest.mark.parametrize("name", ["token", "X-Amz-Signature"])
@pytest.mark.parametrize("status", [200, 302])
def test_signed_link_or_redirect(serve, name, status):
    link = f"/more?{name}=s3cr3t-signed"
    first = Reply(records(0, 1), status, {"Link": f"<{link}>; rel=next", "Location": link})
    with refused("ResponseError", "/more") as caught:
        serve(lambda r: first if r.number == 1 else echo(r)).ingest(paginate="link_header")
    assert "s3cr3t" not in str(caught.value)


def test_secret_of_one_call(serve):
    with refused("ResponseError", "403") as caught:
        serve(echo).hook().request("POST", "pay", params={"token": SECRET}, body={"password": "s3cr3t-too"})
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize(
    "connection", [{"login": SECRET, "password": "api_token"}, {"headers": {"X-Auth-Key": SECRET}}]
)
def test_key_of_a_connection(serve, connection):
    with refused("ResponseError", "bad key ***"):
        serve(Reply(f"bad key {SECRET}", 403)).ingest(connection)


def test_cursors_and_ids_stay_in_messages(serve):
    api = serve(lambda r: {"data": records(0, 1), "next": "c0a1b2c3d4e5"} if r.number == 1 else echo(r))
    paginate = {"type": "cursor", "next": "$.next", "param": "token"}
    with refused("ResponseError", "token=c0a1b2c3d4e5") as caught:
        api.ingest(records="$.data", paginate=paginate, params={"sort_key": "server", "project_key": "OPS"})
    assert "***" not in str(caught.value)


@pytest.mark.parametrize("kind", ["cursor", "next_url"])
def test_a_long_cursor_is_not_shown_and_is_still_resumed_from(serve, caplog, kind):
    def respond(request):
        page = int(request.query.get("after", "0")[-2:])
        if request.number in (13, 14, 15):
            return Reply({"message": f"no shard for {request.query['after']}"}, 503)
        cursor = f"opaque/scroll+id-{page + 1:02}"
        link = f"/items?since=2024-03-01T00:00:00Z&after={quote(cursor, safe='')}"
        return {"data": records(page, page + 1), "next": page < 14 and (cursor if kind == "cursor" else link)}

    paginate = {"type": kind, "next": "$.next", **({"param": "after"} if kind == "cursor" else {})}
    api, settings = serve(respond), {"records": "$.data", "paginate": paginate, "run_id": "r"}
    with refused("ResponseError", "page 13", "since=2024-03-01T00:00:00Z", "after=***") as caught:
        api.ingest(params={"since": "2024-03-01T00:00:00Z"}, **settings)
    assert "scroll" not in str(caught.value) + caplog.text
    assert api.ids(params={"since": "2024-03-01T00:00:00Z"}, **settings) == list(range(15))
    assert len(api.requests) == 19


def test_which_links_may_be_saved():
    redactor = Redactor()
    redactor.note(Request("GET", "http://api/a?token=c0a1b2c3d4e5", secrets=["typed-secret"]))
    for query in ("token=c0a1b2c3d4e5", "pageToken=c0a1b2c3d4e5", "key=c0a1b2c3d4e5&sort_key=name"):
        assert redactor.may_store(f"http://api/a?{query}")
    for query in ("token=typed-secret", "page=2&sig=abcdef"):
        assert not redactor.may_store(f"http://api/a?{query}")


def test_old_requests_are_forgotten():
    redactor, first = Redactor(), Request("GET", "http://api/a?token=secret-first")
    redactor.note(first)
    reference = weakref.ref(first)
    del first
    for number in range(100):
        redactor.note(Request("GET", f"http://api/a?token=secret-{number}"))
    gc.collect()
    assert (reference(), redactor.redact("secret-99")) == (None, "***")


def test_secret_is_hidden_before_a_cut():
    redactor = Redactor()
    redactor.add(SECRET)
    assert shorten(f"1234 {SECRET} and more", 12) == "1234 *** and"


@pytest.mark.parametrize(
    ("path", "row", "label"),
    [
        ("{parent.token}/{parent.id}", {"token": SECRET, "id": 1}, "batch 0: id 1"),
        ("{parent.url}", {"url": f"https://a/b?token={SECRET}"}, "batch 0: url https://a/b?token=***"),
    ],
)
def test_map_label(path, row, label):
    endpoint = Endpoint(name="t", path=path, parent=[row])
    parents = Parents(endpoint)
    parents.add_rows([row])
    assert _label(endpoint, parents, 0) == label


@pytest.mark.parametrize(
    "settings",
    [
        {"connection": {"auth_type": "api_key", "key_in": "query", "key_name": "api_key", "password": "abc"}},
        {"connection": {"secret_params": {"api_key": SECRET}}},
        {"params": {"api_key": SECRET}},
        {"params": {"api_key": "{parent.token}"}, "parent": [{"token": SECRET}]},
    ],
)
def test_echoed_key_is_not_stored(serve, settings):
    api = serve(lambda r: [{"self": r.target, "links": [r.target], "other": "/x?api_key=theirs", "none": None}])
    hidden = "/items?api_key=***"
    assert api.rows(**settings) == [
        {"self": hidden, "links": f'["{hidden}"]', "other": "/x?api_key=theirs", "none": None}
    ]


def test_random_credential_is_not_stored_anywhere(serve):
    api = serve(lambda r: [{"seen": r.headers["Authorization"]}])
    assert api.rows(connection={"password": SECRET}) == [{"seen": "Bearer ***"}]


def test_rows_that_happen_to_hold_a_secrets_text(serve):
    tenant = "3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d"
    rows = [{"role": "warehouse2024", "url": "/x?role=warehouse2024", "tenant": tenant}]
    connection = {"login": "u", "password": "warehouse2024", "secret_headers": {"X-Tenant": tenant}}
    assert serve(rows).rows(connection=connection) == rows


def test_parents_token_is_not_copied(serve):
    api = serve(records(0, 1))
    endpoint = {"params": {"access_token": "{parent.token}"}, "parent": [{"token": SECRET}]}
    assert api.rows(**endpoint) == [{"id": 0}]
    assert list(api.hook().records({"name": "t", "path": "items", **endpoint})) == [{"id": 0}]


def test_new_token_is_the_same_parent(serve, db):
    api = serve([{"id": 1, "tags": ["x"]}])
    for token in ("old-token", "new-token"):
        parent = [{"shop": "a", "token": token}, {"shop": "b", "token": token}]
        api.ingest(to=db.to("merge"), path="{parent.shop}", parent=parent, child_tables="tags", **BY_TOKEN)
    assert sorted(db("select _parent_shop, id from t")) == [("a", 1), ("b", 1)]
    assert len(db("select * from t__tags")) == 2
    assert "token" not in str(db("select sql from sqlite_master"))


def test_parents_that_only_a_token_tells_apart(serve, db):
    api, parent = serve(records(0, 1)), [{"token": "token-a"}, {"token": "token-b"}]
    api.ingest(to=db.to("merge"), parent=parent, **BY_TOKEN)
    db("update t set _parent_token = 'token-a' where rowid = 1")  # as earlier releases stored it
    api.ingest(to=db.to("merge"), parent=parent, **BY_TOKEN)
    digests = [("sha256:" + hashlib.sha256(row["token"].encode()).hexdigest(),) for row in parent]
    assert sorted(db("select _parent_token from t")) == sorted(digests)


def test_parents_that_look_alike_without_their_tokens(serve, db):
    api = serve(records(0, 1))
    endpoint = {"path": "{parent.region}", "parent": [{"region": "eu", "token": token} for token in "ab"], **BY_TOKEN}
    with refused("ConfigError", "_parent_token", "`key`"):
        api.ingest(to=db.to("merge"), **endpoint)
    assert api.ingest(to=db.to("merge"), **endpoint | {"key": ["id", "_parent_token"]}).rows == 2


def test_grandchild_sends_the_token_but_does_not_store_it(serve, db):
    api = serve(records(0, 1))
    orders = {"name": "orders", "path": "{parent.shop}", "parent": [{"shop": "a", "token": SECRET}], **BY_TOKEN}
    api.ingest(to=db.to("merge"), path="{parent.id}", params={"t": "{parent._parent_token}"}, parent=orders, key="id")
    assert api.requests[-1].query == {"t": SECRET}
    assert "s3cr3t" not in str(db("select * from t, orders"))


def test_parents_key_is_an_id_whatever_its_name(serve):
    users = {"name": "users", "path": "users", "key": "token"}
    api = serve(lambda r: [{"token": "u-123456"}] if r.path == "/users" else records(0, 1))
    assert api.rows(path="users/{parent.token}", parent=users) == [{"id": 0, "_parent_token": "u-123456"}]


def test_token_in_the_base_url_shows_in_no_message(serve, caplog):
    token = "bot123456:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw"
    api = serve(lambda request: echo(request) if request.number == 1 else [{"account": token}])
    connection = {"host": f"{api.url}/v1/{token}"}
    with caplog.at_level(logging.INFO), pytest.raises(RestIngestError) as raised:
        api.ingest(connection)
    assert "/v1/***/items" in str(raised.value)
    assert token.partition(":")[2] not in caplog.text + str(raised.value)
    assert api.rows(connection=connection) == [{"account": token}]  # it may as well be an id
    assert token in str(api.hook(connection).preview({"path": f"{connection['host']}/items"}).code)
