"""The official clients log in with a real OpenID provider, knowing only the gate's URL."""

import asyncio
import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2
import pytest
from conftest import BINARY, HERE, Project
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

POLICY = """
[identity]
issuer   = "{issuer}"
audience = ["{gate}/mcp/billing"]
claims   = {{ tenant = "org_id" }}
{identity}

[secrets]
client = {{ env = "GATE_CLIENT_SECRET" }}

[secrets.billing]
exchange      = "{issuer}/token"
client_id     = "gate"
client_secret = "{{secrets.client}}"
audience      = "billing"
scopes        = ["billing:read"]

[servers.billing]
api     = "{issuer}/billing"
headers = {{ Authorization = "Bearer {{secrets.billing}}" }}
tools.whoami = {{ http = "GET /whoami", description = "Who calls.", scopes = ["billing:read"] }}
tools.audit  = {{ http = "GET /whoami", description = "Who calls.", scopes = ["billing:admin"] }}

[profiles]
billing.tools = {tools}
"""


@dataclass
class Site:
    project: Project
    issuer: str
    gate: str

    def configure(self, identity="", tools='["whoami"]'):
        policy = POLICY.format(issuer=self.issuer, gate=self.gate, identity=identity, tools=tools)
        (self.project.root / "leastwise.toml").write_text(policy)

    def call(self, client, tool="whoami"):
        """Logs in afresh, lists the tools and calls one."""
        url = f"{self.gate}/mcp/billing"
        if client.startswith("python"):
            said = asyncio.run(call_from_python(client, url, tool))
        else:
            script = HERE / "oidc_client.mjs"
            said = json.loads(self.project.run("node", script, client, url, tool))
        assert said["modern"] == client.endswith("modern")
        assert not said["result"].get("isError"), said["result"]
        return said

    def check(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        call = {"tool": "whoami", "profile": "billing"}
        return httpx2.post(f"{self.gate}/v1/check", json=call, headers=headers, trust_env=False)

    def log(self):
        return (self.project.top / "state/audit.log").read_text()

    def principals(self):
        lines = map(json.loads, self.log().splitlines())
        return [line["principal"] for line in lines if line["event"] == "decision"]


async def call_from_python(client, url, tool):
    visits, bearers = [], []

    async def visit(address):
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            (await browser.get(address)).raise_for_status()

    async def open_url(address):
        visits.append(asyncio.create_task(visit(address)))

    async def note(response):
        bearers.append(response.request.headers.get("Authorization", ""))

    auth = BrowserAuth(
        "e2e", open_url=open_url, http_client_factory=lambda: httpx2.AsyncClient(trust_env=False)
    )
    http = httpx2.AsyncClient(auth=auth, event_hooks={"response": [note]}, trust_env=False)
    mode = "auto" if client.endswith("modern") else "legacy"
    transport = streamable_http_client(url, http_client=http)
    async with http, Client(transport, mode=mode, read_timeout_seconds=60) as session:
        tools = [listed.name for listed in (await session.list_tools()).tools]
        result = await session.call_tool(tool, {})
        await asyncio.gather(*visits)
        return {
            "modern": session.protocol_version >= "2026",
            "tools": tools,
            "result": result.model_dump(by_alias=True),
            "token": bearers[-1].removeprefix("Bearer "),
        }


@contextmanager
def listening(command, env):
    """Runs a server, and gives the URL that it prints."""
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line for line in server.stdout if "http://127.0.0.1:" in line).split()[-1]
        finally:
            server.terminate()


@pytest.fixture
def site(project):
    env = {**project.env, "GATE_CLIENT_SECRET": "a secret: with/odd+characters"}
    # The policy names the gate's port, which is not known until it runs.
    (project.root / "leastwise.toml").write_text("")
    with (
        listening(["node", HERE / "oidc_provider.mjs"], env) as issuer,
        listening([BINARY, "serve", "--listen", "127.0.0.1:0"], env) as gate,
    ):
        site = Site(project, issuer, gate)
        site.configure()
        yield site


def test_logs_in_and_reaches_an_api_as_the_user_across_a_key_rotation(site, client):
    first = site.call(client)
    assert first["tools"] == ["whoami"]
    seen = {"sub": "ana", "scope": "billing:read", "client_id": "gate", "token": "[redacted]"}
    assert json.loads(first["result"]["content"][0]["text"]) == seen
    (who,) = site.principals()
    # It was told to ask for only what the profile needs.
    assert (who["user"], who["tenant"], who["scopes"]) == ("ana", "acme", ["billing:read"])
    assert site.check(first["token"]).json()["decision"] == "allow"

    httpx2.post(f"{site.issuer}/rotate", trust_env=False).raise_for_status()
    second = site.call(client)
    assert json.loads(second["result"]["content"][0]["text"]) == seen
    assert site.check(first["token"]).status_code == 401
    assert site.check(second["token"]).status_code == 200
    assert "eyJ" not in site.log()


def test_logs_in_again_when_a_tool_needs_another_scope(site, client):
    site.configure(identity='scopes = ["billing:read"]', tools='["whoami", "audit"]')
    site.call(client, "audit")
    refused, allowed = (sorted(who["scopes"]) for who in site.principals())
    assert (refused, allowed) == (["billing:read"], ["billing:admin", "billing:read"])


def test_a_token_for_another_audience_is_refused(site):
    token = site.call("python-modern")["token"]
    policy = site.project.root / "leastwise.toml"
    policy.write_text(policy.read_text().replace("/mcp/billing", "/mcp/other"))
    refused = site.check(token)
    assert refused.status_code == 401
    assert "another audience" in refused.headers["WWW-Authenticate"]
