"""A load's tables end in step, wherever it is cut short and whoever races it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pyarrow.fs
import pytest

from airflow_provider_restingest import LoadError
from airflow_provider_restingest.engine.destinations.files.disk import Disk
from airflow_provider_restingest.engine.destinations.lake.table import LakeTable
from airflow_provider_restingest.engine.load.store import PARTITION, STATE, StateChange
from tests.engine.load import test_store as store
from tests.engine.load.support import WATERMARK, days, ids, only
from tests.support.api import refused

from .support import before_commit, both, changed, killed_before_commit, on_s3, start_of_next_run

TAGGED = {"child_tables": ["tags"], "deleted": {"path": "$.gone"}, **WATERMARK}
FIRST = [changed(1, 1, tags=["1"]), changed(2, 1, tags=["2"]), changed(3, 1, tags=["3"])]
SECOND = [changed(1, 2, tags=["4", "5"]), changed(2, 2, gone=True)]


def tags(target):
    return target.rows("_parent_id value", "t__tags")


@both
@pytest.mark.parametrize("is_tidied", [False, True])
def test_the_next_load_finishes_a_commit_that_was_killed_between_its_tables(target, is_tidied):
    target.load(FIRST, "merge", **TAGGED)
    with killed_before_commit(2):
        target.load(SECOND, "merge", **TAGGED)
    assert (target.ids(), len(tags(target))) == ([1, 3], 3)
    for table in ("t", "t__tags") if is_tidied else ():
        target.house.compact(table)
        target.house.clean_up(table)
    assert target.load([], "merge", **TAGGED).window[0].day == 2
    assert (tags(target), target.house.paths("/journal/")) == ([(1, "4"), (1, "5"), (3, "3")], [])


@both
def test_a_commit_that_was_killed_before_its_first_table_never_counts(target):
    with killed_before_commit(1):
        target.load(SECOND, "merge", **TAGGED)
    target.load(FIRST, "merge", **TAGGED)
    with killed_before_commit(1):
        target.load(SECOND, "merge", **TAGGED)
    assert target.load([], "merge", **TAGGED).window[0].day == 1
    assert (target.ids(), tags(target)) == ([1, 2, 3], [(1, "1"), (2, "2"), (3, "3")])


@both
def test_a_finished_commit_makes_its_new_tables_and_converts_its_columns(target):
    with killed_before_commit(2):
        target.load(FIRST, "merge", **TAGGED)
    with killed_before_commit(3):  # the first one finishes the commit above
        target.load(SECOND, "merge", types={"tags.value": "int"}, **TAGGED)
    with target.open() as opened:
        opened.states("t__tags")
    assert tags(target) == [(1, 4), (1, 5), (3, 3)]


@only("delta")
def test_a_finished_append_keeps_its_load_record_and_lists(target):
    settings = {"key": "id", "child_tables": ["tags"]}
    target.load(FIRST[:2], **settings, **days(1, 3))
    with killed_before_commit(2):
        target.load(FIRST[1:], **settings, **days(2, 4))
    target.load(FIRST[:1], **settings, **days(1, 3))
    assert tags(target) == [(1, "1"), (2, "2"), (3, "3")]
    target.load(FIRST[2:], **settings, **days(2, 4))
    assert tags(target) == [(1, "1"), (3, "3")]


@both
def test_a_table_that_was_dropped_meanwhile_is_loaded_anew_and_not_finished(target):
    target.load(FIRST, "merge", **TAGGED)
    with killed_before_commit(2):
        target.load(SECOND, "merge", **TAGGED)
    target.drop("t__tags")
    assert target.load([FIRST[2], *SECOND], "merge", **TAGGED).window[0].month == 1
    assert tags(target) == [(1, "4"), (1, "5"), (3, "3")]


@only("delta")
def test_a_column_that_a_killed_commit_added_is_used_by_the_next(target, monkeypatch):
    target.load(ids(1))
    with monkeypatch.context() as patch, refused("LoadError"):
        patch.setattr("deltalake.DeltaTable.create_write_transaction", None)
        target.load([{"id": 2, "x": 1, "y": None}])
    target.load([{"id": 2, "x": 1, "y": 2}])
    assert target.read("t")[0].keys() == {"id", "x", "y"}
    assert target.rows("id x y") == [(1, None, None), (2, 1, 2)]


@both
def test_a_commit_whose_reply_is_lost_is_not_made_twice(target, monkeypatch):
    def commit(table, number, real=LakeTable.commit):
        real(table, number)
        raise LoadError("the connection was reset", transient=True)

    monkeypatch.setattr(LakeTable, "commit", commit)
    for number in (1, 2):
        target.load(ids(number))
    assert target.ids() == [1, 2]


@both
@pytest.mark.parametrize("earlier", [[], ids(0)], ids=["new table", "old table"])
def test_a_load_that_has_lost_its_lock_cannot_put_a_key_in_twice(target, monkeypatch, earlier):
    def load():
        target.load(ids(1), "merge", key="id")

    if earlier:
        target.load(earlier, "merge", key="id")
    monkeypatch.setattr(Disk, "lock", lambda *_: nullcontext(lambda: None))
    with before_commit(load), refused("LoadError", "someone else") as caught:
        load()
    assert (caught.value.transient, target.ids()) == (True, [0] * len(earlier) + [1])


@on_s3
def test_loads_on_s3_take_turns_and_leave_nothing_behind(target):
    together = threading.Barrier(3)

    def respond(request):
        together.wait(60)
        return [changed(0, 1, tags=["a"]), changed(int(request.query["gte"][8:10]), 1, tags=["b"])]

    def run(own):
        target.load(respond, "merge", key="id", child_tables=["tags"], **days(own, own + 1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, (1, 2, 3)))
    assert (target.ids(), tags(target)) == ([0, 1, 2, 3], [(0, "a"), (1, "b"), (2, "b"), (3, "b")])
    assert (target.house.paths("/journal/"), target.house.paths("/leases/")) == ([], [])
    assert len(target.house.paths("/side/manifest-")) == 2


@pytest.mark.parametrize("target", ["iceberg-s3"], indirect=True)
def test_a_lease_that_is_given_up_while_a_waiter_reads_it(target, monkeypatch):
    copy_files, planted = pyarrow.fs.copy_files, []

    def racing(source, destination, source_fs, destination_fs):
        if "/leases/" in destination and not planted:
            planted.append(f"{destination.rpartition('/')[0]}/another")
            copy_files(source, planted[0], source_fs, destination_fs)
        if source in planted:
            with source_fs.open_input_file(source) as file:
                source_fs.delete_file(source)
                file.read()
        copy_files(source, destination, source_fs, destination_fs)

    monkeypatch.setattr(pyarrow.fs, "copy_files", racing)
    target.load([changed(1, 1)], "merge", key="id")
    assert (target.ids(), len(planted)) == ([1], 1)


@both
def test_a_commit_that_is_refused_leaves_no_data_file(target):
    target.load(FIRST, "merge", **TAGGED)
    before = target.house.paths("/restingest-")
    with pytest.MonkeyPatch.context() as patch, refused("LoadError", "No space") as caught:
        patch.setattr("zipfile.ZipFile.writestr", lambda *_: open("/dev/full", "wb", 0).write(b"x"))  # noqa: PTH123, SIM115
        target.load(SECOND, "merge", **TAGGED)
    assert (caught.value.transient, target.house.paths("/restingest-")) == (True, before)
    assert start_of_next_run(target, child_tables=["tags"], deleted={"path": "$.gone"}) == 1


@both
def test_the_states_of_200_000_partitions_stay_out_of_the_tables_own_metadata(target):
    names = [f"parent {number}" for number in range(200_000)]
    states = StateChange(store.STATE_1, store.rows({PARTITION: names, STATE: names}))
    store.write(target, store.keys(1), states={store.KEY: states})
    assert store.partitions_of(target, names[-1:]) == {names[-1]: names[-1]}
    assert all(Path(path).stat().st_size < 20_000 for path in target.house.paths(".json"))
