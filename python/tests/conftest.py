"""These test the installed wheel. `scripts/test` builds it."""

import json
import os
import subprocess
from pathlib import Path

import leastwise
import pytest

KEY = "sesame-open-1234"

POLICY = """
[allow]
read = ["notes"]

[secrets]
key   = { file = "key.txt" }
vault = { command = ["echo", "from-the-vault"] }

[records.ticket]
lookup = "ticket"
tenant = "tenant"

[tools]
read.args   = { path = "read" }
ticket.args = { id = { record = "ticket" }, org = { bind = "tenant" } }
search      = { returns.items = { record = "ticket" } }
echo        = {}
wipe        = {}
send        = { confirm = true }

[tools.pay]
args.org    = { bind = "tenant" }
args.amount = { type = "number", min = 0, max = 500, ask_above = 50, limit = "200/day" }

[tools.refund]
confirm  = true
approver = "refunds:approve"

[profiles.work]
tools = ["read", "ticket", "search", "echo", "send", "pay", "refund"]
"""

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")


class Site:
    def __init__(self, root: Path):
        self.root = root
        self.policy, self.state = root / "leastwise.toml", root / "state"
        self.policy.write_text(POLICY)
        (root / "key.txt").write_text(KEY)
        self.gate = leastwise.Gate(self.policy, self.state)
        self.ran = []
        self.more_tools = []

    def task(self, **options):
        return self.gate.task(**{"user": "ana", "tenant": "acme", "profile": "work"} | options)

    def run(self, **args):
        self.ran.append(args)
        return args

    def logged(self, field):
        log = self.state / "audit.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line[field] for line in map(json.loads, lines) if field in line]

    def command(self, *words):
        files = ["--policy", self.policy, "--state", self.state]
        return subprocess.check_output(["leastwise", *words, *files], text=True)

    def queue(self):
        return [json.loads(line) for line in self.command("approvals", "--json").splitlines()]


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Site(tmp_path.resolve())
