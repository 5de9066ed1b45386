"""A total does not show a deletion if another row is added meanwhile, so pages are joined all the same."""

import random
import threading
from collections import Counter

import pytest

from tests.engine.paging.test_joins import IN_TURN, OFFSET, QUIRKS, SIZE, TWICE, listing, load, offsets
from tests.support.api import refused

TOTAL = {"total": "$.total"}
SHOWN = {"offset": OFFSET, "page": TWICE["page"], "link": TWICE["link"]}
NAMED = {f"{name}_named": paginate | TOTAL for name, paginate in (SHOWN | {"step": TWICE["step"]}).items()}
PAGINATORS = SHOWN | NAMED
IDS = {
    "rising": lambda n: n,
    "falling": lambda n: 5000 - n,
    "sparse": lambda n: 3 * n,
    "shuffled": lambda n: n * 37 % 1009,
    "text": lambda n: f"r{n}",
}


def rows_with(ids, count):
    return [{"id": IDS[ids](n)} for n in range(count)]


def counted(rows, change=lambda request: None, **how):
    """Replies are cut one at a time, so that each total is that of its own page's list."""
    serving, lock = listing(rows, change, total=lambda _: len(rows), **how), threading.Lock()

    def respond(request):
        with lock:
            return serving(request)

    return respond


def ids_of(rows):
    return sorted(row["id"] for row in rows)


@pytest.mark.parametrize("added", [1, 2], ids=["total_stays", "total_rises"])
@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("name", PAGINATORS)
def test_deletion_that_an_insertion_cancels_out(serve, name, ids, added):
    rows = rows_with(ids, 70)
    throughout = ids_of(rows[1:])

    def replace_a_row(request):
        if request.number == 1:
            rows[:] = rows_with(ids, 70 + added)[1:]

    assert set(load(serve(counted(rows, replace_a_row)), PAGINATORS[name], key="id")) >= set(throughout)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ids", ["rising", "sparse", "text"])
@pytest.mark.parametrize("name", NAMED)
def test_rows_are_replaced_at_random(serve, name, ids, seed):
    chance = random.Random(seed)
    rows, new_ids = rows_with(ids, chance.randint(21, 200)), map(IDS[ids], range(1000, 10**6))
    throughout = set(ids_of(rows))

    def change(_):
        if chance.random() < 0.3:
            throughout.discard(rows.pop(chance.randrange(len(rows)))["id"])
            rows.insert(chance.choice([0, len(rows), chance.randrange(len(rows))]), {"id": next(new_ids)})

    loaded = Counter(load(serve(counted(rows, change)), NAMED[name], key="id"))
    assert throughout <= loaded.keys()
    assert max(loaded.values()) == 1


@pytest.mark.parametrize("name", PAGINATORS)
def test_row_between_two_ids_that_run_on(serve, name):
    rows = [{"id": n} for n in [*range(20), 99, *range(20, 50)]]

    def replace_a_row(request):
        if request.number == 1:
            rows[:] = [*rows[1:], {"id": 50}]

    assert 99 in load(serve(counted(rows, replace_a_row)), PAGINATORS[name], key="id")


@pytest.mark.parametrize(("read_twice", "requests"), [(None, 7), (True, 7), (False, 4)])
@pytest.mark.parametrize("ids", ["rising", "text"])
def test_read_twice_decides(serve, ids, read_twice, requests):
    api = serve(counted(rows_with(ids, 70)))
    load(api, NAMED["page_named"] | {"read_twice": read_twice}, connection=IN_TURN)
    assert len(api.requests) == requests


def test_pages_that_overlap_are_fetched_in_parallel(serve):
    rows, together = rows_with("text", 90), threading.Barrier(4, timeout=20)
    serving = counted(rows)

    def respond(request):
        if request.number > 1:
            together.wait()
        return serving(request)

    api = serve(respond)
    assert load(api, NAMED["offset_named"], connection={"concurrency": 4, "retries": 0}) == ids_of(rows)
    assert sorted(offsets(api)) == [0, 19, 38, 57, 76]


@pytest.mark.parametrize("name", QUIRKS)
def test_api_that_takes_only_whole_pages_gets_only_the_first_overlaps(serve, name):
    rows = rows_with("text", 250)
    api = serve(counted(rows, quirk=QUIRKS[name]))
    assert load(api, NAMED["offset_named"], connection={"concurrency": 2}) == ids_of(rows)
    assert {at for at in offsets(api) if at % SIZE} <= {19, 38, 57, 76}


def test_rows_without_ids_must_not_be_replaced(serve):
    rows = [{"n": n} for n in range(50)]

    def replace_a_row(request):
        if request.number == 1:
            rows[:] = [*rows[1:], {"n": 50}]

    with refused("PaginationError", "moved", "`key`"):
        serve(counted(rows, replace_a_row)).ingest(records="$.data", paginate=NAMED["page_named"])


@pytest.mark.parametrize("later", [None, 0])
def test_offset_overlaps_if_only_the_first_page_has_the_total(serve, later):
    rows = rows_with("rising", 110)
    api = serve(listing(rows, total=lambda page: len(rows) if rows[0] in page else later))
    assert load(api, NAMED["offset_named"], connection=IN_TURN) == ids_of(rows)
    assert offsets(api) == [0, 19, 38, 57, 76, 95]


def test_total_of_just_its_page_counts_the_row_that_overlaps(serve):
    rows = rows_with("text", 70)
    api = serve(listing(rows, total=len))
    assert load(api, NAMED["offset_named"], connection=IN_TURN) == ids_of(rows)
    assert offsets(api) == [0, 20, 0, 39, 58, 69, 70]


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize("count", [995, 1000])
def test_offset_that_is_moved_back_into_a_result_window(serve, count, key):
    rows = rows_with("text", count)
    api = serve(counted(rows, quirk=lambda at: min(at, 1000 - SIZE)))
    assert load(api, NAMED["offset_named"], key=key) == ids_of(rows)
