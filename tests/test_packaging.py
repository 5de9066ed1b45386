"""The provider as a user installs it: a wheel, away from the checkout."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.servers.datasette import ORDERS, TOKEN

ROOT = Path(__file__).parent.parent
PACKAGE = "airflow_provider_restingest"
DEPENDENCIES = [
    Requirement(line) for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
]
# From Airflow 3.3.1's official constraints, which managed Airflow applies. None where they leave the version open.
AIRFLOW_PINS = {
    "apache-airflow": "3.3.1",
    "apache-airflow-providers-common-sql": "2.1.0",
    "authlib": "1.7.2",
    "cryptography": "50.0.0",
    "defusedxml": "0.7.1",
    "httpcore": "1.0.9",
    "httptools": "0.8.0",
    "httpx": "0.28.1",
    "inflection": "0.5.1",
    "isal": None,
    "joserfc": "1.7.4",
    "jsonpath-ng": "1.8.0",
    "lxml": "6.1.1",
    "msgspec": "0.21.1",
    "openpyxl": "3.1.5",
    "packaging": "26.3",
    "pendulum": "3.2.0",
    "pyarrow": "25.0.0",
    "pydantic": "2.13.4",
    "python-dateutil": "2.9.0.post0",
    "pyyaml": "6.0.3",
    "rich": "14.3.4",
    "sqlalchemy": "2.0.51",
    "stringzilla": None,
    "tenacity": "9.1.4",
    "webencodings": "0.5.1",
    "xlrd": None,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the unpacked wheel."""
    dist, site = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", dist], cwd=ROOT, check=True)
    (wheel,) = dist.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


@pytest.fixture
def python(site, tmp_path):
    """Runs Python with the wheel ahead of the checkout, and returns the JSON on the last line it prints."""

    def run(*arguments, **environment):
        environment = {**os.environ, "PYTHONPATH": str(site), "AIRFLOW_HOME": str(tmp_path), **environment}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc"}


@pytest.mark.parametrize("dependency", DEPENDENCIES, ids=lambda dependency: dependency.name)
class TestBounds:
    def test_allow_the_version_that_airflow_pins(self, dependency):
        assert dependency.name in AIRFLOW_PINS, "Look it up in Airflow's constraints, and add it to AIRFLOW_PINS"
        pin = AIRFLOW_PINS[dependency.name]
        assert pin is None or pin in dependency.specifier

    def test_the_lower_one_is_the_version_in_the_oldest_environment(self, dependency):
        pins = dict(line.split("==") for line in (ROOT / "constraints-oldest.txt").read_text().splitlines())
        bounds = [Version(clause.version) for clause in dependency.specifier if clause.operator == ">="]
        assert dependency.name in pins, "Run `make constraints`"
        assert bounds == [Version(pins[dependency.name])], "Give it a lower bound, and run `make constraints`"


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(site):
    assert Path("py.typed") in files_in(site / PACKAGE)
    assert files_in(site / PACKAGE) == files_in(ROOT / PACKAGE)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == [PACKAGE]


def test_no_pattern_repeats_a_group_possessively():
    """Python 3.11.2, which Debian 12 has, keeps a repeat that matched only in part. Write `(?>(?:...)*)` instead."""
    lines = [line for file in (ROOT / PACKAGE).rglob("*.py") for line in file.read_text().splitlines()]
    assert [line for line in lines if re.search(r"(?<!\\)\)[*+?]\+", line)] == []


def test_airflow_lists_the_provider(python):
    providers = python("-m", "airflow", "providers", "list", "--output", "json")
    assert "airflow-provider-restingest" in [provider["package_name"] for provider in providers]


def test_the_wheel_loads_an_api_outside_the_checkout(python, site, datasette):
    script = """if True:
        import json
        import airflow_provider_restingest as product

        endpoint = {"name": "orders", "path": "shop/orders.json?_shape=array&_size=1000", "paginate": "link_header"}
        summary = product.RestHook("shop").ingest(endpoint, product.Files(url="lake", mode="overwrite"))
        print(json.dumps([product.__file__, summary.rows]))
    """
    connection = json.dumps({"conn_type": "restingest", "host": datasette, "password": TOKEN})
    assert python("-c", script, AIRFLOW_CONN_SHOP=connection) == [str(site / PACKAGE / "__init__.py"), ORDERS]


def test_parsing_dag_files_loads_no_heavy_library(python):
    script = """if True:
        import json, runpy, sys
        from airflow.sdk import DAG, BaseHook, BaseOperator, task

        with DAG("baseline", schedule="@daily"):
            BaseOperator(task_id="task")
        before = set(sys.modules)
        for file in sys.argv[1:]:
            runpy.run_path(file)
        print(json.dumps(sorted(set(sys.modules) - before)))
    """
    loaded = python("-c", script, *ROOT.glob("dags/*.py"))

    assert f"{PACKAGE}.groups" in loaded
    assert f"{PACKAGE}.engine.http.client" not in loaded
    assert not {"authlib", "httpcore", "httpx", "openpyxl", "pyarrow", "sqlalchemy", "xlrd"}.intersection(loaded)
    assert not {"deltalake", "pyiceberg"}.intersection(loaded)
