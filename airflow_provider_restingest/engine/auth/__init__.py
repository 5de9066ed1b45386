"""Authentication. `open_client` builds a client that signs in, and `consent` holds the flows that need a person."""

from collections.abc import Callable

from ..config.connection import ConnectionSettings
from ..http.client import Auth, Client
from ..http.pacing import Booking
from ..http.redaction import Redactor
from .caller import Caller
from .renewal import Grant, TokenAuth
from .secrets import secrets_of
from .static import StaticAuth
from .store import TokenStore, Vault

__all__ = ["Caller", "SignIn", "TokenStore", "open_client"]

SignIn = Callable[[Client], Auth]


def open_client(
    settings: ConnectionSettings,
    *,
    tokens: TokenStore | None,
    mask: Callable[[str], None],
    caller: Caller | None = None,
    book: Booking | None = None,
    sign_in: SignIn | None = None,
    redactor: Redactor | None = None,
) -> Client:
    """A client that signs in as the connection says. Without `tokens`, tokens last as long as the process.

    `sign_in` is for the schemes that need more of Airflow than the connection's settings.
    """
    redactor = redactor or Redactor(mask)
    for secret in secrets_of(settings):
        redactor.add(secret)
    redactor.add_base_url(settings.host)
    client = Client(settings, redactor, book)
    client.auth = sign_in(client) if sign_in else _auth(client, tokens, caller or Caller())
    return client


def _auth(client: Client, tokens: TokenStore | None, caller: Caller) -> Auth:
    # Each scheme is imported when it is used, as authlib and cryptography are slow to load.
    settings = client.settings
    if settings.keeps_tokens:
        vault = Vault(settings, tokens, client.redactor, caller)
        grant: Grant
        if settings.scheme == "oauth2":
            from .oauth2 import OAuth2

            grant = OAuth2(client, vault)
        elif settings.scheme == "oauth1":
            from .oauth1 import OAuth1Grant

            grant = OAuth1Grant(client)
        else:
            from .login import Login

            grant = Login(client)
        return TokenAuth(grant, vault)
    if settings.scheme == "oauth1":
        from .oauth1 import OAuth1

        return OAuth1(settings)
    if settings.scheme == "jwt":
        from .self_signed import SelfSigned

        # Signing another costs less than storing one.
        return TokenAuth(SelfSigned(client), Vault(settings, None, client.redactor, caller))
    if settings.scheme == "digest":
        from .digest import Digest

        return Digest(settings)
    assert settings.scheme not in ("custom", "aws_sigv4"), "needs sign_in"
    return Auth() if settings.scheme == "none" else StaticAuth(settings)
