"""Keeps a failing or hanging store from failing an agent's call."""

import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from langchain_uimcp.errors import RecordError, UIMCPWarning

T = TypeVar("T")

_PATIENCE_SECONDS = 5
_PAUSE_SECONDS = 30


class Shield:
    """Warns once for each outage. After a wait that came to nothing, it does not wait again for a while."""

    def __init__(self, feature: str) -> None:
        self._feature = feature
        self._failing, self._paused_until = False, 0.0

    def attempt(self, work: Callable[[], T]) -> T | None:
        if time.monotonic() < self._paused_until:
            return None
        outcome: Future[T] = Future()
        threading.Thread(target=_run, args=(work, outcome), daemon=True).start()
        try:
            result = outcome.result(_PATIENCE_SECONDS)
        except RecordError as error:
            warnings.warn(str(error), UIMCPWarning, stacklevel=1)
        except Exception as error:  # whatever the store's driver raises
            if not outcome.done():
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
            first, self._failing = not self._failing, True
            if first:
                message = f"The store failed ({type(error).__name__}), so {self._feature} is off until it is back."
                warnings.warn(message, UIMCPWarning, stacklevel=1)
        else:
            self._failing = False
            return result
        return None


def _run(work: Callable[[], T], outcome: Future[T]) -> None:
    try:
        outcome.set_result(work())
    except Exception as error:
        outcome.set_exception(error)
