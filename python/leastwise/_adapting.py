"""What the adapters share."""

import copy
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from ._admission import Resumed
from ._defaults import filled, of_schema
from ._gate import Task
from ._running import Permitted
from ._steps import Steps

# The most pauses of each kind that an adapter remembers.
MAX_PAUSES = 1000
TURN_SECONDS = 0.002


def without_bound(task: Task, tool: str, schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's JSON Schema, less the arguments that the gate fills in."""
    bound = task._gate.shape(tool)[0]
    if not bound:
        return schema
    properties = schema.get("properties", {})
    return schema | {
        "properties": {name: value for name, value in properties.items() if name not in bound},
        "required": [name for name in schema.get("required", ()) if name not in bound],
    }


def with_defaults(task: Task, tool: str, args: Any, schema: Callable[[], dict[str, Any]]) -> Any:
    return filled(task._gate, tool, args, lambda: of_schema(schema()))


class Pauses:
    """An adapter's paused calls, by the framework's id of each. A pause is resumed once."""

    def __init__(self, task: Task) -> None:
        self._task, self._lock, self._turn = task, threading.Lock(), threading.Lock()
        self._asked: dict[Hashable, Resumed] = {}
        self._running: dict[Hashable, tuple[str, Any, Permitted]] = {}

    def calls(self) -> list[Any]:
        with self._lock:
            return [*self._asked, *self._running]

    def asked(self, call: Hashable, request: str) -> None:
        """The gate has paused the call."""
        with self._lock:
            twins = [it for it, pause in self._asked.items() if pause.request == request]
            twins = [it for it in twins if it != call]
            for paused in (*twins, call):
                self._asked[paused] = Resumed(True, request=request, has_twin=bool(twins))
            _trim(self._asked)

    def suspend(self, call: Hashable, tool: str, args: Any, permitted: Permitted) -> None:
        """The tool has paused itself. It keeps its permit, so that it is not charged again."""
        with self._lock:
            self._running[call] = tool, copy.deepcopy(args), permitted
            _trim(self._running)

    def reject(self, call: Hashable) -> None:
        pause, _ = self._take(call)
        if pause is not None and pause.request is not None:
            self._task._gate.reject(pause.request)

    def admit(
        self, call: Hashable, tool: str, args: Any, answer: Resumed | None
    ) -> Steps[Permitted]:
        """`answer` is what the framework says that a person said of this call."""
        pause, running = self._take(call)
        if running is not None and running[:2] == (tool, args) and (not answer or answer.approves):
            # Its budget is paid, but a rule may have come to deny it.
            now = yield from self._task._check(tool, args)
            if now.decision != "deny" or now.code == "budget":
                return running[2]
        if running is not None:
            yield running[2].attempt.close
        if answer is None:
            return (yield from self._task._admit(tool, args))
        if pause is not None:
            answer = replace(answer, request=pause.request, has_twin=pause.has_twin)
        # One at a time, or a request that a twin has just made could pass for an old one.
        while not self._turn.acquire(blocking=False):
            yield TURN_SECONDS
        try:
            return (yield from self._task._admit(tool, args, answer))
        finally:
            self._turn.release()

    def _take(self, call: Hashable) -> tuple[Resumed | None, tuple[str, Any, Permitted] | None]:
        with self._lock:
            return self._asked.pop(call, None), self._running.pop(call, None)


def _trim(pauses: dict[Hashable, Any]) -> None:
    if len(pauses) > MAX_PAUSES:
        del pauses[next(iter(pauses))]
