"""APIs that do not give a page a second time as they did the first, though no row has moved."""

import itertools
from collections import Counter

import pytest

from tests.engine.paging.test_joins import IN_TURN, SIZE, TWICE, deleting, listing, load
from tests.support.api import Reply, records, refused


def test_link_that_serves_only_once(serve):
    used = set()
    api = serve(listing(records(0, 90), quirk=lambda at: Reply({}, 403) if at and at in used else used.add(at)))
    assert load(api, TWICE["link"]) == list(range(90))
    assert len(api.requests) == 5 + 3


@pytest.mark.parametrize("refusals", [1, 2])
def test_refusal_does_not_stop_the_second_readings_of_another_parent(serve, refusals):
    rows, asked = {"/a": records(0, 50), "/b": records(0, 50)}, Counter()

    def respond(request):
        asked[request.target] += 1
        if request.target == "/a?page=1" and 1 < asked[request.target] <= 1 + refusals:
            return Reply({}, 409)
        if request.query["page"] == "2" and asked[request.target] == 1:
            del rows[request.path][0]
        return listing(rows[request.path])(request)

    settings = {"path": "{parent.value}", "parent": ["a", "b"], "key": "id", "connection": IN_TURN}
    loaded = Counter(load(serve(respond), TWICE["page"], **settings))
    assert loaded[SIZE] == (2 if refusals == 1 else 1)


@pytest.mark.parametrize(("status", "error"), [(401, "AuthError"), (500, "ResponseError")])
def test_failure_of_a_second_reading_says_that_it_was_one(serve, status, error):
    used = set()
    api = serve(listing(records(0, 90), quirk=lambda at: Reply({}, status) if at and at in used else used.add(at)))
    with refused(error, "read_twice", str(status)):
        load(api, TWICE["link"])


@pytest.mark.parametrize("count", [60, 200])
@pytest.mark.parametrize(("field", "key"), [("id", "id"), ("id", []), ("n", [])])
def test_api_that_moves_on_with_each_request_fails(serve, field, key, count):
    def queue():
        rows = ({field: n, "kind": "event"} for n in range(count))
        return serve(lambda _: list(itertools.islice(rows, SIZE)))

    with refused("PaginationError", "other rows", "read_twice=False"):
        queue().ingest(paginate=TWICE["page"], key=key, connection=IN_TURN)
    assert len(queue().rows(paginate=TWICE["page"] | {"read_twice": False}, key=key)) == count


def test_queue_of_one_row_to_a_page_fails(serve):
    api = serve(lambda request: records(0, 9)[request.number - 1 :][:1])
    with refused("PaginationError", "other rows", "read_twice=False"):
        api.ingest(paginate={"type": "offset"}, connection=IN_TURN)


def test_scroll_whose_links_hold_a_page_number_loses_no_rows(serve):
    scrolls = {}

    def respond(request):
        scroll = request.query.get("scroll", f"s{request.number}")
        done = scrolls[scroll] = scrolls.get(scroll, 0) + 1
        rows = [{name: n} for n in range(200)][(done - 1) * SIZE :][:SIZE]
        return {"data": rows, "link": done < 10 and f"?page={done + 1}&scroll={scroll}"}

    name = "id"
    assert load(serve(respond), TWICE["link"], connection=IN_TURN) == list(range(200))
    name, scrolls = "n", {}
    with refused("PaginationError", "other rows", "read_twice=False"):
        load(serve(respond), TWICE["link"], connection=IN_TURN)


@pytest.mark.parametrize("field", ["id", "seen"])
def test_rows_that_differ_in_each_reply_are_not_read_twice_for_long(serve, field):
    def respond(request):
        rows = [{field: f"{request.number}.{n}", "in": {"n": n, "at": request.number}} for n in range(200)]
        return rows[SIZE * (int(request.query["page"]) - 1) :][:SIZE]

    api = serve(respond)
    assert len(api.rows(paginate=TWICE["page"], connection=IN_TURN)) == 200
    assert len(api.requests) == 11 + 2


CHILD = {"parent": records(0, 1), "path": "items/{parent.id}", "errors": [{"status": 404, "action": "skip"}]}


@pytest.mark.parametrize(("name", "after"), [("page", 1), ("link", 2)])
def test_parent_that_is_deleted_while_its_child_is_paged(serve, name, after):
    serving = listing(records(0, 40))
    api = serve(lambda request: Reply({}, 404) if request.number > after else serving(request))
    assert load(api, TWICE[name], **CHILD) == list(range(after * SIZE))


def test_child_whose_pages_end_in_a_404_is_read_again(serve):
    rows = records(0, 70)
    api = serve(deleting(rows, quirk=lambda at: Reply({}, 404) if at >= len(rows) else None))
    assert load(api, TWICE["page"], **CHILD) == list(range(70))


@pytest.mark.parametrize("count", [1, 3])
def test_lone_row_without_an_id_may_differ_in_each_reply(serve, count):
    def respond(request):
        rows = [{"file": f"f{n}", "url": f"f{n}?signature={request.number}"} for n in range(count)]
        return rows[int(request.query["offset"]) :][:1]

    api = serve(respond)
    assert [row["file"] for row in api.rows(paginate={"type": "offset"})] == [f"f{n}" for n in range(count)]
    assert len(api.requests) == count + 1
