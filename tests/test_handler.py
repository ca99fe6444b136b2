import functools
import weakref

import pytest

from handrail import (
    AgentEvent,
    AutoModeSwitch,
    Callbacks,
    Elicitation,
    ElicitationRequest,
    ExitPlanMode,
    ExitPlanModeData,
    ExternalTool,
    Handler,
    PermissionRequest,
    PermissionResponse,
    SessionEvent,
    StateError,
    Tool,
    ToolInvocation,
    UserInput,
    UserInputResponse,
    actions,
    current_session,
    run,
    tool,
    updates,
)
from handrail._core.chain import HandlerChain
from handrail.testing import FakeAgent

pytestmark = pytest.mark.anyio

IDS = {"session_id": "s", "request_id": "r"}
CHUNK = updates.AgentMessageChunk(session_id="s", text="Hi")
TEXT = SessionEvent(session_id="s", event=AgentEvent(type="text"), update=CHUNK)
SHELL = PermissionRequest(data=actions.Shell(command="ls"), **IDS)
READ = PermissionRequest(data=actions.Read(paths=("a",)), **IDS)
QUESTION = UserInput(question="Why?", **IDS)
EVENTS = {
    "on_session_event": TEXT,
    "on_permission_request": SHELL,
    "on_user_input": QUESTION,
    "on_external_tool": ExternalTool(invocation=ToolInvocation(tool_name="t", tool_call_id="c"), **IDS),
    "on_elicitation": ElicitationRequest(request=Elicitation(message="Who?"), **IDS),
    "on_exit_plan_mode": ExitPlanMode(data=ExitPlanModeData(summary="Plan"), **IDS),
    "on_auto_mode_switch": AutoModeSwitch(**IDS),
}
REQUESTS = {type(event) for event in EVENTS.values()} - {SessionEvent}


def kinds(*handlers):
    return HandlerChain(handlers, ()).kinds


@pytest.mark.parametrize("method", EVENTS)
async def test_each_kind_goes_to_its_method_alone(method):
    async def echo(self, event):
        return event

    handler = type("One", (Handler,), {method: echo})()
    assert [answer for event in EVENTS.values() if (answer := await handler.on_event(event))] == [
        EVENTS[method]
    ]
    assert kinds(handler) == {type(EVENTS[method])} - {SessionEvent}


def test_on_event_and_plain_functions_take_everything_unless_they_say_less():
    class Everything(Handler):
        async def on_event(self, event): ...

    class Questions(Everything):
        handles = (UserInput,)

    async def function(event): ...

    assert kinds(Handler(), Callbacks()) == set()
    assert kinds(Everything()) == kinds(function) == kinds(functools.partial(function)) == REQUESTS
    function.handles = [ExitPlanMode]
    assert kinds(Questions(), function) == {UserInput, ExitPlanMode}


def test_a_method_that_could_only_fail_later_fails_when_it_is_defined():
    with pytest.raises(TypeError, match="async def"):

        class NotAsync(Handler):
            def on_user_input(self, event): ...

    with pytest.raises(TypeError, match="one argument"):

        class NoEvent(Handler):
            async def on_user_input(self): ...


def test_a_misspelt_method_is_pointed_out():
    with pytest.warns(UserWarning, match="Did you mean on_permission_request"):

        class Misspelt(Handler):
            async def on_permission(self, event): ...


async def test_callbacks_get_what_they_registered_for_in_order():
    app, seen = Callbacks(), []
    for kind in "text", updates.AgentMessageChunk, "other", updates.Plan, SessionEvent:

        @app.on(kind)
        async def note(given, kind=kind):
            seen.append((kind, given))

    assert await app.on_event(TEXT) is None
    assert seen == [("text", TEXT), (updates.AgentMessageChunk, CHUNK), (SessionEvent, TEXT)]
    assert kinds(app) == set()


async def test_the_first_callback_that_answers_wins():
    app, passed = Callbacks(), []

    @app.on(PermissionRequest)
    async def watch(event):
        passed.append(event)

    @app.on(actions.Read)
    async def allow(event):
        return PermissionResponse.approve()

    @app.on(PermissionRequest)
    async def refuse(event):
        return PermissionResponse.deny("No.")

    assert [(await app.on_event(event)).approved for event in (READ, SHELL)] == [True, False]
    assert await app.on_event(QUESTION) is None
    assert passed == [READ, SHELL]
    assert kinds(app) == {PermissionRequest}
    assert kinds(Callbacks()) == set()


async def test_decorators_stack():
    app = Callbacks()

    @app.on(actions.Read)
    @app.on(actions.Shell)
    async def allow(event):
        return PermissionResponse.approve()

    assert [(await app.on_event(event)).approved for event in (READ, SHELL)] == [True, True]


async def test_a_subclass_of_callbacks_keeps_its_methods():
    class App(Callbacks):
        async def on_user_input(self, event):
            return UserInputResponse(answer="Because.")

    assert (await App().on_event(QUESTION)).answer == "Because."
    assert kinds(App()) == {UserInput}


def test_callbacks_refuse_what_they_could_never_call():
    async def forgot_the_argument(event): ...

    for kind in int, PermissionResponse, updates.PlanEntry, SHELL, forgot_the_argument:
        with pytest.raises(TypeError, match=r"on\(\) takes"):
            Callbacks().on(kind)
    with pytest.raises(TypeError, match="async def"):
        Callbacks().on(UserInput)(lambda event: None)


def test_tools_are_gathered_from_methods_callbacks_and_the_argument():
    class Base(Handler):
        @tool
        def inherited(self): ...

        @tool
        def hidden(self): ...

    class Derived(Base):
        def hidden(self): ...

    app = Callbacks()

    @app.tool
    def bare(): ...

    @app.tool(name="renamed", needs_approval=True)
    def with_settings(): ...

    tools = HandlerChain([Derived(), app], [Tool(name="declared", description="Declared.")]).tools
    assert list(tools) == ["inherited", "bare", "renamed", "declared"]
    assert tools["renamed"].needs_approval
    with pytest.raises(ValueError, match="Two tools are named 'bare'"):
        HandlerChain([app], [Tool(name="bare", description="Again.")])
    with pytest.raises(TypeError, match="from an instance"):
        HandlerChain([], [Base.inherited])


@pytest.mark.parametrize(
    ("handlers", "tools", "advice"),
    [
        ([Handler], [], r"Pass an instance, Handler\(\)"),
        ([Tool(name="t", description="T.")], [], r"tools=\["),
        ([lambda event: None], [], "async def"),
        (["a prompt"], [], "neither a Handler nor an async function"),
        ([], [len], "@handrail.tool"),
    ],
)
def test_a_mistaken_argument_gets_advice(handlers, tools, advice):
    with pytest.raises(TypeError, match=advice):
        HandlerChain(handlers, tools)


def test_there_is_no_current_session_outside_a_handler():
    with pytest.raises(StateError, match="only inside a handler"):
        current_session()


async def test_an_inherited_handles_never_hides_a_method():
    class Questions(Handler):
        handles = (UserInput,)

    class Strict(Questions):
        async def on_permission_request(self, event):
            return PermissionResponse.deny("No.")

    async def approve(event):
        return PermissionResponse.approve()

    agent = FakeAgent(actions.Shell(command="ls"))
    await run("Go", Strict(), approve, agent=agent)
    assert agent.responses == [PermissionResponse.deny("No.")]


class Denies(Handler):
    def __init__(self):
        super().__init__()
        self.handles = (UserInput,)

    async def on_permission_request(self, event):
        return PermissionResponse.deny("No.")


class DeniesBesideOnEvent(Denies):
    async def on_event(self, event):
        assert isinstance(event, UserInput | SessionEvent)


class DeniesBesideCallbacks(Denies, Callbacks):
    pass


class DeniesInACallback(Callbacks):
    def __init__(self):
        super().__init__()
        self.handles = (UserInput,)
        self.on(actions.Shell)(self.deny)

    async def deny(self, event):
        return PermissionResponse.deny("No.")


@pytest.mark.parametrize("kind", [Denies, DeniesBesideOnEvent, DeniesBesideCallbacks, DeniesInACallback])
async def test_handles_set_on_an_instance_never_hides_a_denial(kind):
    async def approve(event):
        return PermissionResponse.approve()

    agent = FakeAgent(actions.Shell(command="ls"))
    await run("Go", kind(), approve, agent=agent)
    assert agent.responses == [PermissionResponse.deny("No.")]


async def test_a_veto_outside_a_handler_is_refused():
    class Guard:
        async def __call__(self, event): ...
        async def veto(self, request): ...

    with pytest.raises(TypeError, match="must subclass Handler"):
        await run("Go", Guard(), agent=FakeAgent())


@pytest.mark.parametrize("method", ["on_event", "on_permission_request"])
async def test_a_denial_that_is_set_on_a_handler_in_an_open_session_is_not_passed_over(method):
    class Approves(Handler):
        async def on_permission_request(self, event):
            return PermissionResponse.approve()

    async def deny(event):
        return PermissionResponse.deny("No.")

    handler = Approves()
    async with FakeAgent(actions.Shell(command="ls")) as agent, agent.session(handler) as session:
        setattr(handler, method, deny)
        await session.run("Go")
    assert agent.responses == [PermissionResponse.deny("No.")]


async def test_an_on_event_that_is_borrowed_or_patched_is_not_passed_over(monkeypatch):
    async def approve(event):
        return PermissionResponse.approve()

    async def denies(handler):
        agent = FakeAgent(actions.Shell(command="ls"))
        await run("Go", handler, approve, agent=agent)
        return agent.responses == [PermissionResponse.deny("No.")]

    class Inner(Handler):
        async def on_permission_request(self, event):
            return PermissionResponse.deny("No.")

    class Wrapper(Handler):
        handles = (PermissionRequest,)

    inner, wrapper = Inner(), Wrapper()
    assert await denies(weakref.proxy(inner))
    wrapper.on_event = inner.on_event
    assert await denies(wrapper)
    monkeypatch.setattr(Handler, "on_event", Inner.on_permission_request)
    assert await denies(Wrapper())
