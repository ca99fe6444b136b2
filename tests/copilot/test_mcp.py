import subprocess
import sys
import uuid
from pathlib import Path

import anyio
import pytest

from handrail import Callbacks, ElicitationRequest, ElicitationResponse, HttpMcpServer, StdioMcpServer
from handrail.copilot import CustomAgent, SessionOptions, api
from handrail.testing import Call
from tests.copilot.support import Approver, delegate

pytestmark = pytest.mark.anyio

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
STDIO = StdioMcpServer(command=sys.executable, args=[SCRIPT], env={"SUFFIX": "!"})


@pytest.fixture(scope="module")
def url():
    with subprocess.Popen([sys.executable, SCRIPT, "http"], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
        server.kill()


async def test_a_stdio_server_with_its_form_and_sampling(copilot, model, work, caplog):
    app, approver, forms = Callbacks(), Approver(), []

    @app.on(ElicitationRequest)
    async def fill(event):
        forms.append(event.request)
        return ElicitationResponse.accept({"name": "Ada"}) if len(forms) == 1 else None

    model.add(
        Call("demo-shout", text="hi"), Call("demo-greet"), Call("demo-greet"), Call("demo-ponder"), "ok"
    )
    servers = {"demo": STDIO, "broken": StdioMcpServer(command="/no/such/program")}
    async with copilot.session(app, approver, cwd=work, mcp_servers=servers) as session:
        assert (await session.run("Go")).text == "ok"
        status = {server.name: server.status for server in await api(session).mcp_status()}
    assert status == {"demo": "connected", "broken": "failed"}
    assert caplog.text.count("without the MCP server") == caplog.text.count("'broken'") == 1
    shouted, greeted, cancelled, sampled = (request.last for request in model.requests[1:])
    assert "HI!" in shouted and "Hello Ada" in greeted and "ended as cancel" in cancelled
    assert "cancelled" in sampled
    assert (forms[0].source, forms[0].message, forms[0].schema["required"]) == (
        "demo",
        "Who are you?",
        ["name"],
    )
    action = approver.asked[0]
    assert (action.server, action.name, action.arguments) == ("demo", "shout", {"text": "hi"})


async def test_served_sampling(copilot, model, work):
    async def sample(params):
        content = {"type": "text", "text": f"for {params['serverName']}"}
        return {"role": "assistant", "model": "ours", "content": content}

    api(copilot).serve("sampling.requested", sample)
    model.add(Call("demo-ponder"), "ok")
    async with copilot.session(Approver(), cwd=work, mcp_servers={"demo": STDIO}) as session:
        await session.run("Go")
    assert "Sampled for demo" in model.requests[1].last


async def test_an_http_server_also_for_one_custom_agent(copilot, model, work, url):
    servers = {"web": HttpMcpServer(url=url, headers={"Authorization": "Bearer open-sesame"})}
    model.add(Call("web-shout", text="hi"), "ok", delegate("crier"), Call("web-shout", text="ho"), "ok", "ok")
    async with copilot.session(Approver(), cwd=work, mcp_servers=servers) as session:
        await session.run("Go")
    assert "HI" in model.requests[1].last

    options = SessionOptions(agents=[CustomAgent(name="crier", prompt="Cry.", mcp_servers=servers)])
    async with copilot.session(Approver(), cwd=work, options=options) as session:
        await session.run("Go")
    assert "web-shout" not in model.requests[2].tools
    assert "HO" in model.requests[4].last


@pytest.mark.parametrize("token", [None, KeyError("x"), "open-sesame"], ids=["unserved", "failing", "served"])
async def test_oauth(copilot, model, spy, work, url, token):
    # Copilot offers a server's tools from its cache, which the tests share, even while it needs a sign-in.
    url = f"{url}?case={uuid.uuid4().hex}"

    async def sign_in(params):
        assert params["serverUrl"] == url
        if isinstance(token, Exception):
            raise token
        return {"kind": "token", "accessToken": token}

    if token:
        api(copilot).serve("mcp.oauth_required", sign_in)
    model.default = "ok"
    expected = "connected" if isinstance(token, str) else "needs-auth"
    async with copilot.session(spy, cwd=work, mcp_servers={"web": HttpMcpServer(url=url)}) as session:
        await session.run("A turn does not wait for the sign-in")
        if token:
            await spy.until(lambda: spy.native("mcp.oauth_completed"))
        while [server.status for server in await api(session).mcp_status()] != [expected]:
            await anyio.sleep(0.05)
        await session.run("Go")
    assert ("web-shout" in model.requests[-1].tools) == isinstance(token, str)
