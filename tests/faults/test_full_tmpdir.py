"""A full TMPDIR, met at the places that the campaign's small loads seldom or never reach."""

import tempfile

import pytest

from airflow_provider_restingest import Endpoint
from airflow_provider_restingest.engine import fanout
from airflow_provider_restingest.engine.destinations.files.writers import xlsx
from airflow_provider_restingest.engine.incremental.strategy import Run
from tests.engine.destinations.files.lakes import parse
from tests.support.api import Reply, records, refused

from .disks import largest_file


@pytest.fixture
def fails_past():
    """Run a job while no file can grow past a size, and expect an error that Airflow retries."""

    def check(size, job):
        with refused("LoadError", "TMPDIR") as caught, largest_file(size):
            job()
        assert caught.value.transient

    return check


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_response_too_large_for_memory(serve, fails_past):
    fails_past(1 << 20, serve(Reply(b"[1]".ljust(9 << 20))).ingest)


def test_the_batches_of_a_plan(serve, fails_past):
    api, child = serve([]), Endpoint(name="t", path="{parent.id}", parent=records(0, 20_000))

    def plan():
        with api.hook().pipeline(
            Run("s", "r"), {"type": "files", "url": str(api.folder), "mode": "append"}
        ) as pipeline:
            fanout.plan_batches(pipeline, child, None, 20_000, 1)

    fails_past(100_000, plan)


def test_no_temporary_folder_has_room_from_the_start(serve, fails_past, monkeypatch):
    api = serve(["x" * 300_000])  # a smaller load needs no temporary file
    api.ingest()
    monkeypatch.setattr(tempfile, "tempdir", None)
    fails_past(0, api.ingest)


def test_a_workbook_whose_template_was_cut_short(serve):
    api = serve([{"id": 1}])
    to = {"type": "files", "url": str(api.folder / "t.xlsx")}
    xlsx._empty_workbook.cache_clear()
    with largest_file(100):
        xlsx._empty_workbook()
    api.ingest(to=to)
    assert parse((api.folder / "t.xlsx").read_bytes(), "xlsx") == [{"id": 1}]
