"""The gateway in front of the official SDKs' HTTP servers."""

import subprocess
import sys

import pytest
from conftest import HERE

SERVERS = {
    "2025-11-25": ["node", HERE / "http_server.mjs"],
    "2026-07-28": [sys.executable, HERE / "http_server.py"],
}


@pytest.mark.parametrize("revision", SERVERS)
@pytest.mark.parametrize(
    ("client", "replies"), [("typescript-1", "events"), ("typescript-2-modern", "json")]
)
def test_calls_reach_a_server_of_each_era(project, client, replies, revision):
    with subprocess.Popen([*SERVERS[revision], replies], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            policy = f'[servers.far]\nurl = "{url}"\nprefix = "far_"\ntools."*" = {{}}\n'
            (project.root / "leastwise.toml").write_text(policy)
            steps = [
                ("far_repeat", {"region": "us west", "count": 1}, "allow", "us west"),
                ("far_revision", {}, "allow", revision),
                ("far_repeat", {"region": " é\n", "count": 2}, "allow", " é\n é\n"),
                ("far_repeat", {"region": "eu", "count": 0.5}, "deny", "'count' does not fit"),
            ]
            said = project.check(client, steps)
            assert [tool["name"] for tool in said["tools"]] == ["far_repeat", "far_revision"]
        finally:
            server.kill()
