"""Exceptions, split by who has to act."""


class UIMCPError(Exception):
    """Base of every error that this library raises."""


class ConfigError(UIMCPError, ValueError):
    """The caller's options, graph or files need a change."""


class ServerError(UIMCPError):
    """An MCP server, a database or LangSmith could not be reached or stopped answering."""


class RecordError(UIMCPError):
    """A stored record is damaged, or newer than this release."""


class UIMCPWarning(UserWarning):
    """Something failed, and the library went on without it."""


def missing_extra(feature: str, extra: str) -> ConfigError:
    return ConfigError(f"{feature} needs the [{extra}] extra: pip install 'langchain-uimcp[{extra}]'")
