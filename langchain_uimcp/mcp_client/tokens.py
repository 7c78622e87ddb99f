"""The tokens that `uimcp login` got, in one private file for each server URL, and the requests that get them.

Everything here blocks.
"""

import codecs
import contextlib
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, quote

import httpx
from platformdirs import user_data_path
from pydantic import BaseModel, Field, ValidationError

from langchain_uimcp._fork import delay_fork
from langchain_uimcp.errors import RecordError

_REQUEST_SECONDS = 20
_USABLE_LIFETIME = 0.9  # a refresh has the rest to succeed in
_DEAD_GRANT_CODES = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")  # the RFC's, GitHub's and Slack's
_ERROR_CODE = re.compile(r"[A-Za-z_]{1,60}")


class OAuthError(Exception):
    """An authorization server failed a request. The message omits its description, which may quote a token."""

    def __init__(self, message: str, code: str = "", description: str = "") -> None:
        super().__init__(message)
        self.code, self.description = code, description

    @property
    def refuses_resource(self) -> bool:
        if self.code == "invalid_request":
            return "resource" in self.description.lower()
        return self.code == "invalid_target"

    def with_description(self) -> str:
        return f"{self}: {self.description[:300]}".removesuffix(": ")


class OAuthClient(BaseModel):
    """A client that an authorization server knows."""

    client_id: str
    client_secret: str | None = Field(default=None, repr=False)
    client_auth_method: str | None = None


class Grant(BaseModel):
    """A token endpoint's answer."""

    access_token: str = Field(repr=False, pattern=r"^[!-~]+$")
    refresh_token: str | None = Field(default=None, repr=False)
    expires_in: float | None = None


class SignIn(OAuthClient, Grant):
    """A grant, with all that refreshing it takes. This is the stored format."""

    version: Literal[1] = 1
    url: str = Field(repr=False)
    issued_at: float
    token_endpoint: str
    resource: str | None = Field(default=None, repr=False)
    issuer: str | None = None
    """The authorization server that the client and the tokens belong to."""
    scopes: tuple[str, ...] = ()
    """The scopes that were asked for."""
    step_up_scopes: tuple[str, ...] = ()
    """The scopes that the server has refused calls for, which each later sign-in asks for too."""

    @property
    def is_expiring(self) -> bool:
        return self._has_lived(_USABLE_LIFETIME)

    @property
    def is_expired(self) -> bool:
        return self._has_lived(1)

    def _has_lived(self, share: float) -> bool:
        if not self.expires_in:  # some servers give 0 for a token that never expires
            return False
        return time.time() >= self.issued_at + share * self.expires_in


class TokenFile:
    """The sign-in for one URL. No server name leads to it, so a config cannot send its token elsewhere."""

    def __init__(self, url: str) -> None:
        self._url = url
        folder = os.environ.get("UIMCP_LOGIN_DIR") or user_data_path("langchain-uimcp") / "logins"
        self.path = Path(folder, f"{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:32]}.json")

    def read(self) -> SignIn | None:
        try:
            sign_in = SignIn.model_validate_json(self.path.read_bytes().removeprefix(codecs.BOM_UTF8))
        except (FileNotFoundError, NotADirectoryError, PermissionError):  # a service may have no home of its own
            return None
        except (OSError, ValidationError):
            raise RecordError(
                f"the sign-in in {self.path} is damaged or newer than this release; upgrade, or run `uimcp login` again"
            ) from None
        return sign_in if sign_in.url == self._url else None

    def save(self, sign_in: SignIn) -> None:
        with self._locked():
            self._write(sign_in)

    def delete(self) -> bool:
        """Forget the sign-in, and return whether there was one."""
        if not self.path.exists():
            return False
        with self._locked():
            self.path.unlink(missing_ok=True)
        return True

    def refresh(self, stale: SignIn) -> SignIn | None:
        """Return the sign-in that follows `stale`, which another thread or process may have got already."""
        with self._locked():
            current = self.read()
            if current and current.refresh_token and current.issued_at == stale.issued_at:
                self._write(current := _refreshed(current, current.refresh_token))
            return current

    def add_step_up_scopes(self, scopes: Sequence[str]) -> None:
        with self._locked():
            if current := self.read():
                wanted = tuple(dict.fromkeys([*current.step_up_scopes, *scopes]))
                self._write(current.model_copy(update={"step_up_scopes": wanted}))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with delay_fork():
                from filelock import FileLock

                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with FileLock(self.path.with_suffix(".lock"), timeout=2 * _REQUEST_SECONDS, mode=0o600):
                    yield
        except OSError as error:
            why = error.strerror or "another process holds it"
            raise RecordError(f"cannot write {self.path}: {why}; check the folder, or set UIMCP_LOGIN_DIR") from None

    def _write(self, sign_in: SignIn) -> None:
        descriptor, draft = tempfile.mkstemp(dir=self.path.parent)  # only its owner can read it, from the start
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                print(json.dumps(sign_in.model_dump(), indent=2), file=file, flush=True)
                os.fsync(descriptor)
            Path(draft).replace(self.path)
        finally:
            Path(draft).unlink(missing_ok=True)


def _refreshed(old: SignIn, refresh_token: str) -> SignIn:
    """Spend the refresh token (RFC 6749, section 6). It is dropped only if the server says that it is dead."""
    issued_at = time.time()
    try:
        grant = _refresh_grant(old, refresh_token)
    except OAuthError as error:
        if error.code not in _DEAD_GRANT_CODES:
            raise
        return old.model_copy(update={"refresh_token": None})
    kept = {"issued_at": issued_at, "refresh_token": grant.refresh_token or refresh_token}
    return old.model_copy(update=grant.model_dump() | kept)


def _refresh_grant(old: SignIn, refresh_token: str) -> Grant:
    form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
    if old.resource:
        try:
            return request_grant(old.token_endpoint, old, form | {"resource": old.resource})
        except OAuthError as error:
            # Entra may refuse `resource` here. Without it, the token is for what was first granted (RFC 8707).
            if not error.refuses_resource:
                raise
    return request_grant(old.token_endpoint, old, form)


def request_grant(endpoint: str, client: OAuthClient, form: dict[str, str]) -> Grant:
    """Ask a token endpoint for a grant, or raise `OAuthError`."""
    form, basic = form | {"client_id": client.client_id}, None
    if client.client_secret and client.client_auth_method == "client_secret_basic":
        basic = (quote(client.client_id, safe=""), quote(client.client_secret, safe=""))
    elif client.client_secret and client.client_auth_method == "client_secret_post":
        form["client_secret"] = client.client_secret
    headers = {"Accept": "application/json"}
    try:
        response = httpx.post(endpoint, data=form, auth=basic, headers=headers, timeout=_REQUEST_SECONDS)
        return Grant.model_validate(reply_fields(response))
    except httpx.HTTPError as error:
        raise OAuthError(type(error).__name__) from None
    except ValidationError:
        raise OAuthError("the answer holds no valid token") from None


def reply_fields(response: httpx.Response) -> dict[str, Any]:
    """Return the fields of an endpoint's reply, or raise its error. GitHub sends forms, and errors with status 200."""
    try:
        fields = response.json()
    except ValueError:
        fields = dict(parse_qsl(response.text.strip()))
    if not isinstance(fields, dict):
        fields = {}
    if response.is_success and not fields.get("error"):
        return fields
    status, code = f"HTTP {response.status_code}", fields.get("error")
    if isinstance(code, str) and _ERROR_CODE.fullmatch(code):
        raise OAuthError(f"{code}, {status}", code, str(fields.get("error_description") or ""))
    raise OAuthError(status)
