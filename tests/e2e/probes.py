"""Inputs of an exact size, for test_limits.py. Each probe gives what the gate said of its input."""

import gzip
import io
import json
import os
import select
import shutil
import socket
import tarfile
from contextlib import closing

from rig import request

POLICY = """
builtin = ["read_file", "write_file", "run_shell", "fetch_url", "send_email"]
[allow]
files = ["."]
run = ["@readers", "true", "bash"]
fetch = ["docs.example"]
email = ["*@corp.example"]
query = ["*"]
use = ["*"]
[deny]
read = ["**/*.pem"]
[approvals]
wait = "0s"
[tools]
any = {}
search.args.path = "search"
patch.args.patch = "patch"
sql.args.query = { type = "sql", dialect = "postgres" }
thing = { use = "{name}", args.name = "text" }
"""
SERVER = """
[servers.tools]
{server}
tools.plain = {{}}
tools.approved.confirm = true
tools."extra_*" = {{}}
"""
RECORDS = """
[tools.ticket]
args.id = { record = "ticket" }
[records.ticket]
file = "tickets.json"
tenant = "tenant"
"""


def padded(size, before, after="", filler=" "):
    return before + filler * (size - len(before) - len(after)) + after


def nested(depth):
    return "[" * depth + "]" * depth


def decide(rig, line, more=""):
    rig.write_policy(POLICY + more)
    done = rig.run("check", stdin=line)
    if done.returncode == 2:
        return done.stderr
    assert done.returncode == 0, done
    answer = json.loads(done.stdout)
    return "allow" if answer["decision"] == "allow" else answer["reason"]


def check(rig, tool, more="", **args):
    call = {"tool": tool, "args": args, "principal": {"tenant": "acme"}}
    return decide(rig, json.dumps(call), more)


def shell(rig, command):
    return check(rig, "run_shell", command=command)


def sql(rig, query):
    return check(rig, "sql", query=query)


def folder(rig, entries):
    """A folder of so many files, which later calls add to."""
    (top := rig.root / "many").mkdir(exist_ok=True)
    for number in range(len(os.listdir(top)), entries):
        os.mknod(top / str(number))
    return "many"


def file(rig, name, text):
    (rig.root / name).write_text(text)
    return name


def long_path(rig, size):
    return (f"{rig.root}/" + ("a" * 99 + "/") * 50)[: size - 1] + "z"


def tickets(rig, count, size=0):
    owners = json.dumps({f"T{number}": {"tenant": "acme"} for number in range(count)})
    file(rig, "tickets.json", padded(size, owners))
    return check(rig, "ticket", RECORDS, id=[f"T{number}" for number in range(count)] + ["T0"])


def policy_of(rig, size):
    return check(rig, "any", padded(size - len(POLICY), "#"))


def cedar(rig, condition="true", size=0):
    rule = f"permit (principal, action, resource) when {{ {condition} }};"
    return f'[engines]\ncedar = ["{file(rig, "rules.cedar", padded(size, rule))}"]\ntimeout = "30s"'


def rego(rig, value):
    rules = f'package leastwise\ndecision := "allow"\nunused := {value}'
    return f'[engines]\nrego = ["{file(rig, "rules.rego", rules)}"]\ntimeout = "30s"'


def bundle(rig, packed=0, unpacked=0):
    archive = io.BytesIO()
    rules = 'package leastwise\ndecision := "allow"\n'
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("rules.rego")
        entry.size = len(rules)
        tar.addfile(entry, io.BytesIO(rules.encode()))

    def zipped(size):
        return gzip.compress(archive.getvalue().ljust(size, b"\0"), 0 if packed else 1)

    size = 2 * packed - len(zipped(packed)) if packed else unpacked
    (rig.root / "bundle.tar.gz").write_bytes(zipped(size))
    return check(rig, "any", '[engines]\ntimeout = "30s"\nbundle.file = "bundle.tar.gz"')


def hook(rig, size):
    rig.write_policy(POLICY.partition("[tools]")[0])
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(rig.root)}
    event |= {"tool_name": "Bash", "tool_input": {"command": "true"}}
    done = rig.run("hook", "claude-code", stdin=padded(size, json.dumps(event)))
    return done.stderr or json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"]


def served(rig, *options, transport="stdio", more=""):
    """A client of a new gate, which has pinned nothing."""
    shutil.rmtree(rig.state / "pins", ignore_errors=True)
    server = SERVER.format(server=rig.server(transport, *options))
    rig.write_policy(POLICY + server + more)
    rig.serve()
    return rig.client("--user", f"user{rig.gate.pid}")


def piped(rig, line):
    rig.write_policy(POLICY + SERVER.format(server=rig.server("stdio")))
    return json.loads(rig.output("mcp", stdin=line + "\n"))["result"]["content"][0]["text"]


def message(value="0"):
    """A call with eight JSON values in it, the last of which is `value`, three levels down."""
    return request("tools/call", name="plain", arguments={"a": 0, "b": None}).replace("null", value)


def posted(rig, body):
    return served(rig).send("POST", "/mcp", body).text()


def headers(rig, size):
    served(rig)
    host, port = rig.address.split(":")
    head = padded(size, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: ", "\r\n\r\n", "x")
    with closing(socket.create_connection((host, port), timeout=60)) as connection:
        connection.sendall(head.encode())
        return connection.recv(100).decode()


def last_of(count, step):
    return str([step(number) for number in range(count)][-1])


def sessions(rig, count):
    client = served(rig)

    def open_one(_):
        client.headers.pop("Mcp-Session-Id", None)
        return client.open_session().body

    return last_of(count, open_one)


def pending(rig, count):
    client = served(rig)
    return last_of(count, lambda number: client.call("approved", key=str(number)))


def rejection(rig, note="", size=0):
    served(rig).call("approved")
    person = rig.client("--person")
    body = padded(size, json.dumps({"note": note}))
    return person.send("POST", f"/v1/approvals/{person.waiting()[0]['id']}/reject", body).body


def evaluations(rig, count):
    client = served(rig)
    batch = {
        "subject": {"type": "user", "id": f"user{rig.gate.pid}"},
        "action": {"name": "tools/call"},
        "resource": {"type": "tool", "id": "any"},
        "evaluations": [{}] * count,
    }
    return client.send("POST", "/access/v1/evaluations", json.dumps(batch)).body


def listed(rig, *options):
    return served(rig, *options).call("plain") + rig.errors()


def schema(rig, size):
    """The argument does not fit the schema, so it passes only if the schema is not used."""
    bare = '{"type":"object","properties":{"key":{"type":"string"}},"description":""}'
    return served(rig, "--schema-padding", str(size - len(bare))).call("plain", key=1)


def secret(rig, size):
    file(rig, "secret.txt", "s" * size)
    more = '[servers.tools.env]\nKEY = "{secrets.key}"\n[secrets]\nkey.file = "secret.txt"'
    return served(rig, more=more).call("plain") + rig.errors()


def web(rig):
    """The address of a site, and a client that may fetch from it or use it as an API."""
    site = rig.server("http").split('"')[1].removesuffix("/mcp")
    api = f'[servers.api]\napi = "{site}"\ntools.get.http = "GET /{{kind}}/{{size}}"\n'
    api += 'tools.get.description = "Gets."\ntools.get.args = { kind = "text", size = "text" }'
    rig.write_policy(POLICY.replace("docs.example", site) + api)
    rig.serve()
    return site, rig.client()


def fetch(rig, path):
    site, client = web(rig)
    return client.call("fetch_url", url=site + path)


def api_url(rig, size):
    return web(rig)[1].call("get", kind="bytes", size="9".zfill(size - len("/bytes/")))


def mail(rig, count):
    recipients = [f"u{number}@corp.example" for number in range(count)]
    return served(rig).call("send_email", to=recipients, subject="s", body="b")[-500:]


def logged(rig, size):
    served(rig).call("plain", text=padded(size, "word"))
    text = rig.log("decision")[-1]["args"]["text"]
    return "whole" if text == padded(size, "word") else f"cut: {text[-200:]}"


def token(rig, kibibytes):
    served(rig)
    minted = rig.run("token", "--scope", "x" * (kibibytes * 768 - 300))
    return minted.stderr or rig.connect(minted.stdout.strip()).call("plain")


def open_bodies(rig, count, each):
    """Sends requests of 16 MiB, `each` for a user. All but the last lack their final byte."""
    served(rig)
    body = padded(16 << 20, '{"tool": "any"}')
    *holders, last = (rig.client("--user", str(number // each)) for number in range(count))
    for holder in holders:
        head = holder.headers | {"Content-Length": str(len(body))}
        holder.connection.request("POST", "/v1/check", body[:-1], head)
    answer = last.send("POST", "/v1/check", body)
    # The byte that is too many may be one of an earlier request that was still on its way.
    refused, _, _ = select.select([holder.connection.sock for holder in holders], [], [], 0)
    return refused[0].recv(1000).decode() if refused else f"{answer.status} {answer.body}"


def subscriptions(rig, count):
    rig.write_policy(POLICY)
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    listen = request("subscriptions/listen", _meta=meta, notifications={"toolsListChanged": True})
    lines = [listen.replace('"id": 1', f'"id": {number}') for number in range(count)]
    answers = rig.output("mcp", stdin="\n".join(lines) + "\n").splitlines()
    return next((line for line in answers if '"error"' in line), answers[0])


def targets(rig, count):
    rig.write_policy('builtin = ["send_email"]\n[flow]\n[allow]\nemail = ["a@corp.example"]')
    return rig.run("check", "send_email", json.dumps({"to": ["a@corp.example"] * count})).stdout
