"""The web example's API and its guard, with no browser and no agent."""

import json
from contextlib import aclosing

import anyio
import httpx
import pytest

from examples.web import chat as chat_module
from examples.web.app import create_app
from examples.web.chat import Chat
from handrail import PermissionRequest, PermissionResponse, actions

pytestmark = pytest.mark.anyio

ORIGIN = "http://127.0.0.1:8123"
TOKEN = {"Authorization": "Bearer sesame"}
APPROVE = {"type": "permission", "approved": True}


@pytest.fixture
def anyio_backend():
    return "asyncio"  # as under uvicorn


@pytest.fixture
async def chat():
    return Chat()


@pytest.fixture
async def client(chat):
    app = create_app(chat, {"cwd": "/repo"}, token="sesame", port=8123)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=ORIGIN) as client:
        yield client


@pytest.fixture
async def waiting(chat):
    """The address at which a parked request is answered, and the answers that it got."""
    request = PermissionRequest(session_id="s", request_id="1", data=actions.Shell(command="ls"))
    answers = []

    async def ask():
        answers.append(await chat.inbox.on_event(request))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask)
        yield f"/api/answers/{(await chat.inbox.wait()).id}", answers
        tasks.cancel_scope.cancel()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer sesam"}, 401),
        ({"Authorization": "Bearer sésame".encode()}, 401),
        (TOKEN | {"Origin": "https://example.com"}, 403),
        (TOKEN | {"Origin": "http://127.0.0.1:8124"}, 403),
        (TOKEN | {"Origin": "null"}, 403),
        (TOKEN | {"Host": "example.com:8123", "Origin": "http://example.com:8123"}, 403),
        (TOKEN | {"Host": "localhost.example.com:8123"}, 403),
        (TOKEN | {"Host": "127.0.0.1:8124"}, 403),
    ],
)
async def test_strangers_can_neither_read_nor_act(client, chat, waiting, headers, status):
    path, answers = waiting
    for url, body in [(path, APPROVE), ("/api/prompt", {"text": "Go"}), ("/api/cancel", {})]:
        assert (await client.post(url, json=body, headers=headers)).status_code == status
    for url in ("/api/about", "/api/stream"):
        response = await client.get(url, headers=headers)
        assert response.status_code == status
        assert "access-control-allow-origin" not in response.headers
    assert (answers, len(chat.inbox.pending()), chat.running) == ([], 1, False)


async def test_the_page_itself_holds_no_secret_and_cannot_be_framed(client):
    response = await client.get("/", headers={"Host": "LOCALHOST:8123"})
    assert response.status_code == 200
    assert "sesame" not in response.text
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert (await client.get("/", headers={"Host": "example.com:8123"})).status_code == 403


async def test_answers(client, waiting):
    path, answers = waiting
    client.headers.update(TOKEN | {"Origin": ORIGIN})
    for bad in (APPROVE | {"approved": "no"}, {"type": "user_input", "answer": "yes"}):
        assert (await client.post(path, json=bad)).status_code == 422
    assert (await client.post(path, json=APPROVE)).status_code == 204
    again = await client.post(path, json=APPROVE)
    assert again.status_code == 409
    assert "answered already" in again.json()["detail"]
    assert answers == [PermissionResponse.approve()]


async def test_prompts(client, chat):
    async def unmeasured():
        yield b'{"text": "Go"}'

    client.headers.update(TOKEN)
    for bad in (b"", b'{"text": " "}', b'{"text": "\xff"}', b'{"text": "Go", "plan": "no"}'):
        assert (await client.post("/api/prompt", content=bad)).status_code == 422
    assert (await client.post("/api/prompt", json={"text": "x" * 2**20})).status_code == 413
    assert (await client.post("/api/prompt", content=unmeasured())).status_code == 411
    assert not chat.running
    assert [(await client.post("/api/prompt", json={"text": "Go"})).status_code for _ in "12"] == [204, 409]


async def test_a_stream_gets_each_entry_once_and_hears_of_a_gap(monkeypatch):
    monkeypatch.setattr(chat_module, "KEPT", 2)
    chat = Chat()
    async with aclosing(chat.stream()) as stream:
        for texts, shown, skipped in [("a", "a", False), ("bc", "bc", False), ("def", "ef", True)]:
            for text in texts:
                chat.send(text, False)
            state = json.loads(await anext(stream))
            assert ("".join(entry["text"] for entry in state["entries"]), state["skipped"]) == (
                shown,
                skipped,
            )
