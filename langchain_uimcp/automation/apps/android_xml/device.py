"""The commands that are sent to a device. Every word of a command is quoted for its shell."""

import contextlib
import re
import shlex
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_uimcp.automation.apps.android_xml.view_names import listed, quoted
from langchain_uimcp.automation.apps.android_xml.xml_nodes import MarkupError, Node, parse
from langchain_uimcp.errors import ActionError, missing_extra
from langchain_uimcp.schema.walk import Json

DEFAULT_TIMEOUT = 30
MAX_TYPED = 2000
_MAX_REPLY_BYTES = 8 * 1024 * 1024
_BATCH = 200  # older devices take 4 KB to a command
_DUMP_TRIES = 3
_FOCUSED = re.compile(r"mFocusedApp=.{0,200}?ActivityRecord\{\w+ \w+ [\w.]+/([\w.$]+)")
_COMPLAINT = re.compile(
    r"^(?:Error:|ERROR|Security exception|[\w.]*Exception\b(?! occurred)|.{0,80}: (?:inaccessible or )?not found).*",
    re.M,
)
_locks: dict[tuple[str, int, str], threading.Lock] = {}


def check_typable(text: str) -> None:
    """Refuse text that cannot be typed. The error leaves the text out, since it may be a password."""
    if len(text) > MAX_TYPED:
        raise ActionError(f"The text is over the limit of {MAX_TYPED:,} characters. Nothing was typed.")
    if not (text.isascii() and text.isprintable()):
        raise ActionError(
            "adb types only printable ASCII: no accents, other scripts, emoji, tabs or line breaks. Nothing was typed."
        )


class Device:
    """An adb connection for one action. `touched` tells whether anything was sent that may have had an effect."""

    def __init__(self, settings: Json) -> None:
        try:
            from langchain_uimcp._compat.adb import AdbError, Client
        except ImportError:
            raise missing_extra("Running an Android app", "android") from None
        self.touched = False
        self._failures = (AdbError, OSError, EOFError, ValueError)
        self._timeout = settings.get("timeout", DEFAULT_TIMEOUT)
        self._client = Client(settings.get("host"), settings.get("port"), self._timeout)
        with self._talking():
            serial = str(settings.get("serial", "")) or self._only_serial()
        self._device = self._client.device(serial)
        self.lock = _locks.setdefault((self._client.host, self._client.port, serial), threading.Lock())

    def hierarchy(self) -> Node:
        """Dump the screen's views. A dump fails while the screen is changing, so it is tried again."""
        path = f"/data/local/tmp/uimcp-{uuid.uuid4().hex}.xml"
        for _ in range(_DUMP_TRIES):
            reply = self._shell(["uiautomator", "dump", path], ["cat", path], ["rm", "-f", path])
            if (start := reply.find("<?xml")) >= 0:
                try:
                    return parse(reply[start:].encode())
                except MarkupError as error:
                    raise ActionError(f"The device's account of its screen cannot be read: {error}.") from None
        said = quoted(reply.strip().partition("\n")[0], 200)
        raise ActionError(f"uiautomator cannot read the screen: {said}. Wake the device, and turn off its animations.")

    def activity(self) -> str:
        found = _FOCUSED.search(self._shell(["dumpsys", "window"]))
        return found[1] if found else ""

    def start(self, package: str, activity: str) -> None:
        if complaint := self._send(["am", "start", "-W", "-n", f"{package}/{activity}"]):
            self.touched = False
            raise ActionError(
                f"Android did not start {activity}: {complaint}. It must be installed under the package {package}, "
                "and exported. Reach any other activity through the app's own controls."
            )

    def input(self, *words: object, times: int = 1) -> None:
        if complaint := self._send(*[["input", *map(str, words)]] * times):
            raise ActionError(f"The device refused the input: {complaint}.")

    def press(self, *keys: str) -> None:
        for start in range(0, len(keys), _BATCH):
            self.input("keyevent", *(f"KEYCODE_{key}" for key in keys[start : start + _BATCH]))

    def type(self, text: str) -> None:
        """Type text. `input text` reads `%s` as a space and has no escape, so a real `%s` is sent in two halves."""
        for part in re.split(r"(?<=%)(?=s)", text):
            for start in range(0, len(part), _BATCH):
                self.input("text", part[start : start + _BATCH].replace(" ", "%s"))

    def _send(self, *commands: Sequence[str]) -> str:
        """Run commands that act, and return the device's complaint, quoted, if it has one."""
        self.touched = True
        complaint = _COMPLAINT.search(self._shell(*commands))
        return quoted(complaint[0].strip(), 200) if complaint else ""

    def _shell(self, *commands: Sequence[str]) -> str:
        deadline, reply = time.monotonic() + self._timeout, bytearray()
        with self._talking(), self._device.shell("; ".join(map(shlex.join, commands)), stream=True) as stream:
            while chunk := stream.conn.recv(65536):
                reply += chunk
                if len(reply) > _MAX_REPLY_BYTES:
                    raise ActionError(f"The device's reply is over the limit of {_MAX_REPLY_BYTES >> 20} MB.")
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
        return reply.decode(errors="replace")

    def _only_serial(self) -> str:
        devices: list[Any] = self._client.list()
        if len(ready := [each.serial for each in devices if each.state == "device"]) == 1:
            return str(ready[0])
        seen = listed((quoted(f"{each.serial} {each.state}") for each in devices), 300) or "none"
        if ready:
            fix = "Choose one with the setting serial"
        else:
            fix = "Connect one, and allow USB debugging on it"
        raise ActionError(f"adb has {len(ready)} devices ready (it lists: {seen}). {fix}.")

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            raise ActionError(
                f"adb at {self._client.host}:{self._client.port} failed: {quoted(str(error), 200)}. Check that "
                "`adb devices` lists the device, and the settings host, port, serial and timeout."
            ) from None
