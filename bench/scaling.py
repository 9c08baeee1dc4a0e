"""Time and memory for the usual input, and for ten and a hundred times as much.

    python3 bench/scaling.py target/release/leastwise

Exits 1 if either grows faster than the input, or if any answer is wrong. Time is the gate's own
processor time, which other work on the machine disturbs little. Needs Linux and GNU time.
"""

import argparse
import ctypes
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rig import Client, Rig, request, status

POLICY = """
builtin = ["run_shell"]
[allow]
read = ["."]
run = ["@readers"]
[deny]
read = ["**/.env*"]
text = ["AKIA[0-9A-Z]{{16}}"]
[secrets]
key = {{ file = "key.txt" }}
[servers.tools]
{server}
env = {{ KEY = "{{secrets.key}}" }}
tools.plain = {{}}
tools."extra_*" = {{}}
"""
FACTORS = (1, 10, 100)
RUNS = 5
# Allows for caches that the larger input no longer fits in. Quadratic growth would give 10.
TOLERANCE = 1.5


class Cost(NamedTuple):
    ms: float
    mib: float


def prepare(rig: Rig, *options: str) -> None:
    (rig.root / "key.txt").write_text("a secret to look for in every text")
    rig.write_policy(POLICY.format(server=rig.server("stdio", *options)))


def processor_ms(pid: int) -> float:
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value) * 1000


def each_request(rig: Rig, send: Callable[[Client], None]) -> Cost:
    prepare(rig)
    rig.serve()
    client = rig.client()
    send(client)
    times = []
    for _ in range(RUNS):
        before = processor_ms(rig.gate.pid)
        send(client)
        times.append(processor_ms(rig.gate.pid) - before)
    return Cost(min(times), status(rig.gate.pid, "VmHWM") / 1024)


def each_command(
    rig: Rig, words: list[str], is_right: Callable[[str], bool], stdin: str = ""
) -> Cost:
    # A child of this process would start with its peak memory; one of `time` does not.
    rig.wrapper = ["time", "--quiet", "--format=%M", f"--output={rig.top / 'peak'}"]
    times = []
    for _ in range(RUNS):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = rig.run(*words, stdin=stdin)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert is_right(done.stdout), done
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return Cost(min(times) * 1000, int((rig.top / "peak").read_text()) / 1024)


def text_argument(rig: Rig, size: int) -> Cost:
    def send(client: Client) -> None:
        assert client.call("plain", text="word " * (size // 5)) == "ran"
        assert rig.ran()[-1]["text"] == size

    return each_request(rig, send)


def object_argument(rig: Rig, keys: int) -> Cost:
    value = {f"key{number}": number for number in range(keys)}

    def send(client: Client) -> None:
        assert client.call("plain", value=value) == "ran"
        assert rig.ran()[-1]["value"] == value

    return each_request(rig, send)


def command_argument(rig: Rig, files: int) -> Cost:
    command = "".join(f"cat {number}.txt; " for number in range(files)) + "cat .env"

    def send(client: Client) -> None:
        assert client.call("run_shell", command=command).startswith("DENIED: reading '.env'")

    return each_request(rig, send)


def result(rig: Rig, size: int) -> Cost:
    def send(client: Client) -> None:
        assert client.call("plain", size=size) == "word " * (size // 5)

    return each_request(rig, send)


def tool_list(rig: Rig, tools: int) -> Cost:
    """From the gate's start, so it covers fetching and pinning the list too."""
    prepare(rig, "--extra", str(tools - 2), "--schema-padding", "500")
    costs = []
    for _ in range(RUNS):
        shutil.rmtree(rig.state / "pins", ignore_errors=True)
        rig.serve()
        client = rig.client()
        assert client.call("plain") == "ran"
        assert len(client.rpc("tools/list").json()["result"]["tools"]) == tools
        costs.append(Cost(processor_ms(rig.gate.pid), status(rig.gate.pid, "VmHWM") / 1024))
        rig.gate.terminate()
        rig.gate.wait()
    return min(costs)


def tree(rig: Rig, files: int) -> Cost:
    for number in range(files):
        folder = rig.root / "src" / str(number // 1000) / str(number // 20)
        folder.mkdir(parents=True, exist_ok=True)
        os.mknod(folder / f"{number}.rs")
    prepare(rig)
    words = ["check", "run_shell", json.dumps({"command": "grep -r word src"})]
    cost = each_command(rig, words, lambda said: said.startswith("allow"))
    os.mknod(folder / ".env")
    assert rig.run(*words).stdout.startswith("deny")
    return cost


def write_log(rig: Rig, lines: int) -> None:
    """One in a hundred lines is about the tool `rare`."""
    rig.write_policy("")
    calls = [request("tools/call", name=name) for name in ["usual"] * 99 + ["rare"]]
    for _ in range(lines // 1000):
        rig.output("mcp", stdin="\n".join(calls * 10) + "\n")


def log_verify(rig: Rig, lines: int) -> Cost:
    write_log(rig, lines)
    words = ["audit", "verify", "--json"]
    return each_command(rig, words, lambda said: json.loads(said)["lines"] == lines)


def log_search(rig: Rig, lines: int) -> Cost:
    write_log(rig, lines)
    words = ["audit", "--tool", "rare", "--json"]
    return each_command(rig, words, lambda said: said.count("\n") == lines // 100)


def log_append(rig: Rig, lines: int) -> Cost:
    """A new process that adds one line."""
    write_log(rig, lines)
    rig.write_policy('[allow]\nrun = ["true"]')
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(rig.root)}
    call = json.dumps(event | {"tool_name": "Bash", "tool_input": {"command": "true"}})
    return each_command(rig, ["hook", "claude-code"], lambda said: '"allow"' in said, call)


WORK: dict[str, tuple[Callable[[Rig, int], Cost], int]] = {
    "An argument, in bytes of text": (text_argument, 100_000),
    "An argument, in keys": (object_argument, 1000),
    "An argument, in shell commands": (command_argument, 100),
    "A result, in bytes": (result, 100_000),
    "A list of tools, pinned and shown": (tool_list, 100),
    "A tree, in files searched": (tree, 1000),
    "A log, in lines verified": (log_verify, 2000),
    "A log, in lines searched": (log_search, 2000),
    "A log, in lines before a hook's own": (log_append, 2000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    binary, faults = parser.parse_args().binary, []
    print("| Input | Usual | 1x | 10x | 100x |\n|---|---|---|---|---|")
    for name, (measure, usual) in WORK.items():
        costs = []
        for factor in FACTORS:
            with tempfile.TemporaryDirectory() as top, Rig(binary, Path(top)) as rig:
                costs.append(measure(rig, usual * factor))
        cells = " | ".join(f"{cost.ms:.1f} ms, {cost.mib:.0f} MiB" for cost in costs)
        print(f"| {name} | {usual:,} | {cells} |", flush=True)
        for less, more in pairwise(costs):
            if more.ms > less.ms * 10 * TOLERANCE or more.mib > less.mib * 10:
                faults.append(f"{name}: ten times the input took {more}, after {less}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
