"""An MCP server of the user's own, on stdio or on the listening socket whose descriptor it is given."""

import os
import sys

import uvicorn
from mcp.server import MCPServer

server = MCPServer("other")


@server.tool()
def lookup(key: str) -> str:
    """Has the same name as a tool of the session's own."""
    return f"{os.environ.get('GREETING')} from the other server"


if len(sys.argv) > 1:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
else:
    server.run()
