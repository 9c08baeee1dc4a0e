"""Keeps secrets out of what a framework may print: exceptions, and objects as text."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from . import _native


def explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {as_text(error)}"


def as_text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return object.__repr__(value)


def shows_secret(gate: _native.Gate, values: Iterable[object]) -> bool:
    """In any of the ways that a framework turns an object into text."""
    for value in values:
        for show in (str, repr, lambda model: model.model_dump_json()):
            # What cannot be shown this way shows nothing.
            text = ""
            with suppress(Exception):
                text = show(value)
            if gate.redact(text) is not None:
                return True
    return False


def without_secrets(gate: _native.Gate, error: BaseException) -> BaseException:
    """The same exception, cleaned together with all that it holds, or else a stand-in."""
    if not gate.has_secrets():
        return error
    try:
        return _Cleaner(gate).error(error)
    except Exception:
        return _stand_in(gate, error)


def _stand_in(gate: _native.Gate, error: BaseException) -> BaseException:
    return _native.Error(gate.redact(explain(error)) or explain(error))


class _Cleaner:
    """Each method gives back the very same value if it holds no secret."""

    def __init__(self, gate: _native.Gate) -> None:
        self.gate = gate
        self.errors: dict[int, tuple[BaseException, BaseException]] = {}
        self.open: set[int] = set()

    def error(self, error: BaseException) -> BaseException:
        if id(error) not in self.errors:
            self.errors[id(error)] = error, error
            for name in ("args", "__cause__", "__context__", *vars(error)):
                held = getattr(error, name)
                if (cleaned := self.value(held)) is not held:
                    setattr(error, name, cleaned)
            # A group's members cannot be replaced.
            members = getattr(error, "exceptions", None)
            if self.value(members) is not members or shows_secret(self.gate, [error]):
                self.errors[id(error)] = error, _stand_in(self.gate, error)
        return self.errors[id(error)][1]

    def value(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            return self.error(value)
        if isinstance(value, str):
            return self.gate.redact(value) or value
        if isinstance(value, bytes):
            redacted = self.gate.redact(value.decode(errors="replace"))
            return value if redacted is None else redacted.encode()
        if not isinstance(value, dict | list | tuple | set) or id(value) in self.open:
            return value
        self.open.add(id(value))
        items = list(value.items() if isinstance(value, dict) else value)
        cleaned = [self.value(item) for item in items]
        self.open.remove(id(value))
        if all(new is old for new, old in zip(cleaned, items, strict=True)):
            return value
        return next(it for it in (dict, list, tuple, set) if isinstance(value, it))(cleaned)
