"""Puts a second core to work on Python code, which a thread cannot do as it would need the GIL."""

import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, TypeVar

Result = TypeVar("Result")

_PIPE_BYTES = 1 << 20  # the most that Linux gives by default. With less, the two take many turns at a large call


class ProcessFailed(Exception):
    """The other process could not start, or has ended. Its work has to be done in this one."""


class OtherProcess:
    """A Python process that runs one call after another. It ends when this object is freed, or this process ends.

    multiprocessing would not do: it runs the main module again, and refuses to start from an executor's worker.
    """

    def __init__(self) -> None:
        self._caller = ThreadPoolExecutor(1, thread_name_prefix="restingest")
        self._process: subprocess.Popen[bytes] | None = None
        self._results: IO[bytes] | None = None

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """The process imports the function's module, so that should import little. Any error is ProcessFailed."""
        return self._caller.submit(self._call, function, arguments)

    def _call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            process = self._process = self._process or self._start()
            assert process.stdin and self._results
            pickle.dump((function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            return pickle.load(self._results)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ProcessFailed from error

    def _start(self) -> subprocess.Popen[bytes]:
        # Results have a pipe of their own, as a site's hooks may print while Python starts.
        ours, theirs = os.pipe()
        self._results = os.fdopen(ours, "rb")
        weakref.finalize(self, self._results.close)
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs)],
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
        return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def _serve(results: IO[bytes]) -> None:
    """Until standard input closes, which raises EOFError."""
    while True:
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), results, pickle.HIGHEST_PROTOCOL)
        results.flush()


if __name__ == "__main__":
    _serve(os.fdopen(int(sys.argv[1]), "wb"))
