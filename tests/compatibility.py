"""Compares two listings in the format of `public_api.txt`, and says what the later one breaks."""

import ast
import re

REQUIRED = "required"


def breaks(old_listing, new_listing):
    old, new = _read(old_listing), _read(new_listing)
    for path in old:
        if path not in new:
            yield f"{path} is gone"
            continue
        (old_kind, old_parts, before), (kind, parts, after) = _resolved(old, path), _resolved(new, path)
        if kind != old_kind or not old_parts <= parts:
            yield f"{path} was a {old_kind} of {sorted(old_parts)}, and is a {kind} of {sorted(parts)}"
        for name, forms in before.items():
            for form in forms:
                if not any(_serves(form, other) for other in after.get(name, ())):
                    yield f"{path}: gone or changed: {ast.unparse(form)}"
        for name in after.keys() - before.keys():
            field = after[name][0]
            if isinstance(field, ast.AnnAssign) and _default(field) == REQUIRED and "__init__" not in after:
                yield f"{path}: the new field {name} has no default"


def _read(listing):
    """By path: its kind, its bases or alternatives, and the forms of each of its members."""
    entries = {}
    for block in re.split(r"\n(?=\S)", listing.strip()):
        head, *lines = re.split(r"\n    |; ", block.strip())
        path, mark, rest = re.fullmatch(r"([\w.]+)(\(| is | = | module|)(.*)", head).groups()
        kind = {"(": "class", " is ": "alias", " = ": "union", " module": "module", "": "function"}[mark]
        members = {}
        for line in lines:
            if found := re.match(r"((?:@\S+ )*)((?:async )?def .*)", line):
                line = "\n".join([*found[1].split(), f"{found[2]}: ..."])
            [node] = ast.parse(line).body
            name = getattr(node, "name", None) or re.match(r"\w+", line)[0]
            members.setdefault(name, []).append(node)
        entries[path] = kind, re.findall(r"[\w.]+", rest), members
    return entries


def _resolved(entries, path):
    """An entry with what it inherits, since a member may move to a base."""
    kind, parts, members = entries[path]
    if kind == "alias":
        return _resolved(entries, parts[0])
    for base in parts if kind == "class" else ():
        others = [other for other in entries if other != path and other.endswith(f".{base}")]
        beside = f"{path.rpartition('.')[0]}.{base}"
        members = _resolved(entries, beside if beside in others else others[0])[2] | members
    return kind, set(parts), members


def _serves(old, new):
    if type(old) is not type(new):
        return False
    if isinstance(old, ast.AnnAssign):
        return _same_type(old.annotation, new.annotation) and _default(old) in (REQUIRED, _default(new))
    if isinstance(old, ast.Assign):
        if isinstance(old.value, ast.Tuple) and isinstance(new.value, ast.Tuple):
            return _texts(new.value.elts)[: len(old.value.elts)] == _texts(old.value.elts)
        return ast.unparse(old) == ast.unparse(new)
    before, after = _parameters(old.args), _parameters(new.args)
    for name, (place, annotation, default) in before.items():
        now = after.pop(name, None)
        if not (now and now[0] == place and _same_type(annotation, now[1]) and default in (REQUIRED, now[2])):
            return False
    return (
        all(place == "keyword" and default != REQUIRED for place, _, default in after.values())
        and _texts(old.decorator_list) == _texts(new.decorator_list)
        and _same_type(old.returns, new.returns)
    )


def _parameters(arguments):
    """By name: how it is passed, its annotation and its default."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    places = [(number, each in arguments.posonlyargs) for number, each in enumerate(positional)]
    rows = [
        *zip(positional, places, defaults, strict=True),
        (arguments.vararg, "*", None),
        (arguments.kwarg, "**", None),
    ]
    rows += [
        (each, "keyword", it) for each, it in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    return {
        each.arg: (place, each.annotation, ast.unparse(default) if default else REQUIRED)
        for each, place, default in rows
        if each
    }


def _default(field):
    """How a field is converted or checked is no part of its signature."""
    if isinstance(field.value, ast.Call) and ast.unparse(field.value.func).endswith("field"):
        given = {keyword.arg: ast.unparse(keyword.value) for keyword in field.value.keywords}
        factory = given.get("factory") or given.get("default_factory")
        return f"{factory}()" if factory else given.get("default", REQUIRED)
    return ast.unparse(field.value) if field.value else REQUIRED


def _same_type(old, new):
    before, after = (node and ast.unparse(node) for node in (old, new))
    return before == after


def _texts(nodes):
    return [ast.unparse(node) for node in nodes]
