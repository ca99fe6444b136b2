"""Sessions that open together share one look at the user's MCP servers, and nothing else of their fate."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest

from handrail import ConnectionLostError, HandrailError, Limits
from handrail._transport.rpc import JsonRpc
from handrail.copilot._mcp import Configured

pytestmark = pytest.mark.anyio

SERVERS = {"servers": [{"name": "mine", "source": "user"}, {"name": "github", "source": "builtin"}]}


class Runtime(JsonRpc):
    def __init__(self, tasks):
        super().__init__(Limits(), print, None, "ping")
        self.asked, self.answers = [], []
        self._tasks, self._configured = tasks, Configured(self, {})

    def send(self, message):
        self.asked.append(message["params"]["workingDirectory"])

    async def open(self, cwd):
        scope = anyio.CancelScope()

        async def ask():
            with scope:
                try:
                    self.answers.append(await self._configured.of_user(cwd, self._configured.ask(cwd)))
                except HandrailError as error:
                    self.answers.append(error)

        self._tasks.start_soon(ask)
        await anyio.wait_all_tasks_blocked()
        return scope

    async def reply(self, number, **outcome):
        self.receive([json.dumps({"id": number, **outcome}).encode()])
        await anyio.wait_all_tasks_blocked()


@asynccontextmanager
async def scripted_runtime():
    async with anyio.create_task_group() as tasks:
        yield Runtime(tasks)
        tasks.cancel_scope.cancel()


async def test_only_those_in_one_directory_at_one_time_share():
    async with scripted_runtime() as runtime:
        for cwd in "aab":
            await runtime.open(cwd)
        await runtime.reply(1, result=SERVERS)
        await runtime.open("a")
    assert (runtime.asked, runtime.answers) == (["a", "b", "a"], [["mine"], ["mine"]])


async def test_one_that_gives_up_costs_the_others_nothing_and_the_next_asks_anew():
    async with scripted_runtime() as runtime:
        first = await runtime.open("a")
        await runtime.open("a")
        first.cancel()
        await anyio.wait_all_tasks_blocked()
        await runtime.open("a")
        await runtime.reply(1, result=SERVERS)
        await runtime.reply(2, error={"code": -32603, "message": "The user's file cannot be read"})
    assert (runtime.asked, runtime.answers) == (["a", "a"], [["mine"], []])


async def test_a_question_that_nobody_waits_for_is_not_shared():
    async with scripted_runtime() as runtime:
        runtime._configured.ask("a")
        await runtime.open("a")
        await runtime.reply(2, result=SERVERS)
    assert (runtime.asked, runtime.answers) == (["a", "a"], [["mine"]])


async def test_each_gets_an_error_of_its_own_if_the_runtime_is_lost():
    async with scripted_runtime() as runtime:
        for cwd in "aa":
            await runtime.open(cwd)
        runtime.link.fail(ConnectionLostError("Gone."))
        await anyio.wait_all_tasks_blocked()
    first, second = runtime.answers
    assert (type(first), type(second), first is second) == (ConnectionLostError, ConnectionLostError, False)
