import random

import pytest

from handrail import _forms

TITLED = [{"const": "a", "title": "First"}, {"const": "b", "title": "Second"}]
PICK = {"type": "array", "items": {"type": "string", "enum": ["a", "b", "c"]}, "minItems": 1, "maxItems": 2}

# A field's schema, values that fit it, and values that do not.
FIELDS = [
    ({"type": "string"}, ["", "é"], [1, None, True, ["a"], {}]),
    ({"type": "string", "minLength": 2, "maxLength": 3}, ["ab", "🙂🙂🙂"], ["a", "abcd"]),
    ({"type": "boolean"}, [True, False], [1, 0, "true", None]),
    ({"type": "integer"}, [0, -3, 2.0, 10**400], [True, 1.5, "1", float("inf")]),
    ({"type": "number", "minimum": 0, "maximum": 1.5}, [0, 1.5], [-0.1, 2, True, float("nan"), "1"]),
    ({"type": "string", "enum": ["a", "b"]}, ["a"], ["A", "", ["a"]]),
    ({"type": "string", "oneOf": TITLED}, ["b"], ["Second"]),
    ({"enum": [1, 2]}, [1, 2.0], [True, "1", [1]]),
    (PICK, [["a"], ("a", "c")], [[], ["a", "b", "c"], ["d"], ["a", "a"], "a", [["a"]]]),
    ({"type": "array", "items": {"anyOf": TITLED}}, [[], ["a", "b"]], [["First"]]),
    ({"type": "string", "format": "email"}, ["a@example.com"], ["a", "a@", "a b@c", "a@b\n"]),
    (
        {"type": "string", "format": "uri"},
        ["https://example.com/a?b", "urn:x"],
        ["example.com", "http://a b"],
    ),
    ({"type": "string", "format": "date"}, ["2028-02-29"], ["2030-02-29", "20300131", "2030-W01-1"]),
    (
        {"type": "string", "format": "date-time"},
        ["2030-01-31T09:00:00Z", "2030-01-31t09:00:00.5z", "2030-01-31T09:00:00+05:30"],
        ["2030-01-31", "2030-01-31T09:00:00", "2030-01-31T25:00:00Z"],
    ),
    ({"type": "string", "format": "new", "pattern": "^(a+)+$"}, ["a" * 100 + "!"], [1]),
    ({"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}], "default": None}, [1], [0, "1", None]),
    ({"type": ["boolean", "null"]}, [True], ["x", None]),
    ({"type": "new"}, ["x", 1, True, ["x"]], [None, {}]),
]


@pytest.mark.parametrize(("schema", "good", "bad"), FIELDS)
def test_values(schema, good, bad):
    form = {"type": "object", "properties": {"x": schema}}
    for value in good:
        _forms.check(form, {"x": value})
    for value in bad:
        with pytest.raises(ValueError, match=r"^'x' must "):
            _forms.check(form, {"x": value})


def test_every_fault_is_named():
    properties = {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 18}, "note": {}}
    with pytest.raises(ValueError) as caught:
        _forms.check({"properties": properties, "required": ["name"]}, {"age": 3, "nmae": "x"})
    assert str(caught.value) == (
        "'name' is required; 'age' must be at least 18; 'nmae' is not a field of this form"
    )


def test_no_schema_takes_no_content():
    _forms.check(None, None)
    _forms.check(None, {})
    with pytest.raises(ValueError, match="not a field"):
        _forms.check(None, {"x": 1})


def test_fields_carry_what_a_prompt_shows():
    properties = {
        "a": {"type": "string", "title": "A", "description": "Why", "oneOf": TITLED, "default": "b"},
        "b": {"type": "string", "enum": ["x", "y"], "enumNames": ["Ex"]},
    }
    a, b, c = _forms.fields({"properties": properties, "required": ["c", "b"]})
    assert (a.title, a.description, a.default, a.required) == ("A", "Why", "b", False)
    assert a.choices == (("a", "First"), ("b", "Second"))
    assert (b.title, b.required, b.choices) == ("b", True, (("x", "Ex"), ("y", "y")))
    assert (c.name, c.type, c.required) == ("c", None, True)


def test_no_schema_however_broken_gives_another_error():
    rng = random.Random(4)
    keys = ["type", "enum", "enumNames", "oneOf", "anyOf", "const", "items", "format", "minimum", "maxLength"]
    leaves = [None, True, 1, 2.5, "x", "null", "date", "string", "array", "integer", "boolean"]

    def anything(depth):
        match rng.randrange(3) if depth else 0:
            case 0:
                return rng.choice(leaves)
            case 1:
                return [anything(depth - 1) for _ in range(rng.randrange(3))]
        return {key: anything(depth - 1) for key in rng.sample(keys, 4)}

    refused = 0
    for _ in range(3000):
        try:
            _forms.check({"properties": {"x": anything(3)}, "required": anything(1)}, {"x": anything(1)})
        except ValueError:
            refused += 1
    assert 0 < refused < 3000
