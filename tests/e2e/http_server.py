"""A server of both eras on the official Python SDK. Prints its port."""

import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

server = MCPServer("far", log_level="WARNING")
# The SDK refuses a call whose Mcp-Param-Region header differs from this argument.
Region = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]


@server.tool()
def repeat(region: Region, count: int) -> str:
    return region * count


@server.tool()
def revision(context: Context) -> str:
    return context.request_context.protocol_version


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
app = server.streamable_http_app(json_response=sys.argv[1] == "json")
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
