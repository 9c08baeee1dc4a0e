"""Takes a call to its permit: fetches what the gate asks for, asks, and waits."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._leaks import explain
from ._running import Permitted, describe
from ._steps import Steps
from ._types import Denied, Pending, Request, to_decision, to_request

if TYPE_CHECKING:
    from ._native import _Next

Ask: TypeAlias = Callable[[Request], Any]
Records: TypeAlias = Mapping[str, Callable[[Any], Any]]

POLL_SECONDS = 0.025

_log = logging.getLogger("leastwise")


@dataclass(frozen=True)
class Resumed:
    """The answer that a framework brought back from its pause."""

    approves: bool
    note: str | None = None
    request: str | None = None
    """The request that the call paused for, if that is known."""
    has_twin: bool = False
    """An identical call paused for the same request, which only one of them can spend."""


def admit(
    gate: _native.Gate,
    attempt: _native.Attempt,
    records: Records,
    ask: Ask | Resumed | None,
    wait: float,
) -> Steps[Permitted]:
    deadline = time.monotonic() + wait
    try:
        if isinstance(ask, Resumed) and not ask.approves:
            # It holds even if the gate would no longer ask.
            if ask.request is not None:
                yield partial(gate.reject, ask.request, ask.note)
            raise Denied(to_decision((yield partial(attempt.reject, ask.note))))
        step: _Next = yield attempt.begin
        while step[0] != "run":
            if step[0] == "stop":
                raise Denied(to_decision(step[1]))
            if step[0] == "lookup":
                text, failed = yield from fetch(gate, records, step[1], step[2])
                step = yield partial(attempt.found, text, failed)
                continue
            _, request, is_new, approver, verdict = step
            if approver:
                answered = None
            elif isinstance(ask, Resumed):
                answered = yield partial(_resume, gate, attempt, ask, request, is_new)
                ask = None
            else:
                answered = yield from _answer(gate, attempt, ask)
            if answered is not None:
                step = answered
                continue
            if is_new and (yield gate.notifies):
                threading.Thread(target=gate.notify, args=[request]).start()
            if not (yield from _settles(attempt, deadline)):
                yield attempt.leave
                raise Pending(to_decision(verdict), request, approver)
            step = yield attempt.retry
        return Permitted(gate, attempt, json.loads(step[1]))
    except (Denied, Pending, GeneratorExit):
        raise
    except BaseException:
        yield attempt.close
        raise


def fetch(gate: _native.Gate, records: Records, kind: str, id: str) -> Steps[tuple[str, bool]]:
    """A record as JSON or, with true, why it could not be had."""
    try:
        if kind not in records:
            raise LookupError(f"`records` has no function for {kind!r}")
        return describe((yield partial(records[kind], json.loads(id)))), False
    except Exception as error:
        return _report(gate, f"fetching a {kind}", error), True


def _resume(
    gate: _native.Gate, attempt: _native.Attempt, resumed: Resumed, request: str, is_new: bool
) -> _Next:
    """A request is for exact arguments, so another one is not what the person was shown."""
    if resumed.request is None:
        was_shown = not is_new
    else:
        was_shown = request == resumed.request or (
            resumed.has_twin and _succeeds(gate.request(resumed.request), attempt.request())
        )
    return attempt.answer(True, None) if was_shown else attempt.mismatch()


def _succeeds(earlier: str | None, later: str) -> bool:
    """Whether a request asks for the same as an earlier one, which was approved and has run."""
    old, new = json.loads(earlier or "{}"), json.loads(later)
    bound = ("tool", "args", "sent", "effects", "principal", "profile", "cwd", "undetermined")
    return old.get("status") == "spent" and all(old.get(key) == new.get(key) for key in bound)


def _answer(gate: _native.Gate, attempt: _native.Attempt, ask: Ask | None) -> Steps[Any]:
    """The next step, or None if the request is left to the queue."""
    if ask is None:
        return None
    try:
        answer = yield partial(ask, to_request((yield attempt.request)))
        if answer is None:
            return None
        if not isinstance(answer, bool):
            raise TypeError(f"`ask` must return True, False or None, not {type(answer).__name__}")
    except Exception as error:
        return (yield partial(attempt.abandon, _report(gate, "asking", error)))
    return (yield partial(attempt.answer, answer, None))


def _settles(attempt: _native.Attempt, deadline: float) -> Steps[bool]:
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, POLL_SECONDS)
        if (yield attempt.is_settled):
            return True
    return False


def _report(gate: _native.Gate, doing: str, error: Exception) -> str:
    cause = explain(error)
    cause = gate.redact(cause) or cause
    _log.warning("%s failed, so the call is denied: %s", doing, cause)
    return cause
