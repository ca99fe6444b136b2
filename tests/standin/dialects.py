"""The stand-in's three protocols. Only the standard library is used, so that it starts quickly."""

import itertools
import json
import os
import threading
import time
import traceback

from scene import Scene

UUID = "7d4ad1f6-0c3a-4c4e-9d55-3f6f3f0f2b11"


class Refusal(Exception):
    pass


class Peer:
    handshake = "initialize"

    def __init__(self, source, output):
        self.source = os.fdopen(os.dup(source), "rb")
        self.output = output
        self.writing = threading.RLock()
        self.cues = threading.Semaphore(0)
        self.numbers = itertools.count(1)
        self.scenes, self.answers, self.answered = {}, {}, {}
        self.forgotten = set()
        self.heard = 0

    def read(self):
        return self.source.readline()

    def pack(self, body):
        return body + b"\n"

    def message(self, **fields):
        text = json.dumps({"jsonrpc": "2.0", **fields}, ensure_ascii=False, separators=(",", ":"))
        return self.pack(
            text.encode(errors="backslashreplace")
        )  # half an emoji is escaped, as JavaScript does

    def write(self, data):
        with self.writing:
            view = memoryview(data)
            while view:
                view = view[os.write(self.output, view) :]

    def serve(self):
        while self.step():
            pass
        Scene(self).play(os.environ.get("STANDIN_EOF", ""))
        os._exit(0)

    def step(self):
        """Handle one message. False at the end of the input."""
        if not (body := self.read()):
            return False
        self.heard = time.perf_counter()
        message = json.loads(body)
        method, params, call = message.get("method"), message.get("params") or {}, message.get("id")
        if method is None:
            self.settle(call, message.get("result", message.get("error")))
            return True
        if method == self.handshake:
            Scene(self).play(os.environ.get("STANDIN_START", ""))
        elif method == "cue":
            self.cues.release()
        try:
            result = self.handle(method, params, call)
            if result is not None and call is not None:
                self.write(self.message(id=call, result=result))
        except Refusal as refusal:
            self.write(self.message(id=call, error={"code": refusal.args[0], "message": refusal.args[1]}))
        return True

    def open(self, session, params):
        Scene(self, session).play(os.environ.get("STANDIN_CREATE", ""))

    def start(self, session, prompt, call, params):
        scene = self.scenes[session] = Scene(self, session, call, params)

        def play():
            try:
                scene.play(prompt[1:]) if prompt.startswith("!") else scene.text(prompt)
                scene.end()
            except Exception:
                traceback.print_exc()
                os._exit(70)

        if prompt.startswith("!round_trips"):  # reads for itself, so that no switch of threads is timed
            play()
        else:
            threading.Thread(target=play, daemon=True).start()

    def cancel(self, session):
        if scene := self.scenes.get(session):
            scene.cancelled.set()
            for event in scene.waits:
                event.set()

    def expect(self, key, scene):
        event = self.answered[key] = threading.Event()
        scene.waits.append(event)
        if scene.cancelled.is_set():
            event.set()

    def settle(self, key, answer):
        if isinstance(key, dict | list) or key not in self.answered:  # a test made this request up
            return
        if key in self.answers:
            os._exit(71)  # answered twice
        self.answers[key] = answer, self.heard
        self.answered[key].set()


class Copilot(Peer):
    handshake = "connect"

    def read(self):
        header = self.source.readline()
        return header and self.source.readline() and self.source.read(int(header.split(b":")[1]))

    def pack(self, body):
        return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)

    def handle(self, method, params, call):
        session = params.get("sessionId")
        if session in self.forgotten:
            raise Refusal(-32603, f"Request {method} failed with message: Session not found: {session}")
        if method in ("connect", "ping"):
            return {"ok": True, "protocolVersion": 3, "version": "stand-in"}
        if method in ("session.create", "session.resume"):
            self.open(session, params)
            return {"sessionId": session}
        if method in ("session.send", "session.sendAndWait"):  # the official SDK calls the second
            params["wait"] = method == "session.sendAndWait"
            if not params["wait"] and "reply_last" not in params["prompt"][:20]:
                self.write(self.message(id=call, result={"messageId": UUID}))
            if "stale_idle" in params["prompt"][:20]:
                self.write(self.event(session, "session.idle", {}))
            self.write(self.event(session, "user.message", {"content": "go", "messageId": UUID}))
            self.start(session, params["prompt"], call, params)
            return None
        if method == "session.abort":
            self.cancel(session)
        elif method == "session.detach":
            self.scenes.pop(session, None)
        elif ".handlePending" in method:
            self.settle(params["requestId"], params.get("result", params.get("response")))
        return {"success": True}

    def event(self, session, name, data):
        event = {
            "type": name,
            "data": data,
            "id": UUID,
            "timestamp": "2026-01-01T00:00:00.000Z",
            "parentId": UUID,
        }
        return self.message(method="session.event", params={"sessionId": session, "event": event})

    def chunk(self, session, text):
        return self.event(session, "assistant.message_delta", {"messageId": UUID, "deltaContent": text})

    def tool_call(self, session, arguments):
        data = {"toolCallId": "call_1", "toolName": "bash", "arguments": arguments}
        return self.event(session, "tool.execution_start", data)

    def mix(self, session):
        """One model call that streams some text and runs a tool, in the real runtime's order."""
        context = {"tokenLimit": 128000, "currentTokens": 8540, "messagesLength": 2}
        usage = {"model": "m", "inputTokens": 8540, "outputTokens": 50, "cost": 1.0, "duration": 107}
        arguments = {"command": "pytest -q", "description": "Run the tests"}
        requests = [{"toolCallId": "call_1", "name": "bash", "arguments": arguments, "type": "function"}]
        message = {"messageId": UUID, "content": "word " * 8, "toolRequests": requests}
        result = {"toolCallId": "call_1", "success": True, "result": {"content": "test_a.py ....\n" * 70}}
        progress = self.event(session, "assistant.streaming_delta", {"totalResponseSizeBytes": 5})
        return [
            self.event(session, "assistant.turn_start", {"turnId": "0"}),
            self.event(session, "session.usage_info", context),
            self.event(session, "assistant.message_start", {"messageId": UUID}),
            *[progress, self.chunk(session, "word ")] * 8,
            self.event(session, "assistant.usage", usage),
            self.event(session, "assistant.message", message),
            self.tool_call(session, arguments),
            self.event(
                session, "tool.execution_partial_result", {"toolCallId": "call_1", "partialOutput": "."}
            ),
            self.event(session, "tool.execution_complete", result),
            self.event(session, "assistant.turn_end", {"turnId": "0"}),
        ]

    def question(self, session, kind, changes):
        key = f"r{next(self.numbers)}"
        shell = {
            "kind": "shell",
            "toolCallId": "call_1",
            "fullCommandText": "ls",
            "intention": "List",
            "commands": [{"identifier": "ls", "readOnly": True}],
            "possiblePaths": [],
            "possibleUrls": [],
            "hasWriteFileRedirection": False,
            "canOfferSessionApproval": False,
        }
        call = {"sessionId": session, "toolCallId": "call_1", "toolName": "echo", "arguments": {"text": "hi"}}
        name, data = {
            "permission": ("permission", {"permissionRequest": shell}),
            "tool": ("external_tool", call),
            "question": ("user_input", {"question": "Which?", "choices": ["red"]}),
        }[kind]
        return key, self.event(session, f"{name}.requested", {"requestId": key, **data, **changes})

    def withdrawal(self, session, key):
        return self.event(
            session, "permission.completed", {"requestId": key, "result": {"kind": "cancelled"}}
        )

    def ending(self, scene, changes):
        data = {"aborted": True} if scene.cancelled.is_set() else {}
        idle = self.event(scene.session, "session.idle", data | changes)
        if scene.params["wait"]:
            return idle + self.message(id=scene.call, result={"aborted": False, "completionEventId": UUID})
        return idle

    def novelty(self, session):
        return self.event(session, "new.thing", {"a": 1}) + self.event(
            session, "assistant.usage", {"model": []}
        )


class ZeroClaw(Peer):
    def handle(self, method, params, call):
        session = params.get("session_id")
        if session in self.forgotten:
            raise Refusal(-32000, "Session not found")
        if method == "initialize":
            return {"protocol_version": 1, "server_version": "stand-in", "server_pid": os.getpid()}
        if method == "agents/list":
            return {"agents": [{"alias": "test", "enabled": True, "channels": []}]}
        if method.startswith("session/list"):
            stamp = "2026-01-01T00:00:00Z"
            row = {"created_at": stamp, "last_activity": stamp, "message_count": 2}
            return {"sessions": [{"session_id": key, **row} for key in self.scenes]}
        if method == "session/new":
            session = session or f"s{next(self.numbers)}"
            self.open(session, params)
            return {"session_id": session, "agent_alias": "test", "message_count": 0, "workspace_dir": "/"}
        if method == "session/prompt":
            return self.start(session, params["prompt"], call, params)
        if method == "session/cancel":
            self.cancel(session)
        elif method == "session/approve":
            self.settle(params["request_id"], params["decision"])
        return {"session_id": session, "acknowledged": True}

    def event(self, session, name, data):
        return self.message(method="session/update", params={"type": name, "session_id": session, **data})

    def chunk(self, session, text):
        return self.event(session, "agent_message_chunk", {"text": text})

    def tool_call(self, session, arguments):
        return self.event(
            session, "tool_call", {"tool_call_id": "c", "name": "shell", "raw_input": arguments}
        )

    def question(self, session, kind, changes):
        key = f"r{next(self.numbers)}"
        if kind == "question":
            choice = {"type": "string", "oneOf": [{"const": "choice-0", "title": "red"}]}
            form = {"type": "object", "properties": {"choice": choice}, "required": ["choice"]}
            params = {"sessionId": session, "mode": "form", "message": "Which?", "requestedSchema": form}
            return key, self.message(id=key, method="elicitation/create", params=params | changes)
        data = {
            "request_id": key,
            "tool_name": "shell",
            "arguments_summary": "command: ls",
            "timeout_secs": 120,
        }
        return key, self.event(session, "approval_request", data | changes)

    def ending(self, scene, changes):
        outcome = "cancelled" if scene.cancelled.is_set() else "completed"
        data = {"outcome": outcome, "content": "".join(scene.said)} | changes
        return self.event(scene.session, "turn_complete", data) + self.message(id=scene.call, result={})

    def novelty(self, session):
        return self.event(session, "new.thing", {"a": 1}) + self.event(session, "plan", {"entries": 3})


class Acp(Peer):
    def handle(self, method, params, call):
        session = params.get("sessionId")
        if session in self.forgotten:
            raise Refusal(-32002, "Session not found")
        if method == "initialize":
            abilities = {"loadSession": True, "mcpCapabilities": {"http": True}}
            return {"protocolVersion": 1, "agentCapabilities": abilities}
        if method == "session/new":
            session = f"s{next(self.numbers)}"
            self.open(session, params)
            return {"sessionId": session}
        if method == "session/prompt":
            return self.start(session, params["prompt"][-1]["text"], call, params)
        if method == "session/cancel":
            self.cancel(session)
        return {}

    def event(self, session, name, data):
        update = {"sessionUpdate": name, **data}
        return self.message(method="session/update", params={"sessionId": session, "update": update})

    def chunk(self, session, text):
        return self.event(session, "agent_message_chunk", {"content": {"type": "text", "text": text}})

    def tool_call(self, session, arguments):
        call = {"toolCallId": "c", "title": "bash", "status": "in_progress", "rawInput": arguments}
        return self.event(session, "tool_call", call)

    def question(self, session, kind, changes):
        key = next(self.numbers)
        if kind == "question":
            form = {"type": "object", "properties": {"choice": {"type": "string", "enum": ["red"]}}}
            params = {"sessionId": session, "mode": "form", "message": "Which?", "requestedSchema": form}
            return key, self.message(id=key, method="elicitation/create", params=params | changes)
        call = {"toolCallId": str(key), "title": "ls", "kind": "execute", "rawInput": {"command": "ls"}}
        options = [{"optionId": name, "name": name, "kind": name} for name in ("allow_once", "reject_once")]
        params = {"sessionId": session, "toolCall": call, "options": options}
        return key, self.message(id=key, method="session/request_permission", params=params | changes)

    def withdrawal(self, session, key):
        return self.message(method="$/cancel_request", params={"requestId": key})

    def ending(self, scene, changes):
        reason = "cancelled" if scene.cancelled.is_set() else "end_turn"
        return self.message(id=scene.call, result={"stopReason": reason} | changes)

    def novelty(self, session):
        return self.event(session, "new.thing", {"a": 1}) + self.event(session, "plan", {"entries": 3})
