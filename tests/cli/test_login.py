"""`uimcp login` against a loopback authorization server, and what then uses its tokens."""

import contextlib
import hashlib
import json
import re
import subprocess
import sys
import threading
import time
import urllib.request
import webbrowser
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from langchain_uimcp import Catalog, UIMCPError
from langchain_uimcp.cli import login_command
from tests.support import ROOT, need_modules
from tests.support.cli import uimcp
from tests.support.oauth_server import AtlassianLike, EntraLike, GitHubLike, ProtectedServer

need_modules("mcp")
pytestmark = [
    pytest.mark.filterwarnings("ignore::langchain_uimcp.UIMCPWarning"),
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and quoting"),
]
BROWSER = f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' %s"


@pytest.fixture
def server(request):
    with contextlib.closing(getattr(request, "param", ProtectedServer)()) as server:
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


@pytest.fixture
def expiring(server, expired):
    """A token that is due for a refresh, and good for five more minutes."""
    fresh = {"access_token": server.token_for("owner"), "issued_at": time.time() - 3300}
    expired.write_text(json.dumps(json.loads(expired.read_text()) | fresh))
    return expired


@pytest.fixture
def sign_in(config, monkeypatch):
    """Runs the command in this process, which is quicker, and returns its error or ""."""
    monkeypatch.setattr(webbrowser, "open", lambda url: urllib.request.urlopen(url).close())

    def run(trust=None, **entry):
        try:
            login_command.login(config(**entry), "crm", timeout=30, trust_issuer=trust)
        except UIMCPError as error:
            return str(error)
        return ""

    return run


def login(source, *options):
    return uimcp("login", source, "crm", "--timeout", 30, *options, BROWSER=BROWSER)


def finish_refreshing():
    for thread in threading.enumerate():
        if thread.name == "uimcp-sign-in":
            thread.join()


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
def test_a_registered_client_and_its_scopes(server, config, sign_in, method):
    server.registers, server.client_auth, server.clients["ours"] = False, method, "s3cret/+"
    assert sign_in(oauth={"clientId": "ours", "clientSecret": "s3cret/+", "scopes": ["read", "write"]}) == ""
    source = config()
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
def test_a_failed_login_says_why_and_keeps_the_old_one(server, sign_in, expired, setting, entry, problem):
    vars(server).update(setting)
    before = expired.read_text()
    assert problem in sign_in(**entry)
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
def test_uimcp_login_is_not_advised_where_its_token_would_not_be_sent(config, entry):
    reason = outcome(config(**entry))
    assert "(HTTP 401)" in reason and reason.endswith("fix its credentials") and "uimcp login" not in reason


@pytest.mark.parametrize("server", [GitHubLike], indirect=True)
def test_a_server_like_githubs(server, config, sign_in):
    assert "clientId" in sign_in()
    assert "invalid_client" in sign_in(oauth={"clientId": "ours", "clientSecret": "a-wrong-secret"})
    assert sign_in(oauth={"clientId": "ours", "clientSecret": "a-client-secret"}) == ""
    assert server.granted == ["repo", "gist"]
    server.tokens.clear()
    assert outcome(config()) == "I am owner"
    server.tokens.clear()
    server.refresh_tokens.clear()
    assert "uimcp login" in outcome(config()) and "uimcp login" in outcome(config()) and len(server.refreshes) == 2


@pytest.mark.parametrize("server", [AtlassianLike], indirect=True)
def test_a_server_like_atlassians_is_refused_until_its_issuer_is_trusted(server, config, sign_in):
    for trust in [None, f"{server.origin}/as"]:
        assert f"`--trust-issuer {server.origin}`" in sign_in(trust)
    assert not server.clients and not server.authorizations
    assert login(config(), "--trust-issuer", server.origin).returncode == 0
    assert server.granted == ["basic", "offline_access"] and server.authorizations[0]["prompt"] == "consent"
    assert outcome(config()) == "I am owner"


@pytest.mark.parametrize("server", [EntraLike], indirect=True)
def test_a_server_like_entras(server, config, sign_in):
    issuer = f"{server.origin}/tenant/v2.0"
    assert re.search(f"PKCE.*--trust-issuer {issuer}", sign_in(oauth={"clientId": "ours"}))
    assert server.paths[2:] == [
        "/.well-known/oauth-authorization-server/tenant/v2.0",
        "/.well-known/openid-configuration/tenant/v2.0",
        "/tenant/v2.0/.well-known/openid-configuration",
    ]
    assert sign_in(issuer, oauth={"clientId": "ours"}) == ""
    server.tokens.clear()
    assert outcome(config()) == "I am owner"
    assert [form.get("resource") for form in server.token_requests] == [server.origin, server.origin, None]


@pytest.mark.parametrize("found_at", [0, 1, None])
def test_without_a_challenge_the_well_known_places_are_tried_in_order(server, sign_in, found_at):
    places = ["/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-protected-resource"]
    server.challenge, server.issuer_path, server.metadata_path = "Bearer", "", "/.well-known/openid-configuration"
    server.documents["/.well-known/oauth-authorization-server"] = 200, b"<html>A page for every path</html>"
    server.metadata = {"scopes_supported": ["offline_access"]}
    if found_at is not None:
        server.resource_path, places = places[found_at], places[: found_at + 1]
    assert sign_in() == ""
    assert server.paths[1:-3] == [*places, "/.well-known/oauth-authorization-server", server.metadata_path]
    assert "scope" not in server.authorizations[0]


@pytest.mark.parametrize(
    "challenge",
    [
        'Basic realm="a, scope=\\"no\\"", scope="no", bearer Scope = "a b", resource_metadata="ORIGIN/resource"',
        'Negotiate abc==, Bearer error_description="no scope=x", resource_metadata=ORIGIN/resource,scope="a b"',
        'Bearer x_scope="no",scope="a  b",resource_metadata="ORIGIN/resource", DPoP scope="no"',
    ],
)
def test_only_the_bearer_challenge_is_read(server, sign_in, challenge):
    server.challenge = challenge.replace("ORIGIN", server.origin)
    assert sign_in() == "" and server.granted == ["a", "b"]


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ({"resource": "ORIGIN/other"}, "another resource"),
        ({"resource": "ORIGIN/mc"}, "another resource"),
        ({"resource": "ORIGIN/mcp#part"}, "another resource"),
        ({"resource": "PLAIN/mcp"}, "another resource"),
        ({"resource_metadata": {"authorization_servers": []}}, "no valid metadata"),
        ({"resource_metadata": {"authorization_servers": ["PLAIN/as"]}}, "must use https"),
        ({"challenge": 'Bearer resource_metadata="PLAIN/resource"'}, "must use https"),
        ({"documents": {"/resource": [302, {}, {"Location": "PLAIN/moved"}]}}, "must use https"),
        ({"documents": {"/resource": [503, {}]}}, "HTTP 503"),
        ({"documents": {"/as/register": [400, {"error": "invalid_redirect_uri"}]}}, "invalid_redirect_uri"),
        ({"metadata_path": "/nowhere"}, "no valid OAuth metadata"),
        ({"metadata": {"authorization_endpoint": "PLAIN/as/authorization"}}, "must use https"),
        ({"metadata": {"token_endpoint": "PLAIN/as/token"}}, "must use https"),
        ({"metadata": {"registration_endpoint": "PLAIN/as/register"}}, "must use https"),
        ({"metadata": {"issuer": "ORIGIN/as/"}}, "another issuer"),
        ({"metadata": {"code_challenge_methods_supported": ["plain"]}}, "S256"),
        ({"metadata": {"code_challenge_methods_supported": []}}, "S256"),
        ({"redirect": {"iss": "ORIGIN/as/"}}, "`iss`"),
        ({"redirect": {"iss": ""}}, "`iss`"),
        ({"redirect": {"iss": "ORIGIN"}, "denies": True}, "`iss`"),
        ({"redirect": {"iss": None}, "metadata": {"authorization_response_iss_parameter_supported": True}}, "`iss`"),
    ],
)
def test_what_the_specification_forbids_is_refused_even_for_a_trusted_issuer(server, sign_in, logins, setting, problem):
    plain = server.origin.replace("127.0.0.1", "127.1")  # this server, in a spelling that does not count as loopback
    vars(server).update(json.loads(json.dumps(setting).replace("ORIGIN", server.origin).replace("PLAIN", plain)))
    error = sign_in(f"{server.origin}/as")
    assert problem in error and "'crm'" in error and "access_denied" not in error
    assert not server.token_requests and not logins.exists()


def test_an_endpoint_keeps_its_query_and_a_server_without_public_clients_gets_a_secret(server, config, sign_in):
    server.client_auth = "client_secret_post"
    server.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    server.metadata["authorization_endpoint"] = f"{server.origin}/as/authorization?policy=staff"
    assert sign_in() == "" and server.authorizations[0]["policy"] == "staff"
    server.tokens.clear()
    assert outcome(config()) == "I am owner" and all(form["client_secret"] for form in server.token_requests)


@pytest.mark.parametrize("records_issuer", [True, False])
def test_a_configured_client_stays_with_its_authorization_server(server, config, sign_in, expired, records_issuer):
    known = {"clientId": "a-client", "clientSecret": "a-client-secret"}
    if records_issuer:
        assert sign_in(oauth=known) == ""
    with contextlib.closing(ProtectedServer()) as other:
        server.resource_metadata, other.resource = {"authorization_servers": [f"{other.origin}/as"]}, server.url
        assert "its clientId belongs to" in sign_in(oauth=known) and not other.authorizations
        assert sign_in() == "" and other.authorizations[0]["client_id"] in other.clients


def test_of_several_authorization_servers_the_last_one_used_is_kept(server, sign_in):
    assert sign_in() == ""
    server.resource_metadata = {"authorization_servers": [f"{server.origin}/new", f"{server.origin}/as"]}
    assert sign_in() == "" and len(server.authorizations) == 2


def test_a_missing_scope_is_named_and_asked_for_until_the_logout(server, config, sign_in):
    assert sign_in() == ""
    server.challenge = server.challenge.replace("basic", "later")
    with Catalog.from_mcp(config(), embeddings=None) as catalog:
        for server.needed_scope in ["write", "admin"]:
            assert re.search(f"'crm'.*lacks the scope {server.needed_scope}; run `uimcp login .* crm`", whoami(catalog))
            assert sign_in() == "" and whoami(catalog) == "I am owner"
    assert set(server.granted) == {"basic", "later", "write", "admin"} and not server.refreshes
    login_command.logout(config(), "crm")
    assert sign_in() == "" and server.granted == ["later"]


def test_a_missing_scope_is_named_for_a_token_in_the_headers(server, config):
    server.needed_scope = "write"
    text = outcome(config(headers={"Authorization": f"Bearer {server.token_for('ada')}"}))
    assert "lacks the scope write" in text and "uimcp login" not in text


def test_a_stored_issuer_and_scopes_are_used(server, sign_in, expired):
    text = (ROOT / "tests/fixtures/login_v1_scopes.json").read_text()
    expired.write_text(text.replace("https://crm.example.com", server.origin), encoding="utf-8-sig")
    assert sign_in() == "" and server.granted == ["basic", "read", "write"]


@pytest.mark.parametrize(
    ("status", "reply", "is_dead"),
    [
        *[(status, {"error": "invalid_grant"}, True) for status in (200, 400, 401, 403, 500)],
        *[(status, {"error": "temporarily_unavailable"}, False) for status in (200, 400)],
        (401, {"error": "invalid_client"}, False),
        (401, None, False),
        (400, b"<html>Bad gateway</html>", False),
        (200, ["unexpected"], False),
    ],
)
def test_only_a_dead_grant_erases_the_refresh_token(server, config, expired, status, reply, is_dead):
    server.token_status, server.token_reply = status, reply
    assert "uimcp login" in outcome(config())
    assert json.loads(expired.read_text())["refresh_token"] == (None if is_dead else "a-refresh-token")


@pytest.mark.parametrize("status", [200, 503])
def test_a_good_token_does_not_wait_for_a_hung_token_endpoint(server, config, expiring, status):
    server.token_status = status
    server.token_gate.clear()
    with Catalog.from_mcp(config(), embeddings=None) as catalog, ThreadPoolExecutor(30) as pool:
        assert list(pool.map(whoami, [catalog] * 30)) == ["I am owner"] * 30
        server.token_gate.set()
        finish_refreshing()
        assert whoami(catalog) == "I am owner"
    finish_refreshing()
    assert len(server.token_requests) == 1
    assert json.loads(expiring.read_text())["refresh_token"] in server.refresh_tokens


def test_a_process_that_ends_during_a_refresh_keeps_the_new_token(server, config, expiring):
    server.refresh_seconds = 2
    command = [sys.executable, "-m", "langchain_uimcp", "inspect", config()]
    assert subprocess.run(command, capture_output=True, cwd=ROOT).returncode == 0
    assert server.refreshes == ["a-refresh-token"]
    assert json.loads(expiring.read_text())["refresh_token"] in server.refresh_tokens
