"""The flat JSON schema of an elicitation: its fields, and whether values fit them.

The schema is the agent's, so it is read leniently: a keyword that we cannot read constrains nothing, and
`pattern` is never run, since a regular expression can take for ever. The values are read strictly.
"""

import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

import attrs

_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "string": ("text", lambda value: isinstance(value, str)),
    "boolean": ("true or false", lambda value: isinstance(value, bool)),
    "number": ("a number", lambda value: _is_number(value)),
    "integer": ("a whole number", lambda value: _is_number(value) and value % 1 == 0),
    "array": ("a list", lambda value: isinstance(value, list | tuple) and all(map(_is_scalar, value))),
}
_BOUNDS = {
    "string": ("minLength", "maxLength", "have {} characters"),
    "array": ("minItems", "maxItems", "have {} items"),
    "number": ("minimum", "maximum", "be {}"),
    "integer": ("minimum", "maximum", "be {}"),
}
_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = _DAY + r"[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"
_FORMATS: dict[str, tuple[str, str, Callable[[str], object]]] = {
    "email": ("an email address", r"[^@\s]+@[^@\s]+", str),
    "uri": ("a URI, such as https://example.com", r"[A-Za-z][A-Za-z0-9+.-]*:\S*", str),
    "date": ("a date, such as 2030-01-31", _DAY, date.fromisoformat),
    "date-time": ("a time with its zone, such as 2030-01-31T09:00:00Z", _MOMENT, datetime.fromisoformat),
}


@attrs.frozen(kw_only=True)
class Field:
    """One property of a form."""

    name: str
    title: str
    description: str
    type: str | None
    """A key of `_TYPES`, or `None` if the schema names no type that we know. Then any of them fits."""
    required: bool
    default: Any
    choices: tuple[tuple[Any, str], ...]
    """The values on offer, each with its label; for an array, those of its items. Empty if any will do."""
    format: str | None
    least: float | None
    most: float | None
    """The bounds of a number, of a text's length, or of an array's."""

    def problem(self, value: Any) -> str | None:
        """Why `value` does not fit, in words that follow the field's name, or `None` if it does."""
        if self.type is None:
            if not any(fits(value) for _, fits in _TYPES.values()):
                return "must be text, a number, true, false or a list of those"
        elif not _TYPES[self.type][1](value):
            return f"must be {_TYPES[self.type][0]}"
        if self.choices:
            offered = {_key(choice) for choice, _ in self.choices}
            given = [_key(item) for item in value] if self.type == "array" else [_key(value)]
            if not offered.issuperset(given):
                return f"must be among {[choice for choice, _ in self.choices]}"
            if len(set(given)) < len(given):
                return "must not repeat a choice"
        if self.type in _BOUNDS:
            size = value if _is_number(value) else len(value)
            if self.least is not None and size < self.least:
                return "must " + _BOUNDS[self.type][2].format(f"at least {self.least}")
            if self.most is not None and size > self.most:
                return "must " + _BOUNDS[self.type][2].format(f"at most {self.most}")
        if self.type == "string" and self.format in _FORMATS and not _has_format(value, self.format):
            return f"must be {_FORMATS[self.format][0]}"
        return None


def fields(schema: Mapping[str, Any] | None) -> list[Field]:
    """The form's fields, in its order."""
    properties = _get(schema, "properties", dict) or {}
    required = dict.fromkeys(name for name in _get(schema, "required", list) or () if isinstance(name, str))
    return [_field(name, properties.get(name), name in required) for name in properties | required]


def check(schema: Mapping[str, Any] | None, content: Mapping[str, Any] | None) -> None:
    """Raise `ValueError`, naming every field at fault, unless `content` fills in the form."""
    left = dict(content or {})
    problems = []
    for field in fields(schema):
        if field.name not in left:
            problem = "is required" if field.required else None
        else:
            problem = field.problem(left.pop(field.name))
        if problem:
            problems.append(f"{field.name!r} {problem}")
    problems += [f"{name!r} is not a field of this form" for name in left]
    if problems:
        raise ValueError("; ".join(problems))


def _field(name: str, schema: Any, required: bool) -> Field:
    schema = _without_null(schema)
    kind = _get(schema, "type", str)
    least, most, _ = _BOUNDS.get(kind, ("", "", ""))
    return Field(
        name=name,
        title=_get(schema, "title", str) or name,
        description=_get(schema, "description", str) or "",
        type=kind if kind in _TYPES else None,
        required=required,
        default=schema.get("default"),
        choices=_choices(schema.get("items") if kind == "array" else schema),
        format=_get(schema, "format", str),
        least=schema[least] if _is_number(schema.get(least)) else None,
        most=schema[most] if _is_number(schema.get(most)) else None,
    )


def _without_null(schema: Any) -> dict[str, Any]:
    """Generators write an optional field as "this type or null". A form leaves such a field out instead."""
    if not isinstance(schema, dict):
        return {}
    kinds = [kind for kind in _get(schema, "type", list) or () if kind != "null"]
    if len(kinds) == 1:
        return schema | {"type": kinds[0]}
    options = [option for option in _get(schema, "anyOf", list) or () if _get(option, "type", str) != "null"]
    if len(options) == 1 and _get(options[0], "type", str):
        return dict(options[0] | schema)
    return schema


def _choices(schema: Any) -> tuple[tuple[Any, str], ...]:
    values = _get(schema, "enum", list) or []
    labels = dict(enumerate(_get(schema, "enumNames", list) or ()))
    options = _get(schema, "oneOf", list) or _get(schema, "anyOf", list) or ()
    if not values and all(isinstance(option, dict) and "const" in option for option in options):
        values = [option["const"] for option in options]
        labels = {index: option.get("title") for index, option in enumerate(options)}
    return tuple((value, str(labels.get(i) or value)) for i, value in enumerate(values) if _is_scalar(value))


def _get(schema: Any, key: str, kind: type) -> Any:
    value = schema.get(key) if isinstance(schema, Mapping) else None
    return value if isinstance(value, kind) else None


def _is_number(value: Any) -> bool:
    return type(value) is int or (isinstance(value, float) and math.isfinite(value))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bool) or _is_number(value)


def _key(value: Any) -> tuple[bool, Any]:
    # To Python, True is 1. A list is no choice, and could not be hashed.
    return isinstance(value, bool), value if _is_scalar(value) else None


def _has_format(value: str, name: str) -> bool:
    _, shape, parse = _FORMATS[name]
    try:
        parse(value.upper())
    except ValueError:
        return False
    return re.fullmatch(shape, value) is not None
