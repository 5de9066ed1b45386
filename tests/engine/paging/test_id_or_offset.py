"""While ids count the rows, a cursor such as 20 could be an offset or an id. Neither loses a row, or is read twice."""

import pytest

from tests.engine.paging.test_joins import IN_TURN, SIZE, load
from tests.support.api import records, refused

CURSOR = {"type": "cursor", "next": "$.next", "param": "cursor"}


def by_offset(rows, deleted_after=None):
    def respond(request):
        at = int(request.query.get("cursor", 0))
        reply = {"data": rows[at:][:SIZE], "next": str(at + SIZE) if at + SIZE < len(rows) else None}
        if request.number == deleted_after:
            del rows[3]
        return reply

    return respond


def by_id(rows, deleted_after=None):
    def respond(request):
        later = [row for row in rows if row["id"] > int(request.query.get("cursor", 0))]
        if request.number == deleted_after:
            del rows[3]
        return {"data": later[:SIZE], "next": later[SIZE - 1]["id"] if later[SIZE:] else None}

    return respond


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize("first", [0, 1])
def test_no_page_is_read_twice_while_the_ids_count_the_rows(serve, first, key):
    api = serve(by_offset(records(first, 70)))
    assert (load(api, CURSOR, key=key), len(api.requests)) == (list(range(first, 70)), 4)


@pytest.mark.parametrize("count", [41, 50, 90])
@pytest.mark.parametrize("after", [1, 2])
@pytest.mark.parametrize("first", [0, 1])
def test_deletion_shows_an_offset(serve, first, after, count):
    api = serve(by_offset(records(first, first + count), after))
    assert load(api, CURSOR, key="id") == list(range(first, first + count))


@pytest.mark.parametrize("first", [0, 1])
def test_deletion_fails_a_load_that_has_kept_no_ids(serve, first):
    with refused("PaginationError", "moved", "`key`"):
        load(serve(by_offset(records(first, 70), 1)), CURSOR)


@pytest.mark.parametrize("after", range(2, 6))
def test_hole_shows_an_offset_and_later_pages_are_joined(serve, after):
    ids = [n for n in range(1, 130) if n != 30]
    assert load(serve(by_offset([{"id": n} for n in ids], after)), CURSOR, key="id", connection=IN_TURN) == ids


@pytest.mark.parametrize("hole", [21, 30, 45])
def test_hole_shows_an_id(serve, hole):
    ids = [n for n in range(1, 100) if n != hole]
    api = serve(by_id([{"id": n} for n in ids], 1))
    assert (load(api, CURSOR), len(api.requests)) == (ids, 5)


ONE_ROW = {"page": {"type": "page", "start": 1}, "link": {"type": "next_url", "next": "$.next"}}


def one_row_to_a_page(rows, deleted_after=None):
    def respond(request):
        number = int(request.query.get("page", 1))
        reply = {"data": rows[number - 1 : number], "next": f"?page={number + 1}" if rows[number:] else None}
        if request.number == deleted_after:
            del rows[0]
        return reply

    return respond


def test_pages_that_are_numbered_like_their_one_row_are_read_once(serve):
    api = serve(one_row_to_a_page(records(1, 6)))
    assert (load(api, ONE_ROW["link"]), len(api.requests)) == ([1, 2, 3, 4, 5], 5)


@pytest.mark.parametrize("after", range(1, 5))
@pytest.mark.parametrize("ids", [[1, 2, 3, 4, 5], [0, 1, 2, 3, 4], [7, 8, 9, 10, 11], list("abcde")], ids=str)
@pytest.mark.parametrize("name", ONE_ROW)
def test_deletion_among_pages_of_one_row(serve, name, ids, after):
    api = serve(one_row_to_a_page([{"id": each} for each in ids], after))
    assert load(api, ONE_ROW[name], key="id", connection=IN_TURN) == ids
