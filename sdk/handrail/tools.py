"""Functions that the model can call."""

import inspect
import logging
import re
import textwrap
import typing
from collections.abc import Callable, Mapping
from functools import partial
from types import MethodType
from typing import Annotated, Any, Self, overload

import anyio.to_thread
import attrs
import msgspec

from handrail import _json, _schema
from handrail.errors import ToolError
from handrail.responses import Blob, ToolResponse

log = logging.getLogger("handrail")

_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises):$|\w+\n-{3,}$|:(?:param|returns?|raises)\b)", re.M
)


def _valid_name(_tool: object, _field: object, name: str) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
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

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or not self.unbound:
            return self
        return attrs.evolve(self, function=MethodType(self.function, instance), unbound=False)

    async def invoke(self, arguments: Any) -> ToolResponse:
        """Validate the model's arguments, run the function and encode what comes of it."""
        try:
            given = _schema.parse(_json.encode({} if arguments is None else arguments), self.parameters)
        except msgspec.DecodeError as error:
            return ToolResponse.failure(f"Invalid arguments for {self.name}: {error}")
        values = {k: v for k, v in msgspec.structs.asdict(given).items() if v is not msgspec.UNSET}
        call = partial(self.function, **values)
        try:
            if inspect.iscoroutinefunction(self.function):
                result = call()
            else:
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
            return _as_response(await result if inspect.isawaitable(result) else result)
        except ToolError as error:
            return ToolResponse.failure(str(error))
        except Exception as error:
            log.exception("The tool %r failed", self.name)
            return ToolResponse.failure(f"The tool {self.name} failed with {type(error).__name__}.")


def _as_response(result: Any) -> ToolResponse:
    match result:
        case ToolResponse():
            return result
        case Blob():
            return ToolResponse(images=(result,))
        case str():
            return ToolResponse(text=result)
    return ToolResponse(text="Done." if result is None else _json.encode(result).decode())


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, needs_approval: bool = False
) -> Callable[[Callable[..., Any]], Tool]: ...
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
    """

    def build(function: Callable[..., Any]) -> Tool:
        doc = inspect.getdoc(function) or ""
        parameters = list(inspect.signature(function).parameters.values())
        unbound = bool(parameters) and parameters[0].name == "self"
        struct = _parameter_struct(function, parameters[unbound:], doc)
        schema = _schema.schema_of(struct)
        del schema["title"]
        return FunctionTool(
            name=name or function.__name__,
            description=description or _SECTION.split(doc)[0].strip() or function.__name__,
            schema=schema,
            needs_approval=needs_approval,
            function=function,
            parameters=struct,
            unbound=unbound,
        )

    return build if function is None else build(function)


def _parameter_struct(
    function: Callable[..., Any], parameters: list[inspect.Parameter], doc: str
) -> type[msgspec.Struct]:
    hints = typing.get_type_hints(function, include_extras=True)
    fields: list[Any] = []
    for parameter in parameters:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"The tool {function.__name__} must take {parameter} by its name")
        hint = hints.get(parameter.name, Any)
        if text := _parameter_doc(doc, parameter.name):
            hint = Annotated[hint, msgspec.Meta(description=text)]
        default = parameter.default
        if default is parameter.empty:
            fields.append((parameter.name, hint))
        else:
            # Only a scalar is shown in the schema; for the rest the function's own default applies.
            shown = isinstance(default, str | int | float | None)
            fields.append((parameter.name, hint, default if shown else msgspec.UNSET))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _parameter_doc(doc: str, name: str) -> str:
    """What a reST, NumPy or Google docstring says of one parameter."""
    section = _SECTION.search(doc)
    body = textwrap.dedent(doc[section.start() :]) if section else ""
    body = re.split(r"^(?:Returns|Yields|Raises)(?::|\n-{3,})$", body, flags=re.M)[0]
    for entry in (rf":param (?:[^:\n]+ )?{name}:", rf"{name}(?: : .*)?$", rf"{name}(?: \(.*?\))?:"):
        if found := re.search(rf"^( *){entry}(.*(?:\n\1 +\S.*)*)", body, re.M):
            return " ".join(found[2].split())
    return ""
