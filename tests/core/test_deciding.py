"""A request's way down the handlers, where one of them fails or the request ends early."""

import anyio
import pytest

from handrail import (
    Blob,
    Callbacks,
    ExternalTool,
    Handler,
    HandlerError,
    Limits,
    PermissionRequest,
    Tool,
    ToolResponse,
    UserInput,
    current_session,
    tool,
    updates,
)
from handrail.copilot import hooks
from handrail.policy import Policy
from handrail.testing import Call, FakeAgent
from tests.core.test_session import LS
from tests.faults.support import Approver

pytestmark = pytest.mark.anyio


def hang(turn):
    return anyio.sleep_forever()


class FailsOnSettled(Handler):
    async def on_settled(self, settlement):
        raise KeyError("bug")


async def test_a_failing_on_settled_stops_the_turn_and_the_others_still_hear(spy):
    async with FakeAgent([LS, hang]) as agent, agent.session(FailsOnSettled(), Approver(), spy) as session:
        with pytest.raises(HandlerError, match="FailsOnSettled failed on Settlement") as failure:
            await session.run("Go")
    assert failure.value.result.outcome == "cancelled"
    assert [settlement.response.approved for settlement in spy.settlements] == [True]


async def test_a_failing_on_settled_is_only_logged_if_the_session_says_so(caplog):
    async with FakeAgent([LS, "Done."]) as agent, agent.session(FailsOnSettled(), on_error="log") as session:
        assert (await session.run("Go")).text == "Done."
    assert "FailsOnSettled failed on Settlement: KeyError('bug')" in caplog.text


async def test_an_on_settled_that_never_returns_is_cut_off_and_named(spy, caplog):
    class Stuck(Handler):
        async def on_settled(self, settlement):
            await anyio.sleep_forever()

    async with FakeAgent([LS, "Done."], limits=Limits(settle_timeout=0.01)) as agent:
        async with agent.session(Stuck(), spy) as session:
            assert (await session.run("Go")).text == "Done."
    assert "Stuck.on_settled passed Limits.settle_timeout" in caplog.messages
    assert len(spy.settlements) == 1


@pytest.mark.parametrize(
    "step", [LS, lambda turn: turn.ask(UserInput, question="Which?")], ids=["permission", "question"]
)
async def test_later_handlers_are_not_asked_once_an_earlier_one_has_cancelled_the_turn(step):
    asked = []

    async def cancel(event):
        if isinstance(event, PermissionRequest | UserInput):
            await current_session().cancel()

    async def later(event):
        if isinstance(event, PermissionRequest | UserInput):
            asked.append(event)

    async with FakeAgent(step) as agent, agent.session(cancel, later) as session:
        assert (await session.run("Go")).outcome == "cancelled"
    assert (asked, agent.responses) == ([], [None])


async def test_a_hook_goes_on_to_the_next_handler_with_what_the_first_replaced():
    first, second = Callbacks(), Callbacks()

    @first.on(hooks.AfterTool)
    async def redact(hook):
        return hooks.Replace(hook.result.replace("hunter2", "***"))

    @second.on(hooks.AfterTool)
    async def shout(hook):
        return hooks.Replace(hook.result.upper())

    agent = FakeAgent(lambda turn: turn.ask(hooks.AfterTool, tool_name="cat", result="key hunter2"))
    async with agent, agent.session(first, second) as session:
        await session.run("Go")
    assert agent.responses == [hooks.Replace("KEY ***")]


@pytest.mark.parametrize("verdict", [True, False])
async def test_a_veto_that_is_not_a_reason_refuses_and_is_an_error(verdict):
    class Vague(Approver):
        async def veto(self, request):
            return verdict

    async with FakeAgent(LS) as agent, agent.session(Vague()) as session:
        with pytest.raises(HandlerError, match=f"veto returns a reason or None, not {verdict}"):
            await session.run("Go")
    assert not agent.responses[0].approved


@pytest.mark.parametrize("style", ["method", "callback"])
async def test_on_external_tool_is_not_asked_about_a_tool_that_has_a_function(style):
    @tool
    async def served() -> str:
        """Has a function."""
        return "from the function"

    class CatchAll(Handler):
        async def on_external_tool(self, event):
            return ToolResponse(text="from the handler")

    app = Callbacks()
    app.on(ExternalTool)(CatchAll().on_external_tool)
    tools = [served, Tool(name="declared", description="Has none.")]
    async with FakeAgent([Call("served"), Call("declared")]) as agent:
        async with agent.session(CatchAll() if style == "method" else app, tools=tools) as session:
            await session.run("Go")
    assert [response.text for response in agent.responses] == ["from the function", "from the handler"]


async def test_an_empty_image_from_a_handler_fails_the_call_and_is_an_error():
    async def draw(event):
        if isinstance(event, ExternalTool):
            return ToolResponse(images=[Blob(data=b"", mime_type="image/png", name="plot.png")])

    async with FakeAgent(Call("draw")) as agent:
        async with agent.session(draw, tools=[Tool(name="draw", description="Draws.")]) as session:
            with pytest.raises(HandlerError, match=r"plot\.png.* is empty"):
                await session.run("Go")
    assert (agent.responses[0].failed, list(agent.responses[0].images)) == (True, [])


async def test_a_tool_whose_answer_is_malformed_is_named_in_the_error():
    @tool
    async def count() -> ToolResponse:
        """Counts."""
        return ToolResponse(text="3", failed="no")

    async with FakeAgent(Call("count")) as agent, agent.session(tools=[count]) as session:
        with pytest.raises(HandlerError, match=r"The tool count failed on ExternalTool.*malformed"):
            await session.run("Go")
    assert agent.responses[0].failed is True


class BrokenPolicy(Policy):
    def decide(self, action):
        raise KeyError("bug")


async def ran_unasked(turn):
    await turn.emit(updates.ToolCall, tool_call_id="c", name="bash", action=LS)
    await turn.emit(updates.ToolResult, tool_call_id="c", name="bash", raw_output="")


async def test_a_failure_to_judge_an_unasked_call_stops_the_turn():
    async with FakeAgent([ran_unasked, hang]) as agent, agent.session(BrokenPolicy()) as session:
        with pytest.raises(HandlerError, match="BrokenPolicy failed") as failure:
            await session.run("Go")
    assert failure.value.result.outcome == "cancelled"


async def test_a_failure_to_judge_an_unasked_call_is_only_logged_if_the_session_says_so(caplog):
    async with FakeAgent([ran_unasked, "Done."]) as agent:
        async with agent.session(BrokenPolicy(), on_error="log") as session:
            assert (await session.run("Go")).text == "Done."
    assert "BrokenPolicy failed" in caplog.text


async def test_the_result_of_a_call_that_was_never_announced_is_not_judged():
    def stray(turn):
        return turn.emit(updates.ToolResult, tool_call_id="c", name="bash", raw_output="")

    async with FakeAgent([stray, "Done."]) as agent, agent.session(Policy()) as session:
        result = await session.run("Go")
    assert (result.text, result.steps) == ("Done.", ())
