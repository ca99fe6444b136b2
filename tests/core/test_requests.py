"""Requests that come at an awkward time, or whose answer cannot be delivered."""

import math
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from msgspec.structs import replace

from handrail import (
    ConnectionLostError,
    ExternalTool,
    Handler,
    HandlerError,
    PermissionRequest,
    PermissionResponse,
    SessionEvent,
    ToolResponse,
    tool,
    updates,
)
from handrail._core.seam import Callback
from handrail.events import ToolInvocation
from tests.core.test_session import LS, settle
from tests.faults.support import Approver, Holder

pytestmark = pytest.mark.anyio


def ask(driver, request):
    """Returns the list that gets what the agent is told."""
    told = []

    async def reply(response):
        told.append(response)
        return True

    driver.host.ask(request, reply, lambda: told.append("dismissed"))
    return told


def permission(request_id):
    return PermissionRequest(session_id="s", request_id=request_id, data=LS)


def call_of(name):
    invocation = ToolInvocation(tool_name=name, tool_call_id="c", arguments={})
    return ExternalTool(session_id="s", request_id=name, invocation=invocation)


async def test_a_request_that_is_repeated_while_it_is_open_is_answered_once(agent, spy):
    async with agent.session(Approver(), spy):
        first, second = ask(agent.driver, permission("r")), ask(agent.driver, permission("r"))
        await settle()
    assert (first, second, len(spy.settlements)) == ([PermissionResponse.approve()], [], 1)


async def test_a_denial_that_stops_between_turns_is_sent_and_spares_the_next_turn(agent):
    async def deny(event):
        return PermissionResponse.deny("No.", stop=True) if isinstance(event, PermissionRequest) else None

    async with agent.session(deny) as session:
        agent.driver.ask()
        await settle()
        async with session.turn("one") as turn:
            agent.driver.end()
    assert (agent.driver.heard, turn.result.outcome) == (["refused", "one"], "completed")


async def test_a_veto_holds_for_a_tool_that_is_called_between_turns(agent):
    ran = []

    class Guard(Handler):
        async def veto(self, request):
            return "Not now."

        @tool
        async def deploy(self) -> None:
            """Deploys."""
            ran.append(True)

    async with agent.session(Guard()):
        told = ask(agent.driver, call_of("deploy"))
        await settle()
    assert (told, ran) == ([ToolResponse.failure("Not now.")], [])


async def test_a_request_after_the_end_is_withdrawn_if_that_turn_is_then_stopped(agent):
    async def fail_at_the_end(event):
        if isinstance(event, SessionEvent) and isinstance(event.update, updates.TurnComplete):
            raise KeyError

    async with agent.session(fail_at_the_end, Approver()) as session:
        with pytest.raises(HandlerError):
            async with session.turn("one"):
                agent.driver.answer.set()
                agent.driver.end()
                agent.driver.ask()
        await settle()
    assert agent.driver.heard == ["one", "dismissed", "work stopped"]


async def test_an_answer_that_meets_a_lost_connection_counts_as_withdrawn(agent, spy, caplog):
    async with agent.session(Approver(), spy) as session, session.turn("one"):
        agent.driver.host.began()
        agent.driver.ask(fault=ConnectionLostError("The agent exited."))
        await spy.until(lambda: spy.settlements)
        agent.driver.end()
    assert (spy.settlements[0].response, agent.driver.heard, caplog.messages) == (None, ["one"], [])


async def test_an_answer_that_cannot_be_sent_between_turns_is_logged_and_spares_the_next(agent, spy, caplog):
    async with agent.session(Approver(), spy) as session:
        agent.driver.ask(fault=OSError("Too long"))
        await spy.until(lambda: spy.settlements)
        async with session.turn("one") as turn:
            agent.driver.end()
    assert (spy.settlements[0].response, turn.result.outcome) == (None, "completed")
    assert caplog.messages == ["The agent did not take the answer to a request: Too long"]


async def test_a_dismissal_that_raises_keeps_no_other_request_open(agent, spy, caplog):
    holder = Holder()
    async with agent.session(holder, spy) as session, session.turn("one") as turn:
        agent.driver.host.ask(permission("first"), None, lambda: 1 / 0)
        told = ask(agent.driver, permission("second"))
        await holder.asked.wait()
        agent.driver.end()
    assert (told, [settlement.response for settlement in spy.settlements]) == (["dismissed"], [None, None])
    assert (turn.result.outcome, "ZeroDivisionError" in caplog.text) == ("completed", True)


async def test_a_callback_that_raises_is_dismissed_and_the_next_turn_raises(agent):
    async def renew(argument):
        raise KeyError(argument)

    async with agent.session() as session:
        request = Callback(session_id="s", request_id="r", function=renew, argument="token", in_turn=False)
        told = ask(agent.driver, request)
        await settle()
        assert told == ["dismissed"]
        with pytest.raises(HandlerError, match=r"renew failed on Callback: KeyError\('token'\)"):
            await session.run("one")


async def test_a_guest_leaves_another_clients_tool_alone(agent):
    async def answer_any(event):
        return ToolResponse(text="Mine.") if isinstance(event, ExternalTool) else None

    async with agent.session(answer_any, resume="s", guest=True):
        told = ask(agent.driver, call_of("theirs"))
        await settle()
    assert told == ["dismissed"]


async def test_a_guests_tool_that_nobody_approves_is_neither_run_nor_refused(agent):
    ran = []

    @tool(needs_approval=True)
    async def deploy() -> None:
        """Deploys."""
        ran.append(True)

    async with agent.session(tools=[deploy], resume="s", guest=True):
        told = ask(agent.driver, call_of("deploy"))
        await settle()
    assert (told, ran) == (["dismissed"], [])


async def test_a_request_that_comes_during_a_detach_stays_with_the_agent(agent, spy):
    async with agent.session(Approver(), spy) as session, anyio.create_task_group() as tasks:
        driver = agent.driver
        driver.check_detach, driver.detach = lambda waiting: None, driver.answer.wait
        tasks.start_soon(session.detach)
        await settle()
        told = ask(driver, permission("r"))
        await spy.until(lambda: spy.settlements)
        driver.answer.set()
    assert (told, spy.settlements[0].response) == ([], None)


@pytest.mark.parametrize(("seconds", "sent"), [(3600, [math.inf]), (-1, [])])
async def test_expiry_keeps_an_answer_from_being_sent_but_never_cuts_one_short(agent, spy, seconds, sent):
    deadlines = []

    async def reply(response):
        deadlines.append(anyio.current_effective_deadline())
        return True

    expires_at = datetime.now(UTC) + timedelta(seconds=seconds)
    async with agent.session(Approver(), spy):
        agent.driver.host.ask(replace(permission("r"), expires_at=expires_at), reply)
        await settle()
    assert (deadlines, [it.response is not None for it in spy.settlements]) == (sent, [bool(sent)])
