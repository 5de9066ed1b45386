"""A walk ends only where nothing shows more, and leaves no row between two pages."""

import pytest

from tests.support.api import Reply, records, refused

OFFSET = {"type": "offset", "size": 3}
PAGE = {"type": "page", "start": 0}


def by_offset(rows, most=3, **around):
    return lambda r: {"data": rows[int(r.query["offset"]) :][:most], **around}


def by_page(rows, **around):
    return lambda r: {"data": rows[3 * int(r.query["page"]) :][:3], **around}


@pytest.mark.parametrize(
    "paginate",
    [
        {"type": "next_url", "next": "$.next"},
        {"type": "cursor", "next": "$.token", "param": "skip"},
        {"type": "cursor", "next": "last:$.after", "param": "skip"},
        {"type": "offset", "param": "skip"},
    ],
)
def test_link_or_cursor_outranks_a_capped_total(serve, paginate):
    def respond(r):
        at = int(r.query.get("skip", 0))
        more = {"next": f"?skip={at + 10}", "token": at + 10} if at < 110 else {}
        return {"count": 50, "data": [{"id": n, "after": n + 1} for n in range(at, min(at + 10, 120))], **more}

    assert serve(respond).ids(records="$.data", paginate=paginate | {"total": "$.count"}) == list(range(120))


def test_empty_first_page_with_a_count_of_zero_and_a_link(serve):
    pages = {None: ([], "?t=a"), "a": ([], "?t=b"), "b": (records(0, 2), None)}
    api = serve(lambda r: dict(zip(("value", "next"), pages[r.query.get("t")], strict=True), count=0))
    assert api.ids(records="$.value", paginate={"type": "next_url", "next": "$.next", "total": "$.count"}) == [0, 1]


@pytest.mark.parametrize("rows", [[], records(0, 2)])
def test_last_page_that_keeps_its_cursor_ends_at_the_total(serve, rows):
    api = serve({"data": rows, "next": "b", "total": len(rows)})
    paginate = {"type": "cursor", "next": "$.next", "param": "after", "total": "$.total"}
    assert api.ingest(records="$.data", paginate=paginate).rows == len(rows)


@pytest.mark.parametrize("named", [{}, {"total": "$.totl"}])
@pytest.mark.parametrize("shown", [{"total": 5000}, {"meta": {"total_pages": 9}}, {"has_more": True}])
@pytest.mark.parametrize(("paginate", "api"), [(OFFSET, by_offset), (PAGE, by_page)])
def test_walk_that_ends_while_the_reply_shows_more(serve, paginate, api, shown, named):
    with refused("PaginationError"):
        serve(api(records(0, 6), **shown)).ingest(records="$.data", paginate=paginate | named)


@pytest.mark.parametrize("paginate", ["link_header", {**PAGE, "has_more": "$.more"}])
def test_search_that_gives_only_its_first_results(serve, paginate):
    with refused("PaginationError", "5000", "total=None"):
        serve({"data": records(0, 3), "total_count": 5000, "more": False}).ingest(records="$.data", paginate=paginate)


@pytest.mark.parametrize(
    ("around", "named"),
    [
        ({"total": 6}, {}),
        ({"total": 5000}, {"total": None}),
        ({"recordsTotal": 5000, "recordsFiltered": 6}, {}),
        ({"invoice": {"total": 250}}, {}),
        ({"count": 3}, {}),
        ({"next": "/items?offset=any"}, {}),
        ({"total": 6, "next": "/items?offset=any"}, {"total": "$.total"}),
    ],
)
def test_what_does_not_speak_against_the_end(serve, around, named):
    assert serve(by_offset(records(0, 6), **around)).ids(records="$.data", paginate=OFFSET | named) == list(range(6))


def test_walk_that_starts_late_is_not_held_to_the_total(serve):
    api = serve(by_page(records(0, 9), total=9, pages=3))
    assert api.ids(records="$.data", paginate={"type": "page", "start": 2}) == [6, 7, 8]


def test_empty_page_with_a_link_is_passed(serve):
    pages = {"0": (records(0, 3), "/more"), "1": ([], "/more"), "2": (records(3, 5), None)}
    api = serve(lambda r: dict(zip(("data", "next"), pages.get(r.query["page"], [[]]), strict=False)))
    assert api.ids(records="$.data", paginate=PAGE) == list(range(5))


@pytest.mark.parametrize(
    "reply",
    [
        {"count": 4, "next": "/items?page=2", "results": records(0, 2)},
        {"total": 4, "offset": 0, "items": records(0, 2)},
        {"data": {"users": records(0, 2), "pageInfo": {"hasNextPage": True}}},
    ],
)
@pytest.mark.parametrize("shaping", [{}, {"explode": "all"}])
def test_page_is_not_taken_for_one_record(serve, reply, shaping):
    with refused("PaginationError", "paginate"):
        serve(reply).ingest(**shaping)


@pytest.mark.parametrize(
    "record",
    [
        {"number": "A-1", "total": 250, "lines": records(0, 2)},
        {"id": 1, "count": 9, "owner": {"next": "/x", "keys": records(0, 2)}},
        {"count": 2, "next": None, "results": records(0, 2)},
    ],
)
def test_one_record_may_hold_lists_and_totals(serve, record):
    assert serve(record).ingest().rows == 1


def test_pages_that_are_exploded_follow_their_links(serve):
    api = serve(
        lambda r: {
            "count": 4,
            "next": None if r.query else "?page=2",
            "results": records(r.number * 2, r.number * 2 + 2),
        }
    )
    assert api.ingest(explode="results", paginate={"type": "next_url", "next": "$.next"}).rows == 4


@pytest.mark.parametrize("count", [80, 200])
@pytest.mark.parametrize("total", [{}, {"total": "$.n"}])
def test_step_that_is_longer_than_the_pages(serve, count, total):
    with refused("PaginationError", "step", "50"):
        serve(by_offset(records(0, count), 50, n=count)).ingest(
            records="$.data", paginate={"type": "offset", "size": 100, "step": 100, **total}
        )


def test_step_passes_rows_that_are_hidden(serve):
    api = serve(
        lambda r: {"data": [x for x in records(0, 40)[int(r.query["offset"]) :][:5] if x["id"] % 3], "total": 40}
    )
    paginate = {"type": "offset", "size": 5, "step": 5, "total": "$.total"}
    assert api.ids(records="$.data", paginate=paginate) == [n for n in range(40) if n % 3]


def test_offset_with_two_lists(serve):
    def respond(r):
        at = int(r.query["offset"])
        return {"open": records(0, 9)[at:][:3], "closed": records(100, 105)[at:][:3], "none": []}

    api = serve(respond)
    with refused("PaginationError", "step"):
        api.ingest(records=["$.open", "$.closed"], paginate=OFFSET)
    assert api.ingest(records=["$.open", "$.closed"], paginate=OFFSET | {"step": 3}).rows == 14
    assert api.ingest(records=["$.open", "$.none"], paginate=OFFSET).rows == 9


@pytest.mark.parametrize("failing", [2, 3])
def test_passing_404_does_not_end_the_pages(serve, failing):
    def respond(r):
        rows = records(0, 9)[3 * int(r.query["page"]) :][:3]
        return rows if rows and r.number != failing else Reply(b"no route", 404)

    assert serve(respond).ids(paginate=PAGE) == list(range(9))


def timed(*days):
    return [{"id": n, "at": f"2024-03-{day:02}"} for n, day in enumerate(days)]


BY_TIME = {"type": "cursor", "next": "last:$.at", "param": "after"}


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize(
    "days", [(1, 2, 3, 4, 4, 5, 6, 7, 7, 7, 8), (1, 2, 3, 4, 5, 6), (1, 1, 1), (1, 2, 2), (1,), ()]
)
def test_ties_under_a_last_cursor_are_loaded(serve, days, key):
    rows = timed(*days)
    api = serve(lambda r: [row for row in rows if row["at"] > r.query.get("after", "")][:4])
    assert api.ingest(paginate=BY_TIME, key=key).rows == len(rows)


def test_ties_under_an_inclusive_cursor_are_loaded_once(serve):
    rows = timed(1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 8)
    api = serve(lambda r: [row for row in rows if row["at"] >= r.query.get("after", "")][:4])
    assert api.ids(paginate=BY_TIME, key="id") == list(range(len(rows)))


@pytest.mark.parametrize("days", [(1, 2, 2, 2, 2, 2, 3), (2, 2, 2, 2, 2, 3), (1, 2, 2, 2, 2, 2)])
def test_ties_that_fill_a_page_fail(serve, days):
    api = serve(lambda r: [row for row in timed(*days) if row["at"] > r.query.get("after", "")][:4])
    with refused("PaginationError", "same value", "unique"):
        api.ingest(paginate=BY_TIME, key="id")


def test_locator_header(serve):
    def respond(r):
        text, locator = {None: ("Id\n1\n", "Mg"), "Mg": ("Id\n2\n", "null")}[r.query.get("locator")]
        return Reply(text.encode(), headers={"Sforce-Locator": locator}, type="text/csv")

    api = serve(respond)
    with refused("PaginationError", "header:sforce-locator"):
        api.ingest()
    assert api.ingest(params={"locator": "Mg"}).rows == 1
    assert api.ingest(paginate={"type": "cursor", "next": "header:Sforce-Locator", "param": "locator"}).rows == 2


@pytest.mark.parametrize("end", [0, "-1", "DONE"])
def test_cursor_with_an_end_of_its_own(serve, end):
    api = serve(lambda r: {"data": [{"id": r.number}], "next": end if r.query else "null"})
    assert api.ids(records="$.data", paginate={"type": "cursor", "next": "$.next", "param": "c", "end": end}) == [1, 2]


def test_link_with_an_anchor_is_about_another_resource(serve):
    links = '</comments>; rel="next"; anchor="/other", </items?b>; rel="next"'
    api = serve(lambda r: Reply([{"id": r.number}], headers={"Link": links} if r.number == 1 else {}))
    api.ingest(paginate="link_header")
    assert api.requests[1].target == "/items?b"


@pytest.mark.parametrize("path", ["$.orders[*].lines", "$.orders[?(@.id >= 0)]"])
def test_total_counts_the_items_of_a_large_page(serve, path):
    orders = [{"id": n, "pad": "x" * 2000, "lines": records(0, 2)} for n in range(5000)]

    def api(total):
        return serve(lambda r: {"orders": orders[2500 * int(r.query["page"]) :][:2500], "total": total})

    settings = {"records": path, "paginate": PAGE | {"total": "$.total"}, "columns": ["id"]}
    assert api(5000).ingest(**settings).rows == (10_000 if path.endswith("lines") else 5000)
    with refused("PaginationError", "5001"):
        api(5001).ingest(**settings)
