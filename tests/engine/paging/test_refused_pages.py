"""A failure behind a total counts as the end only if it is the API's way to refuse all later pages."""

import pytest

from tests.engine.paging.test_joins import IN_TURN, load, offsets
from tests.engine.paging.test_wrong_totals import PAGINATORS, reporting
from tests.support.api import Reply, records, refused

PAGE = PAGINATORS["page"]
CHILD = {"parent": records(0, 4), "path": "items/{parent.id}", "connection": IN_TURN | {"retries": 2}}
FAILURES = {
    "400": Reply({}, 400),
    "403": Reply({}, 403),
    "500": Reply({}, 500),
    "errors_beside_rows": Reply({"data": records(40, 60), "errors": [{"message": "no owner"}]}),
    "too_large": Reply({"data": [{"id": 40, "text": "x" * 20_000}]}),
}


@pytest.mark.parametrize("count", [50, 70])
@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("name", ["step", "page", "pages"])
def test_failure_of_just_one_page(serve, name, failure, count):
    api = serve(reporting(records(0, count), 40, quirk=lambda at: FAILURES[failure] if at == 40 else None))
    with refused("ResponseError", "behind the total"):
        load(api, PAGINATORS[name], connection={"retries": 0, "max_response_bytes": 10_000})


@pytest.mark.parametrize("count", [45, 100])
def test_parse_function_that_trips_over_all_rows_behind_the_total(serve, count):
    def parse(reply):
        rows = reply.json()["data"]
        return reply.json() | {"data": [{"id": row["id"], "price": int(row["price"])} for row in rows], "of": rows[0]}

    api = serve(reporting([{"id": n, "price": "1" if n < 40 else "?"} for n in range(count)], 40))
    with refused("DataError", "`parse` failed"):
        load(api, PAGE, parse=parse)


@pytest.mark.parametrize(("status", "error"), [(401, "AuthError"), (403, "ResponseError")])
def test_access_that_ends_just_behind_the_total(serve, status, error):
    serving = reporting(records(0, 70), 40)
    api = serve(lambda r: Reply({}, status) if any(each.query["page"] == "3" for each in api.requests) else serving(r))
    with refused(error, str(status)):
        load(api, PAGE, connection=IN_TURN)


@pytest.mark.parametrize(("count", "loaded", "skipped"), [(70, 50, 1), (40, 40, 0)])
def test_page_that_a_rule_skips_is_counted_unless_it_is_the_end(serve, count, loaded, skipped):
    def quirk(at):
        return Reply({}, 500) if at == 40 or (count == 40 and at > 40) else None

    api = serve(reporting(records(0, count), 40, quirk=quirk))
    summary = api.ingest(records="$.data", paginate=PAGE, errors=[{"status": 500, "action": "skip"}])
    assert (summary.rows, summary.skipped) == (loaded, skipped)


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("notice", [{}, {"data": [], "error": "There is no such page"}])
def test_notice_that_names_its_page(serve, notice, count):
    def respond(request):
        envelope = {"total": count, "page": request.query["page"], "docs": "x" * 300}
        return envelope | ({"data": records(0, count)} if request.query["page"] == "1" else notice)

    assert load(serve(respond), PAGE) == list(range(count))


@pytest.mark.parametrize(("status", "behind", "further"), [(500, 3 + 3, 4), (400, 4, 1)])
def test_what_one_parent_has_shown_saves_requests_for_the_others(serve, status, behind, further):
    api = serve(reporting(records(0, 3), 3, quirk=lambda at: Reply({}, status) if at else None))
    assert len(load(api, PAGINATORS["offset"], **CHILD)) == 12
    assert (offsets(api).count(3), offsets(api).count(6)) == (behind, further)


def test_passing_crash_is_retried_after_another_parent_has_crashed_behind_its_end(serve):
    crashes = [Reply({}, 500)]
    ending = reporting(records(100, 103), 3, quirk=lambda at: Reply({}, 500) if at else None)
    going_on = reporting(records(0, 70), 40, quirk=lambda at: crashes.pop() if at == 40 and crashes else None)
    api = serve(lambda r: (ending if r.path.endswith("/0") else going_on)(r))
    assert len(load(api, PAGE, **CHILD | {"parent": records(0, 2)})) == 73
    assert not crashes
