import pytest

from langchain_uimcp.mcp_client.config import OAuthSettings

URL = "http://127.0.0.1:1/mcp"
STDIO = {"type": "stdio", "command": "run", "args": ["x"], "env": {"K": "v"}}


@pytest.mark.parametrize("file", ["cline_mcp_settings.json", "copy.json"])
def test_a_nested_connection_is_read_with_the_rules_beside_it(read, file):
    entries = {
        "local": {"transport": STDIO, "timeout": 1800, "disabledTools": ["wipe"], "metadata": {"source": "cli"}},
        "remote": {"transport": {"type": "sse", "url": URL, "note": "mine"}, "headers": {"Old": "key"}},
        "off": {"transport": STDIO, "disabled": True},
        "odd": {"transport": STDIO | {"disabled": True}},
    }
    local, remote, odd = read(file, {"mcpServers": entries}).values()
    assert local.connection == {"transport": "stdio", "command": "run", "args": ["x"], "env": {"K": "v"}, "cwd": None}
    assert local.timeout == 1800 and local.offers("read") and not local.offers("wipe")
    assert remote.connection == {"transport": "sse", "url": URL, "headers": {}}
    assert '"transport.disabled" is not supported' in odd.problem


def test_clines_registered_client_is_used_and_its_tokens_are_not(read):
    state = {"tokens": {"access_token": "made-up"}, "redirectUrl": "http://127.0.0.1:3/cline", "lastError": "x"}
    entries = {
        "known": {"url": URL, "oauth": state, "oauthClient": {"clientId": "app", "clientSecret": "${S}"}},
        "plain": {"url": URL, "oauth": state},
        "off": {"url": URL, "oauth": False, "oauthClient": {"clientId": "app"}},
    }
    servers = read("cline_mcp_settings.json", {"mcpServers": entries}, S="hidden").values()
    expected = [OAuthSettings(client_id="app", client_secret="hidden"), OAuthSettings(), OAuthSettings(enabled=False)]
    assert [each.oauth for each in servers] == expected
    assert [each.connection["headers"] for each in servers] == [{}, {}, {}]
