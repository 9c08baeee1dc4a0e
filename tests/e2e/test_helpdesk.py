"""The helpdesk example: a real HTTP API, two tenants, and one key that nobody may see."""

import json
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from conftest import BINARY, HERE

EXAMPLE = HERE / "../../examples/helpdesk"
TICKETS = json.loads((EXAMPLE / "tickets.json").read_text())
KEY = "sesame/key+with=signs"
USERS = [(f"{tenant}-{n}", tenant) for n in range(25) for tenant in ("acme", "globex")]
ROUNDS = 4


@pytest.fixture(autouse=True)
def binary(monkeypatch, tmp_path):
    monkeypatch.setenv("LEASTWISE_BIN", BINARY)
    monkeypatch.setenv("HOME", str(tmp_path))


def test_one_command_tells_the_story():
    story = subprocess.check_output(
        [sys.executable, EXAMPLE / "http/run.py"], text=True, timeout=120
    )
    answers = [line.strip() for line in story.splitlines() if line.startswith("    ")]
    listed = [[ticket["id"] for ticket in json.loads(answer)["items"]] for answer in answers[:2]]
    assert listed == [["T-1", "T-2"], ["T-9"]]
    assert json.loads(answers[2]) == {"text": "Password reset sent", "author": "ana"}
    assert answers[3] == answers[4] == "DENIED: no such ticket"
    assert answers[5].startswith("DENIED: the gate fills in 'author'")
    assert "Bearer [redacted]" in answers[6]
    assert story.endswith("; 0 hold the key.\n")


def test_fifty_users_at_once_see_no_foreign_record_and_no_secret(capfd):
    helpdesk = runpy.run_path(str(EXAMPLE / "http/run.py"))["helpdesk"]
    together = Barrier(len(USERS), timeout=120)

    def work(who):
        (user, tenant), replies = who, []
        token = gate.token(user, tenant)

        def call(tool, **arguments):
            replies.append(gate.call(token, tool, arguments))
            return replies[-1]["content"][0]["text"]

        own = [name for name, ticket in TICKETS.items() if ticket["tenant"] == tenant]
        together.wait()
        for _ in range(ROUNDS):
            assert [ticket["id"] for ticket in json.loads(call("search_tickets"))["items"]] == own
            for name in [*TICKETS, "T-404"]:
                noted = call("add_note", ticket_id=name, text=f"from {user}")
                read = call("read_ticket", ticket_id=name)
                if name in own:
                    assert json.loads(noted) == {"text": f"from {user}", "author": user}
                    assert json.loads(noted) in json.loads(read)["notes"]
                else:
                    assert noted == read == "DENIED: no such ticket"
            assert "Bearer [redacted]" in call("add_note", ticket_id=own[0])
        return token, json.dumps(replies), len(replies)

    with helpdesk(KEY) as gate, ThreadPoolExecutor(len(USERS)) as pool:
        tokens, transcripts, counts = zip(*pool.map(work, USERS), strict=True)
        log = gate.log.read_text()
        subprocess.run([*gate.command, "audit", "verify"], check=True)

    for (_, tenant), transcript in zip(USERS, transcripts, strict=True):
        for name, ticket in TICKETS.items():
            shown = [word in transcript for word in (name, ticket["subject"], ticket["tenant"])]
            assert shown == [ticket["tenant"] == tenant] * 3
    everything = "".join([*transcripts, log, *capfd.readouterr()])
    assert [secret for secret in ["sesame", *tokens] if secret in everything] == []
    assert [ticket for ticket in TICKETS.values() if ticket["subject"] in log] == []

    lines = [line for line in map(json.loads, log.splitlines()) if line["event"] == "decision"]
    asked = [line for line in lines if "parent" not in line]
    assert len(asked) == sum(counts)
    for line in asked:
        user, tenant = line["principal"]["user"], line["principal"]["tenant"]
        assert (user, tenant) in USERS
        assert line["args"].get("text", f"from {user}") == f"from {user}"
        if line["decision"] == "allow" and "ticket_id" in line["args"]:
            assert TICKETS[line["args"]["ticket_id"]]["tenant"] == tenant
