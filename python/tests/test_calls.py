import asyncio
import enum
import inspect
import json
import os
import pickle
import signal
import threading
import time
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import leastwise
import pytest
from conftest import KEY, POLICY
from leastwise import Denied, Pending


def denied(call, *args, **options):
    with pytest.raises(Denied) as raised:
        call(*args, **options)
    return raised.value.decision


def until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def test_a_check_explains_and_records_nothing(site):
    allowed = site.task().check("read", {"path": "notes/a"})
    assert allowed and allowed.decision == "allow"
    effect = allowed.effects[0]
    assert (effect.verb, effect.target, effect.decision) == (
        "read",
        str(site.root / "notes/a"),
        "allow",
    )
    refused = site.task().check("wipe")
    assert not refused and (refused.decision, refused.code) == ("deny", "profile")
    assert site.task().check("send", {}).decision == "ask"
    assert site.logged("event") == []


def test_the_function_gets_the_judged_arguments(site):
    task = site.task(cwd=Path("notes"))
    assert task.call("read", {"path": Path("a")}, site.run) == {"path": f"{site.root}/notes/a"}
    assert task.call("pay", {"amount": 5}, site.run) == {"amount": 5, "org": "acme"}
    assert denied(task.call, "pay", {"amount": 5, "org": "globex"}, site.run).code == "argument"
    assert len(site.ran) == 2
    assert site.logged("outcome") == ["succeeded"] * 2
    site.command("audit", "verify")


def test_values_arrive_exactly(site):
    class Level(enum.IntEnum):
        HIGH = 3

    args = {"big": 10**40 + 1, "floats": [0.1, 1e300, -0.0, 2.0], "text": "é\0😀", "on": True}
    assert repr(site.task().call("echo", args, site.run)) == repr(args)
    assert site.task().call("echo", {"level": (Level.HIGH,)}, site.run) == {"level": [3]}


def cycle():
    items = []
    items.append(items)
    return items


def nested(depth, width=1):
    value = "x" * 100
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: float("nan"), "NaN"),
        (lambda: float("-inf"), "finite"),
        (lambda: b"raw", "bytes"),
        (lambda: {1, 2}, "set"),
        (lambda: {1: "one"}, "key"),
        (lambda: "\ud800", "surrogate"),
        (lambda: 10**5000, "digits"),
        (cycle, "cycle"),
        (lambda: nested(5000), "deep"),
        (lambda: nested(60, width=2), "MiB"),
    ],
)
def test_what_is_not_json_is_a_recorded_deny(site, make, cause):
    args = {"value": make()}
    assert cause in denied(site.task().call, "echo", args, site.run).reason
    assert site.logged("decision") == ["deny"] and cause in site.logged("reason")[0]
    assert not site.ran


@pytest.mark.parametrize(("tool", "args"), [(7, {}), ("\ud800", {}), ("echo", [1]), ("echo", "{}")])
def test_a_call_of_the_wrong_shape_is_denied(site, tool, args):
    assert site.task().check(tool, args).code == "malformed"
    assert denied(site.task().call, tool, args, site.run).code == "malformed"


def test_a_delegation_ends(site):
    now = datetime.now(timezone.utc)
    for end, code in [
        (now + timedelta(hours=1), "allowed"),
        (datetime.max.replace(tzinfo=timezone.utc), "allowed"),
        (now - timedelta(seconds=1), "expired"),
        ("2020-01-01T00:00:00Z", "expired"),
    ]:
        assert site.task(valid_until=end).check("echo").code == code


@pytest.mark.parametrize(
    "bad", [{"valid_until": "soon"}, {"valid_until": datetime(2030, 1, 1)}, {"scopes": "admin"}]
)
def test_an_unclear_principal_is_refused(site, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        site.task(**bad)


def test_a_functions_own_default_is_judged(site):
    def read(path="private.txt"):
        return site.run(path=path)

    task = site.task()
    for call in [lambda: task.call("read", {}, read), task.tool(read)]:
        with pytest.raises(leastwise.Denied, match="private.txt"):
            call()
    assert site.ran == []


def test_a_tilde_is_the_home_folder(site, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "own"))
    monkeypatch.chdir(tmp_path)
    leastwise.Gate(site.policy, "~/state").task(profile="work").call("echo", {}, lambda: None)
    assert (tmp_path / "own/state/audit.log").exists()
    assert not (tmp_path / "~").exists()


def test_a_bad_policy_names_its_fault(site):
    site.policy.write_text("[alow]\n")
    with pytest.raises(leastwise.PolicyError, match="alow"):
        leastwise.Gate(site.policy, site.state)


def test_an_exception_is_recorded_and_raised_again(site):
    error = KeyError(f"bad key {KEY}")

    def fail():
        raise error

    with pytest.raises(KeyError) as raised:
        site.task().call("echo", {}, fail)
    assert raised.value is error and KEY not in str(error)
    assert site.logged("outcome") == ["failed"]
    assert "KeyError" in site.logged("error")[0] and KEY not in site.logged("error")[0]

    async def forgotten():
        site.run()

    with pytest.raises(TypeError, match="acall"):
        site.task().call("echo", {}, forgotten)
    assert not site.ran


def test_a_callback_says_who_owns_a_record(site):
    owners = {"T-1": {"tenant": "acme"}, "T-9": {"tenant": "globex"}, "T-0": None}
    task = site.task(records={"ticket": owners.__getitem__})
    assert task.call("ticket", {"id": "T-1"}, site.run) == {"id": "T-1", "org": "acme"}
    assert task.check("ticket", {"id": "T-1"})
    for id, code in [("T-9", "not_found"), ("T-0", "not_found"), ("raises", "unavailable")]:
        assert denied(task.call, "ticket", {"id": id}, site.run).code == code
        assert task.check("ticket", {"id": id}).code == code
    assert denied(site.task().call, "ticket", {"id": "T-1"}, site.run).code == "unavailable"


def test_results_lose_secrets_and_foreign_rows(site):
    @dataclass
    class Reply:
        text: object

    task, clean = site.task(), Reply([float("nan"), {1: b"\xff"}, "\ud800", cycle()])
    assert task.call("echo", {}, lambda: clean) is clean
    assert task.call("echo", {}, lambda: Reply(KEY.encode())) == {"text": "[redacted]"}
    rows = {"items": [{"tenant": "acme"}, {"tenant": "globex"}]}
    assert task.call("search", {}, lambda: rows) == {"items": [{"tenant": "acme"}]}
    assert "withheld" in denied(task.call, "search", {}, lambda: "prose").reason
    assert "withheld" in denied(task.call, "echo", {}, lambda: nested(200)).reason


def test_secrets_reach_only_the_running_function(site):
    task = site.task()
    assert task.call("echo", {}, site.run, secrets={"token": "vault"}) == {"token": "[redacted]"}
    assert site.ran == [{"token": "from-the-vault"}]
    assert task.call("echo", {}, lambda: leastwise.secret("key") == KEY) is True
    with pytest.raises(leastwise.Error, match="running"):
        leastwise.secret("key")
    with pytest.raises(leastwise.Error, match="nothing"):
        task.call("echo", {}, site.run, secrets={"token": "nothing"})


def test_the_decorator_hides_what_the_gate_fills_in(site):
    task = site.task()

    @task.tool(secrets={"token": "key"})
    def pay(org: str, token: str, amount: int = 600) -> str:
        """Pays."""
        return f"{org} {token} {amount}"

    @task.tool
    async def echo(text: str) -> str:
        return text

    assert str(inspect.signature(pay)) == "(amount: int = 600) -> str"
    assert pay.__doc__ == "Pays." and set(pay.__annotations__) == {"amount", "return"}
    assert pay(5) == pay(amount=5) == "acme [redacted] 5"
    assert denied(pay).code == denied(pay, 5, org="globex").code == "argument"
    assert inspect.iscoroutinefunction(echo) and asyncio.run(echo("hi")) == "hi"


def test_a_call_approved_from_the_command_runs_once(site):
    with pytest.raises(Pending) as raised:
        site.task().call("send", {"to": "bo"}, site.run)
    pending = pickle.loads(pickle.dumps(raised.value))
    assert str(pending).startswith("PENDING: ")
    site.command("approve", pending.id)
    with pytest.raises(Pending):
        site.task().call("send", {"to": "eve"}, site.run)
    site.task().call("send", {"to": "bo"}, site.run)
    with pytest.raises(Pending):
        site.task().call("send", {"to": "bo"}, site.run)
    assert site.ran == [{"to": "bo"}]


def test_a_new_request_notifies(site):
    site.policy.write_text(POLICY + '[approvals]\nnotify = { command = ["tee", "told.json"] }\n')
    with pytest.raises(Pending) as raised:
        site.task().call("send", {}, site.run)
    told = site.root / "told.json"
    assert json.loads(until(lambda: told.exists() and told.read_text()))["id"] == raised.value.id


def test_a_callback_answers_for_the_user(site):
    answers = {"yes": True, "no": False, "later": None, "vague": "no"}
    task = site.task(ask=lambda request: answers[request.args["say"]])
    task.call("send", {"say": "yes"}, site.run)
    for say, code in [("no", "rejected"), ("vague", "unavailable"), ("raises", "unavailable")]:
        assert denied(task.call, "send", {"say": say}, site.run).code == code
    for tool, say in [("send", "later"), ("refund", "yes")]:
        with pytest.raises(Pending):
            task.call(tool, {"say": say}, site.run)
    assert len(site.ran) == 1
    assert [request["tool"] for request in site.queue()] == ["send", "refund"]


def test_other_threads_run_while_a_call_waits(site):
    approve = threading.Thread(target=lambda: site.command("approve", until(site.queue)[0]["id"]))
    approve.start()
    assert site.task(wait=30).call("send", {}, site.run) == {}
    approve.join()


def test_ctrl_c_withdraws_a_waiting_call(site):
    def interrupt():
        until(site.queue)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        site.task(wait=30).call("send", {}, site.run)
    signal.signal(signal.SIGINT, before)
    assert site.logged("status") == ["requested", "withdrawn"]


def test_acall_leaves_the_loop_free_and_records_cancellation(site):
    async def yes(_):
        return True

    async def main():
        assert await site.task(ask=yes).acall("send", {"n": 1}, site.run) == {"n": 1}
        started = asyncio.Event()

        async def hang():
            started.set()
            await asyncio.Event().wait()

        running = asyncio.create_task(site.task().acall("echo", {}, hang))
        waiting = asyncio.create_task(site.task(wait=30).acall("send", {}, site.run))
        await started.wait()
        await asyncio.to_thread(until, site.queue)
        for call in (running, waiting):
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call

    asyncio.run(main())
    assert site.logged("outcome") == ["succeeded", "cancelled"]
    assert site.logged("status")[-1] == "withdrawn"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_children_forked_amid_calls_share_one_budget_and_log(site):
    task, stop = site.task(), threading.Event()

    def churn():
        while not stop.is_set():
            task.call("pay", {"amount": 0}, lambda **_: None)

    task.call("pay", {"amount": 50}, site.run)
    busy = threading.Thread(target=churn)
    busy.start()
    children = []
    for _ in range(6):
        if (child := os.fork()) == 0:
            signal.alarm(30)
            status = 2
            try:
                task.call("pay", {"amount": 50}, site.run)
                status = 0
            except Denied as refusal:
                status = 1 if refusal.decision.code == "budget" else 3
            finally:
                os._exit(status)
        children.append(child)
    stop.set()
    busy.join()
    statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    assert sorted(statuses) == [0, 0, 0, 1, 1, 1]
    site.command("audit", "verify")


def test_a_budget_outlasts_a_release_if_the_link_is_the_policy_file(site):
    link = site.root / "linked.toml"

    def deploy(release):
        (site.root / release).mkdir()
        (site.root / release / "policy.toml").write_text('tools.ping.limit = "1/day"')
        link.unlink(missing_ok=True)
        link.symlink_to(f"{release}/policy.toml")
        return leastwise.Gate(link, site.state, root=site.root / release).task(user="ana")

    deploy("v1").call("ping", {}, site.run)
    assert denied(deploy("v2").call, "ping", {}, site.run).code == "budget"
