"""What the adapters share."""

from typing import Any

from ._gate import Task

# The most pauses that an adapter remembers, to tell the queue of a rejection.
MAX_PAUSES = 1000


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


class Pauses(dict[str, str]):
    """The request behind each paused call, by the framework's id of the call."""

    def note(self, call: str, request: str) -> None:
        self[call] = request
        if len(self) > MAX_PAUSES:
            del self[next(iter(self))]
