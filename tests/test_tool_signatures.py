"""Tools as they turn up in real programs."""

from __future__ import annotations

import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import anyio
import pydantic
import pytest

import handrail
from handrail import Handler, tool
from handrail.testing import Call, FakeAgent

if TYPE_CHECKING:
    from decimal import Decimal

pytestmark = pytest.mark.anyio


async def call(made, **arguments):
    agent = FakeAgent(Call(made.name, **arguments))
    await handrail.run("Go", agent=agent, tools=[made])
    return agent.responses[0]


async def fetch(tenant: str, user: str, path: Path) -> Decimal:
    """Fetch a file."""
    return f"{tenant} {user} {path.name}"


@pytest.mark.parametrize("dress", [lambda made: made, lambda made: functools.update_wrapper(made, fetch)])
async def test_what_a_partial_fixes_is_hidden_from_the_model(dress):
    made = tool(dress(functools.partial(fetch, "acme", user="reader")))
    assert (made.name, made.description) == ("fetch", "Fetch a file.")
    assert made.schema["properties"] == {"path": {"type": "string"}}
    assert (await call(made, path="a/b.txt")).text == "acme reader b.txt"
    assert (await call(made, path="a", user="root")).failed


async def test_a_callable_object_that_returns_a_kind_of_str():
    class Markup(str):
        pass

    class Greeter:
        async def __call__(self, name: str):
            return Markup(f"Hello, {name}")

    assert (await call(tool(name="greet")(Greeter()), name="you")).text == "Hello, you"


def test_what_could_not_be_checked_is_refused():
    @dataclass
    class Local:
        n: int

    def bounded(n: Annotated[int, pydantic.Field(le=10)]): ...
    def defaulted(n: int = pydantic.Field(5)): ...
    def local(n: Local): ...

    for function, hint in [
        (bounded, "msgspec.Meta"),
        (defaulted, "msgspec.Meta"),
        (local, "top of its module"),
    ]:
        with pytest.raises(TypeError, match=hint):
            tool(function)


@dataclass
class Range:
    low: int

    def __post_init__(self):
        assert self.low >= 0, "low is negative"
        assert 1 / self.low


async def test_a_validator_that_raises_fails_only_the_call():
    @tool
    async def count(within: Range): ...

    assert "low is negative" in (await call(count, within={"low": -1})).text
    assert "ZeroDivisionError" in (await call(count, within={"low": 0})).text


async def test_a_static_method_is_offered_and_a_class_method_is_refused():
    class Static(Handler):
        @staticmethod
        @tool
        async def ping():
            return "pong"

    agent = FakeAgent(Call("ping"))
    await handrail.run("Go", Static(), agent=agent)
    assert agent.responses[0].text == "pong"
    with pytest.raises(TypeError, match="classmethod"):
        type("Bound", (Handler,), {"ping": classmethod(Static.ping)})


async def test_blocked_tools_do_not_use_up_the_shared_threads():
    everyone = threading.Barrier(50)

    @tool
    def meet():
        everyone.wait(60)

    async def script(turn):
        async with anyio.create_task_group() as tasks:
            for _ in range(50):
                tasks.start_soon(turn.call, "meet")

    agent = FakeAgent(script)
    await handrail.run("Go", agent=agent, tools=[meet])
    assert [response.text for response in agent.responses] == ["Done."] * 50


@pytest.mark.parametrize(
    "answer",
    [
        'Here it is:\n{"low": 1}',
        'I ran:\n```sh\nls\n```\n{\n  "low": 1\n}',
        '```json\n{"low": 1}```',
        '```json\r\n{"low": 1}\r\n```\r\nAnything else?',
        '[see above]\n{"low": 1}\n',
    ],
)
async def test_typed_output_is_found_in_the_answer(answer):
    assert (await handrail.run("Go", agent=FakeAgent(answer), output=Range)).output == Range(1)


async def test_a_validator_that_raises_gets_the_retry():
    agent = FakeAgent('{"low": -1}', '{"low": 2}')
    assert (await handrail.run("Go", agent=agent, output=Range)).output == Range(2)
