"""What warming and the optimizer change. Each conversation is warmed by the other conversations only."""

from common import data_folder, print_table
from langgraph.store.memory import InMemoryStore
from study import DataSet

from langchain_uimcp import MCPOptimizer, Memory, ToolDistiller
from langchain_uimcp.comparison.replay.results import figures
from langchain_uimcp.comparison.replay.strategies import Strategy
from langchain_uimcp.providers.prices import Prices
from langchain_uimcp.ranking.policy import Provider

BILL = {"lean": "uncached", "directory": "cached"}


def play(data, policy, **options):
    strategy = Strategy("", policy, options)
    row = figures(data.play(strategy), Prices.of({}, Provider()))
    return f"{row['finds']:.1f} / {row[BILL[policy]]:,}" + (f", {row['failed']} failed" if row["failed"] else "")


def warming(store):
    return {"warming": True, "store": store, "scope": lambda config: config["configurable"]["thread_id"]}


def left_out(learned, names):
    """A store in which each conversation's scope has what all the others taught."""
    store, taught = InMemoryStore(), {name: Memory(learned, name).records("usage") for name in names}
    for name in names:
        for record in (record for other in names if other != name for record in taught[other]):
            Memory(store, name).save("usage", record.data)
    return store


def shared_first_uses(data):
    tools = [{call.tool for turn in each.turns for call in turn.calls} for each in data.conversations]
    known = sum(len(mine & set().union(*(t for t in tools if t is not mine))) for mine in tools)
    return known / sum(map(len, tools))


if __name__ == "__main__":
    folder, rows, reductions = data_folder(__doc__), [], []
    for name in ("devtools", "livemcp", "bfcl"):
        data = DataSet(folder / name / "catalog.json", folder / name / "conversations.jsonl")
        for policy in BILL:
            learned = InMemoryStore()
            cold = play(data, policy, **warming(learned))
            warm = play(data, policy, **warming(left_out(learned, [each.id for each in data.conversations])))
            optimizers = [MCPOptimizer(distiller=ToolDistiller(lossy=lossy)) for lossy in (False, True)]
            rows.append([name, f"`{policy}`", cold, warm, *(play(data, policy, optimizer=o) for o in optimizers)])
        print(f"{name}: {shared_first_uses(data):.0%} of a conversation's tools occur in another one.")
    print_table("finds / bill", ["set", "policy", "cold", "warmed", "optimizer", "lossy optimizer"], rows)
    for name in ("devtools", "livemcp", "bfcl", "toucan"):
        optimizers = [MCPOptimizer(distiller=ToolDistiller(lossy=lossy)) for lossy in (False, True)]
        exact, short = (each.optimize(folder / name / "catalog.json", progress=False) for each in optimizers)
        shares = [f"{result.token_reduction:.1f}%" for result in (exact, short)]
        reductions.append([name, exact.tokens_before, *shares, len(exact.near_duplicates)])
    print_table("Schema tokens saved", ["set", "tokens", "distilled", "extracts", "clusters"], reductions)
