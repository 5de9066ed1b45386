"""Rows from a second list, beside the one that the API counts and pages."""

import pytest

from tests.support.api import Reply, records, refused

from .support import load, loaded_ids, number, preview

ROWS = records(0, 130)


def reply(start, **more):
    """Every fifth row brings a user along. As in JSON:API, a page without any has no such list."""
    rows = ROWS[max(0, start) : max(0, start + 20)]
    users = [{"id": row["id"], "name": "x"} for row in rows if row["id"] % 5 == 0]
    return {"data": rows, **({"included": users} if users else {}), "tags": records(0, 3), **more}


def linked(request):
    start = number(request, "from", 0)
    return reply(start, total=130, next=f"/items?from={start + 20}" if start + 20 < 130 else None)


STYLES = {
    "link": linked,
    "offset": lambda r: reply(number(r, "offset", 0), total=130),
    "counted pages": lambda r: reply(20 * (number(r, "page", 1) - 1), total=130, total_pages=7),
}


@pytest.mark.parametrize("style", STYLES)
def test_second_list_is_read_from_every_page_of_the_main_one(serve, style):
    api = serve(STYLES[style])
    found = preview(api, records="$.included")

    assert found.paging.verified and found.paging.total is None and found.warnings == []
    assert loaded_ids(api, found) == list(range(0, 130, 5))


def test_offset_steps_by_the_main_list_whatever_the_second_one_holds(serve):
    def respond(request):
        start = number(request, "offset", 0)
        return reply(start, total=130, firsts=ROWS[start : start + 2])

    api = serve(respond)

    assert loaded_ids(api, preview(api, records="$.firsts")) == [n for n in range(130) if n % 19 < 2]  # pages overlap


@pytest.mark.parametrize("style", ["link", "counted pages"])
def test_reply_as_one_row_is_loaded_for_every_page(serve, style):
    api = serve(STYLES[style])

    assert len(load(api.hook(), preview(api, records="$"), api.folder)) == 7


def test_given_paginator_gives_up_the_main_lists_total(serve):
    api = serve(linked)
    found = preview(api, records="$.included", paginate={"type": "next_url", "next": "$.next", "total": "$.total"})

    assert loaded_ids(api, found) == list(range(0, 130, 5))


@pytest.mark.parametrize("style", STYLES)
def test_list_that_every_page_repeats_is_loaded_once(serve, style):
    api = serve(STYLES[style])

    assert loaded_ids(api, preview(api, records="$.tags")) == [0, 1, 2]


@pytest.mark.parametrize("name", ["included", "users"])
@pytest.mark.parametrize("count", [2, 30])
def test_main_list_on_one_page_fails_a_load_once_it_has_grown(serve, name, count):
    body = {"total": 7, "data": records(0, 7), name: records(0, count)}
    api = serve(body)
    found = preview(api, records=f"$.{name}")

    assert loaded_ids(api, found) == list(range(count))
    body["total"] = 9
    with refused("PaginationError", "$.total"):
        loaded_ids(api, found)


def test_repeated_list_without_ids_is_loaded_once(serve):
    api = serve(lambda request: {**linked(request), "colours": ["red", "blue"]})
    found = preview(api, records="$.colours")

    assert found.warnings == []
    assert load(api.hook(), found, api.folder) == [{"value": "red"}, {"value": "blue"}]


@pytest.mark.parametrize(
    ("position", "past_the_end"), [("page", None), ("offset", None), ("page", Reply({"detail": "Invalid page."}, 404))]
)
def test_walk_without_an_end_marker_goes_on_until_the_main_list_is_empty(serve, position, past_the_end):
    def respond(request):
        start = number(request, "offset", 0) if position == "offset" else 20 * (number(request, "page", 1) - 1)
        body = reply(start)
        if users := [user for user in body.pop("included", []) if not 40 <= user["id"] < 100]:
            body["included"] = users
        return body if body["data"] else past_the_end or body

    api = serve(respond)
    found = preview(api, records="$.included")

    assert found.warnings == []
    assert loaded_ids(api, found) == [n for n in range(0, 130, 5) if not 40 <= n < 100]


def test_list_that_changes_only_on_a_late_page_is_loaded_whole(serve):
    def respond(request):
        page = number(request, "at", 1)
        following = f"/items?at={page + 1}" if page < 25 else None
        return {"data": records(3 * page, 3 * page + 3), "users": [{"id": page // 25}], "next": following}

    api = serve(respond)

    assert loaded_ids(api, preview(api, records="$.users")) == [0, 1]


def test_list_with_paging_of_its_own_keeps_it(serve):
    def respond(request):
        return {"data": records(0, 7), "users": {"total": 130, "all": ROWS[number(request, "offset", 0) :][:20]}}

    api = serve(respond)

    assert loaded_ids(api, preview(api, records="$.users.all")) == list(range(130))
