"""The official conformance suite and clients, through `serve`, in front of a fixture server."""

import asyncio
import json
import subprocess
from contextlib import ExitStack, asynccontextmanager

import httpx2
import pytest
from conftest import BINARY, HERE
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

LEGACY, MODERN = "2025-11-25", "2026-07-28"
SUITE = HERE / "conformance"
NODE = SUITE / "node_modules/.bin/node"
EVERYTHING = 'tools."*" = {}\nresources = ["**"]\nprompts = ["*"]\n'

SAMPLING = "sampling would let a server drive the model, so it is not carried"
ROOTS = "a client's roots could widen what a server reaches, so they are not carried"
# What the fixture passes alone and fails behind the gate.
NOT_CARRIED = {
    LEGACY: {"tools-call-sampling": SAMPLING},
    MODERN: {
        "input-required-result-basic-sampling": SAMPLING,
        "input-required-result-capability-check": SAMPLING,
        "input-required-result-basic-list-roots": ROOTS,
        "input-required-result-multiple-input-requests": f"{SAMPLING}; {ROOTS}",
    },
}


@pytest.fixture
def start(project):
    """Starts a program that prints its URL, and stops it after the test."""
    with ExitStack() as stack:

        def start(*command, **env):
            process = subprocess.Popen(
                command, env=project.env | env, cwd=project.root, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process.stdout.readline().split()[-1]

        yield start


def serve(project, start, revision, rules):
    """The gate's URL and a token for it."""
    server = start(NODE, SUITE / "server.mjs", revision)
    (project.root / "leastwise.toml").write_text(f'[servers.a]\nurl = "{server}/mcp"\n{rules}')
    token = project.run(BINARY, "token", "--user", "ana").strip()
    return start(BINARY, "serve", "--listen", "127.0.0.1:0"), token


def run_suite(url, revision, results):
    """For each scenario, its checks that failed or warned."""
    suite = [NODE, SUITE / "node_modules/.bin/conformance", "server", "--url", f"{url}/mcp"]
    flags = ["--requirements", revision, "--output-dir", results]
    subprocess.run(suite + flags, stdout=subprocess.DEVNULL, check=False, timeout=600)
    faults = {}
    for file in results.glob("*/checks.json"):
        scenario = file.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        checks = json.loads(file.read_text())
        faults[scenario] = {
            check["id"]: check.get("errorMessage")
            for check in checks
            if check["status"] in ("FAILURE", "WARNING")
        }
    return faults


def scored(revision):
    path = SUITE / f"node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml"
    block = path.read_text().split("\nserver:\n")[1].split("\n\n")[0]
    return {line.removeprefix("  - ") for line in block.splitlines()}


@pytest.mark.parametrize(("revision", "count"), [(LEGACY, 30), (MODERN, 37)])
def test_conformance(project, start, revision, count):
    server = start(NODE, SUITE / "server.mjs", revision)
    direct = run_suite(server, revision, project.top / "direct")
    passed = {scenario for scenario, faults in direct.items() if not faults}
    assert len(scored(revision) & passed) == count, direct

    gate, token = serve(project, start, revision, EVERYTHING)
    proxy = start(NODE, SUITE / "proxy.mjs", GATE=gate, TOKEN=token)
    gated = run_suite(proxy, revision, project.top / "gated")
    lost = {scenario: gated[scenario] for scenario in passed if gated[scenario]}
    assert lost.keys() == NOT_CARRIED[revision].keys(), json.dumps(lost, indent=1)
    project.run(BINARY, "audit", "verify")


@asynccontextmanager
async def connect(url, token, mode, accept):
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=accept) as session:
            yield session


async def talk_python(client, url, token, calls):
    progress = []

    async def on_progress(done, _total, _message):
        progress.append(done)

    async def accept(_context, params):
        field = next(iter(params.requested_schema["properties"]))
        return ElicitResult(action="accept", content={field: f"my {field}"})

    mode = "auto" if client.endswith("modern") else "legacy"
    async with connect(url, token, mode, accept) as session:
        tools = [tool.name for tool in (await session.list_tools()).tools]
        results = [await session.call_tool(*c, progress_callback=on_progress) for c in calls]
        texts = [result.content[0].text for result in results]
        modern = session.protocol_version >= "2026"
        return {"modern": modern, "tools": tools, "texts": texts, "progress": progress}


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_official_clients(project, start, client, revision):
    rules = """
        tools.test_tool_with_progress = {}
        tools.test_input_required_result_multi_round = {}
        tools.test_region.args.region = { one_of = ["são paulo"] }
    """
    gate, token = serve(project, start, revision, rules)
    calls = [
        ("test_tool_with_progress", {}),
        ("test_input_required_result_multi_round", {}),
        ("test_region", {"region": "são paulo"}),
        ("test_region", {"region": "oslo"}),
    ]
    script = {"client": client, "url": f"{gate}/mcp", "token": token, "calls": calls}
    if client.startswith("python"):
        said = asyncio.run(talk_python(**script))
    else:
        said = json.loads(project.run("node", HERE / "http_client.mjs", stdin=json.dumps(script)))

    assert said["modern"] == client.endswith("modern")
    assert set(said["tools"]) == {name for name, _ in calls}
    assert said["progress"][:3] == [0, 50, 100]
    done, answers, allowed, denied = said["texts"]
    assert done == "done"
    assert "my name" in answers and "my color" in answers
    assert "são paulo" in allowed and not allowed.startswith("DENIED: ")
    assert denied.startswith("DENIED: ")
    log = map(json.loads, (project.top / "state/audit.log").read_text().splitlines())
    decisions = [line["decision"] for line in log if line["event"] == "decision"]
    assert decisions == ["allow", "allow", "allow", "deny"]


def test_questions_on_a_calls_own_stream_reach_their_users_at_once(project, start):
    gate, _ = serve(project, start, LEGACY, "tools.test_elicitation = {}")
    users = [f"user{number}" for number in range(4)]
    tokens = [project.run(BINARY, "token", "--user", user).strip() for user in users]

    async def ask_all():
        asked, everyone = set(), asyncio.Event()

        async def ask(user, token, mode):
            async def accept(_context, params):
                asked.add(user)
                if len(asked) == len(users):
                    everyone.set()
                await asyncio.wait_for(everyone.wait(), 60)
                return ElicitResult(action="accept", content={"email": f"{user} {params.message}"})

            async with connect(f"{gate}/mcp", token, mode, accept) as session:
                return await session.call_tool("test_elicitation", {"message": f"for {user}"})

        return await asyncio.gather(*map(ask, users, tokens, ["auto", "legacy"] * 2))

    for user, result in zip(users, asyncio.run(ask_all()), strict=True):
        assert f"{user} for {user}" in result.content[0].text
