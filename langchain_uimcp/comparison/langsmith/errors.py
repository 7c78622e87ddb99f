"""Turns the failures of LangSmith's client into our own errors."""

import contextlib
from collections.abc import Iterator

import langsmith
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from langchain_uimcp.errors import ConfigError, ServerError
from langchain_uimcp.schema.prose import shorten


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    """Raise our own error for any of LangSmith's, with what was being done and what to check."""
    try:
        yield
    except LangSmithNotFoundError as error:
        raise ConfigError(f"LangSmith, {doing}: {error}. Check the name and the workspace.") from None
    except (LangSmithError, langsmith.APIError) as error:
        reason = shorten(str(error).partition("\n")[0], 300)
        raise ServerError(f"LangSmith, {doing}: {reason}. Check LANGSMITH_API_KEY and LANGSMITH_ENDPOINT.") from None
