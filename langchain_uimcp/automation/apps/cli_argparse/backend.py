"""Starts a program and runs a command of it: in its own process group, with no shell or input, and within limits."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path

from langchain_uimcp._reaper import reaped_if_we_die
from langchain_uimcp._secrets import Secrets
from langchain_uimcp.automation.apps.cli_argparse.command_line import secrets_in, words_for
from langchain_uimcp.automation.apps.cli_argparse.python_project import INSTALL_FOLDERS, checkout_of, import_folder
from langchain_uimcp.automation.apps.model import App, Element, Outcome
from langchain_uimcp.errors import ActionError, ConfigError
from langchain_uimcp.schema.walk import Json

_TIMEOUT = 60.0
_DRAIN_SECONDS = 1.0
_ENVIRONMENT = {"NO_COLOR": "1", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}

_Process = subprocess.Popen[bytes]
_HOW_TO_SET = "Say how to start it: register_app(..., command=...) or `uimcp apps add ... --set command=...`."

_SCRIPT_BYTES = 1 << 20
# Like `python -m` or a console script, but a file in the working folder cannot stand in for the app's modules.
_START = """import sys
sys.path[0], entry = sys.argv.pop(1), sys.argv.pop(1)
import importlib, operator, runpy
module, _, function = entry.partition(":")
if function:
    sys.argv[0] = module.split(".")[0]
    sys.exit(operator.attrgetter(function)(importlib.import_module(module))())
runpy.run_module(module, run_name="__main__", alter_sys=True)
"""
KEPT_BYTES = 16_000
"""How much is kept of each stream's start, and of its end."""

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[\]P^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class CommandBackend:
    """Runs one program's commands. Closing it ends those that are still running."""

    def __init__(self, app: App) -> None:
        scanned = dict.fromkeys(("script", "entry", "import_from", "file"), str)
        app.check_settings(command=(list, str), cwd=(str, os.PathLike), env=dict, timeout=(int, float), **scanned)
        self._app = app
        self._command = _given_command(app.settings["command"]) if "command" in app.settings else None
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
        captures = _Capture(), _Capture()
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
            if code > 0:
                failure = f"exited with code {code}"
            elif code < 0:
                failure = f"was ended by signal {-code}"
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
        command = self._command or _default_command(self._app, env.get("PATH"))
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
                raise ActionError(f"Cannot start {command[0]}: {error.strerror}. {_HOW_TO_SET}") from None
            except OSError as error:
                raise ActionError(f"Cannot start {command[0]}: {error.strerror}.") from None
            except ValueError:
                raise ActionError(f"Cannot start {command[0]}: a word or a variable cannot be encoded.") from None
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


def _given_command(command: str | list[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise ConfigError(f"The setting 'command' cannot be split into words: {error}. Give a list.") from None
    if not words or not all(isinstance(word, str) for word in words):
        raise ConfigError("The setting 'command' must name a program, as text or as a list of strings.")
    return [os.path.expanduser(words[0]), *words[1:]]  # noqa: PTH111


def _default_command(app: App, search_path: str | None) -> list[str]:
    """Return the words that start an app with no `command` setting: its console script, or else Python."""
    root = Path(app.root).absolute()
    folder = root if root.is_dir() else root.parent
    programs = _programs_folder(folder)
    script, entry, file = (app.settings.get(name, "") for name in ("script", "entry", "file"))
    for search_in in (programs, search_path):
        if not script or not search_in:
            continue
        found = shutil.which(script, path=search_in)
        if found and _starts(Path(found), entry):
            return [str(Path(found).absolute())]
    python = sys.executable
    if programs:
        python = shutil.which("python3", path=programs) or shutil.which("python", path=programs) or python
    if entry:
        return [python, "-c", _START, os.path.normpath(folder / app.settings.get("import_from", "")), entry]
    if file:
        return [python, str(folder / file)]
    raise ActionError(f"Nothing in the source of {app.name!r} starts it. {_HOW_TO_SET}")


def _starts(script: Path, entry: str) -> bool:
    """Return whether a script starts this entry point, since an unrelated program can have the same name."""
    try:
        with script.open("rb") as file:
            return f"from {entry.partition(':')[0]}".encode() in file.read(_SCRIPT_BYTES)
    except OSError:
        return False


def _programs_folder(folder: Path) -> Path | None:
    """Return the scripts folder of the environment that holds the app, or of the one in its checkout."""
    installed = next((each for each in (folder, *folder.parents) if each.name in INSTALL_FOLDERS), None)
    if installed:
        homes = list(installed.parents)[1:3]
    else:
        nearby = (checkout_of(import_folder(folder)) / name for name in (".venv", "venv"))
        homes = [home for home in nearby if (home / "pyvenv.cfg").is_file()]
    return next((home / name for home in homes for name in ("bin", "Scripts") if (home / name).is_dir()), None)


class _Capture:
    """A process's output: bounded while it is read, then cleared of escape codes and secrets."""

    def __init__(self) -> None:
        self._head, self._tail, self._total = b"", b"", 0

    def drain(self, stream: BufferedIOBase) -> None:
        with stream:
            while chunk := stream.read1(1 << 16):
                room = KEPT_BYTES - len(self._head)
                self._head += chunk[:room]
                self._tail = (self._tail + chunk[room:])[-KEPT_BYTES:]
                self._total += len(chunk)

    def text(self, secret_values: Sequence[str]) -> str:
        secrets = Secrets(secret_values, min_chars=1, wrapped=True)
        secrets.spellings = {_plain(spelling) for spelling in secrets.spellings} - {""}  # as the output will be
        left_out = self._total - len(self._head) - len(self._tail)
        if left_out <= 0:
            return secrets.mask_text(_plain((self._head + self._tail).decode(errors="replace")))
        head, tail = (secrets.mask_text(_plain(part.decode(errors="ignore"))) for part in (self._head, self._tail))
        margin = max(map(len, secrets.spellings), default=0)  # the cut may have gone through a secret
        return f"{head[: max(len(head) - margin, 0)]}\n[{left_out:,} bytes left out]\n{tail[margin:]}"


def _plain(text: str) -> str:
    return _CONTROLS.sub("", _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))
