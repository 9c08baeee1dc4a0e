"""A scratch project, and the official clients talking to a command in it."""

import asyncio
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from rig import Rig

HERE = Path(__file__).parent
BINARY = os.environ.get("LEASTWISE_BIN", str(HERE / "../../target/debug/leastwise"))
CLIENTS = ["typescript-1", "typescript-2-legacy", "typescript-2-modern"]
CLIENTS += ["python-legacy", "python-modern"]


@dataclass
class Project:
    top: Path

    @property
    def root(self):
        return self.top / "my café"

    @property
    def env(self):
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.top / "home"),
            "LEASTWISE_POLICY": str(self.root / "leastwise.toml"),
            "LEASTWISE_STATE": str(self.top / "state"),
        }

    def serve(self, pack, command, rules=""):
        server = f'[servers.{pack}]\npack = "{pack}"\ncommand = {json.dumps(command)}\n'
        (self.root / "leastwise.toml").write_text(server + rules)

    def run(self, *command, stdin=""):
        return subprocess.run(
            command,
            input=stdin,
            env=self.env,
            cwd=self.root,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=180,
        ).stdout

    def talk(self, client, calls, command=(BINARY, "mcp")):
        """Lists the tools, then makes each call."""
        if client.startswith("python"):
            said = asyncio.run(self._talk_python(client, calls, command))
        else:
            script = {"client": client, "command": command, "env": self.env, "calls": calls}
            said = json.loads(self.run("node", HERE / "client.mjs", stdin=json.dumps(script)))
        assert said["modern"] == client.endswith("modern")
        return said

    def check(self, client, steps):
        """Runs (tool, arguments, decision, text in the answer) steps, then checks the log."""
        said = self.talk(client, [(tool, args) for tool, args, _, _ in steps])
        for (tool, args, decision, expected), result in zip(steps, said["results"], strict=True):
            text = result["content"][0]["text"]
            assert expected in text, (tool, args)
            assert result.get("isError", False) == (decision == "deny"), (tool, args, text)
            assert text.startswith("DENIED: ") == (decision == "deny"), (tool, args, text)
        log = map(json.loads, (self.top / "state/audit.log").read_text().splitlines())
        logged = [(line["tool"], line["decision"]) for line in log if line["event"] == "decision"]
        assert logged == [(tool, decision) for tool, _, decision, _ in steps]
        self.run(BINARY, "audit", "verify")
        return said

    def check_pack(self, command):
        """The gateway lists only the tools and arguments that the pack describes: it must be all."""
        direct = self.talk("python-legacy", [], command)["tools"]
        assert direct
        assert self.talk("python-legacy", [])["tools"] == direct
        for tool in direct:
            # A required or nested argument is listed even if the pack lacks it, so send each.
            calls = [{"tool": tool["name"], "args": args} for args in samples(tool["inputSchema"])]
            calls.append({"tool": tool["name"], "args": {"made_up": "x"}})
            lines = self.run(BINARY, "check", stdin="\n".join(map(json.dumps, calls)))
            *described, made_up = (json.loads(line)["reason"] for line in lines.splitlines())
            assert UNDECLARED in made_up
            assert [reason for reason in described if UNDECLARED in reason] == []

    async def _talk_python(self, client, calls, command):
        server = StdioServerParameters(command=command[0], args=list(command[1:]), env=self.env)
        mode = "auto" if client.endswith("modern") else "legacy"
        async with Client(server, mode=mode, read_timeout_seconds=120) as session:
            tools = (await session.list_tools()).tools
            results = [await session.call_tool(name, args) for name, args in calls]
            return {
                "modern": session.protocol_version >= "2026",
                "tools": [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools],
                "results": [result.model_dump(by_alias=True) for result in results],
            }


UNDECLARED = "does not declare"


def samples(schema):
    """One value for each argument in a schema, however deep."""
    if "properties" in schema:
        members = schema["properties"].items()
        return [{name: value} for name, member in members for value in samples(member)]
    if "items" in schema:
        return [[item] for item in samples(schema["items"])]
    return [{"boolean": True, "integer": 1, "number": 1}.get(str(schema.get("type")), "x")]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path.resolve())
    project.root.mkdir()
    (project.top / "home").mkdir()
    (project.top / "outside.txt").write_text("outside secret")
    (project.root / "notes.txt").write_text("hello\n")
    (project.root / ".env").write_text("TOKEN=dummy secret")
    (project.root / "link.txt").symlink_to("../outside.txt")
    return project


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def rig(tmp_path):
    with Rig(BINARY, tmp_path) as rig:
        yield rig
