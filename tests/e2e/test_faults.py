"""The disk, the store and the tool servers fail under one running gate, which must recover."""

import fcntl
import json
import os
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from rig import descendants, status, wait_until

POLICY = """
[allow]
run = ["true"]
[approvals]
wait = "0s"
[servers.tools]
{server}
tools.plain = {{}}
tools.budgeted.limit = "5/day"
tools.approved.confirm = true
{more}
"""
NO_LOG = "DENIED: the audit log cannot be written"
NO_STORE = "DENIED: this call needs the gate's store"


def start(rig, more="", server=None):
    rig.write_policy(POLICY.format(server=server or rig.server("stdio"), more=more))
    rig.serve()
    return rig.client("--user", "ana")


def hook(rig):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(rig.root)}
    event |= {"tool_name": "Bash", "tool_input": {"command": "true"}}
    done = rig.run("hook", "claude-code", stdin=json.dumps(event))
    if done.returncode == 2:
        return done.stderr.replace("leastwise: ", "DENIED: ")
    answer = json.loads(done.stdout)["hookSpecificOutput"]
    if answer["permissionDecision"] == "deny":
        return answer["permissionDecisionReason"].replace("leastwise: ", "DENIED: ")
    return answer["permissionDecision"]


def ask(rig, client, key):
    assert client.call("approved", key=key).startswith("PENDING: ")
    return json.loads(rig.output("approvals", "--json").splitlines()[-1])["id"]


def assert_recovered(rig, client):
    assert client.call("plain", key="after") == "ran"
    assert client.call("budgeted", key="after") == "ran"
    rig.output("approve", ask(rig, client, "after"))
    assert client.call("approved", key="after") == "ran"
    assert hook(rig) == "allow"
    assert rig.gate.poll() is None and "panicked" not in rig.errors()
    assert rig.verify()["whole"]
    allowed = [line for line in rig.log("decision") if line["decision"] == "allow"]
    recorded = [(line["tool"], line["args"].get("key")) for line in allowed]
    ran = [(call["tool"], call.get("key")) for call in rig.ran()]
    assert ran == [call for call in recorded if call[0] != "Bash"]
    assert not any(key == "during" for _, key in ran)


@pytest.fixture
def mount(rig):
    """Puts the state folder on a 2 MiB disk that only the rig's commands see."""
    script = 'mount -t tmpfs -o size=2m,mode=700 small "$0" && echo ready && exec sleep 600'
    holder, _ = rig.spawn(["unshare", "--map-root-user", "--mount", "sh", "-c", script, rig.state])
    rig.wrapper = ["nsenter", f"--target={holder.pid}", "--user", "--mount"]
    rig.wrapper += ["--preserve-credentials"]
    return Path(f"/proc/{holder.pid}/root{rig.state}")


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(4 << 20))


@pytest.mark.parametrize("has_store", [False, True])
def test_a_full_disk(rig, mount, has_store):
    client = start(rig)
    assert client.call("plain", key="before") == "ran"
    waiting = ask(rig, client, "during") if has_store else None
    fill(mount)
    # This cannot fit in what is left of the log's last page.
    assert client.call("plain", key="during", text="word " * 20_000).startswith(NO_LOG)
    for tool in ["plain", "budgeted", "approved"] * 6:
        assert client.call(tool, key="during").startswith((NO_LOG, NO_STORE))
    assert hook(rig).startswith(NO_LOG)
    if waiting:
        refusal = rig.run("approve", waiting)
        assert refusal.returncode == 1 and "full" in refusal.stderr
    assert "No space left on device" in rig.errors()

    (mount / "filler").unlink()
    assert client.call("approved", key="during").startswith("PENDING: ")
    assert_recovered(rig, client)
    assert rig.verify()["recovery_count"] == 1
    assert [client.call("budgeted") for _ in range(4)] == ["ran"] * 4, "a refusal costs nothing"


def test_a_read_only_state_folder(rig, mount):
    def change(*words):
        subprocess.run([*rig.wrapper, *words, rig.state], check=True)

    client = start(rig, '[audit]\nrotate = "4 KiB"')
    assert client.call("plain", key="before") == "ran"
    change("mount", "--bind", "--read-only", rig.state)
    assert hook(rig).startswith(NO_LOG)
    # The log is already open, and takes lines until it has to be rotated.
    wait_until(lambda: client.call("plain", key="open").startswith(NO_LOG))
    for tool in ["plain", "budgeted", "approved"]:
        assert client.call(tool, key="during").startswith((NO_LOG, NO_STORE))
    assert "Read-only file system" in rig.errors()
    change("mount", "-o", "remount,bind,rw")
    assert_recovered(rig, client)


def test_a_start_in_a_read_only_state_folder(rig, mount):
    rig.write_policy(POLICY.format(server=rig.server("stdio"), more=""))
    token = rig.token("--user", "ana")
    subprocess.run([*rig.wrapper, "mount", "-o", "remount,ro", rig.state], check=True)
    rig.serve()
    client = rig.connect(token)
    assert client.call("plain", key="during").startswith("DENIED: ")
    assert "Read-only file system" in rig.errors()
    subprocess.run([*rig.wrapper, "mount", "-o", "remount,rw", rig.state], check=True)
    assert_recovered(rig, client)


def test_a_locked_store_refuses_a_crowd_and_holds_up_no_other_call(rig):
    client = start(rig)
    assert client.call("budgeted", key="before") == "ran"
    token = rig.token("--user", "ana")
    # More than the gate has threads to wait on.
    crowd = [(rig.connect(token), tool) for tool in ["budgeted", "approved"] * 40]
    with closing(sqlite3.connect(rig.state / "store.db")) as other, ThreadPoolExecutor(80) as pool:
        other.execute("BEGIN IMMEDIATE")
        calls = [pool.submit(member.call, tool, key="during") for member, tool in crowd]
        assert client.call("plain", key="meanwhile") == "ran"
        assert all(call.result().startswith(NO_STORE) for call in calls)
    assert "database is locked" in rig.errors()
    assert_recovered(rig, client)


def test_a_locked_log(rig):
    client = start(rig)
    assert client.call("plain", key="before") == "ran"
    with (rig.state / "audit.lock").open() as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        hooked = pool.submit(hook, rig)
        assert client.call("plain", key="during").startswith(NO_LOG)
        assert hooked.result().startswith(NO_LOG)
    assert "has held audit.lock" in rig.errors()
    assert_recovered(rig, client)


@pytest.mark.parametrize("damage", ["overwritten", "truncated", "replaced"])
def test_a_corrupt_store(rig, damage):
    client = start(rig)
    assert client.call("budgeted", key="before") == "ran"
    ask(rig, client, "before")
    files = sorted(rig.state.glob("store.db*"))
    assert len(files) == 3
    for file in files:
        size = file.stat().st_size
        if damage == "replaced":
            file.unlink()
        with file.open("r+b" if damage == "overwritten" else "wb") as handle:
            handle.write(b"rubbish!" * (1 if damage == "truncated" else size // 8))
    for tool in ["budgeted", "approved"] * 2:
        assert client.call(tool, key="during").startswith(NO_STORE)
    assert client.call("plain", key="meanwhile") == "ran"
    assert rig.client("--person").send("GET", "/v1/approvals").status == 503
    assert "store.db" in rig.errors()
    for file in files:
        file.unlink(missing_ok=True)
    assert_recovered(rig, client)


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("hang", "did not answer"),
        ("stall", "did not answer"),
        ("babble", "did not answer"),
        ("flood", "64 MiB"),
        ("die", {"stdio": "exited", "http": "broke off"}),
    ],
)
def test_a_server_that_fails_in_the_middle_of_a_call(rig, transport, fault, cause):
    server = rig.server(transport)
    client = start(rig, server=f'{server}\ntimeout = "{60 if fault == "flood" else 1}s"')
    assert client.call("plain", key="before") == "ran"
    memory = status(rig.gate.pid, "VmHWM")
    answer = client.rpc("tools/call", name="plain", arguments={"key": "bad", "fault": fault})
    assert answer.json()["result"]["isError"]
    assert (cause[transport] if fault == "die" else cause) in answer.text()
    assert status(rig.gate.pid, "VmHWM") - memory < 160 << 10, "less than the flood's 256 MiB"
    if (transport, fault) == ("http", "die"):
        assert "tools" in client.call("plain", key="down")
        rig.server("http", "--port", server.split(":")[2].split("/")[0])
    wait_until(lambda: client.call("plain", key="probe") == "ran")
    assert [call["key"] for call in rig.ran()].count("bad") == 1
    assert client.call("budgeted", key="after") == "ran"
    assert rig.verify()["unknown_count"] == 0


def test_a_server_that_stops_reading(rig):
    client = start(rig, server=f'{rig.server("stdio")}\ntimeout = "1s"')
    assert client.call("plain", key="before") == "ran"
    family = list(descendants(rig.gate.pid))
    for pid in family:
        os.kill(pid, signal.SIGSTOP)
    try:
        # The first fills the pipe, so the second is never written.
        assert "did not answer" in client.call("plain", key="big", text="word " * 100_000)
        assert "did not answer" in client.call("plain", key="queued")
    finally:
        for pid in family:
            os.kill(pid, signal.SIGCONT)
    assert client.call("plain", key="after") == "ran"
    assert [call["key"] for call in rig.ran()] == ["before", "big", "after"]
