"""Runs one piece of logic either blocking or on an event loop.

The logic is a generator. It yields whatever could block, and is sent the result or thrown the
exception.
"""

import asyncio
import inspect
import time
from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

# A function to call, or seconds to sleep.
Steps: TypeAlias = Generator[Callable[[], Any] | float, Any, T]


def drive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            work = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            if isinstance(work, float):
                time.sleep(work)
            else:
                value = _at_once(work())
            resume = steps.send
        except BaseException as error:
            resume, value = steps.throw, error


async def adrive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            work = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            if isinstance(work, float):
                await asyncio.sleep(work)
            else:
                is_async = inspect.iscoroutinefunction(work)
                value = work() if is_async else await asyncio.to_thread(_in_thread, work)
                while inspect.isawaitable(value):
                    value = await value
            resume = steps.send
        except GeneratorExit:
            raise
        except BaseException as error:
            resume, value = steps.throw, error


def _at_once(value: T) -> T:
    if inspect.isawaitable(value):
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError("an async function needs `acall`")
    return value


def _in_thread(work: Callable[[], T]) -> T:
    try:
        return work()
    except StopIteration as error:
        # A future cannot hold this one, and would never end.
        raise RuntimeError("the function raised StopIteration") from error
