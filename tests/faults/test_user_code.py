"""The user's handlers and callers misbehave."""

import asyncio
import contextvars
import gc
import warnings

import anyio
import pytest

from handrail import (
    Callbacks,
    Handler,
    HandlerError,
    Limits,
    PermissionRequest,
    PermissionResponse,
    SessionEvent,
    StateError,
    TurnTimeoutError,
    UserInputResponse,
    current_session,
    updates,
)
from tests.faults.support import Approver, Holder, approved, child_of, refused

pytestmark = pytest.mark.anyio

only_copilot = pytest.mark.parametrize("dialect", ["copilot"])
ANSWERS = "!text(repr(peer.answers))"


def answering(answer):
    async def handler(event):
        if isinstance(event, PermissionRequest):
            if isinstance(answer, BaseException):
                raise answer
            return answer

    return handler


@pytest.mark.parametrize(
    "answer", [KeyError("bug"), True, UserInputResponse(answer="yes"), PermissionResponse(approved="no")]
)
async def test_a_bad_answer_is_a_refusal_and_then_an_error(agent, answer):
    async with agent.session(answering(answer), Approver()) as session:
        with pytest.raises(HandlerError) as failure:
            await session.run("!ask(); hang()")
        assert isinstance(failure.value.__cause__, KeyError if isinstance(answer, KeyError) else TypeError)
        sent = (await session.run(ANSWERS)).text
    assert refused(sent)
    assert not approved(sent)


async def test_on_error_log_refuses_and_goes_on(agent, caplog):
    async with agent.session(answering(KeyError("bug")), on_error="log") as session:
        assert refused((await session.run("!ask()")).text)
    assert "KeyError" in caplog.text


@only_copilot
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_stray_cancellation_or_an_exit_in_a_handler(agent):
    for raised, expected in [(asyncio.CancelledError(), HandlerError), (SystemExit(2), SystemExit)]:
        async with agent.session(answering(raised)) as session:
            with pytest.raises(expected):
                await session.run("!ask(); hang()")
            assert not approved((await session.run(ANSWERS)).text)


async def test_a_failing_event_handler_cancels_the_turn(agent, spy):
    app = Callbacks()

    @app.on(updates.AgentMessageChunk)
    async def fail(chunk):
        assert chunk.text != "boom"

    async with agent.session(app, spy) as session:
        with pytest.raises(HandlerError, match="AssertionError"):
            await session.run("!text('boom'); hang()")
        assert (await session.run("fine")).text == "fine"
    assert [update.outcome for update in spy.updates(updates.TurnComplete)] == ["cancelled", "completed"]


@only_copilot
async def test_malformed_handlers_are_named_before_any_turn(agent):
    with pytest.raises(TypeError, match="on_user_input must be defined with `async def`"):
        type("Plain", (Handler,), {"on_user_input": _named("on_user_input", lambda self, event: None)})

    async def on_user_input(self):
        pass

    with pytest.raises(TypeError, match="on_user_input must take the event"):
        type("Short", (Handler,), {"on_user_input": on_user_input})
    with pytest.warns(UserWarning, match="on_permission is never called. Did you mean on_permission_request"):
        type("Misspelt", (Handler,), {"on_permission": on_user_input})
    with pytest.raises(TypeError, match="async def"):
        await agent.open_session(lambda event: None)


def _named(name, function):
    function.__qualname__ = name
    return function


async def test_a_handler_that_never_returns_blocks_nothing(agent, spy):
    class First(Holder):
        async def on_permission_request(self, event):
            return None if self.asked.is_set() else await super().on_permission_request(event)

    holder = First()
    async with agent.session(holder, Approver(), spy) as session, agent.session() as other:
        async with session.turn("!request(); cue(); ask(); hang()") as turn:
            await holder.asked.wait()
            await session.call("cue")
            await spy.until(lambda: spy.updates(updates.AgentMessageChunk))
            assert (await other.run("elsewhere")).text == "elsewhere"
            await session.cancel()
        assert holder.cancelled.is_set()
    assert turn.result.outcome == "cancelled"
    assert approved(turn.result.text)


@pytest.mark.parametrize("kind", [SessionEvent, PermissionRequest])
async def test_close_is_bounded_when_a_handler_ignores_cancellation(make, kind):
    entered, release = anyio.Event(), anyio.Event()

    async def deaf(event):
        if isinstance(event, kind):
            entered.set()
            with anyio.CancelScope(shield=True):
                await release.wait()

    async with make(Limits(close_timeout=0.2)) as agent:
        session = await agent.open_session(deaf)
        async with session.turn("!text('a'); ask()") as turn:
            await entered.wait()
            await session.aclose()
    assert turn.result.outcome == "cancelled"
    release.set()


@pytest.mark.parametrize("kind", [SessionEvent, PermissionRequest])
async def test_a_handler_cannot_run_a_turn_on_its_own_session(agent, kind):
    async def reenter(event):
        if isinstance(event, kind):
            await current_session().run("nested")

    async with agent.session(reenter) as session:
        with pytest.raises(HandlerError, match="own session") as failure:
            await session.run("!ask()")
    assert isinstance(failure.value.__cause__, StateError)


@pytest.mark.parametrize("method", ["cancel", "aclose"])
@pytest.mark.parametrize("kind", [updates.AgentMessageChunk, PermissionRequest])
async def test_cancel_and_close_only_signal_from_a_handler(agent, method, kind):
    app, returned = Callbacks(), []

    @app.on(kind)
    async def stop(event):
        await getattr(current_session(), method)()
        returned.append(True)

    async with agent.session(app) as session:
        assert (await session.run("!text('a'); request(); hang()")).outcome == "cancelled"
    assert returned == [True]


async def test_a_cancelled_caller_or_a_break_stops_the_turn(agent, spy):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        async with agent.session(spy) as session:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(session.run, "!text('a'); hang()")
                await spy.until(lambda: spy.updates(updates.AgentMessageChunk))
                tasks.cancel_scope.cancel()
            async with session.turn("!flood(10**9)") as turn:
                async for _ in turn:
                    break
            with anyio.move_on_after(0.001):  # while a long frame is being written
                await session.run("!hang() #" + "x" * 3_000_000)
            assert (await session.run("clean")).text == "clean"
        del turn
        gc.collect()
    outcomes = [update.outcome for update in spy.updates(updates.TurnComplete)]
    assert (set(outcomes[:-1]), outcomes[-1]) == ({"cancelled"}, "completed")


async def test_the_users_own_exception_leaves_bare(make):
    with pytest.raises(KeyError):
        async with make() as agent, agent.session() as session, session.turn("!hang()"):
            raise KeyError


async def test_cancelling_the_running_prompt_lets_the_next_one_run(agent, spy):
    results = {}

    async def run(name, prompt):
        results[name] = await session.run(prompt)

    async with agent.session(spy) as session, anyio.create_task_group() as tasks:
        tasks.start_soon(run, "first", "!text('a'); hang()")
        await spy.until(lambda: spy.updates(updates.AgentMessageChunk))
        tasks.start_soon(run, "second", "b")
        await anyio.wait_all_tasks_blocked()
        await session.cancel()
    assert (results["first"].outcome, results["second"].text) == ("cancelled", "b")


async def test_timeouts(agent):
    class Slow(Handler):
        async def on_permission_request(self, event):
            await anyio.sleep(1.3)  # longer than the idle timeout, which must pause
            return PermissionResponse.approve()

    async with agent.session(Slow()) as session:
        with pytest.raises(TurnTimeoutError, match="idle_timeout") as silent:
            await session.run("!ask(); hang()", idle_timeout=1)
        assert approved(silent.value.result.text)
        with pytest.raises(TurnTimeoutError, match="its timeout"):
            await session.run("!while not cancelled.wait(0.01): text('.')", timeout=0.2, idle_timeout=60)
        assert (await session.run("clean")).text == "clean"


async def test_opened_in_one_task_and_closed_in_another(make):
    agent, opened = make(), []

    async def start():
        with anyio.CancelScope():
            await agent.start()
            opened.append(await agent.open_session())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(start)
    assert (await opened[0].run("here")).text == "here"
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.aclose)
    assert child_of(agent).exit_code is not None


async def test_a_live_session_is_not_resumed_twice(agent, spy):
    async with agent.session(spy) as session:
        for _ in range(3):
            with pytest.raises(StateError, match="is open on this agent"):
                await agent.open_session(spy, resume=session.id)
        await session.run("once")
    assert len(spy.updates(updates.AgentMessageChunk)) == 1


async def test_handlers_keep_the_context_in_which_their_session_was_opened(agent):
    tenant, seen = contextvars.ContextVar("tenant", default="the agent's"), set()

    async def handler(event):
        seen.add((type(event), tenant.get(), current_session()))

    tenant.set("the opener's")
    async with agent.session(handler) as session:
        tenant.set("the caller's")
        await session.run("!ask()")
    assert seen == {(kind, "the opener's", session) for kind in (SessionEvent, PermissionRequest)}
