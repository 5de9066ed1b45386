"""How large a table's files are: small enough to rewrite for one row's sake, and large enough to be few."""

import math
from collections.abc import Sequence

FULL_ROWS = 200_000
# In memory. The slower a format is to write, the smaller its files.
FULL_BYTES = {"parquet": 48 * 2**20, "csv": 16 * 2**20, "tsv": 16 * 2**20, "jsonl": 16 * 2**20, "xlsx": 2 * 2**20}
LEFT_ALONE = 8
"""So many of the newest files are never joined."""
_LEAST_JOINED = 12
_MOST_JOINED = 64
_MOST_TIMES_LARGER = 4


def fullness(rows: int, size: float, format: str) -> float:
    """1 for a file of the size that is aimed at."""
    return max(rows / FULL_ROWS, size / FULL_BYTES[format])


def file_rows(rows: int, size: float, format: str) -> list[int]:
    """The rows of each of the files, all about full, into which these are split."""
    files = min(rows, max(1, round(fullness(rows, size, format))))
    return [rows // files + (number < rows % files) for number in range(files)]


def to_join(sizes: Sequence[float]) -> slice | None:
    """Given each file's fullness, oldest first: the run of neighbours that is best made one file now, if any.

    A file joins newer ones only if it is not much larger than the largest of them. So files are joined in tiers, a
    row's file grows severalfold with each rewrite, and a row is rewritten only a few times in its life.
    """
    best, least_cost = None, math.inf
    for end in range(len(sizes) - LEFT_ALONE, 1, -1):
        start, total = end - 1, sizes[end - 1]
        while start and end - start < _MOST_JOINED:
            if sizes[start - 1] > _MOST_TIMES_LARGER * max(sizes[start:end]) or total + sizes[start - 1] > 1:
                break
            start -= 1
            total += sizes[start]
        removed = end - start - 1
        is_worth_it = removed + 1 >= _LEAST_JOINED or (removed and total >= 0.5)
        if is_worth_it and total / removed < least_cost:
            best, least_cost = slice(start, end), total / removed
    return best
