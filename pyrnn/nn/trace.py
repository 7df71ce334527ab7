"""Lists the operations of one forward pass, so that an export or a summary need not know the network."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, cast

from pyrnn import checks


class Call(NamedTuple):
    name: str  # such as "pool" or "Dense.forward"
    arguments: dict[str, Any]  # all of them, by name
    result: Any


active: ContextVar[list[Call] | None] = ContextVar("trace", default=None)


@contextmanager
def tracing(calls: list[Call] | None) -> Iterator[None]:
    token = active.set(calls)
    try:
        yield
    finally:
        active.reset(token)


def operation[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Marks a function of tensors that a trace lists as one call, whatever it does inside."""

    @wraps(function)
    def traced(*positional: Any, **named: Any) -> Any:
        calls = active.get()
        if calls is None:
            return function(*positional, **named)
        with tracing(None):
            result = function(*positional, **named)
        bound = checks.signature_of(function).bind(*positional, **named)
        bound.apply_defaults()
        calls.append(Call(function.__qualname__, dict(bound.arguments), result))
        return result

    return cast(FunctionT, traced)
