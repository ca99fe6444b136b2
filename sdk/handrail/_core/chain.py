"""A session's handlers and tools, checked and sorted by what each of them takes."""

import operator
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from typing import Any, TypeAlias

from handrail.events import ExternalTool, Request, SessionEvent
from handrail.handler import METHODS, AnyHandler, Callbacks, Handler, check_callback
from handrail.results import TurnResult
from handrail.tools import FunctionTool, Tool

Entry: TypeAlias = tuple[AnyHandler, Callable[[Any], Awaitable[Any]]]
"""A handler, and the function through which it gets an event."""

_DEFAULTS = [(name, getattr(Handler, name)) for name in ("on_event", *METHODS.values(), "veto", "on_settled")]
_HOOKS = (
    *("_handrail_opened", "_handrail_closed", "_handrail_prompt", "_handrail_turn_over"),
    *("_handrail_request", "_handrail_approved", "_handrail_call_ended"),
)
_hooks_of = operator.attrgetter(*_HOOKS)
_NO_HOOKS = _hooks_of(Handler)
_PASS_ON = Handler.on_event


def _overridden(handler: Handler) -> set[str]:
    """The methods that it has replaced, in its class or on itself."""
    return {name for name, ours in _DEFAULTS if getattr(getattr(handler, name), "__func__", None) is not ours}


def _hooks(handler: Handler) -> Collection[str]:
    """The hooks that its class has. They are for our own handlers, so most have none."""
    if (found := _hooks_of(handler.__class__)) == _NO_HOOKS:
        return ()
    return [name for name, hook, default in zip(_HOOKS, found, _NO_HOOKS, strict=True) if hook is not default]


def _sees_everything(handler: Handler) -> bool:
    base = Callbacks if isinstance(handler, Callbacks) else Handler
    return getattr(handler.on_event, "__func__", None) is not base.on_event


def _kinds(handler: AnyHandler, overridden: Collection[str]) -> set[type]:
    """The request classes that `handler` takes."""
    listed = getattr(handler, "handles", None)
    if not isinstance(handler, Handler):
        return set(METHODS if listed is None else listed)
    filled = isinstance(handler, Callbacks)
    if isinstance(handler, Callbacks):
        listed = {*(listed or ()), *handler._handrail_kinds}
    if _sees_everything(handler) and (listed is None or filled):
        return {*METHODS, *(listed or ())}
    # `handles` may switch off the methods of our own classes, as an `Inbox`'s `kinds` do; never a user's.
    written = {kind for kind, name in METHODS.items() if name in overridden}
    if listed is None:
        return written
    return {*listed, *(kind for kind in written if not _is_ours(handler, kind))}


def _is_ours(handler: Handler, kind: type) -> bool:
    module = getattr(getattr(handler, METHODS[kind]), "__module__", None) or ""
    return module.startswith("handrail.")


def _method_for(handler: Handler, kind: type) -> Callable[[Any], Awaitable[Any]] | None:
    """The method of `kind`, if `on_event` would only pass the request on to it, or `handles` keeps it out."""
    on_event: Any = handler.on_event
    passes_on = getattr(on_event, "__func__", None) is _PASS_ON and on_event.__self__ is handler
    if not passes_on and (
        handler.handles is None or kind in handler.handles or isinstance(handler, Callbacks)
    ):
        return None
    return getattr(handler, METHODS[kind]) if kind in METHODS else None


def _check_function(handler: object) -> None:
    if isinstance(handler, type):
        raise TypeError(f"Pass an instance, {handler.__name__}(), rather than the class")
    if isinstance(handler, list | tuple):
        raise TypeError("Pass the handlers one by one, or as *handlers, rather than in a list")
    if isinstance(handler, Tool):
        raise TypeError(f"Pass the tool {handler.name!r} in tools=[...], not as a handler")
    check_callback(handler)
    if hasattr(handler, "veto") or hasattr(handler, "on_settled"):
        raise TypeError(f"{type(handler).__name__} must subclass Handler to have its methods called")


class HandlerChain:
    def __init__(self, handlers: Iterable[AnyHandler], tools: Iterable[Tool]) -> None:
        everyone = list(handlers)
        companions = [each._handrail_companion() for each in everyone if isinstance(each, Handler)]
        self.hooked: tuple[Handler, ...] = ()
        """Those that have any of the hooks."""
        self.observers: list[Entry] = []
        self._takers: list[tuple[AnyHandler, set[type]]] = []
        offered: list[Tool] = []
        overriders: dict[str, list[Handler]] = {}
        for handler in everyone + [each for each in companions if each is not None]:
            overridden: Collection[str] = ()
            if isinstance(handler, Handler):  # which is checked when its class is made
                offered += handler._handrail_tools()
                overridden, hooks = _overridden(handler), _hooks(handler)
                for name in (*overridden, *hooks):
                    overriders.setdefault(name, []).append(handler)
                if hooks:
                    self.hooked += (handler,)
            else:
                _check_function(handler)
            if not isinstance(handler, Handler):
                self.observers.append((handler, handler))
            elif "on_event" in overridden:
                self.observers.append((handler, handler.on_event))
            elif "on_session_event" in overridden:
                self.observers.append((handler, handler.on_session_event))
            self._takers.append((handler, _kinds(handler, overridden)))

        self.kinds = frozenset({kind for _, kinds in self._takers for kind in kinds} - {SessionEvent})
        for kind in self.kinds:
            if not (isinstance(kind, type) and issubclass(kind, Request)):
                raise TypeError(f"`handles` lists event classes, and {kind!r} is not one")

        self.watchers = overriders.get("_handrail_request", ())
        self.approval_watchers = overriders.get("_handrail_approved", ())
        self.call_watchers = overriders.get("_handrail_call_ended", ())
        self.vetoers = overriders.get("veto", ())
        self.listeners = overriders.get("on_settled", ())

        if callable(tools) and not isinstance(tools, Iterable):
            raise TypeError("tools is a list: write tools=[...]")
        self.tools: dict[str, Tool] = {}
        for tool in (*offered, *tools):
            if not isinstance(tool, Tool):
                raise TypeError(f"{tool!r} is not a Tool: decorate it with @handrail.tool")
            if isinstance(tool, FunctionTool) and tool.unbound:
                raise TypeError(f"The tool {tool.name!r} is a method: pass it from an instance")
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"Two tools are named {tool.name!r}")

    def prompting(self, session_id: str, text: str) -> dict[str, str]:
        """Tell the handlers that a turn starts. Returns the trace context that they give."""
        trace: dict[str, str] = {}
        for handler in self.hooked:
            trace |= handler._handrail_prompt(session_id, text) or {}
        return trace

    def turn_over(self, session_id: str, result: TurnResult[Any] | None, error: BaseException | None) -> None:
        for handler in self.hooked:
            handler._handrail_turn_over(session_id, result, error)

    def takers(self, request: Request[Any]) -> Iterator[Entry]:
        """Who is asked, in order. A tool that has a function is not for `on_external_tool` to answer."""
        served = isinstance(request, ExternalTool) and isinstance(
            self.tools.get(request.invocation.tool_name), FunctionTool
        )
        kind = type(request)
        for handler, kinds in self._takers:
            # A callback that is registered late must not be passed over: it may be a denial.
            if kind in kinds or (isinstance(handler, Callbacks) and kind in handler._handrail_kinds):
                if not isinstance(handler, Handler):
                    yield handler, handler
                elif method := _method_for(handler, kind):
                    if not served:
                        yield handler, method
                elif not served or _sees_everything(handler):
                    yield handler, handler.on_event
