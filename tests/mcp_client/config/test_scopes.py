import json

import pytest

from langchain_uimcp import ConfigError, UIMCPWarning
from langchain_uimcp.catalog.sources import is_config_file
from langchain_uimcp.mcp_client.config import config_reader
from tests.mcp_client.config.test_access import ALL, BOTH, LOCAL, NO_WIPE, ONLY_B, offered

CLAUDE, GEMINI = "home/.claude.json", "shop/.gemini/settings.json"
SWITCHES = "home/.gemini/mcp-server-enablement.json"
DENY_WIPE = {"permissions": {"deny": ["mcp__a__wipe"]}}


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    (tmp_path / "shop" / "src").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path / "shop"


@pytest.mark.parametrize("folder", [".", "src"])
def test_the_current_projects_servers_join_and_replace_the_users(read, shop, monkeypatch, folder):
    monkeypatch.chdir(folder)
    projects = {
        f"{shop}/": {"mcpServers": {"b": {"command": "own"}, "c": LOCAL}, "allowedTools": [], "history": ["\ud83d"]},
        f"{shop}-other": {"mcpServers": {"d": LOCAL}},
        str(shop.parent): {"mcpServers": {"e": LOCAL}, "disabledMcpServers": ["a"]},
    }
    servers = read(CLAUDE, {"mcpServers": BOTH, "projects": projects})
    assert {name: each.connection["command"] for name, each in servers.items()} == {"a": "run", "b": "own", "c": "run"}


def test_a_config_with_only_projects_is_read_as_a_file_a_copy_or_a_mapping(read, write, shop):
    write("shop/.claude/settings.json", DENY_WIPE)
    config = {"projects": {str(shop): {"mcpServers": BOTH | {"c": LOCAL}, "disabledMcpServers": ["c"]}}}
    assert is_config_file(write(CLAUDE, config))
    assert offered(read(CLAUDE, config).values()) == NO_WIPE
    assert offered(read("copy.json", config).values()) == NO_WIPE
    assert offered(config_reader(config, {})()) == NO_WIPE


def test_a_folder_with_no_servers_is_named(read):
    with pytest.warns(UIMCPWarning, match="no servers for .*shop"):
        assert read(CLAUDE, {"projects": {"/elsewhere": {"mcpServers": BOTH}}}) == {}


@pytest.mark.parametrize("config", [CLAUDE, "shop/.mcp.json"])
@pytest.mark.parametrize("file", ["home/.claude/settings", "shop/.claude/settings", "shop/.claude/settings.local"])
def test_claude_codes_denials_count_from_every_scope(read, write, monkeypatch, config, file):
    monkeypatch.chdir("src")
    assert offered(read(config, {"mcpServers": BOTH}).values()) == ALL
    write(f"{file}.json", DENY_WIPE)
    assert offered(read(config, {"mcpServers": BOTH}).values()) == NO_WIPE


def test_a_projects_server_that_the_user_turned_down_stays_off_in_a_worktree_too(read, write, shop):
    write(CLAUDE, {"projects": {str(shop): {"disabledMcpjsonServers": ["a"]}}})
    write("branch/.git", f"gitdir: {shop}/.git/worktrees/branch\n")
    for folder, expected in [("shop", ONLY_B), ("branch", ONLY_B), ("other", ALL)]:
        assert offered(read(f"{folder}/.mcp.json", {"mcpServers": BOTH}).values()) == expected


@pytest.mark.parametrize(
    ("config", "file", "content"),
    [
        (GEMINI, SWITCHES, {"A": {"enabled": False}, "b": {"enabled": True}}),
        (GEMINI, "home/.gemini/settings.json", {"mcp": {"excluded": ["a"]}}),
        ("home/.gemini/settings.json", GEMINI, {"mcp": {"excluded": ["a"]}}),
    ],
)
def test_gemini_clis_switches_count_from_every_scope(read, write, config, file, content):
    write(file, content)
    assert offered(read(config, {"mcpServers": BOTH}).values()) == ONLY_B


def test_a_clients_folder_can_be_moved(read, write, tmp_path):
    write("moved/settings.json", DENY_WIPE)
    write("moved/.gemini/mcp-server-enablement.json", {"a": {"enabled": False}})
    moved = str(tmp_path / "moved")
    assert offered(read("shop/.mcp.json", {"mcpServers": BOTH}, CLAUDE_CONFIG_DIR=moved).values()) == NO_WIPE
    assert offered(read(GEMINI, {"mcpServers": BOTH}, GEMINI_CLI_HOME=moved).values()) == ONLY_B


@pytest.mark.parametrize(("config", "file"), [(CLAUDE, "shop/.claude/settings.json"), (GEMINI, SWITCHES)])
@pytest.mark.parametrize("content", [json.dumps(DENY_WIPE)[:-1], '["a"]', None])
def test_a_file_of_denials_that_cannot_be_read_stops_everything(read, write, config, file, content):
    path = write(file, content or "")
    if content is None:
        path.unlink()
        path.symlink_to("gone")
    with pytest.raises(ConfigError, match=path.name):
        read(config, {"mcpServers": BOTH})


def test_a_denial_of_the_wrong_type_is_refused(read, write, shop):
    write(SWITCHES, {"a": False})
    with pytest.raises(ConfigError, match=r"enablement\.json: 'a' must be"):
        read(GEMINI, {"mcpServers": BOTH})
    with pytest.raises(ConfigError, match='"projects" must be an object'):
        read(CLAUDE, {"mcpServers": BOTH, "projects": {str(shop): ["a"]}})
    write("shop/.claude/settings.json", {"permissions": "deny"})
    assert '"permissions" must be' in read(CLAUDE, {"mcpServers": BOTH})["a"].problem
