from tests.engine.extract.test_jobs import Reports, job
from tests.support.api import Reply

from .dag_text import dag_text


def test_table_from_a_query_in_batches_with_the_reply_saved(run_dag, serve, db):
    db("create table people as select 1 as id, '{{ ds }} {now}' as note union select 2, 'b' union select 3, null")
    api = serve(lambda r: Reply([{"id": row["id"], "ok": True} for row in r.json["items"]], 201))
    tasks = """
        RestCallOperator(
            task_id="send",
            conn_id=CONN,
            endpoint=Endpoint(name="t", path="people", method="POST", body={"items": "{rows}"}),
            rows=SqlQuery(conn_id=DB, sql="select * from people where id >= {{ 1 }} order by id"),
            batch_size=2,
            to=Files(url=OUT, mode="append"),
        )
    """
    run = run_dag(dag_text(tasks, api, DB=db.conn_id))
    assert run.state == "success", run.log
    assert [r.json["items"] for r in api.requests] == [
        [{"id": 1, "note": "{{ ds }} {now}"}, {"id": 2, "note": "b"}],
        [{"id": 3, "note": None}],
    ]
    assert (api.table()["id"].to_pylist(), run.xcoms["send"]["status"]) == ([1, 2, 3], 201)


def test_methods_payloads_and_ignored_replies(run_dag, serve):
    api = serve(lambda r: Reply({}, 409) if r.path == "/taken" else Reply(b"done", type="text/html"))
    tasks = """
        def call(name, rows=None, **fields):
            RestCallOperator(task_id=name, conn_id=CONN, endpoint={"name": name, "path": name, **fields}, rows=rows)

        call("get")
        call("delete", method="DELETE", params={"id": "{parent.id}"}, parent=[{"id": 1}, {"id": 2}])
        call("csv", [{"a": "x,y"}, {"b": 2}, 3], method="PUT", body="{rows}", headers={"Content-Type": "text/csv"})
        call("output", task(lambda: [{"a": "{{ 1 }}"}], task_id="up")(), method="PATCH", body="{rows}")
        call("no_rows", [], method="POST", body="{rows}")
        call("taken", method="POST", errors=[{"status": [409], "action": "skip"}])
    """
    run = run_dag(dag_text(tasks, api))
    assert run.state == "success", run.log
    assert sorted((r.method, r.target, r.body) for r in api.requests) == [
        ("DELETE", "/delete?id=1", b""),
        ("DELETE", "/delete?id=2", b""),
        ("GET", "/get", b""),
        ("PATCH", "/output", b'[{"a":"{{ 1 }}"}]'),
        ("POST", "/taken", b""),
        ("PUT", "/csv", b'a,b,value\r\n"x,y",,\r\n,2,\r\n,,3\r\n'),
    ]
    assert (run.xcoms["taken"]["status"], run.xcoms["get"]["status"]) == (409, 200)


def test_paged_post_is_sent_once_for_each_page_of_its_total(run_dag, serve):
    api = serve(lambda r: {"data": [{"id": r.number}, {"id": -r.number}], "total": 4})
    tasks = """
        for name, to in [("kept", Files(url=OUT, mode="append")), ("ignored", None)]:
            paginate = {"type": "page", "start": 1, "total": "$.total"}
            endpoint = Endpoint(name="t", path=name, method="POST", records="$.data", paginate=paginate)
            RestCallOperator(task_id=name, conn_id=CONN, endpoint=endpoint, to=to)
    """
    run = run_dag(dag_text(tasks, api))
    assert run.state == "success", run.log
    assert sorted(r.target for r in api.requests) == [
        f"/{name}?page={n}" for name in ("ignored", "kept") for n in (1, 2)
    ]


def test_paged_post_whose_replies_hold_no_rows(run_dag, serve):
    api = serve({"status": "ok", "pages": 3})
    tasks = """
        paginate = {"type": "page", "start": 1, "total_pages": "$.pages"}
        endpoint = Endpoint(name="t", path="t", method="POST", paginate=paginate)
        RestCallOperator(task_id="t", conn_id=CONN, endpoint=endpoint)
    """
    run = run_dag(dag_text(tasks, api))
    assert (run.state, len(api.requests)) == ("success", 3), run.log


def test_post_is_repeated_only_where_that_is_safe(run_dag, serve):
    api = serve(lambda r: Reply({}, 429 if r.path == "/throttled" else 500))
    tasks = """
        for name in ("plain", "idempotent", "throttled"):
            endpoint = Endpoint(name=name, path=name, method="POST")
            RestCallOperator(task_id=name, conn_id=CONN, endpoint=endpoint, idempotent=name == "idempotent", retries=1)
    """
    run = run_dag(dag_text(tasks, api))
    assert run.tries == {"plain": 1, "idempotent": 2, "throttled": 2}
    assert [r.path for r in api.requests].count("/plain") == 1
    assert "may have taken effect" in run.log


def test_try_that_crashed_is_not_repeated(run_dag, serve):
    api = serve({})
    tasks = """
        class Crashing(RestCallOperator):
            def _make(self, *args):
                super()._make(*args)
                raise MemoryError

        Crashing(task_id="pay", conn_id=CONN, endpoint=Endpoint(name="t", path="pay", method="POST"), retries=3)
    """
    run = run_dag(dag_text(tasks, api))
    assert (run.states, run.tries, len(api.requests)) == ({"pay": "failed"}, {"pay": 2}, 1)
    assert "an earlier try ended while" in run.log


def test_retry_goes_on_with_the_job_that_exists(run_dag, serve):
    reports = Reports(polls=1)
    api, reports.fault = serve(reports), lambda request: 2 <= request.number <= 4 and Reply({}, 503)
    tasks = 'RestCallOperator(task_id="t", conn_id=CONN, endpoint={"name": "t", **JOB}, retries=1)'
    run = run_dag(dag_text(tasks, api, JOB=job({"body": {"at": "{now:x}"}})))
    assert (run.states, run.tries, len(reports.created)) == ({"t": "success"}, {"t": 2}, 1), run.log
