"""A preview's sample: few requests, none sent twice, through the engine's own walk."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..common.digests import digest
from ..common.errors import AuthError, ResponseError, RestIngestError
from ..common.json_values import encode
from ..config.endpoint import Endpoint
from ..config.paginators import PageRequest
from ..config.placeholders import Values
from ..formats.content import RecordBatch
from ..http.client import Attempts, Client
from ..http.request import Request
from ..http.response import Response
from ..paging.checks import Identify, WalkChecks
from ..paging.fetch import NoPage, PageFetcher
from ..paging.page import Page
from ..paging.requests import build_request, is_repeatable
from ..paging.walk import Walk
from ..tables.builder import TableBuilder
from ..tables.staged_data import StagedData
from .patience import Interrupted, TimeLimit, explained

SAMPLED_RECORDS = 1000
MAX_REQUESTS = 40

Ids = list[bytes]


class Spent(Exception):
    """The requests that this step may make are used up. No RestIngestError, which a trial would take for an answer."""


@dataclass
class _Reply:
    response: Response | None = None
    readings: dict[tuple[str, ...], Page | NoPage] = field(default_factory=dict)
    """By record paths, as a large body takes long to read."""


@dataclass
class Sample:
    pages: list[Page] = field(default_factory=list)
    ids: list[Ids] = field(default_factory=list)
    error: RestIngestError | None = None
    has_ended: bool = False

    @property
    def has_second_page(self) -> bool:
        """Whether rows came that the first page did not have."""
        return any(set(later) - set(self.ids[0]) for later in self.ids[1:])

    @property
    def all_ids(self) -> Ids:
        return list(itertools.chain(*self.ids))


class Sampler:
    """Sends one endpoint's trial requests, within a budget, and remembers each reply.

    `values` fill the placeholders, and `filtered` holds the values of the filters in use, by place.
    """

    def __init__(self, client: Client, values: Values, filtered: Mapping[str, Any]) -> None:
        self.time_limit = TimeLimit()
        self.client, self.values, self._filtered = client, values, filtered
        self.replies: defaultdict[tuple[bytes, int], _Reply] = defaultdict(_Reply)
        self._limit = client.requests + MAX_REQUESTS

    @contextmanager
    def allowance(self, requests: int) -> Iterator[None]:
        """Leave the block when it would make more requests than this."""
        outer, self._limit = self._limit, min(self._limit, self.client.requests + requests)
        try:
            with suppress(Spent):
                yield
        finally:
            self._limit = outer

    def check_allowance(self) -> None:
        if self.client.requests >= self._limit:
            raise Spent

    def request(self, endpoint: Endpoint, page: PageRequest | None = None, values: Values | None = None) -> Request:
        page = page or (endpoint.paginate.first() if endpoint.paginate else PageRequest())
        return build_request(endpoint, values or self.values, self._filtered, page, self.client.url)

    def first_page(self, endpoint: Endpoint, *, reads_records: bool = True, retries: bool = True) -> Page:
        fetcher = _Fetcher(self, endpoint, retries=retries, reads_records=reads_records)
        result = fetcher.fetch(self.request(endpoint), Attempts())
        if isinstance(result, NoPage):
            raise result.error
        return result

    def probe(self, endpoint: Endpoint, values: Values | None = None) -> Page | None:
        """The first page of a guess, or None if the API refuses it. Some answer a guess with 500, so it goes once."""
        try:
            result = _Fetcher(self, endpoint, retries=False).fetch(self.request(endpoint, values=values), Attempts())
        except (AuthError, Interrupted):
            raise
        except RestIngestError:
            return None
        return None if isinstance(result, NoPage) else result

    def walk(self, endpoint: Endpoint, pages: int = 2) -> Sample:
        """The first pages, with every check of a load."""
        sample = Sample()
        checks = WalkChecks(endpoint.paginate, _identify(endpoint))
        walk = Walk(_Fetcher(self, endpoint), lambda page: self.request(endpoint, page), checks)
        try:
            for fetched in walk.pages():
                sample.pages.append(fetched.page)
                sample.ids.append(ids_of(endpoint, fetched.page))
                # After the last page the walk is let run, for the checks at its end.
                if len(sample.pages) >= pages + (fetched.share_done == 1):
                    return sample
            sample.has_ended = True
        except Interrupted:
            raise
        except RestIngestError as error:
            sample.error = error
        return sample


class _Fetcher(PageFetcher):
    """Uses an earlier reply in place of sending its request again."""

    def __init__(
        self, sampler: Sampler, endpoint: Endpoint, *, retries: bool = True, reads_records: bool = True
    ) -> None:
        repeatable = retries and is_repeatable(endpoint.method, idempotent=False)
        super().__init__(sampler.client, endpoint, repeatable=repeatable, reads_records=reads_records)
        self._sampler = sampler
        self._asked: Counter[bytes] = Counter()

    def fetch(self, request: Request, attempts: Attempts) -> Page | NoPage:
        signature = encode([request.method, request.url, request.headers, request.content])
        self._asked[signature] += 1  # a scroll sends one request for all its pages
        reply = self._sampler.replies[signature, self._asked[signature]]
        reading = tuple(self.endpoint.records if self.reads_records else ())
        try:
            if reply.response is None:
                self._sampler.check_allowance()
                reply.readings[reading] = super().fetch(request, attempts)
                reply.response = attempts.last
            elif reading not in reply.readings:
                reply.readings[reading] = self._judge(reply.response)
        except ResponseError as error:
            raise explained(error, reply.response or attempts.last, self.client, self._sampler.time_limit) from None
        return reply.readings[reading]


def head(page: Page, most: int = SAMPLED_RECORDS) -> Page:
    """The page with no more than its first records."""
    batches: list[RecordBatch] = []
    room = most
    for batch in page.content.batches():
        records = batch.records[:room]
        size = batch.size * len(records) // max(1, len(batch.records))
        batches.append(RecordBatch(records, size, batch.keys and batch.keys[:room]))
        if (room := room - len(batch.records)) <= 0:
            break
    return replace(page, content=replace(page.content, batches=lambda: iter(batches)))


def records_of(page: Page) -> list[Any]:
    return [record for batch in head(page).content.batches() for record in batch.records]


def ids_of(endpoint: Endpoint, page: Page | None) -> Ids:
    """What tells the page's first records from others: their key, or else all their values."""
    if page is None:
        return []
    identify = _identify(endpoint) or (lambda _, batch: list(batch.records))
    return [digest(key) for batch in head(page).content.batches() for key in identify(page, batch)]


def _identify(endpoint: Endpoint) -> Identify | None:
    return TableBuilder(endpoint, StagedData()).keys if endpoint.key else None
