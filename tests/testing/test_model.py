import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection, IncompleteRead

import pytest

from handrail.errors import StateError
from handrail.testing import Call, HttpError, Reply, ScriptedModel

HELLO = [{"role": "user", "content": "hello"}]


@contextmanager
def exchange(url, method, path, body=None):
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request(method, path, body, {"X-Probe": "yes"})
        with connection.getresponse() as response:
            yield response


def post(model, path="/v1/chat/completions", **body):
    return exchange(model.url, "POST", path, json.dumps({"model": "scripted", "messages": HELLO, **body}))


def ask(model, **body):
    with post(model, **body) as response:
        return json.load(response)


def said(model, **body):
    return ask(model, **body)["choices"][0]["message"]["content"]


def events(response):
    for line in response:
        if line.startswith(b"data: {"):
            yield json.loads(line.removeprefix(b"data: "))


def read_until(response, text):
    assert any(event["choices"][0]["delta"].get("content") == text for event in events(response))


def test_steps_are_used_in_order_and_then_run_out():
    with ScriptedModel("one", lambda request: request.last.upper()) as model:
        model.add(Reply(["th", "ree"]))
        assert [said(model), said(model, path="/chat/completions"), said(model)] == ["one", "HELLO", "three"]
        with post(model) as response:
            assert response.status == 400
            assert "run out" in json.load(response)["error"]["message"]
    assert len(model.requests) == 4


@pytest.mark.anyio
async def test_the_default_step_repeats_with_new_call_ids():
    async with ScriptedModel(default=Call("task", name="a", self="b")) as model:
        choices = [ask(model)["choices"][0] for _ in range(2)]
    first, second = (choice["message"]["tool_calls"][0] for choice in choices)
    assert choices[0]["finish_reason"] == "tool_calls"
    assert (
        first["function"] == second["function"] == {"name": "task", "arguments": '{"name": "a", "self": "b"}'}
    )
    assert first["id"] != second["id"]


def test_streaming():
    reply = Reply(["a", "é\n"], reasoning="hm", calls=[Call("x"), Call("y")], output_tokens=7)
    with ScriptedModel(reply) as model, post(model, stream=True) as response:
        chunks = list(events(response))
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert deltas[0]["reasoning_text"] == deltas[0]["reasoning_content"] == "hm"
    assert [delta["content"] for delta in deltas if "content" in delta] == ["a", "é\n"]
    calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
    assert [(call["index"], call["function"]["name"]) for call in calls] == [(0, "x"), (1, "y")]
    assert chunks[-1]["choices"][0]["finish_reason"] == "tool_calls"
    assert chunks[-1]["usage"] == {"prompt_tokens": 10, "completion_tokens": 7, "total_tokens": 17}


def test_the_rate_limit():
    with ScriptedModel(HttpError.rate_limit()) as model, post(model, stream=True) as response:
        assert (response.status, response.headers["Retry-After"]) == (429, "3600")
        assert json.load(response)["error"]["code"] == "user_weekly_rate_limited"


def test_a_held_reply_blocks_no_other_and_ends_when_released():
    hold = threading.Event()
    with ScriptedModel(Reply("held", hold=hold), "free") as model, post(model, stream=True) as response:
        read_until(response, "held")
        assert said(model) == "free"
        hold.set()
        assert response.read().endswith(b"data: [DONE]\n\n")


def test_closing_cuts_a_held_reply_and_frees_the_port():
    hold = threading.Event()
    model = ScriptedModel(Reply("held", hold=hold)).__enter__()
    url = model.url
    with post(model, stream=True) as response:
        read_until(response, "held")
        model.__exit__(None, None, None)
        with pytest.raises(IncompleteRead):
            response.read()
    assert not hold.is_set()
    with pytest.raises(ConnectionRefusedError), exchange(url, "GET", "/models"):
        pass
    with pytest.raises(StateError, match="not running"):
        _ = model.url


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_client_may_hang_up(capfd):
    hold = threading.Event()
    before = set(threading.enumerate())
    with ScriptedModel(Reply("held", calls=[Call("x")] * 100, hold=hold), "next") as model:
        with post(model, stream=True) as response:
            read_until(response, "held")
        hold.set()
        assert said(model) == "next"
        threads = set(threading.enumerate()) - before
    for thread in threads:
        thread.join()
    assert capfd.readouterr() == ("", "")


def test_what_a_request_shows():
    messages = [
        {"role": "system", "content": "rules"},
        {"role": "tool", "content": "old"},
        {"role": "user", "content": [{"type": "text", "text": "look \ud83d"}, {"type": "image_url"}]},
        {"role": "assistant", "content": None},
        {"role": "tool", "content": "first"},
        {"role": "tool", "content": "second"},
    ]
    with ScriptedModel("ok") as model:
        ask(model, messages=messages, tools=[{"type": "function", "function": {"name": "bash"}}])
    [request] = model.requests
    assert (request.model, request.messages, request.headers["x-probe"]) == ("scripted", messages, "yes")
    assert (request.tools, request.system, request.last) == (["bash"], "rules", "second")
    assert request.tool_results == ["first", "second"]
    assert request.text == "rules\nold\nlook \ud83d\n\nfirst\nsecond"


def test_only_a_title_call_is_answered_outside_the_script():
    def system(text):
        return [{"role": "system", "content": text}, *HELLO]

    title = system("You are a title generator.")
    with ScriptedModel("one", "two") as model:
        assert said(model, messages=title) == "Scripted session"
        assert model.requests == []
        assert said(model, messages=system("Summarise this, with a title.")) == "one"
        assert said(model, messages=title, tools=[{"function": {"name": "bash"}}]) == "two"


def test_a_body_may_come_in_chunks_and_a_bad_one_uses_no_step():
    body = json.dumps({"messages": HELLO}).encode()
    with ScriptedModel("ok") as model:
        for bad in (b"{", b"[]", b'{"messages": []}'):
            with exchange(model.url, "POST", "/chat/completions", bad) as response:
                assert response.status == 400
        with exchange(model.url, "POST", "/chat/completions", iter([body[:5], body[5:]])) as response:
            assert response.status == 200
    assert [request.last for request in model.requests] == ["hello"]


def test_a_function_that_raises_fails_the_call_and_the_block():
    with pytest.raises(ZeroDivisionError), ScriptedModel(lambda request: 1 / 0) as model:
        error = ask(model)["error"]
    assert "ZeroDivisionError" in error["message"]


def test_what_is_not_a_step_is_refused():
    with pytest.raises(TypeError, match="Reply"):
        ScriptedModel([Call("a"), Call("b")])
    with pytest.raises(TypeError, match="not None"), ScriptedModel(lambda request: None) as model:
        ask(model)


@pytest.mark.parametrize("service", [False, True])
def test_the_environment_holds_nothing_of_the_user(tmp_path, monkeypatch, service):
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "COPILOT_GITHUB_TOKEN", "COPILOT_HOME", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "of-the-user")
    with ScriptedModel() as model:
        env = model.copilot_env(tmp_path / "home", service=service)
        assert env["COPILOT_API_URL" if service else "COPILOT_PROVIDER_BASE_URL"].startswith(model.url)
    assert "of-the-user" not in env.values()
    assert env["HOME"] == str(tmp_path / "home")
    assert (tmp_path / "home").is_dir()
    assert ("COPILOT_OFFLINE" in env, "HTTPS_PROXY" in env) == (not service, service)


def test_the_copilot_service():
    with ScriptedModel() as model:
        with exchange(model.url, "GET", "/copilot_internal/user") as response:
            assert json.load(response)["endpoints"]["api"] == model.url
        with exchange(model.url, "GET", "/models") as response:
            assert [entry["id"] for entry in json.load(response)["data"]] == ["scripted", "other", "auto"]
        with exchange(model.url, "POST", "/telemetry", b"{}") as response:
            assert response.status == 404


def test_what_is_proxied_is_refused_and_recorded():
    with ScriptedModel() as model:
        targets = [("CONNECT", model.url.removeprefix("http://")), ("GET", f"{model.url}/models")]
        for method, target in targets:
            with exchange(model.url, method, target) as response:
                assert response.status == 403
    assert model.proxied == [" ".join(target) for target in targets]
