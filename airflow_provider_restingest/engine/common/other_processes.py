"""Puts other cores to work on Python code, which a thread cannot do as it would need the GIL."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, TypeVar

from . import process_main

Result = TypeVar("Result")

# Two, as a single one would stand idle while its next call is sent, and while our threads have its core.
_MOST_PROCESSES = 2
_PIPE_BYTES = 1 << 20  # the most that Linux gives by default. With less, the two take many turns at a large call


class ProcessFailed(Exception):
    """A process could not start, or has ended. Its work has to be done in this one."""


class OtherProcesses:
    """Python processes that run calls. One starts only when a call finds the others busy.

    They end when this object is freed, or this process ends. multiprocessing would not do: it runs the main module
    again, and refuses to start from an executor's worker.
    """

    def __init__(self) -> None:
        self._callers = ThreadPoolExecutor(_MOST_PROCESSES, thread_name_prefix="restingest")
        self._pipes: dict[int, tuple[IO[bytes], IO[bytes]]] = {}
        """By the thread that calls it, each process's pipes for calls and for results."""

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """A process imports the function's module, so that should import little. Any error is ProcessFailed."""
        return self._callers.submit(self._call, function, arguments)

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        caller = threading.get_ident()
        try:
            if caller not in self._pipes:
                self._pipes[caller] = self._start()
            calls, results = self._pipes[caller]
            pickle.dump((function, arguments), calls, pickle.HIGHEST_PROTOCOL)
            calls.flush()
            return pickle.load(results)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ProcessFailed from error

    def _start(self) -> tuple[IO[bytes], IO[bytes]]:
        # Results have a pipe of their own, as a site's hooks may print while Python starts.
        ours, theirs = os.pipe()
        results = os.fdopen(ours, "rb")
        weakref.finalize(self, results.close)
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", process_main.__name__, str(theirs)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a traceback could quote a record
                pass_fds=[theirs],
                pipesize=_PIPE_BYTES,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        finally:
            os.close(theirs)
        weakref.finalize(self, _end, process)
        assert process.stdin
        return process.stdin, results


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
