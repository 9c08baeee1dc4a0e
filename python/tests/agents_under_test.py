"""Each real framework with a scripted model, behind one interface.

`start` has the model make some calls in one turn. It and `resume` give the texts that the model
then sees, or None if the run has paused. `offered` is what the model was last shown.
"""

import asyncio
import json

import agents
import leastwise
import leastwise.langchain
import leastwise.openai_agents
import leastwise.pydantic_ai
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

THREAD = {"configurable": {"thread_id": "1"}}


def functions(site):
    def pay(amount: int, org: str) -> str:
        """Pays."""
        site.run(amount=amount, org=org)
        return f"paid {amount} with {leastwise.secret('key')}"

    def refund() -> str:
        """Refunds."""
        site.run()
        return "refunded"

    def echo() -> str:
        """Fails."""
        raise RuntimeError(f"cannot log in with {leastwise.secret('key')}")

    def wipe() -> str:
        """Is outside the profile."""
        return "wiped"

    return [pay, refund, echo, wipe, *site.more_tools]


class OpenAI:
    def __init__(self, site):
        self.site, self.model = site, ScriptedModel()
        self.agent = self.build()

    def build(self):
        tools = [agents.function_tool(it) if callable(it) else it for it in functions(self.site)]
        tools = leastwise.openai_agents.guard(self.site.task(), tools)
        return agents.Agent(name="clerk", model=self.model, tools=tools)

    def start(self, *calls):
        made = [function_call(*call, call_id=f"c{n}") for n, call in enumerate(calls)]
        self.model.extend([made, [assistant_message("done")]])
        return self.run("go")

    def resume(self, approves, restarted=False, **options):
        state = self.result.to_state()
        if restarted:
            self.agent = self.build()
            state = asyncio.run(agents.RunState.from_string(self.agent, state.to_string()))
        for item in state.get_interruptions():
            (state.approve if approves else state.reject)(item, **options)
        return self.run(state)

    def run(self, given):
        self.result = asyncio.run(agents.Runner.run(self.agent, given))
        seen = self.model.calls[-1]
        self.offered = {tool.name: tool.params_json_schema for tool in seen.tools}
        if self.result.interruptions:
            return None
        outputs = [it for it in seen.input if it.get("type") == "function_call_output"]
        return [it["output"] for it in sorted(outputs, key=lambda it: it["call_id"])]


class Pydantic:
    def __init__(self, site):
        self.site = site
        self.agent = self.build()

    def build(self):
        return pydantic_ai.Agent(
            FunctionModel(self.reply),
            tools=functions(self.site),
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[leastwise.pydantic_ai.Guard(self.site.task())],
        )

    def reply(self, messages, info):
        self.offered = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        return ModelResponse(self.calls if len(messages) == 1 else [TextPart("done")])

    def start(self, *calls):
        self.calls = [ToolCallPart(*call, tool_call_id=f"c{n}") for n, call in enumerate(calls)]
        return self.run(user_prompt="go")

    def resume(self, approves, restarted=False):
        if restarted:
            self.agent = self.build()
        approvals = {call.tool_call_id: approves for call in self.result.output.approvals}
        results = pydantic_ai.DeferredToolResults(approvals=approvals)
        return self.run(message_history=self.result.all_messages(), deferred_tool_results=results)

    def run(self, **given):
        self.result = asyncio.run(self.agent.run(**given))
        if self.result.output != "done":
            return None
        parts = [part for message in self.result.all_messages() for part in message.parts]
        returned = [part for part in parts if isinstance(part, ToolReturnPart)]
        return [part.content for part in sorted(returned, key=lambda part: part.tool_call_id)]


class ChatModel(BaseChatModel):
    calls: object = None
    offered: object = None

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        listed = (convert_to_openai_tool(tool)["function"] for tool in tools)
        self.offered = {tool["name"]: tool["parameters"] for tool in listed}
        return self

    def _generate(self, messages, *_, **__):
        calls = json.loads(json.dumps(self.calls))
        reply = AIMessage("", tool_calls=calls) if len(messages) == 1 else AIMessage("done")
        return ChatResult(generations=[ChatGeneration(message=reply)])


class LangChain:
    def __init__(self, site):
        self.site, self.model, self.saver = site, ChatModel(), InMemorySaver()
        self.graph = self.build()

    def build(self):
        guard = leastwise.langchain.Guard(self.site.task())
        tools = functions(self.site)
        return create_agent(self.model, tools, middleware=[guard], checkpointer=self.saver)

    def start(self, *calls):
        self.model.calls = [
            {"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(calls)
        ]
        return self.run({"messages": [("user", "go")]})

    def resume(self, approves, restarted=False):
        if restarted:
            self.graph = self.build()
        answer = {"decisions": [{"type": "approve" if approves else "reject"}]}
        pauses = self.result["__interrupt__"]
        answers = {pause.id: answer for pause in pauses} if len(pauses) > 1 else answer
        return self.run(Command(resume=answers))

    def invoke(self, given):
        return self.graph.invoke(given, THREAD)

    def run(self, given):
        self.result = self.invoke(given)
        self.offered = self.model.offered
        if "__interrupt__" in self.result:
            return None
        returned = [it for it in self.result["messages"] if isinstance(it, ToolMessage)]
        return [it.content for it in sorted(returned, key=lambda it: it.tool_call_id)]


class LangGraph(LangChain):
    def build(self):
        task, tools = self.site.task(), functions(self.site)
        model = self.model.bind_tools(leastwise.langchain.offered(task, tools))
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", leastwise.langchain.tool_node(task, tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        return graph.compile(checkpointer=self.saver)


class AsyncLangChain(LangChain):
    def invoke(self, given):
        return asyncio.run(self.graph.ainvoke(given, THREAD))


class AsyncLangGraph(AsyncLangChain, LangGraph):
    pass


ALL = [OpenAI, Pydantic, LangChain, AsyncLangChain, LangGraph, AsyncLangGraph]
