"""What the `langchain_uimcp` logger says of each model call, under the rules of `log.py`."""

import logging

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig

from langchain_uimcp._fork import Lock
from langchain_uimcp.calls.log import logger, name_list, say, thread_of
from langchain_uimcp.prompt.notes import REPLY_TYPES
from langchain_uimcp.prompt.prompt import Prompt, PromptInput
from langchain_uimcp.ranking.state import is_from_user

# The last policy logged for each thread. It is not on the engine, since an agent may be made for each request.
_policies: LRUCache[int, str] = LRUCache(10_000)
_lock = Lock()


def policy_chosen(given: PromptInput, reason: str, config: RunnableConfig) -> None:
    """Say what `auto` came to, on a thread's first call and when it changes."""
    if not logger.isEnabledFor(logging.INFO):
        return
    thread = thread_of(config) or next((each.text for each in given.messages if is_from_user(each)), "")
    key, mode = hash((thread, given.agent, given.model.provider)), given.settings.mode
    with _lock:
        before, _policies[key] = _policies.get(key), mode
    is_first_call = not any(each.type in REPLY_TYPES for each in given.messages) and given.state.turn <= 1
    if before != mode or is_first_call:
        model = ":".join(filter(None, [given.model.provider, given.model.model])) or "the model"
        say(logging.INFO, f"auto chose {mode} for {model}: {reason}", config)


def sent(given: PromptInput, prompt: Prompt, config: RunnableConfig) -> None:
    if not logger.isEnabledFor(logging.DEBUG):
        return
    bound = [*sorted(given.other_names), *(tool.name for tool in prompt.bound)]
    added = [pick.entry.name for pick in prompt.picks if pick.entry.name not in bound]
    listed = sum(detail != "count" for detail in prompt.listed.values())
    parts = [
        f"sent {len(prompt.shown)} of {len(given.view.tools)} tools ({given.settings.mode})",
        name_list("bound", bound),
        name_list("appended", added),
        f"{listed} listed" if listed else "",
    ]
    say(logging.DEBUG, "; ".join(filter(None, parts)), config)
