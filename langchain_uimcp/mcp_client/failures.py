"""Tells the model, the app and the developer why a server cannot be used, and what to do, without its secrets."""

import shlex
from dataclasses import dataclass

from langchain_uimcp._compat.graph import runtime
from langchain_uimcp.errors import SignInError
from langchain_uimcp.mcp_client.auth import why_no_login
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.protocol import HTTPFailure
from langchain_uimcp.schema.prose import printable, shorten


def reason_for(error: BaseException, config: ServerConfig, connect_timeout: float) -> str:
    if isinstance(error, SignInError):
        return str(error).removesuffix(".")
    if refuses_token(error):
        login = shlex.join(["uimcp", "login", config.source or "SOURCE", config.name])
        advice = f"run `{login}`, or fix its headers"
        if why_no_login(config):
            advice = "sign in to it again, or fix its credentials"
        return f"its token was refused or is missing (HTTP {http_status(error)}); {advice}"
    if isinstance(error, TimeoutError):
        setting = "the timeout in its config" if config.connect_timeout else "connect_timeout"
        reason = f"no answer within {connect_timeout:g} s; raise {setting} if it is just slow"
    elif isinstance(error, FileNotFoundError):
        reason = f"{error.filename!r} was not found; install it or give its full path"
    elif status := http_status(error):
        reason = f"HTTP {status}; check its url and headers"
    else:
        reason = f"{str(error) or type(error).__name__}; check that it runs by itself"
    return shorten(printable(config.secrets.mask_all(reason)), 400)


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def http_status(error: BaseException) -> int | None:
    if isinstance(error, HTTPFailure):
        return error.status
    return getattr(getattr(error, "response", None), "status_code", None)


def refuses_token(error: BaseException) -> bool:
    return isinstance(error, SignInError) or http_status(error) in (401, 403)


@dataclass(frozen=True)
class Outage:
    server: str
    message: str
    """A sentence that names the server and says what to do. It holds no secret."""
    needs_sign_in: bool = False

    def stream(self) -> None:
        """Tell the app that runs the graph, if there is one, through `stream_mode="custom"`."""
        if running := runtime():
            about = {"server": self.server, "needs_sign_in": self.needs_sign_in, "message": self.message}
            running.stream_writer({"type": "mcp_unavailable", **about})
