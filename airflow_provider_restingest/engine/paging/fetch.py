"""One request -> one page, by the endpoint's `errors` rules. An error is never read as "no data"."""

import copy
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import unquote_plus

from ..common.errors import ConfigError, DataError, ResponseError, RestIngestError, SyncExpired, Throttled, TokenLapsed
from ..common.fields import plain_name
from ..common.json_values import encode, is_json_text
from ..common.places import MISSING, Every, json_path, spell_path
from ..common.urls import origin_of
from ..config.deletions import Deleted
from ..config.endpoint import Endpoint
from ..config.formats import Format, Json
from ..config.functions import load_function
from ..config.paginators import PAGINATORS, OnePage
from ..config.rules import ErrorRule
from ..formats.content import Content
from ..formats.read import read_content
from ..http.client import Attempts, Client
from ..http.pacing import GONE_STATUSES
from ..http.request import Request
from ..http.response import Body, Response
from .envelope import ReportedFailure, find_failure, matches
from .page import Page
from .second_list import has_empty_main_list

_ACCEPTED, _NO_CONTENT, _NOT_MODIFIED, _NOT_FOUND = 202, (204, 205), 304, 404
# A body that is larger is no mere message, and is not read a second time to look for one.
_LARGEST_MESSAGE_BYTES = 64 << 10
NAME_LISTS = ("columns", "fields", "headers", "header", "columnnames", "columnheaders")
"""Where APIs list the column names beside rows that are arrays."""
_NAME = re.compile(r"[\W_]*[^\W\d].{0,200}")


@dataclass(frozen=True)
class NoPage:
    """A reply that brought no page, but need not fail the walk."""

    reason: Literal["skip", "empty", "end", "unchanged", "not found"]
    """The action of the `errors` rule that it matched, or else what its status means."""
    error: RestIngestError
    status: int
    sent: int

    @property
    def is_gone(self) -> bool:
        return self.reason in ("not found", "skip") and self.status in GONE_STATUSES


class PageFetcher:
    """Tells data from failure, on any thread. Without `reads_records`, as where a reply is ignored, any body serves."""

    def __init__(
        self,
        client: Client,
        endpoint: Endpoint,
        *,
        is_call: bool = False,
        repeatable: bool = True,
        reads_records: bool = True,
        undecoded: bool = False,
        may_postpone: bool = False,
        resends_by_rule: bool = False,
    ) -> None:
        """With `resends_by_rule`, a `retry` rule is the user's word that the server has not acted on the request."""
        self._may_postpone, self._resends_by_rule = may_postpone, resends_by_rule
        self.client, self.endpoint = client, endpoint
        self._is_call, self._repeatable, self.reads_records = is_call, repeatable, reads_records
        self._record_paths = endpoint.records if reads_records else []
        self._removed_path = endpoint.deleted.records if isinstance(endpoint.deleted, Deleted) else None
        self._parse = load_function("parse", endpoint.parse) if endpoint.parse else None
        self._with_keys = isinstance(endpoint.columns, dict) and "~" in endpoint.columns.values()
        self._rules_read_body = any(rule.path for rule in endpoint.errors)
        self._expiry_rules: Sequence[ErrorRule] = ()
        self._undecoded = undecoded and reads_records and _leaves_records_alone(endpoint)
        paginator = endpoint.paginate or OnePage()
        self._paging_flags = [place for place in (paginator.has_more, paginator.is_last) if place]

    @property
    def may_ask_again(self) -> bool:
        """Whether a request that was answered may be sent once more, which a call that acts must not be."""
        return self._repeatable or not self._is_call

    def expiring_on(self, rules: Sequence[ErrorRule]) -> "PageFetcher":
        """A copy for requests with a Sync's token. These rules come before `errors`, and raise SyncExpired."""
        fetcher = copy.copy(self)
        fetcher._expiry_rules = rules
        return fetcher

    def is_elsewhere(self, request: Request) -> bool:
        """Whether it is a job's download from another origin, whose query may be a signature under any name."""
        return self.endpoint.job is not None and not self.client.is_own(request.url)

    def fetch(self, request: Request, attempts: Attempts) -> Page | NoPage:
        is_elsewhere = self.is_elsewhere(request)
        return self.client.fetch(
            _without_secrets(request) if is_elsewhere else request,
            self._judge,
            credentials=not is_elsewhere,
            repeatable=self._repeatable,
            may_postpone=self._may_postpone,
            attempts=attempts,
        )

    def _judge(self, response: Response) -> Page | NoPage:
        """The client calls this with each reply, and sends again if it raises a transient error."""
        if self._parse is None:
            page, unreadable = self._read(response, self.endpoint.format, self._record_paths)
            verdict = self._screen(page, self._record_paths)
        else:
            # The function may hide a failure, or trip over one, so the reply is judged before it and after it.
            page, unreadable = Page(response, self._message(response)), None
            verdict = self._screen(page, ["$"])
            if _may_hold_rows(response) and not isinstance(verdict, NoPage):
                parsed = parsed_reply(self._parse, response, self.client.settings.max_response_bytes)
                as_json = self.endpoint.format if isinstance(self.endpoint.format, Json) else Json()
                page, unreadable = self._read(parsed, as_json, self._record_paths)
                verdict = verdict or self._screen(page, self._record_paths)
        if isinstance(verdict, NoPage):
            return verdict
        if verdict and verdict.action == "end":
            return replace(page, is_last=True)
        if self.reads_records:
            self._check_rows(page, unreadable)
        return page

    def _screen(self, page: Page, record_paths: list[str]) -> ErrorRule | NoPage | None:
        """Raise if the reply is a failure. A rule that is returned lets the reply be read as data."""
        response = page.response
        if any(matches(rule, page) for rule in self._expiry_rules):
            said = f"the token has expired, as the server answered {response.status}: {self._quote(response)}"
            raise SyncExpired(said, status=response.status)
        if rule := next((rule for rule in self.endpoint.errors if matches(rule, page)), None):
            return self._apply(rule, page)
        if response.status in (_NOT_MODIFIED, _NOT_FOUND):
            reason: Any = "unchanged" if response.status == _NOT_MODIFIED else "not found"
            return NoPage(reason, self.client.refusal(response), response.status, response.sent)
        if not response.ok:
            raise self.client.refusal(response)
        if response.status == _ACCEPTED and not self._is_call:
            raise ResponseError(
                f"the server answered 202, so the rows are not ready: {self._quote(response)}. If that reply holds "
                "them, add the `errors` rule {'status': 202, 'action': 'accept'}",
                transient=True,
                status=response.status,
            )
        if failure := find_failure(page, record_paths, self._paging_flags):
            raise self._explain(failure, response)
        return None

    def _apply(self, rule: ErrorRule, page: Page) -> ErrorRule | NoPage:
        response = page.response
        if rule.action == "accept" or (rule.action == "end" and response.ok and _has_list(page)):
            return rule
        said = (
            f"the server answered {response.status}: {self._quote(response)}. "
            f"That matches the `errors` rule {rule.plain()}"
        )
        if rule.action == "renew":
            raise TokenLapsed(said)
        if rule.action == "retry" and self._resends_by_rule:
            raise Throttled(said, transient=True, status=response.status)
        error = ResponseError(said, transient=rule.action == "retry", status=response.status)
        if rule.action in ("fail", "retry"):
            raise error
        return NoPage(rule.action, error, response.status, response.sent)

    def _explain(self, failure: ReportedFailure, response: Response) -> ResponseError:
        # What it says may stand behind a lot of data, so it is quoted by itself.
        said, status = self._quote(response, failure.said), response.status
        rule = f"add an `errors` rule with the path {failure.place!r}"
        if failure.kind == "sign-in":
            return ResponseError(
                f"the reply says that signing in failed ({failure.place} is {said}), so it lacks the rows that are "
                "not public. Check the connection's credentials, which may have expired",
                status=status,
            )
        if failure.kind == "incomplete":
            message = f"the reply says that it is incomplete: {said}. Ask for less at a time, or to accept that, {rule}"
            return ResponseError(message, transient=True, status=status)
        if failure.kind == "throttle":
            kind = ResponseError if failure.has_data else Throttled
            return kind(f"the server is limiting the rate of requests: {said}", transient=True, status=status)
        return ResponseError(
            f"the reply reports errors, so rows may be missing: {said}. To retry, skip or accept such replies, {rule}",
            status=status,
        )

    def _check_rows(self, page: Page, unreadable: RestIngestError | None) -> None:
        if unreadable:
            raise unreadable
        may_be_missing = self.endpoint.records_optional or page.removed.count
        if page.content.missing and not (may_be_missing or has_empty_main_list(self.endpoint, page)):
            raise ResponseError(self._explain_missing(page))
        try:
            _check_records(page, self.endpoint)
        except ResponseError as error:
            raise self._with_start(error, page.response) from None

    def _read(self, response: Response, format: Format | None, paths: list[str]) -> tuple[Page, RestIngestError | None]:
        """The page, and why its records cannot be read, if they cannot. It may still be explained as a failure."""
        if not (_may_hold_rows(response) or any(rule.action == "accept" for rule in self.endpoint.errors)):
            return Page(response, self._message(response)), None
        if response.status in _NO_CONTENT:
            return Page(response, Content()), None
        try:
            content = read_content(
                response,
                format,
                paths,
                max_bytes=self.client.settings.max_response_bytes,
                with_keys=self._with_keys,
                undecoded=self._undecoded,
            )
        except ResponseError as error:
            return Page(response, self._message(response)), self._with_start(error, response)
        except RestIngestError as error:
            return Page(response, Content()), error
        return Page(response, content, removed=self._removed(content)), None

    def _removed(self, content: Content) -> Content:
        if self._removed_path is None:
            return Content()
        removed = content.select(self._removed_path)
        return Content() if removed.count == 1 and removed.last in ({}, "") else removed  # ways to write "none"

    def _message(self, response: Response) -> Content:
        """The body in whatever format it shows, for the rules and for the failure that it may report."""
        if response.body.size > _LARGEST_MESSAGE_BYTES and not self._rules_read_body:
            return Content()
        try:
            return read_content(response, None, [], max_bytes=self.client.settings.max_response_bytes)
        except RestIngestError:
            return Content()

    def _explain_missing(self, page: Page) -> str:
        path = page.content.missing[0]
        holder: tuple[str, ...] = ()
        node = page.content.document
        for step in json_path(path).holder:
            if not isinstance(node, dict) or not isinstance(node.get(step), dict):
                break
            holder, node = (*holder, step), node[step]
        there = f" {spell_path(holder)} has: {', '.join(list(node)[:30])}." if isinstance(node, dict) and node else ""
        return (
            f"the reply has nothing at the `records` path {path!r}.{there} It starts: {self._quote(page.response)}. "
            "Correct the path, or set records_optional=True if the API leaves it out when there are no rows"
        )

    def _with_start(self, error: ResponseError, response: Response) -> ResponseError:
        error.args = (f"{error}. The reply ({response.status}) starts: {self._quote(response)}",)
        return error

    def _quote(self, response: Response, part: Any = None) -> str:
        return response.quote(self.client.redactor, part)


def _without_secrets(request: Request) -> Request:
    """A job's download from another origin, such as a signed link to a bucket, goes without the endpoint's headers."""
    sent = unquote_plus(request.url)
    if request.content or any(secret in sent for secret in request.secrets):
        raise ConfigError(
            f"the download is at {origin_of(request.url)}, which may get neither a body nor the endpoint's secrets. "
            "Move those to the job's steps. If it is the same API, add it to the connection's allowed_origins"
        )
    return replace(request, headers={})


def _may_hold_rows(response: Response) -> bool:
    return response.ok and response.status not in _NO_CONTENT


def _has_list(page: Page) -> bool:
    """Whether there are records, rather than one object that is the reply itself."""
    content = page.content
    if page.removed.count:
        return True
    return page.count > 0 and not (content.paths == ["$"] and isinstance(content.document, dict))


def _leaves_records_alone(endpoint: Endpoint) -> bool:
    """Whether the records are one plain array, into which no place in the settings leads."""
    path, paginator = json_path(endpoint.records[0]), endpoint.paginate or OnePage()
    if len(endpoint.records) > 1 or path.steps not in (path.holder, (*path.holder, Every.ITEM)):
        return False
    sources = endpoint.columns.values() if isinstance(endpoint.columns, dict) else ()
    if "~" in sources:
        return False
    places = [*paginator.reply_places, *(rule.path for rule in endpoint.errors)]
    places += [source.removeprefix("page:") for source in sources if source.startswith("page:")]
    places += endpoint.window.reply_places if endpoint.window else []
    if isinstance(endpoint.deleted, Deleted):
        places.append(endpoint.deleted.records)
    read = [json_path(place) for place in places if place and not place.startswith(("header:", "last:"))]
    is_ours = type(paginator) in PAGINATORS.choices.values()
    return is_ours and not any(
        other.steps is None or all(a == b for a, b in zip(other.holder, path.holder, strict=False)) for other in read
    )


def parsed_reply(parse: Callable[[Response], Any], response: Response, max_bytes: int) -> Response:
    """The reply with the document that `parse` makes of it as its JSON body."""
    try:
        text = encode(_as_json(parse(response)))
    except Exception as error:  # it is the author's code
        cause = str(error) if isinstance(error, RestIngestError) else f"{type(error).__name__}: {error}"
        raise DataError(f"`parse` failed ({cause})") from None
    return replace(response, body=Body([text], max_bytes))


def _as_json(value: Any) -> Any:
    """Any mapping or iterable serves. NaN becomes text, as it does in a reply, where the encoder would make it null."""
    if isinstance(value, str | int | bytes | None):
        return value
    if isinstance(value, Mapping):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, Iterable):
        return [_as_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(value)]
    return value


def _check_records(page: Page, endpoint: Endpoint) -> None:
    """Refuse what `records` selects when it is more likely a message, a wrapper or a header than rows."""
    content = page.content
    if not isinstance(content.format, Json) or not content.count:
        return
    # `columns` as a dict says how to read each record, so its author has seen what they are.
    sources = list(endpoint.columns.values()) if isinstance(endpoint.columns, dict) else []
    if any(source == "$" or source.startswith("$[") for source in sources):
        return
    for text in endpoint.records:
        path = json_path(text)
        if path.steps in (path.holder, (*path.holder, Every.ITEM)):
            value = page.read(spell_path(path.holder), MISSING)
            _refuse_json_text(value, text)
            _refuse_single_value(value, text, is_root=not path.holder)
            if content.format.header is None and _may_have_header(value) and not _has_names_beside(page, path.holder):
                raise ResponseError(
                    "the rows are arrays, and the first could hold the column names. Set format=Json(header=True) if "
                    "it does, or format=Json(header=False) if it is a row"
                )


def _refuse_json_text(value: Any, path: str) -> None:
    if isinstance(value, dict) and list(value) == ["d"]:  # how ASP.NET wraps every reply
        value = value["d"]
    if isinstance(value, list) and value:
        value = value[0]
    if is_json_text(value):
        raise ResponseError(
            f"{path!r} holds JSON as text. To read the rows in it, give the endpoint a function that returns "
            "them, such as parse=lambda reply: json.loads(reply.json()['d']). To load the text as it is, set "
            "columns={'value': '$'}"
        )


def _refuse_single_value(value: Any, path: str, *, is_root: bool) -> None:
    if value is MISSING or isinstance(value, dict | list | None):
        return
    if is_root and value is not False and not (isinstance(value, str) and " " in value):
        return  # a reply that is just a count or a name
    raise ResponseError(
        f"{path!r} holds a single value where the rows should be, which may be a message. If that value is the row, "
        "set columns={'value': '$'}"
    )


def _has_names_beside(page: Page, holder: tuple[str, ...]) -> bool:
    around = page.read(spell_path(holder[:-1]))
    return isinstance(around, dict) and any(plain_name(key) in NAME_LISTS for key in around)


def _may_have_header(rows: Any) -> bool:
    if not isinstance(rows, list) or len(rows) < 2 or not isinstance(first := rows[0], list):
        return False
    are_names = all(isinstance(cell, str) and _NAME.fullmatch(cell) for cell in first)
    return len(first) > 1 and are_names and len(set(first)) == len(first)
