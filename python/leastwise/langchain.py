"""For LangChain, `create_agent(..., middleware=[Guard(task)])`, and for LangGraph, `tool_node`."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.func import task as checkpointed
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from ._adapting import Pauses, with_defaults, without_bound
from ._admission import Resumed
from ._gate import Task
from ._running import Permitted
from ._steps import Steps, adrive, drive
from ._types import Denied, Pending

__all__ = ["Guard", "offered", "tool_node"]

# The key of the gate's own note among a paused call's answers.
_ASKED = "leastwise.asked.1"


class Guard(AgentMiddleware[Any, Any]):
    """Runs all of an agent's tools through `task`. Put it last, so that it judges what runs.

    An `ask` is an interrupt, which needs a checkpointer, and is resumed with
    `Command(resume={"decisions": [{"type": "approve"}]})`, or `"reject"`.
    """

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task, self._pauses = task, Pauses(task)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Any:
        return handler(request.override(tools=offered(self._task, request.tools)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        return await handler(request.override(tools=offered(self._task, request.tools)))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        def run(request: ToolCallRequest, reply: _Reply) -> Any:
            return reply.take(handler(request))

        return drive(self._call(request, run))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        async def run(request: ToolCallRequest, reply: _Reply) -> Any:
            return reply.take(await handler(request))

        return await adrive(self._call(request, run))

    def _call(self, request: ToolCallRequest, run: Callable[..., Any]) -> Steps[Any]:
        call, reply = request.tool_call, _Reply()
        schema = partial(_schema, request.tool)
        call = {**call, "args": with_defaults(self._task, call["name"], call["args"], schema)}
        key = _setting("checkpoint_ns"), call["id"]
        try:
            permitted = yield from self._admit(key, call)
            judged = request.override(tool_call={**call, "args": permitted.args})
            running = permitted.run(partial(run, judged, reply), {}, None, (GraphInterrupt,))
            try:
                reply.replace((yield from running))
            except GraphInterrupt:
                self._pauses.suspend(key, call["name"], call["args"], permitted)
                raise
            return reply.whole
        except (Denied, Pending, _Failed) as refusal:
            text = str(refusal)
            return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")

    def _admit(self, key: Hashable, call: ToolCall) -> Steps[Permitted]:
        # Resuming runs this again from the top, when the gate may no longer ask. So a pause leaves
        # a note among the checkpointed answers, and then the person's answer is read first.
        answers = getattr(_setting("__pregel_scratchpad"), "resume", None)
        notes = (it[_ASKED] for it in answers or () if isinstance(it, dict) and _ASKED in it)
        asked = next((it for it in notes if it["call"] == call["id"]), None)
        if asked is None:
            try:
                return (yield from self._pauses.admit(key, call["name"], call["args"], None))
            except Pending as pending:
                if answers is not None:
                    question = _question(call, pending)
                    self._pauses.asked(key, pending.id)
                    answers.append({_ASKED: {"call": call["id"], "question": question}})
                    _answer_to(question)
                # An answer that comes before the question was meant for something else.
                raise
        answer = replace(_answer_to(asked["question"]), request=asked["question"]["request"])
        return (yield from self._pauses.admit(key, call["name"], call["args"], answer))


def offered(task: Task, tools: Iterable[Any]) -> list[Any]:
    """For `bind_tools`: the tools that `task` may call, less their bound arguments.

    A provider's own tools, given as dictionaries, pass as they are and are not guarded.
    """
    listed = []
    for tool in tools:
        if isinstance(tool, dict):
            listed.append(tool)
            continue
        function = convert_to_openai_tool(tool)["function"]
        if task.offers(function["name"]):
            schema = without_bound(task, function["name"], function["parameters"])
            narrowed = {"type": "function", "function": function | {"parameters": schema}}
            listed.append(tool if schema is function["parameters"] else narrowed)
    return listed


def tool_node(
    task: Task, tools: Sequence[BaseTool | Callable[..., Any]], *, messages_key: str = "messages"
) -> Runnable[Any, Any]:
    """In place of `ToolNode`, which on resuming would run a turn's other calls again.

    The calls run in order, and each one's result is checkpointed.
    """
    guard = Guard(task)
    node = ToolNode(
        tools,
        messages_key=messages_key,
        wrap_tool_call=guard.wrap_tool_call,
        awrap_tool_call=guard.awrap_tool_call,
    )

    def calls(state: Any) -> list[ToolCall]:
        messages = state[messages_key] if isinstance(state, dict) else getattr(state, messages_key)
        return next(it for it in reversed(messages) if isinstance(it, AIMessage)).tool_calls

    def combined(outputs: list[Any]) -> Any:
        if all(isinstance(output, dict) for output in outputs):
            return {messages_key: [it for output in outputs for it in output[messages_key]]}
        updates = [it for output in outputs for it in _as_list(output)]
        return [it if isinstance(it, Command) else Command(update=it) for it in updates]

    @checkpointed
    def run_tool(call: ToolCall) -> Any:
        return node.invoke([call])

    async def ainvoke(call: ToolCall) -> Any:
        return await node.ainvoke([call])

    # Under one name, a run that paused either way can resume the other.
    arun_tool: Any = checkpointed(name="run_tool")(ainvoke)  # type: ignore[arg-type]

    def run(state: Any) -> Any:
        return combined([run_tool(call).result() for call in calls(state)])

    async def arun(state: Any) -> Any:
        return combined([await arun_tool(call) for call in calls(state)])

    return RunnableLambda(run, arun, name="tools")


class _Failed(Exception):
    """A failure that the framework has already worded for the model."""


class _Reply:
    """What a tool gave the framework. The gate sees the part that the model would."""

    whole: Any
    messages: list[ToolMessage]

    def take(self, whole: Any) -> Any:
        if isinstance(whole, ToolMessage) and whole.status == "error":
            raise _Failed(whole.text)
        self.whole, self.messages = whole, _messages(whole)
        contents = [message.content for message in self.messages]
        return contents[0] if len(contents) == 1 else contents

    def replace(self, released: Any) -> None:
        contents = [released] if len(self.messages) == 1 else released
        for message, content in zip(self.messages, contents, strict=True):
            message.content = content


def _messages(value: Any) -> list[ToolMessage]:
    if isinstance(value, Command):
        return _messages(value.update)
    if isinstance(value, dict):
        return _messages(list(value.values()))
    if isinstance(value, list | tuple):
        return [message for item in value for message in _messages(item)]
    return [value] if isinstance(value, ToolMessage) else []


def _schema(tool: BaseTool | None) -> dict[str, Any]:
    return {} if tool is None else convert_to_openai_tool(tool)["function"]["parameters"]


def _setting(name: str) -> Any:
    """Of the graph's running task, if there is one."""
    try:
        return get_config().get("configurable", {}).get(name)
    except RuntimeError:
        return None


def _as_list(output: Any) -> list[Any]:
    return output if isinstance(output, list) else [output]


def _question(call: ToolCall, pending: Pending) -> dict[str, Any]:
    """In the shape of LangChain's own `HumanInTheLoopMiddleware`."""
    action = {"name": call["name"], "args": call["args"], "description": pending.reason}
    review = {"action_name": call["name"], "allowed_decisions": ["approve", "reject"]}
    asked = {"request": pending.id, "approver": pending.approver}
    return {"action_requests": [action], "review_configs": [review], **asked}


def _answer_to(question: dict[str, Any]) -> Resumed:
    interrupt(question)  # Takes the gate's note, which has it checkpointed.
    return _read(interrupt(question))


def _read(resume: Any) -> Resumed:
    """Anything but a plain approval rejects."""
    match resume:
        case {"decisions": [decision]}:
            return _read(decision)
        case True | {"type": "approve"}:
            return Resumed(True)
        case {"message": str(note)}:
            return Resumed(False, note)
    return Resumed(False)
