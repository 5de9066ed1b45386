"""The Test button and `airflow connections test`: sign in, request the test path, and say what the reply proves."""

import dataclasses
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowException

from .. import airflow_internals as internals
from ..engine.auth.renewal import TokenAuth
from ..engine.auth.web_pages import gist_of, is_sign_in_page, is_web_page
from ..engine.common.errors import ResponseError, RestIngestError
from ..engine.common.wording import as_sentence
from ..engine.formats.content import Content
from ..engine.formats.read import read_content
from ..engine.http.client import Client
from ..engine.http.pacing import is_transient
from ..engine.http.request import Request
from ..engine.http.response import Response
from ..engine.paging.envelope import find_failure
from ..engine.paging.page import Page
from .labels import with_labels

if TYPE_CHECKING:
    from .rest import RestHook

# A test tries once, whatever the connection's `retries` says.
_RETRY_ADVICE = re.compile(r"\. Gave up after 1 attempt; [^.]*")
_LARGEST_BODY_READ = 1 << 20
_SCHEMES_WITHOUT_A_KEY = ("none", "basic", "digest", "oauth1", "aws_sigv4")
_CHOOSE_A_PATH = "Set `test_path` to a path of the API that needs signing in, such as users/me"


def check_connection(hook: "RestHook") -> tuple[bool, str]:
    """Whether the connection works, and a message for the person who asked. It changes `hook`, so give it a copy."""
    hook.is_for_browser = True  # so that only code which the deployment allows is run
    caller = dataclasses.replace(hook.caller, is_in_browser=internals.serves_test_button())
    try:
        if caller.is_in_browser:
            caller = dataclasses.replace(caller, conn_id=_saved_id(hook.connection))
        hook.caller = caller
        # A turn would stay behind in a Variable under the made-up id. So under a limit, the path is requested once.
        may_ask_twice = not hook.settings.rate_limit
        hook.settings = hook.settings.replace(retries=0, rate_limit=None)
        with hook.client() as client:
            has_passed, message = _Check(client).run(may_ask_twice)
            message = client.redactor.redact_message(message)
    except RestIngestError as error:
        has_passed, message = False, _RETRY_ADVICE.sub("", str(error))
    message = as_sentence(with_labels(message, caller))
    if not internals.serves_test_command():
        return has_passed, message
    from rich.markup import escape

    if has_passed:
        print(message)
    return has_passed, escape(message)


def _saved_id(tested: Any) -> str | None:
    """The id of the one connection in the database of which the Test button made this copy."""
    stored = internals.Connection
    with internals.create_session(scoped=False) as session:
        saved = session.query(stored).filter_by(conn_type=tested.conn_type).all()
    ids = []
    for each in saved:
        # The copy came by way of a URI, which spells the host and the extras in its own way.
        with suppress(ValueError, AirflowException):  # some hosts make no URI
            if _fields(stored(each.conn_id, uri=each.get_uri())) == _fields(tested):
                ids.append(each.conn_id)
    return ids[0] if len(ids) == 1 else None


def _fields(connection: Any) -> list[Any]:
    names = ("host", "port", "schema", "login", "password", "extra_dejson")
    return [getattr(connection, name) or None for name in names]


class _Check:
    """One test. Its messages write a field as `name`, for `with_labels`."""

    def __init__(self, client: Client) -> None:
        self._client, self._settings = client, client.settings
        self._request = Request("GET", client.url(self._settings.test_path))
        self._url = self._request.url.partition("?")[0]

    def run(self, may_ask_twice: bool) -> tuple[bool, str]:
        auth, signs_in = self._client.auth, self._settings.keeps_tokens
        if isinstance(auth, TokenAuth):
            auth.sign_in()
        try:
            response = self._client.fetch(self._request, lambda response: response)
        except ResponseError as error:
            if signs_in:
                error.at("signing in worked, but the test request did not")
            raise
        if refusal := self._refusal(response):
            return False, f"{refusal}. {self._advice_on_credentials()}"
        if problem := self._problem(response):
            return False, f"signing in worked, but {problem}" if signs_in else problem
        answered = f"the server answered {response.status}"
        has_credentials = self._settings.scheme != "none" or self._secret_fields()
        if may_ask_twice and has_credentials and not signs_in and self._is_public():
            return True, f"{answered}, but does so without credentials too, so they were not checked. {_CHOOSE_A_PATH}"
        return True, answered

    def _refusal(self, response: Response) -> str | None:
        """How the reply turns the credentials away, if it does."""
        if response.status == 401:
            return f"the API refused the credentials: {self._answer(response)}"
        target = response.url.partition("?")[0]
        was_redirected = target.rstrip("/") != self._url.rstrip("/")
        if is_sign_in_page(target) and not is_sign_in_page(self._url):
            return f"the API did not take the credentials: {self._url} redirects to the sign-in page {target}"
        if was_redirected and response.ok and is_web_page(response) and self._settings.test_path:
            return f"{self._url} redirects to the web page {target}, as an API does when it wants a sign-in"
        return None

    def _advice_on_credentials(self) -> str:
        settings, auth = self._settings, self._client.auth
        if settings.needs_a_person and isinstance(auth, TokenAuth):
            return f"Check `scope` and `host`, or get a new token. {auth.vault.how_to_authorize()}"
        if settings.keeps_tokens:
            return "Signing in worked, so check that the token is meant for this `host`, and `key_name`"
        if settings.scheme == "none":
            if fields := self._secret_fields():
                return f"Check {' and '.join(fields)}"
            return "The connection has no credentials. Choose an `auth_type`, and fill in its fields"
        if settings.scheme in ("bearer", "api_key"):
            return "Check `password`, `key_name` and `key_in`"
        advice = "Check `login` and `password`" if settings.scheme in ("basic", "digest") else "Check the credentials"
        if settings.scheme in _SCHEMES_WITHOUT_A_KEY and (settings.key_name or settings.key_in):
            return f"{advice}. `auth_type` {settings.scheme!r} does not use `key_name` or `key_in`"
        return advice

    def _secret_fields(self) -> list[str]:
        """Those that are set of the fields which hold credentials without an `auth_type`."""
        return [f"`{name}`" for name in ("secret_headers", "secret_params") if getattr(self._settings, name)]

    def _problem(self, response: Response) -> str | None:
        """Why the reply is not an API's success, and what to do."""
        answer = self._answer(response)
        check_path = "Check `test_path` and `host`" if self._settings.test_path else _CHOOSE_A_PATH
        if is_transient(response):
            return f"{answer}. The API is busy or down, so try again later"
        if response.status == 403 and self._settings.test_path:
            return f"{answer}. Check the credentials and what they may read, or choose another `test_path`"
        if not response.ok:
            return f"{answer}. {check_path}"
        if is_web_page(response):
            return f"{answer}. That is no reply of an API, and may be a sign-in form. {check_path}"
        failure = find_failure(Page(response, self._content(response)), [])
        if failure and failure.kind != "incomplete":
            said = response.quote(self._client.redactor, failure.said)
            return f"{self._url} answered {response.status} with a failure in its reply: {said}"
        return None

    def _answer(self, response: Response) -> str:
        return f"{self._url} answered {response.status}: {gist_of(response, self._client.redactor)}"

    def _content(self, response: Response) -> Content:
        """The body as a load reads it. One that is large, or is in no format that we read, reports no failure."""
        if response.body.size > _LARGEST_BODY_READ:
            return Content()
        try:
            return read_content(response, None, [], max_bytes=_LARGEST_BODY_READ)
        except RestIngestError:
            return Content()

    def _is_public(self) -> bool:
        """Whether the test would pass as well with no credentials."""
        request = self._request.with_headers(self._settings.headers)
        try:
            response = self._client.fetch(request, lambda response: response, credentials=False)
        except RestIngestError:
            return False
        return not (self._refusal(response) or self._problem(response))
