"""Fetches the pages that a walk is likely to ask for next."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from itertools import takewhile

from ..config.paginators import PageRequest, Paginator
from ..http.client import Attempts
from .fetch import NoPage
from .page import Page

Answer = tuple[Page | NoPage, Attempts]
# Up to this size, twice as many pages wait as there are threads, so that none idles behind one slow page.
_SMALL_PAGE_BYTES = 256 << 10


class Lookahead:
    """Fetches pages before the walk asks. A guess is only used if the walk asks for just that, so it leaves no gap."""

    def __init__(
        self, paginator: Paginator, fetch: Callable[[PageRequest], Answer], pool: Executor | None, threads: int
    ) -> None:
        self._guess = paginator.guess
        self._fetch, self._pool, self._threads = fetch, pool if threads > 1 else None, threads
        self._sent: deque[tuple[PageRequest, Future[Answer]]] = deque()
        self._trusted = 2 * threads
        self.is_in_order = True
        """Whether each page so far was asked for only after the one before it had come."""

    @property
    def arrived(self) -> int:
        """How many of the next pages have come."""
        return len(list(takewhile(Future.done, (future for _, future in self._sent))))

    def take(self, request: PageRequest) -> Answer:
        if self._sent and self._sent[0][0] == request:
            self._trusted = min(2 * self._threads, self._trusted + 1)
            return self._sent.popleft()[1].result()
        return self._fetch(request)

    def send(self, following: PageRequest, like: Page, pages: int) -> None:
        """Have `following` and the guesses after it under way, of the `pages` that are left, taken to be `like` one."""
        if self._sent and self._sent[0][0] != following:
            self.cancel()
            self._trusted = max(1, self._trusted // 4)
        wanted = min(pages, self._trusted, self._threads * (2 if like.response.body.size <= _SMALL_PAGE_BYTES else 1))
        while self._pool and len(self._sent) < wanted:
            if (request := self._guess(self._sent[-1][0], like) if self._sent else following) is None:
                return
            self.is_in_order &= not self._sent
            self._sent.append((request, self._pool.submit(self._fetch, request)))

    def cancel(self) -> None:
        while self._sent:
            self._sent.pop()[1].cancel()
