"""The least-privilege gate between an AI agent and its tools.

gate = leastwise.Gate("leastwise.toml")
task = gate.task(user="ana", prompt="Summarise my notes")
text = task.call("read_note", {"path": "notes/monday.md"}, read_note)
"""

from . import _native
from ._gate import Gate, Task
from ._native import Error, PolicyError
from ._running import secret
from ._types import Decision, Denied, Effect, Pending, Request

__all__ = [
    "Decision",
    "Denied",
    "Effect",
    "Error",
    "Gate",
    "Pending",
    "PolicyError",
    "Request",
    "Task",
    "secret",
]
__version__ = _native.VERSION
