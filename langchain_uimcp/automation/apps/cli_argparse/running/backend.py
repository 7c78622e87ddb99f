"""Runs a command in a process group of its own, with no shell, no input, and limits on time and output."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

from langchain_uimcp._reaper import reaped_if_we_die
from langchain_uimcp.automation.apps.cli_argparse.running.command_line import secrets_in, words_for
from langchain_uimcp.automation.apps.cli_argparse.running.launch import HOW_TO_SET, default_command, given_command
from langchain_uimcp.automation.apps.cli_argparse.running.output import Capture
from langchain_uimcp.automation.apps.model import App, Element, Outcome
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

_TIMEOUT = 60.0
_DRAIN_SECONDS = 1.0
_ENVIRONMENT = {"NO_COLOR": "1", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}

_Process = subprocess.Popen[bytes]


class CommandBackend:
    def __init__(self, app: App) -> None:
        scanned = dict.fromkeys(("script", "entry", "import_from", "file"), str)
        app.check_settings(command=(list, str), cwd=(str, os.PathLike), env=dict, timeout=(int, float), **scanned)
        self._app = app
        self._command = given_command(app.settings["command"]) if "command" in app.settings else None
        self._timeout = app.settings.get("timeout", _TIMEOUT)
        if isinstance(self._timeout, bool) or not 0 < self._timeout < float("inf"):
            raise ConfigError("The setting 'timeout' must be a number of seconds above 0.")
        self._env = app.settings.get("env", {})
        if not all(isinstance(part, str) for pair in self._env.items() for part in pair):
            raise ConfigError("The setting 'env' must map names to strings. Put numbers in quotes.")
        self._lock = threading.Lock()
        self._running: set[_Process] = set()
        weakref.finalize(self, _kill_all, self._running)

    def run(self, element: Element, arguments: Json, session: str) -> Outcome:
        process = self._start(words_for(element.locator, arguments))
        captures = Capture(), Capture()
        readers = [
            threading.Thread(target=capture.drain, args=(stream,), daemon=True)
            for capture, stream in zip(captures, (process.stdout, process.stderr), strict=True)
        ]
        failure = ""
        try:
            for reader in readers:
                reader.start()
            with reaped_if_we_die(process.pid):
                code = process.wait(self._timeout)
            if code:
                failure = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        except subprocess.TimeoutExpired:
            failure = f"was stopped after {self._timeout:g} s. If it needs longer, raise the app's 'timeout' setting"
        finally:
            if process.returncode != 0:  # a command that succeeds may have been run to start a service
                _kill(process)
            with self._lock:
                self._running.discard(process)
        deadline = time.monotonic() + _DRAIN_SECONDS  # a background child may hold the pipes open
        for reader in readers:
            reader.join(max(deadline - time.monotonic(), 0))
        stdout, stderr = (capture.text(secrets_in(element.locator, arguments)) for capture in captures)
        text = "\n".join(part.rstrip("\n") for part in (stdout, stderr) if part.strip())
        if failure:
            name = f"{self._app.name} {element.command or ''}".strip()
            raise ActionError(f"{name} {failure}.\n{text}".rstrip(), started=True)
        return Outcome(text, {"stdout": stdout, "stderr": stderr, "exit_code": 0})

    def close(self) -> None:
        with self._lock:
            _kill_all(self._running)

    def _start(self, words: list[str]) -> _Process:
        env = {**os.environ, **_ENVIRONMENT, **self._env}
        cwd = Path(self._app.settings.get("cwd", "")).expanduser()
        if not os.path.isdir(cwd):  # noqa: PTH112
            raise ActionError(f"The setting 'cwd' is {cwd}, which is not a folder.")
        command = self._command or default_command(self._app, env.get("PATH"))
        with self._lock:
            try:
                process = subprocess.Popen(
                    [*command, *words],
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except (FileNotFoundError, PermissionError) as error:
                raise ActionError(f"Cannot start {command[0]}: {error.strerror}. {HOW_TO_SET}") from None
            except (OSError, ValueError) as error:
                reason = error.strerror if isinstance(error, OSError) else "a word or a variable cannot be encoded"
                raise ActionError(f"Cannot start {command[0]}: {reason}.") from None
            self._running.add(process)
        return process


def _kill_all(processes: set[_Process]) -> None:
    for process in list(processes):
        _kill(process)


def _kill(process: _Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
