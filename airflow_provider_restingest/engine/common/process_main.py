"""What each of the `OtherProcesses` runs. It imports little, so that they start quickly."""

import gc
import os
import pickle
import sys
from typing import IO

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000  # more containers than a call holds, so none is scanned in vain


def _serve(results: IO[bytes]) -> None:
    """Until standard input closes, which raises EOFError."""
    while True:
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), results, pickle.HIGHEST_PROTOCOL)
        results.flush()


if __name__ == "__main__":
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    _serve(os.fdopen(int(sys.argv[1]), "wb"))
