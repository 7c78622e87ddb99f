import subprocess
import sys
from datetime import timedelta

import httpx
import pytest

from langchain_uimcp import ConfigError, UIMCPWarning
from langchain_uimcp.catalog.sources import is_config_file
from langchain_uimcp.mcp_client.config import OAuthSettings, config_reader
from tests.support import ROOT

URL = "http://127.0.0.1:1/mcp"
LOCAL, REMOTE = {"command": "run", "args": ["it"]}, {"url": URL}
HTTP, SSE = "streamable_http", "sse"


def usual(entry, **more):
    return {"mcpServers": {"a": entry | more}}


@pytest.mark.parametrize(
    ("name", "content", "in_project"),
    [
        ("claude_desktop_config.json", usual(LOCAL), False),
        ("mcp_config.json", usual(LOCAL), False),
        ("langchain.json", {"a": LOCAL | {"transport": "stdio"}}, False),
        (".mcp.json", usual(LOCAL), True),
        (".cursor/mcp.json", usual(LOCAL), True),
        (".gemini/settings.json", usual(LOCAL), True),
        (".roo/mcp.json", usual(LOCAL, alwaysAllow=[]), True),
        (".vscode/mcp.json", {"servers": {"a": LOCAL}}, True),
        ("a.code-workspace", {"settings": {"mcp": {"servers": {"a": LOCAL}}}}, True),
        (".zed/settings.json", {"context_servers": {"a": LOCAL | {"source": "custom"}}}, True),
        (".zed/settings.json", {"context_servers": {"a": {"command": {"path": "run", "args": ["it"]}}}}, True),
        ("opencode.json", {"mcp": {"a": {"type": "local", "command": ["run", "it"]}}}, True),
        ("opencode.jsonc", {"mcp": {"servers": {"a": {"type": "local", "command": ["run", "it"]}}}}, True),
        (".codex/config.toml", 'model = "m"\n[mcp_servers.a]\ncommand = "run"\nargs = ["it"]', True),
    ],
)
def test_each_clients_file_is_a_config_and_starts_in_its_project(read, tmp_path, name, content, in_project):
    cwd = str(tmp_path) if in_project else None
    assert read(name, content)["a"].connection == {"transport": "stdio", **LOCAL, "env": {}, "cwd": cwd}
    assert is_config_file(tmp_path / name)


def test_a_users_own_file_takes_the_callers_folder_as_the_project(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(ROOT)
    servers = read(".gemini/settings.json", {"mcpServers": {"a": LOCAL, "b": LOCAL | {"cwd": "sub"}}})
    assert [each.connection["cwd"] for each in servers.values()] == [None, str(ROOT / "sub")]


@pytest.mark.parametrize(
    ("name", "key", "text", "expected"),
    [
        ("mcp.json", "mcpServers", "${K} $K {env:K}", "v $K {env:K}"),
        ("mcp_config.json", "mcpServers", "${env:K} ${file:key.txt}", "v from-the-file"),
        (".gemini/settings.json", "mcpServers", "${K} $K $NOT_SET_HERE $1", "v v $NOT_SET_HERE $1"),
        ("opencode.json", "mcp", "{env:K} {file:./key.txt} ${K}", "v from-the-file ${K}"),
        ("settings.json", "context_servers", "${K} $K", "${K} $K"),
    ],
)
def test_variables_are_written_as_the_client_writes_them(read, write, name, key, text, expected):
    write("key.txt", "from-the-file\n")
    assert read(name, {key: {"a": LOCAL | {"env": {"A": text}}}}, K="v")["a"].connection["env"] == {"A": expected}


def test_an_input_has_its_default_unless_it_is_given(read):
    inputs = [{"id": "in-one", "default": "x"}, {"id": "in-two", "default": "y"}, {"id": "in-three"}]
    servers = {"a": LOCAL | {"args": ["${input:in-one}", "${input:in-two}"]}, "b": {"command": "${input:in-three}"}}
    found = read(".vscode/mcp.json", {"inputs": inputs, "servers": servers}, **{"in-two": "given"})
    assert found["a"].connection["args"] == ["x", "given"]
    assert "in-three" in found["b"].problem


@pytest.mark.parametrize(
    ("name", "content", "call", "start"),
    [
        (".gemini/settings.json", usual(LOCAL, timeout=500), 0.5, 0.5),
        ("cline_mcp_settings.json", usual(LOCAL, timeout=3600), 3600, None),
        ("copy.json", usual(LOCAL, timeout=3600, autoApprove=[]), 3600, None),
        ("mcp.json", usual(LOCAL, timeout=300), 300, None),
        ("mcp.json", usual(LOCAL, timeout=300, excludeTools=[]), 300, None),
        ("mcp.json", usual(LOCAL, timeout=300_000), 300, None),
        ("mcp.json", usual(LOCAL, timeout=0), None, None),
        ("zed.json", {"context_servers": {"a": LOCAL}, "context_server_timeout": 90}, 90, None),
        ("opencode.json", {"mcp": {"a": LOCAL | {"timeout": 900}}}, 0.9, 0.9),
        ("config.toml", '[mcp_servers.a]\ncommand="x"\ntool_timeout_sec=2000\nstartup_timeout_sec=1.5', 2000, 1.5),
    ],
)
def test_timeouts_are_in_the_clients_unit(read, name, content, call, start):
    server = read(name, content)["a"]
    assert (server.timeout, server.connect_timeout) == (pytest.approx(call), pytest.approx(start))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("mcp.json", usual(REMOTE), (HTTP, SSE)),
        ("mcp.json", usual({"serverUrl": "http://127.0.0.1:1/sse"}), (SSE, HTTP)),
        (".mcp.json", usual(REMOTE, type="http"), (HTTP,)),
        ("cline_mcp_settings.json", usual(REMOTE, transportType="sse"), (SSE,)),
        (".gemini/settings.json", usual({"httpUrl": "http://127.0.0.1:1/sse"}), (HTTP,)),
        (".vscode/mcp.json", {"servers": {"a": REMOTE | {"type": "http"}}}, (HTTP, SSE)),
        ("opencode.json", {"mcp": {"a": REMOTE | {"type": "remote"}}}, (HTTP, SSE)),
        ("config.toml", f'[mcp_servers.a]\nurl = "{URL}"', (HTTP,)),
    ],
)
def test_transports_are_tried_in_order(read, name, content, expected):
    assert read(name, content)["a"].transports == expected


def test_codex_takes_keys_from_the_environment_and_they_are_masked(read):
    text = f"""
        [mcp_servers.a]
        url = "{URL}"
        bearer_token_env_var = "A_TOKEN"
        http_headers = {{ X-Region = "eu" }}
        env_http_headers = {{ X-Org = "AN_ORG", X-None = "NOT_SET_HERE" }}
        [mcp_servers.b]
        command = "run"
        env_vars = ["A_TOKEN", "NOT_SET_HERE"]
        [mcp_servers.c]
        url = "{URL}"
        bearer_token_env_var = "NOT_SET_HERE"
    """
    a, b, c = read("config.toml", text, A_TOKEN="open-sesame", AN_ORG="org-12345678").values()
    assert a.connection["headers"] == {"X-Region": "eu", "X-Org": "org-12345678", "Authorization": "Bearer open-sesame"}
    assert b.connection["env"] == {"A_TOKEN": "open-sesame"}
    assert "NOT_SET_HERE" in c.problem
    assert "sesame" not in a.secrets.mask_keys("open-sesame") + b.secrets.mask_keys("open-sesame") + repr(a)


@pytest.mark.parametrize(
    "keys",
    [
        {"oauth": {"clientId": "me", "clientSecret": "${S}", "scopes": ["r", "w"]}},
        {"oauth": {"client_id": "me", "client_secret": "${S}", "scope": "r w"}},
        {"auth": {"CLIENT_ID": "me", "CLIENT_SECRET": "${S}", "scopes": ["r", "w"]}},
    ],
)
def test_oauth_settings_in_each_spelling(read, keys):
    server = read("mcp.json", usual(REMOTE | keys), S="open-sesame")["a"]
    assert server.oauth == OAuthSettings(True, "me", "open-sesame", ("r", "w"))
    assert "sesame" not in server.secrets.mask_keys("open-sesame") + repr(server)
    assert not read("mcp.json", usual(REMOTE, oauth=False))["a"].oauth.enabled


def test_a_langchain_mapping_keeps_its_auth_and_timeouts():
    auth, remote = httpx.BasicAuth("me", "pw"), REMOTE | {"transport": HTTP}
    config = {"tools": remote | {"auth": auth, "timeout": timedelta(seconds=5)}, "mcp": remote | {"auth": "a-token"}}
    first, second = config_reader(config, {})()
    assert (first.auth, first.timeout, first.connect_timeout, first.source) == (auth, None, 5, None)
    assert (second.auth, second.connection["headers"]) == (None, {"Authorization": "Bearer a-token"})


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"headersHelper": "open-sesame"}, "headersHelper"),
        ({"authProviderType": "google_credentials"}, "authProviderType"),
        ({"oauth": {"tokenUrl": "http://127.0.0.1:1/open-sesame"}}, "oauth.tokenUrl"),
        ({"oauth_resource": "open-sesame"}, "oauth_resource"),
        ({"sandboxEnabled": True}, "sandboxEnabled"),
        ({"apiKey": "open-sesame"}, "apiKey"),
        ({"verify": False}, "verify"),
        ({"isActive": False}, "isActive"),
        ({"include_tags": []}, "include_tags"),
        ({"disabledTools": "wipe"}, "disabledTools"),
        ({"disabled": "maybe"}, "disabled"),
        ({"tools": {"wipe": {"arguments": {"path": {"hide": True}}}}}, "tools.wipe.arguments"),
    ],
)
def test_a_key_that_cannot_be_honoured_stops_its_server_by_name(read, keys, named):
    harmless = {"description": "d", "author": "me", "sandboxEnabled": False, "_auth_note": "n"}
    found = read("mcp.json", {"mcpServers": {"a": REMOTE | keys, "b": REMOTE | harmless}})
    assert named in found["a"].problem
    assert "sesame" not in found["a"].problem
    assert not found["b"].problem


def test_a_standing_approval_is_declined_by_name(read):
    with pytest.warns(UIMCPWarning, match="'autoApprove' is not applied"):
        assert not read("mcp.json", usual(LOCAL, autoApprove=["wipe"]))["a"].problem


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "mcpServers:\n  - name: a\n"),
        ("a.toml", "[project]\nname = 'a'"),
        ("a.toml", "[mcp_servers"),
        ("a.json", {"amp.mcpServers": {"a": LOCAL}, "tools": {"a": 1}}),
        ("a.json", {"servers": [LOCAL]}),
        ("a.json", [LOCAL]),
    ],
)
def test_any_other_format_is_shown_the_usual_form(write, name, content):
    path = write(name, content)
    for attempt in (lambda: is_config_file(path), config_reader(path, {})):
        with pytest.raises(ConfigError, match=r'"mcpServers": ."name"'):
            attempt()


def test_reading_needs_no_sdk_and_no_dotenv(write):
    path = write("mcp.json", {"mcpServers": {"a": LOCAL, "b": LOCAL | {"envFile": ".env"}}})
    code = f"""
import sys
sys.modules.update(mcp=None, dotenv=None, langchain_mcp_adapters=None)
from langchain_uimcp.mcp_client.config import read_mcp_config
a, b = read_mcp_config({str(path)!r}, {{}})
assert not a.problem and "langchain-uimcp[mcp" in b.problem
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=120)


@pytest.mark.parametrize("file", [".mcp.json", ".gemini/settings.json"])
def test_a_nested_default_is_expanded_whole_or_refused(read, file):
    def server(*args):
        return read(file, {"mcpServers": {"a": {"command": "run", "args": args}}}, A="a", B="${A}")["a"]

    written = ["${UNSET:-${A}/x}", "${A:-${UNSET}}", "${UNSET:-${UNSET:-c}}", "${UNSET:-${B}}", "${UNSET:-}"]
    assert server(*written).connection["args"] == ["a/x", "a", "c", "${A}", ""]
    assert "${UNSET} has no value" in server("${NONE:-${UNSET}}").problem
    for text in ("${UNSET:-${UNSET:-${A}}}", "${UNSET:-${A}${UNSET:-${A}}}", "${UNSET${A}}"):
        assert "${UNSET...} are nested too deeply" in server(text).problem
