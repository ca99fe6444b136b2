"""The HTTP side of `ScriptedModel`: OpenAI's chat completions, and just enough of the Copilot API."""

from __future__ import annotations

import json  # Not msgspec, which refuses the lone surrogates that JavaScript agents send.
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from handrail.testing._model_steps import Call, HttpError, ModelRequest, Reply

_CAPABILITIES = {"supports": {"vision": True}, "limits": {"max_context_window_tokens": 128_000}}
_MODELS = [
    {"id": name, "name": name, "capabilities": _CAPABILITIES} for name in ("scripted", "other", "auto")
]


class Server:
    """A thread for each connection. Unlike `socketserver`, it stops at once and hangs up on its clients."""

    def __init__(self, answer: Callable[[ModelRequest], Reply | HttpError], proxied: list[str]) -> None:
        self.answer = answer
        self.proxied = proxied
        self.closed = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connections: set[socket.socket] = set()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._accept, name="ScriptedModel", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self.closed.set()
        # A connection is the one portable way to wake a thread that waits in `accept`.
        with socket.create_connection(self._listener.getsockname()):
            self._thread.join()
        self._listener.close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self.closed.is_set():
            with suppress(ConnectionError):
                connection, address = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=(connection, address), daemon=True).start()

    def _serve(self, connection: socket.socket, address: Any) -> None:
        # Clients hang up whenever a turn is cancelled.
        with connection, suppress(OSError):
            _Exchange(connection, address, self)  # type: ignore[arg-type]
        self._connections.discard(connection)


class _Exchange(BaseHTTPRequestHandler):
    server: Server  # type: ignore[assignment]
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _route(self) -> None:
        body = self._read_body()
        if not self.path.startswith("/"):
            self.server.proxied.append(f"{self.command} {self.path}")
            return self._fail(HttpError(403, "The scripted model forwards nothing."))
        match self.command, self.path.partition("?")[0].removeprefix("/v1"):
            case "POST", "/chat/completions":
                self._complete(body)
            case "GET", "/models":
                self._send(200, {"data": _MODELS})
            case "GET", "/copilot_internal/user":
                endpoints = {"api": self.server.url, "telemetry": f"{self.server.url}/telemetry"}
                user = {"login": "scripted", "copilot_plan": "individual_pro", "endpoints": endpoints}
                self._send(200, user | {"is_mcp_enabled": True})  # else the CLI drops every MCP server
            case _:
                self._fail(HttpError(404, f"The scripted model does not serve {self.command} {self.path}."))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = _route

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _complete(self, raw: bytes) -> None:
        try:
            body = json.loads(raw)
        except ValueError:
            body = None
        if not (isinstance(body, dict) and isinstance(body.get("messages"), list) and body["messages"]):
            return self._fail(HttpError(400, "The body must be a JSON object with `messages`."))
        request = ModelRequest(body, {name.lower(): value for name, value in self.headers.items()})
        reply = self.server.answer(request)
        if isinstance(reply, HttpError):
            return self._fail(reply)

        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": request.model}
        chunks = [reply.text] if isinstance(reply.text, str) else reply.text
        calls = [_tool_call(call) for call in reply.calls]
        finish = "tool_calls" if calls else "stop"
        # The Copilot API and other OpenAI-like servers name this field differently.
        reasoning = dict.fromkeys(
            ("reasoning_text", "reasoning_content") if reply.reasoning else (), reply.reasoning
        )
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        }
        if not body.get("stream"):
            self._hold(reply)
            message: dict[str, Any] = {"role": "assistant", "content": "".join(chunks), **reasoning}
            if calls:
                message["tool_calls"] = calls
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return self._send(200, {**head, "object": "chat.completion", "choices": [choice], "usage": usage})

        def emit(delta: dict[str, Any], finish: str | None = None, **more: Any) -> None:
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            self._event(json.dumps({**head, "object": "chat.completion.chunk", "choices": [choice], **more}))

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        emit({"role": "assistant", **reasoning})
        for chunk in filter(None, chunks):
            emit({"content": chunk})
        self._hold(reply)
        for index, call in enumerate(calls):
            emit({"tool_calls": [{"index": index, **call}]})
        emit({}, finish, usage=usage)
        self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _hold(self, reply: Reply) -> None:
        # A thread cannot wait on two events, and `hold` is the user's, so closing must not set it.
        while reply.hold is not None and not reply.hold.wait(0.05):
            if self.server.closed.is_set():
                raise ConnectionAbortedError

    def _event(self, data: str) -> None:
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))

    def _fail(self, error: HttpError) -> None:
        body = {"error": {"message": error.message, "type": "api_error", "code": error.code}}
        self._send(error.status, body, error.retry_after)

    def _send(self, status: int, body: object, retry_after: int | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(data)


def _tool_call(call: Call) -> dict[str, Any]:
    # Random, so that ids stay unique when a session is resumed against another server.
    function = {"name": call.name, "arguments": json.dumps(call.arguments, default=str)}
    return {"id": f"call_{uuid.uuid4().hex[:16]}", "type": "function", "function": function}
