"""For Pydantic AI: `Agent(..., capabilities=[Guard(task)])`."""

import asyncio
import inspect
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema, to_json

from ._adapting import Pauses, with_defaults, without_bound
from ._admission import Resumed
from ._gate import Task
from ._steps import adrive
from ._types import Denied, Pending

__all__ = ["Guard"]

# The gate judges what the model sent. The tool's own validation follows, on what was judged.
_AS_SENT = SchemaValidator(core_schema.dict_schema())


@dataclass
class Guard(AbstractCapability[Any]):
    """Runs all of an agent's tools through `task`.

    An `ask` ends the run with `DeferredToolRequests`, which must be one of its output types.
    """

    task: Task
    _pauses: Pauses = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._pauses = Pauses(self.task)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Guarded(toolset, self.task, self._pauses)

    async def after_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        # Such a call pauses before it reaches its toolset, and that pause must ask for the gate too.
        if tool_def.kind != "unapproved" or ctx.tool_call_approved:
            return args
        name, id = call.tool_name, call.tool_call_id
        args = dict(with_defaults(self.task, name, args, lambda: tool_def.parameters_json_schema))
        if (await adrive(self.task._check(name, args))).decision == "ask":
            try:
                self._pauses.suspend(id, name, args, await adrive(self.task._admit(name, args)))
            except Denied:
                pass  # It is decided again before it would run.
            except Pending as pending:
                raise _pause(self._pauses, id, pending) from None
        return args

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # A rejected call never reaches its toolset.
        for part in request_context.messages[-1].parts:
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                await asyncio.to_thread(self._pauses.reject, part.tool_call_id)
        return request_context


@dataclass(kw_only=True)
class _Tool(ToolsetTool[Any]):
    source: ToolsetTool[Any]


@dataclass
class _Guarded(WrapperToolset[Any]):
    task: Task
    pauses: Pauses

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        return {
            name: self._listed(name, it) for name, it in tools.items() if self.task.offers(name)
        }

    def _listed(self, name: str, tool: ToolsetTool[Any]) -> _Tool:
        schema = without_bound(self.task, name, tool.tool_def.parameters_json_schema)
        return _Tool(
            toolset=tool.toolset,
            tool_def=replace(tool.tool_def, parameters_json_schema=schema),
            max_retries=tool.max_retries,
            args_validator=_AS_SENT,
            source=tool,
        )

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        source = tool.source if isinstance(tool, _Tool) else tool
        call, schema = ctx.tool_call_id or "", source.tool_def.parameters_json_schema
        tool_args = with_defaults(self.task, name, tool_args, lambda: schema)

        async def run() -> Any:
            return await self.wrapped.call_tool(
                name, await _validated(source, permitted.args, ctx), ctx, source
            )

        try:
            if ctx.tool_call_approved:
                permitted = await adrive(self.pauses.admit(call, name, tool_args, Resumed(True)))
            else:
                permitted = await adrive(self.task._admit(name, tool_args))
            return await adrive(permitted.run(run, {}, None, (ApprovalRequired,)))
        except ApprovalRequired:
            self.pauses.suspend(call, name, tool_args, permitted)
            raise
        except Denied as denied:
            return str(denied)
        except Pending as pending:
            if ctx.tool_call_approved:
                return str(pending)
            raise _pause(self.pauses, call, pending) from None


def _pause(pauses: Pauses, call: str, pending: Pending) -> ApprovalRequired:
    pauses.asked(call, pending.id)
    asked = {"request": pending.id, "reason": pending.reason, "approver": pending.approver}
    return ApprovalRequired(asked)


async def _validated(tool: ToolsetTool[Any], args: dict[str, Any], ctx: RunContext[Any]) -> Any:
    try:
        valid = tool.args_validator.validate_json(to_json(args), context=ctx.validation_context)
    except ValidationError as error:
        raise ModelRetry(error.json(include_url=False, include_context=False)) from error
    further = tool.args_validator_func
    if further is not None and inspect.isawaitable(checking := further(ctx, **valid)):
        await checking
    return valid
