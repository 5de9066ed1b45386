"""A long load shares its parsing with other processes, on which it never depends."""

import gc
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from airflow_provider_restingest.engine.common import other_processes
from airflow_provider_restingest.engine.tables import json_reader

PAGES, PAGE_ROWS = 12, 50
PAGINATE = {"type": "cursor", "next": "$.next", "param": "page"}


@pytest.fixture
def started(monkeypatch):
    """Makes a small load count as long, and lists the processes that it starts."""
    monkeypatch.setattr(json_reader, "_LEARNING_BYTES", 0)
    monkeypatch.setattr(json_reader, "_SETTLED_BYTES", 1)
    monkeypatch.setattr(json_reader, "_BATCH_ROWS", PAGE_ROWS)
    processes = []

    class Listed(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Listed)
    return processes


def record(number):
    return {"id": number, "price": number + 0.5} | ({"late": "yes"} if number == 7 * PAGE_ROWS + 3 else {})


def page(request):
    number = int(request.query.get("page", 0))
    ids = range(number * PAGE_ROWS, (number + 1) * PAGE_ROWS)
    return {"data": list(map(record, ids)), "next": number + 1 if number + 1 < PAGES else None}


def assert_loads_all(api):
    rows = api.rows(records="$.data", paginate=PAGINATE, key="id")
    assert rows == [{"late": None} | record(number) for number in range(PAGES * PAGE_ROWS)]


def test_rows_keep_their_order_past_a_new_field_and_the_processes_end(serve, started):
    assert_loads_all(serve(page))
    assert {process.returncode for process in started} == {-signal.SIGKILL}


def test_batch_that_does_not_fit_is_freed_without_the_cycle_collector(serve, started, request):
    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    assert_loads_all(serve(page))
    assert started
    assert not [each for each in gc.get_objects() if type(each) is json_reader.JsonBatch]


def test_calls_that_wait_get_two_processes_and_no_more(started):
    processes = other_processes.OtherProcesses()
    assert processes.submit(os.getpid).result() == started[0].pid
    calls = [processes.submit(function, *arguments) for function, *arguments in [(time.sleep, 0.1), (os.getpid,)] * 4]
    assert {call.result() for call in calls} <= {None, *(process.pid for process in started)}
    assert len(started) == 2


def test_processes_that_are_killed(serve, started, monkeypatch):
    call, calls = other_processes.OtherProcesses._call, []

    def kill_from_the_third(*arguments):
        calls.append(1)
        for process in started if len(calls) >= 3 else []:
            process.kill()
        return call(*arguments)

    monkeypatch.setattr(other_processes.OtherProcesses, "_call", kill_from_the_third)
    assert_loads_all(serve(page))
    assert len(started) in (1, 2)  # none is started again
    assert 3 <= len(calls) <= 4 + json_reader._BATCHES_UNDER_WAY  # none is sent once a failure is known


@pytest.mark.parametrize("python", ["/nowhere/python", "/bin/false", "/bin/echo"])
def test_python_that_does_not_start(serve, started, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    assert_loads_all(serve(page))


def test_processes_do_not_outlive_a_killed_task():
    script = f"""
import os, {other_processes.__name__} as module
processes = module.OtherProcesses()
calls = [processes.submit(os.getpid) for _ in range(2)]
print(*(call.result() for call in calls), flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as task:
        others = [psutil.Process(int(number)) for number in task.stdout.readline().split()]
        task.kill()
    _, alive = psutil.wait_procs(others, 30)
    assert others
    assert not alive


def test_process_stays_small():
    script = "import sys, airflow_provider_restingest.engine.tables.json_picker; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "msgspec" in modules
    assert not {"pyarrow", "pydantic", "airflow"} & set(modules)


def test_python_that_prints_as_it_starts(serve, started, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('Loaded the hooks of this site', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    assert_loads_all(serve(page))
