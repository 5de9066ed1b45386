"""An API that takes only a start."""

from datetime import timedelta

import pytest

from airflow_provider_restingest import Endpoint
from airflow_provider_restingest.engine.incremental.open_ended import is_open_ended
from tests.engine.load.support import ids, only
from tests.support.api import refused

from .scheduled import Daily
from .support import day

DATE, END = "{window.start:YYYY-MM-DD}", "{window.end:YYYY-MM-DD}"


@pytest.mark.parametrize(
    "fields",
    [
        {"params": {"t": "{window.start}"}},
        {"params": {"t": "{window.start:X}"}},
        {"params": {"t": "{now-7d}"}},
        {"params": {"since": "{now-7d:YYYY-MM-DD}"}},
        {"params": {"since": "{window.end-7d:YYYY-MM-DD}"}},
        {"params": {"since": "{window.start}", "until": "{now}"}},
        {"params": {"created_after": "{window.start-30d}", "updated_after": "{window.start}"}},
        *({"params": {name: DATE}} for name in ("updatedAfter", "created[gte]", "start_date", "fromdate", "DATE_MIN")),
        *({"params": {name: DATE}} for name in ("newer_than", "beginDate", "earliest_time")),
        {"params": {"from": "{CYYY}{MM}{DD}"}},
        {"params": {"q": f"is:open updated:>={DATE}"}},
        {"params": {"$filter": f"Modified gt datetime'{DATE}'"}},
        {"path": f"items?page_size=5&since={DATE}"},
        {"path": f"changes/since/{DATE}"},
        {"headers": {"If-Modified-Since": DATE}},
        {"form": {"since": DATE}},
        {"body": {"filter": {"created": {"gte": DATE}}}},
        {"body": {"filters": [{"name": "created", "operator": "GTE", "value": DATE}]}},
        {"body": f'{{ orders(first: 5, after: "{DATE}") {{ id }} }}'},
        {"body": f"<query><since>{DATE}</since></query>"},
        {"filters": [{"column": "at", "op": ">="}], "where": [("at", ">=", DATE)]},
        {"params": {"date": DATE}, "open_ended": True},
    ],
    ids=str,
)
def test_a_start_and_no_end(fields):
    assert is_open_ended(Endpoint(**{"name": "t", "path": "t", **fields}), is_dated=True)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        *({"params": {name: DATE}} for name in ("date", "admin", "minute", "restarted", "start_date[lt]")),
        {"params": {"since": "{window.start}", "until": "{window.end}"}},
        {"params": {"start_date": DATE, "end_date": DATE}},
        {"params": {"start": [DATE, END]}},
        {"params": {"start_date": f"{DATE}..{END}"}},
        {"params": {"a": "{window.start}", "b": "{window.start+1d}"}},
        {"params": {"from": "{now-7d}", "to": "{now}"}},
        {"params": {"before": "{now-7d}"}},
        {"params": {"timestamp": "{now:X}"}},
        {"path": "sales-from-stores/{CYYY}/{MM}"},
        {"body": f"<query><date>{DATE}</date></query>"},
        {"body": f"select * from sales where day = '{DATE}'"},
        {"filters": [{"column": "day"}], "where": [("day", "=", DATE)]},
        {"params": {"since": "{window.start}"}, "open_ended": False},
    ],
    ids=str,
)
def test_no_start_or_an_end_too(fields):
    assert not is_open_ended(Endpoint(**{"name": "t", "path": "t", **fields}), is_dated=True)


@pytest.mark.parametrize(
    ("params", "copies"),
    [({"from": "{window.start}"}, 1), ({"from": DATE}, 1), ({"from": "{now-7d}"}, 1), ({"day": DATE}, 3)],
)
def test_rows_since_a_time_are_kept_once_and_daily_reports_each(serve, params, copies):
    api = serve([{"id": 1, "lines": [1]}])
    for number in (1, 3, 2):
        api.ingest(params=params, key="id", child_tables="lines", interval=(day(number), day(number) + timedelta(1)))
    assert api.table().num_rows == api.table("t__lines").num_rows == copies


def test_append_without_a_key_is_refused_before_any_request(serve):
    api = serve([{"id": 1}])
    with refused("ConfigError", "key", "open_ended=False"):
        api.ingest(params={"since": "{now-1d}"})
    assert not api.requests


@pytest.mark.parametrize("key", [[], ["id"]])
@pytest.mark.parametrize("since", [DATE, "{now-7d}"])
def test_loads_that_were_stored_as_not_overlapping_are_not_doubled(serve, db, since, key):
    api = serve(lambda r: [{"id": number} for number in range(r.number)])
    settings = {"to": db.to("append"), "params": {"since": since}}
    api.ingest(interval=(day(1), day(2)), open_ended=False, key=key, **settings)
    for number in (5, 6):
        api.ingest(interval=(day(number), day(number + 1)), key="id", **settings)
    assert db("select id from t order by id") == [(0,), (1,), (2,)]


def test_a_date_from_jinja_is_a_start_and_a_written_one_is_not(serve):
    for params, copies in [
        ({"since": "{{ ds }}"}, 1),
        ({"since": "2024-01-01"}, 2),
        ({"since": "{{ ds }}", "until": "{{ ds }}"}, 2),
    ]:
        api = serve([{"id": 1}])
        for number in (2, 3):
            Daily(api, params=params, key="id").run(number)
        assert api.table().num_rows == copies


def test_a_child_without_a_key_is_kept_once_under_such_a_parent(serve):
    api = serve([{"id": 1}])
    parent = {"name": "p", "path": "p", "params": {"since": DATE}, "key": "id"}
    for number in (1, 2):
        api.ingest(path="p/{parent.id}", parent=parent, interval=(day(number), day(number + 1)))
    assert api.table().num_rows == 1


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("params", [{"since": "{now-7d}"}, {"day": "{now:YYYY-MM-DD}"}], ids=["start", "day"])
@only("memory")
def test_a_full_refresh_keeps_the_rows_that_the_clock_filters_out(target, mode, params):
    target.load([{"id": 1, "mail": "a"}], mode, params=params, key="id")
    target.load([{"id": 2, "mail": "b"}], mode, params=params, key="id", exclude="mail", full_refresh=True)
    assert sorted(target.read("t"), key=str) == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize("params", [{"until": "{now}"}, {"t": "{now:X}"}, {"since": "2024-01-01"}])
@only("memory")
def test_other_times_do_not_keep_a_full_refresh_from_deleting(target, params):
    target.load(ids(1), "merge", params=params, key="id")
    target.load(ids(2), "merge", params=params, key="id", full_refresh=True)
    assert target.ids() == [2]


@pytest.mark.parametrize("settings", [{"params": {"since": "{{ ds }}"}}, {"where": [("day", ">=", "{{ ds }}")]}])
def test_a_full_refresh_keeps_the_rows_that_a_date_from_jinja_filters_out(serve, db, settings):
    api = serve(lambda request: [{"id": request.number, "day": f"2024-03-0{request.number + 1}"}])
    daily = Daily(api, db.to("merge"), key="id", **settings)
    daily.run(2)
    daily.run(3, full_refresh=True)
    assert db("select id from t order by id") == [(1,), (2,)]


@only("memory")
def test_such_a_refresh_cannot_change_the_key(target):
    settings = {"params": {"since": "{now-7d}"}}
    target.load([{"id": 1, "n": 1}], "merge", key="id", **settings)
    with refused("ConfigError", "the key is now", "Delete the table's rows"):
        target.load([{"id": 2, "n": 1}], "merge", key="n", full_refresh=True, **settings)


@only("memory", "sqlite")
def test_a_run_that_is_cleared_later_keeps_the_rows_that_the_clock_has_passed(target):
    settings = {"params": {"since": "{now-1d:x}", "until": "{now:x}"}, "run_id": "r"}
    target.load(ids(1, 2), key="id", **settings)
    target.load(ids(2, 3), key="id", **settings)
    assert target.ids() == [1, 2, 3]
    target.load(ids(1), name="keyless", **settings)
    with refused("LoadError", "has moved on", "`key`"):
        target.load(ids(2), name="keyless", **settings)


def test_a_fixed_date_or_a_long_id_beside_jinja_does_not_keep_a_refresh_from_deleting(serve, db):
    api = serve(lambda request: ids(request.number))
    request = {"path": "customers/1234567890", "params": {"since": "2024-01-01", "until": "{{ ds }}"}}
    daily = Daily(api, db.to("merge"), key="id", **request)
    daily.run(2)
    daily.run(3, full_refresh=True)
    assert db("select id from t") == [(2,)]
