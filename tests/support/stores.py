import threading

from langgraph.store.memory import InMemoryStore


class FlakyStore(InMemoryStore):
    """Fails while `down`, and hangs while `answering` is clear."""

    def __init__(self):
        super().__init__()
        self.down, self.answering = False, threading.Event()
        self.answering.set()

    def batch(self, ops):
        self.answering.wait(60)
        if self.down:
            raise ConnectionError("the store is down")
        return super().batch(ops)
