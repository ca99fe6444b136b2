"""What the runtime asks of its client, in shapes that the real one does not send."""

import anyio
import pytest

from handrail.copilot import api
from tests.standin import stand_in

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("data", [None, ["new"]])
async def test_a_served_event_in_a_new_shape_does_not_end_the_connection(data, tmp_path):
    given, called = [], anyio.Event()

    async def sample(params):
        given.append(params)
        called.set()

    agent = stand_in("copilot", str(tmp_path), None)
    api(agent).serve("sampling.requested", sample)
    async with agent, agent.session() as session:
        await session.run(f"!write(peer.event(session, 'sampling.requested', {data!r}))")
        assert (await session.run("!text('alive')")).text == "alive"
        await called.wait()
    assert given == [{"sessionId": session.id}]
