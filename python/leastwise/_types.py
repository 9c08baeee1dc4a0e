"""What the gate says."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from ._native import Error

if TYPE_CHECKING:
    from ._native import _Verdict


@dataclass(frozen=True, slots=True)
class Effect:
    """One thing that a call would do."""

    verb: str
    target: str
    decision: str
    rule: str | None


@dataclass(frozen=True, slots=True)
class Decision:
    """The gate's answer. It is true only if it allows, and the model may see only `reason`."""

    decision: Literal["allow", "ask", "deny"]
    code: str
    reason: str
    rule: str | None
    undetermined: bool
    effects: tuple[Effect, ...]

    def __bool__(self) -> bool:
        return self.decision == "allow"


@dataclass(frozen=True, slots=True)
class Request:
    """One call that needs a person's confirmation. Its text is the model's: show it with care."""

    id: str
    tool: str
    args: dict[str, Any]
    sent: dict[str, Any]
    """The arguments that the gate would add or rewrite."""
    reason: str
    effects: tuple[Effect, ...]
    principal: dict[str, Any]
    undo: bool | str | None


class Denied(Error):
    """The function did not run, or its result is withheld. The text is safe for the model."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision
        self.reason = decision.reason

    def __str__(self) -> str:
        return f"DENIED: {self.reason}"


class Pending(Error):
    """Nobody has answered request `id` yet. After approval, the identical call runs once."""

    def __init__(self, decision: Decision, id: str, approver: str | None) -> None:
        super().__init__(decision, id, approver)
        self.decision = decision
        self.reason = decision.reason
        self.id = id
        self.approver = approver

    def __str__(self) -> str:
        return (
            f"PENDING: {self.reason}. It has not run, and waits as request {self.id}. "
            "Tell the user; once it is approved, send the identical call again."
        )


def to_decision(verdict: _Verdict) -> Decision:
    return Decision(*verdict[:5], tuple(Effect(*effect) for effect in verdict[5]))


def to_request(text: str) -> Request:
    stored = json.loads(text)
    names = [field.name for field in fields(Effect)]
    stored["effects"] = tuple(Effect(*map(it.get, names)) for it in stored["effects"])
    return Request(**{field.name: stored[field.name] for field in fields(Request)})
