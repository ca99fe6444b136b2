"""The typed methods, slash commands, and the raw registration."""

import anyio
import pytest

from handrail import RpcError, ToolError, TurnFailedError, UnsupportedError, current_session
from handrail.copilot import Command, SessionOptions, api
from handrail.testing import Call, Reply
from tests.copilot.support import Approver, bash

pytestmark = pytest.mark.anyio


async def test_account(make_copilot):
    async with make_copilot(service=True) as agent:
        status = await api(agent).auth_status()
        assert (status.is_authenticated, status.login) == (True, "scripted")
        assert await api(agent).quota() == {}  # the scripted service has no allowances


def test_misuse(make_copilot):
    with pytest.raises(UnsupportedError):
        api(object())
    with pytest.raises(ValueError, match="handlers"):
        api(make_copilot()).serve("permission.requested", anyio.sleep)
    with pytest.raises(TypeError, match="async def"):
        api(make_copilot()).serve("sessionFs.stat", lambda _: None)


async def test_usage_plan_and_compact(copilot, model, work):
    model.add(Reply("Long answer " * 500, input_tokens=70, output_tokens=30), "The gist", "ok")
    async with copilot.session(cwd=work) as session:
        own = api(session)
        await session.run("Talk")
        usage = await own.usage()
        assert (usage.prompts, usage.input_tokens, usage.output_tokens) == (1, 70, 30)

        assert await own.read_plan() is None
        await own.write_plan("# Plan")
        assert await own.read_plan() == "# Plan"
        await own.write_plan(None)
        assert await own.read_plan() is None

        assert (await own.compact("Keep the numbers")).summary == "The gist"
        await session.run("More")
    assert "Keep the numbers" in model.requests[1].text
    assert "The gist" in model.requests[2].text and "Long answer" not in model.requests[2].text


async def test_fork_and_rewind(copilot, model, work):
    model.add("One", Call("create", path=str(work / "a"), file_text="x"), "Two", "ok")
    options = SessionOptions(track_file_changes=True)
    async with copilot.session(Approver(), cwd=work, options=options) as session:
        own = api(session)
        await session.run("First")
        await session.run("Second")
        points = await own.rewind_points()
        assert [point.prompt for point in points] == ["First", "Second"]
        whole, part = await own.fork(), await own.fork(before=points[1], name="Short")

        assert (await own.rewind(points[1], files=True)).restored == (str(work / "a"),)
        assert not (work / "a").exists()
        await session.run("Third")
        assert "One" in model.requests[-1].text and "Second" not in model.requests[-1].text

    assert {info.id: info.title for info in await copilot.list_sessions()}[part] == "Short"
    for fork, texts in ((whole, ["First", "One", "Second", "Two"]), (part, ["First", "One"])):
        async with copilot.session(resume=fork) as session:
            assert [message.text for message in await session.history()] == texts

    model.add("ok")
    async with copilot.session(cwd=work) as session:
        await session.run("Untracked")
        with pytest.raises(UnsupportedError, match="track_file_changes"):
            await api(session).rewind((await api(session).rewind_points())[0], files=True)


async def test_background_tasks(copilot, model, spy, work):
    model.add(bash("sleep 600", mode="async"))
    model.default = "ok"
    async with copilot.session(spy, Approver(), cwd=work) as session:
        async with session.turn("Go", timeout=30) as turn:
            await spy.until(lambda: spy.native("assistant.idle"))
            [task] = await api(session).tasks()
            assert (task.type, task.status) == ("shell", "running")
            assert await api(session).cancel_task(task.id)
            async for _ in turn:
                pass
        assert (turn.result.outcome, turn.result.text) == ("completed", "ok")
        assert "running" not in [task.status for task in await api(session).tasks()]
        model.add("Next")
        assert (await session.run("Again")).text == "Next"


async def test_lifecycle(copilot, model, work):
    changes, deleted = [], anyio.Event()

    async def watch(change):
        changes.append(change)
        if change.type == "session.deleted":
            deleted.set()
        raise KeyError("a failing watcher harms nothing")

    api(copilot).on_lifecycle(watch)
    model.add("ok")
    async with copilot.session(cwd=work) as session:
        await session.run("Go")
    await copilot.delete_session(session.id)
    await deleted.wait()
    assert [(c.type, c.session_id) for c in changes if c.type != "session.updated"] == [
        ("session.created", session.id),
        ("session.deleted", session.id),
    ]


async def test_commands(copilot, model, work):
    async def deploy(target):
        if target != "prod":
            raise ToolError("No such target") if target else KeyError("s3cret")
        await current_session().run(f"Deploy to {target}")

    model.add("ok")
    options = SessionOptions(commands=[Command(name="deploy", run=deploy, description="Ship it")])
    async with copilot.session(cwd=work, options=options) as session:
        own = api(session)
        assert "Ship it" in str(await session.call("session.commands.list"))
        await own.command("/deploy", "prod")
        assert "Deploy to prod" in model.requests[0].last
        with pytest.raises(RpcError, match="No such target"):
            await own.command("deploy", "moon")
        with pytest.raises(RpcError, match=r"raised KeyError\.$"):
            await own.command("deploy")
        with pytest.raises(RpcError, match="Unknown"):
            await own.command("misspelt")
        assert "a shed" in (await own.command("plan", "a shed")).prompt


async def test_a_queued_command_is_served_or_refused(copilot, model, spy, work):
    seen = []

    async def handle(params):
        seen.append(params["command"])
        if len(seen) == 1:
            raise KeyError("x")
        return {"handled": True}

    api(copilot).serve("command.queued", handle)
    model.default = "ok"
    async with copilot.session(spy, cwd=work) as session:
        for count, command in enumerate(["/first", "/second"], 1):
            await session.call("session.commands.enqueue", {"command": command})
            await spy.until(lambda count=count: len(spy.native("command.completed")) == count)
        assert (await session.run("Go")).text == "ok"
    assert seen == ["/first", "/second"]


async def test_a_provider_token(copilot, model, work):
    provider = {"baseUrl": f"{model.url}/v1", "hasBearerTokenProvider": True}
    options = SessionOptions(extra={"provider": provider})
    model.default = "ok"

    async def broken(_):
        raise KeyError("s3cret")

    async def token(_):
        return {"token": f"for-{current_session().id}"}

    async with copilot.session(cwd=work, options=options) as session:
        for callback in (None, broken):
            if callback:
                api(copilot).serve("providerToken.getToken", callback)
            with pytest.raises(TurnFailedError) as caught:
                await session.run("Go")
            assert "s3cret" not in str(caught.value)
        api(copilot).serve("providerToken.getToken", token)
        await session.run("Go")
    assert [r.headers["authorization"] for r in model.requests] == [f"Bearer for-{session.id}"]


async def test_a_github_token_provider(make_copilot, model, work):
    async def token(_):
        return {"kind": "token", "accessToken": "gho_served", "expiresIn": 28_800}

    agent = make_copilot(service=True)
    api(agent).serve("gitHubToken.getToken", token)
    model.add("ok")
    options = SessionOptions(extra={"gitHubTokenProviderRegistrationId": "mine"})
    async with agent, agent.session(cwd=work, options=options) as session:
        await session.run("Go")
    assert model.requests[0].headers["authorization"] == "Bearer gho_served"


async def test_a_session_file_system(copilot, model, tmp_path, work):
    files, folders = {}, set()
    missing = {"code": "ENOENT"}

    async def read(p):
        return {"content": files[p["path"]]} if p["path"] in files else {"content": "", "error": missing}

    async def write(p):
        files[p["path"]] = p["content"]

    async def append(p):
        files[p["path"]] = files.get(p["path"], "") + p["content"]

    async def exists(p):
        return {"exists": p["path"] in files}

    async def rename(p):
        files[p["dest"]] = files.pop(p["src"])

    async def entries(_):
        return {"entries": []}

    async def stat(p):
        path, times = p["path"], dict.fromkeys(("mtime", "birthtime"), "2000-01-01T00:00:00Z")
        found = {"isFile": path in files, "isDirectory": path in folders, "size": len(files.get(path, ""))}
        return found | times | ({} if path in files or path in folders else {"error": missing})

    async def mkdir(p):
        folders.add(p["path"])

    served = {"readFile": read, "writeFile": write, "appendFile": append, "readdirWithTypes": entries}
    for name, callback in (
        served | {"exists": exists, "rename": rename, "stat": stat, "mkdir": mkdir}
    ).items():
        api(copilot).serve(f"sessionFs.{name}", callback)
    await copilot.call(
        "sessionFs.setProvider",
        {"initialCwd": str(work), "sessionStatePath": "/state", "conventions": "posix"},
    )
    model.add("Kept in memory")
    async with copilot.session(cwd=work) as session:
        await session.run("Go")
    assert "Kept in memory" in files["/state/events.jsonl"]
    assert not list((tmp_path / "home").rglob("events.jsonl"))
