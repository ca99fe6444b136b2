"""A stdio MCP server that passes each message on to a session's tool server, for agents without HTTP MCP.

The agent runs this file as a script, so it imports only the standard library.
"""

import json
import os
import sys
import threading
from http.client import HTTPConnection, HTTPException

_output = threading.Lock()


def _forward(line: bytes) -> None:
    headers = {"Authorization": os.environ["HANDRAIL_RELAY_AUTHORIZATION"], "Accept": "text/event-stream"}
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
    try:
        connection.request("POST", "/mcp", line, headers)
        response = connection.getresponse()
        if response.status >= 400:
            raise HTTPException(response.reason)
        for part in response:
            if (message := part.removeprefix(b"data: ").strip()).startswith(b"{"):
                _write(message)
    except (OSError, HTTPException) as error:
        if (request_id := json.loads(line).get("id")) is not None:
            failure = {"code": -32603, "message": f"The application did not take the call: {error}"}
            _write(json.dumps({"jsonrpc": "2.0", "id": request_id, "error": failure}).encode())
    finally:
        connection.close()


def _write(message: bytes) -> None:
    with _output:
        sys.stdout.buffer.write(message + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        if line.strip():
            threading.Thread(target=_forward, args=[line], daemon=True).start()
