"""A stdio server's process: it does not outlive ours, and its stderr reaches ours as plain text without keys.

The SDK's transport hides its process, whose id and stdin we need, so we start it ourselves. Windows is the exception:
there the SDK puts the process in a job, which ends with us.
"""

import asyncio
import codecs
import contextlib
import functools
import json
import logging
import math
import os
import re
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import AsyncIterator
from typing import IO, Any, TextIO, cast

import anyio
from anyio.abc import ObjectSendStream
from mcp import StdioServerParameters, stdio_client
from mcp.client.stdio import get_default_environment

from langchain_uimcp._fork import ForkAware
from langchain_uimcp._reaper import reaper_command
from langchain_uimcp.mcp_client import sdk
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.protocol import RepairingDecoder
from langchain_uimcp.mcp_client.secrets import ServerSecrets
from langchain_uimcp.schema.prose import printable, shorten

logger = logging.getLogger(__name__)

_IS_WINDOWS = sys.platform == "win32"
_EXIT_SECONDS = 2
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LINE_CHARS = 1 << 16


class _ParentPipes(ForkAware):
    """Pipes that a forked child must not hold open, since their readers wait for them to end."""

    def __init__(self) -> None:
        self._pipes: weakref.WeakSet[IO[Any]] = weakref.WeakSet()
        super().__init__()

    def add(self, pipe: IO[Any]) -> None:
        self._pipes.add(pipe)

    def after_fork(self) -> None:
        for pipe in [pipe for pipe in self._pipes if not pipe.closed]:
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, pipe.fileno(), inheritable=False)  # the number stays taken, as its object expects
            os.close(null)
        self._pipes = weakref.WeakSet()


_parent_pipes = _ParentPipes()  # this module is imported with the SDK, when servers are first needed


@contextlib.asynccontextmanager
async def stdio_streams(config: ServerConfig) -> AsyncIterator[Any]:
    """Start the server, and yield the streams of messages from it and to it."""
    start = _started_by_sdk if _IS_WINDOWS else _started_by_us
    async with _relayed(config.secrets) as stderr, start(config, stderr) as streams:
        yield streams


def _started_by_sdk(config: ServerConfig, stderr: TextIO) -> Any:
    settings = {key: config.connection[key] for key in ("command", "args", "env", "cwd")}
    return stdio_client(StdioServerParameters(**settings, encoding=_repairing_encoding()), stderr)


@functools.cache
def _repairing_encoding() -> str:
    """Register our decoder as an encoding, which is the only say that the SDK's transport gives in how it reads."""
    name, utf8 = "uimcp_json_lines", codecs.lookup("utf-8")
    codec = codecs.CodecInfo(utf8.encode, utf8.decode, incrementaldecoder=RepairingDecoder, name=name)
    codecs.register({name: codec}.get)
    return name


@contextlib.asynccontextmanager
async def _started_by_us(config: ServerConfig, stderr: TextIO) -> AsyncIterator[Any]:
    server = _ServerProcess(config)
    async with anyio.create_task_group() as tasks:
        with anyio.CancelScope(shield=True):
            await server.start(stderr)
        tasks.start_soon(_reap, server)
        try:
            yield server.messages, server
        finally:
            with anyio.CancelScope(shield=True):
                await server.stop()


class _ServerProcess(asyncio.SubprocessProtocol, ObjectSendStream[Any]):
    """A server in a process group of its own. It is sent messages, and puts those that it writes in `messages`."""

    def __init__(self, config: ServerConfig) -> None:
        self.exited = asyncio.Event()
        self._config, self._decoder = config, RepairingDecoder()
        self._unfinished_line = ""

    async def start(self, stderr: TextIO) -> None:
        launch = self._config.connection
        self._process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            launch["command"],
            *launch["args"],
            env=get_default_environment() | (launch["env"] or {}),
            cwd=launch["cwd"],
            stderr=stderr,
            start_new_session=True,
        )
        self.group = self._process.get_pid()
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        _keep_from_forks(self._stdin)

    async def stop(self) -> None:
        """End the server as the protocol asks: by closing its stdin, then with SIGTERM, then with SIGKILL."""
        self._stdin.close()
        await self._wait_briefly()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self.exited.is_set():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.group, number)
                await self._wait_briefly()
        self.exited.set()  # nothing may wait for a process that cannot be killed
        self.messages.close()
        with contextlib.suppress(PermissionError):
            self._process.close()

    async def send(self, item: Any) -> None:
        if self._stdin.is_closing():
            raise anyio.BrokenResourceError
        self._stdin.write(f"{sdk.to_json(item)}\n".encode())

    async def aclose(self) -> None:
        self._stdin.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._received, self.messages = anyio.create_memory_object_stream[Any](math.inf)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._decoder.decode(data)).split("\n")
        for line in filter(str.strip, lines):
            self._receive(line)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        is_stdout, has_lost_a_message = fd == 1, exc is not None
        if is_stdout or has_lost_a_message:  # no answer will come, though the server may live on
            self._received.close()

    def process_exited(self) -> None:
        self.exited.set()

    def _receive(self, line: str) -> None:
        try:
            self._received.send_nowait(sdk.wrap(json.loads(line)))
        except (ValueError, RecursionError):
            shown = shorten(printable(self._config.secrets.mask_keys(line)), 200)
            logger.warning("Server %r wrote a line that is no MCP message: %s", self._config.name, shown)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):  # the connection has ended
            pass

    async def _wait_briefly(self) -> None:
        with anyio.move_on_after(_EXIT_SECONDS):
            await self.exited.wait()


async def _reap(server: _ServerProcess) -> None:
    """End the server's process group once the server has gone, or we have."""
    with anyio.CancelScope(shield=True), contextlib.suppress(FileNotFoundError):  # an image may have no shell
        command, quiet = reaper_command(server.group), subprocess.DEVNULL
        reaper = await asyncio.create_subprocess_exec(
            *command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        _keep_from_forks(cast(asyncio.StreamWriter, reaper.stdin).transport)
        await server.exited.wait()
        await reaper.communicate(b"\n")  # a fork made as it started holds the pipe too, so closing it is not enough


def _keep_from_forks(stdin: asyncio.BaseTransport) -> None:
    if pipe := stdin.get_extra_info("pipe"):  # uvloop gives none
        _parent_pipes.add(pipe)


@contextlib.asynccontextmanager
async def _relayed(secrets: ServerSecrets) -> AsyncIterator[TextIO]:
    source, sink = os.pipe()
    relay = threading.Thread(target=_relay, args=(source, secrets), name="uimcp-stderr", daemon=True)
    relay.start()
    try:
        with os.fdopen(sink, "w") as stream:
            _parent_pipes.add(stream)
            yield stream
    finally:
        with anyio.move_on_after(0.1, shield=True):  # its last lines say why it stopped
            while relay.is_alive():
                await anyio.sleep(0.005)


def _relay(source: int, secrets: ServerSecrets) -> None:
    with os.fdopen(source, encoding="utf-8", errors="replace") as lines:
        while line := lines.readline(_LINE_CHARS):
            with contextlib.suppress(OSError, ValueError, AttributeError):  # with no stderr, it must still be drained
                sys.stderr.write(printable(secrets.mask_keys(_COLOUR.sub("", line))))
