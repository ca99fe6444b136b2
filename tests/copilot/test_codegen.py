import contextlib
import importlib.util
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from handrail.copilot import _generated, payloads

GENERATOR = Path(__file__).parents[2] / "sdk" / "codegen" / "copilot_events.py"
TEXT = {"type": "string", "description": "Somebody else's prose."}


def ref(name):
    return {"$ref": f"#/definitions/{name}"}


def obj(*required, **properties):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def schema(events, **definitions):
    variants = [obj("type", "data", type={"const": name}, data=data) for name, data in events.items()]
    return {"definitions": {"SessionEvent": {"anyOf": variants}, **definitions}}


SCHEMA = schema(
    {
        "pot.filled": ref("Filling"),
        "pot.topped_up": ref("Filling"),
        "pot.emptied": obj(),
        "pot.oddNames": obj("from", **{"from": TEXT, "_meta": TEXT, "baseURL": TEXT, "snake_case": TEXT}),
        "cup.served": obj("drink", drink=ref("Drink"), tray=ref("Tray")),
    },
    Filling=obj(
        "waterMl",
        "source",
        waterMl={"type": "integer", "minimum": 1},
        source={"type": ["string", "null"]},
        heat=ref("Heat"),
        labels={"type": "array", "items": TEXT},
        readings={"type": "object", "additionalProperties": {"type": "number"}},
        anything={},
    ),
    Heat={"type": "string", "enum": ["hot", "cold"]},
    Drink={
        "anyOf": [
            obj("kind", "size", "leaf", kind={"type": "string", "const": "tea"}, size=TEXT, leaf=TEXT),
            obj("kind", "size", kind={"type": "string", "const": "coffee"}, size={"type": "integer"}),
        ]
    },
    Tray=obj(below=ref("Tray")),
)


def generate(folder, schema, name="pots"):
    (folder / "schema.json").write_text(json.dumps(schema))
    command = [sys.executable, GENERATOR, "schema.json", name]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def pots(tmp_path_factory):
    with generated(tmp_path_factory.mktemp("codegen"), SCHEMA) as module:
        yield module


@contextlib.contextmanager
def generated(folder, schema, name="pots"):
    result = generate(folder, schema, name)
    assert result.returncode == 0, result.stderr
    spec = importlib.util.spec_from_file_location(name, folder / name / "__init__.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    yield module
    for loaded in [it for it in sys.modules if it.partition(".")[0] == name]:
        del sys.modules[loaded]


def sources(module):
    return {file.name: file.read_text() for file in Path(module.__file__).parent.glob("*.py")}


def decode(module, event_type, **data):
    return msgspec.json.decode(json.dumps(data), type=module.PAYLOADS[event_type], strict=False)


def test_each_event_type_has_a_class_named_after_it(pots):
    assert {name: cls.__name__ for name, cls in pots.PAYLOADS.items()} == {
        "pot.filled": "PotFilledData",
        "pot.topped_up": "PotToppedUpData",
        "pot.emptied": "PotEmptiedData",
        "pot.oddNames": "PotOddNamesData",
        "cup.served": "CupServedData",
    }
    assert "prose" not in "".join(sources(pots).values())


def test_payloads_are_frozen_and_keyword_only(pots):
    with pytest.raises(TypeError):
        pots.PotFilledData(1, "tap")
    with pytest.raises(AttributeError):
        pots.PotFilledData(water_ml=1, source="tap").water_ml = 2


def test_decoding_is_looser_than_the_schema(pots):
    data = decode(pots, "pot.filled", waterMl=0.0, source=None, heat="warm", labels=None, anything=[1], new=1)
    assert data == pots.PotFilledData(water_ml=0, source=None, heat="warm", anything=[1])


@pytest.mark.parametrize(
    "data", [{}, {"waterMl": None}, {"waterMl": 1, "labels": [{}]}, {"waterMl": 1, "readings": {"a": []}}]
)
def test_a_payload_of_another_shape_is_refused(pots, data):
    with pytest.raises(msgspec.ValidationError):
        decode(pots, "pot.filled", source="tap", **data)


def test_names_that_are_not_plain_camel_case(pots):
    data = decode(pots, "pot.oddNames", **{"from": "a", "_meta": "b", "baseURL": "c", "snake_case": "d"})
    assert data == pots.PotOddNamesData(from_="a", meta="b", base_url="c", snake_case="d")


@pytest.mark.parametrize(
    "drink", [{"kind": "tea", "size": "big", "leaf": "green"}, {"kind": "coffee", "size": 2}, {"kind": "new"}]
)
def test_a_union_is_one_class_that_takes_new_variants(pots, drink):
    assert decode(pots, "cup.served", drink=drink).drink == pots.Drink(**drink)


def test_an_object_may_hold_itself(pots):
    data = decode(pots, "cup.served", drink={"kind": "tea"}, tray={"below": {}})
    assert data.tray == pots.Tray(below=pots.Tray())


@pytest.mark.parametrize(
    ("events", "message"),
    [({"a.b": obj(x=TEXT), "a_b": obj(y=TEXT)}, "both be called ABData"), ({"a": {"allOf": []}}, "allOf")],
)
def test_a_schema_that_would_come_out_wrong_is_refused(tmp_path, events, message):
    result = generate(tmp_path, schema(events))
    assert result.returncode != 0
    assert message in result.stderr
    assert not (tmp_path / "pots").exists()


def test_a_newer_schema_only_adds(pots, tmp_path):
    newer = schema(
        {
            "pot.filled": obj("waterMl", "heat", "spout", waterMl={"type": "integer"}, heat=TEXT, spout=TEXT),
            "pot.oddNames": obj(),
            "pot.washed": obj("soap", soap=TEXT),
            "cup.served": obj("drink", drink=ref("Beverage")),
        },
        Beverage=obj("kind", "milk", kind=TEXT, milk=TEXT),
    )
    shutil.copytree(
        Path(pots.__file__).parent, tmp_path / "newer_pots", ignore=shutil.ignore_patterns("__pycache__")
    )
    with generated(tmp_path, newer, "newer_pots") as module:
        assert set(module.__all__) == {*pots.__all__, "PotWashedData"}
        assert set(module.PAYLOADS) == {*pots.PAYLOADS, "pot.washed"}
        for name in pots.__all__:
            before, after = (msgspec.structs.fields(getattr(it, name)) for it in (pots, module))
            assert {(it.name, it.encode_name) for it in before} <= {(it.name, it.encode_name) for it in after}
            assert {it.name for it in before if it.required} >= {it.name for it in after if it.required}
        assert decode(module, "pot.filled", waterMl=1, spout="s").source is None
        served = decode(module, "cup.served", drink={"kind": "tea", "milk": "oat"})
        assert served.drink == module.Drink(kind="tea", milk="oat", leaf=None)
    once = sources(module)
    assert generate(tmp_path, newer, "newer_pots").returncode == 0
    assert sources(module) == once


def test_every_shipped_payload_is_public_and_has_a_decoder():
    assert len(set(_generated.PAYLOADS.values())) == 163
    for cls in _generated.PAYLOADS.values():
        assert getattr(payloads, cls.__name__) is cls
        msgspec.json.Decoder(cls)
    data = decode(_generated, "assistant.message_delta", messageId="m", deltaContent="hi")
    assert data == payloads.AssistantMessageDeltaData(message_id="m", delta_content="hi")


def test_a_class_that_two_parts_hold_is_one_class(tmp_path):
    events = {
        "user.message": obj(cup=ref("Cup")),
        "tool.used": obj(cup=ref("Cup")),
        "other": obj(cup=ref("Cup")),
    }
    with generated(tmp_path, schema(events, Cup=obj(size=TEXT)), "cups") as module:
        assert [decode(module, name, cup={}).cup for name in events] == [module.Cup()] * 3
        assert len({kind.__module__ for kind in module.PAYLOADS.values()}) == 3


def test_a_payload_that_the_release_pickled_loads():
    stored = b"cmsgspec._utils\nrebuild\n(chandrail.copilot._generated\nAbortData\n(dVreason\nVwhy\nstR."
    assert pickle.loads(stored) == payloads.AbortData(reason="why")
