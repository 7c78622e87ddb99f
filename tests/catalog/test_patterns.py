"""One pattern language, in every option that takes patterns."""

import contextlib
import enum
import itertools
import sys

import pytest
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, ConfigError, ToolResultCache, UIMCPMiddleware, UIMCPWarning, bind_tools
from langchain_uimcp.access.view import AccessRules, ToolView
from langchain_uimcp.catalog.patterns import Patterns
from tests.support import need_modules
from tests.support.model import Scripted, call
from tests.support.ways import WAYS, Agent, demo_catalog

NOT_PATTERNS = [{"delete_all": False}, True, 3, b"read", ["read", None], [["read"]], [b"read"]]


def make(name, run=lambda: "ran", **options):
    return StructuredTool.from_function(run, name=name, description="Does it.", **options)


def catalog_of(*ids):
    catalog = Catalog(embeddings=None)
    for tool_id in ids:
        server, _, name = tool_id.partition("/")
        catalog.add(make(name), server=server)
    return catalog


def view_of(catalog, **rules):
    return ToolView(catalog.internal.snapshot(), AccessRules(**{key: Patterns(each) for key, each in rules.items()}))


def visible(catalog, **rules):
    return [entry.id for entry in view_of(catalog, **rules).tools]


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("read*", ["files/read_file"]),
        ("READ*/*", ["readwise/delete"]),
        ("readwise", []),
        ("readwise_delete", ["readwise/delete"]),
        ("del*", ["readwise/delete", "files/delete"]),
        ("*/delete", ["readwise/delete", "files/delete"]),
        ("files/*", ["files/read_file", "files/delete"]),
        ("files#del*", ["files/delete"]),
        ("*wipe", ["odd/files/wipe"]),
        ("*wise*", []),
    ],
)
def test_a_pattern_means_the_same_whether_it_grants_or_restricts(pattern, meant):
    ids = ["readwise/delete", "files/read_file", "files/delete", "odd/files/wipe"]
    catalog = catalog_of(*ids)
    assert visible(catalog, allowed=pattern) == meant
    assert visible(catalog, archived=pattern) == [each for each in ids if each not in meant]
    entries = catalog.internal.snapshot().entries
    assert [entry.id for entry in entries if Patterns(pattern).match_any(entry.names_for_rules)] == meant


def test_a_prefix_that_the_adapter_adds_is_no_part_of_the_name():
    need_modules("langchain_mcp_adapters")
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool
    from mcp.types import Tool

    definition = Tool(name="delete", inputSchema={"type": "object", "properties": {}})
    tool = convert_mcp_tool_to_langchain_tool(object(), definition, server_name="readwise", tool_name_prefix=True)
    first = Catalog([tool], embeddings=None)
    for catalog in (first, Catalog(first, embeddings=None)):
        assert not visible(catalog, allowed="read*")
        assert visible(catalog, allowed="del*") and visible(catalog, allowed="readwise_delete")


def test_a_restriction_by_a_glob_over_a_prefix_is_refused():
    catalog = catalog_of("hub/delete", "lab/delete")
    for restrict in (lambda: visible(catalog, archived="hub_del*"), lambda: catalog.remove("lab/*", "hub_del*")):
        with pytest.raises(ConfigError, match=r"Write 'hub/del\*'"):
            restrict()


def test_a_name_that_two_servers_have_restricts_both_and_grants_neither():
    catalog = catalog_of("docs/query", "prod/query")
    assert visible(catalog, archived="query") == []
    with pytest.warns(UIMCPWarning, match=r"'\*/query' for all"):
        assert visible(catalog, allowed="query") == visible(catalog, archived="*", promoted="query") == []
        relaxed = view_of(catalog, read_only="query")
    restricted = view_of(catalog, read_only="*/query", read_first="query")
    assert all(view.reads_first(entry) for view in (relaxed, restricted) for entry in view.tools)


def test_a_namesake_that_comes_later_is_not_allowed():
    catalog = catalog_of("docs/query")
    assert visible(catalog, allowed="query") == ["docs/query"]
    catalog.add(make("query"), server="prod")
    assert visible(catalog, allowed="query") == ["docs/query"]


def test_a_namesake_of_the_agents_own_tool_is_not_allowed():
    snapshot = catalog_of("prod/query").internal.snapshot().beside(frozenset({"query"}), None)
    with pytest.warns(UIMCPWarning, match="prod/query"):
        assert ToolView(snapshot, AccessRules(allowed=Patterns("query"))).tools == []


@pytest.mark.parametrize("value", NOT_PATTERNS, ids=repr)
def test_a_value_that_is_no_list_of_patterns_is_refused(value):
    for option in ("allow", "always", "archived", "read_first", "read_only"):
        with pytest.raises(ConfigError):
            UIMCPMiddleware(embeddings=None, **{option: value})
    for option in ("tools", "trusted_servers"):
        with pytest.raises(ConfigError):
            ToolResultCache(**{option: value})


@pytest.mark.parametrize("way", WAYS)
def test_an_allow_function_that_returns_a_mapping_allows_nothing(way):
    ran, model = [], Scripted(script=[call("list_channels")])
    agent = Agent(way, model, demo_catalog(ran), allow=lambda _: {"list_channels": False})
    with pytest.warns(UIMCPWarning, match="not a dict"), contextlib.suppress(KeyError):
        agent.say("Hello")
    assert not ran and "list_channels" not in model.seen[0].shown


def test_only_a_marked_tool_is_a_hand_off():
    role = enum.Enum("Role", "PARENT")
    catalog, model = demo_catalog(), Scripted()
    catalog.add([make("transfer_to_savings"), make("email_guardians", lambda: role.PARENT)])
    catalog.add(make("escalate", metadata={"handoff": True}), server="team")
    bind_tools(model, catalog, policy="lean").invoke("Hello")
    assert set(model.seen[0].bound) == {"escalate", "tools_find"}


def test_a_returning_caller_does_no_more_work_among_many_views():
    catalog = catalog_of(*(f"s{number}/get_{number}" for number in range(14)))
    lists = [[f"s{number}/*" for number in chosen] for chosen in itertools.combinations(range(14), 5)]
    scripted = Scripted()
    model = bind_tools(scripted, catalog, allow=lambda config: lists[config["configurable"]["user_id"]])

    def function_calls(users):
        counter = itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            for user in range(users):
                scripted.seen.clear()
                model.invoke("Hello", {"configurable": {"user_id": user}})
        finally:
            sys.setprofile(None)
        return next(counter)

    function_calls(20)
    among_few = function_calls(20)
    for allowed in lists:
        view_of(catalog, allowed=allowed)
    function_calls(1)  # so many new globs have emptied the cache of `re`, which the first call refills
    assert len(lists) > 2000 and function_calls(20) < 1.02 * among_few
