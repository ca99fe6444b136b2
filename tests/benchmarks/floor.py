"""The least that any client must do: a blocking read and a typed decode, with no event loop."""

import json
import os
import socket
import subprocess
import time

import msgspec

from handrail.copilot._generated import PAYLOADS
from handrail.updates import SessionUpdateEvent


class Event(msgspec.Struct):
    type: str
    data: msgspec.Raw


class Params(msgspec.Struct):
    event: Event


class CopilotFrame(msgspec.Struct):
    params: Params | None = None


class ZeroClawFrame(msgspec.Struct):
    params: SessionUpdateEvent | None = None


def copilot(path, _home, prompt):
    envelope = msgspec.json.Decoder(CopilotFrame).decode
    payloads = {name: msgspec.json.Decoder(kind).decode for name, kind in PAYLOADS.items()}

    def send(method, **params):
        body = msgspec.json.encode({"id": 1, "method": method, "params": {"sessionId": "s", **params}})
        os.write(agent.stdin.fileno(), b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    with subprocess.Popen([path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1 << 16) as agent:
        send("session.send", prompt=prompt)
        start, events, source = time.process_time(), 0, agent.stdout
        while True:
            if params := envelope(source.read(int(source.readline()[16:]) + 2)).params:
                name = params.event.type
                data = payloads[name](params.event.data)
                events += 1
                if name == "assistant.message_delta":
                    said = data.delta_content
                elif name.endswith(".requested"):
                    send("session.handlePending", requestId=data.request_id)
                elif name == "session.idle":
                    trip = float(said) if "round_trips" in prompt else 0
                    return {"cpu": time.process_time() - start, "events": events, "trip": trip}


def zeroclaw(path, home, prompt):
    decode = msgspec.json.Decoder(ZeroClawFrame).decode
    request = {"id": 1, "method": "session/prompt", "params": {"session_id": "s", "prompt": prompt}}
    address = os.path.join(home, "floor.sock")
    with subprocess.Popen([path, "--config-dir", home], env={"ZEROCLAW_SOCKET": address}):
        with socket.socket(socket.AF_UNIX) as daemon:
            while daemon.connect_ex(address):
                time.sleep(0.01)
            daemon.sendall(json.dumps(request).encode() + b"\n")
            with daemon.makefile("rb", 1 << 16) as source:
                start, events = time.process_time(), 0
                while decode(source.readline()).params:
                    events += 1
                return {"cpu": time.process_time() - start, "events": events}


def measure(dialect, *arguments):
    return {"copilot": copilot, "zeroclaw": zeroclaw}[dialect](*arguments)
