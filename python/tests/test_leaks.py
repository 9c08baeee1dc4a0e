"""No way of printing what a tool returned or raised shows a secret."""

import builtins
import traceback

import pydantic
import pytest
from conftest import KEY


class Session(pydantic.BaseModel):
    user: str = "ana"
    token: str = pydantic.Field(exclude=True)


class Client:
    def __str__(self):
        return "a client"

    def __repr__(self):
        return f"Client({KEY})"


def holding(**attributes):
    error = RuntimeError("failed")
    for name, value in attributes.items():
        setattr(error, name, value)
    return error


def looping():
    error = holding(__cause__=ValueError(KEY))
    error.__cause__.__context__ = error
    return error


ERRORS = {
    "cause": lambda: holding(__cause__=holding(__cause__=ValueError(KEY))),
    "context": lambda: holding(__context__=OSError(2, "missing", KEY)),
    "attribute": lambda: holding(message=KEY, body={"headers": [KEY.encode()]}),
    "note": lambda: holding(__notes__=[KEY]),
    "loop": looping,
    "object": lambda: ValueError("failed", Client()),
    "exit": lambda: SystemExit(KEY),
}
if group := getattr(builtins, "ExceptionGroup", None):
    ERRORS["group"] = lambda: group("failed", [group("within", [ValueError(KEY)])])
    ERRORS["fixed member"] = lambda: group("failed", [OSError(2, "missing", KEY)])


@pytest.mark.parametrize("name", ERRORS)
def test_an_exception_and_all_that_it_holds_lose_their_secrets(site, name):
    error = ERRORS[name]()

    def fail():
        raise error

    with pytest.raises((Exception, SystemExit)) as raised:
        site.task().call("echo", {}, fail)
    seen = raised.value
    assert KEY not in repr([traceback.format_exception(seen), seen, vars(seen), seen.__context__])
    assert (seen is error) == (name not in ("object", "fixed member"))


def test_an_object_that_prints_a_secret_is_returned_by_its_fields(site):
    task, clean = site.task(), Session(token="public")
    assert task.call("echo", {}, lambda: Session(token=KEY)) == {"user": "ana"}
    assert task.call("echo", {}, lambda: {"all": [Client()]}) == {"all": ["a client"]}
    assert task.call("echo", {}, lambda: clean) is clean
