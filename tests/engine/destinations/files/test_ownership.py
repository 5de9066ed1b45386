"""What the destination may touch, and what it leaves alone."""

import io
import json
from datetime import datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_restingest.engine.common.errors import ConfigError, LoadError

from .lakes import FORMATS, ids, load


def parquet_bytes(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def workbook_bytes(*rows, sheets=1):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for _ in range(sheets - 1):
        book.create_sheet()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_folder_that_we_did_not_make_is_left_alone(lake, mode):
    lake.write("t/old.parquet", parquet_bytes(id=[7]))
    before = lake.snapshot()
    with pytest.raises(LoadError, match="adopt=True"):
        lake.store(mode).check(["t"], clears=mode == "overwrite")
    with pytest.raises(LoadError, match="adopt=True"):
        getattr(lake, mode)(load(ids(1)))
    assert lake.snapshot() == before


def test_a_folder_made_anew_by_someone_else_is_not_ours(disk):
    disk.overwrite(load(ids(1)))
    disk.delete("t")
    disk.write("t/part-00000001.parquet", parquet_bytes(id=[7]))
    with pytest.raises(LoadError, match="adopt=True"):
        disk.overwrite(load(ids(2)))


def test_adopt_replaces_files_on_overwrite(lake):
    lake.write("t/old.parquet", parquet_bytes(other=[7]))
    lake.overwrite(load(ids(1)), adopt=True)
    assert lake.rows() == ids(1)


def test_adopt_takes_files_in_on_append(lake):
    price = pa.array([Decimal("1.25")], pa.decimal128(5, 2))
    lake.write("t/a.parquet", parquet_bytes(id=pa.array([7], pa.int32()), price=price, **{"a.b": ["x"]}))
    lake.write("t/b.parquet", parquet_bytes(id=[8], kind=pa.array(["k"]).dictionary_encode()))
    lake.append(load(ids(0), "a"), adopt=True)
    lake.append(load('[{"id": 1, "price": 0.125, "a/b": "y"}]', "a"))
    assert lake.table().to_pydict() == {
        "id": [7, 8, 1],
        "price": [Decimal("1.25"), None, Decimal("0.125")],
        "a.b": ["x", None, "y"],
        "kind": [None, "k", None],
    }


@pytest.mark.parametrize("format", FORMATS)
def test_a_table_whose_bookkeeping_was_deleted_can_be_adopted(disk, format):
    disk.append(load('[{"id": 1, "text": "a,\\"b\\"\\n", "x": 0.1, "code": "007"}]', "a"), format=format)
    before = disk.rows(format=format)
    disk.delete("_restingest")
    with pytest.raises(LoadError, match="adopt=True"):
        disk.append(load(ids(2), "b"), format=format)
    disk.append(load(ids(2), "b"), format=format, adopt=True)
    first, second = disk.rows(format=format)
    assert ([first], str(second["id"])) == (before, "2")


def test_a_csv_file_as_excel_saves_it_is_adopted(disk):
    disk.write("t/Export.CSV", b'\xef\xbb\xbfid,name\r\n007,""\r\n\r\n8,\r\n')
    disk.write("t/header.csv", b"id,extra\r\n")
    disk.append(load(ids(9)), format="csv", adopt=True)
    assert list(disk.snapshot("t").values()) == [b'id,name,extra\n007,"",\n8,,\n', b"id,name,extra\n9,,\n"]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.parquet", parquet_bytes(tags=[[1]]), "'tags' holds list"),
        ("a.parquet", parquet_bytes(at=[datetime(2024, 3, 1)]), "'at' holds timestamp"),
        ("a.parquet", b"not parquet", "not a parquet table"),
        ("a.csv", b"id;name\n1;a\n", "separated by ';'"),
        ("a.csv", b"Report\nid,name\n1,a\n", "not a csv table"),
        ("a.csv", b"id,id\n1,2\n", "a name of their own"),
        ("a.csv", b"name\nJos\xe9\n", "not a csv table"),
        ("a.jsonl", b'{"a": {"b": 1}}\n', "'a' holds dict"),
        ("a.xlsx", workbook_bytes(["id"], ["=1+1"]), "formulas"),
        ("a.xlsx", workbook_bytes(["Report"], ["id", "name"]), "more cells"),
        ("a.xlsx", workbook_bytes(["id"], sheets=2), "more than one sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_would_change_are_not_adopted(disk, name, content, reason):
    disk.write(f"t/{name}", content)
    with pytest.raises(LoadError, match=f"cannot adopt.*{reason}"):
        disk.append(load(ids(1)), format=name[2:], adopt=True)
    assert disk.snapshot() == {f"t/{name}": content}


@pytest.mark.parametrize("name", ["notes.txt", "year=2024/a.parquet"])
def test_adopt_never_removes_what_is_not_a_file_of_the_table(lake, name):
    lake.write(f"t/{name}", b"mine")
    with pytest.raises(LoadError, match=r"only \.parquet files"):
        lake.overwrite(load(ids(1)), adopt=True)
    assert lake.read(f"t/{name}") == b"mine"


def test_hidden_files_and_permissions_outlast_a_rewrite(disk):
    disk.append(load(ids(1), "a"))
    disk.write("t/_SUCCESS", b"")
    disk.write("t/.notes/readme", b"mine")
    disk.root("t").chmod(0o750)
    disk.append(load([{"id": 2, "new": 1}], "b"))
    assert (disk.read("t/_SUCCESS"), disk.read("t/.notes/readme")) == (b"", b"mine")
    assert disk.root("t").stat().st_mode & 0o777 == 0o750


def test_a_linked_folder_stays_linked(disk, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    disk.folder.mkdir()
    disk.root("t").symlink_to(tmp_path / "elsewhere")
    disk.append(load(ids(1), "a"))
    disk.append(load([{"id": 2, "new": 1}], "b"))
    assert disk.root("t").is_symlink()
    assert disk.ids() == [1, 2]


def test_a_file_in_the_folders_place_is_refused(lake):
    lake.write("t", b"mine")
    with pytest.raises(LoadError) as caught:
        lake.overwrite(load(ids(1)), adopt=True)
    assert (caught.value.transient, lake.read("t")) == (False, b"mine")


@pytest.mark.parametrize(
    ("prefix", "table"),
    [
        ("", ".."),
        (".", "."),
        ("../", "t"),
        ("/", "t"),
        ("", "a/b"),
        ("", "a\\b"),
        ("", "a\x00"),
        ("_", "RestIngest"),
        ("_restingest/", "t"),
        ("", "t" * 256),
        ("a", ""),
    ],
)
def test_names_that_would_leave_the_folder_are_refused(disk, tmp_path, prefix, table):
    with pytest.raises(ConfigError, match="`prefix`"):
        disk.store(prefix=prefix).check([table])
    with pytest.raises(ConfigError, match="`prefix`"):
        disk.append(load(ids(1), table=table), prefix=prefix)
    assert list(tmp_path.iterdir()) == []


def test_a_prefix_may_hold_folders_and_a_name_any_letters(lake):
    for run in "aa":
        assert lake.append(load(ids(1), run, table="größe [1]*"), prefix="raw/crm_") == {"größe [1]*": 1}
    assert len(lake.names("raw/crm_größe [1]*")) == 1


def test_a_newer_manifest_is_refused(lake):
    lake.append(load(ids(1), "a"))
    name = "_restingest/tables/t/table.json"
    lake.write(name, json.dumps({"version": 4, "parts": "changed"}).encode())
    with pytest.raises(LoadError, match=r"version 4.*Upgrade"):
        lake.append(load(ids(2), "b"))
    assert lake.ids() == [1]


def test_a_damaged_manifest_is_refused(disk):
    disk.append(load(ids(1), "a"))
    disk.write("_restingest/tables/t/table.json", b"{")
    with pytest.raises(LoadError, match="damaged"):
        disk.store().check(["t"])


def test_a_manifest_of_version_1_opens(disk):
    disk.write("t/part-00000001-0a1b2c3d.parquet", parquet_bytes(key=[1]))
    style = {"format": "parquet", "sort_columns": False, "booleans_as_numbers": False, "escape_formulas": True}
    kind = {"kind": "int", "whole_digits": 1, "scale": 0, "fits_float": True}
    manifest = {
        "version": 1,
        "style": style,
        "token": "0a1b2c3d",
        "columns": [{"name": "key", "type": kind, "id": '["id"]'}],
        "parts": [{"number": 1, "load_id": "x", "source": "s", "fetched": 1, "rows": 1}],
        "last_number": 1,
    }
    disk.write("_restingest/tables/t/table.json", json.dumps(manifest).encode())
    disk.append(load(ids(2)))
    assert disk.rows() == [{"key": 1}, {"key": 2}]


def test_checking_writes_nothing(lake):
    lake.store().check(["t"])
    assert lake.names() == []


def test_a_mistyped_bucket_is_not_created(bucket):
    bucket.url = "s3://no-such-bucket/lake"
    with pytest.raises(LoadError, match="does not exist"):
        bucket.append(load(ids(1)))
    assert "no-such-bucket" not in [found["Name"] for found in bucket.bucket.client.list_buckets()["Buckets"]]
