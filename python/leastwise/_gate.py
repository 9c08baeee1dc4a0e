"""The gate, and a task for one person."""

from __future__ import annotations

import json
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeAlias, TypeVar, overload

from . import _native
from ._admission import Ask, Records, Resumed, admit, fetch
from ._decorator import decorate
from ._defaults import filled, of_function
from ._running import Permitted
from ._steps import Steps, adrive, drive
from ._types import Decision, to_decision

T = TypeVar("T")
Path: TypeAlias = str | os.PathLike[str]
Args: TypeAlias = Mapping[str, Any] | None
Secrets: TypeAlias = Mapping[str, str] | None

_gates: weakref.WeakSet[Gate] = weakref.WeakSet()


class Gate:
    """Judges and records calls under one policy, and follows edits of it.

    One gate serves any number of tasks, threads and forked children.

    state: the folder of the log and the queue; by default the `leastwise` command's.
    root: what relative patterns start from; by default the policy's folder.
    records: for each kind of record that has a `lookup`, a function from its id to the record,
        or to None if there is none.
    ask: asks the user about a `Request`. True approves, False rejects, and None leaves it in the
        queue. A request that names an `approver` never comes here.

    A callback that raises denies the call.
    """

    def __init__(
        self,
        policy: Path = "leastwise.toml",
        state: Path | None = None,
        *,
        root: Path | None = None,
        records: Records | None = None,
        ask: Ask | None = None,
    ) -> None:
        state, root = (path and os.path.expanduser(path) for path in (state, root))
        self._native = _native.Gate(os.path.expanduser(policy), state, root)
        self._records = dict(records or {})
        self._ask = ask
        _gates.add(self)

    def task(
        self,
        user: str | None = None,
        tenant: str | None = None,
        scopes: Iterable[str] | None = None,
        valid_until: datetime | str | None = None,
        profile: str | None = None,
        cwd: Path | None = None,
        prompt: str | None = None,
        *,
        agent: str | None = None,
        records: Records | None = None,
        ask: Ask | None = None,
        wait: float | timedelta = 0,
    ) -> Task:
        """One piece of work for one person. None of these may come from the model.

        valid_until: an aware datetime, or RFC 3339 text.
        prompt: what the user asked for, in their own words.
        records, ask: in place of the gate's.
        wait: how long a call waits for the queue, in seconds, before it raises `Pending`.
        """
        principal = {
            "user": user,
            "tenant": tenant,
            "agent": agent,
            "scopes": scopes if isinstance(scopes, str) else list(scopes or ()),
            "valid_until": _time(valid_until),
        }
        who = json.dumps({"tool": "-", "principal": principal, "profile": profile})
        seconds = wait.total_seconds() if isinstance(wait, timedelta) else float(wait)
        if not seconds >= 0:
            raise ValueError("`wait` must be zero or more seconds")
        records = {**self._records, **(records or {})}
        native = self._native.task(who, cwd, prompt)
        return Task(self._native, native, records, ask or self._ask, seconds)


class Task:
    """Made by `Gate.task`."""

    def __init__(
        self,
        gate: _native.Gate,
        native: _native.Task,
        records: Records,
        ask: Ask | None,
        wait: float,
    ) -> None:
        self._gate, self._native = gate, native
        self._records, self._ask, self._wait = records, ask, wait

    def continued(self, prompt: str) -> Task:
        """Adds the user's next message. The result and this task share one memory."""
        native = self._native.continued(prompt)
        return Task(self._gate, native, self._records, self._ask, self._wait)

    def offers(self, tool: str) -> bool:
        """Whether to show this tool to the model: not if the profile or the scopes rule it out."""
        return self._native.offers(tool)

    def check(self, tool: str, args: Args = None) -> Decision:
        """The decision that a call would get. Runs, charges and records nothing."""
        checked = self._native.check(tool, _dict(args))
        return drive(self._check(tool, args)) if len(checked) == 2 else to_decision(checked)

    def call(self, tool: str, args: Args, fn: Callable[..., T], *, secrets: Secrets = None) -> T:
        """Decides, records, and if the call is allowed returns `fn(**judged_args)`.

        Raises `Denied`, `Pending`, or what `fn` raised. `secrets` maps further parameters of `fn`
        to names in the policy's `[secrets]`.
        """
        return drive(self._call(tool, args, fn, secrets))  # type: ignore[no-any-return]

    @overload
    async def acall(
        self, tool: str, args: Args, fn: Callable[..., Awaitable[T]], *, secrets: Secrets = None
    ) -> T: ...
    @overload
    async def acall(
        self, tool: str, args: Args, fn: Callable[..., T], *, secrets: Secrets = None
    ) -> T: ...
    async def acall(
        self, tool: str, args: Args, fn: Callable[..., Any], *, secrets: Secrets = None
    ) -> Any:
        """As `call`. The gate's work, and any function that is not async, run on a thread."""
        return await adrive(self._call(tool, args, fn, secrets))

    @overload
    def tool(self, fn: Callable[..., T], /) -> Callable[..., T]: ...
    @overload
    def tool(
        self, name: str | None = None, *, secrets: Secrets = None
    ) -> Callable[[Callable[..., T]], Callable[..., T]]: ...
    def tool(self, name: Any = None, *, secrets: Secrets = None) -> Any:
        """A decorator that sends every call of a function through this task.

        The tool has the function's name unless one is given. Its signature loses the bound
        arguments and the secrets.
        """
        if callable(name):
            return decorate(self, name, name.__name__, secrets)
        return lambda fn: decorate(self, fn, name or fn.__name__, secrets)

    def _check(self, tool: str, args: Args) -> Steps[Decision]:
        records: dict[tuple[str, str], str | None] = {}
        while len(checked := (yield lambda: self._native.check(tool, _dict(args), records))) == 2:
            text, failed = yield from fetch(self._gate, self._records, *checked)
            records[checked] = None if failed else text
        return to_decision(checked)

    def _call(self, tool: str, args: Args, fn: Callable[..., Any], secrets: Secrets) -> Steps[Any]:
        if not callable(fn):
            raise TypeError(f"`fn` must be a function, not {type(fn).__name__}")
        args = filled(self._gate, tool, args, lambda: of_function(fn))
        permitted = yield from self._admit(tool, args, self._ask, self._wait)
        return (yield from permitted.run(fn, permitted.args, secrets))

    def _admit(
        self, tool: str, args: Any, ask: Ask | Resumed | None = None, wait: float = 0
    ) -> Steps[Permitted]:
        return admit(self._gate, self._native.attempt(tool, _dict(args)), self._records, ask, wait)


def _dict(args: object) -> object:
    return dict(args) if not isinstance(args, dict) and isinstance(args, Mapping) else args


def _time(moment: datetime | str | None) -> str | None:
    if not isinstance(moment, datetime):
        return moment
    if moment.utcoffset() is None:
        raise ValueError("`valid_until` needs a time zone, as in datetime.now(timezone.utc)")
    return moment.isoformat()


def _before_fork() -> None:
    _native.pause()
    for gate in list(_gates):
        gate._native.close_store()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _native.proceed(False),
    after_in_child=lambda: _native.proceed(True),
)
