import anyio
import msgspec
import pytest

import handrail
from handrail import (
    AgentEvent,
    AutoModeSwitch,
    AutoModeSwitchResponse,
    Callbacks,
    Elicitation,
    ElicitationRequest,
    ElicitationResponse,
    ExitPlanMode,
    ExitPlanModeData,
    ExitPlanModeResponse,
    PermissionResponse,
    UserInput,
    UserInputResponse,
    actions,
    tool,
    updates,
)
from handrail.testing import Call, FakeAgent

pytestmark = pytest.mark.anyio

LS = actions.Shell(command="ls")


async def approve(event):
    return PermissionResponse.approve() if isinstance(event, handrail.PermissionRequest) else None


async def test_a_list_of_steps_is_one_turn(spy):
    @tool
    async def double(n: int) -> int:
        return 2 * n

    agent = FakeAgent(["Looking. ", LS, Call("double", n=4), AgentEvent(type="odd"), "Done."], "Again.")
    async with agent, agent.session(spy, approve, tools=[double]) as session:
        first, second = await session.run("one"), await session.run("two")

    assert (first.text, second.text) == ("Done.", "Again.")
    assert [call.name for call in first.tool_calls] == ["double"]
    assert agent.prompts == ["one", "two"]
    assert agent.responses == [PermissionResponse.approve(), handrail.ToolResponse(text="8")]
    assert [settlement.by for settlement in agent.settlements] == [approve, double]
    assert [event.event.type.removeprefix("handrail.") for event in spy.events][:7] == [
        "agent_message_chunk",
        "approval_request",
        "tool_call",
        "tool_result",
        "odd",
        "agent_message_chunk",
        "turn_complete",
    ]


@pytest.mark.parametrize(
    ("kind", "fields", "response"),
    [
        (UserInput, {"question": "Which?"}, UserInputResponse(answer="a")),
        (ElicitationRequest, {"request": Elicitation(message="Name?")}, ElicitationResponse.accept({"a": 1})),
        (ExitPlanMode, {"data": ExitPlanModeData(summary="Plan")}, ExitPlanModeResponse.approve()),
        (AutoModeSwitch, {"agent_id": "sub"}, AutoModeSwitchResponse.YES),
    ],
)
async def test_any_request_is_asked_with_its_ids_filled_in(kind, fields, response):
    app, got = Callbacks(), []

    @app.on(kind)
    async def answer(event):
        assert event == kind(session_id=handrail.current_session().id, request_id=event.request_id, **fields)
        return response

    async def script(turn):
        got.append(await turn.ask(kind, **fields))

    await handrail.run("go", app, agent=FakeAgent(script))
    assert got == [response]


async def test_emit_returns_once_the_handlers_have_seen_the_event(spy):
    async def script(turn):
        await turn.emit(updates.BudgetWarning, current_usd=9, limit_usd=10, period="day")
        assert spy.updates()[-1].current_usd == 9
        await turn.emit("session.title_changed", agent_id="sub", title="Hello")

    await handrail.run("go", spy, agent=FakeAgent(script))
    assert (spy.events[1].agent_id, spy.events[1].event.data) == ("sub", {"title": "Hello"})
    assert msgspec.json.decode(spy.events[1].event.raw)["type"] == "session.title_changed"


async def test_the_loops_own_permission_request_is_among_the_settlements():
    @tool(needs_approval=True)
    async def deploy() -> None:
        pytest.fail("nobody approved this")

    agent = FakeAgent(Call("deploy"))
    await handrail.run("go", agent=agent, tools=[deploy])
    permission, call = agent.responses
    assert not permission.approved
    assert call.failed


async def test_a_turn_complete_ends_the_turn_as_it_says():
    usage = updates.TurnUsageTotals(input_tokens=7)

    def end(turn):
        return turn.emit(updates.TurnComplete, outcome="completed", stop_reason="max_tokens", usage=usage)

    result = await handrail.run("go", agent=FakeAgent(["Half", end, "never"]))
    assert (result.text, result.stop_reason, result.usage) == ("Half", "max_tokens", usage)


async def test_a_failed_turn_raises_and_the_session_goes_on():
    agent = FakeAgent(["So far", lambda turn: turn.fail("Out of quota"), LS], "Fine.")
    async with agent, agent.session() as session:
        with pytest.raises(handrail.TurnFailedError, match="Out of quota") as caught:
            await session.run("one")
        assert caught.value.result.text == "So far"
        assert (await session.run("two")).text == "Fine."
        with pytest.raises(handrail.TurnFailedError, match="script has run out"):
            await session.run("three")
    assert agent.settlements == []


async def test_a_crash_reaches_every_session():
    async with FakeAgent(lambda turn: turn.crash()) as agent:
        first, second = await agent.open_session(), await agent.open_session()
        for session in (first, second):
            with pytest.raises(handrail.ConnectionLostError):
                await session.run("go")


async def test_what_a_script_raises_comes_out_of_run_bare():
    async def script(turn):
        assert (await turn.ask(LS)).approved, "denied"

    with pytest.raises(AssertionError, match="denied"):
        await handrail.run("go", agent=FakeAgent(script))


async def test_cancelling_ask_withdraws_the_request(spy):
    app, asked, cancelled = Callbacks(), anyio.Event(), []

    @app.on(actions.Shell)
    async def wait(event):
        asked.set()
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.append(event.data)

    async def script(turn):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(turn.ask, LS)
            await asked.wait()
            tasks.cancel_scope.cancel()
        await spy.until(lambda: spy.settlements)

    agent = FakeAgent([script, "On."])
    assert (await handrail.run("go", app, spy, agent=agent)).text == "On."
    assert (cancelled, agent.responses) == ([LS], [None])


async def test_a_denial_that_stops_cancels_the_script():
    async def stop(event):
        return PermissionResponse.deny("No.", stop=True)

    stop.handles = [handrail.PermissionRequest]
    agent = FakeAgent([LS, LS, "never"])
    result = await handrail.run("go", stop, agent=agent)
    assert (result.text, result.stop_reason, len(agent.responses)) == ("", "denied", 1)


async def test_a_silent_script_times_out():
    agent = FakeAgent(["Hm", lambda turn: anyio.sleep_forever()])
    with pytest.raises(handrail.TurnTimeoutError) as caught:
        await handrail.run("go", agent=agent, idle_timeout=0.05)
    assert caught.value.result.text == "Hm"


async def test_sessions_resume_and_their_calls_are_noted(tmp_path):
    async with FakeAgent(default=lambda turn: turn.say(turn.prompt.upper())) as agent:
        async with agent.session(cwd=tmp_path) as first:
            await first.set_mode("plan")
            for raw in (first.call, agent.call):
                with pytest.raises(handrail.UnsupportedError):
                    await raw("ping")
        async with agent.session(resume=first.id) as again:
            assert (again.cwd, (await again.run("echo")).text) == (tmp_path, "ECHO")
        with pytest.raises(handrail.SessionNotFoundError):
            await agent.open_session(resume="unknown")
    assert agent.calls == [("set_mode", "plan")]


@pytest.mark.parametrize("step", [42, UserInput, [["nested"]], updates.Plan(session_id="", entries=())])
def test_a_bad_step_is_refused_at_once(step):
    with pytest.raises(TypeError, match="A step is"):
        FakeAgent(step)
