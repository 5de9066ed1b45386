"""What is staged for `merge` and `history`: each row's request, and a row for each key that is gone."""

import io
import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from airflow_provider_restingest import Endpoint, Files, Watermark
from airflow_provider_restingest.engine.config.windows import Span
from airflow_provider_restingest.engine.extract.extraction import Extraction, finish
from airflow_provider_restingest.engine.extract.parents import Parents
from airflow_provider_restingest.engine.extract.workspace import Workspace
from airflow_provider_restingest.engine.incremental.plan import Plan
from airflow_provider_restingest.engine.tables.columns import FINGERPRINT, GONE, REQUEST, SENT, VERSION, dotted_name
from airflow_provider_restingest.engine.tables.staged_data import FETCHED_PARENTS, StagedData
from airflow_provider_restingest.hooks.stores import open_store
from tests.support.api import Reply, records, refused

NOW = datetime(2024, 3, 1, tzinfo=UTC)
FLAG = {"path": "$.deleted", "equals": True}
LISTED = {"records": "$.data", "deleted": {"records": "$.removed"}}
PAGED = {"paginate": {"type": "page", "start": 1}}


def stage(api, mode="merge", now=NOW, conn_id="api", workspace=None, **fields):
    endpoint = Endpoint(**{"name": "t", "path": "items", "key": "id", **fields})
    parents = None
    if endpoint.parent is not None:
        parents = Parents(endpoint)
        parents.add_rows(endpoint.parent)
    plan = Plan(now, Span(datetime(2024, 1, 1, tzinfo=UTC), now))
    with api.hook().client() as client:
        extraction = Extraction(client, endpoint, plan, parents, mode, conn_id=conn_id, workspace=workspace)
        return finish(endpoint, extraction.stage(), mode)


def hidden(staged, column, table="t"):
    kind = {GONE: pa.bool_(), SENT: pa.int64(), VERSION: pa.int64()}.get(column, pa.string())
    return [value for batch in staged.table(table).batches({column: kind}) for value in batch[0].to_pylist()]


def rows(staged, table="t"):
    """Each row's values, led by a minus if its key is gone."""
    kinds = {column: kind.arrow for column, kind in staged.table(table).columns.items()}
    values = [tuple(row.values()) for batch in staged.table(table).batches(kinds) for row in batch.to_pylist()]
    return [("-", *row) if gone else row for row, gone in zip(values, hidden(staged, GONE, table), strict=True)]


def names(staged):
    return [dotted_name(column) for column in staged.table("t").columns]


def pages(*bodies, beyond):
    return lambda r: dict(enumerate(bodies, 1)).get(int(r.query["page"]), beyond)


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_each_page_has_the_time_of_the_try_that_brought_it(serve, mode):
    arrived = []

    def respond(r):
        arrived.append(time.time_ns() // 1000)
        return Reply({}, 503) if r.number == 2 else {"1": [{"id": 1}], "2": [{"id": 2}]}.get(r.query["page"], [])

    staged = stage(serve(respond), mode, **PAGED)
    first, second = hidden(staged, SENT)
    assert first <= arrived[0] < arrived[1] <= second <= arrived[2]
    assert hidden(staged, SENT, FETCHED_PARENTS) == [first] == [staged.sent]
    assert hidden(staged, REQUEST) == hidden(staged, REQUEST, FETCHED_PARENTS) * 2


def test_other_modes_only_note_the_first_request(serve):
    staged = stage(serve(records(1, 3)), "append")
    assert staged.sent > 0
    assert not staged.table("t").has(SENT)
    assert FETCHED_PARENTS not in staged.tables


def test_an_endpoint_that_skipped_a_page_is_not_complete(serve):
    api = serve(pages(records(1, 3), Reply({}, 403), beyond=[]))
    assert not stage(api, errors={"status": 403, "action": "skip"}, **PAGED).table(FETCHED_PARENTS).rows


def test_a_child_without_a_key_has_fingerprints(serve):
    staged = stage(serve([{"a": 1}]), key=[], path="p/{parent.id}", parent=[{"id": 1}, {"id": 2}])
    assert len(set(hidden(staged, FINGERPRINT))) == len(set(hidden(staged, REQUEST))) == 2


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({"params": {"a": 1, "b": 2}}, {"path": "/items?b=2&a=1"}, True),
        ({"body": {"a": 1, "b": 2}}, {"body": {"b": 2, "a": 1}}, True),
        ({"params": {"api_key": "a"}}, {"params": {"api_key": "b"}}, True),
        ({"body": {"auth": {"pin": 1}}}, {"body": {"auth": {"pin": 2}}}, True),
        (
            {},
            {"paginate": {"type": "offset", "size": 5, "total": "header:Content-Length"}, "types": {"id": "int"}},
            True,
        ),
        ({"constants": {"c": 1}}, {"constants": {"c": 2}}, True),
        ({"constants": {"c": 1}, "key": ["c", "id"]}, {"constants": {"c": 2}, "key": ["c", "id"]}, False),
        ({}, {"conn_id": "other"}, False),
        ({}, {"headers": {"Account": "7"}}, False),
        ({"params": {"project_key": "aB3xY9kL2mQ7"}}, {"params": {"project_key": "zK8wP1nR4tV6"}}, False),
        ({"path": "i?since={now-1d}"}, {"path": "i?since={now-1d}", "now": NOW.replace(day=2)}, False),
        ({}, {"filters": [{"column": "s"}], "where": [("s", "in", ["a", "b"])]}, False),
        *(
            ({**child, "parent": [{"id": 1, "t": "a"}]}, {**child, "parent": [{"id": 1, "t": "b"}]}, True)
            for child in [{"path": "p/{parent.id}", "headers": {"Authorization": "Bearer {parent.t}"}}]
        ),
    ],
)
def test_what_makes_a_request_another(serve, one, other, is_same):
    def request(fields):
        api = serve(lambda r: records(1, 3) if r.number == 1 else [])  # each at a base URL of its own
        return hidden(stage(api, **fields), REQUEST)[0]

    assert (request(one) == request(other)) == is_same


def test_tombstones_keep_their_place_and_nothing_but_their_key(serve):
    body = [
        {"id": 1, "n": "5", "tags": ["a"], "deleted": False},
        {"id": 1, "n": "gone", "by": "me", "tags": ["b"], "deleted": True},
        {"id": 2, "deleted": True},
        {"id": 2, "n": "6", "deleted": False},
    ]
    staged = stage(serve(body), deleted=FLAG, types={"n": "int"}, where=[("n", ">", 1)], child_tables=["tags"])
    assert names(staged) == ["id", "n", "deleted"]
    assert rows(staged) == [(1, 5, False), ("-", 1, None, None), ("-", 2, None, None), (2, 6, False)]
    assert rows(staged, "t__tags") == [(1, 0, "a")]
    assert None not in hidden(staged, SENT) + hidden(staged, FINGERPRINT)


def test_only_tombstones_trip_no_check_and_move_the_mark(serve):
    body = [{"u": 1, "deleted": True}, {"u": 2, "deleted": True, "at": "never"}, {"u": 3, "deleted": True, "at": 1e9}]
    staged = stage(
        serve(body),
        deleted=FLAG,
        path="i?since={window.start}",
        window=Watermark(column="at", start="2020-01-01"),
        columns={"id": "$.u", "v": "$.v", "at": "$.at"},
        where=[("state", "=", "open")],
    )
    assert rows(staged) == [("-", 1), ("-", 2), ("-", 3)]
    assert hidden(staged, VERSION) == [None, None, staged.newest] == [None, None, 10**15]


@pytest.mark.parametrize("live", [None, False, 0, "", "false", "0"])
def test_a_flag_without_equals(serve, live):
    body = [{"id": 1, "x": live}, {"id": 2, "x": "2024-01-01"}]
    assert hidden(stage(serve(body), deleted={"path": "$.x"}), GONE) == [False, True]


def test_a_record_that_where_drops_is_gone(serve):
    body = [{"id": 1, "s": "open"}, {"id": 2, "s": "shut", "why": "old"}, {"s": "shut"}]
    assert rows(stage(serve(body), where=[("s", "=", "open")])) == [(1, "open"), ("-", 2, None)]
    assert rows(stage(serve(body), where=[("s", "=", "open")], columns=["id"])) == [(1,), ("-", 2)]


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ([{"deleted": True}], {"deleted": FLAG}),
        ({"data": [], "removed": [{"other": 1}]}, LISTED),
        ({"data": [], "removed": [1]}, {**LISTED, "key": ["a", "b"]}),
    ],
)
def test_a_tombstone_needs_its_key(serve, body, fields):
    with refused("DataError", "key"):
        stage(serve(body), **fields)


@pytest.mark.parametrize("removed", [[1, 2], [{"id": 1, "at": 5}, {"id": 2}], [{"u": 1}, {"u": 2}]])
def test_a_list_of_deleted_keys_comes_after_the_records(serve, removed):
    api = serve({"removed": removed, "data": [{"u": 1}], "total": 1})
    assert rows(stage(api, columns={"id": "$.u"}, **LISTED)) == [(1,), ("-", 1), ("-", 2)]


def test_a_bare_key_of_a_child_with_a_nested_key(serve):
    api = serve({"data": [], "removed": [7]})
    staged = stage(api, key="a.id", path="p/{parent.id}", parent=[{"id": 1}], **LISTED)
    assert (list(staged.table("t").columns), rows(staged)) == (['["a", "id"]', "+_parent_id"], [("-", 7, 1)])


@pytest.mark.parametrize("removed", [{}, {"removed": None}, {"removed": []}, {"removed": {}}])
def test_the_list_may_be_absent(serve, removed):
    assert rows(stage(serve({"data": [{"id": 1}], **removed}), **LISTED)) == [(1,)]


@pytest.mark.parametrize("beyond", [{"data": []}, {"data": [], "removed": [8]}])
@pytest.mark.parametrize("total", [None, "$.total"])
def test_a_page_of_only_removals_is_not_the_end(serve, beyond, total):
    bodies = [{"removed": [5]}, {"data": [{"id": 1}], "removed": [6]}, {"removed": [7]}, {"data": [], "removed": [8]}]
    api = serve(pages(*({**body, "total": 1} for body in bodies), beyond=beyond))
    staged = stage(api, paginate={"type": "page", "start": 1, "total": total}, **LISTED)
    assert list(dict.fromkeys(rows(staged))) == [("-", 5), (1,), ("-", 6), ("-", 7), ("-", 8)]
    assert len({request.target for request in api.requests}) == 5
    assert len(api.requests) == (5 if total else 6)


def test_a_long_list_in_a_large_reply(serve):
    removed = [{"id": number, "note": "x" * 500} for number in range(10_000)]
    staged = stage(serve({"removed": removed, "data": [{"id": -1}]}), **LISTED)
    assert rows(staged) == [(-1,), *(("-", number) for number in range(10_000))]


def test_xml(serve):
    body = b"""<r><row><id>1</id><gone>false</gone></row><row><id>2</id><gone by="me">True</gone></row>
        <removed><id at="5">3</id><id>4</id></removed></r>"""
    deleted = {"path": "$.gone", "equals": True, "records": "$.r.removed.id"}
    staged = stage(serve(Reply(body, type="application/xml")), records="$.r.row", deleted=deleted)
    assert rows(staged) == [("1", "false"), ("-", "2", None), ("-", "3", None), ("-", "4", None)]


def test_gone_rows_are_no_parents(serve):
    child = Endpoint(name="c", path="c/{parent.slug}", parent=Endpoint(name="t", path="t", key="id"))
    parents = Parents(child)
    parents.add_table(stage(serve([{"id": 1, "deleted": True}]), deleted=FLAG).table("t"))
    parents.add_table(stage(serve([{"id": 1, "deleted": True}, {"id": 2, "slug": "b"}]), deleted=FLAG).table("t"))
    assert [parent.values for parent in parents] == [{"slug": "b"}]


def test_tombstones_are_left_out_elsewhere(serve):
    api = serve({"data": [{"id": 1}, {"id": 2, "deleted": True}], "removed": [3]})
    fields = {"records": "$.data", "deleted": {**FLAG, "records": "$.removed"}}
    assert rows(stage(api, "overwrite", key=[], **fields)) == [(1,)]
    endpoint = {"name": "t", "path": "t", "key": "id", **fields}
    assert list(api.hook().records(endpoint)) == [{"id": 1}]
    assert api.hook().preview(endpoint)


def test_staging_of_version_1_is_read(serve):
    file = stage(serve(records(1, 3)), "append").export()
    with file:
        header = json.loads(file.readline())
        old = {name: value for name, value in header.items() if name != "sent"} | {"version": 1}
        staged = StagedData()
        staged.absorb(io.BytesIO(json.dumps(old).encode() + b"\n" + file.read()))
    assert (rows(staged), staged.sent) == ([(1,), (2,)], 0)


def test_a_resumed_try_sends_the_same_request(serve, tmp_path):
    def respond(r):
        page = int(r.query["page"])
        return Reply({}, 403) if r.number == 15 else records(page, page + 1) if page < 20 else []

    api = serve(respond)
    with closing(open_store(Files(url=str(tmp_path), mode="merge"))) as store:
        workspace = Workspace.of(store.staging, "resume", ["t"], "run")
        with refused("ResponseError", "403"):
            stage(api, workspace=workspace, **PAGED)
        staged = stage(api, workspace=workspace, **PAGED)
    assert api.requests[15].query["page"] == "14"
    assert hidden(staged, REQUEST) == hidden(staged, REQUEST, FETCHED_PARENTS) * 19
    assert hidden(staged, SENT, FETCHED_PARENTS) == hidden(staged, SENT)[:1]
