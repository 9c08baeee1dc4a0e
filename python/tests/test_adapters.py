import agents
import leastwise
import pytest
from agents.testing import assistant_message, function_call
from agents_under_test import (
    ALL,
    AsyncLangChain,
    AsyncLangGraph,
    LangChain,
    LangGraph,
    OpenAI,
    Pydantic,
)
from conftest import KEY, POLICY
from langgraph.types import Command, interrupt
from pydantic_ai import ApprovalRequired, ModelRetry, RunContext, Tool, ToolApproved


@pytest.fixture(params=ALL, ids=lambda kind: kind.__name__)
def agent(request, site):
    return request.param(site)


def pay(amount):
    return "pay", {"amount": amount}


def with_send(site, tool, labels):
    site.more_tools.append(tool)
    site.policy.write_text(POLICY.replace("{ confirm = true }", labels))


def amounts(site):
    return sorted(args["amount"] for args in site.ran)


def test_allows_denies_and_hides(site, agent):
    paid, refused = agent.start(pay(5), pay(900))
    assert paid == "paid 5 with [redacted]"
    assert refused.startswith("DENIED: ") and "500" in refused
    assert site.ran == [{"amount": 5, "org": "acme"}]
    assert sorted(site.logged("decision")) == ["allow", "deny"]
    assert set(agent.offered) == {"pay", "refund", "echo"}
    assert (
        list(agent.offered["pay"]["properties"]) == agent.offered["pay"]["required"] == ["amount"]
    )


@pytest.mark.parametrize("kind", ALL, ids=lambda kind: kind.__name__)
def test_a_tools_own_default_is_judged(site, kind):
    def send(path: str = "private.txt", count: int = 9, note: str = "hi") -> str:
        """Sends."""
        site.run(path=path, count=count, note=note)
        return "sent"

    with_send(site, send, '{ args = { path = "read", count.default = 1 } }')
    refused, sent = kind(site).start(("send", {}), ("send", {"path": "notes/a"}))
    assert refused.startswith("DENIED: ") and "private.txt" in refused
    assert (sent, [(it["count"], it["note"]) for it in site.ran]) == ("sent", [(1, "hi")])


@pytest.mark.parametrize("kind", ALL, ids=lambda kind: kind.__name__)
def test_an_approval_covers_the_default_that_it_showed(site, kind):
    def send(path: str = "notes/a") -> str:
        """Sends."""
        return "sent"

    with_send(site, send, '{ confirm = true, args.path = "read" }')
    agent = kind(site)
    assert agent.start(("send", {})) is None
    assert site.queue()[0]["args"]["path"].endswith("notes/a")
    assert agent.resume(True) == ["sent"]


@pytest.mark.parametrize("restarted", [False, True])
def test_resuming_runs_and_charges_each_call_once(site, agent, restarted):
    assert agent.start(pay(10), pay(60)) is None
    assert amounts(site) == [10]
    assert [request["args"] for request in site.queue()] == [{"amount": 60}]
    assert agent.resume(True, restarted) == ["paid 10 with [redacted]", "paid 60 with [redacted]"]
    assert amounts(site) == [10, 60]
    assert site.logged("status") == ["requested", "approved", "spent"]
    assert [site.task().check(*pay(rest)).decision for rest in (130, 131)] == ["ask", "deny"]


def test_each_question_of_a_turn_has_its_own_answer(site, agent):
    assert agent.start(pay(60), pay(70)) is None
    if isinstance(agent, LangGraph):
        assert agent.resume(True) is None
        assert amounts(site) == [60]
    assert len(agent.resume(True)) == 2
    assert amounts(site) == [60, 70]


def test_a_rejected_call_does_not_run(site, agent):
    assert agent.start(pay(60)) is None
    [text] = agent.resume(False)
    assert "paid" not in text and not site.ran
    assert site.logged("status") == ["requested", "rejected"]


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("meanwhile", ["the gate stops asking", "the queue approves"])
def test_a_rejection_holds_whatever_happened_meanwhile(site, agent, meanwhile, restarted):
    assert agent.start(pay(60)) is None
    if meanwhile == "the queue approves":
        site.command("approve", site.queue()[0]["id"])
    else:
        site.policy.write_text(POLICY.replace("ask_above = 50, ", ""))
    [text] = agent.resume(False, restarted)
    assert "paid" not in text and not site.ran
    assert "allow" not in site.logged("decision")


def test_identical_calls_each_run_on_their_own_approval(site, agent):
    assert agent.start(pay(60), pay(60), pay(60)) is None
    for _ in range(2 * isinstance(agent, LangGraph)):
        assert agent.resume(True) is None
    assert agent.resume(True) == ["paid 60 with [redacted]"] * 3
    assert amounts(site) == [60] * 3 and not site.queue()


@pytest.mark.parametrize("kind", [OpenAI, Pydantic])
def test_a_pause_that_is_resumed_twice_runs_nothing_more(site, kind):
    agent = kind(site)
    agent.start(pay(51), pay(51))
    paused = agent.result
    agent.resume(True)
    agent.result = paused
    if kind is OpenAI:
        agent.model.extend([[assistant_message("done")]])
    agent.resume(True)
    assert amounts(site) == [51, 51]


@pytest.mark.parametrize("kind", [LangChain, AsyncLangChain, LangGraph, AsyncLangGraph])
@pytest.mark.parametrize("confirm", ["false", "true"])
def test_a_tool_that_interrupts_is_one_call(site, kind, confirm):
    def send() -> str:
        """Asks for a code."""
        return f"sent with {interrupt('code?')}"

    with_send(site, send, f'{{ confirm = {confirm}, limit = "1/day" }}')
    agent = kind(site)
    assert agent.start(("send", {})) is None
    if confirm == "true":
        assert agent.resume(True) is None
    assert [pause.value for pause in agent.result["__interrupt__"]] == ["code?"]
    assert agent.run(Command(resume="123")) == ["sent with 123"]
    assert site.logged("decision").count("allow") == 1
    assert site.logged("outcome") == ["succeeded"]


@pytest.mark.parametrize("ending", ["approved", "rejected", "denied"])
def test_a_tool_that_asks_for_approval_is_one_call(site, ending):
    def send(ctx: RunContext) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "sent"

    with_send(site, send, '{ limit = "1/day" }')
    agent = Pydantic(site)
    assert agent.start(("send", {})) is None
    if ending == "denied":
        site.policy.write_text(POLICY.replace("{ confirm = true }", '{ args.to = "email" }'))
    runs = ending == "approved"
    assert (agent.resume(ending != "rejected") == ["sent"]) == runs
    assert site.logged("outcome") == ["succeeded" if runs else "cancelled"]


@pytest.mark.parametrize("kind", [OpenAI, Pydantic])
@pytest.mark.parametrize("restarted", [False, True])
def test_one_approval_serves_the_framework_and_the_gate(site, kind, restarted):
    def send() -> str:
        return "sent"

    own = agents.function_tool(send, needs_approval=True)
    site.more_tools.append(own if kind is OpenAI else Tool(send, requires_approval=True))
    agent = kind(site)
    assert agent.start(("send", {})) is None
    assert agent.resume(True, restarted) == ["sent"]
    assert site.logged("status") == ["requested", "approved", "spent"]


def test_a_request_to_retry_loses_its_secret(site):
    def send() -> str:
        raise ModelRetry(f"401 for {leastwise.secret('key')}")

    with_send(site, send, "{}")
    agent = Pydantic(site)
    agent.start(("send", {}))
    assert "401 for [redacted]" in agent.result.all_messages()[2].parts[0].content


def test_an_approval_in_the_queue_counts_once(site, agent):
    assert agent.start(pay(60)) is None
    site.command("approve", site.queue()[0]["id"])
    assert agent.resume(True) == ["paid 60 with [redacted]"]
    assert amounts(site) == [60] and not site.queue()


def test_a_call_approved_beforehand_does_not_pause(site, agent):
    assert Pydantic(site).start(pay(60)) is None
    site.command("approve", site.queue()[0]["id"])
    assert agent.start(pay(60)) == ["paid 60 with [redacted]"]


def test_resuming_never_stands_for_an_approver(site, agent):
    assert agent.start(("refund", {})) is None
    [text] = agent.resume(True)
    assert text.startswith("PENDING: ") and not site.ran
    assert site.logged("status") == ["requested"]


def test_a_failure_is_recorded_and_loses_its_secret(site, agent):
    try:
        [text] = agent.start(("echo", {}))
    except RuntimeError as error:
        text = str(error)
    assert KEY not in text
    assert site.logged("outcome") == ["failed"]


def test_overridden_arguments_are_not_approved(site):
    agent = Pydantic(site)
    agent.start(pay(60))
    [text] = agent.resume(ToolApproved(override_args={"amount": 70}))
    assert text.startswith("DENIED: ") and not site.ran


def test_arguments_edited_during_a_pause_are_not_approved(site):
    agent = LangGraph(site)
    agent.start(pay(60))
    message = agent.result["messages"][-1]
    message.tool_calls[0]["args"]["amount"] = 70
    [text] = agent.run(Command(resume={"type": "approve"}, update={"messages": [message]}))
    assert text.startswith("DENIED: ") and not site.ran


def test_always_approve_covers_no_other_arguments(site):
    agent = OpenAI(site)
    turns = [[function_call(*pay(n), call_id=f"c{turn}")] for turn, n in enumerate([60, 70, 70])]
    agent.model.extend([*turns, [assistant_message("done")]])
    assert agent.run("go") is None
    texts = agent.resume(True, always_approve=True)
    assert [text[:6] for text in texts] == ["paid 6", "DENIED", "DENIED"]
