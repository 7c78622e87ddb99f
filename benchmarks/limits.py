"""Inputs at and past each limit, each in a child process with 3 GB of address space and 60 s of CPU."""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

from common import print_table
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from langchain_uimcp import Catalog, Macros, Opcode, Registry, UIMCPError, UIMCPMiddleware, compare

MEMORY_BYTES, CPU_SECONDS = 3 << 30, 60
FILE = Path("input.json")
TEXT = {"type": "string"}


class Model(GenericFakeChatModel):
    provider: str

    def bind_tools(self, tools, **options):
        return self

    def _get_ls_params(self, stop=None, **options):
        return {"ls_provider": self.provider, "ls_model_type": "chat"}


def load(text: str | bytes) -> Catalog:
    FILE.write_bytes(text.encode() if isinstance(text, str) else text)
    return Catalog.from_file(FILE, embeddings=None, call=lambda tool, arguments: "ran")


def tools(count: int) -> Catalog:
    return load(json.dumps([{"name": f"tool_{n}", "description": f"Does job {n}."} for n in range(count)]))


def use(schema: dict, description: str = "A tool.", arguments: dict | None = None) -> None:
    """Finds, shows in each form, checks, runs and compares a tool with this definition."""
    namesakes = [{"name": name, "description": description} for name in "bc"]  # for the search for shared text
    catalog = load(json.dumps([{"name": "a", "description": description, "inputSchema": schema}, *namesakes]))
    for policy, provider in (("lean", "google_genai"), ("cached", "openai")):
        made = [("tools_find", {"query": "a"}), ("a", arguments or {})]
        replies = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in made]
        model = Model(messages=iter([*replies, "Done."]), provider=provider)
        create_agent(model, middleware=[UIMCPMiddleware(catalog, policy=policy)]).invoke({"messages": "Hi"})
    compare(catalog, [{"turns": [{"user": "Hi"}]}], strategies=["lean"])


def nested(depth: int, wrap) -> dict:
    schema = TEXT
    for _ in range(depth):
        schema = wrap(schema)
    return schema


def web(levels: int, fan: int, join, home: str = "$defs") -> dict:
    """Each definition refers `fan` times to the next, so that it unfolds to fan ** levels parts."""
    parts = {f"d{n}": join([{"$ref": f"#/{home}/d{n + 1}"}] * fan) for n in range(levels)} | {f"d{levels}": TEXT}
    return {"properties": {"x": {"$ref": f"#/{home}/d0"}}, home: parts}


def fields(children: list) -> dict:
    return {"type": "object", "properties": {f"p{n}": child for n, child in enumerate(children)}}


def wide(names: list[str]) -> dict:
    return {"properties": dict.fromkeys(names, TEXT), "required": names}


def macro(text: str) -> None:
    Macros(Registry(Catalog(embeddings=None))).check(text)


def scan_of_a_large_file() -> None:
    Path("app").mkdir()
    Path("app/main.py").write_text("import argparse\nargparse.ArgumentParser().add_argument('name')\n")
    with Path("app/large.py").open("wb") as file:
        file.truncate(1 << 30)
    Registry(Catalog(embeddings=None)).register_app("app", framework="cli_argparse")


def large_file() -> None:
    with FILE.open("wb") as file:
        file.truncate(1 << 30)
    Catalog.from_file(FILE, embeddings=None)


def log(text: str) -> None:
    compare(tools(3), [[{"role": "user", "content": text}]], strategies=["lean"])


CASES = {
    "nothing (the baseline)": lambda: use({}),
    "100,000 tools, searched": lambda: tools(100_000).search("job 7"),
    "1,000,000 tools": lambda: len(tools(1_000_000)),
    "a 1 GB file": large_file,
    "240 MB of empty objects": lambda: load(b"[" + b"{}," * 80_000_000 + b"{}]"),
    "JSON nested 100,000 deep": lambda: load("[" * 100_000),
    "a schema 400 deep": lambda: use(nested(400, lambda inner: fields([inner]))),
    "a default 900 deep": lambda: use(fields([{"default": nested(900, lambda inner: [inner])}])),
    "unions 40 deep": lambda: use(fields([nested(40, lambda s: {"type": ["array", "object"], "items": s})])),
    "unions that share fields, 20 deep": lambda: use(
        fields([nested(20, lambda inner: fields([inner]) | {"anyOf": [{"required": [name]} for name in "abc"]})])
    ),
    "10,000 required arguments": lambda: use(wide([f"p{n}" for n in range(10_000)])),
    "10,000 arguments with one alias": lambda: use(wide([chr(0x4E00 + n) for n in range(10_000)])),
    "100,000 choices": lambda: use(fields([{"enum": list(range(100_000))}])),
    "$defs that unfold to 2^40": lambda: use(web(40, 2, fields)),
    "definitions that unfold to 2^40": lambda: use(web(40, 2, fields, "definitions")),
    "$defs that unfold to 300^5": lambda: use(web(5, 300, fields)),
    "allOf that unfolds to 2^40": lambda: use(web(40, 2, lambda refs: {"allOf": refs}), arguments={"x": "a"}),
    "anyOf that unfolds to 2^40": lambda: use(web(40, 2, lambda refs: {"anyOf": refs}), arguments={"x": 1}),
    "a root union of 300^4 forms": lambda: use(
        web(4, 300, lambda refs: {"anyOf": [ref | {"required": [f"p{n}"]} for n, ref in enumerate(refs)]})
        | {"$ref": "#/$defs/d0"}
    ),
    "a pattern that backtracks": lambda: use(fields([{"pattern": "^(a|aa)+$"}]), arguments={"p0": "a" * 80 + "!"}),
    "a 1 MB description of one word": lambda: use({}, "a" * 1_000_000),
    "a 1 MB description of short sentences": lambda: use({}, "Go on. " * 150_000),
    "a 100 MB query": lambda: tools(100).search("job " * 25_000_000),
    "a logged message of 1,000,000 blank lines": lambda: log("\n" * 1_000_000 + "Hi"),
    "a macro of 5,000 lines": lambda: macro("wait 1\n" * 5000),
    "a macro of 100,000 lines": lambda: macro("wait 1\n" * 100_000),
    "a 100 MB macro": lambda: macro("wait 1\n" * 15_000_000),
    "a 100 MB opcode": lambda: Opcode.parse(f'app#title("{"a" * 100_000_000}")'),
    "an opcode nested 100,000 deep": lambda: Opcode.parse("app#title(" + "[" * 100_000),
    "50,000 opcodes in one call": lambda: Opcode.parse("app#save;" * 50_000),
    "a scan that meets a 1 GB file": scan_of_a_large_file,
}


def attempt(name: str, folder: str, results) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    os.chdir(folder)
    warnings.simplefilter("ignore")
    try:
        CASES[name]()
        outcome = "works"
    except UIMCPError as error:
        outcome = f"refused: {str(error)[:110]}"
    except BaseException as error:
        outcome = f"FAILED: {type(error).__name__}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    results.put([f"{time.process_time():.1f}", peak, outcome])


def measure(name: str) -> list:
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=attempt, args=(name, folder, results))
        child.start()
        child.join()
    return [name, *(["", "", f"FAILED: exit code {child.exitcode}"] if child.exitcode else results.get())]


if __name__ == "__main__":
    rows = [measure(name) for name in CASES if all(word in name for word in sys.argv[1:])]
    print_table("Time and memory include making the input", ["input", "CPU s", "peak MB", "outcome"], rows)
    sys.exit(any(row[-1].startswith("FAILED") for row in rows))
