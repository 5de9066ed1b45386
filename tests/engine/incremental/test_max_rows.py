"""`max_rows`: a slice that reaches the API's cap is split."""

from datetime import datetime, timedelta

import pytest

from tests.engine.load.groups import run_group
from tests.engine.load.support import day, ids, only
from tests.support.api import Reply, refused

from .support import MARK, WINDOWED, between

CAP = 6
ROWS = [{"id": n, "at": (day(1) + timedelta(hours=7 * n)).isoformat()} for n in range(27)]
ALL = list(range(27))
CAPPED = {"window": {"type": "interval", "max_rows": CAP}, "interval": (day(1), day(10)), **WINDOWED}
OFFSET = {"records": "$.rows", "paginate": {"type": "offset", "size": 2, "read_twice": False}}
in_memory = only("memory")


def cut_short(request):
    return between(ROWS)(request)[:CAP]


def says_more(request):
    return {"rows": cut_short(request), "has_more": len(between(ROWS)(request)) > CAP}


def refuses_deep_pages(request):
    offset, found = int(request.query["offset"]), between(ROWS)(request)
    return Reply({}, 400) if offset >= CAP else {"rows": found[offset : offset + 2], "all": len(found)}


def test_no_row_is_loaded_twice_without_a_key(target):
    for _ in range(2):
        target.load(cut_short, **CAPPED)
        assert target.ids() == ALL


@in_memory
@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        (says_more, {"records": "$.rows"}),
        (refuses_deep_pages, OFFSET),
        (refuses_deep_pages, {**OFFSET, "paginate": {**OFFSET["paginate"], "total": "$.all"}}),
        (cut_short, {"window": {**MARK, "max_rows": CAP}, "interval": None, "key": "id", "mode": "merge"}),
        (cut_short, {"window": {"type": "period", "max_rows": CAP}}),
    ],
)
def test_every_kind_of_cap_and_window(target, reply, settings):
    target.load(reply, **{**CAPPED, **settings})
    assert target.ids() == ALL


@in_memory
@pytest.mark.parametrize("end", ["{window.end-1d:YYYY-MM-DD}", "{window.end-1s:YYYY-MM-DD}"])
def test_dates_are_split_at_the_zones_midnight(target, end):
    def by_date(request):
        local = {row["id"]: str(datetime.fromisoformat(row["at"]) + timedelta(hours=5.5))[:10] for row in ROWS}
        return ids(*(n for n, date in local.items() if request.query["first"] <= date <= request.query["last"]))[:CAP]

    window = {"type": "period", "at": "2024-03", "timezone": "+05:30", "max_rows": CAP}
    target.load(by_date, window=window, params={"first": "{window.start:YYYY-MM-DD}", "last": end})
    assert target.ids() == ALL


@in_memory
def test_slice_that_cannot_be_split_is_an_error(target):
    with refused("PaginationError", "2024-03-02T00:00:00+00:00 to 2024-03-02T00:00:01"):
        target.load(between([{"id": n, "at": day(2).isoformat()} for n in range(CAP)]), **CAPPED)


@in_memory
@pytest.mark.parametrize("failing", [20, 23, 26, 29])
def test_retry_doubles_no_row(target, failing):
    rows = [{"id": n, "at": (day(1) + timedelta(hours=6 * min(n, 24) + max(0, n - 24))).isoformat()} for n in range(44)]

    def api(request):
        found = between(rows)(request)[:CAP][int(request.query["offset"]) :][:2]
        return Reply({}, 400) if request.number == failing else {"rows": found}

    settings = {**CAPPED, **OFFSET, "window": {**CAPPED["window"], "step": "1d"}, "may_be_retried": True, "run_id": "r"}
    with refused("ResponseError"):
        target.run("d/t", api, **settings)
    target.run("d/t", api, **settings)
    assert target.ids() == list(range(44))


@in_memory
def test_each_parent_is_split_in_a_group(target):
    child = {"name": "t", "path": "c/{parent.id}", "parent": {"name": "p", "path": "p"}, "window": CAPPED["window"]}
    target.api.respond = lambda request: cut_short(request) if request.query else ids(1, 2)
    run_group(target.api.hook(), target.to("append"), "d/g", child | WINDOWED, interval=CAPPED["interval"])
    assert target.rows("_parent_id id") == [(parent, n) for parent in (1, 2) for n in ALL]


@in_memory
def test_request_needs_both_ends(target):
    with refused("ConfigError", "{window.end}"):
        target.load([], key="id", **{**CAPPED, "params": {"since": "{window.start}"}})
