"""The `allow=` option: which tools exist for the caller of this run."""

import warnings
from collections.abc import Awaitable, Callable, Iterable

from langchain_core.runnables import RunnableConfig

from langchain_uimcp._background import wait_if_async
from langchain_uimcp.access.patterns import Patterns
from langchain_uimcp.access.view import NO_TOOLS
from langchain_uimcp.errors import ConfigError, UIMCPWarning

Names = str | Iterable[str]
Allow = Names | Callable[[RunnableConfig], Names | Awaitable[Names]] | None


class AllowList:
    def __init__(self, allow: Allow) -> None:
        if not (allow is None or callable(allow) or isinstance(allow, Iterable)):
            raise ConfigError(f"allow must be names, ids or globs, or a function that gives them, not {allow!r}.")
        self.is_set = allow is not None
        self._function = allow if callable(allow) else None
        self.fixed = None if allow is None or callable(allow) else Patterns(allow)

    def for_run(self, config: RunnableConfig) -> Patterns | None:
        """Return the caller's patterns, or `None` if everything is allowed. This may block."""
        if self._function is None:
            return self.fixed
        try:
            return Patterns(wait_if_async(self._function(config)))
        except Exception as error:  # whatever the user's lookup raises, the caller gets no tools
            warnings.warn(f"allow failed, so no tool is allowed on this call: {error!r}", UIMCPWarning, stacklevel=1)
            return NO_TOOLS
