"""Every row arrives once, or the run fails and says why."""

import threading
from urllib.parse import unquote

import pytest

from airflow_provider_restingest import PageRequest, Paginator
from tests.support.api import Reply, records, refused

CURSOR = {"type": "cursor", "next": "$.next", "param": "cursor"}
NEXT_URL = {"type": "next_url", "next": "$.next"}


def offset_api(count, cap):
    def respond(r):
        start = int(r.query["offset"])
        return {"data": records(start, min(start + min(int(r.query["limit"]), cap), count)), "total": count}

    return respond


@pytest.mark.parametrize("total", [{}, {"total": "$.total"}])
def test_server_caps_the_page_size(serve, total):
    api = serve(offset_api(250, cap=50))
    assert api.ids(records="$.data", paginate={"type": "offset", "size": 100, **total}) == list(range(250))


def test_fewer_rows_than_the_total(serve):
    api = serve(lambda r: {**offset_api(10, cap=5)(r), "total": 25})
    with refused("PaginationError", "25"):
        api.ingest(records="$.data", paginate={"type": "offset", "size": 5, "total": "$.total"})


def test_rows_shift_under_offsets(serve):
    pages = {"0": [1, 2], "2": [4, 1]}  # row 1 was edited and moved to the end, so 3 is never served
    api = serve(lambda r: {"data": [{"id": i} for i in pages.get(r.query["offset"], [])], "total": 4})
    with refused("PaginationError"):
        api.ingest(records="$.data", key="id", paginate={"type": "offset", "size": 2, "total": "$.total"})


def test_fixed_step_passes_hidden_rows(serve):
    pages = {"0": [0], "2": [], "4": [4, 5]}
    api = serve(lambda r: Reply([{"id": i} for i in pages.get(r.query["offset"], [])], headers={"X-Total": "6"}))
    assert api.ids(paginate={"type": "offset", "size": 2, "step": 2, "total": "header:X-Total"}) == [0, 4, 5]


def test_server_ignores_the_page_parameter(serve):
    api = serve(records(0, 3))
    with refused("PaginationError", "pg"):
        api.ingest(paginate={"type": "page", "start": 1, "param": "pg"})
    assert len(api.requests) < 12


def test_page_past_the_end_is_404(serve):
    def respond(r):
        page = int(r.query["page"])
        return records(2 * page - 2, 2 * page) if page <= 3 else Reply({"detail": "no such page"}, 404)

    assert serve(respond).ids(paginate={"type": "page", "start": 1}) == list(range(6))


def test_empty_page_with_a_cursor(serve):
    pages = {None: ([{"id": 1}], "a"), "a": ([], "b"), "b": ([{"id": 2}], None)}
    api = serve(lambda r: dict(zip(("data", "next"), pages[r.query.get("cursor")], strict=True)))
    assert api.ids(records="$.data", paginate=CURSOR) == [1, 2]


@pytest.mark.parametrize("cursor", [0, "a+b/c==", "é &#"])
def test_cursor_arrives_unchanged(serve, cursor):
    def respond(r):
        if "cursor" not in r.query:
            return {"data": [{"id": 1}], "next": cursor}
        return {"data": [{"id": 2 if r.query["cursor"] == str(cursor) else -1}], "next": ""}

    assert serve(respond).ids(records="$.data", paginate=CURSOR) == [1, 2]


def test_cursors_go_round(serve):
    pages = {None: (0, "a"), "a": (1, "b"), "b": (2, "a")}
    api = serve(lambda r: {"data": [{"id": pages[r.query.get("cursor")][0]}], "next": pages[r.query.get("cursor")][1]})
    with refused("PaginationError"):
        api.ingest(records="$.data", paginate=CURSOR)
    assert len(api.requests) < 12


def test_one_scroll_token_with_new_rows(serve):
    api = serve(lambda r: {"data": [{"id": r.number}], "next": "same" if r.number < 4 else None})
    assert api.ids(records="$.data", paginate=CURSOR) == [1, 2, 3, 4]


@pytest.mark.parametrize(("setting", "going", "done"), [("has_more", True, False), ("is_last", False, True)])
def test_flag_ends_a_walk_that_still_has_a_cursor(serve, setting, going, done):
    api = serve(lambda r: {"data": [{"id": r.number}], "next": f"c{r.number}", "flag": going if r.number < 3 else done})
    assert api.ids(records="$.data", paginate={**CURSOR, setting: "$.flag"}) == [1, 2, 3]


def test_more_is_promised_but_no_cursor_is_found(serve):
    with refused("PaginationError", "$.next"):
        serve({"data": [{"id": 1}], "more": True}).ingest(records="$.data", paginate={**CURSOR, "has_more": "$.more"})


def test_cursor_from_the_last_record(serve):
    api = serve(lambda r: records(int(r.query.get("after", -1)) + 1, 5)[:2])
    assert api.ids(paginate={"type": "cursor", "next": "last:$.id", "param": "after"}) == list(range(5))


def test_graphql_cursor_in_the_body(serve):
    query = "query($after:String){users(after:$after){nodes{id} pageInfo{endCursor hasNextPage}}}"

    def respond(r):
        assert r.json["query"] == query
        first = not (r.json.get("variables") or {}).get("after")
        return {"data": {"nodes": [{"id": 1 if first else 2}], "info": {"end": "e", "more": first}}}

    paginate = {
        "type": "cursor",
        "next": "$.data.info.end",
        "param": "$.variables.after",
        "has_more": "$.data.info.more",
    }
    assert serve(respond).ids(method="POST", body={"query": query}, records="$.data.nodes", paginate=paginate) == [1, 2]


def test_offset_inside_query_text(serve):
    api = serve(lambda r: records(int(r.query["q"].split()[-1]), 6)[:2])
    paginate = {"type": "offset", "param": "{page}", "start": 1, "size": 2, "size_param": None}
    assert api.ids(params={"q": "select * from Bill startposition {page}"}, paginate=paginate) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("prefix", ["", "/items", "ORIGIN/items"])
def test_next_link_is_sent_as_given(serve, prefix):
    link = prefix + "?since=5&sig=a%20b%FF&flag"
    api = serve(
        lambda r: {"data": [{"id": r.number}], "next": link.replace("ORIGIN", api.url) if r.number == 1 else None}
    )
    assert api.ids(params={"since": 1}, records="$.data", paginate=NEXT_URL) == [1, 2]
    assert api.requests[1].target == "/items?since=5&sig=a%20b%FF&flag"


@pytest.mark.parametrize(
    "links",
    [
        ['</items>; rel="self"', '</p2?f=a,b;c>; rel="next"'],
        ['</p2?f=a,b;c>; title="a=b, c"; REL=Next'],
        ['</items>; rel="first", </p2?f=a,b;c>; rel="next last"'],
    ],
)
def test_link_header_forms(serve, links):
    api = serve(lambda r: Reply([{"id": r.number}], headers=[("Link", x) for x in links if r.number == 1]))
    assert api.ids(paginate="link_header") == [1, 2]
    assert api.requests[1].target == "/p2?f=a,b;c"


def test_dotted_key_as_people_type_it(serve):
    api = serve(lambda r: {"value": [{"id": r.number}], **({"@odata.nextLink": "/p2"} if r.number == 1 else {})})
    assert api.ids(records="$.value", paginate={"type": "next_url", "next": "$.@odata.nextLink"}) == [1, 2]


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"data": [{"id": 1}]}, headers={"Link": '</p2>; rel="next"'}),
        {"data": [{"id": 1}], "next": "/items?page=2"},
        {"data": [{"id": 1}], "has_more": True},
        {"data": [{"id": 1}], "meta": {"next_cursor": "abc"}},
    ],
)
def test_unpaged_response_shows_more(serve, reply):
    api = serve(reply)
    with refused("PaginationError", "paginate"):
        api.ingest(records="$.data")
    assert api.ids(records="$.data", paginate="none") == [1]


@pytest.mark.parametrize("name", ["per_page", "pageSize", "page[size]", "hitsPerPage", "pagelen"])
def test_unpaged_response_is_a_full_page(serve, name):
    api = serve(records(0, 3))
    with refused("PaginationError", f"{name}=3", "paginate='none'"):
        api.ingest(params={name: 3})
    for settings in {"params": {name: 4}}, {"params": {"limit": 3}}, {"params": {name: 3}, "paginate": "none"}:
        assert serve(records(0, 3)).ids(**settings) == [0, 1, 2]
    assert serve(records(0, 1)).ids(params={name: 1}) == [0]


def test_mistyped_cursor_path(serve):
    api = serve({"data": [{"id": 1}], "next_cursor": "abc"})
    with refused("PaginationError", "next_cursor"):
        api.ingest(records="$.data", paginate={**CURSOR, "next": "$.nextCursor"})


def test_max_pages_is_an_error(serve):
    api = serve(lambda r: {"data": [{"id": r.number}], "next": f"c{r.number}"})
    with refused("PaginationError", "max_pages"):
        api.ingest(records="$.data", paginate={**CURSOR, "max_pages": 3})


@pytest.mark.parametrize("total", [{}, {"total": "$.total"}])
def test_cap_that_changes_midway_leaves_no_gap(serve, total):
    def respond(r):
        start = int(r.query["offset"])
        return offset_api(400, cap=50 if start < 100 else 7 if start < 200 else 90)(r)

    rows = serve(respond).rows(records="$.data", paginate={"type": "offset", "size": 100, **total})
    assert [row["id"] for row in rows] == list(range(400))


@pytest.mark.parametrize(
    "paginate",
    [
        {"type": "offset", "size": 1, "total": "$.total"},
        {"type": "page", "start": 0, "param": "offset", "total_pages": "$.total"},
        {"type": "page", "start": 0, "param": "offset", "total": "$.total"},
    ],
)
def test_known_total_is_fetched_concurrently(serve, paginate):
    together = threading.Barrier(4, timeout=10)

    def respond(r):
        if 2 <= r.number <= 5:
            together.wait()
        return {"data": records(0, 9)[int(r.query["offset"]) :][:1], "total": "9"}

    api = serve(respond)
    assert [row["id"] for row in api.rows(records="$.data", paginate=paginate)] == list(range(9))
    assert not together.broken
    # By offset each page is read twice, and one more is asked for. These page numbers are the rows' ids.
    assert len(api.requests) == (2 * 9 + 1 if paginate["type"] == "offset" else 9)


def test_total_that_counts_down_does_not_end_the_walk(serve):
    def respond(r):
        start = int(r.query["offset"])
        return {"data": records(start, min(start + 2, 6)), "total": 6 - start}

    paginate = {"type": "offset", "size": 2, "total": "$.total"}
    assert serve(respond).ids(records="$.data", paginate=paginate) == list(range(6))


def test_total_ends_a_walk_whose_cursor_never_does(serve):
    def respond(r):
        return Reply({"data": records(r.number, 4)[:1], "next": f"c{r.number}"}, headers={"Content-Range": "0-0/3"})

    api = serve(respond)
    assert api.ids(records="$.data", paginate={**CURSOR, "total": "header:Content-Range"}) == [1, 2, 3]


def test_row_that_is_pushed_onto_the_next_page(serve):
    pages = {"0": [5, 4], "2": [4, 3], "4": [2]}
    api = serve(lambda r: [{"id": i} for i in pages.get(r.query["offset"], [])])
    assert api.ids(key="id", paginate={"type": "offset", "size": 2}) == [2, 3, 4, 5]
    with refused("PaginationError", "key"):
        api.ingest(paginate={"type": "offset", "size": 2})


def test_shift_shows_against_the_total_without_a_key(serve):
    pages = {"0": [1, 2], "2": [4, 1]}
    api = serve(lambda r: {"data": [{"id": i} for i in pages.get(r.query["offset"], [])], "total": 4})
    with refused("PaginationError", "4", "3 distinct"):
        api.ingest(records="$.data", paginate={"type": "offset", "size": 2, "total": "$.total"})


def test_same_rows_with_a_changing_field(serve):
    api = serve(lambda r: [{"id": i, "served_at": r.number} for i in range(3)])
    with refused("PaginationError", "same rows"):
        api.ingest(paginate={"type": "page", "start": 1})


def test_page_number_from_a_header(serve):
    following = {"1": "3", "3": "4", "4": ""}
    api = serve(lambda r: Reply([{"id": int(r.query["page"])}], headers={"X-Next-Page": following[r.query["page"]]}))
    assert api.ids(paginate={"type": "page", "start": 1, "next": "header:X-Next-Page"}) == [1, 3, 4]


def test_empty_page_before_total_pages(serve):
    api = serve(lambda r: {"data": [] if r.query["page"] == "2" else [{"id": int(r.query["page"])}], "pages": 3})
    assert api.ids(records="$.data", paginate={"type": "page", "start": 1, "total_pages": "$.pages"}) == [1, 3]


@pytest.mark.parametrize(
    ("shown", "settings"),
    [({"more": True}, {"has_more": "$.more"}), ({"n": 3}, {"total_pages": "$.n"}), ({"next": "/items?page=2"}, {})],
)
def test_404_where_more_was_promised(serve, shown, settings):
    api = serve(lambda r: {"data": [{"id": 1}], **shown} if r.query["page"] == "1" else Reply({}, 404))
    with refused("ResponseError", "404", "page 2"):
        api.ingest(records="$.data", paginate={"type": "page", "start": 1, **settings})


def test_404_on_the_first_page(serve):
    with refused("ResponseError", "404"):
        serve(Reply({}, 404)).ingest(paginate={"type": "page", "start": 1})


def test_walk_goes_on_behind_a_skipped_page(serve):
    def respond(r):
        page = int(r.query["page"])
        return Reply({}, 410) if page == 2 else records(page, min(page + 1, 5))

    api = serve(respond)
    settings = {"paginate": {"type": "page", "start": 1}, "errors": {"status": 410, "action": "skip"}}
    assert api.ingest(**settings).skipped == 1
    assert api.table()["id"].to_pylist() == [1, 3, 4]
    with refused("LoadError", "skipped", "page 2"):
        api.ingest(to={"type": "files", "url": str(api.folder), "mode": "overwrite"}, **settings)


@pytest.mark.parametrize(
    ("settings", "param", "sent"),
    [
        ({}, "header:X-Cursor", lambda r: r.headers.get("X-Cursor")),
        ({}, "$skiptoken", lambda r: r.query.get("$skiptoken")),
        ({"method": "POST", "form": {"a": 1}}, "cursor", lambda r: r.form.get("cursor")),
        ({"method": "POST"}, "$.page.after", lambda r: r.json["page"]["after"] if r.body else None),
        ({"method": "POST", "body": '{"after": "{page}"}'}, "{page}", lambda r: r.json["after"]),
        ({"path": "items/{page}/x", "params": {}}, "{page}", lambda r: unquote(r.path.split("/")[2])),
    ],
)
def test_places_for_a_cursor(serve, settings, param, sent):
    api = serve(lambda r: Reply([{"id": 2}]) if sent(r) == 'a"/b' else Reply([{"id": 1}], headers={"X-Next": 'a"/b'}))
    assert api.ids(paginate={"type": "cursor", "next": "header:X-Next", "param": param}, **settings) == [1, 2]


def test_next_link_keeps_the_method_and_body(serve):
    api = serve(lambda r: {"data": [{"id": r.number}], "next": "p2" if r.number == 1 else None})
    api.ingest(method="POST", body={"q": 1}, records="$.data", paginate=NEXT_URL)
    assert [(r.method, r.path, r.json) for r in api.requests] == [("POST", p, {"q": 1}) for p in ("/items", "/p2")]


def test_last_record_without_the_cursor_field(serve):
    with refused("PaginationError", "last:$.uid"):
        serve([{"id": 1}]).ingest(paginate={"type": "cursor", "next": "last:$.uid", "param": "after"})


@pytest.mark.parametrize("cursor", [lambda r: "same", lambda r: f"c{r.number}"])
def test_empty_pages_without_end(serve, cursor, monkeypatch):
    monkeypatch.setattr("airflow_provider_restingest.engine.paging.checks.MAX_EMPTY_PAGES", 20)
    with refused("PaginationError", "no progress", "has_more"):
        serve(lambda r: {"data": [], "next": cursor(r)}).ingest(records="$.data", paginate=CURSOR)


def test_lost_reply_in_a_scroll(serve):
    def respond(r):
        reply = {"data": [{"id": r.number}], "next": "scroll" if r.number < 5 else None}
        return Reply(reply, cut_at=5 if r.number == 3 else None)

    with refused("PaginationError", "scroll") as caught:
        serve(respond).ingest(records="$.data", paginate=CURSOR)
    assert caught.value.transient


def test_max_pages_that_is_just_enough(serve):
    api = serve(lambda r: {"data": [{"id": r.number}], "next": f"c{r.number}" if r.number < 3 else None})
    assert api.ids(records="$.data", paginate={**CURSOR, "max_pages": 3}) == [1, 2, 3]


@pytest.mark.parametrize(
    ("around", "advice"),
    [
        ({"@odata.nextLink": "http://127.0.0.1/p2"}, "NextUrl(next=\"$['@odata.nextLink']\")"),
        ({"_links": {"next": {"href": "/p2"}}}, "NextUrl(next='$._links.next.href')"),
        ({"links": [{"rel": "next", "href": "/p2"}]}, "NextUrl"),
        ({"nextPageToken": "t"}, "Cursor(next='$.nextPageToken'"),
        ({"offset": "itr/rec1"}, "Cursor(next='$.offset'"),
        ({"pageInfo": {"hasNextPage": True, "endCursor": "e"}}, "Cursor(next='$.pageInfo.endCursor'"),
        ({"isLast": "false"}, "is_last='$.isLast'"),
        ({"meta": {"total_count": "2"}}, "total='$.meta.total_count'"),
        ({"total_pages": 2}, "total_pages='$.total_pages'"),
    ],
)
def test_signs_name_the_paginator_to_write(serve, around, advice):
    with refused("PaginationError", advice):
        serve({"data": [{"id": 1}], **around}).ingest(records="$.data")


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        ({"id": 1, "next": "/x", "total": 9}, "$"),
        ({"data": {"id": 1, "has_more": True}}, "$.data"),
        ({"data": [{"id": 1, "next_cursor": "c"}], "total": 1, "next": None}, "$.data"),
        ({"data": [{"id": 1}], "pageInfo": {"hasNextPage": False, "endCursor": "e"}}, "$.data"),
        ({"data": [{"id": 1}], "invoice": {"total": 250}, "nextSyncToken": "s"}, "$.data"),
    ],
)
def test_what_is_no_sign_of_more(serve, reply, path):
    assert serve(reply).ids(records=path) == [1]


def test_paginator_of_your_own(serve):
    class Halves(Paginator):
        start: int

        def first(self):
            return PageRequest().put("below", self.start)

        def advance(self, request, page):
            return request.put("below", page.read("last:$.id") // 2) if page.count else None

    api = serve(lambda r: [{"id": int(r.query["below"])}] if r.query["below"] != "0" else [])
    assert api.ids(paginate=Halves(start=8)) == [1, 2, 4, 8]
    with refused("PaginationError", "max_pages"):
        api.ingest(paginate=Halves(start=8, max_pages=2))


@pytest.mark.parametrize("paginate", [{"type": "offset", "size": 2}, {**CURSOR, "param": "offset"}])
def test_total_that_counts_only_its_own_page(serve, paginate):
    def respond(r):
        rows = records(0, 5)[int(r.query.get("offset", 0)) :][:2]
        return {"data": rows, "count": len(rows), "next": rows[-1]["id"] + 1 if len(rows) == 2 else None}

    assert serve(respond).ids(records="$.data", paginate={**paginate, "total": "$.count"}) == list(range(5))


@pytest.mark.parametrize("after", [None, Reply({}, 404), {"data": [], "total": 2, "next": "c"}])
def test_true_total_of_one_page_with_a_cursor(serve, after):
    api = serve(lambda r: after if after and r.number > 1 else {"data": records(0, 2), "total": 2, "next": "c"})
    assert api.ids(records="$.data", paginate={**CURSOR, "total": "$.total"}) == [0, 1]


def test_total_that_stops_counting(serve):
    api = serve(lambda r: {"data": records(0, 10_001)[int(r.query.get("after", -1)) + 1 :][:5000], "total": 10_000})
    paginate = {"type": "cursor", "next": "last:$.id", "param": "after", "total": "$.total"}
    assert api.ingest(records="$.data", paginate=paginate).rows == 10_001


@pytest.mark.parametrize(
    "paginate", [{"type": "offset", "total": "$.total"}, {"type": "cursor", "next": "last:$.after", "param": "offset"}]
)
def test_filter_in_records_does_not_move_the_paging(serve, paginate):
    rows = [{"id": i, "after": i + 1, "ok": i in (0, 5)} for i in range(7)]
    api = serve(lambda r: {"data": rows[int(r.query.get("offset", 0)) :][:2], "total": 7})
    assert api.ids(records="$.data[?(@.ok == true)]", paginate=paginate) == [0, 5]


def test_page_whose_items_hold_no_nested_rows(serve):
    orders = [{"lines": records(0, n)} for n in (3, 0, 0, 0, 1)]
    api = serve(lambda r: {"orders": orders[int(r.query.get("offset") or 2 * int(r.query["page"])) :][:2]})
    assert api.ids(records="$.orders[*].lines", paginate={"type": "page", "start": 0}) == [0, 0, 1, 2]
    assert api.ingest(records="$.orders[*].lines", paginate={"type": "offset", "step": 2}).rows == 4
    with refused("PaginationError", "step"):
        api.ingest(records="$.orders[*].lines", paginate="offset")


def test_rows_in_one_wrapper_are_what_is_paged(serve):
    api = serve(lambda r: {"reports": [{"rows": records(0, 5)[int(r.query["offset"]) :][:2]}]})
    assert api.ids(records="$.reports[*].rows", paginate="offset") == list(range(5))


@pytest.mark.parametrize(("field", "settings", "count"), [("sku", {"key": "sku"}, 3), ("id", {}, 1)])
def test_same_rows_with_a_changing_field_are_told_by_key_and_when_alone(serve, field, settings, count):
    api = serve(lambda r: [{field: i, "served_at": r.number} for i in range(count)])
    with refused("PaginationError", "same rows"):
        api.ingest(paginate={"type": "page", "start": 1, "max_pages": 10}, **settings)


@pytest.mark.parametrize("shown", [lambda n: {"total": n}, lambda n: {"total_pages": n}])
def test_404_is_held_against_a_total_that_paginate_does_not_name(serve, shown):
    def api(promised, first=1):
        pages = {str(first): 1, str(first + 1): 2}
        return serve(
            lambda r: (
                {"data": [{"id": pages[r.query["page"]]}], **shown(promised)}
                if r.query["page"] in pages
                else Reply({}, 404)
            )
        )

    assert api(2).ids(records="$.data", paginate={"type": "page", "start": 1}) == [1, 2]
    assert api(6, first=5).ids(records="$.data", paginate={"type": "page", "start": 5}) == [1, 2]
    with refused("ResponseError", "404", "page 3"):
        api(3).ingest(records="$.data", paginate={"type": "page", "start": 1})


def test_cursor_goes_missing_on_a_later_page_that_flags_more(serve):
    api = serve(lambda r: {"data": [{"id": r.number}], "has_more": True, "next": "a" if r.number == 1 else None})
    with refused("PaginationError", "page 2", "$.has_more"):
        api.ingest(records="$.data", paginate=CURSOR)


@pytest.mark.parametrize(
    ("reply", "path", "place"),
    [
        ([{"page": 1, "pages": 6}, [{"id": 1}]], "$[1]", "$[0].pages"),
        ({"data": [{"id": 1}], "next": {"page": 2, "limit": 1}}, "$.data", "$.next.page"),
        ({"data": [{"id": 1}], "nextPage": {"url": "/p2"}}, "$.data", "$.nextPage.url"),
        ({"data": [{"id": 1}], "next_max_id": "17"}, "$.data", "$.next_max_id"),
        ({"features": [{"id": 1}], "exceededTransferLimit": True}, "$.features", "$.exceededTransferLimit"),
        (Reply(b'<r><more type="bool">true</more><i><id>1</id></i></r>', type="text/xml"), "$.r.i", "$.r.more"),
    ],
)
def test_signs_in_less_usual_replies(serve, reply, path, place):
    with refused("PaginationError", repr(place)):
        serve(reply).ingest(records=path)


@pytest.mark.parametrize(
    "settings",
    [
        {"paginate": {"type": "cursor", "next": "last:$.id", "param": "after"}},
        {"paginate": {"type": "offset", "param": "after", "total": "$.total"}, "key": "id", "columns": ["id"]},
    ],
)
def test_item_that_wraps_one_record_is_that_record(serve, settings):
    def respond(r):
        return {"edges": [{"node": row} for row in records(1, 6)[int(r.query.get("after", 0)) :][:2]], "total": 5}

    assert serve(respond).ids(records="$.edges[*].node", **settings) == [1, 2, 3, 4, 5]


def test_total_of_items_whose_nested_rows_have_a_selected_key(serve):
    orders = [{"lines": records(2 * n, 2 * n + 2)} for n in range(4)]
    api = serve(lambda r: {"orders": orders[2 * int(r.query["page"]) :][:2], "total": 4})
    paginate = {"type": "page", "start": 0, "total": "$.total"}
    assert api.ids(records="$.orders[*].lines", paginate=paginate, key="id", columns=["id"]) == list(range(8))


def test_xml_page_whose_elements_hold_no_nested_rows(serve):
    orders = [
        f"<order><n>{n}</n>{'<line><id>1</id></line>' * lines}</order>" for n, lines in enumerate([3, 0, 0, 0, 1])
    ]

    def respond(r):
        return Reply(f"<r>{''.join(orders[2 * int(r.query['page']) :][:2])}</r>".encode(), type="text/xml")

    settings = {"records": "$.r.order.line", "records_optional": True}
    assert serve(respond).ingest(paginate={"type": "page", "start": 0}, **settings).rows == 4


def test_inclusive_cursor_ends_on_its_own_row(serve):
    paginate = {"type": "cursor", "next": "last:$.id", "param": "from"}
    api = serve(lambda r: records(int(r.query.get("from", 0)), 6)[:3])
    assert api.ids(key="id", paginate=paginate) == list(range(6))
    with refused("PaginationError", "same rows"):
        serve(records(0, 3)).ingest(key="id", paginate=paginate)


@pytest.mark.parametrize("gap", [Reply(status=204), {"data": [], "pages": 0}])
def test_empty_page_that_forgets_the_pages_promised(serve, gap):
    api = serve(lambda r: gap if r.query["page"] == "2" else {"data": [{"id": r.query["page"]}], "pages": 3})
    with refused("PaginationError", "page 2", "2 more pages"):
        api.ingest(records="$.data", paginate={"type": "page", "start": 1, "total_pages": "$.pages"})


def test_page_count_of_zero_beside_rows(serve):
    api = serve(lambda r: {"data": records(int(r.query["page"]), 4)[:1], "pages": 0})
    assert api.ids(records="$.data", paginate={"type": "page", "start": 1, "total_pages": "$.pages"}) == [1, 2, 3]


def test_fixed_step_passes_an_empty_page_that_has_more(serve):
    pages = {"0": [{"id": 1}], "1": [], "2": [{"id": 3}]}
    api = serve(lambda r: {"data": pages[r.query["offset"]], "more": r.query["offset"] != "2"})
    assert api.ids(records="$.data", paginate={"type": "offset", "step": 1, "has_more": "$.more"}) == [1, 3]


def test_empty_page_zero_of_an_api_that_counts_from_one(serve):
    api = serve(lambda r: {"data": records(0, 2) if r.query["page"] == "1" else [], "total": 2})
    with refused("PaginationError", "start", "$.total"):
        api.ingest(records="$.data", paginate={"type": "page", "start": 0})
