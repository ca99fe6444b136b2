"""Write the payload classes of Copilot's events: `python copilot_events.py SCHEMA_JSON PACKAGE`.

SCHEMA_JSON is the runtime's `session-events.schema.json`. PACKAGE is a folder, which gets a module for each
of `_PARTS`. The output is formatted with ruff.

The classes are looser than the schema, because real frames are, and runtimes differ:

- An enum is its base type, bounds are dropped and unknown fields are ignored.
- An optional field may be null.
- The objects of a union become one class with the fields of all. Only its tag is required, so that a new
  variant decodes as a new enum value does. (msgspec's tagged unions refuse an unknown tag.)

Programs use these classes, so what PACKAGE holds already is never taken away. A class, event type or field
that the schema has dropped stays, a class that it has renamed keeps its name, and no field becomes required.
"""

from __future__ import annotations

import argparse
import ast
import json
import keyword
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

Schema = dict[str, Any]

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_PARTS = {
    "turns": r"(user|system)\.message|pending_messages\.modified|model\.call_(start|finished|final_result)"
    r"|assistant\.(message.*|reasoning.*|streaming_delta|turn_start|turn_end|usage|idle)"
    r"|session\.(start|idle|shutdown|usage_info|title_changed|tools_updated|managed_settings_resolved"
    r"|skills_loaded|mcp_servers_loaded)",
    "tools": r"(tool|external_tool|hook)\..*|permission\.(requested|completed)|assistant\.tool_call_delta"
    r"|session\.background_tasks_changed|sandbox\.decision",
    "others": r".*",
}
"""The event types of each module: those of any turn, those of a tool call, and the rest."""
_DOCSTRING = (
    '"""Copilot\'s event payloads. Written by sdk/codegen/copilot_events.py from the schema: do not edit."""'
)
_PART = """{docstring}

from typing import Any

import msgspec

from handrail.copilot._payload_parts import Payload
{imports}
{classes}
"""
_PACKAGE = """{docstring}

from typing import TYPE_CHECKING

from handrail.copilot._payload_parts import Payloads

__all__ = {names}
_EVENTS = {{{events}}}
PAYLOADS = Payloads(__name__, {parts}, _EVENTS, __all__)

if TYPE_CHECKING:
{imports}
else:
    __getattr__ = PAYLOADS.named
"""


class Field(NamedTuple):
    annotation: str
    required: bool


Classes = dict[str, dict[str, Field]]
"""By name, each with its fields by their keys on the wire."""


class Generator:
    """Collects a class for each event type, and for each object that one of them holds."""

    def __init__(self, schema: Schema) -> None:
        self.definitions: dict[str, Schema] = schema["definitions"]
        self.shapes: dict[str, list[Schema]] = {}
        self.classes: Classes = {}
        self.payloads: dict[str, str] = {}
        for event in self.variants(self.definitions["SessionEvent"]):
            event_type = event["properties"]["type"]["const"]
            # Named after the event type, so that users can guess it. The schema's own names are irregular.
            name = self.payloads[event_type] = f"{_pascal(event_type)}Data"
            self.define(name, self.variants(event["properties"]["data"]))

    def keep(self, earlier: Classes, payloads: dict[str, str]) -> None:
        """Add back what an earlier run wrote."""
        self.payloads |= payloads
        pairs = [(name, name) for name in earlier if name in self.classes]
        for old, new in pairs:  # which grows: a field's earlier class is paired with its present one
            for key, field in earlier[old].items():
                present = self.classes[new].get(key, field)
                pair = _class_in(field, earlier), _class_in(present, self.classes)
                if all(pair) and pair not in pairs:
                    pairs.append(pair)
        for old, new in pairs:
            fields = earlier[old] | self.classes[new]
            kept = {key for key in self.classes[new] if key in earlier[old] and earlier[old][key].required}
            self.classes[new] = {
                key: field if key in kept else field._replace(required=False) for key, field in fields.items()
            }
        for old, new in pairs:
            if old not in self.classes and new in self.classes and new not in earlier:
                self.rename(new, old)
        self.classes = earlier | self.classes

    def rename(self, name: str, to: str) -> None:
        self.classes[to] = self.classes.pop(name)
        self.payloads = {event: to if it == name else it for event, it in self.payloads.items()}
        for fields in self.classes.values():
            for key, field in fields.items():
                fields[key] = field._replace(annotation=re.sub(rf"\b{name}\b", to, field.annotation))

    def sources(self, package: str) -> dict[str, str]:
        """By module. A class is in the first part that needs it."""
        sources, imports, seen, undefined = {}, list[str](), set[str](), set(self.classes)
        for part, pattern in _PARTS.items():
            wanted = [name for event_type, name in self.payloads.items() if re.fullmatch(pattern, event_type)]
            names, classes = (
                list(self.in_order(sorted(self.classes if pattern == ".*" else wanted), seen)),
                [],
            )
            for name in names:
                classes.append(_class(name, self.classes[name], undefined))
                undefined.remove(name)
            sources[part] = _PART.format(
                docstring=_DOCSTRING, imports="".join(imports), classes="\n".join(classes)
            )
            if names:
                imports.append(f"from {package}.{part} import {', '.join(names)}\n")
        sources["__init__"] = _PACKAGE.format(
            docstring=_DOCSTRING,
            names=sorted(self.classes),
            events="".join(
                f"{event_type!r}: {name!r}," for event_type, name in sorted(self.payloads.items())
            ),
            parts=tuple(_PARTS),
            imports="".join(f"    {line}" for line in imports),
        )
        return sources

    def in_order(self, names: Iterable[str], seen: set[str]) -> Iterator[str]:
        """Each class after those that it holds. A quoted annotation is slow to make a decoder from."""
        for name in names:
            if name in self.classes and name not in seen:
                seen.add(name)
                for field in self.classes[name].values():
                    yield from self.in_order(_words(field.annotation), seen)
                yield name

    def variants(self, node: Schema) -> list[Schema]:
        """The alternatives that `node` stands for, with references followed and unions flattened."""
        if "$ref" in node:
            return self.variants(self.definitions[_referenced(node)])
        if "allOf" in node:
            raise ValueError("The schema uses allOf, which this generator does not know yet.")
        if options := node.get("anyOf") or node.get("oneOf"):
            return [variant for option in options for variant in self.variants(option)]
        if isinstance(node.get("type"), list):
            return [{**node, "type": kind} for kind in node["type"]]
        return [node]

    def annotation(self, nodes: list[Schema], name: str) -> str:
        """The type that holds any of `nodes`. An object with no name in the schema is called `name`."""
        variants = [variant for node in nodes for variant in self.variants(node)]
        references = {_referenced(o) for node in nodes for o in node.get("anyOf", [node]) if "$ref" in o}
        if len(references) == 1:
            name = references.pop()
        kinds = {variant.get("type") for variant in variants}
        if None in kinds:
            return "Any"
        types = [python for kind, python in _SCALARS.items() if kind in kinds]
        if items := [v.get("items", {}) for v in variants if v["type"] == "array"]:
            types.insert(0, f"list[{self.annotation(items, f'{name}Item')}]")
        if objects := [v for v in variants if v["type"] == "object"]:
            types.insert(0, self.object_annotation(objects, name))
        return " | ".join(types)

    def object_annotation(self, objects: list[Schema], name: str) -> str:
        if all("properties" in o for o in objects):
            self.define(name, objects)
            return name
        values = [o.get("additionalProperties") for o in objects]
        typed = [value if isinstance(value, dict) else {} for value in values]
        return f"dict[str, {self.annotation(typed, f'{name}Value')}]"

    def define(self, name: str, objects: list[Schema]) -> None:
        shape = [o for index, o in enumerate(objects) if o not in objects[:index]]
        if name in self.shapes:
            if self.shapes[name] != shape:
                raise ValueError(f"Two different objects would both be called {name}.")
            return
        self.shapes[name] = shape  # Before the fields, since an object may hold itself.

        fields: dict[str, list[Schema]] = {}
        for variant in shape:
            for key, node in variant.get("properties", {}).items():
                fields.setdefault(key, []).append(node)
        self.classes[name] = {}
        for key, nodes in fields.items():
            required = all(key in variant.get("required", ()) for variant in shape)
            if len(shape) > 1:
                required = required and all("const" in node for node in nodes)
            self.classes[name][key] = Field(self.annotation(nodes, name + _pascal(key)), required)


def written(source: str) -> tuple[Classes, dict[str, str]]:
    """The classes in an earlier run's output, and which of them belongs to each event type."""
    classes: Classes = {}
    payloads: dict[str, str] = {}
    for node in ast.parse(source).body:
        match node:
            case ast.ClassDef(name=name, body=body):
                classes[name] = dict(_written_field(it) for it in body if isinstance(it, ast.AnnAssign))
            case ast.Assign(targets=[ast.Name(id="_EVENTS")], value=table):
                payloads = ast.literal_eval(table)
    return classes, payloads


def _written_field(line: ast.AnnAssign) -> tuple[str, Field]:
    key, required = _camel(ast.unparse(line.target)), line.value is None
    if isinstance(line.value, ast.Call):
        given = {it.arg: ast.literal_eval(it.value) for it in line.value.keywords}
        key, required = given["name"], "default" not in given
    return key, Field(ast.unparse(line.annotation).strip("'"), required)


def _class_in(field: Field, classes: Classes) -> str:
    return next((word for word in _words(field.annotation) if word in classes), "")


def _words(annotation: str) -> list[str]:
    return re.findall(r"\w+", annotation)


def _class(name: str, fields: dict[str, Field], undefined: set[str]) -> str:
    lines = [_field(key, *field, undefined) for key, field in fields.items()]
    return "\n    ".join([f"class {name}(Payload, frozen=True, kw_only=True):", *(lines or ["pass"])])


def _field(key: str, annotation: str, required: bool, undefined: set[str]) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|\W", "_", key).lower().strip("_")
    if keyword.iskeyword(name):
        name += "_"
    if not required and annotation != "Any" and not annotation.endswith("None"):
        annotation += " | None"
    if undefined.intersection(_words(annotation)):
        annotation = repr(annotation)
    if _camel(name) != key:
        return f"{name}: {annotation} = msgspec.field(name={key!r}{'' if required else ', default=None'})"
    return f"{name}: {annotation}{'' if required else ' = None'}"


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _pascal(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", name))


def _referenced(node: Schema) -> str:
    return str(node["$ref"]).removeprefix("#/definitions/")


def _ruff(source: str, *arguments: str) -> str:
    # The project's settings apply whatever the working directory is.
    config = Path(__file__).resolve().parents[2] / "pyproject.toml"
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--config", str(config), "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the payload classes of Copilot's events.")
    parser.add_argument("schema", type=Path, help="the runtime's session-events.schema.json")
    parser.add_argument("output", type=Path, help="the package to write")
    arguments = parser.parse_args()
    generator = Generator(json.loads(arguments.schema.read_bytes()))
    generator.keep(*written("".join(file.read_text("utf-8") for file in arguments.output.glob("*.py"))))
    arguments.output.mkdir(exist_ok=True)
    folder = arguments.output.resolve()
    root = next(parent for parent in folder.parents if not (parent / "__init__.py").exists())
    for module, source in generator.sources(".".join(folder.relative_to(root).parts)).items():
        tidy = _ruff(_ruff(source, "check", "--fix", "--select", "F401,I,RUF022"), "format")
        (arguments.output / f"{module}.py").write_text(tidy, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
