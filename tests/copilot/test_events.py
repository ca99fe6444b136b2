"""The one-pass decoding of the usual frame must give what the general path gives."""

import json
import sys

import pytest

from handrail import Copilot, HandrailError, current_session, updates
from handrail.copilot import _events, _fast_path
from handrail.copilot._turns import CONTINUE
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
    for event in spy.events:
        assert _events.read(event.event.raw)[:2] == (event.event, event.agent_id)


async def test_everyday_turns_do_not_need_the_other_payloads(make_copilot, model, spy, work):
    def beyond(*parts):
        homes = {event.event.type: type(event.event.data).__module__ for event in spy.events}
        return {name for name, home in homes.items() if not home.endswith(("builtins", *parts))}

    model.add("Hello.", Reply(calls=[Call("bash", command="touch a", description="Make")]), "Done.")
    async with make_copilot() as agent, agent.session(Approver(), spy, cwd=work) as session:
        await session.run("Hi")
        assert beyond(".turns") == set()
        await session.run("Go")
        assert "permission.requested" in beyond(".turns")
        assert beyond(".turns", ".tools") == set()


async def test_keys_after_the_event_do_not_end_up_in_it(tmp_path, spy):
    async with stand_in("copilot", tmp_path) as agent, agent.session(spy) as session:
        body = "peer.chunk(session, 'b').partition(b'\\r\\n\\r\\n')[2]"
        assert (await session.run(f"""!text('a'); frame({body}[:-2] + b',"more":{{}}}}}}')""")).text == "ab"
    assert [
        json.loads(event.raw)["data"]["deltaContent"] for event in spy.native("assistant.message_delta")
    ] == ["a", "b"]


@pytest.mark.parametrize("name", ["model.novel", "we\\ird \u00e9", ""])
@pytest.mark.parametrize("data", ['{"a":[1,2.0,null]}', "7", "null", "1e999", "1" + "0" * 30])
async def test_a_type_that_the_schema_lacks_has_plain_values(tmp_path, spy, name, data):
    body = f"peer.event(session, {name!r}, 'HERE').partition(b'\\r\\n\\r\\n')[2]"
    async with stand_in("copilot", tmp_path) as agent, agent.session(spy) as session:
        await session.run(f"""!frame({body}.replace(b'"HERE"', {data.encode()}))""")
    [event] = spy.native(name)
    assert repr(event.data) == repr(json.loads(data))


@pytest.mark.parametrize("name", ["model.novel", "pending_messages.modified"])
async def test_an_event_without_an_update_counts_as_a_sign_of_life(tmp_path, name):
    counted = []

    async def handler(event):
        if event.event.type == name:
            counted.append(current_session()._core.driver.turns.latest is event.event)
            await current_session().cancel()

    async with stand_in("copilot", tmp_path) as agent, agent.session(handler) as session:
        await session.run(f"!write(peer.event(session, {name!r}, {{}})); hang()")
    assert counted == [True]


async def test_classes_that_cannot_be_imported_fail_the_turn_rather_than_lose_its_request(
    tmp_path, monkeypatch
):
    async with stand_in("copilot", tmp_path) as agent:
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "handrail.copilot._generated.tools", None)
            patch.setattr(_events.PAYLOADS, "_found", {})
            _fast_path._of_type.cache_clear()
            async with agent.session(Approver()) as session:
                with pytest.raises(HandrailError, match="Cannot import the classes"):
                    await session.run("!ask()")
        async with agent.session(Approver()) as session:
            assert (await session.run("!ask()")).outcome == "completed"


async def test_the_heads_of_closed_sessions_do_not_pile_up(tmp_path):
    async with stand_in("copilot", tmp_path) as agent:
        for _ in range(150):
            async with agent.session() as session:
                assert (await session.run("Hi")).text == "Hi"
        assert 0 < len(agent._heads) < 150


async def test_an_event_in_a_new_shape_still_gives_what_can_be_read(tmp_path, spy):
    events = [
        ("tool.execution_start", {"toolCallId": "c", "toolName": "view", "arguments": {"a": 1}, "model": 7}),
        ("tool.execution_complete", {"toolCallId": "c", "result": {"content": "out", "contents": "new"}}),
        ("tool.execution_complete", {"toolCallId": 1, "success": False, "result": "new", "error": []}),
        ("assistant.message_delta", {"deltaContent": "hi"}),
        ("assistant.message_delta", {"messageId": "m", "deltaContent": ["new"]}),
        ("assistant.usage", {"model": [], "inputTokens": 5.0, "outputTokens": {}}),
        ("session.truncation", "new"),
    ]
    async with stand_in("copilot", tmp_path) as agent, agent.session(spy) as session:
        result = await session.run(f"!for it in {events}: write(peer.event(session, *it))")
    seen = [event for event in spy.events if event.event.type in dict(events)]
    assert [(event.event.type, event.event.data) for event in seen] == events
    ids = {"session_id": session.id}
    assert [event.update for event in seen] == [
        updates.ToolCall(tool_call_id="c", name="view", raw_input={"a": 1}, **ids),
        updates.ToolResult(tool_call_id="c", name="view", raw_output="out", **ids),
        updates.ToolResult(tool_call_id="", name="", raw_output="", failed=True, **ids),
        updates.AgentMessageChunk(text="hi", **ids),
        None,
        updates.ContextUsage(input_tokens=5, input_tokens_source="provider", **ids),
        updates.HistoryTrimmed(reason="truncation", **ids),
    ]
    assert (result.text, result.usage.tokens_used) == ("hi", 5)


async def test_a_switch_goes_on_though_its_request_is_completed_after_the_idle_event(tmp_path, spy):
    events = [
        ("session.error", {"errorType": "rate_limit", "message": "Limit reached.", "statusCode": 429}),
        ("session.model_change", {"newModel": "auto", "cause": "rate_limit_auto_switch"}),
    ]
    late = ("auto_mode_switch.completed", {"requestId": "r", "response": "yes"})
    script = (
        f"![write(peer.event(session, *it)) for it in {events}]; end(); write(peer.event(session, *{late}))"
    )
    async with stand_in("copilot", tmp_path) as agent, agent.session(spy) as session:
        result = await session.run(script)
    assert (result.outcome, result.text) == ("completed", CONTINUE)  # which the stand-in echoes


def test_every_payload_can_be_salvaged_from_anything():
    for name, kind in _events.PAYLOADS.items():
        event, _, payload = _events.read(json.dumps({"type": name, "data": 7}).encode())
        assert (event.data, type(payload)) == (7, kind)


@pytest.mark.parametrize("delta", [{"deltaContent": ""}, {"messageId": "m", "deltaContent": ""}])
async def test_an_empty_delta_does_not_hide_the_message(tmp_path, spy, delta):
    events = [("assistant.message_delta", delta), ("assistant.message", {"messageId": "m", "content": "hi"})]
    async with stand_in("copilot", tmp_path) as agent, agent.session(spy) as session:
        await session.run(f"!for it in {events}: write(peer.event(session, *it))")
    assert "".join(chunk.text for chunk in spy.updates(updates.AgentMessageChunk)) == "hi"
