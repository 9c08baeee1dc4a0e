import pytest
from agents.testing import assistant_message, function_call
from agents_under_test import ALL, LangGraph, OpenAI, Pydantic
from conftest import KEY
from langgraph.types import Command
from pydantic_ai import ToolApproved


@pytest.fixture(params=ALL, ids=lambda kind: kind.__name__)
def agent(request, site):
    return request.param(site)


def pay(amount):
    return "pay", {"amount": amount}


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
