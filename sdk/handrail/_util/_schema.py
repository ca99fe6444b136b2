"""JSON schemas and validation for users' types: msgspec, attrs, dataclasses, Pydantic, and unions of them.

Pydantic models are recognised by their methods, so that Pydantic is never imported. In place of a type
there may also be a JSON Schema, as a dictionary.
"""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePath
from types import GenericAlias, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from handrail._util import _descriptions, _json, _json_schema

_Schema = dict[str, Any]


class _Choice(type):
    """Stands for a union that msgspec cannot decode, such as one of two dataclasses."""

    members: tuple[Any, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        return True  # msgspec checks what a hook returns


def is_union(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType)


def decodable(kind: Any) -> Any:
    """`kind`, with a `_Choice` for each union that needs one, inside containers too."""
    if is_union(getattr(kind, "__value__", None)):  # a `type` statement
        kind = kind.__value__
    origin, given = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return Annotated[decodable(given[0]), *given[1:]]
    members = tuple(map(decodable, given))
    if is_union(kind):
        try:
            msgspec.json.Decoder(kind)
        except TypeError:
            return _Choice("Choice", (), {"members": members})
    return kind if members == given else GenericAlias(origin, members)


def schema_of(kind: Any) -> _Schema:
    """The schema of `kind`, with its root spelled out, as model APIs require. Raises `TypeError`."""
    if isinstance(kind, Mapping):
        schema: _Schema = msgspec.json.decode(_json.encode(dict(kind)))
        _json_schema.check_supported(schema)
        return schema
    root = _generate(decodable(kind), "")
    definitions = root.pop("$defs", {})
    if reference := root.pop("$ref", None):
        name = reference.rpartition("/")[2]
        root = definitions[name] | root
        if msgspec.json.encode(reference) not in msgspec.json.encode(definitions):
            del definitions[name]
    return root | {"$defs": definitions} if definitions else root


def _generate(kind: Any, prefix: str) -> _Schema:
    """A schema whose references have `prefix` before each name, and whose `$defs` do not yet."""
    classes = _descriptions.classes_in(kind)
    components = partial(
        msgspec.json.schema_components,
        [kind, *(each.cls for each in classes)],
        ref_template=f"#/$defs/{prefix}{{name}}",
    )
    # The first pass only learns which names msgspec takes.
    definitions: _Schema = dict.fromkeys(components(schema_hook=lambda _: {"type": "object"})[1])

    def merge(generate: Callable[[str], _Schema]) -> _Schema:
        """Take in the definitions of a schema made apart, under other names if theirs mean something else."""
        for number in itertools.count(1):
            mark = f"{number}_" if number > 1 else ""
            schema = generate(prefix + mark)
            theirs = {mark + name: part for name, part in schema.pop("$defs", {}).items()}
            if all(definitions.get(name, part) == part for name, part in theirs.items()):
                break
        definitions.update(theirs)
        return schema

    def describe(model: Any) -> _Schema:
        if isinstance(model, _Choice):
            return {"anyOf": [merge(partial(_generate, member)) for member in model.members]}
        if issubclass(model, PurePath):
            return {"type": "string"}
        if not hasattr(model, "model_json_schema"):
            raise NotImplementedError
        return merge(lambda start: model.model_json_schema(ref_template=f"#/$defs/{start}{{model}}"))

    (root, *references), own = components(schema_hook=describe)
    for each, reference in zip(classes, references, strict=True):
        _descriptions.add_to(own[reference["$ref"].removeprefix(f"#/$defs/{prefix}")], each)
    return root | {"$defs": definitions | own}


def parse(text: str | bytes, kind: Any) -> Any:
    """JSON text as a `kind`. Raises `msgspec.DecodeError` with the place of the fault."""
    if isinstance(kind, Mapping):
        value = msgspec.json.decode(text)
        _json_schema.validate(value, schema_of(kind))
        return value
    is_struct = type(kind) is type(msgspec.Struct)  # as a tool's parameters are, on each call
    return msgspec.json.decode(text, type=kind if is_struct else decodable(kind), dec_hook=_validate)


def _validate(model: Any, value: Any) -> Any:
    if isinstance(model, _Choice):
        return _choose(model.members, value)
    if issubclass(model, PurePath):
        return model(value)
    return model.model_validate_json(msgspec.json.encode(value))


def _choose(members: tuple[Any, ...], value: Any) -> Any:
    """Of the members that fit, the first that drops the fewest of the value's keys."""
    fits, faults = [], []
    for member in members:
        try:
            fits.append((member, parse(msgspec.json.encode(value), member)))
        except (msgspec.ValidationError, AssertionError) as error:
            faults.append(f"as {getattr(member, '__name__', member)}: {error}")
    if not fits:
        raise ValueError(f"It fits none of the choices ({'; '.join(faults)})")
    if len(fits) > 1:
        fits.sort(key=lambda fit: _json_schema.count_unknown_keys(value, schema_of(fit[0])))
    return fits[0][1]
