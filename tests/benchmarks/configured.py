"""Loads as users configure them: with keys, types, child tables, merges and exports. compare.py runs this file.

`write` puts a workload's replies in a folder, and `serve` serves it. `ours` and `dlt` each time one run.
dlt's environment runs this file too, so its top level imports only the standard library and data_sets.py.
"""

import csv
import functools
import gzip
import io
import json
import os
import random
import resource
import runpy
import sys
import tempfile
import time
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

DATA_SETS = runpy.run_path(str(Path(__file__).with_name("data_sets.py")))["DATA_SETS"]
ROWS = {
    "typed": 100_000,  # pages with a key and types, appended to Parquet
    "nested": 100_000,  # the same, with a child table
    "merge": 100_000,  # merged into a PostgreSQL table that has other versions of half of the rows
    "jsonl": 100_000,
    "csv": 300_000,
    "xml": 50_000,
    "xlsx": 30_000,
    "hourly": 100,  # runs of a page each, after EARLIER_RUNS. Fewer could miss the rare run that joins many files
}
EARLIER_RUNS = 100
EXPORTS = {"jsonl": "all.jsonl.gz", "csv": "all.csv", "xml": "all.xml", "xlsx": "all.xlsx"}


@dataclass
class Job:
    workload: str
    data_set: str
    count: int
    port: int
    postgres: str | None = None

    @property
    def data(self):
        return DATA_SETS[self.data_set]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def runs(self):
        """The paths that are loaded before the clock starts, those that are timed, and the rows in the end."""
        if self.workload == "hourly":
            pages = EARLIER_RUNS + max(1, self.count)
            paths = [f"new-{number}.json" for number in range(pages)]
            return paths[:EARLIER_RUNS], paths[EARLIER_RUNS:], pages * self.data.page_size
        if self.workload == "merge":
            return ["old-0.json"], ["new-0.json"], self.count + self.count // 2
        return [], [EXPORTS.get(self.workload, "new-0.json")], self.count


def write_replies(job, folder):
    def make(count, first=0):
        rng = random.Random(first)
        return [job.data.record(first + number, rng) for number in range(count)]

    def write_pages(name, records):
        size = job.data.page_size
        pages = [records[start : start + size] for start in range(0, len(records), size)]
        for number, page in enumerate(pages):
            leads_on = job.workload != "hourly" and number + 1 < len(pages)
            body = {"items": page, "more": f"{name}-{number + 1}.json" if leads_on else None}
            (folder / f"{name}-{number}.json").write_text(json.dumps(body))

    write_pages("warm", make(1))
    if job.workload == "merge":
        write_pages("old", make(job.count, first=job.count // 2))
    if job.workload in EXPORTS:
        write_export(folder / EXPORTS[job.workload], make(job.count))
    else:
        write_pages("new", make(job.runs()[2] if job.workload == "hourly" else job.count))


def write_export(path, records):
    if path.suffix == ".gz":
        with gzip.open(path, "wt", compresslevel=1) as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        return
    if path.suffix == ".xml":
        root = ElementTree.Element("items")
        add_elements(root, "item", records)
        ElementTree.ElementTree(root).write(path, encoding="utf-8")
        return
    fields = (name for record in records for name, value in record.items() if not isinstance(value, dict | list))
    header = list(dict.fromkeys(fields))
    rows = [header, *(list(map(record.get, header)) for record in records)]
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return
    import openpyxl

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        sheet.append(row)
    workbook.save(path)


def add_elements(parent, name, value):
    for item in value if isinstance(value, list) else [value]:
        element = ElementTree.SubElement(parent, name)
        if isinstance(item, dict):
            for key, inner in item.items():
                add_elements(element, key, inner)
        else:
            element.text = str(item)


class QuietHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        """A line for each request would slow the server down."""


def serve(job, folder):
    ThreadingHTTPServer(("127.0.0.1", job.port), functools.partial(QuietHandler, directory=folder)).serve_forever()


def ours(job, out, to=None):
    os.environ["AIRFLOW_HOME"] = f"{out}/airflow"
    os.environ["AIRFLOW_CONN_API"] = json.dumps({"conn_type": "restingest", "host": job.url})
    from airflow_provider_restingest import RestHook

    to = to or {"type": "files", "url": f"{out}/d", "mode": "append"}
    if job.postgres:
        os.environ["AIRFLOW_CONN_DATABASE"] = job.postgres
        to = {"type": "database", "conn_id": "database", "schema": "d", "mode": "merge"}
    types = dict.fromkeys(job.data.times, "timestamp") | dict.fromkeys(job.data.amounts, "decimal(12,2)")

    def load(name, path):
        endpoint = {"name": name, "path": path}
        if ".json" in path:
            endpoint.update(key=job.data.key, types=types)
        if path.endswith(".json"):
            endpoint.update(records="$.items", paginate={"type": "next_url", "next": "$.more"})
        if path.endswith(".xml"):
            endpoint["records"] = "$.items.item"
        if job.workload == "nested":
            endpoint["child_tables"] = [job.data.array]
        RestHook("api").ingest(endpoint, to)

    return load


def dlt(job, out, into=None):
    """Tuned as its own guide to performance says, and writing the same columns as we do."""
    os.environ.update(
        RUNTIME__DLTHUB_TELEMETRY="false",
        DLT_DATA_DIR=out,
        DATA_WRITER__BUFFER_MAX_ITEMS="10000",
        DATA_WRITER__DISABLE_COMPRESSION="true",
    )
    if job.workload not in ("csv", "xlsx", "hourly"):
        os.environ.update(SOURCES__DATA_WRITER__FILE_MAX_ITEMS=str(job.count // 4), NORMALIZE__WORKERS="2")
    import dlt as library
    from dlt.sources.rest_api import rest_api_source

    read_export = export_reader(job)

    def load(name, path):
        columns = {}
        if job.workload not in ("nested", "csv", "xlsx"):
            columns[job.data.array] = {"data_type": "json"}
        if ".json" in path:
            columns |= {column: {"data_type": "timestamp"} for column in job.data.times}
            columns |= {column: {"data_type": "decimal", "precision": 12, "scale": 2} for column in job.data.amounts}
        if path.endswith(".json"):
            paginator = {"type": "json_link", "next_url_path": "more"}
            endpoint = {"path": path, "data_selector": "items", "paginator": paginator}
            resource = {"name": name, "endpoint": endpoint, "columns": columns, "primary_key": job.data.key}
            source = rest_api_source({"client": {"base_url": job.url}, "resources": [resource]})
        else:
            source = library.resource(read_export(path), name=name, columns=columns or None)
        if into:
            destination, options, mode = into(library)
        elif job.postgres:
            destination, options, mode = (
                library.destinations.postgres(job.postgres),
                {"loader_file_format": "csv"},
                "merge",
            )
        else:
            destination, options, mode = (
                library.destinations.filesystem(out),
                {"loader_file_format": "parquet"},
                "append",
            )
        pipeline = library.pipeline("bench", dataset_name="d", destination=destination)
        pipeline.run(source, write_disposition=mode, **options)

    return load


def export_reader(job):
    """dlt's REST source reads only JSON pages, so each export gets a fast library that its users would choose."""
    import pyarrow.csv
    import python_calamine
    import xmltodict
    from dlt.common import json as fast_json
    from dlt.sources.helpers import requests

    def read(path):
        body = requests.get(f"{job.url}/{path}").content
        if job.workload == "jsonl":
            yield list(map(fast_json.loadb, gzip.decompress(body).splitlines()))
        elif job.workload == "xml":
            yield xmltodict.parse(body, force_list=[job.data.array])["items"]["item"]
        elif job.workload == "csv":
            header = io.BytesIO(body).readline().decode().strip().split(",")
            as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, "string"))
            multiline = pyarrow.csv.ParseOptions(newlines_in_values=True)
            yield from pyarrow.csv.open_csv(io.BytesIO(body), parse_options=multiline, convert_options=as_text)
        else:
            rows = (
                python_calamine.load_workbook(io.BytesIO(body))
                .get_sheet_by_index(0, load_merged_cells=False)
                .to_python()
            )
            columns = zip(*rows, strict=True)
            yield pyarrow.table({name: [None if cell == "" else cell for cell in cells] for name, *cells in columns})

    return read


def count_rows(job, out):
    """Also empties the database for the next run."""
    if not job.postgres:
        import pyarrow.dataset

        return pyarrow.dataset.dataset(Path(out, "d/items"), format="parquet").count_rows()
    import psycopg2

    with psycopg2.connect(job.postgres) as connection, connection.cursor() as cursor:
        cursor.execute("select count(*) from d.items")
        [rows] = cursor.fetchone()
        cursor.execute("drop schema if exists d, d_staging cascade")
    return rows


def time_one_run(contender, job, out, count_rows=count_rows):
    earlier, timed, expected = job.runs()
    load = contender(job, out)
    load("warm", "warm-0.json")  # lazy imports
    for path in earlier:
        load("items", path)
    started = time.perf_counter()
    for path in timed:
        load("items", path)
    seconds = time.perf_counter() - started
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    rows = count_rows(job, out)
    assert rows == expected, f"{rows} rows were loaded, not {expected}"
    print(json.dumps({"seconds": seconds, "peak_mb": peak_mb}))


def main(role, job, folder=None):
    job = Job(**json.loads(job))
    if role == "write":
        write_replies(job, Path(folder))
    elif role == "serve":
        serve(job, folder)
    else:
        with tempfile.TemporaryDirectory() as out:
            time_one_run({"ours": ours, "dlt": dlt}[role], job, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
