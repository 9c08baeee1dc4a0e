"""For the OpenAI Agents SDK: `Agent(..., tools=guard(task, tools))`."""

import asyncio
import copy
import inspect
import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from agents import AgentBase, FunctionTool, RunContextWrapper
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from ._adapting import Pauses, with_defaults, without_bound
from ._admission import Resumed
from ._gate import Task
from ._running import Permitted
from ._steps import adrive
from ._types import Denied, Pending

__all__ = ["guard"]


def guard(task: Task, tools: Iterable[FunctionTool]) -> list[Any]:
    """Copies of function tools that run only through `task`.

    An `ask` becomes one of the run's `interruptions`.
    """
    return [_Guarded(task, tool).outer for tool in tools]


class _Guarded:
    def __init__(self, task: Task, tool: FunctionTool) -> None:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"only a FunctionTool can be guarded, not {type(tool).__name__}")
        self.task, self.tool, self.name = task, tool, tool.name
        self.pauses = Pauses(task)
        # Calls that turned out to be settled when the SDK asked whether to pause.
        self.settled: dict[tuple[str, str], Permitted | Denied] = {}
        # It raises, so that a failure is recorded before it is worded for the model.
        self.inner = copy.copy(tool)
        set_function_tool_failure_error_function(self.inner, None)
        self.outer = copy.copy(tool)
        self.outer.params_json_schema = without_bound(task, tool.name, tool.params_json_schema)
        self.outer.is_enabled = self.is_enabled
        self.outer.needs_approval = self.needs_approval
        self.outer.on_invoke_tool = self.invoke

    def whole(self, args: Any) -> Any:
        return with_defaults(self.task, self.name, args, lambda: self.tool.params_json_schema)

    async def is_enabled(self, context: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        # The SDK asks this on every turn, and tells a tool of no rejection.
        for call in self.pauses.calls():
            if context.is_tool_approved(self.name, call) is False:
                await asyncio.to_thread(self.pauses.reject, call)
        return self.task.offers(self.name) and await _setting(self.tool.is_enabled, context, agent)

    async def needs_approval(
        self, context: RunContextWrapper[Any], args: dict[str, Any], call: str
    ) -> bool:
        # The SDK may ask again on resuming, and an answer holds though the gate would not ask now.
        if context.is_tool_approved(self.name, call) is not None:
            return True
        pauses_anyway = await _setting(self.tool.needs_approval, context, args, call)
        args = self.whole(args)
        key = call, json.dumps(args)
        if key in self.settled:
            return pauses_anyway
        if (await adrive(self.task._check(self.name, args))).decision == "ask":
            try:
                self.settled[key] = await adrive(self.task._admit(self.name, args))
            except Denied as denied:
                self.settled[key] = denied
            except Pending as pending:
                self.pauses.asked(call, pending.id)
                return True
        return pauses_anyway

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        try:
            permitted = await self.admit(context, text)
            run = partial(self.inner.on_invoke_tool, context, json.dumps(permitted.args))
            return await adrive(permitted.run(run, {}, None))
        except (Denied, Pending) as refusal:
            return str(refusal)
        except Exception as error:
            worded = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.tool, context=context, error=error
            )
            if worded is None:
                raise
            return worded

    async def admit(self, context: ToolContext[Any], text: str) -> Permitted:
        try:
            args = self.whole(json.loads(text or "{}"))
        except (ValueError, RecursionError):
            args = text  # The gate denies what is not an object.
        call = context.tool_call_id
        approves = context.is_tool_approved(self.name, call)
        settled = self.settled.pop((call, json.dumps(args)), None)
        if isinstance(settled, Denied):
            raise settled
        if settled is not None and approves is not False:
            return settled
        answer = None if approves is None else Resumed(approves)
        return await adrive(self.pauses.admit(call, self.name, args, answer))


async def _setting(setting: Any, *args: Any) -> bool:
    value = setting(*args) if callable(setting) else setting
    return bool(await value if inspect.isawaitable(value) else value)
