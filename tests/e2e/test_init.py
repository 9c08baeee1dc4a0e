"""The official filesystem server, after `init` has moved it behind the gateway."""

import json
from pathlib import Path

from conftest import BINARY

SERVER = str(Path(__file__).parent / "node_modules/.bin/mcp-server-filesystem")


def test_a_moved_server_keeps_its_tools_and_meets_the_preset(project):
    server = {"command": SERVER, "args": ["."], "env": {"API_TOKEN": "dummy-token"}}
    settings = project.top / "home/.claude.json"
    settings.write_text(json.dumps({"mcpServers": {"files": server}}))
    (project.root / "copy.txt").write_text("it is dummy-token")
    policy = project.top / "home/.config/leastwise/leastwise.toml"
    said = project.run(BINARY, "init", "--yes", "--agent", "claude-code", "--policy", policy)
    assert "blocked: " in said
    assert "dummy-token" not in said + settings.read_text() + policy.read_text()

    entry = json.loads(settings.read_text())["mcpServers"]["files"]
    calls = [("read_text_file", {"path": path}) for path in ["notes.txt", "copy.txt", ".env"]]
    moved = project.talk("typescript-1", calls, [entry["command"], *entry["args"]])
    notes, copy, env = (result["content"][0]["text"] for result in moved["results"])
    assert (notes, copy) == ("hello\n", "it is [redacted]")
    assert env.startswith("DENIED: ")
    assert moved["tools"] == project.talk("typescript-1", [], [SERVER, "."])["tools"]
