"""`auto` costs no more than binding everything, whatever the catalog's size, the chat's length and the minimum."""

import json

import pytest

from langchain_uimcp import compare

NOUNS = ["alarm", "email", "event", "note", "contact", "reminder", "parcel", "invoice", "ticket", "album", "recipe"]
NOUNS += ["hotel", "flight", "patient", "lesson", "camera", "garden", "pension", "voucher", "trailer", "magazine"]
NOUNS += ["bicycle", "kitchen", "library", "museum", "orchard", "passport", "receipt", "stadium", "tractor"]
VERBS = ["get", "add", "change", "remove"]


def tool(verb, noun):
    properties = {
        "id": {"type": "string", "description": f"Names the {noun}; take it from a search, and never invent it."},
        "memo": {"type": "string", "description": f"Free text that is stored when you {verb} the {noun}."},
    }
    return {
        "name": f"{verb}_{noun}",
        "description": f"{verb.title()} one {noun} of the signed-in user, and give back the {noun} as it now stands.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
    }


def turn(verb, noun, number):
    call = {"tool": f"{verb}_{noun}", "args": {"id": str(number)}, "result": "ok"}
    return {"user": f"Please {verb} my {noun} {number}", "calls": [call], "assistant": "Done."}


def share_of_bill(folder, provider, nouns, turns):
    (folder / "tools.json").write_text(json.dumps([tool(verb, noun) for noun in NOUNS[:nouns] for verb in VERBS]))
    steps = [turn(VERBS[n % 4], NOUNS[n // 3 % nouns], n) for n in range(max(24, 2 * turns))]
    log = [{"turns": steps[start : start + turns]} for start in range(0, len(steps), turns)]
    report = compare(
        folder / "tools.json", log, strategies=["auto"], provider=provider, embeddings=None, progress=False
    )
    return report["auto"]["cached_usd"] / report["bind-everything"]["cached_usd"]


@pytest.mark.parametrize(
    ("provider", "nouns", "turns"),
    [
        ("anthropic:claude-sonnet-4-5", 6, 3),
        ("anthropic:claude-sonnet-4-5", 12, 1),
        ("anthropic:claude-sonnet-4-5", 12, 12),
        ("anthropic:claude-haiku-4-5", 14, 3),
        ("anthropic:claude-haiku-4-5", 22, 1),
        ("anthropic:claude-opus-5-5", 12, 3),
        ("openai:gpt-4o", 6, 3),
        ("deepseek:deepseek-flash", 14, 3),
        ("mistral:ministral-8b-latest", 14, 12),
    ],
)
def test_auto_costs_no_more_than_binding_everything(tmp_path, provider, nouns, turns):
    assert share_of_bill(tmp_path, provider, nouns, turns) <= 1.01


def test_a_prefix_under_the_minimum_is_made_long_enough_to_cache(tmp_path):
    assert share_of_bill(tmp_path, "anthropic:claude-haiku-4-5", 30, 3) < 0.7
