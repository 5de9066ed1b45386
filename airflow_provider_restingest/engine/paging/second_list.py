"""Records that stand beside the list which the API pages, such as JSON:API's `included`.

The walk counts, compares and ends by the main list, and takes the records of each of its pages.
"""

from dataclasses import dataclass, replace

from ..common.digests import digest
from ..common.duplicates import DuplicateFilter
from ..common.errors import ConfigError, PaginationError
from ..common.places import json_path, spell_path
from ..config.endpoint import Endpoint
from .page import Page

# JSON:API, and the APIs that borrow from it, always page `data`. These need no `main_list`.
_INCLUDED = (("included",), ("includes",))
_DATA = "$.data"


@dataclass(frozen=True)
class MainRows:
    """One page of the main list. It serves a walk as `OuterRows` does."""

    page: Page
    reply: Page
    has_key: bool

    def records_of(self, wanted: list[bool]) -> Page:
        """Nothing says which records belong to the wanted rows. So all come again, and their key drops the repeats."""
        if not self.has_key:
            raise _needs_key("a page had to be read again")
        return self.reply


def has_empty_main_list(endpoint: Endpoint, reply: Page) -> bool:
    """Whether the records are a second list on a page with no rows, from which APIs leave it out."""
    path = _main_path(endpoint, reply)
    return path is not None and reply.read(spell_path(json_path(path).holder)) == []


def _main_path(endpoint: Endpoint, reply: Page) -> str | None:
    if endpoint.paginate and endpoint.paginate.main_list:
        return endpoint.paginate.main_list
    is_included = all(json_path(path).holder[:1] in _INCLUDED for path in endpoint.records)
    return _DATA if is_included and isinstance(reply.read(_DATA), list) else None


class SecondList:
    """One walk's reading of such records."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._has_key = endpoint, bool(endpoint.key)
        self._seen = DuplicateFilter()
        self._path: str | None = None

    def main_rows(self, reply: Page) -> MainRows | None:
        """None where the records are no second list."""
        if self._path is None and (path := _main_path(self._endpoint, reply)):
            self._path = path
            if reply.count and not reply.content.select(path).count and reply.read(path) != []:
                raise ConfigError(f"the reply has no list at {path!r}. Correct the paginator's `main_list`")
        if self._path is None:
            return None
        return MainRows(replace(reply, content=reply.content.select(self._path)), reply, self._has_key)

    def refuse_repeat(self, reply: Page) -> None:
        """Without a key, a list that comes again could be the same rows, or others that look alike."""
        if self._path is None or self._has_key or not reply.count:
            return
        [is_new] = self._seen.add([digest(list(map(digest, reply.records())))])
        if not is_new:
            raise _needs_key("an earlier page had the same records")


def _needs_key(reason: str) -> PaginationError:
    return PaginationError(f"{reason}, so rows could be doubled. Set `key`, and each record is loaded once")
