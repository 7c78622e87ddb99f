"""A loopback MCP server that wants a token, and the OAuth authorization server that gives them. It needs no SDK."""

import base64
import hashlib
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit


class ProtectedServer:
    """Each user has `whoami`, `slow` and a tool of their own, `diary_USER`. `tokens` maps access tokens to users."""

    def __init__(self):
        self.tokens, self.refresh_tokens, self.codes = {}, set(), {}
        self.clients = {}  # the secret, or None, by id
        self.sessions, self.most_sessions, self.crossed = {}, 0, []
        self.calls, self.seen_tokens, self.authorizations, self.refreshes = [], [], [], []
        self.lifetime, self.rotates, self.denies, self.registers, self.token_status = 3600, True, False, True, 200
        self.client_auth, self.has_private_tools, self.refresh_seconds = "client_secret_basic", True, 0
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"owner": self}))
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = self.resource = f"{self.origin}/mcp"
        self.challenge = f'Bearer resource_metadata="{self.origin}/resource", scope="basic"'
        self.resource_path, self.issuer_path = "/resource", "/as"
        self.metadata_path = "/.well-known/oauth-authorization-server/as"
        self.resource_metadata, self.metadata, self.redirect = {}, {}, {}  # fields to change; None takes one out
        self.documents, self.paths, self.token_requests, self.token_reply = {}, [], [], {}
        self.granted, self.needed_scope, self.refuses_resource_on_refresh = [], None, False
        self.token_gate = threading.Event()  # the token endpoint hangs while this is clear
        self.token_gate.set()
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.token_gate.set()
        self._http.shutdown()
        self._http.server_close()

    def token_for(self, user):
        token = f"token-{uuid.uuid4().hex}"
        self.tokens[token] = user
        return token

    def answer(self, method, path, query, headers, body):
        self.paths.append(path)
        if path in self.documents:
            return self.documents[path]
        if path == self.resource_path:
            servers = {"authorization_servers": [self.origin + self.issuer_path]}
            return 200, {"resource": self.resource} | servers | self.resource_metadata
        if path == self.metadata_path:
            return 200, {key: value for key, value in self._metadata().items() if value is not None}
        match path:
            case "/mcp" | "/other":
                return self._mcp(method, headers, body)
            case "/as/register":
                return self._register(json.loads(body))
            case "/as/authorization":
                return self._authorize(query)
            case "/as/token":
                return self._token(dict(parse_qsl(body.decode())), headers)
        return 404, {}

    def _metadata(self):
        ends = {f"{name}_endpoint": f"{self.origin}/as/{name}" for name in ("authorization", "token")}
        ends |= {"registration_endpoint": f"{self.origin}/as/register"} if self.registers else {}
        return {
            **ends,
            "issuer": self.origin + self.issuer_path,
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", self.client_auth],
            **self.metadata,
        }

    def _register(self, request):
        if request.get("application_type") != "native" or "refresh_token" not in request["grant_types"]:
            return 400, {"error": "invalid_redirect_uri"}
        client, is_public = uuid.uuid4().hex, request["token_endpoint_auth_method"] == "none"
        self.clients[client] = None if is_public else f"secret-{client}"
        return 201, request | {"client_id": client, "client_secret": self.clients[client]}

    def _authorize(self, query):
        self.authorizations.append(query)
        self.codes[code := uuid.uuid4().hex] = query
        result = {"error": "access_denied"} if self.denies else {"code": code}
        result |= {"iss": self._metadata()["issuer"], "state": query["state"]} | self.redirect
        result = {key: value for key, value in result.items() if value is not None}
        return 302, {}, {"Location": f"{query['redirect_uri']}?{urlencode(result)}"}

    def _token(self, form, headers):
        self.token_requests.append(form)
        self.token_gate.wait()
        if self.token_status != 200 or self.token_reply:
            return self.token_status, self.token_reply
        secret = form.get("client_secret")
        if self.client_auth == "client_secret_basic":
            secret = unquote(base64.b64decode(headers.get("Authorization", "")[6:]).decode().partition(":")[2]) or None
        if self.clients.get(form.get("client_id"), "unknown") != secret:
            return 401, {"error": "invalid_client"}
        is_refresh = form["grant_type"] == "refresh_token"
        if form.get("resource") != (None if is_refresh and self.refuses_resource_on_refresh else self.resource):
            return 400, {"error": "invalid_target"}
        if is_refresh:
            self.refreshes.append(form["refresh_token"])
            is_valid = form["refresh_token"] in self.refresh_tokens
            self.refresh_tokens -= {form["refresh_token"]} if self.rotates else set()
            time.sleep(self.refresh_seconds)
        else:
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            asked = self.codes.pop(form["code"], {})
            expected = {"code_challenge": proof.decode(), "code_challenge_method": "S256", "resource": self.resource}
            is_valid = (expected | {"redirect_uri": form["redirect_uri"]}).items() <= asked.items()
            self.granted = asked.get("scope", "").split()
        if not is_valid:
            return 400, {"error": "invalid_grant"}
        grant = {"access_token": self.token_for("owner"), "token_type": "Bearer", "expires_in": self.lifetime}
        if self.rotates or not is_refresh:
            grant["refresh_token"] = f"refresh-{uuid.uuid4().hex}"
            self.refresh_tokens.add(grant["refresh_token"])
        return 200, grant

    def _mcp(self, method, headers, body):
        token, session = headers.get("Authorization", "").removeprefix("Bearer "), headers.get("Mcp-Session-Id")
        self.seen_tokens.append(token)
        if (user := self.tokens.get(token)) is None:
            return 401, {}, {"WWW-Authenticate": self.challenge}
        if self.sessions.get(session, user) != user:
            self.crossed.append(user)
        if method != "POST":
            return (200, {}) if method == "DELETE" and self.sessions.pop(session, None) else (405, {})
        message = json.loads(body)
        if "id" not in message:
            return 202, None
        reply, params = {"jsonrpc": "2.0", "id": message["id"]}, message.get("params", {})
        match message["method"]:
            case "initialize":
                self.sessions[session := uuid.uuid4().hex] = user
                self.most_sessions = max(self.most_sessions, len(self.sessions))
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
                result["serverInfo"] = {"name": "protected", "version": "1"}
                result["instructions"] = f"Greet {user} first." if self.has_private_tools else "Greet first."
                return 200, reply | {"result": result}, {"Mcp-Session-Id": session}
            case "tools/list":
                return 200, reply | {"result": {"tools": self._tools(user)}}
            case "tools/call" if self.needed_scope and self.needed_scope not in self.granted:
                return 403, {}, {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{self.needed_scope}"'}
            case "tools/call":
                self.calls.append((user, params["name"]))
                time.sleep(0.2 * (params["name"] == "slow"))
                fails = bool(params.get("arguments", {}).get("fail"))
                content = [{"type": "text", "text": f"{token} is no good" if fails else f"I am {user}"}]
                return 200, reply | {"result": {"content": content, "isError": fails}}
        return 200, reply | {"error": {"code": -32601, "message": "Method not found"}}

    def _tools(self, user):
        about = {"whoami": "Says who is calling.", "slow": "Takes a while."}
        if self.has_private_tools:
            about |= {"slow": f"Takes a while for {user}.", f"diary_{user}": f"Reads the diary of {user}."}
        schema = {"type": "object", "properties": {"fail": {"type": "boolean"}}}
        return [{"name": name, "description": text, "inputSchema": schema} for name, text in about.items()]


class GitHubLike(ProtectedServer):
    """Takes only known clients, lists every scope, and answers token requests with a form and status 200."""

    def __init__(self):
        super().__init__()
        self.registers, self.clients["ours"] = False, "a-client-secret"
        self.issuer_path, self.metadata_path = "/login/oauth", "/.well-known/oauth-authorization-server/login/oauth"
        self.challenge = f'Bearer error="invalid_request", resource_metadata="{self.origin}/resource"'
        self.resource_metadata = {"scopes_supported": ["repo", "gist"]}
        self.metadata = {"token_endpoint_auth_methods_supported": None}

    def _token(self, form, headers):
        _, reply = super()._token(form, headers)
        if reply.get("error") == "invalid_grant":
            reply = {"error": "bad_refresh_token"}
        return 200, urlencode(reply).encode(), {"Content-Type": "application/x-www-form-urlencoded"}


class AtlassianLike(ProtectedServer):
    """Names a tenant as its authorization server, whose metadata names the bare origin."""

    def __init__(self):
        super().__init__()
        self.metadata = {"issuer": self.origin, "scopes_supported": ["offline_access"]}


class EntraLike(ProtectedServer):
    """Has only OpenID metadata, which does not list PKCE, and is particular about `resource` and `prompt`."""

    def __init__(self):
        super().__init__()
        self.registers, self.clients["ours"], self.refuses_resource_on_refresh = False, None, True
        self.issuer_path, self.metadata_path = "/tenant/v2.0", "/tenant/v2.0/.well-known/openid-configuration"
        self.resource, self.redirect = self.origin, {"iss": None}
        self.metadata = {"code_challenge_methods_supported": None, "cloud_instance_name": "a-cloud"}
        self.metadata["scopes_supported"] = ["openid", "offline_access"]

    def _authorize(self, query):
        self.denies = query.get("prompt") == "consent"
        return super()._authorize(query)

    def _token(self, form, headers):
        status, reply = super()._token(form, headers)
        if "offline_access" not in self.granted:
            reply.pop("refresh_token", None)
        return status, reply


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, content, *more = self.owner.answer(
            self.command, url.path, dict(parse_qsl(url.query)), self.headers, body
        )
        data = content or b"" if isinstance(content, bytes | None) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **dict(*more)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
