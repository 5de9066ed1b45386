"""A list changes while it is paged, and every row that was there throughout is loaded once."""

import json
import random
import threading
from collections import Counter

import pytest

from tests.support.api import Reply, records, refused

SIZE = 4
OFFSET = {"type": "offset", "size": SIZE}
PAGINATORS = {
    "offset": OFFSET,
    "offset_ahead": OFFSET | {"total": "$.total"},
    "step_ahead": OFFSET | {"step": SIZE, "total": "$.total"},
    "page": {"type": "page", "start": 1},
    "page_ahead": {"type": "page", "start": 1, "total": "$.total"},
    "total_pages_ahead": {"type": "page", "start": 1, "total_pages": "$.pages"},
    "next_url": {"type": "next_url", "next": "$.next"},
    "link_header": "link_header",
    "offset_as_cursor": {"type": "cursor", "next": "$.next_offset", "param": "offset", "total": "$.total"},
    "last_row": {"type": "cursor", "next": "last:$.id", "param": "after", "total": "$.total"},
}
ORDERS = {
    "by_id": lambda row: row["id"],
    "oldest_edit_first": lambda row: row["version"],
    "newest_edit_first": lambda row: -row["version"],
}


class LiveList:
    """Serves `rows` by offset, page number or last id, and calls `change` after each reply is cut."""

    def __init__(self, rows, change=lambda rows, request: None, order=None, past_the_end=None):
        self.rows, self._change, self._order, self._past_the_end = rows, change, order, past_the_end
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            rows = sorted(self.rows, key=self._order) if self._order else self.rows
            at = int(request.query.get("offset", 0)) + SIZE * (int(request.query.get("page", 1)) - 1)
            if "after" in request.query:
                at = sum(row["id"] <= int(request.query["after"]) for row in rows)
            following = at + SIZE if at + SIZE < len(rows) else None
            link = following and f"/items?offset={following}"
            body = {"data": rows[at:][:SIZE], "total": len(rows), "pages": -(-len(rows) // SIZE)}
            body = json.dumps(body | {"next": link, "next_offset": following}).encode()
            is_past_the_end = at >= len(rows) > 0
            self._change(self.rows, request)
        if is_past_the_end and self._past_the_end:
            return self._past_the_end
        return Reply(body, headers={"Link": f'<{link}>; rel="next"'} if link else {})


def once(change, after=1):
    return lambda rows, request: change(rows) if request.number == after else None


def load(api, paginate=OFFSET, **settings):
    return api.ids(records="$.data", paginate=paginate, **settings)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", PAGINATORS)
def test_list_that_is_edited_grown_and_shrunk_between_requests(serve, name, seed):
    chance = random.Random(f"{name} {seed}")
    order = "by_id" if name == "last_row" else list(ORDERS)[seed % 3]
    rate = chance.choice([0.1, 0.3, 0.6])
    rows = [{"id": n, "version": n} for n in range(chance.randint(30, 60))]
    throughout, clock = {row["id"] for row in rows}, iter(range(100, 10**6))

    def change(rows, _):
        if chance.random() >= rate:
            return
        action, tick = chance.choice(["edit", "add", "delete"]), next(clock)
        if action == "edit":
            chance.choice(rows)["version"] = tick
        elif action == "add":
            rows.append({"id": tick, "version": tick})
        else:
            throughout.discard(rows.pop(chance.randrange(len(rows)))["id"])

    ids = Counter(load(serve(LiveList(rows, change, ORDERS[order])), PAGINATORS[name], key="id"))
    assert throughout <= ids.keys()
    assert max(ids.values()) == 1


@pytest.mark.parametrize("key", ["id", []])
@pytest.mark.parametrize("name", PAGINATORS)
def test_deleted_row_hides_no_other(serve, name, key):
    api = serve(LiveList(records(0, 14), once(lambda rows: rows.pop(0))))
    assert load(api, PAGINATORS[name], key=key) == list(range(14))


@pytest.mark.parametrize("name", PAGINATORS)
def test_list_that_stands_still_is_read_twice_at_most(serve, name):
    api = serve(LiveList(records(0, 14)))
    assert load(api, PAGINATORS[name], key="id") == list(range(14))
    asked = Counter(request.target for request in api.requests)
    assert (len(asked) <= 5, max(asked.values())) == (True, 1 if name == "last_row" else 2)


def test_rows_that_are_added_at_the_end_do_not_have_the_list_read_again(serve):
    api = serve(LiveList(records(0, 14), lambda rows, r: rows.append({"id": 100 + r.number}) if r.number < 3 else None))
    assert load(api, key="id") == [*range(14), 101, 102]
    assert len(api.requests) == 5 + 3  # with the second readings


def test_row_that_is_added_in_front_has_only_the_first_page_read_again(serve):
    api = serve(LiveList(records(1, 41), once(lambda rows: rows.insert(0, {"id": 0}))))
    assert load(api, "link_header", key="id") == list(range(41))
    assert len(api.requests) == 11 + 9 + 1  # the pages, their joins, and the first page


def test_moved_row_shows_without_a_total(serve):
    rows = records(0, 10)

    def respond(r):
        page = rows[int(r.query["offset"]) :][:SIZE]
        if r.number == 1:
            rows.append(rows.pop(0) | {"edited": True})
        return page

    assert serve(respond).ids(paginate=OFFSET, key="id") == list(range(10))


def test_row_is_deleted_with_every_request(serve):
    rows = records(0, 200)
    ids = load(serve(LiveList(rows, lambda rows, _: rows.pop(0) if len(rows) > 40 else None)), key="id")
    assert len(ids) == len(set(ids)) and set(ids) >= {row["id"] for row in rows}


def test_many_rows_are_deleted_at_once(serve):
    def delete(rows):
        del rows[:50]

    assert load(serve(LiveList(records(0, 120), once(delete, after=27))), key="id") == list(range(120))


def test_last_page_vanishes_and_answers_404(serve):
    api = serve(LiveList(records(0, 9), once(lambda rows: rows.pop(0), after=2), past_the_end=Reply({}, 404)))
    assert load(api, PAGINATORS["page"], key="id") == list(range(9))


def test_merge_takes_the_edited_version(serve, db):
    api = serve(LiveList(records(0, 9), once(lambda rows: rows.append(rows.pop(0) | {"note": "new"}))))
    api.ingest(to=db.to("merge"), records="$.data", paginate=OFFSET, key="id")
    assert db("select count(*), count(note) from t") == [(9, 1)]


def test_records_are_given_once(serve):
    api = serve(LiveList(records(0, 14), once(lambda rows: rows.pop(0))))
    found = api.hook().records({"name": "t", "path": "items", "records": "$.data", "paginate": OFFSET})
    assert sorted(record["id"] for record in found) == list(range(14))


@pytest.mark.parametrize("key", ["sku", []])
def test_items_move_whose_nested_rows_are_loaded(serve, key):
    orders = [{"id": n, "lines": [{"sku": 2 * n}, {"sku": 2 * n + 1}]} for n in range(10)]
    api = serve(LiveList(orders, once(lambda rows: rows.pop(0))))
    rows = api.rows(records="$.data[*].lines", paginate=PAGINATORS["page"], key=key)
    assert sorted(row["sku"] for row in rows) == list(range(20))


def test_rows_that_cannot_be_told_apart_need_a_key(serve):
    api = serve(LiveList([{"sku": n} for n in range(9)], once(lambda rows: rows.pop(0))))
    with refused("PaginationError", "moved", "`key`"):
        api.ingest(records="$.data", paginate=OFFSET)


def test_edit_without_a_key_neither_doubles_nor_hides_a_row(serve):
    api = serve(LiveList(records(0, 9), once(lambda rows: rows.append(rows.pop(0) | {"note": "new"}))))
    with refused("PaginationError", "moved", "`key`"):
        api.ingest(records="$.data", paginate=OFFSET)


@pytest.mark.parametrize("accounts", [2, 5, 6])
def test_rows_without_a_key_may_share_an_id(serve, accounts):
    rows = [{"id": n, "day": day} for day in range(3) for n in range(accounts)]
    assert serve(LiveList(rows)).rows(records="$.data", paginate=PAGINATORS["offset_ahead"]) == rows


def test_two_rows_with_one_key(serve, db):
    api = serve(LiveList([*records(0, 6), {"id": 0, "note": "other"}]))
    assert load(api, key="id") == [0, *range(6)]
    with refused("PaginationError", "same `key`"):
        api.ingest(to=db.to("overwrite"), records="$.data", paginate=OFFSET, key="id")
    api.ingest(to=db.to("merge"), records="$.data", paginate=OFFSET, key="id")
    assert db("select note from t where id = 0") == [("other",)]


def test_row_that_the_list_holds_twice_is_loaded_once(serve):
    assert load(serve(LiveList([*records(0, 6), {"id": 0}])), key="id") == list(range(6))


def test_list_that_is_shuffled_for_every_request_fails(serve):
    chance = random.Random(1)

    def change(rows, _):
        rows[:] = [{"id": chance.getrandbits(60)} for _ in range(chance.randint(20, 40))]

    with refused("PaginationError", "other rows each time"):
        load(serve(LiveList(records(0, 41), change)), key="id")
    with refused("PaginationError", "changes too fast"):
        load(serve(LiveList(records(0, 41), change)), OFFSET | {"read_twice": False}, key="id")
