"""Token counts: exact where tiktoken has its vocabulary, otherwise an estimate that says it is one."""

import contextlib
import re
import threading
from typing import Any

from langchain_uimcp._fork import ForkAware, Lock, delay_fork

DEFAULT_TOKENIZER = "o200k_base"
ESTIMATE = "estimate"
_LOAD_SECONDS = 10  # tiktoken downloads with no timeout of its own
_PIECE = re.compile(r"[A-Z]?[a-z]{1,9}|[A-Z]{1,4}|\d{1,3}|[!-/:-@\[-^`{-~]{1,4}|[^\x00-\x7f]")


class Tokenizer(ForkAware):
    """Counts tokens. Its vocabulary loads in the background, and the first use waits for that."""

    def __init__(self, name: str) -> None:
        self._loaded: list[Any] = []
        self._encoding: Any = None
        self._lock = Lock()
        self._wanted, self._settled = name, name == ESTIMATE
        self._loader = None if self._settled else self._start_loading()
        super().__init__()

    def after_fork(self) -> None:
        self._loader = None

    @property
    def name(self) -> str:
        """The vocabulary in use, or "estimate"."""
        encoding = self._wait()
        return str(encoding.name) if encoding else ESTIMATE

    def count(self, text: str) -> int:
        encoding = self._wait()
        if encoding is None:
            return len(_PIECE.findall(text))
        return len(encoding.encode_ordinary(text))

    def _start_loading(self) -> threading.Thread:
        loader = threading.Thread(target=self._load, daemon=True)
        loader.start()
        return loader

    def _load(self) -> None:
        with delay_fork(), contextlib.suppress(Exception):  # offline, whatever the HTTP client raises
            import tiktoken

            self._loaded.append(tiktoken.get_encoding(self._wanted))

    def _wait(self) -> Any:
        """Return the encoding, or `None` to estimate. The answer is final, so counts never change unit in mid-run."""
        with self._lock:
            if not self._settled:
                if not self._loaded:
                    (self._loader or self._start_loading()).join(_LOAD_SECONDS)
                self._encoding, self._settled = next(iter(self._loaded), None), True
            return self._encoding


_tokenizers: dict[str, Tokenizer] = {}


def tokenizer(name: str = DEFAULT_TOKENIZER) -> Tokenizer:
    return _tokenizers.get(name) or _tokenizers.setdefault(name, Tokenizer(name))
