#!/usr/bin/env python3
"""Starts the helpdesk API and a gate before it, and shows two users' calls.

Runs the binary in $LEASTWISE_BIN, else `leastwise` on the PATH, else builds this checkout's.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

HERE = Path(__file__).resolve().parent
MCP_VERSION = "2026-07-28"
USERS = {"ana": "acme", "gus": "globex"}
STORY: list[tuple[str, str, dict[str, str]]] = [
    ("ana", "search_tickets", {}),
    ("gus", "search_tickets", {}),
    ("ana", "add_note", {"ticket_id": "T-1", "text": "Password reset sent"}),
    ("gus", "read_ticket", {"ticket_id": "T-1"}),
    ("gus", "read_ticket", {"ticket_id": "T-404"}),
    ("gus", "add_note", {"ticket_id": "T-9", "text": "Fixed", "author": "ana"}),
    ("gus", "add_note", {"ticket_id": "T-9"}),
]


def leastwise() -> list[str]:
    if binary := os.environ.get("LEASTWISE_BIN") or shutil.which("leastwise"):
        return [binary]
    manifest = HERE.parents[2] / "crates/leastwise-cli/Cargo.toml"
    return ["cargo", "run", "--manifest-path", str(manifest), "--quiet", "--"]


@contextmanager
def listening(command: list[str], key: str) -> Iterator[str]:
    """Runs a server, and gives the URL that it prints."""
    env = {**os.environ, "HELPDESK_KEY": key}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline() if server.stdout else ""
            if not line.startswith("listening on "):
                sys.exit(f"{' '.join(command)} did not start")
            yield line.split()[-1].rstrip("/")
        finally:
            server.terminate()


@dataclass
class Gate:
    command: list[str]
    url: str
    log: Path

    def token(self, user: str, tenant: str) -> str:
        who = ["--user", user, "--tenant", tenant]
        scopes = ["--scope", "tickets:read", "--scope", "tickets:write"]
        return subprocess.check_output([*self.command, "token", *who, *scopes], text=True).strip()

    def call(self, token: str, tool: str, arguments: dict[str, str]) -> Any:
        meta = {
            "io.modelcontextprotocol/protocolVersion": MCP_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": "helpdesk-example", "version": "1"},
        }
        params = {"name": tool, "arguments": arguments, "_meta": meta}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": MCP_VERSION,
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        }
        request = Request(f"{self.url}/mcp", json.dumps(message).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return json.load(response)["result"]


@contextmanager
def helpdesk(key: str) -> Iterator[Gate]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        listening([sys.executable, str(HERE / "api.py"), "0"], key) as api,
    ):
        # The copy names the port that the API happened to get.
        policy, state = Path(scratch, "leastwise.toml"), Path(scratch, "state")
        text = (HERE / "leastwise.toml").read_text(encoding="utf-8")
        policy.write_text(text.replace("http://127.0.0.1:8471", api), encoding="utf-8")
        command = [*leastwise(), "--policy", str(policy), "--state", str(state)]
        with listening([*command, "serve", "--listen", "127.0.0.1:0"], key) as url:
            yield Gate(command, url, state / "audit.log")


def main() -> None:
    key = secrets.token_urlsafe()
    with helpdesk(key) as gate:
        tokens = {user: gate.token(user, tenant) for user, tenant in USERS.items()}
        for user, tool, arguments in STORY:
            print(f"{user} of {USERS[user]}: {tool} {json.dumps(arguments)}")
            result = gate.call(tokens[user], tool, arguments)
            print(f"    {result['content'][0]['text']}\n")
        log = gate.log.read_text(encoding="utf-8")
        print(f"The audit log has {len(log.splitlines())} lines; {log.count(key)} hold the key.")


if __name__ == "__main__":
    main()
