"""A running `leastwise serve` in a scratch folder, for the fault tests and the long benchmarks."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

TOOL_SERVER = [sys.executable, "-IS", str(Path(__file__).with_name("tool_server.py"))]
PATIENCE = 60


class Answer(NamedTuple):
    status: int
    body: str
    session: str | None

    def json(self) -> Any:
        """The body, or the last event of a stream."""
        if self.body.startswith(("{", "[")):
            return json.loads(self.body)
        events = [line[5:] for line in self.body.split("\n") if line.startswith("data:")]
        return json.loads(events[-1])

    def text(self) -> str:
        """What an agent is told of its call."""
        if self.status != 200:
            return f"HTTP {self.status}: {self.body}"
        message = self.json()
        if "error" in message:
            return f"ERROR: {message['error']['message']}"
        return str(message["result"]["content"][0]["text"])


class Client:
    """One connection, which is opened again after an error."""

    def __init__(self, address: str, token: str) -> None:
        self.connection = HTTPConnection(address, timeout=PATIENCE)
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def send(self, method: str, path: str, body: str = "") -> Answer:
        try:
            self.connection.request(method, path, body.encode(), self.headers)
            answer = self.connection.getresponse()
            return Answer(answer.status, answer.read().decode(), answer.getheader("Mcp-Session-Id"))
        except BaseException:
            self.close()
            raise

    def rpc(self, method: str, **params: Any) -> Answer:
        return self.send("POST", "/mcp", request(method, **params))

    def call(self, tool: str, **arguments: Any) -> str:
        return self.rpc("tools/call", name=tool, arguments=arguments).text()

    def open_session(self) -> Answer:
        info = {"name": "rig", "version": "1"}
        answer = self.rpc(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info
        )
        if answer.session:
            self.headers["Mcp-Session-Id"] = answer.session
        return answer

    def waiting(self) -> list[Any]:
        return list(self.send("GET", "/v1/approvals").json()["requests"])

    def approve(self, request_id: str) -> Answer:
        return self.send("POST", f"/v1/approvals/{request_id}/approve")

    def close(self) -> None:
        self.connection.close()


class Rig(ExitStack):
    """Leaving it stops every process that it started."""

    def __init__(self, binary: str, top: Path) -> None:
        super().__init__()
        self.binary = str(Path(binary).resolve())
        self.top = top.resolve()
        self.root, self.state = self.top / "root", self.top / "state"
        self.record = self.top / "ran.jsonl"
        for folder in (self.root, self.state, self.top / "home"):
            folder.mkdir(mode=0o700, parents=True)
        self.record.touch()
        self.wrapper: list[str] = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.top / "home"),
            "LEASTWISE_POLICY": str(self.root / "leastwise.toml"),
            "LEASTWISE_STATE": str(self.state),
        }

    def write_policy(self, text: str) -> None:
        draft = self.top / "draft.toml"
        draft.write_text(text)
        draft.replace(self.root / "leastwise.toml")

    def server(self, transport: str, *options: str) -> str:
        """The policy's line for a tool server on `stdio` or `http`."""
        command = [*TOOL_SERVER, "--record", str(self.record), *options]
        if transport == "stdio":
            return f"command = {json.dumps(command)}"
        _, port = self.spawn([*command, "--http"])
        return f'url = "http://127.0.0.1:{port}/mcp"'

    def spawn(self, command: Sequence[str]) -> tuple["subprocess.Popen[str]", str]:
        """Starts a process, and waits for its first line."""
        with (self.top / "stderr.txt").open("a") as errors:
            process = subprocess.Popen(
                command,
                env=self.env,
                cwd=self.root,
                text=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        assert process.stdout
        with process.stdout:
            line = process.stdout.readline().strip()
        assert line, f"{command} did not start: {self.errors()[-2000:]}"
        return process, line

    def serve(self, *flags: str) -> None:
        command = [*self.wrapper, self.binary, "serve", "--listen", "127.0.0.1:0", *flags]
        self.gate, line = self.spawn(command)
        self.address = line.removeprefix("listening on http://")

    def run(self, *words: str, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [*self.wrapper, self.binary, *words],
            input=stdin,
            env=self.env,
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def output(self, *words: str, stdin: str = "") -> str:
        done = self.run(*words, stdin=stdin)
        assert done.returncode == 0, done
        return done.stdout

    def token(self, *flags: str) -> str:
        return self.output("token", *flags).strip()

    def connect(self, token: str) -> Client:
        client = Client(self.address, token)
        self.callback(client.close)
        return client

    def client(self, *flags: str) -> Client:
        return self.connect(self.token(*flags))

    def ran(self) -> list[Any]:
        """Every call that reached a tool server, by that server's own record."""
        return [json.loads(line) for line in self.record.read_text().splitlines()]

    def log(self, event: str) -> list[Any]:
        lines = map(json.loads, self.output("audit", "--json").splitlines())
        return [line for line in lines if line["event"] == event]

    def verify(self) -> Any:
        return json.loads(self.output("audit", "verify", "--json"))

    def errors(self) -> str:
        return (self.top / "stderr.txt").read_text(errors="replace")


def request(method: str, **params: Any) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def wait_until(is_done: Callable[[], object], seconds: float = PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)


def status(pid: int, field: str) -> int:
    """A number from /proc/PID/status. Sizes are in KiB."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def descendants(pid: int) -> Iterator[int]:
    """Zombies included."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parent = int(stat.read_text().rpartition(")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(stat.parent.name))
    parents = [pid]
    while parents:
        found = children.get(parents.pop(), [])
        parents += found
        yield from found
