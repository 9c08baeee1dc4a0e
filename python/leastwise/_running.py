"""What happens under a permit: the function runs, and its outcome is recorded."""

from __future__ import annotations

import dataclasses
import json
from collections import deque
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

from . import _native
from ._leaks import as_text, explain, shows_secret, without_secrets
from ._steps import Steps
from ._types import Denied, to_decision

_current: ContextVar[_native.Attempt] = ContextVar("leastwise.call")


def secret(name: str) -> str:
    """One of the policy's `[secrets]`, for a function that the gate is running.

    It is redacted from every result, error and line of the log.
    """
    attempt = _current.get(None)
    if attempt is None:
        raise _native.Error("a secret is given only to a function that the gate is running")
    return attempt.secret(name)


@dataclasses.dataclass
class Permitted:
    """A call that was allowed and recorded. Dropped without running, it counts as cancelled."""

    gate: _native.Gate
    attempt: _native.Attempt
    args: dict[str, Any]

    def run(
        self,
        fn: Callable[..., Any],
        args: Mapping[str, Any],
        secrets: Mapping[str, str] | None,
        pauses: tuple[type[Exception], ...] = (),
    ) -> Steps[Any]:
        """If `fn` raises one of `pauses`, the call has not ended, and may be run again."""
        outer = _current.set(self.attempt)
        failure = None
        try:
            given = dict(args)
            for parameter, name in (secrets or {}).items():
                given[parameter] = yield partial(self.attempt.secret, name)
            result = yield partial(fn, **given)
        except pauses:
            raise
        except Exception as error:
            yield partial(self.attempt.fail, explain(error))
            if (failure := without_secrets(self.gate, error)) is error:
                raise
        except GeneratorExit:
            raise
        except BaseException as error:
            yield self.attempt.close
            without_secrets(self.gate, error)
            raise
        finally:
            try:
                _current.reset(outer)
            except ValueError:
                pass  # Collected unfinished, in another context.
        if failure is not None:
            # Out here, the original does not become its context.
            raise failure
        changed = yield partial(self._finish, result)
        return result if changed is None else json.loads(changed)

    def _finish(self, result: object) -> str | None:
        objects = [] if type(result) is str else [result]

        def plain(value: object) -> object:
            objects.append(value)
            return _plain(value)

        try:
            text = _native.describe(result, plain)
        except ValueError as error:
            raise Denied(to_decision(self.attempt.withhold(str(error)))) from None
        changed, refusal = self.attempt.succeed(text)
        if refusal is not None:
            raise Denied(to_decision(refusal))
        # An object may print more than its fields, and those are all that the gate has seen.
        if changed is None and self.gate.has_secrets() and shows_secret(self.gate, objects):
            return text
        return changed


def describe(value: object) -> str:
    """Any value as JSON, with its structure where it has one."""
    return _native.describe(value, _plain)


def _plain(value: Any) -> object:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | deque):
        return list(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(type(value), "model_dump"):
            return value.model_dump(by_alias=True)
    return as_text(value)
