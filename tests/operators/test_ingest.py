import json
from datetime import UTC, datetime

import pytest

from airflow_provider_restingest import Database, Endpoint, Files, table_asset
from tests.support.api import Reply, records

from .dag_text import dag_text


def test_jinja_log_summary_and_asset(run_dag, serve, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_SHOP", "shop-12345")
    api = serve(lambda r: {"data": records(0, 5)[int(r.query["offset"]) :][: int(r.query["limit"])], "n": 5})
    tasks = """
        endpoint = Endpoint(
            name="t",
            path="{{ ds }}/items",
            params={"token": "{{ var.value.shop }}", "text": "{# kept #}\\n", "up": task(lambda: 7, task_id="up")()},
            records="$.data",
            paginate=Offset(size="{{ params.size }}", total="$.n"),
            constants={"run": "{{ dag.dag_id }}"},
        )
        to = {"type": "files", "url": OUT, "mode": "{{ 'over' ~ 'write' }}"}
        RestIngestOperator(task_id="load", conn_id=CONN, endpoint=endpoint, to=to, labels={"category": "sales"})
    """
    run = run_dag(dag_text(tasks, api), logical_date=datetime(2024, 3, 1, tzinfo=UTC))
    assert run.state == "success", run.log
    assert api.requests[0].path == "/2024-03-01/items"
    assert api.requests[0].query == {
        "token": "shop-12345",
        "text": "{# kept #}\n",
        "up": "7",
        "offset": "0",
        "limit": "2",
    }
    assert api.table().to_pylist() == [{"id": i, "run": "test"} for i in range(5)]
    assert {"rows": 5, "requests": 6, "tables": {"t": 5}, "source": "test/load"}.items() <= run.xcoms["load"].items()
    assert "t: 1 page, 2 rows" in run.log and "33% done" in run.log and "Loaded 5 rows into t" in run.log
    assert "shop-12345" not in json.dumps(run.rendered)
    [(name, _, extra)] = run.asset_events
    counts = {name: run.xcoms["load"][name] for name in ("inserted", "updated", "deleted")}
    assert (name, extra) == (
        f"{api.folder}/t",
        {"category": "sales", "table": "t", "rows": 5, "window": None, **counts},
    )


def test_only_a_passing_fault_uses_the_retries(run_dag, serve):
    api = serve(lambda r: Reply({"why": "bad field"}, int(r.path[1:])))
    tasks = """
        for status in ("400", "503"):
            endpoint, to = Endpoint(name="t", path=status), Files(url=OUT, mode="append")
            RestIngestOperator(task_id=status, conn_id=CONN, endpoint=endpoint, to=to, retries=1)
    """
    run = run_dag(dag_text(tasks, api))
    assert (run.states, run.tries) == ({"400": "failed", "503": "failed"}, {"400": 1, "503": 2})
    assert "bad field" in run.log


def test_upstream_data_is_never_a_template(run_dag, serve):
    api = serve([{"id": 1}])
    tasks = """
        to = Files(url=OUT, mode="append")
        rows = task(lambda: [{"q": "{{ 6 * 7 }}"}], task_id="rows")()
        child = Endpoint(name="t", path="a", params={"q": "{parent.q}"}, parent=rows)
        RestIngestOperator(task_id="child", conn_id=CONN, endpoint=child, to=to)
        made = task(lambda: [{"name": "m", "path": p, "params": {"q": "{{ 6 * 7 }}"}} for p in "bc"], task_id="made")()
        RestIngestOperator.partial(task_id="mapped", conn_id=CONN, to=to).expand(endpoint=made)
    """
    run = run_dag(dag_text(tasks, api))
    assert run.state == "success", run.log
    assert [r.query["q"] for r in api.requests] == ["{{ 6 * 7 }}"] * 3
    assert api.table("m").num_rows == 2  # each map index owns its load
    assert "6 * 7" not in json.dumps(run.rendered["child"])


def test_asset_of_a_table():
    to = Database(conn_id="warehouse", schema="raw", prefix="shop_", mode="merge")
    assert table_asset(to, "orders").name == "warehouse.raw.shop_orders"
    assert table_asset(to.plain(), "orders") == table_asset(to, "orders") != table_asset(to, "lines")


def test_lineage(monkeypatch):
    pytest.importorskip("airflow.providers.openlineage")  # it does not install beside the oldest dependencies
    from airflow_provider_restingest.operators.lineage import lineage

    monkeypatch.setenv("AIRFLOW_CONN_DWH", "postgres://user:p-12345@127.0.0.1/sales")
    endpoint = Endpoint(name="t", path="items?key=k-12345")
    named = []
    for to in [
        Database(conn_id="dwh", mode="append"),
        Files(url="s3://aws@lake/raw", mode="append"),
        Files(url="/a/b.csv"),
    ]:
        found = lineage("https://api.example.com/v1", endpoint, to, {"t": 3})
        named.append((found.outputs[0].namespace, found.outputs[0].name))
    assert named == [("postgres://127.0.0.1:5432", "sales.public.t"), ("s3://lake", "raw/t"), ("file", "/a/b.csv")]
    assert (found.inputs[0].namespace, found.inputs[0].name) == ("https://api.example.com", "/v1/items")
    assert found.outputs[0].outputFacets["outputStatistics"].rowCount == 3
