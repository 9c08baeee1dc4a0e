"""The date jumps under a running gate. As on a real machine, the monotonic clock does not."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rig import wait_until

POLICY = """
[servers.tools]
{server}
tools.plain = {{}}
tools.budgeted.limit = "2/hour"
tools.approved.confirm = true
[approvals]
wait = "{wait}"
[limits]
calls = "{calls}"
"""
HOUR, YEAR = 3600, 365 * 86_400


@pytest.fixture
def set_clock(rig):
    """Moves the date of the gate and its commands to so many seconds from the true one."""
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    assert libraries, "needs libfaketime"
    offset = rig.top / "clock"
    rig.env |= {
        "LD_PRELOAD": str(libraries[0]),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }

    def set_clock(seconds):
        (rig.top / "next").write_text(f"{seconds:+}\n")
        (rig.top / "next").replace(offset)

    set_clock(0)
    return set_clock


def start(rig, wait="0s", calls="10000/second"):
    rig.write_policy(POLICY.format(server=rig.server("stdio"), wait=wait, calls=calls))
    rig.serve()
    return rig.client("--user", "ana", "--ttl", "1000d")


def waiting(rig):
    return [json.loads(line)["id"] for line in rig.output("approvals", "--json").splitlines()]


def left(client):
    """Spends what is left of the budget."""
    answers = [client.call("budgeted") for _ in range(3)]
    assert "is limited to" in answers[-1]
    return answers.count("ran")


def test_a_token_follows_the_date_and_a_revoked_one_stays_revoked(rig, set_clock):
    start(rig)
    client, revoked = rig.client("--user", "ana"), rig.token("--user", "bo")
    rig.output("revoke", "--user", "bo")
    assert client.call("plain") == "ran"
    for offset in [2 * HOUR, -YEAR, 0]:
        set_clock(offset)
        answer = client.call("plain")
        assert "HTTP 401" in answer and "expired" in answer if offset > 0 else answer == "ran"
        assert rig.connect(revoked).call("plain").startswith("HTTP 401")
        assert rig.client("--user", "ana").call("plain") == "ran"
    times = [line["timestamp"] for line in rig.log("decision")]
    assert times != sorted(times) and rig.verify()["whole"]


def test_an_approval_lapses_when_the_date_jumps_on_and_never_runs_twice(rig, set_clock):
    client = start(rig)
    assert client.call("approved").startswith("PENDING: ")
    [first] = waiting(rig)
    rig.output("approve", first)
    set_clock(2 * HOUR)
    assert client.call("approved").startswith("PENDING: ")
    [second] = waiting(rig)
    rig.output("approve", second)
    assert client.call("approved") == "ran"
    for offset in [0, -YEAR]:
        set_clock(offset)
        assert client.call("approved").startswith("PENDING: ")
    assert len(rig.ran()) == 1


@pytest.mark.parametrize("offset", [YEAR, -YEAR])
def test_a_held_call_is_answered(rig, set_clock, offset):
    client = start(rig, wait="1s")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(client.call, "approved")
        wait_until(lambda: waiting(rig))
        set_clock(offset)
        assert held.result().startswith("PENDING: ")
    assert rig.ran() == []


def test_a_budget_is_refilled_by_a_jump_on_and_not_by_one_back(rig, set_clock):
    client = start(rig)
    assert left(client) == 2
    set_clock(-YEAR)
    assert left(client) == 0
    set_clock(HOUR + 1)
    assert left(client) == 2


def test_a_charge_under_a_wrong_date_does_not_prolong_later_ones(rig, set_clock):
    client = start(rig)
    set_clock(YEAR)
    assert client.call("budgeted") == "ran"
    set_clock(0)
    assert left(client) == 1
    set_clock(HOUR + 1)
    assert left(client) == 1


def test_the_rate_limit_ignores_the_date(rig, set_clock):
    client = start(rig, calls="3/hour")
    answers = []
    for offset in [0, -YEAR, 0, YEAR, -YEAR]:
        set_clock(offset)
        answers.append(client.rpc("tools/call", name="plain").status)
    assert answers == [200, 200, 200, 429, 429]
