"""What the policy speaks of is judged, even when the tool's own default fills it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from . import _native


def filled(
    gate: _native.Gate, tool: str, args: Any, defaults: Callable[[], Mapping[str, Any]]
) -> Any:
    """`args`, with the defaults of those that the policy declares and does not fill itself."""
    given = {} if args is None else args
    if not isinstance(given, Mapping) or not isinstance(tool, str):
        return args  # The gate refuses it.
    missing = [name for name in gate.shape(tool)[1] if name not in given]
    known = defaults() if missing else {}
    added = {name: known[name] for name in missing if known.get(name) is not None}
    return {**given, **added} if added else args


def of_function(fn: Callable[..., Any]) -> dict[str, Any]:
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return {}  # Some that are written in C have no signature.
    return {it.name: it.default for it in parameters if it.default is not it.empty}


def of_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties", {}).items()
    return {name: it.get("default") for name, it in properties if isinstance(it, Mapping)}
