"""SIGKILL at random moments under load, judged by the tool servers' own record.

LEASTWISE_KILLS sets how many, and LEASTWISE_SEED the moments.
"""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from itertools import count

from rig import Client, wait_until

KILLS = int(os.environ.get("LEASTWISE_KILLS", "25"))
SEED = int(os.environ.get("LEASTWISE_SEED", "1"))
MOST_CALLS, MOST_AMOUNT = 4, 12
TRANSPORTS = ["stdio", "http"]
KINDS = ["plain", "budgeted", "approved"]

SERVER = """
[servers.{name}]
{line}
prefix = "{name}_"
tools.plain.args = {{ key = "text" }}
tools.approved = {{ confirm = true, args = {{ key = "text" }} }}

[servers.{name}.tools.budgeted]
limit = "{calls}/day"
args.key = "text"
args.user = {{ bind = "user" }}
args.amount = {{ type = "number", limit = "{amount}/day" }}
"""
SETTINGS = """
[approvals]
wait = "100ms"
[audit]
rotate = "64 KiB"
"""


class Load:
    """What the clients know. It outlives each gate."""

    def __init__(self, rig):
        self.rig = rig
        self.asker = rig.token("--user", "ana")
        self.person = rig.token("--person", "--user", "ana")
        self.spenders = []
        self.keys = count()
        self.lock = threading.Lock()
        self.seen = Counter()
        self.answered = set()
        # The one request that is ever approved for each key.
        self.granted = {}

    def call(self, client, kind, transport, key, **args):
        key = f"{transport} {key}"
        text = client.call(f"{transport}_{kind}", key=key, **args)
        expected = {
            "plain": ["ran"],
            "budgeted": ["ran", "is limited to"],
            "approved": ["ran", "PENDING: ", "identical call"],
        }
        result = next((words for words in expected[kind] if words in text), None)
        assert result and (result != "ran" or text == "ran"), text
        with self.lock:
            self.seen[kind, result] += 1
            if result == "ran":
                self.answered.add(key)

    def plain(self, client, dice):
        self.call(client, "plain", dice.choice(TRANSPORTS), next(self.keys))
        time.sleep(0.005)

    def budgeted(self, client, dice):
        client.headers["Authorization"] = f"Bearer {dice.choice(self.spenders[-3:])}"
        amount = dice.randint(1, 6)
        self.call(client, "budgeted", dice.choice(TRANSPORTS), next(self.keys), amount=amount)

    def approved(self, client, dice):
        """Clients race for the newest key, and try again those that were approved before."""
        number = max(0, len(self.granted) - dice.choice([0, 0, 0, 1, 1, 2]))
        self.call(client, "approved", TRANSPORTS[number % 2], f"ask {number}")

    def approving(self, client, _):
        for request in client.waiting():
            if self.granted.setdefault(request["args"]["key"], request["id"]) == request["id"]:
                assert client.approve(request["id"]).status == 200
        time.sleep(0.01)

    def repeat(self, step, seed):
        token = self.person if step == self.approving else self.asker
        dice = random.Random(seed)
        with closing(Client(self.rig.address, token)) as client, suppress(OSError, HTTPException):
            while True:
                step(client, dice)

    def until_killed(self, dice):
        self.spenders.append(self.rig.token("--user", f"user{len(self.spenders)}"))
        self.rig.serve()
        steps = [self.plain, self.budgeted, self.approved] * 3 + [self.approving]
        before = self.rig.record.stat().st_size
        with ThreadPoolExecutor(len(steps)) as pool:
            clients = [pool.submit(self.repeat, step, dice.random()) for step in steps]
            try:
                # One kill in ten falls in the start, while the log and the store are recovered.
                if dice.random() > 0.1:
                    wait_until(lambda: self.rig.record.stat().st_size > before)
                time.sleep(dice.uniform(0, 0.4))
                assert self.rig.gate.poll() is None, self.rig.errors()
            finally:
                self.rig.gate.kill()
                self.rig.gate.wait()
        for client in clients:
            client.result()


def test_no_kill_lets_a_call_run_unrecorded_twice_or_over_budget(rig):
    limits = {"calls": MOST_CALLS, "amount": MOST_AMOUNT}
    servers = [SERVER.format(name=name, line=rig.server(name), **limits) for name in TRANSPORTS]
    rig.write_policy("".join(servers) + SETTINGS)
    load, dice = Load(rig), random.Random(SEED)
    for _ in range(KILLS):
        load.until_killed(dice)
    rig.serve()
    load.call(rig.connect(load.asker), "plain", "stdio", "last")

    ran, verdict = rig.ran(), rig.verify()
    runs = Counter(call["key"] for call in ran)
    allowed = [line for line in rig.log("decision") if line["decision"] == "allow"]
    assert verdict["whole"]
    assert runs - Counter(line["args"]["key"] for line in allowed) == Counter()
    assert load.answered <= runs.keys()
    assert max(runs.values()) == 1

    approved = {call["key"] for call in ran if call["tool"] == "approved"}
    changes = Counter((line["request"], line["status"]) for line in rig.log("approval"))
    for key in approved:
        assert changes[load.granted[key], "approved"] >= 1
        assert changes[load.granted[key], "spent"] == 1

    calls, amounts = Counter(), Counter()
    for call in ran:
        if call["tool"] == "budgeted":
            budget = call["user"], call["key"].split()[0]
            calls[budget] += 1
            amounts[budget] += call["amount"]
    assert max(calls.values()) == MOST_CALLS
    assert max(amounts.values()) == MOST_AMOUNT

    asks = [line for line in rig.log("decision") if line["decision"] == "ask"]
    exercised = {
        **{f"{kind} ran": sum(call["tool"] == kind for call in ran) for kind in KINDS},
        "over budget": load.seen["budgeted", "is limited to"],
        "sent again after its approval": sum(
            line["request"] != load.granted.get(line["args"]["key"], line["request"])
            for line in asks
        ),
        "killed between decision and outcome": verdict["unknown_count"],
        "rotations": len(list(rig.state.glob("audit.*.log"))),
    }
    ended = {line["id"] for line in rig.log("outcome")}
    cut = Counter(line["tool"].split("_")[1] for line in allowed if line["id"] not in ended)
    assert cut.total() == verdict["unknown_count"]
    print(f"{KILLS} kills, {verdict['lines']} lines: {exercised}; cut short: {dict(cut)}")
    assert all(exercised.values()), exercised
