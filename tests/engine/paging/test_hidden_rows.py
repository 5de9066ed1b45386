"""An offset that advances by the rows received falls behind an API that hides rows, and must not double any."""

import pytest

from tests.engine.paging.test_joins import IN_TURN, OFFSET, SIZE, listing
from tests.engine.paging.test_wrong_totals import numbers
from tests.support.api import Reply, refused


def hiding(hidden, count=70):
    return [{"n": n, "hidden": True} if n in hidden else {"n": n} for n in range(count)]


@pytest.mark.parametrize("paginate", [OFFSET, OFFSET | {"read_twice": False}, {"type": "offset"}])
@pytest.mark.parametrize("hidden", [{4}, {4, 13}, {18}, {23}, {0, 1, 2, 17}])
def test_rows_without_ids_are_not_doubled(serve, hidden, paginate):
    with refused("PaginationError", "hides rows", "`step`"):
        numbers(serve(listing(hiding(hidden))), paginate)


def test_nor_by_a_try_that_goes_on_behind_the_short_page(serve):
    rows, settings = hiding({1090}, 1200), {"run_id": "run", "connection": IN_TURN}
    api = serve(listing(rows, quirk=lambda at: Reply({}, 400) if at == 1099 else None))
    with refused("ResponseError", "400"):
        numbers(api, OFFSET, **settings)
    api.respond = listing(rows)
    api.requests.clear()
    with refused("PaginationError", "hides rows"):
        numbers(api, OFFSET, **settings)
    assert len(api.requests) < 10


@pytest.mark.parametrize("fix", [{"paginate": OFFSET | {"step": SIZE}}, {"paginate": OFFSET, "key": "n"}])
def test_what_the_message_advises(serve, fix):
    assert numbers(serve(listing(hiding({4, 13}))), **fix) == [n for n in range(70) if n not in (4, 13)]


@pytest.mark.parametrize("quirk", [lambda at: None, lambda at: at - at % SIZE], ids=["exact", "rounded"])
@pytest.mark.parametrize("alike", [[19, 20], [18, 19, 20, 21], [39, 40, 41]])
def test_rows_that_are_alike_across_two_pages(serve, alike, quirk):
    values = [alike[0] if n in alike else n for n in range(80)]
    api = serve(listing([{"n": n} for n in values], quirk=quirk))
    assert numbers(api, {"type": "offset"}) == values
