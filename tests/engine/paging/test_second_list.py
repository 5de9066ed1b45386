"""Records that stand beside the list which the API pages."""

import pytest

from tests.support.api import records, refused

BY_OFFSET = {"type": "offset", "main_list": "$.data", "total": "$.total"}


def orders(rows, name="users"):
    """Pages of four orders. Each brings two users, but for those from 4 to 7."""

    def respond(request):
        page = rows[int(request.query["offset"]) :][:4]
        users = [{"id": 10 * row["id"] + n} for row in page if not 4 <= row["id"] < 8 for n in (0, 1)]
        return {"total": len(rows), "data": page, name: users, "tags": records(0, 2)}

    return respond


USERS = [10 * order + n for order in range(14) if not 4 <= order < 8 for n in (0, 1)]


@pytest.mark.parametrize(("name", "paginate"), [("users", BY_OFFSET), ("included", "offset")])
def test_the_walk_steps_and_ends_by_the_main_list(serve, name, paginate):
    assert serve(orders(records(0, 14), name)).ids(records=f"$.{name}", paginate=paginate) == USERS


def test_a_list_that_each_page_repeats_is_loaded_once_by_its_key(serve):
    api = serve(orders(records(0, 14)))
    with refused("PaginationError", "same records", "`key`"):
        api.ingest(records="$.tags", paginate=BY_OFFSET)
    with refused("PaginationError", "main_list"):
        api.ingest(records="$.tags", paginate="offset", key="id")
    assert api.ids(records="$.tags", paginate=BY_OFFSET, key="id") == [0, 1]


def test_records_of_rows_that_move_are_found(serve):
    def shrinking():
        rows = records(0, 14)
        respond = orders(rows)
        return serve(lambda request: (request.number == 3 and rows.pop(0), respond(request))[1])

    settings = {"records": "$.users", "paginate": BY_OFFSET, "connection": {"concurrency": 1}}
    assert shrinking().ids(key="id", **settings) == USERS
    with refused("PaginationError", "`key`"):
        shrinking().ingest(**settings)


def test_a_mistyped_main_list_is_refused(serve):
    with refused("ConfigError", "$.dta", "main_list"):
        serve(orders(records(0, 14))).ingest(records="$.users", paginate={**BY_OFFSET, "main_list": "$.dta"})


@pytest.mark.parametrize("count", [0, 6])
@pytest.mark.parametrize(("name", "main_list"), [("included", None), ("users", "$.data"), ("users", "$.data[*]")])
def test_an_empty_page_needs_no_second_list(serve, name, main_list, count):
    def respond(request):
        page = records(0, count)[int(request.query["offset"]) :][:4]
        return {"data": page, name: page} if page else {"data": []}

    assert serve(respond).ingest(records=f"$.{name}", paginate={"type": "offset", "main_list": main_list}).rows == count


@pytest.mark.parametrize("reply", [{"data": records(0, 2)}, {"other": []}])
def test_any_other_page_does(serve, reply):
    with refused("ResponseError", "$.included", "records_optional"):
        serve(reply).ingest(records="$.included", paginate="offset")
