"""A stdio server's process: it does not outlive ours, and its stderr reaches ours as plain text without keys."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import weakref
from collections.abc import AsyncIterator
from typing import IO, Any, TextIO

import anyio
from anyio.abc import Process
from mcp import StdioServerParameters, stdio_client

from langchain_uimcp._compat.mcp_stdio import process_of, stdin_of
from langchain_uimcp._fork import ForkAware
from langchain_uimcp._reaper import reaper_command
from langchain_uimcp.mcp_client.config import ServerConfig
from langchain_uimcp.mcp_client.secrets import ServerSecrets
from langchain_uimcp.mcp_client.text import STDIO_ENCODING
from langchain_uimcp.schema.prose import printable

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
    settings = {key: config.connection[key] for key in ("command", "args", "env", "cwd")}
    launch = StdioServerParameters(**settings, encoding=STDIO_ENCODING)
    async with _relayed(config.secrets) as stderr:
        transport: Any = stdio_client(launch, stderr)
        async with anyio.create_task_group() as tasks, transport as streams:
            # On Windows the SDK has put the process in a job, which ends with us.
            if os.name == "posix" and (process := process_of(transport)):
                _keep_stdin_from_forks(process)
                tasks.start_soon(_reap, process)
            yield streams


async def _reap(server: Process) -> None:
    """End the server's process group once the server has gone, or we have."""
    with anyio.CancelScope(shield=True), contextlib.suppress(FileNotFoundError):  # an image may have no shell
        command = reaper_command(server.pid)
        quiet = subprocess.DEVNULL
        async with await anyio.open_process(command, stdout=quiet, stderr=quiet, start_new_session=True) as reaper:
            _keep_stdin_from_forks(reaper)
            await server.wait()
            if reaper.stdin:  # a fork made as it started holds the pipe too, so closing it is not enough
                with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                    await reaper.stdin.send(b"\n")


def _keep_stdin_from_forks(process: Process) -> None:
    if pipe := stdin_of(process):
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
