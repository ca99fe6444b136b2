import json
import random

import pytest

from handrail import _json
from handrail.wire import codec, trace


def test_strings_survive_both_ways_with_only_lone_surrogates_replaced():
    generator = random.Random(7)
    alphabet = ["\ud83d", "\ude00", "😀", "\\", "u", "d83d", '"', "é", "\n"]
    for _ in range(2000):
        text = "".join(generator.choices(alphabet, k=6))
        paired = json.loads(json.dumps(text))  # joins the halves that happen to meet
        expected = "".join("\ufffd" if 0xD800 <= ord(letter) <= 0xDFFF else letter for letter in paired)
        assert codec.plain(codec.parse(json.dumps({"params": text}).encode()).params) == expected
        assert json.loads(_json.encode([text])) == [expected]


def test_flatten_cuts_only_what_is_too_deep():
    deep = b"[" * 5000 + b'"]\\""' + b"]" * 5000
    value = json.loads(codec.flatten(b'{"a": "[[[", "deep": %b, "z": [1]}' % deep))
    assert (value["a"], value["z"]) == ("[[[", [1])
    assert json.dumps(value["deep"]) == "[" * 99 + '"(nested too deeply)"' + "]" * 99


@pytest.mark.parametrize(
    ("kind", "path", "expected"),
    [(int, "ab", 3), (str, "ab", None), (int, "abc", None), (int, "x", None), (tuple[str, ...], "l", ("s",))],
)
def test_pick(kind, path, expected):
    assert codec.pick({"a": {"b": 3.0}, "l": ["s"]}, kind, *path) == expected


def test_mask_keeps_the_json_and_drops_the_secrets():
    secrets = {"gitHubToken": 'a"b', "apiKey": "k", "env": {"A": "}"}, "headers": [{"value": "]"}]}
    kept = {"inputTokens": 3, "text": 'say "token": "x"'}
    masked = json.loads(trace.mask(json.dumps(secrets | kept | {"note": "ghp_" + "x" * 36})))
    assert masked == dict.fromkeys([*secrets, "note"], "***") | kept
    assert trace.mask("https://u:pw@host/x?a=1&api_key=k") == "https://***@host/x?a=1&api_key=***"
