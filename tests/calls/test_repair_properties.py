"""Repair keeps the meaning, leaves valid arguments alone, gives valid ones or none, and is idempotent."""

import json
import random

import pytest
from jsonschema import Draft202012Validator
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog
from langchain_uimcp.calls.admission import argument_problems_of, repaired_arguments
from langchain_uimcp.calls.envelope import unpack_call
from tests.support import shared

SCALARS = {"string": ["5", "true", "[1]", "null", "a"], "integer": [0, -7], "number": [1.5], "boolean": [True, False]}


def entry_for(schema, name="get_things"):
    tool = StructuredTool(name=name, description="Do it.", args_schema=schema, func=lambda **_: "")
    return Catalog([tool], embeddings=None).internal.snapshot().entries[0]


def made_up(rng, depth=0, unions=True):
    """Return a schema and a value that fits it."""
    kinds = [*SCALARS, *(["object", "array", *(["union"] if unions else [])] * 2 if depth < 3 else [])]
    kind = rng.choice(kinds) if depth else "object"
    if kind in SCALARS:
        return {"type": kind}, rng.choice(SCALARS[kind])
    parts = [made_up(rng, depth + 1, unions) for _ in range(rng.randint(1, 3))]
    if kind == "array":
        return {"type": "array", "items": parts[0][0]}, [parts[0][1]]
    if kind == "union":
        parts += [({"type": "null"}, None)] * rng.randint(0, 1)
        return {"anyOf": [schema for schema, _ in parts]}, rng.choice(parts)[1]
    fields = dict(zip(rng.sample(["a", "b", "name", "args", "arguments"], len(parts)), parts, strict=True))
    schema = {"type": "object", "properties": {key: part[0] for key, part in fields.items()}}
    required = [key for key in fields if rng.random() < 0.5]
    return schema | {"required": required}, {key: part[1] for key, part in fields.items()}


def spoiled(rng, value, nulls=0.0, depth=0):
    if depth and rng.random() < nulls:
        return None
    if isinstance(value, dict):
        value = {key: spoiled(rng, each, nulls, depth + 1) for key, each in value.items()}
    elif isinstance(value, list):
        value = [spoiled(rng, each, nulls, depth + 1) for each in value]
    return json.dumps(value) if depth and not isinstance(value, str) and rng.random() < 0.4 else value


def check(entry, arguments, is_valid):
    """Return whether the arguments were changed."""
    before = json.dumps(arguments)
    repaired = repaired_arguments(entry, arguments)
    assert json.dumps(arguments) == before
    assert repaired is arguments or (is_valid(repaired) and not is_valid(arguments))
    assert repaired_arguments(entry, repaired) is repaired
    return repaired is not arguments


def test_on_random_schemas():
    rng, changed = random.Random(1), 0
    for _ in range(60):
        schema, value = made_up(rng)
        entry, is_valid = entry_for(schema), Draft202012Validator(schema).is_valid
        assert not check(entry, value, is_valid)
        changed += sum(check(entry, spoiled(rng, value, 0.1), is_valid) for _ in range(3))
    assert changed > 40


def test_without_unions_quoting_is_undone_exactly():
    rng = random.Random(2)
    for _ in range(200):
        schema, value = made_up(rng, unions=False)
        assert json.dumps(repaired_arguments(entry_for(schema), spoiled(rng, value))) == json.dumps(value)


def test_on_awkward_schemas():
    rng, changed = random.Random(3), 0
    for server in json.loads(shared("awkward-tools.json").read_bytes())["servers"].values():
        for tool in server["tools"]:
            entry = entry_for({"properties": {}} | tool["inputSchema"])

            def is_valid(arguments, entry=entry):
                return not argument_problems_of(entry, arguments)

            for value in tool["_meta"]["valid"]:
                assert not check(entry, value, is_valid)
                changed += sum(check(entry, spoiled(rng, value, 0.1), is_valid) for _ in range(5))
    assert changed > 30


def says_the_same(written, repaired):
    """Whether two values differ only in their quotes. Every key and item must be there, in its place."""
    if isinstance(written, str) and not isinstance(repaired, str):
        written = json.loads(written)
    if isinstance(written, dict):
        return written.keys() == repaired.keys() and all(says_the_same(written[k], repaired[k]) for k in written)
    if isinstance(written, list):
        return len(written) == len(repaired) and all(map(says_the_same, written, repaired))
    return written == repaired and isinstance(written, bool) == isinstance(repaired, bool)


def test_a_write_keeps_every_key_and_value():
    rng, changed = random.Random(4), 0
    for _ in range(150):
        schema, value = made_up(rng)
        entry, written = entry_for(schema, "delete_things"), spoiled(rng, value, 0.15)
        repaired = repaired_arguments(entry, written)
        assert says_the_same(written, repaired)
        changed += repaired is not written
    assert changed > 30


@pytest.mark.parametrize("openness", [{}, {"additionalProperties": False}])
def test_only_a_known_envelope_is_unwrapped(openness):
    rng = random.Random(5)
    for _ in range(40):
        schema, value = made_up(rng, unions=False)
        entry = entry_for(schema | openness)
        assert repaired_arguments(entry, {"kwargs": value}) == value
        key = rng.choice(["exclude", "not", "keep", "".join(rng.sample("cdefghijk", 5))])
        for written in ({key: value}, {key: json.dumps(value)}, value | {key: value}):
            assert repaired_arguments(entry, written) is written
            problems = argument_problems_of(entry, written)
            assert problems and "arguments themselves" not in str(problems)
        assert argument_problems_of(entry, repaired_arguments(entry, {"kwargs": {key: value}}))


def test_a_field_of_several_objects_is_not_sent_to_one_of_them():
    person = {"type": "object", "properties": {"sender": {"type": "string"}}}
    entry = entry_for({"properties": {"include": person, "exclude": person}})
    assert argument_problems_of(entry, {"sender": "boss"}) == ['"sender" belongs inside "include" or "exclude"']


def test_an_envelope_that_names_two_tools_has_no_reading():
    tools = {name: entry_for({"properties": {key: {}}}, name) for name, key in [("drop", "tool"), ("add", "name")]}
    assert unpack_call({"tool": "add", "name": "drop"}, tools.get) is None
    assert unpack_call({"tool": "add", "name": "Ann"}, tools.get) == ("add", {"name": "Ann"})


@pytest.mark.parametrize(
    ("field", "written", "sent"),
    [
        ({"type": "integer"}, 30.0, "30"),
        ({"enum": [1, 2]}, 2.0, "2"),
        ({"type": "array", "items": {"type": ["integer", "null"]}}, [1.0, None], "[1, null]"),
        ({"type": "integer"}, "3e1", "30"),
        ({"type": "integer"}, 1e23, "1e+23"),
        ({"type": "integer"}, 30.5, "30.5"),
        ({"type": ["integer", "number"]}, 30.0, "30.0"),
        ({}, 30.0, "30.0"),
        ({"type": "object"}, '{"a": 1, "a": 2}', json.dumps('{"a": 1, "a": 2}')),
    ],
)
def test_a_value_changes_only_in_how_it_is_written(field, written, sent):
    assert json.dumps(repaired_arguments(entry_for({"properties": {"n": field}}), {"n": written})["n"]) == sent


INEXACT = ["0755", "+5", "1e-999", "0.12345678901234567890123", "1e" + "9" * 30]


@pytest.mark.parametrize(
    "text", ["NaN", "1e999", "9" * 5000, "[" * 100_000, "", "0x10", "١٢", *INEXACT], ids=lambda t: t[:5]
)
def test_text_that_is_no_plain_number_is_left_alone(text):
    arguments = {"n": text}
    assert repaired_arguments(entry_for({"properties": {"n": {"type": "number"}}}), arguments) is arguments


def test_a_schema_that_refers_only_to_itself_ends():
    loop = {"anyOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/a", "minimum": 1}]}
    entry = entry_for({"properties": {"n": {"$ref": "#/$defs/a"}}, "$defs": {"a": loop}})
    assert repaired_arguments(entry, {"n": "1"}) == {"n": "1"}
