"""Tells whether two pages join by their ids alone: in a list that is sorted by id, no row lies between 100 and 101."""

import operator
from typing import Any


class IdOrder:
    """Follows the ids of a walk's pages, for as long as they are integers that only rise or only fall.

    Digits in text do not count, as an API may sort those so that "1005" comes between "100" and "101".
    """

    def __init__(self) -> None:
        self._is_sorted = True
        self._last_two: list[int] = []
        self.has_no_holes = False
        """Whether the ids of the last page count up or down by one."""

    def add(self, ids: list[Any]) -> None:
        self._is_sorted = self._stays_sorted(ids)
        self._last_two = (self._last_two + ids)[-2:]
        self.has_no_holes = self._is_sorted and abs(ids[-1] - ids[0]) == len(ids) - 1

    def runs_on(self, ids: list[Any]) -> bool:
        """Whether a page with these ids begins with the very next one."""
        return bool(self._last_two and ids) and self._stays_sorted(ids) and abs(ids[0] - self._last_two[-1]) == 1

    def _stays_sorted(self, ids: list[Any]) -> bool:
        if not self._is_sorted or set(map(type, ids)) != {int}:
            return False
        run = self._last_two + ids
        return all(map(operator.lt, run, run[1:])) or all(map(operator.gt, run, run[1:]))
