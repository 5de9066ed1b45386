"""What the first release stored keeps opening. The samples are as it wrote them: add new ones, never edit these."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airflow_provider_restingest.engine.auth.store import MemoryStore, Token
from airflow_provider_restingest.engine.destinations import names
from airflow_provider_restingest.engine.destinations.files import hidden
from airflow_provider_restingest.engine.destinations.sql import backends
from tests.engine.destinations.sql.support import killed_runs
from tests.engine.load.support import FOLDERS, WATERMARK, WINDOWED, at, day, days, only
from tests.engine.load.targets import target  # noqa: F401
from tests.servers.process import wait_until
from tests.support.api import refused
from tests.support.auth import oauth2

SAMPLES = Path(__file__).parent / "samples/version_1"
DATABASES = ["sqlite", "postgres", "mariadb"]
STORED_IDS = [1, 2, 3, 4, 5, 7, 8]
SEALED_TOKEN = (
    "1:gAAAAABrNvUN05Kb88npmuUoRT1jJJ0K3of6GsgCEZMQFTLZ3yRUhMY8kirbOa8SkLQw-Rv2pAwm1XSXc0B9R00Ob6S6qqPtNQVk2t5-pW5mld"
    "ef34lO9bYMFLvs5acw43Z-uT9xVCOayX-6V43PjwV7FJo_do8zeeQyvhZMnu7oAb0rovTQXIPLEM77T2iS2beGzeOCSf6OT5FyCwHajSQCjVQdpR"
    "JoUQHLw_rSrPjVEYb8xCgfdKuLKU3eqZT72gf-QJfxIijltu1kU2-tbwzb_efFIoFBofJNHS9-0kfBria_MeUlI0Z7JKVS7PeINj_UfMYUSaBEGF"
    "jS3dVM-cbhhDHtPDIMm5TAptL0Kj8AKJfP3C2z7hgYvZZ5IYJvrKojou9pgAsaHVbJu83niah940zZ3KqqqQ=="
)


@pytest.fixture
def old(target, tmp_path):  # noqa: F811
    """A store with what samples/write_version_1.py wrote."""
    if hasattr(target, "lake"):
        for file in filter(Path.is_file, (SAMPLES / "files").rglob("*")):
            target.lake.write(str(file.relative_to(SAMPLES / "files")), file.read_bytes())
    else:
        for statement in (SAMPLES / f"{target.warehouse.kind}.sql").read_text().split(";\n"):
            if statement not in ("", "BEGIN TRANSACTION", "COMMIT"):
                target.warehouse(statement)
    return target


def run_window(store, start, ids):
    """Returns the ids in the table, with which its array table has to agree."""
    rows = [{"id": number, "lines": [number]} for number in ids]
    store.load(rows, to={"allow_empty": True}, key="id", child_tables=["lines"], **days(start, start + 2))
    assert store.rows("value", "t__lines") == store.rows("id")
    return store.ids()


def goes_on(store, table="marked", mode="append"):
    """Where a Watermark load starts, and the ids that it leaves."""
    summary = store.load([{"id": number, "at": at(number)} for number in (5, 6)], mode, name=table, **WATERMARK)
    return summary.window[0], store.column("id", table)


@only(*FOLDERS, *DATABASES)
@pytest.mark.every_store
def test_old_windows_are_replaced_and_not_doubled(old):
    for start, ids in [(2, [2, 3, 5]), (1, [1, 2, 5]), (3, [4, 5]), (10, [7, 8]), (11, [7]), (4, [4, 5])]:
        assert run_window(old, start, ids) == STORED_IDS
    assert run_window(old, 1, [9]) == [2, 3, 4, 5, 7, 8, 9]


@only(*FOLDERS, *DATABASES)
def test_rows_that_old_loads_share_stay_until_the_last_lets_go(old):
    assert run_window(old, 1, [1]) == STORED_IDS
    assert run_window(old, 2, [3]) == [1, 3, 4, 5, 7, 8]
    assert run_window(old, 3, [4]) == [1, 3, 4, 7, 8]
    assert run_window(old, 11, []) == [1, 3, 4, 8]


@only(*FOLDERS, *DATABASES)
def test_a_row_that_was_kept_for_an_old_load_goes_with_it(old):
    assert run_window(old, 2, [3]) == [1, 3, 4, 5, 7, 8]


@only(*FOLDERS, *DATABASES)
@pytest.mark.every_store
def test_an_old_mark_goes_on_and_staged_rows_are_found(old):
    assert [goes_on(old), goes_on(old)] == [(day(5), [4, 5, 6]), (day(6), [4, 5, 6])]
    with old.open() as store, store.staging.get("run/rows") as file:
        assert file.read() == b"staged"


@only(*FOLDERS)
def test_an_old_commit_that_was_cut_short_is_finished(old):
    assert goes_on(old, "cut") == (day(4), [4, 5, 6])


@only("disk")
def test_an_old_mark_does_not_come_back_after_its_table(old):
    goes_on(old)
    shutil.rmtree(old.lake.root("marked"))
    old.load([], name="marked", **WATERMARK)
    assert goes_on(old) == (day(1).replace(month=1), [5, 6])


@only("disk", "sqlite")
@pytest.mark.parametrize(
    ("task", "rows", "to"),
    [
        ("script", [{"id": 9}], {}),
        ("renamed/t", [{"id": 5, "at": at(5), "new": 1}], {}),
        ("erp/t", [{"id": 9}], {"adopt": True}),
    ],
)
def test_an_old_table_is_overwritten_only_by_its_task_or_with_one_of_its_rows(old, task, rows, to):
    for unrelated in ([{"id": 5, "at": at(1)}], [{"sku": 1}]):
        with refused("LoadError", "another task", "adopt=True"):
            old.run("erp/t", unrelated, "overwrite", name="marked")
    assert old.column("id", "marked") == [4, 5]
    old.run(task, rows, "overwrite", to, name="marked")
    assert old.column("id", "marked") == [rows[0]["id"]]


@only(*DATABASES)
def test_an_old_merged_row_beats_an_older_version(old):
    assert old.load([{"id": 5, "at": at(1)}], "merge", name="merged", **WATERMARK).rows == 0
    assert goes_on(old, "merged", "merge") == (day(5), [4, 5, 6])


@only(*DATABASES)
@pytest.mark.every_store
def test_an_upgrade_that_is_killed_at_any_step(old, tmp_path):
    def upgrade():
        with old.open() as store:
            store.check([])

    for _ in killed_runs(upgrade, tmp_path / "notes", old.warehouse):
        assert old.ids() == STORED_IDS
    assert {"_restingest_marks", "_restingest_claims"}.isdisjoint(old.warehouse.tables())
    assert (run_window(old, 1, [1]), goes_on(old)) == (STORED_IDS, (day(5), [4, 5, 6]))


@only("disk", *DATABASES)
@pytest.mark.every_store
def test_loads_that_race_to_upgrade(old):
    def run(start):
        rows = [{"id": 5, "lines": [5]}]
        return old.load(rows, key="id", child_tables=["lines"], **days(start, start + 2))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, (1, 2, 3)))
    assert (old.ids(), goes_on(old)) == ([5, 7, 8], (day(5), [4, 5, 6]))


@only("postgres", "mariadb")
def test_an_upgrade_waits_for_an_old_load_and_keeps_its_mark(old):
    warehouse = old.warehouse
    waiting = {
        "postgres": "select 1 from pg_locks where not granted",
        "mysql": "select 1 from information_schema.processlist where state = 'User lock'",
    }[warehouse.kind]
    with ThreadPoolExecutor(1) as pool:
        with warehouse.engine.begin() as connection:
            backends.BACKENDS[warehouse.engine.dialect.name](connection, None).lock([names.lock_name("marked")])
            upgraded = pool.submit(goes_on, old)
            wait_until(lambda: warehouse(waiting), "the upgrade to wait")
            connection.exec_driver_sql("update _restingest_marks set mark = '2024-03-06T00:00:00.000000+00:00'")
        assert upgraded.result()[0] == day(6)


def test_the_ids_by_which_a_load_finds_its_earlier_run(serve, db):
    api = serve([{"id": 1}])
    api.ingest(to=db.to("append"), run_id="first")
    api.ingest(to=db.to("append"), name="windowed", interval=(day(5), day(6)), **WINDOWED)
    assert db("select load_id from _restingest_loads order by window_start") == [
        ("d138c1f4041f8cd6f9665be132291e71",),
        ("aa180b2dc0a58537e5f05d0e486a647c",),
    ]


def test_a_token(connect):
    store = MemoryStore()
    store.set("restingest_token_e4cb242b70ee6e140735eee8bddb431e", SEALED_TOKEN)
    client = connect("http://127.0.0.1", store, **oauth2("http://127.0.0.1", "client_credentials"))
    assert client.auth.vault.load() == Token(access="access-1", refresh="refresh-1", expires_at=1.0)


@only("disk")
def test_a_manifest_of_version_2_with_a_ledger_of_version_1(target, monkeypatch):  # noqa: F811
    with monkeypatch.context() as patched:
        patched.setattr(hidden, "MOST_CELLS", 0)
        target.load([{"id": 1}, {"id": 2}], key="id", **days(1, 3))
    file = target.lake.folder / "_restingest/tables/t/table.json"
    manifest = json.loads(file.read_text())
    manifest["version"], manifest["states"]["#writers"]["version"] = 2, 1
    file.write_text(json.dumps(manifest))
    target.load([{"id": 2}, {"id": 3}], key="id", **days(2, 4))
    manifest = json.loads(file.read_text())
    assert (target.ids(), manifest["version"], manifest["states"]["#writers"]["version"]) == ([1, 2, 3], 3, 2)


@only(*DATABASES)
def test_an_old_table_that_was_emptied_starts_over(old):
    old.warehouse("delete from marked")
    assert goes_on(old) == (day(1).replace(month=1), [5, 6])
