"""Names and rules when a server is down at the start."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_uimcp import ConfigError
from langchain_uimcp.catalog.known_tools import KnownTools
from langchain_uimcp.catalog.spec import ToolSpec, UnsureName
from tests.support import FIXTURES
from tests.support.live_mcp import file_servers, live
from tests.support.model import Scripted, call
from tests.support.processes import wait_until
from tests.support.ways import Agent

pytestmark = pytest.mark.filterwarnings("ignore:MCP server")
HUB, LAB = "delete_file star", "delete_file merge"
HUB_NAMES = {"hub/delete_file": "hub_delete_file", "hub/star": "star"}
ALL_NAMES = HUB_NAMES | {"lab/delete_file": "lab_delete_file", "lab/merge": "merge"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UIMCP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def names(folder, *, prefix=False, **tools):
    with live(file_servers(folder, **tools), tool_name_prefix=prefix) as catalog:
        return catalog.names


def test_a_restart_during_an_outage_keeps_every_name(tmp_path):
    assert names(tmp_path, hub=HUB, lab=LAB) == ALL_NAMES
    assert names(tmp_path, hub=HUB, lab=None) == HUB_NAMES
    with live(file_servers(tmp_path, hub=HUB, lab=None)) as catalog:
        assert catalog.names == HUB_NAMES
        file_servers(tmp_path, lab=f"{LAB} star")
        wait_until(lambda: not catalog.failures)
        assert catalog.names == ALL_NAMES | {"lab/star": "lab_star"}


def test_what_was_remembered_changes_nothing_when_all_servers_are_up(tmp_path):
    names(tmp_path, hub=HUB, lab=LAB)
    assert names(tmp_path, hub=HUB, lab="merge")["hub/delete_file"] == "delete_file"


def test_the_stored_format_opens_and_a_damaged_file_is_replaced(tmp_path, cache):
    names(tmp_path, hub="other", lab="other")
    (file,) = cache.glob("tool-names/*")
    stored = (FIXTURES / "tool_names_v1.json").read_text()
    file.write_text(stored)
    assert names(tmp_path, hub=HUB, lab=None) == HUB_NAMES
    for damaged in ('{"version": 1, "serv', '{"version": 1, "servers": {"hub": 3, "lab": [null]}}'):
        file.write_text(damaged)
        assert names(tmp_path, hub=HUB, lab=LAB) == ALL_NAMES
        assert json.loads(file.read_text()) == json.loads(stored)


def test_the_least_recently_used_names_go_when_the_cache_is_full(cache, monkeypatch):
    monkeypatch.setattr("langchain_uimcp.catalog.known_tools._BYTES_ON_DISK", 2 * 4096)
    for server in "abac":
        for file in cache.glob("tool-names/*"):
            os.utime(file, (0, file.stat().st_mtime - 60))
        KnownTools([server]).update({server: ["tool"]})
    assert [server for server in "abc" if KnownTools([server]).read()] == ["a", "c"]


def test_a_cache_that_cannot_be_written_is_harmless(tmp_path, cache):
    cache.write_text("not a folder")
    assert names(tmp_path, hub=HUB, lab=LAB) == ALL_NAMES


@pytest.mark.parametrize("down", ["git", "git_lab"])
def test_prefixed_names_are_the_same_on_a_first_start_during_an_outage(tmp_path, down):
    tools = {"git": "lab_merge push", "git_lab": "merge"}
    first = names(tmp_path, prefix=True, **tools | {down: None})
    whole = names(tmp_path, prefix=True, **tools)
    assert first and first.items() <= whole.items() and len(set(whole.values())) == 3
    assert (whole["git/push"], whole["git_lab/merge"]) == ("git_push", "git_lab_merge")


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        ({}, True),
        ({"archived": "hub_delete_file"}, False),
        ({"archived": "HUB/delete_*"}, False),
        ({"allow": ["hub_delete_file"]}, True),
        ({"allow": ["hub_*", "star"]}, False),
    ],
)
def test_rules_by_a_qualified_name_on_a_first_start_during_an_outage(tmp_path, options, runs):
    with live(file_servers(tmp_path, hub=HUB, lab=None)) as catalog:
        model = Scripted(script=[call("delete_file")])
        result = Agent("middleware", model, catalog, always="hub_delete_file", **options).say("Hello")[-2]
    assert result.text.isdigit() == runs == ("delete_file" in model.seen[0].shown)


def test_a_removal_holds_for_a_server_that_comes_late(tmp_path):
    with live(file_servers(tmp_path, hub=HUB, lab=None)) as catalog:
        assert catalog.remove("*/delete_file") == ["hub/delete_file"] and catalog.remove("lab/merge") == []
        file_servers(tmp_path, lab=f"{LAB} fork")
        wait_until(lambda: not catalog.failures)
        assert list(catalog.names) == ["hub/star", "lab/fork"]
        with pytest.raises(ConfigError, match="No tool matches"):
            catalog.remove("lab/nothing")


def test_a_tool_added_in_an_outage_keeps_the_other_names_that_it_came_with(tmp_path):
    with live(file_servers(tmp_path, hub=HUB, lab=None)) as catalog:
        catalog.internal.add([ToolSpec("docs", "wipe", "Wipe it.", {}, unsure_names=(UnsureName("wiki/wipe"),))])
        assert catalog.remove("wiki/wipe") == ["docs/wipe"]


def test_servers_that_list_at_once_are_all_remembered():
    servers = [f"server{number}" for number in range(16)]
    with ThreadPoolExecutor(len(servers)) as pool:
        list(pool.map(lambda server: KnownTools(servers).update({server: ["tool"]}), servers))
    assert KnownTools(servers).read().keys() == set(servers)
