"""A long mixed load on `leastwise serve`. Exits 1 if it grows, or if any answer is wrong.

    python3 bench/soak.py target/release/leastwise --minutes 15

Needs Linux, with the sandbox available.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from threading import Event
from typing import NamedTuple

from rig import Client, Rig, descendants, request, status, wait_until

SERVER = """
[servers.{name}]
{line}
prefix = "{name}_"
timeout = "2s"
tools.plain = {{}}
tools.budgeted.limit = "1000/second"
tools.approved.confirm = true
"""
POLICY = """
builtin = ["read_file", "run_shell"]
[allow]
read = ["."]
run = ["cat"]
[deny]
read = [".env", "edit-{edit}"]
[approvals]
wait = "10s"
[audit]
rotate = "4 MiB"
[limits]
sessions = 100
"""
USERS = 20


class Sample(NamedTuple):
    memory_kib: float
    descriptors: float
    threads: float
    processes: float


# A leak of one for each crash, reload, session or command would pass these many times over.
SLACK = Sample(memory_kib=2048, descriptors=6, threads=6, processes=2)


def sample(pid: int) -> Sample:
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    processes = len(list(descendants(pid)))
    return Sample(status(pid, "VmRSS"), descriptors, status(pid, "Threads"), processes)


def expect(text: str, words: str) -> None:
    assert text.startswith(words), f"wanted {words!r}, and got {text[:300]!r}"


class Load:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        lines = {"stdio": rig.server("stdio"), "http": rig.server("http")}
        lines["frail"] = rig.server("stdio")
        self.servers = "".join(SERVER.format(name=name, line=line) for name, line in lines.items())
        (rig.root / "notes.txt").write_text("hello")
        rig.write_policy(POLICY.format(edit="none") + self.servers)
        self.tokens = [rig.token("--user", f"u{n}", "--ttl", "7d") for n in range(USERS)]
        rig.serve()
        self.person = rig.client("--person", "--ttl", "7d")
        self.done: Counter[str] = Counter()
        self.stop = Event()

    def calls(self, client: Client, turn: int) -> None:
        for server in ("stdio", "http"):
            expect(client.call(f"{server}_plain", key=str(turn), text="word " * 200), "ran")
            size = 256 << 10 if turn % 50 == 0 else 2000
            assert len(client.call(f"{server}_plain", size=size)) == size
        expect(client.call("read_file", path="notes.txt"), "hello")
        expect(client.call("read_file", path=".env"), "DENIED: ")

    def budgets(self, client: Client, _: int) -> None:
        expect(client.call("http_budgeted"), "ran")

    def commands(self, client: Client, _: int) -> None:
        expect(client.call("run_shell", command="cat notes.txt"), "hello")

    def approvals(self, client: Client, turn: int) -> None:
        with ThreadPoolExecutor(1) as pool:
            held = pool.submit(client.call, "stdio_approved", key=str(turn))
            wait_until(self.person.waiting)
            assert self.person.approve(self.person.waiting()[0]["id"]).status == 200
            expect(held.result(), "ran")

    def sessions(self, client: Client, turn: int) -> None:
        """Each has a stream and a call that its client drops. One in 20 is never ended."""
        assert client.open_session().session
        assert len(client.rpc("tools/list").json()["result"]["tools"]) == 11
        client.connection.request("GET", "/mcp", headers=client.headers)
        with client.connection.getresponse() as stream:
            assert stream.status == 200
        client.close()
        hanging = request("tools/call", name="http_plain", arguments={"fault": "hang"})
        client.connection.request("POST", "/mcp", hanging, client.headers)
        time.sleep(0.05)
        client.close()
        if turn % 21:
            assert client.send("DELETE", "/mcp").status in (200, 204)

    def crashes(self, client: Client, _: int) -> None:
        expect(client.call("frail_plain"), "ran")
        expect(client.call("frail_plain", fault="die"), "The server 'frail' ")

    def reloads(self, client: Client, turn: int) -> None:
        self.rig.write_policy(POLICY.format(edit=turn) + self.servers)
        expect(client.call("read_file", path=f"edit-{turn}"), "DENIED: ")

    def repeat(self, step: Callable[[Client, int], None], every: float) -> None:
        try:
            while not self.stop.wait(every):
                turn = self.done[step.__name__]
                with closing(Client(self.rig.address, self.tokens[turn % USERS])) as client:
                    step(client, turn)
                self.done[step.__name__] += 1
        finally:
            self.stop.set()

    def run(self, seconds: float) -> list[Sample]:
        pauses = {self.calls: 0.04, self.budgets: 0.2, self.commands: 0.5, self.approvals: 0.5}
        pauses |= {self.sessions: 0.25, self.crashes: 3, self.reloads: 3}
        samples, end = [], time.monotonic() + seconds
        with ThreadPoolExecutor(len(pauses)) as pool:
            clients = [pool.submit(self.repeat, *pause) for pause in pauses.items()]
            try:
                while time.monotonic() < end and not self.stop.wait(1):
                    samples.append(sample(self.rig.gate.pid))
            finally:
                self.stop.set()
        for client in clients:
            client.result()
        return samples


def soak(rig: Rig, minutes: float) -> list[str]:
    load = Load(rig)
    samples = load.run(minutes * 60)
    family = list(descendants(rig.gate.pid))
    rig.gate.terminate()
    assert rig.gate.wait() == 0
    verdict = rig.verify()
    load.done["rotations"] = len(list(rig.state.glob("audit.*.log")))
    print(f"{verdict['lines']} lines in the log; rounds: {dict(load.done)}\n")

    print("| | Median of each fifth | Most |\n|---|---|---|")
    faults, fifth = [], len(samples) // 5
    for name, values, slack in zip(Sample._fields, zip(*samples, strict=True), SLACK, strict=True):
        medians = [median(values[n * fifth : (n + 1) * fifth]) for n in range(5)]
        print(f"| {name} | {', '.join(f'{value:.0f}' for value in medians)} | {max(values)} |")
        # The first fifth fills the caches.
        if medians[-1] > medians[1] + slack:
            faults.append(f"{name} grew from {medians[1]} to {medians[-1]}")
    faults += [f"process {pid} outlived the gate" for pid in family if is_running(pid)]
    if verdict["unknown_count"]:
        faults.append(f"{verdict['unknown_count']} calls have no outcome")
    return faults


def is_running(pid: int) -> bool:
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--minutes", type=float, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as top, Rig(options.binary, Path(top)) as rig:
        faults = soak(rig, options.minutes)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
