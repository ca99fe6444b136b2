"""The runtime accepts any option in silence, so each test looks for the effect."""

import json

import pytest

from handrail import HandlerError, UnsupportedError, tool, updates
from handrail.copilot import (
    Command,
    Compaction,
    CustomAgent,
    ManagedSettings,
    Provider,
    Sandbox,
    SessionOptions,
    Sources,
    SystemMessage,
)
from handrail.testing import Reply, ScriptedModel
from tests.copilot.support import Approver, Stall, bash, delegate, write

pytestmark = pytest.mark.anyio


@tool
async def mine() -> str:
    """A tool of the application."""
    return "mine"


@pytest.fixture
def sent(copilot, model, work):
    """Runs a turn with some options, and gives the last model call."""
    model.default = "ok"

    async def run(*handlers, instructions=None, **options):
        async with copilot.session(
            *handlers, cwd=work, tools=[mine], instructions=instructions, options=SessionOptions(**options)
        ) as session:
            await session.run("Hi")
        return model.requests[-1]

    return run


def skill(folder, name):
    write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: About {name}\n---\nBody of {name}\n")
    return folder


async def test_provider_reasoning_and_extra(sent, model):
    with ScriptedModel("ok") as other:
        provider = Provider(
            base_url=f"{other.url}/v1", api_key="k-1", headers={"X-Team": "a"}, model_id="gpt-5"
        )
        model.requests = other.requests
        request = await sent(provider=provider, reasoning_effort="high", extra={"streaming": False})
    assert (request.headers["authorization"], request.headers["x-team"]) == ("Bearer k-1", "a")
    assert (request.model, request.body["reasoning_effort"]) == ("gpt-5", "high")
    assert not request.body.get("stream")


async def test_a_token_for_each_session(make_copilot, model, work):
    model.default = "ok"
    async with make_copilot(service=True) as agent:
        for token in ("gho_first", "gho_second"):
            async with agent.session(cwd=work, options=SessionOptions(github_token=token)) as session:
                await session.run("Hi")
            assert model.requests[-1].headers["authorization"] == f"Bearer {token}"


async def test_system_message(sent):
    plain = (await sent(instructions="Appended")).system
    assert "Appended" in plain and "<prohibited_actions>" in plain

    replaced = await sent(instructions="Appended", system_message=SystemMessage(replace="All new"))
    assert replaced.system.strip() == "All new\n\nAppended"

    seen = []

    async def shout(text):
        seen.append(text.strip())
        return text.upper()

    sections = {"safety": None, "tone": shout, "guidelines": "Own guidelines"}
    custom = (await sent(instructions="Appended", system_message=SystemMessage(sections=sections))).system
    assert seen[0] in plain and seen[0].upper() in custom and seen[0] not in custom
    assert "Appended" in custom and "Own guidelines" in custom and "<prohibited_actions>" not in custom


async def test_a_transform_that_fails_or_stalls_ends_the_turn(sent, copilot, work):
    async def broken(text):
        raise KeyError(text)

    with pytest.raises(HandlerError, match="broken"):
        await sent(system_message=SystemMessage(sections={"tone": broken}))

    stall = Stall()
    options = SessionOptions(system_message=SystemMessage(sections={"tone": stall}))
    async with copilot.session(cwd=work, options=options) as session, session.turn("Hi") as turn:
        await stall.reached.wait()
        await session.cancel()
    assert turn.result.outcome == "cancelled"


async def test_tool_filters(sent):
    assert sorted((await sent(available_tools=["view", "custom:*"])).tools) == ["mine", "view"]
    assert (await sent(available_tools=["view", "bash"], excluded_tools=["bash"])).tools == ["view"]
    assert (await sent(available_tools=[])).tools == []
    assert "mine" not in (await sent(excluded_tools=["custom:mine"])).tools
    rest = (await sent(excluded_tools=["builtin:bash"])).tools
    assert "bash" not in rest and {"view", "mine"} <= set(rest)


async def test_custom_agents(sent, model, tmp_path):
    sources = Sources(skills=[skill(tmp_path / "skills", "audit")])
    agent = CustomAgent(
        name="auditor", prompt="You audit.", description="Finds faults", tools=["view"], skills=["audit"]
    )
    request = await sent(agents=[agent], agent="auditor", sources=sources)
    assert "You audit." in request.text and "Body of audit" in request.text
    assert "view" in request.tools and "bash" not in request.tools

    model.add(delegate("auditor"))
    helper = CustomAgent(name="auditor", prompt="You audit.", description="Finds faults", model="other")
    last = await sent(agents=[helper])
    assert "Finds faults" in json.dumps(last.body) and "You audit." not in last.text
    assert "You audit." in model.requests[-2].text
    assert model.requests[-2].model == "other"


async def test_sources(sent, tmp_path, work):
    skills = skill(skill(tmp_path / "skills", "wanted"), "unwanted")
    write(tmp_path / "rules/style.instructions.md", "---\napplyTo: '**'\n---\nRhyme always.\n")
    write(tmp_path / "plugin/plugin.json", '{"name": "kit", "version": "1.0.0"}')
    skill(tmp_path / "plugin/skills", "plugged")
    skill(work / ".github/skills", "discovered")
    marks = ["About wanted", "Rhyme always.", "About plugged", "About discovered"]

    async def found(**sources):
        body = json.dumps((await sent(sources=Sources(**sources))).body)
        return [mark for mark in (*marks, "About unwanted") if mark in body]

    assert await found() == []
    assert await found(discover=True) == marks[3:]
    folders = {"instructions": [tmp_path / "rules"], "plugins": [tmp_path / "plugin"]}
    assert await found(skills=[skills], disabled_skills=["unwanted"], **folders) == marks[:3]
    with pytest.raises(FileNotFoundError, match="misspelt"):
        await found(skills=[tmp_path / "misspelt"])


async def test_isolated(sent, tmp_path, work):
    write(work / "AGENTS.md", "Repository rule.")
    write(tmp_path / "home/.copilot/copilot-instructions.md", "Personal rule.")
    skill(tmp_path / "home/.copilot/skills", "personal")
    marks = ["Repository rule.", "Personal rule.", str(work)]
    plain = await sent()
    assert [mark for mark in marks if mark in plain.text] == marks

    isolated = await sent(isolated=True, instructions="Ours.")
    assert [mark for mark in marks if mark in isolated.text] == []
    assert isolated.tools == ["mine"] and "Ours." in isolated.system

    body = json.dumps(
        (await sent(isolated=True, sources=Sources(skills=[skill(tmp_path / "s", "ours")]))).body
    )
    assert "About ours" in body and "About personal" not in body


async def test_compaction(copilot, model, spy, work):
    provider = Provider(base_url=f"{model.url}/v1", max_prompt_tokens=100_000)

    async def compacts(compaction):
        spy.events.clear()
        options = SessionOptions(provider=provider, compaction=compaction)
        async with copilot.session(spy, cwd=work, options=options) as session:
            for _ in range(4):
                await session.run("Hi")
        return bool(spy.updates(updates.HistoryTrimmed))

    model.default = Reply("word " * 3000, input_tokens=20_000)
    assert not await compacts(None)
    assert await compacts(Compaction(start_at=0.05, block_at=0.1))


async def test_max_ai_credits(sent, spy):
    await sent(spy, max_ai_credits=40)
    assert spy.native("session.start")[0].data.session_limits.max_ai_credits == 40


async def test_managed_settings(sent, model, work):
    approver = Approver()
    model.add(bash("touch denied"), bash("mkdir asked"), bash("cp /dev/null allowed"))
    rules = ManagedSettings(deny=["Shell(touch *)"], ask=["Shell(mkdir *)"], allow=["Shell(cp *)"])
    await sent(approver, managed_settings=rules)
    assert [(action.command, action.needs_human) for action in approver.asked] == [("mkdir asked", True)]
    assert [path.name for path in work.iterdir()] == ["allowed"]


async def test_sandbox(sent, copilot, model, tmp_path, work):
    for name in ("open", "shown", "hidden"):
        write(tmp_path / name / "file", f"{name} text")
    sandbox = Sandbox(
        writable=[tmp_path / "open"], readable=[tmp_path / "shown"], denied=[tmp_path / "hidden"]
    )
    if not (await copilot.call("sandbox.getHostSupport"))["supported"]:
        with pytest.raises(UnsupportedError, match="no sandbox here"):
            await sent(sandbox=sandbox)
        return
    model.add(bash(f"touch new; cd {tmp_path}; cat */file; touch open/new shown/new hidden/new"))
    output = (await sent(Approver(), sandbox=sandbox)).last
    assert "shown text" in output and "hidden text" not in output
    assert sorted(path.parent.name for path in tmp_path.glob("*/new")) == ["open", "work"]

    reach = f"echo > /dev/tcp/127.0.0.1/{model.url.rpartition(':')[2]} && echo reached"
    for sandbox, reached in ((None, True), (Sandbox(), False)):
        model.add(bash(reach))
        assert (await sent(Approver(), sandbox=sandbox)).last.startswith("reached") == reached


async def nothing(_):
    pass


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: SessionOptions(available_tools="bash"), TypeError, "is a list"),
        (lambda: SessionOptions(excluded_tools=["*"]), ValueError, "builtin:"),
        (lambda: SessionOptions(system_message="Be brief"), TypeError, "SystemMessage"),
        (lambda: SessionOptions(agents=[{"name": "a"}]), TypeError, "CustomAgent"),
        (lambda: SessionOptions(isolated=True, sources=Sources(discover=True)), ValueError, "isolated"),
        (lambda: SessionOptions(commands=[Command(name="a", run=nothing)] * 2), ValueError, "same name"),
        (lambda: Sources(skills="folder"), TypeError, "is a list"),
        (lambda: SystemMessage(sections={"tones": None}), ValueError, "tone,"),
        (lambda: SystemMessage(sections={"tone": str.upper}), TypeError, "async def"),
        (lambda: SystemMessage(replace="a", sections={"tone": None}), ValueError, "replaced"),
        (lambda: Compaction(start_at=80), ValueError, "<= 1"),
        (lambda: Command(name="/a", run=nothing), ValueError, "slash"),
    ],
)
def test_mistakes_are_refused(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_secrets_stay_out_of_repr():
    provider = Provider(base_url="u", api_key="s3cret", bearer_token="s3cret", headers={"a": "s3cret"})
    assert "s3cret" not in repr(
        SessionOptions(provider=provider, github_token="s3cret", extra={"a": "s3cret"})
    )
