"""The one-pass decoding of the usual frame must give what the general path gives."""

import json

import pytest

from handrail import Copilot
from handrail.copilot import _events
from handrail.testing import Call, Reply
from tests.faults.support import Approver
from tests.standin import stand_in

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_the_real_runtime_takes_the_shortcut(make_copilot, model, spy, work, monkeypatch):
    taken, shortcut = [], Copilot._shortcut
    monkeypatch.setattr(Copilot, "_shortcut", lambda *args: taken.append(shortcut(*args)) or taken[-1])
    model.add(Reply(list("abcdefghij" * 10), calls=[Call("bash", command="ls", description="List")]), "Done.")
    async with make_copilot() as agent, agent.session(Approver(), spy, cwd=work) as session:
        await session.run("Go")
    assert sum(taken) >= 99
    for event in (event.event for event in spy.events):
        assert _events.read(event.raw).data == event.data


async def test_keys_after_the_event_do_not_end_up_in_it(tmp_path, spy):
    async with stand_in("copilot", tmp_path) as agent, agent.session(spy) as session:
        body = "peer.chunk(session, 'b').partition(b'\\r\\n\\r\\n')[2]"
        assert (await session.run(f"""!text('a'); frame({body}[:-2] + b',"more":{{}}}}}}')""")).text == "ab"
    assert [
        json.loads(event.raw)["data"]["deltaContent"] for event in spy.native("assistant.message_delta")
    ] == ["a", "b"]
