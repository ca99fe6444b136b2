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
    body = json.dumps({"id": 1, "method": "session.send", "params": {"sessionId": "s", "prompt": prompt}})
    with subprocess.Popen([path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1 << 16) as agent:
        agent.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        agent.stdin.flush()
        start, events, source = time.process_time(), 0, agent.stdout
        while True:
            if params := envelope(source.read(int(source.readline()[16:]) + 2)).params:
                payloads[params.event.type](params.event.data)
                events += 1
                if params.event.type == "session.idle":
                    return {"cpu": time.process_time() - start, "events": events}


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
