"""The agent dies, freezes or will not go. A test that ends has shown that nothing hangs."""

import os
import time
from contextlib import aclosing

import anyio
import pytest

from handrail import ConnectionLostError, Limits, ProtocolError, StateError, TurnTimeoutError, updates
from handrail._transport.link import LAST_WORDS_SECONDS
from tests.faults.support import Holder, alive, child_of, gone, one_process, pid_of, start_process
from tests.standin import ONE_PROCESS

pytestmark = pytest.mark.anyio

QUICK = Limits(probe_after=0.1, probe_timeout=0.5, close_timeout=0.2, cancel_timeout=0.3)


async def test_exit_during_the_handshake(make):
    with pytest.raises(ConnectionLostError, match="last words") as lost:
        await start_process(make(start="exit(3)"))
    assert lost.value.exit_code == 3


async def test_a_handshake_that_never_ends(make):
    agent = make(Limits(start_timeout=0.5, close_timeout=0.1), start="hang()")
    with pytest.raises(ConnectionLostError, match="start_timeout"):
        await start_process(agent)
    assert not alive(pid_of(agent))


@pytest.mark.parametrize("before", ["pass", "write(peer.chunk(session, 'torn')[:60])"])
async def test_exit_mid_turn_or_mid_frame(agent, dialect, spy, before):
    async with agent.session(spy) as session:
        with pytest.raises(ConnectionLostError) as lost:
            await session.run(f"!text('so far'); {before}; exit(3)")
        assert (lost.value.exit_code, lost.value.stderr) == (3, "last words")
        with pytest.raises(ConnectionLostError):
            await session.run("again")
        if dialect in ONE_PROCESS:
            with pytest.raises(ConnectionLostError):
                await agent.open_session()
    assert [update.text for update in spy.updates(updates.AgentMessageChunk)] == ["so far"]
    assert [update.outcome for update in spy.updates(updates.TurnComplete)] == ["failed"]


@one_process
@pytest.mark.parametrize("kind", ["permission", "question"])
async def test_every_waiter_hears_of_an_exit(agent, spy, kind):
    holder, codes = Holder(), []

    async def wait(session, prompt):
        with pytest.raises(ConnectionLostError) as lost:
            await session.run(prompt)
        codes.append(lost.value.exit_code)

    asking, other = await agent.open_session(holder, spy), await agent.open_session()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(wait, asking, f"!ask({kind!r})")
        await holder.asked.wait()
        tasks.start_soon(wait, asking, "queued behind it")
        tasks.start_soon(wait, other, "!exit(4)")
    await holder.cancelled.wait()
    await spy.until(lambda: spy.settlements)
    assert codes == [4, 4, 4]
    assert [settlement.response for settlement in spy.settlements] == [None]


@pytest.mark.parametrize("dialect", ["claude"])
@pytest.mark.parametrize("kind", ["permission", "question"])
async def test_killing_one_session_s_own_process_leaves_the_others_working(agent, spy, kind):
    holder, codes = Holder(), []

    async def wait(prompt):
        with pytest.raises(ConnectionLostError) as lost:
            await doomed.run(prompt)
        codes.append(abs(lost.value.exit_code))

    async with agent.session() as busy, busy.turn("!cue(); text('went on')") as turn:
        doomed = await agent.open_session(holder, spy)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(wait, f"!ask({kind!r})")
            await holder.asked.wait()
            tasks.start_soon(wait, "queued behind it")
            os.kill(pid_of(agent), 9)
        await holder.cancelled.wait()
        await busy.call("cue")
        assert (await anext(turn)).text == "went on"
    await spy.until(lambda: spy.settlements)
    assert (codes, [settlement.response for settlement in spy.settlements]) == ([9, 9], [None])
    async with agent.session() as later:
        assert (await later.run("hello")).text == "hello"


async def test_a_turn_that_ended_before_the_exit_survives_a_blocked_loop(agent, monkeypatch):
    monkeypatch.setattr("handrail._transport.link.BATCH", 10)  # so that the reader needs many rounds
    seen = []

    async def blocks(event):
        seen.append(event)
        if len(seen) in range(5, 100, 20):
            time.sleep(LAST_WORDS_SECONDS)

    async with agent.session(blocks) as session:
        result = await session.run("!flood(150); end(); exit(0)")
    assert (result.outcome, len(result.text.split())) == ("completed", 150)


async def test_an_exit_is_heard_past_a_stuck_event_handler(make):
    async def stuck(event):
        await anyio.sleep_forever()

    async with make(QUICK) as agent, agent.session(stuck) as session:
        with pytest.raises(ConnectionLostError):
            await session.run("!flood(100); exit(3)")


@pytest.mark.parametrize("new_session", [False, True])
async def test_exit_while_a_grandchild_holds_the_pipes(make, spy, new_session):
    async with make() as agent, agent.session(spy) as session:
        with pytest.raises(ConnectionLostError) as lost:
            await session.run(f"!text(str(grandchild({new_session}))); exit(3)")
    assert lost.value.exit_code == 3
    await gone(int(spy.updates(updates.AgentMessageChunk)[0].text))


async def test_a_clean_close_leaves_no_grandchild(make):
    async with make() as agent, agent.session() as session:
        pid = int((await session.run("!text(str(grandchild(True)))")).text)
        assert alive(pid)
    await gone(pid)


async def test_a_close_without_a_file_descriptor_to_spare_still_ends_the_agent(make):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        async with make(QUICK, eof="hang()") as agent, agent.session() as session:
            grandchild = int((await session.run("!text(str(grandchild()))")).text)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    await gone(pid_of(agent))
    await gone(grandchild)


async def test_closing_its_output_is_not_taken_for_an_exit(make):
    async with make(QUICK, eof="hang()") as agent, agent.session() as session:
        with pytest.raises(ConnectionLostError, match="closed the connection") as lost:
            await session.run("!close_output()")
        assert lost.value.exit_code is None
        await gone(pid_of(agent))


async def test_a_frozen_agent_is_probed_and_ended(make):
    async with make(QUICK) as agent, agent.session() as session:
        with pytest.raises(ConnectionLostError, match="frozen"):
            await session.run("!freeze()")
    assert not alive(pid_of(agent))


async def test_a_silent_agent_that_answers_probes_is_left_alone(make):
    async with make(Limits(probe_after=0.02)) as agent, agent.session() as session:
        assert (
            await session.run("!time.sleep(0.5); text('thought it through')")
        ).text == "thought it through"


def test_the_default_limits_meet_the_guarantees():
    from handrail._transport.process import TERMINATE_SECONDS

    limits = Limits()
    assert limits.probe_after + limits.probe_timeout < 60
    assert 2 * limits.close_timeout + TERMINATE_SECONDS < 5
    assert limits.max_frame_bytes == 256 << 20


async def test_closing_a_frozen_agent_releases_its_turn(make, spy):
    results = []

    async def run(session):
        results.append(await session.run("!text('last'); freeze()"))

    async with anyio.create_task_group() as tasks, make(Limits(close_timeout=0.1)) as agent:
        tasks.start_soon(run, await agent.open_session(spy))
        await spy.until(lambda: spy.updates(updates.AgentMessageChunk))
    assert [(result.outcome, result.text) for result in results] == [("cancelled", "last")]
    assert not alive(pid_of(agent))


async def test_an_agent_that_ignores_a_cancel_loses_the_session_only(make):
    async with make(Limits(cancel_timeout=0.8)) as agent, agent.session() as session:
        with pytest.raises(TurnTimeoutError):
            await session.run("!cue()", timeout=0.1)
        with pytest.raises(ProtocolError, match="cancel_timeout"):
            await session.run("next")
        async with agent.session() as other:
            assert (await other.run("fine")).text == "fine"


async def test_ignoring_eof_and_sigterm(make):
    async with make(QUICK, start="on_sigterm(None)", eof="hang()") as agent, agent.session() as session:
        grandchild = int((await session.run("!text(str(grandchild()))")).text)
    assert child_of(agent).exit_code == -9
    await gone(grandchild)


async def test_it_gets_time_to_clean_up(make, tmp_path):
    saved = tmp_path / "saved"
    eof = f"time.sleep(0.5); open({str(saved)!r}, 'w')"
    async with aclosing(await start_process(make(start="on_sigterm(None)", eof=eof))):
        assert not saved.exists()
    assert saved.exists()


async def test_a_flood_on_stderr(agent):
    async with agent.session() as session:
        assert (await session.run(r"!stderr(b'\xff\x1b[2Jnoise' * 1_000_000); text('done')")).text == "done"
        with pytest.raises(ConnectionLostError) as lost:
            await session.run("!exit(1)")
    assert lost.value.stderr.endswith("\ufffd\\x1b[2Jnoiselast words")
    assert len(lost.value.stderr) < 30_000


async def test_a_closed_agent_says_so_and_can_start_again(make):
    agent = make()
    with pytest.raises(StateError, match="not started"):
        await agent.open_session()
    async with agent:
        session = await agent.open_session()
    with pytest.raises(StateError, match="closed"):
        await session.run("hello")
    async with agent, agent.session() as session:
        assert (await session.run("hello")).text == "hello"
