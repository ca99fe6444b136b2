"""Starting, steering and waiting for turns, and what may happen beside them."""

from functools import partial

import anyio
import pytest

from handrail import (
    Budget,
    BudgetExceededError,
    HandlerError,
    Limits,
    ProtocolError,
    SessionEvent,
    StateError,
    TurnTimeoutError,
    UnsupportedError,
    actions,
    updates,
)
from handrail._core.seam import Driver
from handrail.testing import FakeAgent
from tests.core.test_session import LS, PuppetAgent, settle

pytestmark = pytest.mark.anyio


def fails_on(kind):
    """A handler that raises at the first update of this kind."""
    faults = [KeyError("bug")]

    async def handler(event):
        if isinstance(event, SessionEvent) and isinstance(event.update, kind) and faults:
            raise faults.pop()

    return handler


async def test_a_mistaken_prompt_or_steer_is_refused_before_anything_is_sent(tmp_path):
    async with FakeAgent() as agent, agent.session(cwd=tmp_path) as session:
        with pytest.raises(TypeError, match="The prompt is a str, not list"):
            await session.run(["Hi"])
        with pytest.raises(TypeError, match="The text is a str, not bytes"):
            await session.steer(b"More")
        for single in ("a.png", b"\x89PNG"):
            with pytest.raises(TypeError, match="attachments is a list"):
                await session.run("Look", single)
        with pytest.raises(FileNotFoundError, match="No such attachment") as failure:
            await session.run("Look", ["a.png"])
    assert (failure.value.filename, agent.prompts, agent.calls) == (str(tmp_path / "a.png"), [], [])


async def test_a_turn_has_no_result_until_it_has_ended(agent):
    async with agent.session() as session, session.turn("one") as turn:
        with pytest.raises(StateError, match="no result yet"):
            _ = turn.result
        agent.driver.end()
    assert turn.result.outcome == "completed"


async def test_a_cancel_between_turns_touches_neither_the_agent_nor_the_next_turn(agent):
    async with agent.session() as session:
        await session.cancel()
        async with session.turn("one") as turn:
            agent.driver.end()
    assert (agent.driver.heard, turn.result.outcome) == (["one"], "completed")


async def test_prompts_that_wait_go_out_in_order_and_one_that_leaves_holds_up_none(agent):
    leaving = anyio.CancelScope()

    async def impatient():
        with leaving:
            await session.run("never")

    async with agent.session() as session, anyio.create_task_group() as tasks:
        one, two, three = (partial(session.run, text) for text in ("one", "two", "three"))
        for call in (one, impatient, two, three):
            tasks.start_soon(call)
            await settle()
        leaving.cancel()
        for heard in (["one"], ["one", "two"], ["one", "two", "three"]):
            await settle()
            assert agent.driver.heard == heard
            agent.driver.end()


async def test_by_default_a_cancel_is_repeated_until_the_agent_ends_the_turn(agent):
    def cancel():
        driver.heard.append("cancel")
        if driver.heard.count("cancel") == 2:
            driver.end("cancelled")

    async with agent.session() as session, session.turn("one") as turn:
        driver = agent.driver
        driver.cancel, driver.stop_work = cancel, partial(Driver.stop_work, driver)
        driver.host.began()
    assert (driver.heard, turn.result.outcome) == (["one", "cancel", "cancel"], "cancelled")


async def test_a_stop_after_the_end_spares_a_turn_that_the_agent_has_begun_since(agent):
    async with agent.session(fails_on(updates.TurnComplete)) as session:
        with pytest.raises(HandlerError):
            async with session.turn("one"):
                agent.driver.answer.set()
                agent.driver.end()
                agent.driver.host.began()
        await settle()
        agent.driver.end()
        assert ((await session.wait()).outcome, agent.driver.heard) == ("completed", ["one"])


async def test_an_agent_that_cannot_be_steered_says_so_and_its_turn_goes_on(agent):
    async with agent.session() as session, session.turn("one") as turn:
        agent.driver.steer = partial(Driver.steer, agent.driver)
        agent.driver.host.began()
        with pytest.raises(UnsupportedError, match="cannot add to a running turn"):
            await session.steer("more")
        agent.driver.end()
    assert turn.result.outcome == "completed"


@pytest.mark.parametrize("anyio_backend", ["asyncio"])  # which runs tasks in the order of their starts
async def test_a_steer_that_the_end_overtakes_is_not_sent(agent):
    async def end():
        agent.driver.end()

    async with agent.session() as session, session.turn("one"), anyio.create_task_group() as tasks:
        agent.driver.host.began()
        tasks.start_soon(end)
        with pytest.raises(StateError, match="The turn has ended"):
            await session.steer("more")
    assert agent.driver.heard == ["one"]


async def test_a_caller_whose_steer_is_never_answered_gets_the_sessions_error():
    async def steer(text):
        agent.driver.end()
        await anyio.sleep_forever()

    async with PuppetAgent(Limits(cancel_timeout=0.01)) as agent, agent.session() as session:
        async with session.turn("one"):
            agent.driver.steer = steer
            agent.driver.host.began()
            with pytest.raises(ProtocolError, match="answer all that was sent"):
                await session.steer("more")


async def test_no_follow_up_is_sent_for_a_turn_that_ended_in_an_error(agent):
    async with agent.session() as session:
        with pytest.raises(ProtocolError, match="Garbled") as failure:
            async with session.turn("one") as turn:
                agent.driver.end("failed", error=ProtocolError("Garbled."), follow_up="go on")
                await anext(turn)
    assert (agent.driver.heard, failure.value.result.outcome) == (["one"], "failed")


async def test_a_report_without_usage_after_a_follow_up_is_passed_on_as_it_is(agent, spy):
    async with agent.session(spy) as session, session.turn("one") as turn:
        agent.driver.end(usage=updates.TurnUsageTotals(input_tokens=10), follow_up="go on")
        await settle()
        agent.driver.say(updates.ContextUsage, input_tokens=7)
        agent.driver.end()
    assert spy.updates(updates.ContextUsage) == [updates.ContextUsage(session_id="s", input_tokens=7)]
    assert turn.result.usage.input_tokens == 10


async def test_a_late_description_changes_only_a_call_that_was_announced(agent):
    async with agent.session() as session, session.turn("one") as turn:
        agent.driver.say(updates.ToolCall, tool_call_id="known", name="bash")
        agent.driver.host.describe_call("known", LS)
        agent.driver.host.describe_call("unknown", actions.Shell(command="make"))
        agent.driver.end()
    assert [(step.tool_call_id, step.action) for step in turn.result.steps] == [("known", LS)]


async def test_an_update_that_takes_a_call_to_learn_keeps_its_place(agent, spy):
    async def fetch():
        await agent.driver.answer.wait()
        return updates.AgentMessageChunk(session_id="s", text="b")

    async with agent.session(spy) as session, session.turn("one") as turn:
        agent.driver.say(updates.AgentMessageChunk, text="a")
        agent.driver.host.event_later(fetch)
        agent.driver.say(updates.AgentMessageChunk, text="c")
        agent.driver.end()
        await settle()
        assert [update.text for update in spy.updates()] == ["a"]
        agent.driver.answer.set()
    assert turn.result.text == "abc"


async def test_a_timeout_names_the_call_that_runs_and_not_a_later_one_that_has_ended(agent):
    async with agent.session() as session:
        driver = agent.driver
        driver.cancel = partial(driver.end, "cancelled")
        driver.answer.set()
        driver.host.began()
        driver.say(updates.ToolCall, tool_call_id="1", name="build")
        driver.say(updates.ToolCall, tool_call_id="2", name="view")
        driver.say(updates.ToolResult, tool_call_id="2", name="view", raw_output="")
        await settle()
        with pytest.raises(TurnTimeoutError, match="the running tool 'build'"):
            await session.wait(timeout=0.01)


async def test_a_budget_that_is_passed_between_turns_refuses_the_next(agent):
    async with agent.session(Budget(tokens=10)) as session:
        usage = updates.TurnUsageTotals(input_tokens=20, output_tokens=0)
        agent.driver.say(updates.ContextUsage, usage=usage)
        await settle()
        with pytest.raises(BudgetExceededError, match="20 tokens"):
            await session.run("one")
    assert agent.driver.heard == []


@pytest.mark.parametrize(("guest", "heard"), [(False, ["cancel", "work stopped"]), (True, [])])
async def test_a_wait_that_is_cancelled_stops_the_turn_unless_that_is_another_clients(agent, guest, heard):
    async with agent.session(resume="s", guest=guest) as session:
        agent.driver.answer.set()
        agent.driver.host.began()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(session.wait)
            await settle()
            tasks.cancel_scope.cancel()
        await settle()
        assert agent.driver.heard == heard
        agent.driver.end()


async def test_a_guests_timeout_says_what_it_waited_for_and_stops_nothing(agent):
    async with agent.session(resume="s", guest=True) as session:
        with pytest.raises(TurnTimeoutError, match="another client's prompt"):
            await session.wait(timeout=0.01)
        agent.driver.host.began()
        with pytest.raises(TurnTimeoutError, match=r"silent for 0\.01 s"):
            await session.wait(idle_timeout=0.01)
        await settle()
    assert agent.driver.heard == []


async def test_a_guests_failing_handler_is_raised_and_lets_the_turn_finish(agent):
    async with agent.session(fails_on(updates.AgentMessageChunk), resume="s", guest=True) as session:
        agent.driver.host.began()
        agent.driver.say(updates.AgentMessageChunk, text="Theirs.")
        await settle()
        agent.driver.end()
        with pytest.raises(HandlerError, match="KeyError") as failure:
            await session.wait()
    result = failure.value.result
    assert (result.outcome, result.text, agent.driver.heard) == ("completed", "Theirs.", [])


async def test_a_prompt_that_is_refused_behind_busy_handlers_leaves_no_turn_to_take_their_failure(agent):
    go_on = anyio.Event()

    async def busy(event):
        await go_on.wait()

    async with agent.session(busy, fails_on(updates.AgentThoughtChunk)) as session:
        agent.driver.say(updates.AgentMessageChunk, text="before")
        with pytest.raises(UnsupportedError):
            await session.run("unsendable")
        agent.driver.say(updates.AgentThoughtChunk, text="after")
        go_on.set()
        await settle()
        with pytest.raises(HandlerError):
            await session.run("unsendable")


@pytest.mark.parametrize("anyio_backend", ["asyncio"])  # which runs tasks in the order of their starts
async def test_a_turn_that_is_abandoned_as_its_last_answer_comes_ends_once(agent, caplog):
    async def stop_work():
        await settle()
        agent._core._abandon()

    async with agent.session(fails_on(updates.TurnComplete)) as session:
        agent.driver.stop_work = stop_work
        with pytest.raises(HandlerError):
            async with session.turn("one"):
                agent.driver.end()
        await settle()
    assert "An internal task failed" not in caplog.text
