"""Follows docs/tutorial.md, with the page's own commands and files, and holds their output against the page's.

A `sh` block is run. A `text` block is what the one before it prints, with `…` for anything. A `python` block is the
file that its first line names. Only the ports are changed. Where the reader watches Airflow, this waits.
"""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.docs.markdown import DOCS, ROOT, blocks
from tests.servers.process import free_port, running, wait_until

PATIENCE = 400
# The real recipes, with the Python that runs the tests, and with nothing to install first.
MAKE = ["make", "--silent", "--file", str(ROOT / "Makefile"), "--old-file", ".venv/.has-demo"]
MAKE += [f"BIN={Path(sys.executable).parent}"]


def steps(ports):
    """Each command or file, with the output that the page shows for it."""
    found = []
    for block in blocks(DOCS / "tutorial.md"):
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[port[0]]), block.text)
        if block.language == "text":
            found[-1][2] = text
        else:
            found.append([block.language, text, ""])
    return found


def shows(output, expected):
    """Whether the output has the expected lines, in one stretch."""

    def lines(text):
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    pattern = re.escape(lines(expected)).replace("\\\n…\\\n", r"\n(?:.*\n)*?").replace("…", ".*")
    return not expected or re.search(f"^{pattern}$", lines(output), re.MULTILINE)


class Reader:
    """Someone who follows the page in an empty folder."""

    def __init__(self, folder, ports, stack):
        self.folder, self._stack = folder, stack
        self._sourced = ""
        self._runs = 0
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
        arguments = f"--api-port {ports['8001']} --airflow-port {ports['8080']}"
        self._environment = inherited | {"PYTHONPATH": str(ROOT), "ARGS": arguments}

    def run(self, command, expected):
        script = f'set -e\nmake() {{ command {shlex.join(MAKE)} "$@"; }}\n{self._sourced}{command}'
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.folder, env=self._environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        assert shows(done.stdout, expected), f"{command}\nprints:\n{done.stdout}\nand the page has:\n{expected}"
        if command.startswith("source "):
            self._sourced = command
        if re.match("airflow dags (unpause|trigger)", command):
            self._wait_for_run()

    def start(self, command, expected):
        """In the first terminal, where it goes on running."""
        file = self.folder / "first-terminal.txt"
        output = self._stack.enter_context(file.open("w"))
        words = [*MAKE, *command.split()[1:]]
        # It waits for its own servers to stop. Killed before that, it would leave them running.
        started = running(words, seconds_to_stop=60, cwd=self.folder, env=self._environment, stdout=output)
        process = self._stack.enter_context(started)
        wait_until(lambda: process.poll() is not None or "Ready" in file.read_text(), command, PATIENCE)
        assert shows(file.read_text(), expected), file.read_text()

    def save(self, source):
        name = source.splitlines()[0].removeprefix("# ")
        before = self.metadata("select dag_hash from serialized_dag")
        (self.folder / ".tutorial" / name).write_text(source)

        def is_parsed():
            assert not (errors := self.metadata("select stacktrace from import_error")), errors
            # Not by the source, which Airflow may store beside the tasks of a parse that began before the change.
            return self.metadata("select dag_hash from serialized_dag") != before

        wait_until(is_parsed, f"Airflow to read {name}", PATIENCE)

    def metadata(self, query):
        with closing(sqlite3.connect(self.folder / ".tutorial/airflow/airflow.db", timeout=60)) as db:
            return db.execute(query).fetchall()

    def _wait_for_run(self):
        def has_ended():
            states = [state for (state,) in self.metadata("select state from dag_run")]
            assert "failed" not in states, [log.read_text() for log in self.folder.rglob("attempt=*.log")]
            return len(states) > self._runs and set(states) == {"success"}

        wait_until(has_ended, "the run to be green", PATIENCE)
        self._runs += 1


@pytest.mark.timeout(3 * PATIENCE)
def test_tutorial_goes_as_the_page_says(tmp_path):
    ports = {"8001": free_port(), "8080": free_port()}
    (_, *demo), (_, *servers), *others = steps(ports)
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        reader = Reader(tmp_path, ports, stack)
        demo_done = pool.submit(Reader(tmp_path, ports, stack).run, *demo)  # beside the rest, none of which needs it
        reader.start(*servers)
        for language, text, expected in others:
            if language == "python":
                reader.save(text)
            else:
                reader.run(text, expected)
        demo_done.result()
        tasks = {task for (task,) in reader.metadata("select task_id from task_instance where run_id = 'third'")}

    sentence = re.search(r"five tasks\]\S+ ([^.]+)", (DOCS / "tutorial.md").read_text())[1]
    listed = re.findall(r"`(\w+)`", sentence)
    assert tasks == {f"shop.{name}" for name in listed}


@pytest.mark.parametrize(
    ("expected", "is_shown"),
    [("b 12 c", True), ("a\n…\nd", True), ("b … c\nd", True), ("b 1", False), ("a\nd", False), ("d\n…\na", False)],
)
def test_output_is_compared_by_whole_lines_in_order(expected, is_shown):
    assert bool(shows("a\nb 12 c  \nd\n", expected)) is is_shown
