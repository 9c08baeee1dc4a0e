"""The time of one `task.check` from Python. Run it where the wheel is installed.

Every check looks at the policy file, to follow edits. That look-up is timed apart, as `os.stat`.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import leastwise

RUNS = 50_000

POLICY = """
[allow]
read  = ["notes"]
email = ["*@corp.example"]

[tools]
read_note.args = { path = "read" }
send_mail.args = { to = "email", subject = "line", body = "text" }

[tools.refund]
scopes      = ["billing"]
args.org    = { bind = "tenant" }
args.amount = { type = "number", min = 0, max = 5000, ask_above = 100 }
"""

MAIL = {"subject": "Monday", "body": "The notes from Monday are ready. " * 8}

CALLS: list[tuple[str, str, dict[str, object]]] = [
    ("allow", "refund", {"amount": 40}),
    ("ask", "refund", {"amount": 400}),
    ("allow", "send_mail", {"to": "bo@corp.example", **MAIL}),
    ("deny", "send_mail", {"to": "eve@other.example", **MAIL}),
    ("allow", "read_note", {"path": "notes/monday.md"}),
]


def report(name: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter_ns()
        work()
        times.append((time.perf_counter_ns() - start) / 1000)
    median, tail = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    print(f"{name:<36} median {median:6.1f} µs   p99 {tail:6.1f} µs")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "leastwise.toml")
        policy.write_text(POLICY)
        gate = leastwise.Gate(policy, Path(folder, "state"))
        task = gate.task(user="ana", tenant="acme", scopes=["billing"])
        for expected, tool, args in CALLS:
            assert task.check(tool, args).decision == expected
            disk = ", following its path" if "path" in args else ""
            report(f"{tool}: {expected}{disk}", partial(task.check, tool, args))
        report("os.stat of the policy", partial(os.stat, str(policy)))


if __name__ == "__main__":
    main()
