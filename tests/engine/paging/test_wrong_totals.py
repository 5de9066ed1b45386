"""A total that is capped, stale or about one page ends no walk early, and a true one costs a request at most."""

import threading

import pytest

from tests.engine.paging.test_joins import IN_TURN, OFFSET, SIZE, listing, load, offsets
from tests.support.api import Reply, records, refused

TOTAL = {"total": "$.total"}
PAGE = {"type": "page", "start": 1}
PAGINATORS = {
    "offset": OFFSET | TOTAL,
    "step": OFFSET | TOTAL | {"step": SIZE},
    "page": PAGE | TOTAL,
    "pages": PAGE | {"total_pages": "$.pages"},
}
ROWS = {
    "run_on": lambda n: {"id": n, "n": n},
    "text": lambda n: {"id": f"r{n}", "n": n},
    "no_id": lambda n: {"n": n},
}
PAST_THE_END = {
    "400": lambda last: Reply({}, 400),
    "401": lambda last: Reply({}, 401),
    "403": lambda last: Reply({}, 403),
    "404": lambda last: Reply({}, 404),
    "500": lambda last: Reply({}, 500),
    "no_list": lambda last: Reply({"message": "No rows"}),
    "placeholder": lambda last: Reply({"data": [{"message": "No rows"}]}),
    "empty_body": lambda last: Reply(b""),
    "html": lambda last: Reply(b"<html><body>No rows</body></html>", type="text/html"),
    "last_row": lambda last: last + SIZE - 1,
    "last_page": lambda last: last,
    "first_page": lambda last: 0,
}


def reporting(rows, total, **how):
    return listing(rows, total=lambda _: total, pages=lambda _: -(-total // SIZE), **how)


def numbers(api, paginate, **settings):
    return sorted(row["n"] for row in api.rows(records="$.data", paginate=paginate, **settings))


@pytest.mark.parametrize("total", [20, 39, 40, 58, 60])
@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", PAGINATORS)
def test_total_that_stops_short(serve, name, kind, total):
    api = serve(reporting([ROWS[kind](n) for n in range(105)], total))
    assert numbers(api, PAGINATORS[name]) == list(range(105))


def in_pages_of(size, rows, total):
    def respond(request):
        page = rows[int(request.query.get("offset", 0)) + size * (int(request.query.get("page", 1)) - 1) :][:size]
        return {"data": page, "total": total(page), "pages": -(-total(page) // size)}

    return respond


@pytest.mark.parametrize("is_capped", [True, False], ids=["capped", "of_its_page"])
@pytest.mark.parametrize("size", [1, 3, 24])
@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", ["offset", "page", "pages"])
def test_wrong_total_with_pages_of_any_size(serve, name, kind, size, is_capped):
    rows = [ROWS[kind](n) for n in range(3 * size + 1)]
    api = serve(in_pages_of(size, rows, (lambda page: 2 * size) if is_capped else len))
    assert numbers(api, PAGINATORS[name]) == list(range(len(rows)))


@pytest.mark.parametrize("behind", [[25], range(20, 40), [*range(20, 40), 40]], ids=["row", "page", "page_and_more"])
@pytest.mark.parametrize("name", PAGINATORS)
def test_rows_without_ids_behind_the_total_that_equal_the_last(serve, name, behind):
    api = serve(reporting([{"n": n} for n in [*range(40), *behind]], 40))
    with refused("PaginationError", "behind the total", "total=None"):
        numbers(api, PAGINATORS[name])


def test_offset_that_counts_from_1_is_not_taken_for_more_rows(serve):
    api = serve(reporting([{"n": n} for n in range(7)], 7, quirk=lambda at: max(0, at - 1)))
    assert numbers(api, PAGINATORS["offset"]) == list(range(7))


@pytest.mark.parametrize("count", [7, 15])
@pytest.mark.parametrize("kind", ROWS)
def test_only_page_of_an_api_that_rounds_offsets_down(serve, kind, count):
    api = serve(reporting([ROWS[kind](n) for n in range(count)], count, quirk=lambda at: at - at % SIZE))
    assert numbers(api, PAGINATORS["offset"]) == list(range(count))


@pytest.mark.parametrize("count", [7, 40])
@pytest.mark.parametrize("name", ["offset", "step", "page"])
def test_total_of_zero_on_later_pages(serve, name, count):
    rows = records(0, SIZE + count)
    api = serve(listing(rows, total=lambda page: len(rows) if rows[0] in page else 0))
    assert load(api, PAGINATORS[name]) == list(range(SIZE + count))


@pytest.mark.parametrize("beside", [{}, {"total_pages": "$.n"}])
def test_total_of_just_its_page(serve, beside):
    assert load(serve(listing(records(0, 70), total=len)), PAGE | TOTAL | beside) == list(range(70))


def test_total_pages_outranks_a_total(serve):
    pages = {"1": records(0, 3), "2": records(3, 5)}
    api = serve(lambda r: {"data": (rows := pages[r.query["page"]]), "total": len(rows), "n": 2})
    assert load(api, PAGE | TOTAL | {"total_pages": "$.n"}) == list(range(5))


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("past", PAST_THE_END)
@pytest.mark.parametrize("name", PAGINATORS)
def test_whatever_lies_behind_a_true_total(serve, name, past, kind):
    rows = [ROWS[kind](n) for n in range(60)]
    api = serve(reporting(rows, 60, quirk=lambda at: PAST_THE_END[past](40) if at >= 60 else None))
    assert numbers(api, PAGINATORS[name], connection={"retries": 0}) == list(range(60))


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", PAGINATORS)
def test_last_page_that_comes_again_with_other_values(serve, name, kind):
    rows = [ROWS[kind](n) for n in range(60)]
    serving = reporting(rows, 60, quirk=lambda at: 40 if at >= 60 else None)

    def respond(request):
        rows[:] = [row | {"signed": f"{row['n']}-{request.number}"} for row in rows]
        return serving(request)

    assert numbers(serve(respond), PAGINATORS[name], connection=IN_TURN) == list(range(60))


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", PAGINATORS)
def test_row_that_is_added_in_front_just_before_the_check(serve, name, kind):
    rows = [ROWS[kind](n) for n in range(60)]
    grown = reporting([ROWS[kind](-1), *rows], 61)
    api = serve(lambda r: reporting(rows, 60, quirk=lambda at: grown(r) if at >= 60 else None)(r))
    assert numbers(api, PAGINATORS[name], connection=IN_TURN) == list(range(60))


@pytest.mark.parametrize("remake", [lambda rows, n: rows[n:] + rows[:n], lambda rows, n: [r | {"at": n} for r in rows]])
@pytest.mark.parametrize("name", ["offset", "page", "pages"])
def test_only_page_that_comes_again_in_another_form(serve, name, remake):
    rows = [{"n": n} for n in range(15)]
    api = serve(lambda r: {"data": remake(rows, r.number), "total": 15, "pages": 1})
    assert numbers(api, PAGINATORS[name]) == list(range(15))


@pytest.mark.parametrize("shared", [{}, {"id": 7}])
@pytest.mark.parametrize("name", PAGINATORS)
def test_rows_behind_the_total_that_only_look_like_the_last(serve, name, shared):
    api = serve(reporting([{"n": n, "hour": n % SIZE} | shared for n in range(70)], 40))
    assert numbers(api, PAGINATORS[name]) == list(range(70))


@pytest.mark.parametrize("name", ["offset", "pages"])
def test_first_page_behind_the_total_of_a_resumed_walk(serve, name):
    rows, settings = [{"n": n} for n in range(1200)], {"run_id": "run", "connection": IN_TURN}
    api = serve(reporting(rows, 1200, quirk=lambda at: Reply({}, 400) if at == 1100 else None))
    with refused("ResponseError", "400"):
        numbers(api, PAGINATORS[name], **settings)
    api.respond = reporting(rows, 1200, quirk=lambda at: 0 if at >= 1200 else None)
    api.requests.clear()
    assert numbers(api, PAGINATORS[name], **settings) == list(range(1200))
    assert len(api.requests) < 20


def test_step_where_the_last_offset_is_moved_back(serve):
    api = serve(reporting(records(0, 50), 50, quirk=lambda at: min(at, 30)))
    assert load(api, PAGINATORS["step"], key="id") == list(range(50))


@pytest.mark.parametrize("name", PAGINATORS)
@pytest.mark.parametrize("status", [500, 503, 504])
def test_outage_behind_the_total_is_not_the_end(serve, name, status):
    serving, is_down = reporting([{"n": n} for n in range(70)], 40), threading.Event()

    def respond(request):
        if request.query.get("offset") == "40" or request.query.get("page") == "3":
            is_down.set()
        return Reply({}, status) if is_down.is_set() else serving(request)

    with refused("ResponseError", str(status)):
        numbers(serve(respond), PAGINATORS[name], connection=IN_TURN | {"retries": 0})


@pytest.mark.parametrize("size", [{}, {"size": SIZE, "size_param": "size"}])
def test_reply_that_is_one_row_is_not_asked_for_behind_the_total(serve, size):
    api = serve(lambda r: {"id": f"reply-{r.number}", "page": int(r.query["page"]), "pages": 3})
    assert [row["page"] for row in api.rows(records="$", paginate=PAGINATORS["pages"] | size)] == [1, 2, 3]


def test_page_that_is_refused_behind_a_usual_cap(serve):
    api = serve(reporting(records(0, 1100), 1000, quirk=lambda at: Reply({}, 400) if at >= 1000 else None))
    with refused("ResponseError", "400"):
        load(api, PAGINATORS["offset"])


@pytest.mark.parametrize(
    ("count", "settings", "asked"),
    [
        (39, {}, [0, 19, 39]),
        (38, {}, [0, 19]),
        (7, {}, [0, 7]),
        (0, {}, [0]),
        (7, {"read_twice": False}, [0]),
        (7, {"max_pages": 1}, [0, 7]),
        (7, {"has_more": "$.go"}, [0]),
    ],
)
def test_only_a_last_page_that_may_be_full_takes_one_more_request(serve, count, settings, asked):
    api = serve(reporting(records(0, count), count))
    assert load(api, PAGINATORS["offset"] | settings, connection=IN_TURN) == list(range(count))
    assert offsets(api) == asked


def test_parse_function_that_trips_over_the_page_behind_the_total(serve):
    api = serve(reporting(records(0, 3), 3, quirk=lambda at: Reply({"total": 3}) if at else None))
    assert load(api, PAGINATORS["page"], parse=lambda reply: reply.json() | {"data": reply.json()["data"]}) == [0, 1, 2]


def test_only_page_needs_no_step_for_records_inside_its_items(serve):
    api = serve(reporting([{"lines": records(2 * n, 2 * n + 2)} for n in range(3)], 3))
    assert load(api, PAGINATORS["offset"], records="$.data[*].lines[*]") == list(range(6))


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("field", ["id", "seen"])
@pytest.mark.parametrize("changes", ["all_always", "one_always", "one_once"])
@pytest.mark.parametrize("name", ["offset", "page", "pages"])
def test_only_page_that_comes_again_with_live_values(serve, name, changes, field, count):
    def respond(request):
        time = min(request.number, 2) if changes == "one_once" else request.number
        rows = [{"n": n, field: f"{n}.{time if changes == 'all_always' or not n else 0}"} for n in range(count)]
        return {"data": rows, "total": count, "pages": 1}

    assert numbers(serve(respond), PAGINATORS[name]) == list(range(count))


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", PAGINATORS)
def test_row_of_nulls_that_only_carries_the_total(serve, name, kind):
    rows = [ROWS[kind](n) | {"of": SIZE * 2} for n in range(SIZE * 2)]
    filler = Reply({"data": [dict.fromkeys(rows[0]) | {"of": 40}]})
    api = serve(reporting(rows, 40, quirk=lambda at: filler if at == 40 else None))
    assert numbers(api, PAGINATORS[name]) == list(range(40))


def test_notice_in_the_first_column_of_a_csv_file(serve):
    bodies = {"1": b"id,n\n1,a\n2,b\n"}
    api = serve(lambda r: Reply(bodies.get(r.query["page"], b"id,n\nNo data,\n"), type="text/csv", headers={"N": "2"}))
    assert api.ids(paginate=PAGE | {"total": "header:N"}) == ["1", "2"]


def test_last_row_behind_a_stale_total_is_not_taken_for_a_notice(serve):
    api = serve(reporting(records(0, 41), 40, quirk=lambda at: min(at, 40)))
    with refused("PaginationError", "same rows again"):
        load(api, PAGINATORS["page"])


@pytest.mark.parametrize("name", [*PAGINATORS, "link"])
def test_max_pages_that_ends_with_the_total(serve, name):
    paginate = PAGINATORS.get(name, {"type": "next_url", "next": "$.link"} | TOTAL) | {"max_pages": 2}
    assert load(serve(reporting([ROWS["no_id"](n) | {"id": 7} for n in range(40)], 40)), paginate) == [7] * 40
    with refused("PaginationError", "max_pages"):
        numbers(serve(reporting([{"n": n} for n in range(70)], 40)), paginate)


SYNC = {"window": {"type": "sync", "next": "$.token", "param": "since"}, "key": "id"}


@pytest.mark.parametrize("name", PAGINATORS)
def test_changes_behind_the_total_of_a_sync(serve, name):
    api = serve(reporting(records(0, 70), 40, token=lambda page: "t"))
    assert load(api, PAGINATORS[name], **SYNC) == list(range(70))
    assert len({request.target for request in api.requests}) == len(api.requests)


@pytest.mark.parametrize("past", PAST_THE_END)
@pytest.mark.parametrize("name", ["step", "page", "pages"])
def test_whatever_lies_behind_the_true_total_of_a_sync(serve, name, past):
    behind = PAST_THE_END[past](20)
    api = serve(reporting(records(0, 40), 40, quirk=lambda at: behind if at >= 40 else None, token=lambda page: "t"))
    assert load(api, PAGINATORS[name], connection={"retries": 0}, **SYNC) == list(range(40))


@pytest.mark.parametrize("count", [7, 27])
@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("name", ["page", "pages"])
def test_last_page_that_comes_again_with_a_row_more(serve, name, kind, count):
    rows, last = [ROWS[kind](n) for n in range(count + 1)], count - count % SIZE
    grown = reporting(rows, count + 1, quirk=lambda at: last)
    api = serve(lambda r: reporting(rows[:-1], count, quirk=lambda at: grown(r) if at > last else None)(r))
    assert numbers(api, PAGINATORS[name]) == list(range(count))


@pytest.mark.parametrize("changes", ["once", "always"])
@pytest.mark.parametrize("name", PAGINATORS)
def test_first_page_that_comes_again_with_an_edit(serve, name, changes):
    def respond(request):
        rows = [{"n": n, "stock": 5} for n in range(60)]
        has_ended = any(each.query.get("offset") == "60" or each.query.get("page") == "4" for each in api.requests)
        rows[0]["stock"] = request.number if changes == "always" else int(has_ended)
        return reporting(rows, 60, quirk=lambda at: 0 if at >= 60 else None)(request)

    api = serve(respond)
    assert numbers(api, PAGINATORS[name], connection=IN_TURN) == list(range(60))


@pytest.mark.parametrize(
    ("row", "lone", "settings"),
    [
        (lambda n: {"type": "view", "url": n}, {"type": "view", "screen": "home"}, {}),
        (lambda n: {"id": n, "sku": f"s{n}"}, {"id": None, "sku": "new"}, {"key": "sku"}),
    ],
    ids=["other_fields", "key_without_id"],
)
@pytest.mark.parametrize("name", PAGINATORS)
def test_lone_row_behind_the_total_that_is_unlike_the_others(serve, name, row, lone, settings):
    api = serve(reporting([*map(row, range(20)), lone], 20))
    assert len(api.rows(records="$.data", paginate=PAGINATORS[name], **settings)) == 21


def signed(rows, request):
    return [row | {"link": f"{row['n']}?{request.number}", "side": row["n"] % 2} for row in rows]


@pytest.mark.parametrize("name", PAGINATORS)
def test_rows_behind_the_total_that_look_like_a_first_page_with_live_values(serve, name):
    api = serve(lambda r: reporting(signed(map(ROWS["text"], range(90)), r), 40)(r))
    assert numbers(api, PAGINATORS[name], key="id") == list(range(90))


@pytest.mark.parametrize("again", [0, 20], ids=["first", "last"])
@pytest.mark.parametrize("name", ["page", "pages"])
def test_page_of_a_sync_that_comes_again_with_live_values(serve, name, again):
    def respond(request):
        rows = signed(map(ROWS["text"], range(40)), request)
        return reporting(rows, 40, quirk=lambda at: again if at >= 40 else None, token=lambda page: "t")(request)

    assert numbers(serve(respond), PAGINATORS[name], **SYNC) == list(range(40))


def test_placeholder_that_names_its_page(serve):
    def notice(at):
        return Reply({"data": [{"account": "A", "message": f"None at {at}"}]}) if at >= 40 else None

    api = serve(reporting([{"account": "A", "n": n} for n in range(40)], 40, quirk=notice))
    assert numbers(api, PAGINATORS["page"]) == list(range(40))


@pytest.mark.parametrize("past", ["400", "placeholder", "last_page"])
@pytest.mark.parametrize("paginate", [OFFSET, {"type": "next_url", "next": "$.on"}], ids=["offset", "link"])
def test_whatever_lies_behind_a_true_total_at_max_pages(serve, paginate, past):
    def quirk(at):
        return PAST_THE_END[past](0) if at else None

    api = serve(reporting(records(0, SIZE), SIZE, quirk=quirk, on=lambda page: f"?offset={SIZE}"))
    assert load(api, paginate | TOTAL | {"max_pages": 1}) == list(range(SIZE))
