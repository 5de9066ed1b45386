"""What `append` does with files. Its rules, which hold in every store, are tested in tests/engine/load."""

import pytest

from airflow_provider_restingest.engine.common.errors import LoadError

from .lakes import ids, load


def keyed(records, days, **fields):
    return load(records, days=days, key="id", **fields)


def test_a_rerun_replaces_its_own_rows_in_their_place(lake):
    assert lake.append(load(ids(1, 2), "a")) == {"t": 2}
    lake.append(load(ids(3), "b"))
    lake.append(load(ids(4), "a"))
    assert lake.ids() == [4, 3]


def test_an_empty_load_changes_no_file(lake):
    lake.append(load(ids(1), "a"))
    before = lake.snapshot("t")
    assert lake.append(load([], "b")) == {"t": 0}
    assert lake.snapshot("t") == before


def test_a_deleted_file_can_be_loaded_again(lake):
    lake.append(keyed(ids(1), (1, 2)))
    lake.append(keyed(ids(2), (2, 3)))
    lake.delete(lake.names("t")[0])
    lake.append(keyed(ids(1, 2), (1, 3)))
    assert lake.ids() == [2, 1]


def test_lost_fingerprints_are_not_taken_for_new_rows(disk):
    disk.append(keyed(ids(*range(1000)), (1, 3)))  # the manifest itself holds those of a few rows
    disk.delete("_restingest/tables/t/side")
    with pytest.raises(LoadError, match="doubled"):
        disk.append(keyed(ids(1), (2, 4)))


def test_long_lists_of_fingerprints_span_blocks_and_packs(disk):
    disk.append(keyed(ids(*range(70_000)), (1, 3)))
    assert disk.append(keyed(ids(*range(30_000, 70_005)), (2, 4))) == {"t": 5}
    disk.append(keyed(ids(0), (1, 3)))
    assert sorted(disk.ids()) == [0, *range(30_000, 70_005)]


def test_a_table_that_was_emptied_keeps_its_columns(lake):
    lake.append(load(ids(1), "a"))
    lake.append(load([], "a", may_be_empty=True))
    assert (lake.ids(), lake.table().column_names) == ([], ["id"])


def test_a_mark_does_not_outlast_a_deleted_file(disk, caplog):
    disk.append(keyed(ids(1), (1, 2)))
    disk.append(keyed(ids(2), (2, 3)), state={"version": 1})
    disk.delete(disk.names("t")[1])
    assert disk.state() is None
    disk.append(keyed(ids(3), (3, 4)))
    assert (disk.state(), disk.ids()) == (None, [1, 3])
    assert "has lost 1 of its files" in caplog.text
