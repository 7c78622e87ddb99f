"""What we note on a model's reply, in `response_metadata["uimcp"]`, to rebuild its request exactly.

The note travels with the message, so it holds in every way in, and is trimmed or forked along with it.

    version     2
    lane        the key of the prompt prefix that the request extended, or else the policy
    owner       on a prefix's first reply, and when its catalog has changed: whose it is (see `prefix.py`)
    head        on a prefix's first reply, and when it had to change: references to the listing and the bound tools
    added       references to the tools that were appended just before this reply
    inserted    the same, where no message could take them and they stood in one of their own
    prefix      where thinking is bound to the request: a hash of that (see `thinking.py`)
    dispatched  the tools that this reply called through `tools_call`, in the plainest way
    calls       by call id, each other call that we rewrote: `name` as the model sent it, and `tool`, `keys`,
                `text` or `args` to restore its arguments, and `of`, a hash of the real call that they hold for
    unparsed    by call id, for calls whose arguments are not JSON: the tool's id and its signature at the time
    unread      the keys of the tools that this reply called without their signatures, which the next request has
    held        whether calls were dropped for that. Only a stream that had passed on an earlier call keeps such a reply
    asked_again the keys of the tools for which earlier replies of this step were held
    held_blocks how many content blocks at the start of a streamed reply are from those, and are not sent back
    search      on a reply that searches, with no prefix: the `provider` and the keys of the tools `shown`
    bound       under `lean`, when a kept tool list has changed: the `agent` and the keys of the `tools`
    offer       which of the agent's tools other middleware left for this call, if not just all of them

Of a note of version 1, only `calls` and `search` are read. Its thread goes on under a new prefix.
"""

import base64
import hashlib
import zlib
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool

from langchain_uimcp.errors import ConfigError
from langchain_uimcp.schema.walk import Json, compact

NOTE = "uimcp"
NOTE_VERSION = 2
REPLY_TYPES = ("ai", "AIMessageChunk")
PREFIX_KEY, STATIC_PREFIX = "lane", "head"  # as the stored format spells them


class SentTool(NamedTuple):
    """A tool as a request carried it."""

    id: str
    """The catalog's id for it, or "" for `tools_find` and `tools_call`."""
    digest: str
    name: str
    body: str | Json
    """A signature, or a definition with any `extras` beside its `function`."""
    tag: str = "tools"
    """The block of text in which a signature stands."""

    @property
    def text(self) -> str:
        """The signature, the listing, or the definition's description, which may go on in that of its parameters."""
        if isinstance(self.body, str):
            return self.body
        if function := self.body.get("function"):
            return f"{function.get('description', '')} {function.get('parameters', {}).get('description', '')}"
        return str(self.body.get("text", ""))


class OfferedTools(NamedTuple):
    """Which tools other middleware left for a model call. Its reply notes this, so that no other tool can run."""

    agent_tools: str
    """A hash of the names of all the agent's tools."""
    present: str
    """A bit for each of those names, compressed."""
    added: str = ""
    """A hash of the tools that middleware put in, if it did."""
    withheld_late: tuple[str, ...] = ()
    """The names of the withheld tools that the agent was not built with."""

    @classmethod
    def of(cls, names: Sequence[str], present: Collection[str], added: Sequence[BaseTool] = ()) -> "OfferedTools":
        bits = np.packbits([name in present for name in names]).tobytes()
        offer = cls(short_hash(names, 6), base64.b64encode(zlib.compress(bits, wbits=-15)).decode())
        if not added:
            return offer
        return offer._replace(added=short_hash([[tool.name, tool.description] for tool in added], 6))

    def present_among(self, names: Sequence[str]) -> set[str]:
        """Return the names that were offered. If the agent's tools have changed since, that is none."""
        if self.agent_tools != short_hash(names, 6):
            return set()
        try:
            bits = zlib.decompressobj(-15).decompress(base64.b64decode(self.present), len(names))
        except (ValueError, zlib.error):
            return set()
        return set(compress(names, np.unpackbits(np.frombuffer(bits, np.uint8))))

    def dump(self) -> str:
        """Return the stored form: `agent_tools:present#added withheld_late...`."""
        text = f"{self.agent_tools}:{self.present}"
        if self.added:
            text += f"#{self.added}"
        return " ".join([text, *self.withheld_late])

    @classmethod
    def load(cls, note: Json) -> "OfferedTools | None":
        stored = note.get("offer")
        if not (isinstance(stored, str) and ":" in stored):
            return None
        first, *withheld_late = stored.split()
        agent_tools, _, rest = first.partition(":")
        present, _, added = rest.partition("#")
        return cls(agent_tools, present, added, tuple(withheld_late))


def note_of(message: BaseMessage) -> Json:
    note = message.response_metadata.get(NOTE)
    if not isinstance(note, dict):
        return {}
    if note.get("version", NOTE_VERSION) not in (1, NOTE_VERSION):
        raise ConfigError(
            f"A message of this thread has a `uimcp` note in format {note['version']!r}; "
            f"this release reads up to {NOTE_VERSION}. Upgrade langchain-uimcp."
        )
    return note


def with_note(message: AIMessage, note: Json) -> AIMessage:
    metadata = message.response_metadata | {NOTE: note_of(message) | note}
    return message.model_copy(update={"response_metadata": metadata})


def last_reply(messages: Sequence[BaseMessage]) -> AIMessage:
    """Return the model's latest reply, or an empty one."""
    message: Any
    for message in reversed(messages):
        if message.type in REPLY_TYPES:
            return cast(AIMessage, message)
    return AIMessage("")


def short_hash(value: Any, length: int) -> str:
    """Return up to 16 letters and digits that stand for a JSON value, the same in every process."""
    digest = hashlib.sha256(compact(value).encode(errors="surrogatepass")).digest()
    return base64.b32encode(digest[:10]).decode().lower()[:length]
