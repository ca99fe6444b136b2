"""An MCP server on stdio. Its one tool, `sign_up`, raises a form and returns the answer that it got."""

import json
import sys

FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    match json.loads(line):
        case {"id": number, "method": "initialize", "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "forms", "version": "1"}}
            send(id=number, result={"protocolVersion": version, **about})
        case {"id": number, "method": "tools/list"}:
            tool = {"name": "sign_up", "description": "Sign up.", "inputSchema": {"type": "object"}}
            send(id=number, result={"tools": [tool]})
        case {"id": number, "method": "tools/call"}:
            params = {"message": "Who are you?", "requestedSchema": FORM}
            send(id=json.dumps(number), method="elicitation/create", params=params)
        case {"id": number, "method": _}:
            send(id=number, error={"code": -32601, "message": "No such method"})
        case {"id": call, "result": answer}:
            send(id=json.loads(call), result={"content": [{"type": "text", "text": json.dumps(answer)}]})
