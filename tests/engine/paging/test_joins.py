"""Where no reply shows a total, only joining each page to the one before shows that a row was deleted."""

import json
import math
import random
import threading
from collections import Counter

import pytest

from airflow_provider_restingest.engine.formats.undecoded import Undecoded
from tests.support.api import Reply, records, refused

SIZE = 20
OFFSET = {"type": "offset", "size": SIZE}
TWICE = {
    "page": {"type": "page", "start": 1},
    "page_ahead": {"type": "page", "start": 1, "total_pages": "$.n"},
    "link": {"type": "next_url", "next": "$.link"},
    "step": OFFSET | {"step": SIZE},
}
IN_TURN = {"concurrency": 1}


def listing(rows, change=lambda request: None, quirk=lambda offset: None, **beside):
    """`quirk` may give another offset to serve, or a reply. `change` is called after each reply is cut."""

    def respond(request):
        at = int(request.query.get("offset", 0)) + SIZE * (int(request.query.get("page", 1)) - 1)
        if isinstance(instead := quirk(at), Reply):
            return instead
        at = at if instead is None else instead
        page, goes_on = [row for row in rows[at:][:SIZE] if "hidden" not in row], at + SIZE < len(rows)
        body = {"data": page, "n": -(-len(rows) // SIZE), "go": goes_on, "link": goes_on and f"?offset={at + SIZE}"}
        body = json.dumps(body | {name: make(page) for name, make in beside.items()}).encode()
        change(request)
        return Reply(body)

    return respond


def deleting(rows, after=1, **how):
    return listing(rows, lambda request: request.number == after and rows.pop(0), **how)


def load(api, paginate=OFFSET, **settings):
    return api.ids(**{"records": "$.data", "paginate": paginate, **settings})


def offsets(api):
    return [int(request.query["offset"]) for request in api.requests]


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize(("count", "after"), [(21, 1), (70, 1), (70, 2), (59, 3)])
def test_deleted_row_hides_no_other(serve, key, count, after):
    assert load(serve(deleting(records(0, count), after)), key=key) == list(range(count))


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize("name", TWICE)
def test_read_twice(serve, name, key):
    assert load(serve(deleting(records(0, 70))), TWICE[name], key=key) == list(range(70))


def test_read_twice_costs_a_request_for_each_page(serve):
    api = serve(listing(records(0, 70)))
    assert load(api, TWICE["link"], connection=IN_TURN) == list(range(70))
    assert [int(request.query.get("offset", 0)) for request in api.requests] == [0, 20, 0, 40, 20, 60, 40]


def test_read_twice_where_the_last_page_vanishes(serve):
    rows = records(0, 21)
    api = serve(deleting(rows, quirk=lambda at: Reply({}, 404) if at >= len(rows) else None))
    assert load(api, TWICE["page"]) == list(range(21))


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("paginate", [{"type": "page", "start": 0, "size_param": "n"}, OFFSET], ids=["page", "offset"])
def test_small_pages(serve, paginate, size):
    rows = records(0, 15)

    def respond(request):
        page = rows[int(request.query.get("offset") or size * int(request.query["page"])) :][:size]
        if request.number == 1:
            rows.pop(0)
        return page

    assert serve(respond).ids(paginate=paginate | {"size": size}) == list(range(15))


def test_read_twice_can_be_turned_off(serve):
    api = serve(listing(records(0, 70)))
    assert load(api, TWICE["link"] | {"read_twice": False}) == list(range(70))
    assert len(api.requests) == 4


def test_next_page_is_under_way_during_a_second_reading(serve):
    serving, both = listing(records(0, 50)), threading.Barrier(2, timeout=20)

    def respond(request):
        if request.number in (3, 4):
            both.wait()
        return serving(request)

    assert load(serve(respond), TWICE["link"], connection={"retries": 0}) == list(range(50))


@pytest.mark.parametrize("count", [60, 70])
def test_last_page_that_was_fetched_ahead_of_an_insertion(serve, count):
    """The row that is pushed off the page before it is on neither of the two."""
    rows, last_has_come = records(0, count), threading.Event()
    last = math.ceil(count / SIZE)
    serving = listing(rows)

    def respond(request):
        if int(request.query["page"]) == last - 1:
            assert last_has_come.wait(20)
        reply = serving(request)
        if int(request.query["page"]) == last and not last_has_come.is_set():
            rows.insert((last - 2) * SIZE, {"id": 99})
            last_has_come.set()
        return reply

    assert load(serve(respond), TWICE["page_ahead"], key="id") == [*range(count), 99]


@pytest.mark.parametrize("change", [lambda rows: rows.pop(0), lambda rows: rows.insert(0, {"n": -1})])
def test_rows_that_cannot_be_told_apart_must_not_move(serve, change):
    rows = [{"n": n} for n in range(50)]
    assert serve(listing(rows)).rows(records="$.data", paginate=TWICE["page"]) == rows
    with refused("PaginationError", "moved", "`key`", "read_twice=False"):
        serve(listing(rows, lambda request: request.number == 1 and change(rows))).ingest(
            records="$.data", paginate=TWICE["page"]
        )


@pytest.mark.parametrize("settings", [{}, {"key": ["n", "x"], "explode": ["x"]}], ids=["no_key", "explode"])
@pytest.mark.parametrize("edited", [range(50), [3, 19, 20]], ids=["all", "some"])
def test_rows_that_cannot_be_told_apart_may_be_edited(serve, edited, settings):
    rows = [{"n": n, "x": [1], "seen": 0} for n in range(50)]

    def edit(request):
        for n in edited:
            rows[n]["seen"] = request.number

    loaded = serve(listing(rows, edit)).rows(records="$.data", paginate=TWICE["page"], **settings)
    assert [row["n"] for row in loaded] == list(range(50))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("paginate", [OFFSET, *TWICE.values()], ids=["overlap", *TWICE])
def test_rows_are_deleted_and_inserted_between_requests(serve, paginate, seed):
    chance = random.Random(seed)
    rows, rate = records(0, chance.randint(21, 130)), chance.choice([0.15, 0.3, 0.5])
    throughout, new_ids = {row["id"] for row in rows}, iter(range(1000, 10**6))

    def change(_):
        for _ in range(chance.choice([1, 1, 3]) if chance.random() < rate else 0):
            if chance.random() < 0.6:
                throughout.discard(rows.pop(chance.randrange(len(rows)))["id"])
            else:
                rows.insert(chance.randint(0, len(rows)), {"id": next(new_ids)})

    ids = Counter(load(serve(listing(rows, change)), paginate, key="id"))
    assert throughout <= ids.keys()
    assert max(ids.values()) == 1


@pytest.mark.parametrize(("count", "asked"), [(70, [0, 19, 38, 57, 70]), (39, [0, 19, 38, 39]), (19, [0, 19, 0])])
def test_list_that_stands_still_is_read_once_and_stays_text(serve, monkeypatch, count, asked):
    api = serve(listing(records(0, count)))
    decode = Undecoded.__iter__
    monkeypatch.setattr(Undecoded, "__iter__", lambda some: pytest.fail("decoded") if len(some) > 1 else decode(some))
    monkeypatch.setattr("airflow_provider_restingest.engine.tables.builder.TableBuilder.add", lambda *_: None)
    api.ingest(records="$.data", paginate=OFFSET)
    assert offsets(api) == asked


def test_row_that_is_added_in_front_costs_few_requests(serve):
    rows = records(1, 200)
    api = serve(listing(rows, lambda request: request.number == 2 and rows.insert(0, {"id": 0})))
    assert load(api, key="id") == list(range(200))
    assert len(api.requests) == 13


def test_row_that_is_added_in_front_pushes_the_last_page_on(serve):
    rows = records(1, 41)
    api = serve(listing(rows, lambda request: request.number == 3 and rows.insert(0, {"id": 0})))
    assert load(api, key="id") == list(range(41))


@pytest.mark.parametrize("quirk", [lambda at: min(at, 40), lambda at: at % 50], ids=["stops", "starts_over"])
def test_api_that_repeats_rows_past_the_end_fails(serve, quirk):
    api = serve(listing(records(0, 50), quirk=quirk))
    with refused("PaginationError", "same rows again"):
        load(api, key="id")
    assert len(api.requests) < 30


QUIRKS = {
    "400": lambda at: Reply({}, 400) if at % SIZE else None,
    "404": lambda at: Reply({}, 404) if at % SIZE else None,
    "500": lambda at: Reply({}, 500) if at % SIZE else None,
    "502": lambda at: Reply({}, 502) if at % SIZE else None,
    "html": lambda at: Reply(b"<html><body>Bad offset</body></html>", type="text/html") if at % SIZE else None,
    "error_in_200": lambda at: Reply({"error": "bad offset"}) if at % SIZE else None,
    "empty": lambda at: 1000 if at % SIZE else None,
    "rounds_down": lambda at: at - at % SIZE,
    "rounds_up": lambda at: at + -at % SIZE,
}


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize("name", QUIRKS)
def test_api_that_takes_only_whole_pages(serve, name, key):
    api = serve(listing(records(0, 80), quirk=QUIRKS[name]))
    assert load(api, key=key, connection=IN_TURN) == list(range(80))
    assert [at for at in offsets(api) if at != 19] == [0, 20, 0, 40, 20, 60, 40, 80, 60]


def test_rate_limit_is_not_taken_for_a_refusal(serve):
    api = serve(listing(records(0, 80), quirk=lambda at: Reply({}, 429) if at % SIZE else None))
    with refused("ResponseError", "429"):
        load(api)
    assert set(offsets(api)) == {0, 19}


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize("tied", [2, 3, SIZE])
def test_order_within_a_page_is_arbitrary(serve, tied, key):
    def respond(request):
        chance, at = random.Random(request.number), int(request.query["offset"])
        return sorted(records(0, 130)[at:][:SIZE], key=lambda row: (row["id"] // tied, chance.random()))

    api = serve(respond)
    assert api.ids(paginate=OFFSET, key=key) == list(range(130))
    assert len(api.requests) <= 16


def test_flag_that_is_only_right_for_whole_pages(serve):
    def respond(request):
        at = int(request.query["offset"])
        return {"data": records(0, 120)[at:][:SIZE], "go": math.ceil(at / SIZE) + 1 < 6}

    assert load(serve(respond), OFFSET | {"has_more": "$.go"}) == list(range(120))


@pytest.mark.parametrize("count", [39, 58])
def test_flag_on_a_page_of_only_the_overlap_ends_the_walk(serve, count):
    past_the_end = lambda at: Reply({}, 400) if at >= count else None  # noqa: E731
    api = serve(listing(records(0, count), quirk=past_the_end, is_full=lambda page: len(page) == SIZE))
    assert load(api, OFFSET | {"has_more": "$.is_full"}) == list(range(count))


def test_rows_keep_being_added_in_front(serve):
    rows = records(0, 130)
    api = serve(listing(rows, lambda request: request.number % 2 and rows.insert(0, {"id": 1000 + request.number})))
    assert load(api, key="id")[:130] == list(range(130))


def test_pages_that_always_overlap_are_read_again_only_twice(serve):
    api = serve(listing(records(0, 130), quirk=lambda at: max(0, at - 1)))  # it counts from 1
    assert load(api, key="id") == list(range(130))
    assert len(api.requests) < 40


def test_only_the_first_parent_tries_an_overlap_that_is_refused(serve):
    api = serve(listing(records(0, 40), quirk=QUIRKS["400"]))
    child = {"parent": records(0, 3), "path": "items/{parent.id}", "connection": {"concurrency": 1}}
    assert len(load(api, **child)) == 120
    assert offsets(api).count(19) == 1


def test_children_of_one_short_page_cost_no_more_requests(serve):
    api = serve(lambda request: records(0, 60 - int(request.path[-1]))[int(request.query["offset"]) :])
    api.ingest(parent=records(0, 5), path="items/{parent.id}", paginate="offset", connection={"concurrency": 1})
    assert len(api.requests) == 2 * 5 + 1


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.parametrize("count", [39, 40, 45])
def test_api_that_refuses_an_offset_past_the_end(serve, status, count):
    api = serve(listing(records(0, count), quirk=lambda at: Reply({}, status) if at >= count else None))
    assert load(api, errors=[{"status": status, "action": "end"}]) == list(range(count))


@pytest.mark.parametrize("refusal", [Reply({}, 400), Reply({"data": []})], ids=["400", "empty"])
@pytest.mark.parametrize("count", [98, 100])
def test_api_that_lets_no_page_reach_past_a_limit(serve, refusal, count):
    api = serve(listing(records(0, count), quirk=lambda at: refusal if at + SIZE > 100 else None))
    assert load(api, errors=[{"status": 400, "action": "end"}]) == list(range(count))


@pytest.mark.parametrize(("hidden", "key"), [([5], "id"), ([25, 26, 50], "id"), ([45], [])])
def test_api_that_hides_rows_which_it_counts(serve, hidden, key):
    rows = [{"id": n, "hidden": True} if n in hidden else {"id": n} for n in range(60)]
    ids = load(serve(listing(rows)), OFFSET | {"has_more": "$.go"}, key=key)
    assert ids == [n for n in range(60) if n not in hidden]


def test_page_with_room_for_only_the_overlap_is_not_the_end(serve):
    def respond(request):
        at = int(request.query["offset"])
        return records(at, min(at + SIZE, 39 if at < 39 else 70))

    assert serve(respond).ids(paginate=OFFSET) == list(range(70))


@pytest.mark.parametrize("size", [SIZE, 5])
def test_ids_that_are_made_for_each_reply(serve, size):
    def respond(request):
        return [{"id": f"{request.number}.{n}", "n": n} for n in range(50)][int(request.query["offset"]) :][:size]

    assert [row["n"] for row in serve(respond).rows(paginate=OFFSET)] == list(range(50))


def test_row_that_a_list_without_a_key_holds_twice(serve):
    assert load(serve(listing([*records(0, 50), {"id": 0}]))) == [0, *range(50)]


def test_max_pages_does_not_count_what_the_overlap_adds(serve):
    assert load(serve(listing(records(0, 100))), OFFSET | {"max_pages": 5, "has_more": "$.go"}) == list(range(100))
    with refused("PaginationError", "max_pages"):
        load(serve(listing(records(0, 140))), OFFSET | {"max_pages": 5})


@pytest.mark.parametrize("key", ["id", []])
def test_second_list(serve, key):
    rows = records(0, 70)
    serving = deleting if key else listing
    api = serve(serving(rows, included=lambda page: page))
    assert load(api, records="$.included", key=key) == list(range(70))
    given = api.hook().records({"name": "t", "path": "x", "records": "$.included", "paginate": OFFSET, "key": key})
    assert list(given) == rows


@pytest.mark.parametrize("paths", ["$.data[?(@.id >= 0)]", ["$.other", "$.data"]])
def test_other_records_paths(serve, paths):
    assert load(serve(deleting(records(0, 70), other=lambda _: [])), records=paths, key="id") == list(range(70))


def test_newest_first(serve, db):
    rows = [{"id": n, "at": f"2024-01-01T00:{59 - n // 2:02}:00Z"} for n in range(100)]
    window = {"type": "watermark", "column": "at", "start": "2024-01-01T00:40:00Z", "sent": False, "newest_first": True}
    for respond, most_requests in [(listing(rows), 3), (deleting(rows), 30)]:
        api = serve(respond)
        assert load(api, key="id", window=window) == list(range(40))
        assert len(api.requests) <= most_requests


@pytest.mark.parametrize("is_changed", [False, True])
def test_retry_goes_on_from_a_page_that_overlapped(serve, is_changed):
    rows, down = records(0, 300), [True]
    api = serve(deleting(rows, 16 if is_changed else 0, quirk=lambda at: Reply({}, 503) if down and at > 220 else None))
    with refused("ResponseError", "503"):
        load(api, run_id="r")
    down.clear()
    assert load(api, run_id="r") == list(range(300))
    assert offsets(api)[15:17] == [209, 228]
