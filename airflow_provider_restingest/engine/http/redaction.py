"""Keeps secrets out of any text that leaves the engine."""

import base64
import functools
import html
import json
import re
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit

from ..common.errors import RestIngestError, raise_without_cause
from ..common.secret_names import HIDDEN, QUERY_PAIR, is_secret, is_secret_name, looks_random, secrets_in, with_parts
from .request import Request

# Shorter text turns up by chance, and hiding it would only garble messages.
_SHORTEST_SECRET = 3
_SHORTEST_SENT_SECRET = 6
_SHORTEST_FRAGMENT = 8
# A cursor may be all that it takes to read on, as a Sync's token is. A short one, a number or a time only tells where.
_OPAQUE_CURSOR = re.compile(r"(?![\d.]+$|\d{4}-\d\d-\d\d)\S{16,}")
_MAY_BE_A_TOKEN = re.compile(r"(?=.{20})(\D*\d){3}")  # unlike a name such as FinancialDataServiceV2
# Enough for one request with its redirects and retries, and the few before it.
_REQUESTS_KEPT_PER_THREAD = 16
_LARGEST_BODY_KEPT = 64 << 10
# No secret, however it is escaped, is as long as this.
CUT_MARGIN = 32_000
_URL_SAFE_BASE64 = str.maketrans("+/", "-_")


_in_use: list["weakref.ref[Redactor]"] = []


def shorten(text: str, length: int) -> str:
    """The start of a text, for a message. It is redacted first, as a secret that is cut in two is not found."""
    text = text[: length + CUT_MARGIN]
    for reference in list(_in_use):
        if redactor := reference():
            text = redactor.redact(text)
    return text[:length]


class _RequestSecrets:
    """The secrets of one request. Most requests are never quoted, so they are only looked for when needed."""

    def __init__(self, request: Request) -> None:
        self._request, self.declared = request, request.secrets
        if len(request.content or b"") > _LARGEST_BODY_KEPT:
            _ = self.secrets  # found now, so that the body need not be kept
            self._request = replace(request, content=None)

    @functools.cached_property
    def secrets(self) -> set[str]:
        request = self._request
        body = (request.content or b"").decode(errors="replace")
        named = set(secrets_in([request.url, request.headers, body])) - set(request.cursors)
        parts = (part for secret in (*named, *self.declared) for part in with_parts(secret))
        secrets = {part for part in parts if len(part) >= _SHORTEST_SENT_SECRET}
        return secrets.union(filter(_OPAQUE_CURSOR.fullmatch, request.cursors))


class Redactor:
    """Replaces secrets in text: all those of one connection, and those of its latest requests.

    `mask` is told the usual spellings of the connection's secrets, for Airflow's own log filter.
    """

    def __init__(self, mask: Callable[[str], None] = lambda _: None) -> None:
        self._mask = mask
        self.of_connection: set[str] = set()
        self._in_base_url: list[str] = []
        # By thread, so that a slow request is not pushed out by the fast ones beside it.
        self._sent: dict[int, deque[_RequestSecrets]] = {}
        self._lock = threading.Lock()
        _in_use.append(weakref.ref(self, _in_use.remove))

    def add(self, secret: str | None) -> None:
        """Hide one of the connection's secrets from now on."""
        if not secret or len(secret) < _SHORTEST_SECRET:
            return
        with self._lock:
            if secret not in self.of_connection:
                self.of_connection = self.of_connection | {secret}  # a new set, as other threads read the old one
                for spelling in _usual_spellings(secret):
                    self._mask(spelling)

    def add_base_url(self, url: str) -> None:
        """A part of its path that looks generated may be a token. It may also be an id, so only messages hide it."""
        parts = unquote(urlsplit(url).path).split("/")
        self._in_base_url += [part for part in parts if looks_random(part) and _MAY_BE_A_TOKEN.search(part)]

    def note(self, request: Request) -> None:
        """Hide a request's secrets while it may be quoted. There can be one for each of a million parents."""
        sent = _RequestSecrets(request)
        with self._lock:
            self._sent.setdefault(threading.get_ident(), deque(maxlen=_REQUESTS_KEPT_PER_THREAD)).append(sent)

    def redact_message(self, text: str) -> str:
        """For an error or a line of the log."""
        return self.redact(text, also=self._in_base_url)

    def redact(self, text: str, also: Iterable[str] = ()) -> str:
        secrets = self.of_connection.union(also, *(sent.secrets for sent in self._latest()))
        spans = list(_find(secrets, text))
        spans += [span for name, value, span in _parameters(text) if is_secret(name, value)]
        # All are found before any is replaced, so that one secret inside another leaves no rest of the longer.
        pieces, position = [], 0
        for start, end in sorted(spans):
            if start >= position:
                pieces += [text[position:start], HIDDEN]
            position = max(position, end)
        return "".join([*pieces, text[position:]])

    def may_store(self, text: str) -> bool:
        """Whether a page's cursor or link is free of secrets. A value that could be a cursor is not a secret."""
        declared = (secret for sent in self._latest() for secret in sent.declared)
        secrets = self.of_connection.union(secret for secret in declared if len(secret) >= _SHORTEST_SENT_SECRET)
        is_signed = any(is_secret_name(name) and is_secret(name, value) for name, value, _ in _parameters(text))
        return not is_signed and not any(_find(secrets, text))

    def _latest(self) -> list[_RequestSecrets]:
        with self._lock:
            return [sent for of_thread in self._sent.values() for sent in of_thread]

    def without_secret_params(self, url: str) -> str:
        """The URL less any query parameter that echoes one of the connection's secrets."""
        base, mark, query = url.partition("?")
        kept = [
            part
            for part in query.split("&")
            if not self.of_connection.intersection(decode(part.partition("=")[2]) for decode in (unquote, unquote_plus))
        ]
        return base + mark + "&".join(kept) if kept else base

    @contextmanager
    def redacting_errors(self) -> Iterator[None]:
        """Redact the errors that pass through, and cut them from their causes, which may hold a whole URL."""
        try:
            yield
        except RestIngestError as error:
            error.args = (self.redact_message(str(error)),)
            error.__cause__ = error.__context__ = None
            raise
        except Exception as error:
            if not self._shows_in(error):
                raise
            safe = RestIngestError(self.redact_message(f"{type(error).__name__}: {error}"), transient=True)
            raise_without_cause(safe.with_traceback(error.__traceback__))

    def _shows_in(self, error: BaseException | None) -> bool:
        while error is not None:
            said = "".join(traceback.format_exception_only(error))
            if self.redact_message(said) != said:
                return True
            error = error.__cause__ or error.__context__
        return False


def _usual_spellings(secret: str) -> set[str]:
    encoded = base64.b64encode(secret.encode()).decode()
    escaped = {quote(secret), quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]}
    return {secret, *escaped, encoded, encoded.translate(_URL_SAFE_BASE64), quote(encoded, safe="")}


def _find(secrets: Iterable[str], text: str) -> Iterator[tuple[int, int]]:
    for secret in secrets:
        for form, words in _forms(secret):
            # No escaping changes letters and digits, so most texts are cleared without building a pattern.
            if words[0] in text and all(word in text for word in words):
                pattern = re.sub("[^A-Za-z0-9]", lambda match: _any_escape(match[0]), form)
                yield from (match.span() for match in re.finditer(pattern, text))


def _parameters(text: str) -> Iterator[tuple[str, str, tuple[int, int]]]:
    """The name, value and place of each parameter of the URLs in a text, but for `token`, which is often a cursor."""
    # JSON may escape its ampersands. The replacement is as long, to keep the places.
    for pair in QUERY_PAIR.finditer(text.replace("\\u0026", "&&&&&&")):
        name, value = unquote(pair[1]), pair[2].rstrip("):,.")  # a message goes on after the URL
        if name.lower() != "token" and not value.startswith("{"):
            yield name, unquote(value), (pair.start(2), pair.start(2) + len(value))


@functools.lru_cache(maxsize=4096)
def _forms(secret: str) -> list[tuple[str, list[str]]]:
    """The secret and its base64, each with its runs of letters and digits, longest first."""
    forms = (secret, *_base64_forms(secret))
    return [(form, sorted(re.split("[^A-Za-z0-9]+", form), key=len, reverse=True)) for form in forms]


def _base64_forms(secret: str) -> set[str]:
    """The secret's base64, alone and at each of the three alignments that it can have inside longer data."""
    data = secret.encode()
    forms = {base64.b64encode(data).decode()}
    for shift, mixed in enumerate((0, 2, 3)):
        inner = base64.b64encode(bytes(shift) + data).decode()[mixed : (shift + len(data)) * 4 // 3]
        if len(inner) >= _SHORTEST_FRAGMENT:
            forms.add(inner)
    return forms | {form.translate(_URL_SAFE_BASE64) for form in forms}


def _any_escape(character: str) -> str:
    """A pattern for the character as it is, or as a URL (once or twice), JSON, Python or HTML escapes it."""
    code = ord(character)
    literal = {character, html.escape(character), json.dumps(character)[1:-1], repr(character.encode())[2:-1]}
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode()),
        rf"\\u{code:04x}|&#0*{code};|&#x0*{code:x};",
        *map(re.escape, sorted({*literal, f"\\{character}"}, key=len, reverse=True)),
        *([r"\+|%2b"] if character == " " else []),
    ]
    return f"(?i:{'|'.join(escapes)})"
