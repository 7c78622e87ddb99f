"""Repairs a server's JSON text before the SDK parses it, since the SDK drops a whole message for one bad character."""

import codecs
import re

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(u[dD][89a-fA-F]\w\w)|.)")


class RepairingDecoder(codecs.IncrementalDecoder):
    """Decodes whole lines of UTF-8. Bad bytes become U+FFFD, as does half of an emoji that a server cut in two."""

    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._pending = bytearray()

    def decode(self, input: bytes, final: bool = False) -> str:  # type: ignore[override]
        end = len(input) if final else max(input.rfind(b"\n"), input.rfind(b"\r")) + 1
        if not (end or final):
            self._pending += input
            return ""
        text = (self._pending + input[:end]).decode("utf-8-sig", "replace")
        self._pending = bytearray(input[end:])
        if _SURROGATE.search(text):
            return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
        return text
