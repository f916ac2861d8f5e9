"""Each method is written once, as a generator that yields calls and is sent their results.
blocking() and awaitable() make the two flavours from it."""

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NamedTuple, ParamSpec, TypeVar

from ._client import Client
from ._connection import Json
from ._errors import SandboxException

P = ParamSpec("P")
T = TypeVar("T")


class Call(NamedTuple):
    client: Client
    tool_name: str
    tool_args: Json


Steps = Generator[Call, Json, T]


def call(client: Client, tool_name: str, tool_args: Json) -> Steps[Json]:
    """Leaves out arguments that are None, so that every default is the server's."""
    return (yield Call(client, tool_name, {k: v for k, v in tool_args.items() if v is not None}))


def run_blocking(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                reply = step.client.call(step.tool_name, step.tool_args)
            except SandboxException as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as end:
        result: T = end.value
        return result


async def run_awaiting(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                reply = await step.client.acall(step.tool_name, step.tool_args)
            except SandboxException as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as end:
        result: T = end.value
        return result


def blocking(describe: Callable[P, Steps[T]]) -> Callable[P, T]:
    @functools.wraps(describe)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(describe(*args, **kwargs))

    return method


def awaitable(describe: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(describe)
    async def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return await run_awaiting(describe(*args, **kwargs))

    return method
