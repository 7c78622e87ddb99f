"""Starts all servers of a config together, as apps that are not stored."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_uimcp.apps.installed import Installed
from langchain_uimcp.errors import ServerError, UIMCPWarning


def started(servers: list[Installed]) -> list[Installed]:
    """Those that did. Each of the others is named in a warning."""

    def start(server: Any) -> bool:
        try:
            server.backend.start()
        except ServerError as error:
            warnings.warn(str(error), UIMCPWarning, stacklevel=1)
            return False
        return True

    with ThreadPoolExecutor(len(servers) or 1) as pool:
        return [server for server, works in zip(servers, pool.map(start, servers), strict=True) if works]
