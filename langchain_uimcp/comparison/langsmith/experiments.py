"""Uploads conversations as a LangSmith dataset, and plays each strategy as an experiment on it."""

import contextlib
import json
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from langsmith import Client

from langchain_uimcp.comparison.langsmith.errors import explained
from langchain_uimcp.comparison.logs.conversation import Conversation
from langchain_uimcp.comparison.replay.results import PlayedConversation, figures
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.schema.walk import Json

_SCORES = {
    "schema_tokens": "bound",
    "overhead_tokens": "overhead",
    "cost_no_cache": "uncached_usd",
    "cost_cached": "cached_usd",
    "round_trips": "searches",
    "reach": "reach",
}
_MAX_SCORE = 99_999  # LangSmith refuses a larger one


class Experiments:
    """One dataset in LangSmith, and the experiments that are run on it."""

    def __init__(
        self, dataset: str, conversations: Sequence[Conversation], prices: Prices, links: dict[str, str]
    ) -> None:
        """Create the dataset, or add to one of that name the conversations that it lacks."""
        self._prices, self._links, self._dataset = prices, links, dataset
        with explained(f"uploading the dataset {dataset!r}"):
            self._client = client = Client()
            if client.has_dataset(dataset_name=dataset):
                stored = client.read_dataset(dataset_name=dataset)
            else:
                stored = client.create_dataset(dataset)
            self._conversations = {
                uuid.uuid5(stored.id, json.dumps([number, _inputs(each)], sort_keys=True)): each
                for number, each in enumerate(conversations)
            }
            present = {example.id for example in client.list_examples(dataset_id=stored.id)}
            if new := [_example(key, each) for key, each in self._conversations.items() if key not in present]:
                client.create_examples(dataset_id=stored.id, examples=new)
            examples = {example.id: example for example in client.list_examples(dataset_id=stored.id)}
        self._examples = [examples[key] for key in self._conversations]
        links["dataset"] = stored.url or dataset

    def run(self, strategy: str, play: Callable[[Conversation], PlayedConversation]) -> list[PlayedConversation]:
        played: list[PlayedConversation] = []
        errors: list[Exception] = []

        def target(inputs: Json) -> Json:
            try:
                if errors:
                    raise errors[0]
                played.append(play(self._conversations[uuid.UUID(inputs["key"])]))
            except Exception as error:  # `evaluate` would log it and go on
                errors.append(error)
                raise
            return figures(played[-1:], self._prices)

        scorers: Any = [_scores]
        # It prints a link, and standard output may be someone's JSON.
        with explained(f"running the experiment {strategy!r}"), contextlib.redirect_stdout(sys.stderr):
            results = self._client.evaluate(
                target,
                data=self._examples,
                evaluators=scorers,
                experiment_prefix=f"{self._dataset} {strategy}",
                metadata={"strategy": strategy, "prices": asdict(self._prices)},
                max_concurrency=0,
            )
            self._client.flush()
        self._links[f"experiment {strategy}"] = results.experiment_name
        if errors:
            raise errors[0]
        return played


def _inputs(conversation: Conversation) -> Json:
    return {
        "id": conversation.id,
        "turns": [asdict(turn) for turn in conversation.turns],
        "system": conversation.system,
    }


def _example(key: uuid.UUID, conversation: Conversation) -> Json:
    tools = [call.tool for turn in conversation.turns for call in turn.calls]
    return {"id": key, "inputs": {**_inputs(conversation), "key": str(key)}, "reference_outputs": {"tools": tools}}


def _scores(outputs: Json) -> list[Json]:
    values = {key: outputs[figure] for key, figure in _SCORES.items() if figure in outputs}
    return [{"key": key, "score": min(value, _MAX_SCORE), "comment": str(value)} for key, value in values.items()]
