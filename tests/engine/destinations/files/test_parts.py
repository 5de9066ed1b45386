"""Which files a commit writes, reads and leaves, and that no arrangement of files changes what the table holds."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_provider_restingest.engine.common.errors import LoadError
from airflow_provider_restingest.engine.destinations.files import hidden, index, loads, sizes
from airflow_provider_restingest.engine.destinations.files.disk import Disk
from airflow_provider_restingest.engine.destinations.files.manifest import read_manifest
from airflow_provider_restingest.engine.load import rowset
from airflow_provider_restingest.engine.load.store import HIDDEN_TYPES, TAG, Filter, StateChange, StateKey, Update
from airflow_provider_restingest.engine.tables.column_types import TEXT, ColumnType
from airflow_provider_restingest.engine.tables.columns import FINGERPRINT, SENT, VERSION
from tests.engine.load.targets import FolderTarget, MemoryTarget
from tests.engine.load.test_store import (
    ID,
    KEY,
    STATE_1,
    X,
    ask,
    keys,
    load,
    partition_change,
    partitions_of,
    rows,
    scan,
    set_states,
    states_of,
    tags_of,
    write,
)

from .lakes import FORMATS, day

HOME = "_restingest/tables/t"


@pytest.fixture
def table(disk):
    return FolderTarget(disk)


@pytest.fixture
def small(monkeypatch):
    """Sizes at which a few rows and loads show all that millions do."""
    monkeypatch.setattr(sizes, "FULL_ROWS", 10)
    monkeypatch.setattr(index, "LEAST_ROWS", 4)
    monkeypatch.setattr(hidden, "MOST_CELLS", 12)
    monkeypatch.setattr(hidden, "MOST_PARTS", 3)
    monkeypatch.setattr(loads, "MOST_RECENT", 4)
    monkeypatch.setattr(loads, "PAGE_LOADS", 5)


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are read."""
    names, original = [], Disk.open
    monkeypatch.setattr(Disk, "open", lambda self, name: names.append(name) or original(self, name))
    return names


def tag(number):
    return f"{number:032x}"


def upsert(table, new, key=ID):
    write(table, new, load(only_adds=True), key=(key,))


def inodes(lake):
    return {name: lake.root(name).stat().st_ino for name in lake.names("t")}


def unused_side_files(lake):
    manifest = read_manifest(Disk(lake.folder), f"{HOME}/table.json")
    used = {"table.json", "lock", *manifest.side_files(), *manifest.packs(), *(part.copy for part in manifest.parts)}
    return {name.rpartition("/")[2] for name in lake.names(HOME)} - used


@pytest.mark.parametrize("key", [ID, X], ids=["integers", "text"])
def test_a_merge_opens_and_rewrites_only_the_file_with_its_key(table, disk, small, opened, key):
    numbers = random.Random(1).sample(range(1000), 50)
    upsert(table, rows({ID: numbers, X: [f"k{number}" for number in numbers]}), key)
    before = inodes(disk)
    opened.clear()
    upsert(table, rows({ID: [numbers[25]], X: [f"k{numbers[25]}"]}), key)
    third = disk.names("t")[2]
    assert [name for name, inode in before.items() if inodes(disk)[name] != inode] == [third]
    assert {name for name in opened if name.startswith("t/")} == {third}
    assert (len(before), disk.ids()) == (5, [*numbers[:25], *numbers[26:], numbers[25]])


def test_an_update_of_hidden_columns_touches_no_data_file(table, disk):
    upsert(table, rows({ID: [1, 2], SENT: [1, 1]}))
    before = inodes(disk), disk.root("t").stat().st_mtime_ns
    write(table, updates=[Update(rows({ID: [2], SENT: [5]}), (ID,))])
    assert (inodes(disk), disk.root("t").stat().st_mtime_ns) == before
    assert (scan(table, ID, SENT), disk.table().column_names) == ([(1, 1), (2, 5)], ["id"])
    assert unused_side_files(disk) == set()


def test_keys_are_found_after_their_column_has_widened(table, small):
    upsert(table, keys(*range(20)))
    assert scan(table, ID, types={ID: TEXT}, among=rows({ID: ["7"]}, {ID: TEXT})) == [("7",)]
    for _ in range(2):
        upsert(table, rows({ID: ["7", "a"]}, {ID: TEXT}))
    assert sorted(table.lake.ids()) == sorted([*map(str, range(20)), "a"])


def test_a_key_column_that_older_files_lack(table):
    upsert(table, keys(1, 2))
    upsert(table, rows({ID: [3], X: ["a"]}), X)
    assert table.rows("id x") == [(1, None), (2, None), (3, "a")]


def test_a_file_that_is_too_large_is_split_when_a_row_of_it_changes(table, disk, small):
    write(table, keys(*range(40)))
    assert len(disk.names("t")) == 1
    upsert(table, keys(0))
    assert (len(disk.names("t")), disk.ids()) == (5, [*range(1, 40), 0])


def test_many_windows_leave_few_files_in_order_and_each_stays_replaceable(table, disk, opened, monkeypatch):
    monkeypatch.setattr(loads, "PAGE_LOADS", 40)

    def run(number, *ids):
        record = load(tag(number), window=(day(number), day(number + 1)))
        assert (tag(number) in tags_of(table, ["s"], record.window, [record.tag])) == (number in done)
        write(table, keys(*ids), record, deletes=[Filter([record.tag])])
        done.add(number)

    done, first_seen = set(), {}
    for number in range(150):
        opened.clear()
        run(number, number)
        for name in set(disk.names("t")) - first_seen.keys():
            first_seen[name] = pa.parquet.read_table(disk.root(name))["id"].to_pylist()
    # Whoever picks up new files by name, and keeps up, meets each row once.
    assert list(first_seen.values()) == [[number] for number in range(150)]
    assert (disk.ids(), len(disk.names("t")) < 32) == (list(range(150)), True)
    assert not [name for name in opened if "/loads-" in name or "/hidden-" in name]
    assert len(json.loads(disk.read(f"{HOME}/table.json"))["loads"]) <= loads.MOST_RECENT

    run(3, 1000, 1001)
    assert disk.ids() == [0, 1, 2, 1000, 1001, *range(4, 150)]
    assert (len(tags_of(table, ["s"])), unused_side_files(disk)) == (150, set())


def test_without_compact_each_load_keeps_its_file(disk, small):
    table = FolderTarget(disk, compact=False)
    for number in range(20):
        write(table, keys(*range(100 if number == 19 else 1)), load(only_adds=True))
    assert len(disk.names("t")) == 20


def test_the_manifest_holds_the_hidden_values_of_only_so_many_small_files(disk, small):
    table = FolderTarget(disk, compact=False)
    for numbers in ([0], range(1, 14), [14], [15], [16]):
        write(table, rows({ID: list(numbers), FINGERPRINT: list(map(tag, numbers))}), load(only_adds=True))
    parts = read_manifest(Disk(disk.folder), f"{HOME}/table.json").parts
    assert [part.hidden is None for part in parts] == [True, False, True, True, False]
    found = ask(table, lambda stored: list(stored.scan({FINGERPRINT: TEXT}, Filter()).batches()))
    assert pa.Table.from_batches(found)[FINGERPRINT].to_pylist() == list(map(tag, range(17)))


def test_files_that_get_ever_smaller_are_joined_too():
    assert sizes.to_join([(100 - number) / sizes.FULL_ROWS for number in range(20)]) == slice(0, 12)


def test_years_of_runs_leave_tens_of_files_and_rewrite_a_row_a_few_times():
    chance, files, written = random.Random(1), [], 0
    for _ in range(10_000):
        files.append(chance.choice([1, 20, 50, 300]))
        if run := sizes.to_join([rows / sizes.FULL_ROWS for rows in files]):
            written += sum(files[run])
            files[run] = [sum(files[run])]
        assert len(files) < 50
    assert max(files) <= sizes.FULL_ROWS
    assert written < 5 * sum(files)


def test_loads_that_only_add_share_one_record_for_each_source(table):
    for number in range(6):
        write(table, keys(number), load(source="ab"[number % 2], only_adds=True, fetched=1))
    assert [record.fetched for record in ask(table, lambda stored: stored.loads(["a", "b"]))] == [3, 3]
    assert scan(table, ID, sources=["b"]) == [(1,), (3,), (5,)]


def test_a_lost_file_takes_the_marks_and_its_own_loads_with_it(table, disk):
    ledger = StateKey("t", "#writers")
    write(table, keys(1), load(tag(1)))
    write(table, keys(2), load(tag(2)), {KEY: partition_change({"p": "{}"}), ledger: StateChange(STATE_1)})
    disk.delete(disk.names("t")[0])
    for _ in range(2):
        assert (states_of(table), partitions_of(table), tags_of(table, ["s"])) == ({"#writers": STATE_1}, {}, {tag(2)})
        set_states(table, {ledger: StateChange(STATE_1)})


def test_a_lost_side_file_is_an_error_that_names_it(table, disk):
    write(table, keys(1), states={KEY: partition_change({"p": "{}"})})
    disk.delete(f"{HOME}/side")
    with pytest.raises(LoadError, match=r"side/partitions-.*Restore"):
        partitions_of(table)


def test_states_that_are_read_during_a_commit_are_not_taken_for_lost(table, disk, monkeypatch):
    write(table, keys(1))
    write(table, keys(2), states={KEY: StateChange(STATE_1)})
    entries = Disk.entries

    def commit_first(self, folder):
        monkeypatch.setattr(Disk, "entries", entries)
        write(table, deletes=[Filter(among=keys(1))])
        return entries(self, folder)

    monkeypatch.setattr(Disk, "entries", commit_first)
    assert (states_of(table), disk.ids()) == ({KEY.stream: STATE_1}, [2])


def test_a_merge_replaces_adopted_rows_by_their_key(disk):
    disk.write("t/theirs.csv", b"id,x\n1,old\n007,old\n")
    table = FolderTarget(disk, format="csv", adopt=True)
    assert ask(table, lambda stored: stored.is_adopted)
    upsert(table, rows({ID: [1, 7], X: ["new", "new"]}))
    assert table.rows("id x") == [("007", "old"), ("1", "new"), ("7", "new")]
    assert scan(table, ID, TAG, types={ID: TEXT}, sources=[""]) == [("007", None)]
    assert ask(table, lambda stored: stored.is_adopted)


@pytest.mark.parametrize("format", FORMATS)
def test_rewrites_keep_every_spelling_and_escape_once(disk, format):
    table, price = FolderTarget(disk, format=format), {"+price": ColumnType("decimal", 20, 2, False)}
    prices = pa.array(["1.50"] * 4).cast(price["+price"].arrow).to_pylist()
    upsert(table, rows({ID: [1, 2, 3, 4], X: ["=1+1", "'=1+1", "a", "b"], "+price": prices}, price))
    before = disk.rows(format=format)
    upsert(table, keys(4))
    write(table, updates=[Update(rows({ID: [3], X: ["=1+1"]}), (ID,))])
    first, second, third, _ = disk.rows(format=format)
    assert ([first, second], third["x"], third["price"]) == (before[:2], first["x"], first["price"])
    assert first["x"] == ("'=1+1" if format in ("csv", "tsv") else "=1+1")


def test_a_table_of_version_1_takes_a_merge_and_keeps_its_other_files(table, disk):
    shutil.copytree(Path(__file__).parents[3] / "samples/version_1/files", disk.folder)
    before, fingerprints = inodes(disk), scan(table, ID, FINGERPRINT)
    upsert(table, keys(8))
    assert len(before.items() & inodes(disk).items()) == len(before) - 1
    write(table, updates=[Update(rows({ID: [1], SENT: [5]}), (ID,))])
    assert scan(table, ID, FINGERPRINT) == [*fingerprints[:-1], (8, None)]


@pytest.mark.parametrize(("seed", "format"), [(1, "parquet"), (3, "csv")])
def test_random_changes_leave_what_the_store_in_memory_holds(disk, small, monkeypatch, seed, format):
    monkeypatch.setattr(rowset, "MOST_IN_MEMORY", 6)
    monkeypatch.setattr(sizes, "LEFT_ALONE", 1)
    chance, files = random.Random(seed), FolderTarget(disk, format=format)

    def some(*columns):
        ids = chance.sample(range(60), chance.choice([1, 2, 3, 25]))
        values = {
            X: [chance.choice(["a", "b", None]) for _ in ids],
            VERSION: [chance.randrange(9) for _ in ids],
            FINGERPRINT: [tag(number) for number in ids],
        }
        return rows({ID: ids, **{column: values[column] for column in columns}})

    steps = []
    for _ in range(35):
        number = chance.randrange(1, 12)
        window, adding = load(tag(number), "ab"[number % 2]), load(source=chance.choice("ab"), only_adds=True)
        retagged = Update(rows({ID: chance.sample(range(60), 9), TAG: [adding.tag] * 9}), (ID,))
        change = chance.choice(
            [
                {"new": some(X), "record": window, "deletes": [Filter([window.tag])]},
                {"new": some(X, FINGERPRINT), "record": window, "lists": {"claims": some(FINGERPRINT)}},
                {"new": some(X, VERSION), "record": adding, "key": (ID,)},
                {"new": some(VERSION), "record": adding, "updates": [retagged, Update(some(X, VERSION), (ID,))]},
                {"record": adding, "deletes": [Filter(among=some(), not_among=some(), sources=["a"])]},
            ]
        )
        columns = [ID, X, *HIDDEN_TYPES.keys() - {TAG}]
        filters = [{"sources": ["a"]}, {"sources": ["b"], "among": some()}, {"tags": [tag(chance.randrange(1, 12))]}]
        write(files, **change)
        steps.append((change, filters, [scan(files, *columns, **where) for where in filters]))
    assert unused_side_files(disk) == set()

    memory = MemoryTarget(monkeypatch)
    for change, filters, found in steps:
        write(memory, **change)
        assert found == [scan(memory, *columns, **where) for where in filters]
    assert Counter(map(int, files.ids())) == Counter(memory.ids())
