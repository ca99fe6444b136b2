import dataclasses
import enum
import json
import threading
from datetime import date
from typing import Annotated, Literal

import anyio
import attrs
import msgspec
import pydantic
import pytest

from handrail import Blob, Handler, Tool, ToolError, ToolResponse, tool

pytestmark = pytest.mark.anyio


class StructPoint(msgspec.Struct):
    x: int
    y: int = 0


@attrs.define
class AttrsPoint:
    x: int
    y: int = 0


@dataclasses.dataclass
class DataPoint:
    x: int
    y: int = 0


class ModelPoint(pydantic.BaseModel):
    x: int
    y: int = 0


class Tree(msgspec.Struct):
    children: list["Tree"] = []


class Colour(enum.Enum):
    RED = "red"


def resolved(schema, part):
    return schema["$defs"][part["$ref"].removeprefix("#/$defs/")] if "$ref" in part else part


def test_the_schema_comes_from_the_signature():
    @tool
    def search(
        query: str,
        order: Literal["new", "old"],
        *,
        limit: Annotated[int, msgspec.Meta(ge=1)] = 10,
        tags: tuple[str, ...] = (),
        anything=None,
    ):
        """Search the tickets."""

    assert (search.name, search.description, search.needs_approval) == (
        "search",
        "Search the tickets.",
        False,
    )
    assert search.schema == {
        "type": "object",
        "properties": {
            "query": {"type": "string"},
            "order": {"enum": ["new", "old"]},
            "limit": {"type": "integer", "minimum": 1, "default": 10},
            "tags": {"type": "array", "items": {"type": "string"}},
            "anything": {"default": None},
        },
        "required": ["query", "order"],
        "additionalProperties": False,
    }


def test_settings_override_the_function_which_can_still_be_called():
    @tool(name="add-up", description="Add.", needs_approval=True)
    def add(a: int, b: int) -> int:
        """Not this."""
        return a + b

    assert (add.name, add.description, add.needs_approval, add(1, b=2)) == ("add-up", "Add.", True, 3)


GOOGLE = """Find a ticket.

It may be closed.

Args:
    key (str): The ticket's key,
        such as: AB-1.
    key_case: Whether case matters.

Returns:
    plain: not a parameter.
"""
NUMPY = """Find a ticket.

It may be closed.

Parameters
----------
key : str
    The ticket's key,
    such as: AB-1.
key_case
    Whether case matters.

Returns
-------
str
    The ticket.
"""
REST = """Find a ticket.

It may be closed.

:param str key: The ticket's key,
    such as: AB-1.
:param key_case: Whether case matters.
:type key_case: bool
:returns: The ticket.
"""


@pytest.mark.parametrize("doc", [GOOGLE, NUMPY, REST], ids=["google", "numpy", "rest"])
def test_descriptions_come_from_the_docstring(doc):
    def find(key: str, key_case: bool, plain: int): ...

    find.__doc__ = doc.replace("\n", "\n    ")
    made = tool(find)
    assert made.description == "Find a ticket.\n\nIt may be closed."
    assert [part.get("description") for part in made.schema["properties"].values()] == [
        "The ticket's key, such as: AB-1.",
        "Whether case matters.",
        None,
    ]


@pytest.mark.parametrize("point", [StructPoint, AttrsPoint, DataPoint, ModelPoint])
async def test_structured_parameters_and_results(point):
    @tool
    async def mirror(points: list[point]) -> list[point]:
        assert all(type(each) is point for each in points)
        return [point(x=each.y, y=each.x) for each in points]

    item = resolved(mirror.schema, mirror.schema["properties"]["points"]["items"])
    assert (item["required"], item["properties"]["x"]["type"]) == (["x"], "integer")
    assert json.loads((await mirror.invoke({"points": [{"x": 1}]})).text) == [{"x": 0, "y": 1}]
    refused = await mirror.invoke({"points": [{"x": "left"}]})
    assert refused.failed
    assert "$.points[0]" in refused.text


async def test_an_optional_pydantic_parameter():
    @tool
    async def locate(point: ModelPoint | None = None):
        return repr(point)

    assert (await locate.invoke({"point": {"x": 1}})).text == "ModelPoint(x=1, y=0)"
    assert (await locate.invoke({"point": None})).text == (await locate.invoke({})).text == "None"


async def test_recursive_types_enums_dates_and_defaults():
    @tool
    async def describe(tree: Tree, day: date, colour: Colour = Colour.RED, tags: tuple[str, ...] = ("a",)):
        return repr((tree, day.year, colour.name, tags))

    tree = resolved(describe.schema, describe.schema["properties"]["tree"])
    assert resolved(describe.schema, tree["properties"]["children"]["items"]) == tree
    response = await describe.invoke({"tree": {"children": [{}]}, "day": "2024-02-29"})
    assert response.text == "(Tree(children=[Tree(children=[])]), 2024, 'RED', ('a',))"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({}, "count"),
        (None, "count"),
        ({"count": "3"}, "$.count"),
        ({"count": 1, "cuont": 2}, "cuont"),
        ([], "object"),
    ],
)
async def test_bad_arguments_never_reach_the_function(arguments, named):
    calls = []

    @tool
    async def repeat(count: int):
        calls.append(count)

    response = await repeat.invoke(arguments)
    assert (response.failed, calls) == (True, [])
    assert named in response.text


PICTURE = Blob(data=b"png", mime_type="image/png")


@pytest.mark.parametrize(
    ("result", "response"),
    [
        ('say "Grüße"', ToolResponse(text='say "Grüße"')),
        ({"a": [1, None]}, ToolResponse(text='{"a":[1,null]}')),
        (False, ToolResponse(text="false")),
        (None, ToolResponse(text="Done.")),
        (PICTURE, ToolResponse(images=(PICTURE,))),
        (ToolResponse.failure("No."), ToolResponse.failure("No.")),
    ],
)
async def test_results(result, response):
    assert await tool(name="give")(lambda: result).invoke({}) == response


async def test_the_model_reads_a_tool_error_but_only_the_type_of_any_other(caplog):
    @tool
    def fail(politely: bool):
        raise ToolError("No such ticket.") if politely else KeyError("hunter2")

    assert await fail.invoke({"politely": True}) == ToolResponse.failure("No such ticket.")
    assert caplog.text == ""
    assert await fail.invoke({"politely": False}) == ToolResponse.failure(
        "The tool fail failed with KeyError."
    )
    assert "hunter2" in caplog.text


async def test_a_result_that_cannot_be_encoded_fails_the_call(caplog):
    assert (await tool(name="give")(lambda: object()).invoke({})).failed
    assert "'give' failed" in caplog.text


async def test_a_plain_function_runs_in_a_thread_which_a_cancel_abandons():
    started, release = anyio.Event(), threading.Event()

    @tool
    def block():
        anyio.from_thread.run_sync(started.set)
        release.wait()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(block.invoke, {})
            await started.wait()
            tasks.cancel_scope.cancel()
        assert tasks.cancel_scope.cancel_called
    finally:
        release.set()


async def test_a_method_is_bound_to_each_instance():
    class Greeter(Handler):
        def __init__(self, greeting):
            self.greeting = greeting

        @tool
        async def greet(self, name: str) -> str:
            return f"{self.greeting}, {name}"

    hello, ahoy = Greeter("Hello").greet, Greeter("Ahoy").greet
    assert list(hello.schema["properties"]) == ["name"]
    assert [(await each.invoke({"name": "you"})).text for each in (hello, ahoy)] == [
        "Hello, you",
        "Ahoy, you",
    ]
    assert await hello("me") == "Hello, me"


@pytest.mark.parametrize("function", [lambda *rest: 0, lambda **rest: 0, lambda first, /: 0])
def test_parameters_must_have_names(function):
    with pytest.raises(TypeError, match="by its name"):
        tool(name="bad")(function)


@pytest.mark.parametrize("name", ["", "two words", "größe", "a" * 65, "line\n"])
def test_a_name_that_models_refuse_is_refused_at_once(name):
    with pytest.raises(ValueError, match="1 to 64 letters"):
        Tool(name=name, description="Anything.")


def test_a_type_without_a_schema_is_refused_at_once():
    def lock(what: threading.Thread): ...

    with pytest.raises(TypeError, match="Thread"):
        tool(lock)
