"""What a retry does under the real scheduler."""

import os
import signal
import threading
import time

from tests.support.api import Reply, read_table

PAGES = 1000
TOKEN = "s3cr3t-of-the-resume-tests"
DAG = """
    from datetime import timedelta

    from airflow.sdk import DAG

    from airflow_provider_restingest import RestIngestOperator

    with DAG({name!r}, default_args={{"retries": 2, "retry_delay": timedelta(0)}}):
        RestIngestOperator(task_id="load", conn_id={name!r}, endpoint={endpoint!r}, to={to!r})
"""
ENDPOINT = {
    "name": "t",
    "path": "items",
    "records": "$.data",
    "paginate": {"type": "cursor", "next": "$.next", "param": "cursor"},
}


def page_of(request):
    return int(request.query.get("cursor", 1))


def page(request):
    """Types and columns change on both sides of the resume point, so the saved part has to agree with the rest."""
    number = page_of(request)
    extra = {"early": True} if number < 10 else {"late": "x"} if number > 950 else {}
    rows = [{"id": number * 3 + i, "amount": number if number < 920 else number + 0.5, **extra} for i in range(3)]
    return {"data": rows, "next": number + 1 if number < PAGES else None}


def start(airflow, name, api):
    airflow.add_connection(name, conn_type="restingest", host=api.url, password=TOKEN, extra={"retries": 0})
    to = {"type": "files", "url": str(api.folder), "mode": "append"}
    airflow.add_dag(name, DAG.format(name=name, endpoint=ENDPOINT, to=to))
    return airflow.trigger(name)


def unbroken_table(serve):
    api = serve(page)
    api.ingest(**ENDPOINT)
    return api.table()


def test_a_killed_task_goes_on_from_its_last_saved_page(airflow, serve):
    reached, killed = threading.Event(), threading.Event()

    def respond(request):
        if page_of(request) in (898, 900) and not reached.is_set():
            time.sleep(5)  # saves keep to a tenth of the time, and pages are fetched ahead of them
        if page_of(request) == 900 and not reached.is_set():
            reached.set()
            killed.wait(120)
        return page(request)

    api = serve(respond)
    run = start(airflow, "resume_after_kill", api)
    assert reached.wait(120), run.log()
    os.kill(run.tasks()[0]["pid"], signal.SIGKILL)
    killed.set()
    run.wait()

    pages = [page_of(request) for request in api.requests]
    assert 699 <= pages[900] < 900
    assert pages == [*range(1, 901), *range(pages[900], PAGES + 1)]
    assert run.tries() == {"load": 2}
    assert run.xcom("load")["rows"] == 3 * PAGES
    assert read_table(api.folder / "t").equals(unbroken_table(serve))


def test_a_task_that_failed_goes_on_from_where_it_failed(airflow, serve):
    api = serve(lambda request: Reply({"error": "down"}, 503) if request.number == 900 else page(request))
    run = start(airflow, "resume_after_failure", api).wait()

    # The last saved page is asked for again. A failure saves nothing if a timed save came within the last ten pages.
    pages = [page_of(request) for request in api.requests]
    assert 890 <= pages[900] < 900
    assert pages == [*range(1, 901), *range(pages[900], PAGES + 1)]
    assert run.tries() == {"load": 2}
    assert read_table(api.folder / "t").equals(unbroken_table(serve))


def test_a_permanent_error_fails_without_using_up_retries(airflow, serve):
    def respond(request):
        refusal = Reply({"error": f"plan too small for {request.headers['Authorization']}"}, 402)
        return refusal if page_of(request) == 3 else page(request)

    api = serve(respond)
    run = start(airflow, "permanent_error", api).wait(expect="failed")

    assert run.tries() == {"load": 1}
    assert "plan too small" in run.log()
    assert TOKEN not in run.log()
    assert not list(api.folder.glob("t/*.parquet"))
