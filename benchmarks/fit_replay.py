"""A quick replay for `fit.py`: it calls the ranking functions directly, with no graph and no model.

The scripted model makes each recorded call once it has been sent the tool. Until then it searches with the call's
recorded queries, and last by the tool's name, which is a miss.
"""

import hashlib
import math
import statistics
from collections import Counter
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
from common import read_lines
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_uimcp import Catalog, LocalEmbeddings, Policy
from langchain_uimcp.access.view import AccessRules, ToolView
from langchain_uimcp.calls.search_answer import describe_found
from langchain_uimcp.catalog.names import CALL, FIND
from langchain_uimcp.catalog.snapshot import Snapshot, document_for
from langchain_uimcp.prompt.listing import listing_for, says_all_of_line
from langchain_uimcp.prompt.meta_tools import call_definition, directory_definitions, find_definition
from langchain_uimcp.ranking.habits import Habits, PastTurn
from langchain_uimcp.ranking.policy import Provider, resolve_settings
from langchain_uimcp.ranking.query import read_query
from langchain_uimcp.ranking.search import search
from langchain_uimcp.ranking.select import RequestBudget, choose_detail, select
from langchain_uimcp.ranking.state import RankerState, observe
from langchain_uimcp.schema.tokens import tokenizer
from langchain_uimcp.schema.walk import compact
from langchain_uimcp.search.embedder import Embedder
from langchain_uimcp.search.index import SearchIndex, best_rows
from langchain_uimcp.search.words import terms

PROVIDER = Provider()
SMALLEST_CACHED = 1024  # tokens


@cache
def tokens(text):
    return tokenizer().count(text)


class Lean:
    """One thread under `lean`, billed without a prompt cache. A preset has these members, and a row in `PRESETS`."""

    def __init__(self, view, settings):
        self.view, self.settings, self.shown = view, settings, set()
        self.own_tokens = find_definition(view, PROVIDER)[1]

    def request(self, state, query, history_tokens):
        """Choose one request's tools, put their ids in `shown`, and return the price of its input."""
        budget = RequestBudget(tokens=self.own_tokens, tools=1)
        picks = select(self.view, state, query, self.settings, budget).picks.values()
        self.shown = {pick.entry.id for pick in picks}
        return history_tokens + self.own_tokens + sum(pick.entry.tokens(pick.form, PROVIDER.style) for pick in picks)

    def can_call(self, call):
        return call["tool"] in self.shown

    def knows_name(self, call):
        return False

    def is_held(self, call):
        return False

    def call_text(self, name, arguments):
        return name + compact(arguments)


class Cached(Lean):
    """One thread under `cached`, billed with a prompt cache that never expires."""

    def __init__(self, view, settings):
        super().__init__(view, settings)
        self.own_tokens += tokens(compact(call_definition(as_text=False)))
        self.in_cache, self.advised = 0, set()

    def choose(self, state, query):
        return select(self.view, state, query, self.settings, RequestBudget(self.shown, form="signature")).picks

    def request(self, state, query, history_tokens):
        if picks := self.choose(state, query).values():
            self.shown |= {pick.entry.id for pick in picks if pick.form != "line"}
            for pick in picks:
                server = pick.entry.spec.server
                self.own_tokens += pick.entry.tokens(pick.form, PROVIDER.style, advice=server not in self.advised)
                if pick.form != "line":
                    self.advised.add(server)
            self.own_tokens += tokens("\n\n<tools>\n</tools>")
        total = history_tokens + self.own_tokens
        if total < SMALLEST_CACHED:
            return total
        read, self.in_cache = self.in_cache, total
        return PROVIDER.cache_read * read + PROVIDER.cache_write * (total - read)

    def call_text(self, name, arguments):
        return CALL + compact({"name": name, "arguments": arguments})


class Directory(Cached):
    """One thread under `directory`, whose head an earlier thread has put in the cache.

    A line is enough for a call that uses no choice or nested key beyond it, and a bare name for three tools in four,
    as in the referee. A call to a tool that must be read is then held, and a read's signature comes with its result.
    """

    def __init__(self, view, settings):
        super().__init__(view, settings)
        self.listing = listing_for(view, settings)
        self.shown = set(self.listing.explained)
        self.advised = {view.snapshot.get(tool).spec.server for tool in self.shown}
        self.own_tokens = self.listing.tokens + tokens(compact(directory_definitions(PROVIDER, as_text=False)))
        self.in_cache = self.own_tokens if self.own_tokens >= SMALLEST_CACHED else 0
        details = self.listing.details
        self.has_line = np.array([says_all_of_line(details[e.id], e, view) for e in view.snapshot.entries])

    def choose(self, state, query):
        none_new = np.zeros_like(self.has_line)
        picks = choose_detail(self.view, state, query, self.settings, self.shown, self.has_line, none_new).picks
        self.has_line[list(picks)] = True
        return picks

    def can_call(self, call):
        entry = self.view.snapshot.get(call["tool"])
        if entry.id in self.shown:
            return True
        needed = set(spellings(entry.schema, call["args"]))
        if self.has_line[self.view.snapshot.row[entry.id]] and not self.view.reads_first(entry):
            return all(word in entry.line for word in needed)
        if self.listing.details[entry.id] == "name" and self.view.reads_first(entry):
            return False
        is_guessable = hashlib.sha256(entry.name.encode()).digest()[0] % 4
        return self.knows_name(call) and needed <= set(call["args"] if is_guessable else ())

    def knows_name(self, call):
        return self.listing.details[call["tool"]] != "count"

    def is_held(self, call):
        return call["tool"] not in self.shown and self.view.reads_first(self.view.snapshot.get(call["tool"]))


def spellings(schema, value):
    """Yield the keys and choices in a value."""
    if isinstance(value, dict):
        for key in value.keys() & schema.get("properties", {}).keys():
            yield from (key, *spellings(schema["properties"][key], value[key]))
    elif isinstance(value, list):
        for item in value:
            yield from spellings(schema.get("items", {}), item)
    elif value in schema.get("enum", ()):
        yield str(value)


PRESETS = {"lean": Lean, "cached": Cached, "directory": Directory}


class Thread:
    def __init__(self, view, settings, habits, totals):
        self.view, self.settings, self.habits, self.totals = view, settings, habits, totals
        self.preset = PRESETS[settings.mode](view, settings)
        self.messages, self.state, self.history_tokens = [], RankerState(), 0

    def play(self, turn):
        self.add(HumanMessage(turn["user"]))
        self.request()
        for call in turn["calls"]:
            name = self.view.snapshot.get(call["tool"]).name
            queries = [name] if self.preset.knows_name(call) else call.get("queries") or [turn["user"]]
            for text in [*queries, None]:
                if self.preset.can_call(call):
                    break
                self.totals.update(finds=1, misses=int(text is None))
                self.find(text or name)
            if self.preset.is_held(call):
                self.totals.update(finds=1, bill=PROVIDER.output * tokens(self.preset.call_text(name, call["args"])))
                self.request(unread=[call["tool"]])
            self.totals.update(calls=1)
            self.call(name, call["args"], self.preset.call_text(name, call["args"]))
            self.add(ToolMessage(call.get("result") or "ok", name=name, tool_call_id="call"))
            is_unread = self.settings.mode == "directory" and call["tool"] not in self.preset.shown
            self.request(unread=[call["tool"]] if is_unread else ())
        self.add(AIMessage(turn.get("assistant") or "Done."))

    def find(self, text):
        self.call(FIND, {"query": text}, FIND + compact({"query": text}))
        found = search([text], self.view, self.state, self.query(), self.settings, self.preset.shown)
        answer, ids = describe_found(found, self.view, self.settings), [e.id for e in found.loaded + found.present]
        self.add(ToolMessage(answer, name=FIND, tool_call_id="call", artifact=ids))
        self.request()

    def call(self, name, arguments, text):
        self.add(AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "call"}]), text)

    def add(self, message, text=None):
        message.id, count = str(len(self.messages)), tokens(text or message.content)
        self.messages.append(message)
        self.history_tokens += count
        if message.type == "ai":
            self.totals["bill"] += PROVIDER.output * count

    def request(self, unread=()):
        self.state = observe(self.state, self.messages, self.view.snapshot)
        self.totals["bill"] += self.preset.request(
            self.state, replace(self.query(), unread=unread), self.history_tokens
        )

    def query(self):
        query = read_query(self.messages, self.state, self.settings.policy)
        return replace(query, habits=self.habits) if self.habits else query


class CachingEmbedder(Embedder):
    """Embeds each text once. It serves one catalog, so the similarities can be kept too."""

    def __init__(self):
        super().__init__(LocalEmbeddings(), timeout=math.inf)
        self.scores = {}

    def similarities(self, text, documents):
        if text not in self.scores:
            self.scores[text] = super().similarities(text, documents)
        if self.scores[text] is None:
            raise SystemExit("The embedding model failed, so the figures would be wrong.")
        return self.scores[text]


class CachingSnapshot(Snapshot):
    """Keeps every text's scores under the last few search weights, since each replay asks about the same texts."""

    @lru_cache(8)  # noqa: B019
    def index_with(self, weights):
        documents = self.memoize("documents", lambda: list(map(document_for, self.entries)))
        index = SearchIndex(documents, self.embedder, weights)
        index.scores, index.by_words, index.mentioned = map(cache, (index.scores, index.by_words, index.mentioned))
        return index


class DataSet:
    def __init__(self, folder, *, lexical=False, warmed=False):
        entries = Catalog.from_file(folder / "catalog.json", embeddings=None).internal.snapshot().entries
        embedder = None if lexical else CachingEmbedder()
        snapshot = CachingSnapshot([entry.spec for entry in entries], {e.id: e.name for e in entries}, embedder)
        self.name, self.view, self.warmed = folder.name, ToolView(snapshot, AccessRules()), warmed
        paths = folder / "conversations.jsonl", folder / "queries.jsonl"
        self.conversations, self.queries = (read_lines(path) if path.exists() else [] for path in paths)
        self.past_turns = [list(past_turns(conversation)) for conversation in self.conversations]
        self.replay, self.retrieve = cache(self.replay), cache(self.retrieve)

    def replay(self, preset, weights):
        """Return the finds and misses per 100 calls, and the bill per conversation in input tokens."""
        settings, totals = resolve_settings(Policy(preset=preset), PROVIDER, weights=weights), Counter()
        for number, conversation in enumerate(self.conversations):
            habits = None
            if self.warmed:
                others = [turn for n, turns in enumerate(self.past_turns) if n != number for turn in turns]
                habits = Habits(others, weights=weights.habits)
            thread = Thread(self.view, settings, habits, totals)
            for turn in conversation["turns"]:
                thread.play(turn)
        finds, misses = (100 * totals[key] / totals["calls"] for key in ("finds", "misses"))
        return finds, misses, totals["bill"] / len(self.conversations)

    def retrieve(self, search_weights):
        """Return recall@5 over the set's queries, and the mean reciprocal rank of their tools in the top 20."""
        snapshot, recalls, reciprocals = self.view.snapshot, [], []
        index = snapshot.index_with(search_weights)
        for query in self.queries:
            gold = {snapshot.row[tool] for tool in query["gold"]}
            rows = dict.fromkeys([*index.named(query["query"]), *best_rows(index.scores(query["query"]), 20)])
            ranks = [rank for rank, row in enumerate(rows, 1) if row in gold]
            recalls.append(sum(rank <= 5 for rank in ranks) / len(gold))
            reciprocals.append(sum(1 / rank for rank in ranks) / len(gold))
        return statistics.fmean(recalls), statistics.fmean(reciprocals)


def past_turns(conversation):
    previous = ""
    for turn in conversation["turns"]:
        if tools := [call["tool"] for call in turn["calls"]]:
            yield PastTurn(sorted(set(terms(turn["user"]))), tools, previous)
            previous = tools[-1]
