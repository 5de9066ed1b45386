"""Starting and stopping real servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def missing(name):
    """Skip the test for want of something from the system. Under CI=true that is a failure."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")


def system_program(name, *folders):
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if path is None:
        missing(name)
    return path


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, *, seconds_to_stop=10, **popen):
    """Run `command` in a process group of its own, wait for `port`, and stop the whole group afterwards."""
    with tempfile.TemporaryFile() as output:
        popen = {"stdout": output, "stderr": subprocess.STDOUT, **popen}
        process = subprocess.Popen([*map(str, command)], stdin=subprocess.DEVNULL, start_new_session=True, **popen)
        try:
            if port:
                wait_until(lambda: process.poll() is not None or is_listening(port), f"{command[0]} to listen")
                if process.poll() is not None:
                    output.seek(0)
                    raise RuntimeError(f"{command} ended early:\n{output.read().decode(errors='replace')}")
            yield process
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(seconds_to_stop)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
