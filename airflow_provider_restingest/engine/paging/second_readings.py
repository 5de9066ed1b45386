"""Asks for a page again, and tells whether its rows have moved since the first reading."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..common.errors import AuthError, PaginationError, ResponseError
from ..config.paginators import PageRequest
from .checks import WalkChecks
from .page import Page

log = logging.getLogger(__name__)

_COMPARED_ROWS = 1000
_REFUSALS_TO_GIVE_UP = 2  # one may be a passing conflict

Read = Callable[[PageRequest], Page | None]
_Field = tuple[str | int, ...]


@dataclass(frozen=True)
class FirstReading:
    """A page as it was asked for and as it came."""

    request: PageRequest
    identities: list[bytes]
    has_ids: bool

    @property
    def count(self) -> int:
        return len(self.identities)


class SecondReadings:
    """One walk's second readings. With `are_demanded`, as by `read_twice=True`, they are never given up."""

    def __init__(self, checks: WalkChecks, read: Read, *, are_demanded: bool) -> None:
        self._checks, self._read, self._are_demanded = checks, read, are_demanded
        self.are_ids_stable = False
        """Whether a row has been seen to come again with the same identity."""
        self.are_useless = False
        """Whether the API has turned out to give no page again in a form that can be compared."""

    def has_changed(self, first: FirstReading, *, is_in_doubt: bool) -> bool:
        """With `is_in_doubt`, as after an overlap that failed, even an edit of a row without an id counts."""
        trusts_identities = first.has_ids or self._are_demanded or is_in_doubt
        if first.count == 1 and not trusts_identities:
            return False  # another row in its place could not be told from an edit
        for _ in range(_REFUSALS_TO_GIVE_UP):
            try:
                return self._differs(first, self._read(first.request), trusts_identities)
            except (ResponseError, AuthError) as error:
                if error.transient or self._are_demanded or isinstance(error, AuthError):
                    raise error.at("asking again for the page before, for `read_twice`") from None
        self._give_up("The API refuses to give a page again")
        return False

    def _differs(self, first: FirstReading, second: Page | None, trusts_identities: bool) -> bool:
        now = self._checks.identities(second) if second else []
        may_be_made_anew = not (self._are_demanded or (trusts_identities and self.are_ids_stable))
        if second and now and may_be_made_anew and set(now).isdisjoint(first.identities):
            return self._comes_again(first.request, second) and trusts_identities
        if not trusts_identities:
            return _has_shifted(first.identities, now[: first.count])
        self.are_ids_stable = True
        return set(now[: first.count]) != set(first.identities)  # their order within the page does not matter

    def _comes_again(self, request: PageRequest, second: Page) -> bool:
        """For a second reading that shares no row with the first: whether a third shares any with it."""
        known, third = set(self._checks.identities(second)), self._read(request)
        if third and not known.isdisjoint(self._checks.identities(third)):
            return True
        if not (third and look_alike(second, third)):
            raise PaginationError(
                "the API sends other rows each time that the page before is asked for. If it moves on with every "
                "request, as a queue or a scroll does, set read_twice=False. If its order is random, have it sort"
            )
        self._give_up("The rows' ids or values are made for each reply")
        return False

    def _give_up(self, reason: str) -> None:
        log.info("%s, so a row that moves between pages does not show", reason)
        self.are_useless = True


def _has_shifted(before: list[bytes], now: list[bytes]) -> bool:
    """For rows without ids, which also differ when one is edited: whether some have left, and others have moved."""
    present = set(now)
    has_moved = any(old != new and old in present for old, new in zip(before, now, strict=False))
    return has_moved and present != set(before)


def look_alike(one: Page, other: Page) -> bool:
    """Whether both may hold the same rows: of the fields that differ from row to row, one has the same values."""
    theirs = _values_by_field(other)
    return any(len(values) > 1 and values == theirs.get(field) for field, values in _values_by_field(one).items())


def _values_by_field(page: Page) -> dict[_Field, Counter[str]]:
    found: dict[_Field, Counter[str]] = defaultdict(Counter)
    waiting: list[tuple[_Field, Any]] = [((), row) for row in islice(page.records(), _COMPARED_ROWS)]
    while waiting:
        field, value = waiting.pop()
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [((*field, name), member) for name, member in members]
        else:
            found[field][str(value)] += 1
    return found
