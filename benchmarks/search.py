"""Recall, speed and memory of the search, beside LangChain's retrievers in the same run."""

import json
import resource
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from common import data_folder, print_table, read_lines
from langchain.agents.middleware.tool_search import BM25ToolRetriever, EmbeddingToolRetriever
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_uimcp import Catalog, LocalEmbeddings

warnings.filterwarnings("ignore", ".*beta")


def peer_search(retriever, catalog):
    """The peer sees each tool's server, as it does with `langchain.mcp`."""
    ids = {name: key for key, name in catalog.names.items()}
    tools = [
        tool.model_copy(update={"metadata": {"mcp": {"server": {"name": ids[tool.name].partition("/")[0]}}}})
        for tool in catalog
    ]
    return lambda query: [ids[hit.tool.name] for hit in retriever.retrieve(query, tools, None)]


def our_search(catalog):
    return lambda query: [hit.id for hit in catalog.search(query)]


def recall(data):
    rows = {}
    for name in ("devtools", "livemcp", "metatool"):
        path, queries = data / name / "catalog.json", read_lines(data / name / "queries.jsonl")
        lexical = Catalog.from_file(path, embeddings=None)
        for label, search in {
            "ours, with `[local]`": our_search(Catalog.from_file(path, embeddings=LocalEmbeddings())),
            "ours, lexical": our_search(lexical),
            "`EmbeddingToolRetriever`": peer_search(EmbeddingToolRetriever(LocalEmbeddings()), lexical),
            "`BM25ToolRetriever`": peer_search(BM25ToolRetriever(), lexical),
        }.items():
            found = [len(set(search(q["query"])) & set(q["gold"])) / len(q["gold"]) for q in queries]
            rows.setdefault(label, [label]).append(f"{statistics.fmean(found):.3f}")
    print_table("recall@5", ["", "devtools", "livemcp", "metatool"], list(rows.values()))


def median_ms(search, queries):
    """Each query is new, so no cache of results helps."""
    search("warm up")
    times = []
    for query in queries:
        started = time.perf_counter()
        search(query)
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def measure(path, label, embeddings, queries):
    """Run in a new process. The start includes loading the model, and excludes importing LangChain."""
    started = time.perf_counter()
    catalog = Catalog.from_file(path, embeddings=embeddings)
    catalog.search("first")
    start = time.perf_counter() - started
    search = median_ms(catalog.search, queries)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return [len(catalog), label, f"{start:.2f}", f"{search:.2f}", peak]


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(measure, *arguments).result()


def speed(data):
    path = data / "toucan/catalog.json"
    queries = list(dict.fromkeys(line["query"] for line in read_lines(data / "devtools/queries.jsonl")))
    servers = json.loads(path.read_bytes())["servers"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.json")
        large.write_text(json.dumps({"servers": {f"{s}-{n}": v for n in range(10) for s, v in servers.items()}}))
        # Random vectors of MiniLM's size stand in at scale: embedding 30,000 tools would take a quarter of an hour.
        searches = {"lexical": None, "fused, random vectors": DeterministicFakeEmbedding(size=384)}
        for source, extra in ((path, {"fused, MiniLM": LocalEmbeddings()}), (large, {})):
            for label, embeddings in (searches | extra).items():
                in_new_process(source, label, embeddings, queries[:1])  # puts the vectors on disk
                rows.append(in_new_process(source, label, embeddings, queries))
    print_table("toucan, and ten times it", ["tools", "search", "warm start, s", "search, ms", "peak MB"], rows)
    catalog = Catalog.from_file(path, embeddings=None)
    ours, peer = (median_ms(s, queries) for s in (our_search(catalog), peer_search(BM25ToolRetriever(), catalog)))
    print(f"\nLexical search of toucan: {ours:.2f} ms; BM25ToolRetriever: {peer:.1f} ms, {peer / ours:.0f} times that.")


if __name__ == "__main__":
    folder = data_folder(__doc__)
    recall(folder)
    speed(folder)
