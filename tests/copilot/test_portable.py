"""The methods that every back end shares, as Copilot serves them."""

import base64
import dataclasses
import re
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import attrs
import msgspec
import pydantic
import pytest

from handrail import (
    Blob,
    Message,
    OutputError,
    SessionNotFoundError,
    StateError,
    TurnFailedError,
    UnsupportedError,
    tool,
    updates,
)
from handrail.testing import Call, HttpError, Reply
from tests.copilot.support import PNG, Approver, delegate

pytestmark = pytest.mark.anyio


async def test_sessions_are_listed_read_and_deleted(copilot, model, work):
    model.add(delegate(), "The sub-agent's words", "Hello")
    async with copilot.session(cwd=work) as session:
        await session.run("Greet me")
        assert await session.history() == [
            Message(role="user", text="Greet me"),
            Message(role="assistant", text="Hello"),
        ]
        with pytest.raises(StateError):
            await copilot.delete_session(session.id)
    [info] = await copilot.list_sessions()
    assert (info.id, info.title, info.cwd) == (session.id, "Greet me", str(work))
    assert abs(datetime.now(UTC) - info.updated_at) < timedelta(minutes=5)

    await copilot.delete_session(session.id)
    assert await copilot.list_sessions() == []
    with pytest.raises(SessionNotFoundError):
        await copilot.delete_session(session.id)
    with pytest.raises(SessionNotFoundError):
        await copilot.open_session(resume=session.id)


async def test_models_of_the_service(make_copilot, model, work):
    model.default = "ok"
    async with make_copilot(service=True) as agent, agent.session(cwd=work) as session:
        assert [m.id for m in await agent.list_models()] == ["scripted", "other", "auto"]
        assert await session.list_models() == await agent.list_models()
        await session.set_model("other")
        with pytest.raises(UnsupportedError, match="misspelt"):
            await session.set_model("misspelt")
        await session.run("Hi")
    assert model.requests[0].model == "other"


async def test_models_of_a_provider(copilot, model, work):
    model.default = "ok"
    async with copilot.session(cwd=work) as session:
        for lister in (copilot, session):
            with pytest.raises(UnsupportedError, match="provider"):
                await lister.list_models()
        await session.set_model("anything")
        await session.run("Hi")
    assert model.requests[0].model == "anything"


# Not a shell command: steering may move that to the background, and its end then makes another model call.
@pytest.mark.parametrize(
    "calls",
    [[Call("sql", description="Count", query="select 1")], []],
    ids=["before a tool", "during the last answer"],
)
async def test_steering_joins_the_turn(copilot, model, spy, work, calls):
    hold = threading.Event()
    model.add(Reply("Working", calls=calls, hold=hold), "Steered", "Next")
    async with copilot.session(spy, Approver(), cwd=work) as session:
        async with session.turn("Start") as turn:
            async for update in turn:
                if isinstance(update, updates.AgentMessageChunk) and not hold.is_set():
                    await session.steer("Use tabs")
                    hold.set()
        assert turn.result.text == "Steered"
        assert "Use tabs" in model.requests[1].text
        assert (await session.run("Again")).text == "Next"
    assert len(spy.updates(updates.TurnComplete)) == 2


async def test_attachments_reach_the_model(copilot, model, work):
    model.default = "ok"
    (work / "dot.png").write_bytes(PNG)
    (work / "notes.txt").write_text("notes")
    async with copilot.session(cwd=work) as session:

        async def sent(attachment):
            await session.run("Look", [attachment])
            return str(model.requests[-1].messages[-1])

        for image in ("dot.png", PNG, Blob(data=PNG, mime_type="image/png")):
            assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in await sent(image)
        assert str(work / "notes.txt") in await sent("notes.txt")
        assert str(work) in await sent(work)
        assert "héllo" in await sent(Blob(data="héllo".encode(), mime_type="text/plain"))

    for other in (b"\x00\x01", Blob(data=b"\x00\x01", mime_type="application/pdf", name="../../a.pdf")):
        async with copilot.session(cwd=work) as session:
            path = Path(re.search(r"/\S+/files/[\w.-]+", await sent(other))[0])
            assert path.read_bytes() == b"\x00\x01"
            assert path.parent.parent.name == session.id


class Struct(msgspec.Struct):
    n: int


@attrs.define
class Attrs:
    n: int


@dataclasses.dataclass
class Data:
    n: int


class Model(pydantic.BaseModel):
    n: int = pydantic.Field(gt=0)


async def test_typed_results(copilot, model, work):
    async with copilot.session(cwd=work) as session:
        for kind in (Struct, Attrs, Data, Model):
            model.add('Here:\n```json\n{"n": 3}\n```')
            assert (await session.run("Count", output=kind)).output == kind(n=3)
            schema = model.requests[-1].body["response_format"]["json_schema"]["schema"]
            assert schema["properties"]["n"]["type"] == "integer"

        model.add("[1, 2]")  # providers refuse a format whose root is not an object
        assert (await session.run("Count", output=list[int])).output == [1, 2]
        assert "response_format" not in model.requests[-1].body

        model.add('{"n": 0}', '{"n": 1}')
        assert (await session.run("Count", output=Model)).output == Model(n=1)
        assert "greater than 0" in model.requests[-1].last

        model.add("no", "still no", "Plain")
        with pytest.raises(OutputError) as caught:
            await session.run("Count", output=Struct)
        assert caught.value.text == "still no"
        assert (await session.run("Talk")).text == "Plain"
        assert "response_format" not in model.requests[-1].body


async def test_a_provider_without_response_formats(copilot, model, work):
    def answer(request):
        refused = "response_format" in request.body
        return HttpError(400, "response_format is not supported") if refused else '{"n": 3}'

    model.add(HttpError(400, "No such model"))
    model.default = answer
    async with copilot.session(cwd=work) as session:
        with pytest.raises(TurnFailedError, match="No such model"):
            await session.run("Count", output=Struct)
        for _ in range(2):
            assert (await session.run("Count", output=Struct)).output == Struct(3)
    assert ["response_format" in r.body for r in model.requests] == [True, True, False, False]


async def test_pydantic_tool_parameters(copilot, model, work):
    @tool
    async def double(value: Model) -> Model:
        """Double it."""
        return Model(n=value.n * 2)

    model.add(Call("double", value={"n": 0}), Call("double", value={"n": 2}), "ok")
    async with copilot.session(cwd=work, tools=[double]) as session:
        await session.run("Go")
    assert "greater than 0" in model.requests[1].last
    assert model.requests[2].last == '{"n":4}'
