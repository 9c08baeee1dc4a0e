"""`leastwise approvals --watch` in a real terminal."""

import json
import os
import select
import subprocess

import pytest
from conftest import BINARY

PROMPT = "[yes, no, skip, quit] "


class Terminal:
    def __init__(self, project):
        self.keyboard, screen = os.openpty()
        self.unread = b""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], screen)
        self.process = subprocess.Popen([BINARY, "approvals", "-w"], env=project.env, **streams)
        os.close(screen)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def until(self, text):
        """What appears up to `text`."""
        while text.encode() not in self.unread:
            assert select.select([self.keyboard], [], [], 60)[0], self.unread
            self.unread += os.read(self.keyboard, 65536)
        shown, self.unread = self.unread.split(text.encode(), 1)
        return shown.decode()


@pytest.fixture
def terminal(project):
    policy = 'builtin = ["write_file"]\nask.write = ["."]\napprovals.wait = "0s"'
    (project.root / "leastwise.toml").write_text(policy)
    terminal = Terminal(project)
    yield terminal
    terminal.process.kill()
    terminal.process.wait()
    os.close(terminal.keyboard)


def write(project, path, content="new"):
    params = {"name": "write_file", "arguments": {"path": path, "content": content}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = json.loads(project.run(BINARY, "mcp", stdin=json.dumps(call) + "\n"))
    return answer["result"]["content"][0]["text"]


def waiting(project):
    requests = map(json.loads, project.run(BINARY, "approvals", "--json").splitlines())
    return {request["args"]["path"]: request["id"] for request in requests}


def test_each_request_is_approved_rejected_or_skipped(project, terminal):
    hostile = "\x1b[2J\u202e\rRun it once?"
    for call in [("a",), ("b",), ("c", hostile), ("d",)]:
        assert write(project, *call).startswith("PENDING: ")
    assert 'path: "a"' in terminal.until(PROMPT)
    terminal.type("yes\n")
    assert 'path: "b"' in terminal.until(PROMPT)
    terminal.type("no\n")
    terminal.until("A note for the agent")
    terminal.type("Use the café's folder\n")
    shown = terminal.until(PROMPT)
    assert r"\u{1b}[2J\u{202e}\rRun" in shown and "\x1b" not in shown
    terminal.type("skip\n")
    terminal.until(PROMPT)
    terminal.type("q\n")
    assert terminal.process.wait(60) == 0

    assert waiting(project).keys() == {"c", "d"}
    write(project, "a")
    assert (project.root / "a").read_text() == "new"
    assert "Use the café's folder" in write(project, "b")


def test_stray_keys_and_typing_ahead_approve_nothing(project, terminal):
    terminal.until("Watching")
    terminal.type("yes\nyes\nyes")
    for path in "abc":
        write(project, path)
    terminal.until(PROMPT)
    for stray in ["\n", "y\n", "a\n", " \n", "yes please\n"]:
        terminal.type(stray)
        assert "type yes in full" in terminal.until(PROMPT)
    assert waiting(project).keys() == {"a", "b", "c"}

    terminal.type("yes\nyes\nyes\n")
    terminal.until(PROMPT)
    assert waiting(project).keys() == {"b", "c"}

    terminal.type("yes")
    project.run(BINARY, "reject", waiting(project)["b"])
    assert "answered elsewhere" in terminal.until(PROMPT)
    terminal.type("\n")
    terminal.until(PROMPT)
    terminal.type("\x04")
    assert terminal.process.wait(60) == 0
    assert waiting(project).keys() == {"c"}
