"""The names of the tools that a config's servers last listed, kept on disk for a start during an outage."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from langchain_uimcp._files import cache_folder, prune_folder, read_json, write_text
from langchain_uimcp._fork import Lock
from langchain_uimcp.errors import ConfigError

FORMAT_VERSION = 1
_BYTES_ON_DISK = 10_000_000
_lock = Lock()  # servers list on threads of their own, and one write must not undo another


class KnownTools:
    """One file, chosen by the servers' names alone, so that a new key or address keeps it. Every method blocks."""

    def __init__(self, servers: Iterable[str]) -> None:
        self._name = hashlib.sha256(json.dumps(sorted(servers)).encode()).hexdigest()[:32]

    def read(self) -> dict[str, list[str]]:
        """Return each server's tools. A file that is missing, damaged or of another version knows none."""
        try:
            data = read_json(self._file())
        except (ConfigError, RuntimeError):  # the latter where the user has no home folder
            return {}
        match data:
            case {"version": version, "servers": dict(servers)} if version == FORMAT_VERSION:
                lists = {server: tools for server, tools in servers.items() if isinstance(tools, list)}
                return {server: [tool for tool in tools if isinstance(tool, str)] for server, tools in lists.items()}
        return {}

    def update(self, listed: dict[str, list[str]]) -> None:
        """Note these servers' tools, and keep those of the others. A failure to write is ignored."""
        with _lock, contextlib.suppress(OSError, ConfigError, RuntimeError):
            known, file = self.read(), self._file()
            if known | listed == known:
                os.utime(file)  # a file in use is the last to be deleted
                return
            file.parent.mkdir(parents=True, exist_ok=True)
            write_text(file, json.dumps({"version": FORMAT_VERSION, "servers": known | listed}))
            prune_folder(file.parent, _BYTES_ON_DISK)

    def _file(self) -> Path:
        return cache_folder() / "tool-names" / f"{self._name}.json"
