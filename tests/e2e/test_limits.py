"""Each size and count that the manual states, at its edge and just past it.

Every process is capped at 1 GiB of data and a minute of processor time. LEASTWISE_SLOW=1 adds the
rows that take long, which need a release build.
"""

import os
import re

import probes as p
import pytest
from probes import check, padded, shell, sql

KIB, MIB = 1 << 10, 1 << 20
CALL = '{"tool": "any", "args": {"a": %s}}'

# name: (the limit, the probe, what is said at the limit, what is said past it)
# fmt: off
LIMITS = {
    # policy.md
    "policy bytes": (8 * MIB, p.policy_of, "allow", "8 MiB"),
    "call bytes": (16 * MIB, lambda r, n: p.decide(r, padded(n, CALL % 0)), "allow", "16 MiB"),
    "call depth": (100, lambda r, n: p.decide(r, CALL % p.nested(n - 2)), "allow", "100"),
    "path bytes": (4 * KIB, lambda r, n: check(r, "read_file", path=p.long_path(r, n)), "allow", "4096 bytes"),
    "URL bytes": (64 * KIB, lambda r, n: check(r, "fetch_url", url=padded(n, "https://docs.example/", filler="a")), "allow", "64 KiB"),
    "recipient bytes": (1000, lambda r, n: check(r, "send_email", to=padded(n, "", " <a@corp.example>", "A")), "allow", "address"),
    "paths": (100_000, lambda r, n: check(r, "read_file", path=[f"f{i}" for i in range(n)]), "allow", "100000 paths"),
    "records": (1000, p.tickets, "allow", "at most 1000 records"),
    "record file bytes": (256 * MIB, lambda r, n: p.tickets(r, 1, n), "allow", "cannot"),
    "entries in a tree": (1_000_000, lambda r, n: check(r, "search", path=p.folder(r, n)), "allow", "1000000 entries"),
    "use names": (1000, lambda r, n: check(r, "thing", name=[f"n{i}" for i in range(n)]), "allow", "1000 things"),
    # shell.md
    "command bytes": (MIB, lambda r, n: shell(r, padded(n, "true #")), "allow", "1048576 bytes"),
    "command nesting": (48, lambda r, n: shell(r, "( " * (n - 1) + "true" + " )" * (n - 1)), "allow", "48 levels"),
    "brace words": (10_000, lambda r, n: shell(r, f"true {{1..{n}}}"), "allow", "10000"),
    "brace bytes": (4096, lambda r, n: shell(r, "true " + padded(n, "{a,b}", filler="x")), "allow", "4096"),
    "glob bytes": (4096, lambda r, n: shell(r, "cat " + padded(n, "", filler="*")), "allow", "cannot"),
    "entries for globs": (99_999, lambda r, n: shell(r, f"cat {p.folder(r, n - 1)}/x*"), "allow", "100000"),
    "effects": (50_000, lambda r, n: shell(r, "cat " + " ".join(f"f{i}" for i in range(n - 1))), "allow", "50000"),
    "script bytes": (4 * MIB, lambda r, n: shell(r, "sed -f " + p.file(r, "s.sed", padded(n, "p\n#"))), "allow", "s.sed"),
    # sql.md
    "SQL bytes": (4 * MIB, lambda r, n: sql(r, padded(n, "SELECT '", "'")), "allow", "4 MiB"),
    "SQL tokens": (200_000, lambda r, n: sql(r, "SELECT 1" + ",1" * (n // 2 - 1) + " a" * (n % 2)), "allow", "200000 tokens"),
    "SQL brackets": (50, lambda r, n: sql(r, "SELECT " + "(" * n + "1" + ")" * n), "allow", "50 deep"),
    "SQL chain": (10_000, lambda r, n: sql(r, "SELECT 1" + "+1" * (n // 2 - 1) + " a" * (n % 2)), "allow", "chains too many"),
    # engines.md
    "rules bytes": (MIB, lambda r, n: check(r, "any", p.cedar(r, size=n)), "allow", "1 MiB"),
    "Cedar depth": (256, lambda r, n: check(r, "any", p.cedar(r, "(" * (n - 3) + "true" + ")" * (n - 3))), "allow", "256"),
    "Rego depth": (32, lambda r, n: check(r, "any", p.rego(r, "(" * (n - 1) + "1" + ")" * (n - 1))), "allow", "32"),
    "bundle bytes": (8 * MIB, lambda r, n: p.bundle(r, packed=n), "allow", "8 MiB"),
    "unpacked bundle bytes": (32 * MIB, lambda r, n: p.bundle(r, unpacked=n), "allow", "32 MiB"),
    "files for engines": (20_000, lambda r, n: check(r, "search", p.cedar(r, 'resource.target != ""'), path=p.folder(r, n)), "allow", "20000 files"),
    # budgets.md, flow.md and audit.md
    "budget": (10**20, lambda r, n: check(r, "a", f'a.args.n = {{ type = "number", limit = "{n}/day" }}', n=1), "allow", "1e20"),
    "flow targets": (1000, p.targets, "allow: ", "too many addresses"),
    "logged string bytes": (64 * KIB, p.logged, "whole", "65537"),
    # hooks.md
    "hook event bytes": (16 * MIB, p.hook, "allow", "16 MiB"),
    # mcp.md
    "message bytes": (16 * MIB, lambda r, n: p.piped(r, padded(n, p.message())), "ran", "16 MiB"),
    "message depth": (100, lambda r, n: p.piped(r, p.message(p.nested(n - 3))), "ran", "100"),
    "message values": (500_000, lambda r, n: p.piped(r, p.message(str([0] * (n - 8)))), "ran", "500000"),
    "result bytes on stdio": (64 * MIB, lambda r, n: p.served(r).call("plain", line=n), "word", "64 MiB"),
    "result bytes over HTTP": (64 * MIB, lambda r, n: p.served(r, transport="http").call("plain", line=n), "word", "64 MiB"),
    "pages of tools": (1000, lambda r, n: p.listed(r, "--pages", str(n)), "ran", "1000 pages"),
    "schema bytes": (MIB, p.schema, "DENIED", "ran"),
    "tool list MiB": (64, lambda r, n: p.listed(r, "--pages", str(n), "--schema-padding", str(MIB // 3 - 500)), "ran", "64 MiB"),
    "subscriptions": (64, p.subscriptions, "acknowledged", "64"),
    # pins.md
    "pinned tools": (20_000, lambda r, n: p.listed(r, "--extra", str(n - 3)), "ran", "20000"),
    # serve.md
    "request bytes": (16 * MIB, lambda r, n: p.posted(r, padded(n, p.message())), "ran", "HTTP 413"),
    "header bytes": (64 * KIB, p.headers, "200 OK", "431"),
    "sessions": (1000, p.sessions, "serverInfo", "1000 sessions"),
    "open 16 MiB requests of a user": (4, lambda r, n: p.open_bodies(r, n, n), "allow", "429"),
    "open 16 MiB requests": (16, lambda r, n: p.open_bodies(r, n, 4), "allow", "503"),
    "token KiB": (16, p.token, "ran", "16 KiB"),
    # api.md and store.md
    "evaluations": (1000, p.evaluations, '"decision":true', "1000"),
    "note characters": (2000, lambda r, n: p.rejection(r, "é" * n), '"rejected"', "2000"),
    "answer bytes": (32 * KIB, lambda r, n: p.rejection(r, size=n), '"rejected"', "32"),
    "pending requests": (1000, p.pending, "PENDING", "too many"),
    # secrets.md
    "secret bytes": (64 * KIB, p.secret, "ran", "64 KiB"),
    "secret's least bytes": (0, lambda r, n: p.secret(r, 6 - n), "ran", "6 bytes"),
    # builtins.md, sandbox.md and http-tools.md
    "file bytes": (16 * MIB, lambda r, n: p.served(r).call("read_file", path=p.file(r, "big", padded(n, "word"))), "word", "16 MiB"),
    "names in a folder": (100_000, lambda r, n: p.served(r).call("read_file", path=p.folder(r, n)), "1000\n", "100000"),
    "fetched bytes": (16 * MIB, lambda r, n: p.fetch(r, f"/bytes/{n}"), "word", "16 MiB"),
    "redirects": (10, lambda r, n: p.fetch(r, f"/redirects/{n}"), "word", "10"),
    "recipients": (1000, p.mail, "outbox", "1000"),
    "running command bytes": (128 * KIB - 1, lambda r, n: p.served(r).call("run_shell", command=padded(n, "echo word #")), "word", "128 KiB"),
    "API answer bytes": (16 * MIB, lambda r, n: p.web(r)[1].call("get", kind="bytes", size=str(n)), "word", "16 MiB"),
    "API URL bytes": (32 * KIB, p.api_url, "word", "32 KiB"),
}
# fmt: on
SLOW = {"paths", "record file bytes", "entries in a tree", "entries for globs", "effects"}
SLOW |= {"pinned tools", "pending requests", "names in a folder", "tool list MiB", "message values"}
SLOW |= {"result bytes on stdio", "result bytes over HTTP", "open 16 MiB requests"}
SLOW |= {"files for engines", "SQL tokens", "pages of tools"}
CHOSEN = [name for name in LIMITS if name not in SLOW or os.environ.get("LEASTWISE_SLOW")]
# Times, ids, ports and scratch names, whose digits could pass for a limit.
RANDOM = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+|[0-9a-f-]{12,}|127\.0\.0\.1:\d+|(user|pytest-)\d+")


@pytest.mark.parametrize("name", CHOSEN)
def test_a_limit_is_where_the_manual_says(rig, name):
    limit, probe, within, beyond = LIMITS[name]
    rig.wrapper = ["prlimit", f"--data={1 << 30}", "--cpu=60"]
    at, past = (probe(rig, size) for size in (limit, limit + 1))
    at, past = (RANDOM.sub("", text[:2000]) for text in (at, past))
    assert within in at and beyond not in at, at
    assert beyond in past, past
