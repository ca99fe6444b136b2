"""Functions that the model can call."""

import inspect
import logging
import re
import textwrap
import typing
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import MethodType, NoneType, SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Generic, ParamSpec, Protocol, Self, TypeVar, overload

import anyio
import anyio.to_thread
import attrs
import msgspec

from handrail._util import _blobs, _json, _regex, _results, _schema
from handrail.errors import ToolError
from handrail.responses import Blob, ToolResponse

log = logging.getLogger("handrail")

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
F_co = TypeVar("F_co", covariant=True)

_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises):$|\w+\n-{3,}$|:(?:param|returns?|raises)\b)", re.M
)
_NAME = _regex.lazy(r"[a-zA-Z0-9_-]{1,64}")
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")


def _valid_name(_tool: object, _field: object, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(f"A tool's name is 1 to 64 letters, digits, '_' or '-', which {name!r} is not")


@attrs.frozen(kw_only=True, eq=False)
class Tool:
    """A tool on offer to the model.

    `@tool` makes one from a function, which can still be called as before. One built directly has no
    function: its calls go to `on_external_tool`.
    """

    name: str = attrs.field(validator=_valid_name)
    description: str
    schema: Mapping[str, Any] = attrs.field(factory=lambda: {"type": "object", "properties": {}})
    """The JSON schema of the arguments."""
    needs_approval: bool = False
    """Raise a `PermissionRequest` before each call."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"The tool {self.name!r} has no function")


@attrs.frozen(kw_only=True, eq=False)
class FunctionTool(Tool):
    function: Callable[..., Any]
    parameters: type[msgspec.Struct]
    unbound: bool
    is_async: bool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or not self.unbound:
            return self
        return attrs.evolve(self, function=MethodType(self.function, instance), unbound=False)

    async def invoke(self, arguments: Any) -> ToolResponse:
        """Validate the model's arguments, run the function and encode what comes of it."""
        try:
            return await self._run(arguments)
        except ToolError as error:
            return ToolResponse.failure(str(error))
        except Exception as error:
            log.exception("The tool %r failed", self.name)
            return ToolResponse.failure(f"The tool {self.name} failed with {type(error).__name__}.")

    async def _run(self, arguments: Any) -> ToolResponse:
        try:
            given = _schema.parse(_json.encode({} if arguments is None else arguments), self.parameters)
        except (msgspec.DecodeError, AssertionError) as error:
            return ToolResponse.failure(f"Invalid arguments for {self.name}: {error}")
        values = {k: v for k, v in msgspec.structs.asdict(given).items() if v is not msgspec.UNSET}
        call = partial(self.function, **values)
        if self.is_async:
            result = call()
        else:
            # Not the shared limiter: tools that wait for hours would hold up all other threads.
            alone = anyio.CapacityLimiter(1)
            # In a list, since trio refuses a function that turns out to return a coroutine.
            [result] = await anyio.to_thread.run_sync(
                lambda: [_finish_in_thread(call())], abandon_on_cancel=True, limiter=alone
            )
        if inspect.isawaitable(result):
            result = await result
        if hasattr(type(result), "__aiter__") and not isinstance(result, Iterable):
            result = await _results.collect(result)
        return _as_response(result)


def _finish_in_thread(result: Any) -> Any:
    """A lazy result, such as a database cursor, may block, and may work only in the thread that made it."""
    later = inspect.isawaitable(result) or not isinstance(result, Iterable)
    return result if later else _as_response(result)


def _as_response(result: Any) -> ToolResponse:
    match result:
        case ToolResponse():
            fault = next(filter(None, map(_blobs.fault, result.images)), None)
            return ToolResponse.failure(fault) if fault else result
        case Blob():
            return _as_response(ToolResponse(images=(result,)))
        case str():
            return ToolResponse(text=str.__str__(result))
    return ToolResponse(text="Done." if result is None else _results.as_json(result))


class _Method(Protocol[P, R_co]):
    """Takes `self` first. That name is what makes a tool bind to an instance."""

    def __call__(_, /, self: Any, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class _TypedTool(Tool, Generic[F_co]):
    """A `FunctionTool` as type checkers see it: a `Tool` that has its function's signature.

    It is generic in the whole function. With a `ParamSpec`, mypy takes a list of tools for a `list[object]`.
    """

    if TYPE_CHECKING:

        def __call__(self: "_TypedTool[Callable[P, R]]", /, *args: P.args, **kwargs: P.kwargs) -> R: ...

        @overload
        def __get__(self, instance: None, owner: type | None = None) -> Self: ...
        @overload
        def __get__(
            self: "_TypedTool[_Method[P, R]]", instance: object, owner: type | None = None
        ) -> "_TypedTool[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: object, owner: type | None = None) -> Self: ...
        def __get__(self, instance: object, owner: type | None = None) -> Any: ...


@overload
def tool(function: Callable[P, R], /) -> _TypedTool[Callable[P, R]]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, needs_approval: bool = False
) -> Callable[[Callable[P, R]], _TypedTool[Callable[P, R]]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    needs_approval: bool = False,
) -> Any:
    """Make a `Tool` of a function or a handler's method, from its signature and docstring.

    Args:
        name: What the model calls it; by default the function's name.
        description: What the model reads; by default the docstring, up to its first section.
        needs_approval: Raise a `PermissionRequest` before each call.

    Raises:
        TypeError: The function is a generator, or has a parameter that the model could not fill in.

    Example:
        ```python
        import handrail
        from handrail.testing import Call, FakeAgent

        @handrail.tool
        def owner(path: str) -> str:
            "Which team owns a file."
            return "storage" if path.startswith("db/") else "web"

        agent = FakeAgent(Call("owner", path="db/schema.sql"))
        result = await handrail.run("Who owns the schema?", agent=agent, tools=[owner])
        assert result.steps[0].output == "storage"
        ```
    """

    def build(function: Callable[..., Any]) -> Tool:
        source, fixed = _source(function)
        doc = inspect.getdoc(source) or ""
        title = getattr(function, "__name__", None) or getattr(source, "__name__", "")
        if _yields(function):
            raise TypeError(f"The tool {name or title} is a generator. Return its whole result instead.")
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in fixed]
        unbound = bool(parameters) and parameters[0].name == "self"
        struct = _parameter_struct(name or title, source, parameters[unbound:], doc)
        schema = _schema.schema_of(struct)
        del schema["title"]
        return FunctionTool(
            name=name or title,
            description=description or _SECTION.split(doc)[0].strip() or name or title,
            schema=schema,
            needs_approval=needs_approval,
            function=function,
            parameters=struct,
            unbound=unbound,
            is_async=inspect.iscoroutinefunction(function),
        )

    return build if function is None else build(function)


def _yields(function: Any) -> bool:
    """Not through `__wrapped__`, since a decorator may gather what is yielded."""
    if isinstance(function, partial):
        return _yields(function.func)
    called = function if inspect.isroutine(function) else function.__call__
    return inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called)


def _source(function: Any) -> tuple[Any, set[str]]:
    """The function that has the annotations, and the arguments that a `partial` has taken from the model."""
    if isinstance(function, partial):
        source, fixed = _source(function.func)
        return source, fixed | {
            *function.keywords,
            *list(inspect.signature(function.func).parameters)[: len(function.args)],
        }
    if hasattr(function, "__wrapped__") and not inspect.ismethod(function):
        return _source(function.__wrapped__)
    return (function if inspect.isroutine(function) else function.__call__), set()


def _hint(tool_name: str, source: Any, parameter: inspect.Parameter) -> Any:
    """Only this parameter's, since the return type may be imported for type checkers alone."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        scope = getattr(inspect.unwrap(source), "__globals__", {})
        hint = typing.get_type_hints(holder, scope, include_extras=True)["it"]
    except NameError as error:
        raise TypeError(
            f"The tool {tool_name} needs the type of {parameter.name} at run time, "
            f"at the top of its module: {error}"
        ) from None
    return _schema.decodable(hint)


def _as_meta(tool_name: str, name: str, mark: Any) -> msgspec.Meta:
    """A Pydantic `Field` in msgspec's terms. msgspec would pass over it, and let through what it stops."""
    rules = [
        {key: getattr(rule, key) for key in _BOUNDS if getattr(rule, key, None) is not None}
        for rule in getattr(mark, "metadata", ())
    ]
    if not (getattr(mark, "description", None) and all(rules)) or mark.validation_alias:
        raise TypeError(
            f"The tool {tool_name} cannot check {mark!r}. Annotate {name} with msgspec.Meta, "
            "or take a Pydantic model."
        )
    return msgspec.Meta(description=mark.description, **{k: v for rule in rules for k, v in rule.items()})


def _annotate(hint: Any, meta: msgspec.Meta) -> Any:
    """msgspec takes no bounds on `X | None`, only on the `X`."""
    inner = hint.__origin__ if typing.get_origin(hint) is Annotated else hint
    members = typing.get_args(inner) if _schema.is_union(inner) else ()
    if len(members) != 2 or NoneType not in members:
        return Annotated[hint, meta]
    kept = [mark for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, msgspec.Meta)]
    optional: Any = Annotated[members[members[0] is NoneType], meta]
    return Annotated[optional | None, msgspec.Meta(description=meta.description), *kept]


def _parameter_struct(
    tool_name: str, source: Any, parameters: list[inspect.Parameter], doc: str
) -> type[msgspec.Struct]:
    fields: list[Any] = []
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"The tool {tool_name} must take {parameter} by its name")
        hint, default = _hint(tool_name, source, parameter), parameter.default
        # Only a scalar is shown in the schema; for the rest the function's own default applies.
        if not isinstance(default, str | int | float | None):
            default = msgspec.NODEFAULT if default is parameter.empty else msgspec.UNSET
        for mark in (*getattr(hint, "__metadata__", ()), parameter.default):
            if type(mark).__module__.partition(".")[0] in ("pydantic", "annotated_types"):
                hint = _annotate(hint, _as_meta(tool_name, parameter.name, mark))
                if mark is parameter.default or default is msgspec.NODEFAULT:
                    default = _default_of(mark)
        if text := _parameter_doc(doc, parameter.name):
            hint = Annotated[hint, msgspec.Meta(description=text)]
        fields.append((parameter.name, hint, default))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _default_of(field: Any) -> Any:
    if field.is_required():
        return msgspec.NODEFAULT
    if isinstance(field.default, str | int | float | None):
        return field.default
    return msgspec.field(default_factory=partial(field.get_default, call_default_factory=True))


def _parameter_doc(doc: str, name: str) -> str:
    """What a reST, NumPy or Google docstring says of one parameter."""
    if not (section := _SECTION.search(doc)):
        return ""
    body = textwrap.dedent(doc[section.start() :])
    body = re.split(r"^(?:Returns|Yields|Raises)(?::|\n-{3,})$", body, flags=re.M)[0]
    for entry in (rf":param (?:[^:\n]+ )?{name}:", rf"{name}(?: : .*)?$", rf"{name}(?: \(.*?\))?:"):
        if found := re.search(rf"^( *){entry}(.*(?:\n\1 +\S.*)*)", body, re.M):
            return " ".join(found[2].split())
    return ""
