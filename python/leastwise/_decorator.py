"""Wraps a plain function, so that it runs only through a task."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._gate import Task


def decorate(
    task: Task, fn: Callable[..., Any], tool: str, secrets: Mapping[str, str] | None
) -> Callable[..., Any]:
    whole = inspect.signature(fn)
    for parameter in whole.parameters.values():
        if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
            raise TypeError(f"a tool's arguments need names, and `{parameter}` takes none")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise TypeError("a generator would run after its call has ended; return a list")
    hidden = {*task._gate.shape(tool)[0], *(secrets or ())}
    shown = [it for it in whole.parameters.values() if it.name not in hidden]
    positional = inspect.Signature([it for it in shown if it.kind is it.POSITIONAL_OR_KEYWORD])

    def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(**positional.bind_partial(*args).arguments, **kwargs)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        return task.call(tool, named(args, kwargs), fn, secrets=secrets)

    async def aguarded(*args: Any, **kwargs: Any) -> Any:
        return await task.acall(tool, named(args, kwargs), fn, secrets=secrets)

    wrapper: Any = functools.wraps(fn)(aguarded if inspect.iscoroutinefunction(fn) else guarded)
    wrapper.__signature__ = whole.replace(parameters=shown)
    annotations = getattr(fn, "__annotations__", {})
    wrapper.__annotations__ = {key: hint for key, hint in annotations.items() if key not in hidden}
    return wrapper  # type: ignore[no-any-return]
