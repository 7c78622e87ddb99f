"""`uimcp login` against a loopback authorization server, and what then uses its tokens."""

import contextlib
import hashlib
import json
import re
import subprocess
import sys
import webbrowser
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from langchain_uimcp import Catalog
from tests.support import ROOT, need_modules
from tests.support.cli import uimcp
from tests.support.oauth_server import ProtectedServer

need_modules("mcp")
pytestmark = [
    pytest.mark.filterwarnings("ignore::langchain_uimcp.UIMCPWarning"),
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and quoting"),
]
BROWSER = f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' %s"


@pytest.fixture
def server():
    with contextlib.closing(ProtectedServer()) as server:
        yield server


@pytest.fixture
def logins(tmp_path, monkeypatch):
    monkeypatch.setenv("UIMCP_LOGIN_DIR", str(tmp_path / "logins"))
    monkeypatch.setattr(webbrowser, "open", lambda url: pytest.fail("a browser was opened"))
    return tmp_path / "logins"


@pytest.fixture
def config(server, logins, tmp_path):
    def write(**entry):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": {"url": server.url} | entry}}))
        return tmp_path / "mcp.json"

    return write


@pytest.fixture
def expired(server, logins):
    """The first version of the format, as a process finds it after a restart."""
    logins.mkdir()
    file = logins / f"{hashlib.sha256(server.url.encode()).hexdigest()[:32]}.json"
    text = (ROOT / "tests/fixtures/login_v1.json").read_text()
    file.write_text(text.replace("https://crm.example.com", server.origin))
    server.clients["a-client"] = "a-client-secret"
    server.refresh_tokens.add("a-refresh-token")
    return file


def login(source):
    return uimcp("login", source, "crm", "--timeout", 30, BROWSER=BROWSER)


def whoami(catalog):
    return next(iter(catalog)).invoke({"name": "whoami", "args": {}, "id": "1", "type": "tool_call"}).text


def outcome(source):
    with Catalog.from_mcp(source, embeddings=None) as catalog:
        return catalog.failures.get("crm") or whoami(catalog)


def test_signing_in_and_out(server, config, logins):
    source = config()
    assert re.search(rf"401.*uimcp login {re.escape(str(source))} crm", outcome(source))
    result = login(source)
    assert result.returncode == 0, result.stderr
    assert server.authorizations[0]["scope"] == "basic"
    assert not any(token in result.stdout + result.stderr for token in [*server.tokens, *server.refresh_tokens])
    assert not any(path.stat().st_mode & 0o077 for path in [logins, *logins.iterdir()])
    with Catalog.from_mcp(source, embeddings=None) as catalog:
        assert whoami(catalog) == "I am owner" and not server.refreshes
        assert uimcp("logout", source, "crm").stdout == "Signed out of crm.\n"
        refusal = whoami(catalog)
        assert "401" in refusal and "uimcp login" in refusal and "may have taken effect" not in refusal
        assert login(source).returncode == 0 and whoami(catalog) == "I am owner"


def test_the_url_can_be_opened_by_hand_and_a_stray_request_does_not_end_the_wait(server, config):
    command = [sys.executable, "-m", "langchain_uimcp", "login", config(), "crm", "--no-browser", "--timeout", "30"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        url = httpx.URL(next(line for line in process.stderr if line.startswith("http")).strip())
        assert httpx.get(url.params["redirect_uri"], params={"code": "x", "state": "other"}).status_code == 404
        assert "close this page" in httpx.get(url, follow_redirects=True).text
        assert process.wait() == 0
    assert len(server.authorizations) == 1 and outcome(config()) == "I am owner"


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_a_registered_client_and_its_scopes(server, config, method):
    server.registers, server.client_auth, server.clients["ours"] = False, method, "s3cret/+"
    source = config(oauth={"clientId": "ours", "clientSecret": "s3cret/+", "scopes": ["read", "write"]})
    assert (result := login(source)).returncode == 0, result.stderr
    assert server.authorizations[0]["scope"] == "read write"
    server.tokens.clear()
    assert outcome(source) == "I am owner" and len(server.refreshes) == 1


@pytest.mark.parametrize(
    ("setting", "entry", "problem"),
    [
        ({"denies": True}, {}, "refused: access_denied"),
        ({"registers": False}, {}, "clientId"),
        ({}, {"headers": {"authorization": "Bearer mine"}}, "credentials of its own"),
        ({}, {"oauth": False}, "turns OAuth off"),
    ],
)
def test_a_failed_login_says_why_and_keeps_the_old_one(server, config, expired, setting, entry, problem):
    vars(server).update(setting)
    before, result = expired.read_text(), login(config(**entry))
    assert result.returncode == 1 and problem in result.stderr and "Traceback" not in result.stderr
    assert expired.read_text() == before


@pytest.mark.parametrize("rotates", [True, False])
def test_an_expired_or_revoked_token_is_refreshed(server, config, expired, rotates):
    server.rotates = rotates
    with Catalog.from_mcp(config(), embeddings=None) as catalog:
        assert whoami(catalog) == "I am owner"
        server.tokens.clear()
        assert whoami(catalog) == "I am owner"
    assert outcome(config()) == "I am owner"
    assert len(server.refreshes) == len(server.calls) - 1 == 2 and "an-expired-token" not in server.seen_tokens


def test_two_processes_spend_a_refresh_token_once(server, config, expired):
    server.refresh_seconds, source = 1, config()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(uimcp, "inspect", source)
        while not (server.refreshes or other.done()):
            with contextlib.suppress(TimeoutError):
                other.result(0.01)
        assert outcome(source) == "I am owner" and "whoami" in other.result().stdout
    assert server.refreshes == ["a-refresh-token"]


def test_an_outage_keeps_the_refresh_token_and_a_refusal_asks_for_a_login(server, config, expired):
    server.token_status = 503
    assert "could not be refreshed (HTTP 503)" in outcome(config())
    server.token_status = 200
    with Catalog.from_mcp(config(), embeddings=None) as catalog:
        assert whoami(catalog) == "I am owner"
        server.tokens.clear()
        server.token_status = 503
        assert "HTTP 503" in (text := whoami(catalog)) and "may have taken effect" not in text
    server.token_status = 200
    server.refresh_tokens.clear()
    assert "uimcp login" in outcome(config()) and "uimcp login" in outcome(config()) and len(server.refreshes) == 2


def test_a_token_goes_only_to_its_own_url_and_only_where_the_config_allows(server, config, expired):
    for entry in [{"url": f"{server.origin}/other"}, {"oauth": False}, {"headers": {"Authorization": "Bearer mine"}}]:
        assert "401" in outcome(config(**entry))
    assert set(server.seen_tokens) == {"", "mine"} and not server.refreshes


def test_a_per_user_server_never_gets_the_operators_token(server, config, expired):
    with Catalog.from_mcp(config(), auth={"crm": lambda config: {}}, embeddings=None) as catalog:
        assert not catalog.internal.snapshot({"configurable": {"user_id": "ada"}}).entries
    assert set(server.seen_tokens) == {""}


def test_a_newer_format_is_named_and_left_alone(config, expired):
    expired.write_text(newer := expired.read_text().replace('"version": 1', '"version": 2'))
    assert "newer than this release" in outcome(config()) and expired.read_text() == newer


def test_serve_uses_and_refreshes_the_tokens(server, config, expired):
    command = [sys.executable, "-m", "langchain_uimcp", "serve", config(), "--lexical", "--grant", "crm"]
    command += ["--read-only", "whoami"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:

        def send(method, **message):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **message}), file=process.stdin, flush=True)
            return "id" in message and next(line for line in process.stdout if "id" in json.loads(line))

        client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        send("initialize", id=1, params=client)
        send("notifications/initialized")
        request = {"name": "tools_call", "arguments": {"name": "crm/whoami", "arguments": {}}}
        assert "I am owner" in send("tools/call", id=2, params=request)


@pytest.mark.parametrize("entry", [{"oauth": False}, {"headers": {"Authorization": "Bearer stale"}}])
def test_signing_in_is_not_advised_where_its_token_would_not_be_sent(config, entry):
    assert outcome(config(**entry)).endswith("(HTTP 401); fix its credentials")
