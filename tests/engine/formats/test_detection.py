"""Which reader gets a body, and what is unpacked first."""

import bz2
import gzip
import io
import json
import tarfile
from contextlib import nullcontext

import pytest

from airflow_provider_restingest.engine.formats import archives
from airflow_provider_restingest.engine.http import response as http_response

from .support import CLEAN, CSV, XLSX, fails, read, rows, streamed, workbook, zipped

JSON = json.dumps(CLEAN)
JSONL = "\n".join(map(json.dumps, CLEAN))
XML = "<r>" + "".join("<i><zip>{zip}</zip><city>{city}</city></i>".format(**row) for row in CLEAN) + "</r>"
BOOK = workbook([["zip", "city"], *(list(row.values()) for row in CLEAN)])
BINARY = "application/octet-stream"


@pytest.mark.parametrize(
    ("body", "type", "name"),
    [
        (JSON, "application/vnd.api+json", "r"),
        (JSON, "Application/JSON; charset=UTF-8", "r.csv"),
        (JSON, "text/plain", "r"),
        (JSON, "text/html", "r.php"),
        (JSON, "text/plain", "r.txt"),
        (JSON, "", "r"),
        (JSONL, "application/jsonl", "r"),
        (JSONL, "application/json", "r.ndjson"),
        (JSONL, "text/plain", "r"),
        (XML, "application/atom+xml", "r"),
        (XML, "text/plain", "r"),
        (CSV, "application/vnd.ms-excel", "r"),
        (CSV, "text/plain", "r"),
        (CSV, BINARY + "; charset=binary", "my%20r.CSV"),
        (CSV.replace(",", "\t"), BINARY, "r.cat"),
        (CSV.replace(",", "\t"), BINARY, "r.xls"),
        (BOOK, BINARY, "r"),
        (BOOK, "application/vnd.ms-excel", "r.xls"),
        (gzip.compress(CSV.encode()), "application/gzip", "r.csv.gz"),
        (gzip.compress(JSONL.encode()), "application/x-gzip", "r"),
        (gzip.compress(gzip.compress(JSON.encode())), "application/json", "r"),
        (zipped({"r.xml": XML}), "application/zip", "r"),
        (zipped({"r.xlsx": BOOK}), "application/zip", "r"),
        (zipped({"in.zip": zipped({"r.csv.gz": gzip.compress(CSV.encode())})}), BINARY, "r"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 32 else "",
)
def test_format_is_found(body, type, name):
    assert rows(body, type, name=name) == CLEAN


@pytest.mark.parametrize("parameter", ['filename="a b.csv"', "filename*=UTF-8''K%C3%B6ln.csv"])
def test_name_in_content_disposition(parameter):
    headers = [("Content-Disposition", f"attachment; {parameter}")]
    assert rows("id\n1\n", BINARY, name="r.json", headers=headers) == [{"id": "1"}]


def test_setting_wins():
    assert rows(CSV, "application/json", format="csv") == CLEAN


@pytest.mark.parametrize("format", [None, "json", "jsonl", "csv", "xlsx"])
@pytest.mark.parametrize("type", ["text/html", "text/csv", "application/xml"])
def test_html_page(format, type):
    with fails("HTML", transient=True):
        read("\n<!DOCTYPE html>\n<html><body>Please sign in</body></html>", type, format=format)


@pytest.mark.parametrize("format", [None, "csv"])
@pytest.mark.parametrize("body", ['{"error": "busy", "code": 7}', "<error><code>7</code></error>"])
def test_error_document_is_no_table(body, format):
    with fails("delimited text was expected", transient=True):
        read(body, "text/csv", format=format)


@pytest.mark.parametrize("format", [None, "csv"])
def test_line_of_words_is_no_table(format):
    with fails(transient=True):
        read("Rate limit exceeded", "text/plain", format=format)


@pytest.mark.parametrize("type", ["application/json", "text/xml", XLSX, ""])
def test_empty_body(type):
    with fails("empty", transient=True):
        read(b"", type)


def test_workbook_where_text_was_set():
    with fails("format='xlsx'"):
        read(BOOK, format="csv")


def test_each_data_file_of_an_archive_is_read():
    clutter = dict.fromkeys(["README.txt", "__MACOSX/._a.csv", "d/.DS_Store", "terms.pdf", "d/"], "")
    body = zipped({"a.csv": "id,n\n1,x\n", **clutter, "d/b.tsv": "n\tid\ny\t2\n"})
    assert rows(body) == [{"id": "1", "n": "x"}, {"id": "2", "n": "y"}]


def test_table_that_is_named_like_a_licence():
    body = zipped({"a.csv": "id\n1\n", "license.csv": "id\n2\n", "LICENSE.rtf": "Use it", "notice.txt": "id\n3\n"})
    assert rows(body) == [{"id": "1"}, {"id": "2"}]
    assert rows(body, format={"type": "csv", "files": "notice.txt"}) == [{"id": "3"}]
    with fails("no data file"):
        read(zipped({"orders.csv.md5": "d41d8cd9"}), format={"type": "csv", "files": "orders*"})


def test_archive_of_several_formats():
    body = zipped({"manifest.json": "{}", "out/cities.csv": CSV, "other.csv": "a\n1\n"})
    with fails("manifest.json", "`format`"):
        read(body)
    assert rows(body, format="csv") == [*CLEAN, {"a": "1"}]
    assert rows(body, format={"type": "csv", "files": "Cit*"}) == CLEAN
    with fails("no data file", "other.csv"):
        read(body, format={"type": "csv", "files": "orders*"})


def test_fault_names_its_file():
    with fails("'b.csv'", "line 2"):
        read(zipped({"a.csv": CSV, "b.csv": "a,b\n1,2,3\n"}))
    assert read(zipped({"a.json": '{"data": [1]}', "b.json": "{}"}), paths="$.data").missing == ["$.data"]


@pytest.mark.parametrize("packed", [gzip.compress(CSV.encode()), zipped({"a.csv": CSV})], ids=["gzip", "zip"])
def test_cut_archive(packed):
    with fails("cut", transient=True):
        read(packed[:-10], name="r.csv")


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, lambda data: zipped({"a.csv": data}), lambda data: zipped({"a.gz": gzip.compress(data)})],
    ids=["gzip", "zip", "both"],
)
def test_size_limits(pack, monkeypatch):
    body = pack(b"0" * 4_000_000)
    with fails("max_response_bytes"):
        read(body, max_bytes=1_000_000)
    monkeypatch.setattr(http_response, "_EXPANSION_FREE_BYTES", 1_000_000)
    with fails("bomb"):
        read(body)


LONG = [{"id": str(number), "note": "é" * 1000} for number in range(2500)]
LONG_TEXTS = {
    "r.json": json.dumps(LONG, ensure_ascii=False),
    "r.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in LONG),
    "r.csv": "id,note\n" + "".join(f"{row['id']},{row['note']}\n" for row in LONG),
    "r.xml": "<r>" + "".join(f"<i><id>{row['id']}</id><note>{row['note']}</note></i>" for row in LONG) + "</r>",
}


@pytest.mark.parametrize("name", LONG_TEXTS)
def test_long_gzip_file_is_read_to_its_checksum(name):
    data = LONG_TEXTS[name].encode("utf-8-sig")
    packed = gzip.compress(data[:1000], 1) + gzip.compress(data[1000:], 1)
    assert rows(packed, name=f"{name}.gz", max_bytes=len(data)) == LONG
    with fails("max_response_bytes"):
        read(packed, name=f"{name}.gz", max_bytes=len(data) - 1)
    for damaged in packed[:-4], packed[:-8] + bytes(4) + packed[-4:]:
        with fails("cut or damaged", transient=True):
            read(damaged, name=f"{name}.gz")


def test_long_archive_within_gzip():
    inner = gzip.compress(LONG_TEXTS["r.csv"].encode(), 0)
    assert rows(gzip.compress(inner, 1), name="r.csv.gz") == LONG


def test_long_gzip_files_count_together():
    text = LONG_TEXTS["r.csv"].encode()
    with fails("max_response_bytes"):
        read(zipped({f"{n}.csv.gz": gzip.compress(text * 2, 1) for n in range(2)}), max_bytes=3 * len(text))


def test_limits_count_for_all_files_together(monkeypatch):
    body = zipped({f"{n}.csv.gz": gzip.compress(CSV.encode() * 100) for n in range(5)})
    with fails("max_response_bytes"):
        read(body, max_bytes=10_000)
    monkeypatch.setattr(archives, "MAX_FILES", 4)
    with fails("more than 4 files"):
        read(body)


def test_archives_nested_past_the_limit():
    body = JSON.encode()
    for _ in range(archives.MAX_LAYERS):
        body = gzip.compress(body)
    assert rows(body) == CLEAN
    with fails("nested"):
        read(gzip.compress(body))


def test_other_containers_are_named():
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    open_document = zipped({"mimetype": "", "content.xml": ""})
    for body, name in [(tar.getvalue(), "tar"), (bz2.compress(b"a"), "bzip2"), (open_document, "OpenDocument")]:
        with fails(name):
            read(body, name="r.csv")


@pytest.mark.parametrize("size", [nullcontext, streamed], ids=["in memory", "streamed"])
@pytest.mark.parametrize("type", ["application/json", "text/plain", "text/javascript"])
@pytest.mark.parametrize(
    "guard", [")]}'\n", ")]}',\r\n", "\ufeff)]}'", "while(1);", "for (;;);", "{}&& ", "throw 1; < don't be evil' >"]
)
def test_json_behind_a_guard(guard, type, size):
    with size():
        assert rows(guard + JSON, type) == CLEAN


def test_guard_inside_json_is_text():
    assert rows('[")]}\'", "while(1);", NaN]', "text/plain") == [")]}'", "while(1);", "NaN"]


@pytest.mark.parametrize(
    ("type", "name", "format"), [("application/vnd.ms-excel", "r", None), (BINARY, "r.xls", None), (BINARY, "r", "xls")]
)
@pytest.mark.parametrize("above", ["", '<meta charset="utf-8"><style>td {}</style>', "<html><body>"])
def test_html_table_in_place_of_a_workbook(above, type, name, format):
    with fails("HTML table"):
        read(above + "<TABLE border=1><thead><tr>\n<th>id</th></tr></thead></TABLE>", type, name=name, format=format)


def test_xml_with_a_table_is_not_html():
    assert rows("<table><row><id>1</id></row></table>", BINARY, name="r.xls") == [{"id": "1"}]
    assert rows("<table><tr><td>1</td></tr></table>", "text/xml") == [{"td": "1"}]
