"""Times the product beside dlt and the floor (fetch and decode only), in turns, and prints the medians."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks import configured, stores
from tests.servers.databases import postgres_server
from tests.servers.process import free_port, running

HERE = Path(__file__).parent
ALL, BOTH, OURS = ("ours", "dlt", "floor"), ("ours", "dlt"), ("ours",)
BULK = {"path": "bulk", "count": 200_000}
WORKLOADS = {
    "bulk": (BULK, ALL),
    "latency": ({"path": "offset", "count": 20_000, "limit": 100, "latency_ms": 50}, ALL),
    "fanout": ({"path": "parents", "count": 1000, "latency_ms": 20}, ALL),
    "bulk-10x": ({**BULK, "count": 2_000_000}, OURS),
    "drift": ({**BULK, "path": "drift"}, OURS),  # dlt stops at its first integer past 64 bits
    "postgres": ({**BULK, "mode": "append", "postgres": True}, BOTH),
}
IMPORTING = """
import time
from airflow.sdk import DAG, BaseHook, BaseOperator
with DAG("warm"):
    BaseOperator(task_id="warm")
started = time.perf_counter()
from airflow_provider_restingest import Cursor, Endpoint, Files, RestIngestOperator
with DAG("d"):
    endpoint = Endpoint(name="t", path="t", paginate=Cursor(next="$.next", param="cursor"))
    RestIngestOperator(task_id="t", conn_id="api", endpoint=endpoint, to=Files(url="/data", mode="append"))
print(time.perf_counter() - started)
"""


def last_line(command, **options):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout.splitlines()[-1])


def measure(name, script, job, contenders, args):
    def once(contender):
        python = args.dlt_python if contender == "dlt" else sys.executable
        return last_line([python, "-P", HERE / script, contender, json.dumps(job)])

    contenders = [contender for contender in contenders if contender in args.only.split(",")]
    once("ours")  # the server renders or reads its pages on first use
    rounds = [{contender: once(contender) for contender in contenders} for _ in range(args.runs)]
    for contender in contenders:
        times, peaks = ([each[contender][figure] for each in rounds] for figure in ("seconds", "peak_mb"))
        spread = f"({min(times):.2f} to {max(times):.2f})"
        print(
            f"{name:16} {contender:6} {statistics.median(times):7.3f} s {spread:18} {statistics.median(peaks):5.0f} MB"
        )


def measure_configured(name, new_database, args):
    command = [sys.executable, "-P", HERE / "configured.py"]
    store, workload = stores.COMPARED.get(name, (None, name))
    for data_set in args.data.split(","):
        port, count = free_port(), int(configured.ROWS[workload] * stores.SCALES.get(name, 1) * args.scale)
        job = {"workload": workload, "data_set": data_set, "count": count, "port": port}
        if name == "merge":
            job["postgres"] = new_database()
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*command, "write", json.dumps(job), folder], check=True)
            with running([*command, "serve", json.dumps(job), folder], port):
                script, job = ("stores.py", {**job, "store": store}) if store else ("configured.py", job)
                measure(f"{name} {data_set}", script, job, BOTH, args)


def measure_large(name, args):
    """Once, as filling the table takes most of the time."""
    for data_set in args.data.split(","):
        job = {"store": stores.LARGE[name], "data_set": data_set, "count": int(stores.LARGE_TABLE * args.scale)}
        figures = last_line([sys.executable, "-P", HERE / "stores.py", "large", json.dumps(job)])
        print(f"{name} {data_set} {job['count']:,} rows {figures['seconds']:6.2f} s {figures['peak_mb']:5} MB")


def measure_import(runs):
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "AIRFLOW_HOME": home}
        times = [last_line([sys.executable, "-c", IMPORTING], env=environment) for _ in range(runs + 1)][1:]
    print(f"{'import':16} {'ours':6} {statistics.median(times) * 1000:6.0f} ms on top of Airflow's own")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*configured.ROWS, *stores.COMPARED, *stores.LARGE, *WORKLOADS, "import"]
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--data", default=",".join(configured.DATA_SETS), help="the data sets of configured.py")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows of configured.py")
    parser.add_argument("--dlt-python", default=sys.executable, help="a Python that has dlt")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="ours,dlt,floor")
    args = parser.parse_args()
    with ExitStack() as servers:
        port = free_port()
        servers.enter_context(running([sys.executable, "-P", HERE / "server.py", "--port", port], port))
        postgres = functools.cache(lambda: servers.enter_context(postgres_server(durable=True)))

        def new_database():
            return postgres().database().url.set(drivername="postgresql").render_as_string(hide_password=False)

        for name in args.workloads or names:
            if name == "import":
                measure_import(args.runs)
            elif name in stores.LARGE:
                measure_large(name, args)
            elif name in configured.ROWS or name in stores.COMPARED:
                measure_configured(name, new_database, args)
            else:
                settings, contenders = WORKLOADS[name]
                job = {**settings, "url": f"http://127.0.0.1:{port}"}
                if job.get("postgres"):
                    job["postgres"] = new_database()
                measure(name, "contenders.py", job, contenders, args)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
