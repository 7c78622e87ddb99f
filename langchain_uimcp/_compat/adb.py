"""An adbutils client that starts no adb server, and keeps to one timeout."""

from typing import Any

from adbutils import AdbClient, AdbConnection, AdbError

__all__ = ["AdbError", "Client"]


class _Connection(AdbConnection):  # type: ignore[misc]
    def _safe_connect(self) -> Any:
        """Only connect. On a refusal, adbutils would run `adb start-server`, whichever host and port were asked for."""
        return self._create_socket()


class Client(AdbClient):  # type: ignore[misc]
    def __init__(self, host: str | None, port: int | None, timeout: float) -> None:
        super().__init__(host, port)
        self._timeout = timeout

    def make_connection(self, timeout: float | None = None) -> Any:
        connection = _Connection(self.host, self.port)
        connection.conn.settimeout(self._timeout)
        return connection
