"""Approvals with the official clients, on stdio and over HTTP."""

import asyncio
import json
import subprocess
from contextlib import ExitStack

import pytest
from conftest import BINARY, HERE
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult
from test_streamable_http import connect

POLICY = 'builtin = ["write_file"]\nask.write = ["."]\n[approvals]\nwait = "2m"\n'
ACCEPT = {"action": "accept"}


def approve(project):
    request = json.loads(project.run(BINARY, "approvals", "--json"))
    project.run(BINARY, "approve", request["id"])


async def talk_python(project, client, url, token, steps):
    asked, texts = [], []

    async def on_question(_context, params):
        asked.append(getattr(params, "url", params.message))
        if step.get("approve") == "when asked":
            approve(project)
        return ElicitResult(**step["answer"])

    mode = "auto" if client.endswith("modern") else "legacy"
    stdio = StdioServerParameters(command=BINARY, args=["mcp"], env=project.env)
    async with (
        connect(url, token, mode, on_question)
        if url
        else Client(stdio, mode=mode, elicitation_callback=on_question)
    ) as session:
        for step in steps:
            if step.get("approve") == "before":
                # The client is still sending its cancellation.
                await asyncio.sleep(0.5)
                approve(project)
            args, timeout = {"path": step["path"], "content": "new"}, step.get("timeout", 60)
            try:
                result = await session.call_tool("write_file", args, read_timeout_seconds=timeout)
                texts.append(result.content[0].text)
            except MCPError as error:
                texts.append(str(error))
        return {"modern": session.protocol_version >= "2026", "asked": asked, "texts": texts}


@pytest.fixture(params=["stdio", "http"])
def talk(project, client, request):
    """Calls `write_file` for each step, which holds the `path`, the `answer` to a question, when
    to `approve` in the terminal, and perhaps a `timeout`. Gives what was asked and answered."""

    def talk(settings, steps):
        (project.root / "leastwise.toml").write_text(POLICY + settings)
        script = {"client": client, "url": None, "token": None, "steps": steps}
        with ExitStack() as stack:
            if request.param == "http":
                serve = [BINARY, "serve", "--listen", "127.0.0.1:0"]
                gate = subprocess.Popen(serve, env=project.env, stdout=subprocess.PIPE, text=True)
                stack.enter_context(gate)
                stack.callback(gate.terminate)
                script["url"] = gate.stdout.readline().split()[-1] + "/mcp"
                script["token"] = project.run(BINARY, "token", "--user", "ana").strip()
            if client.startswith("python"):
                said = asyncio.run(talk_python(project, **script))
            else:
                script = json.dumps(script | {"binary": BINARY, "env": project.env})
                said = json.loads(project.run("node", HERE / "approving_client.mjs", stdin=script))
        assert said["modern"] == client.endswith("modern")
        return said["asked"], said["texts"]

    return talk


def written(project):
    log = map(json.loads, (project.top / "state/audit.log").read_text().splitlines())
    allowed = [line["args"]["path"] for line in log if line.get("decision") == "allow"]
    assert sorted(allowed) == sorted(path.name for path in project.root.glob("*.new"))
    return allowed


def test_a_form_approves_rejects_or_gives_way_to_the_terminal(project, talk):
    steps = [
        {"path": "a.new", "answer": ACCEPT | {"content": {"approve": True}}},
        {"path": "b.new", "answer": ACCEPT | {"content": {"approve": False, "note": "Not there"}}},
        {"path": "c.new", "answer": {"action": "decline"}},
        {"path": "d.new", "answer": {"action": "cancel"}, "approve": "when asked"},
    ]
    asked, (_, noted, declined, _) = talk("forms = true", steps)
    for step, message in zip(steps, asked, strict=True):
        assert f'path: "{step["path"]}"' in message
    assert noted.startswith("DENIED: ") and "Not there" in noted
    assert declined.startswith("DENIED: ")
    assert written(project) == ["a.new", "d.new"]


def test_a_link_approves_nothing_and_a_retry_after_a_timeout_runs(project, talk):
    steps = [
        {"path": "a.new", "answer": ACCEPT, "approve": "when asked"},
        {"path": "b.new", "answer": ACCEPT, "timeout": 2},
        {"path": "b.new", "approve": "before"},
    ]
    asked, (_, late, retried) = talk('url = "https://gate.example"', steps)
    assert [link.rsplit("/", 1)[0] for link in asked] == ["https://gate.example/requests"] * 2
    assert "timed out" in late
    assert written(project) == ["a.new", "b.new"]
    assert not retried.startswith(("DENIED: ", "PENDING: "))
