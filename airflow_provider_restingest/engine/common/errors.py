"""The exceptions that the provider raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn, Self

# A message may quote an API's keys and values, which must not steer the terminal that shows it.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class RestIngestError(Exception):
    """Any failure of this provider. `transient` says that the same job may succeed if it is tried again."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(_CONTROL_CHARACTERS.sub(lambda found: f"\\x{ord(found[0]):02x}", message))
        self.transient = transient

    def at(self, where: str) -> Self:
        """Put the endpoint, page or file in front of the message."""
        self.args = (f"{where}: {self.args[0]}",)
        return self


@contextmanager
def errors_at(where: str) -> Iterator[None]:
    """Put `where` in front of the message of any RestIngestError that leaves the block."""
    try:
        yield
    except RestIngestError as error:
        raise error.at(where) from None


def raise_without_cause(error: RestIngestError) -> NoReturn:
    """For use while handling an error that may quote a secret or a row. `from None` would only hide that one."""
    try:
        raise error from None
    finally:
        error.__context__ = None


class ConfigError(RestIngestError, ValueError):
    """The settings or the connection are wrong."""

    # It is a ValueError so that pydantic adds the field's name.


class AuthError(RestIngestError):
    """The credentials were refused, or no token could be had."""


class ResponseError(RestIngestError):
    """The server gave no usable response. `status` is None where there was none at all."""

    def __init__(self, message: str, *, transient: bool = False, status: int | None = None) -> None:
        super().__init__(message, transient=transient)
        self.status = status

    @property
    def asks_to_wait(self) -> bool:
        """Whether the server would answer later, so that this says nothing about what was asked for."""
        return self.status == 429 or isinstance(self, Throttled | Postponed)


class Throttled(ResponseError):
    """The server turned the request away for its rate, without acting on it. It is safe to send again."""


class ResponseTooLarge(ResponseError):
    """The reply is larger than the connection's `max_response_bytes`."""


class SyncExpired(ResponseError):
    """The API no longer knows the changes since a Sync's token, so all has to be read again."""


class Postponed(ResponseError):
    """The work can go on at the epoch time `until`, which is too far off to hold a worker's slot."""

    def __init__(self, message: str, *, until: float, is_throttled: bool, is_new: bool = False) -> None:
        super().__init__(message, transient=True)
        self.until, self.is_throttled = until, is_throttled
        self.is_new = is_new
        """Whether it waits for jobs, and has found none from before an earlier wait."""
        self.progress = ""
        """Stands for how far the work had come."""


class TokenLapsed(AuthError):
    """The reply says, without a 401, that the token is no longer good. The client gets a new one and sends again."""


class PaginationError(RestIngestError):
    """The pages that were read may not hold every row."""


class DataError(RestIngestError):
    """The rows cannot be made into a table without changing them."""


class Overtaken(DataError):
    """The rows are too old to be loaded, as later runs may have found some to be gone. A retry has to ask anew."""


class LoadError(RestIngestError):
    """The destination refused the load, or the load would lose rows."""


def refuse_newer_format(what: str, version: int, known: int) -> None:
    if version > known:
        raise LoadError(
            f"{what} has format version {version}, from a newer release, and this one reads up to {known}. "
            "Upgrade airflow-provider-restingest"
        )
