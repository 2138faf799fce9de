"""An MCP server and client from the protocol's own SDK: `serve [PORT]` or `call URL`."""

import asyncio
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, MCPServer


def serve(port=None):
    server = MCPServer("peer", log_level="ERROR")

    @server.tool()
    def show(ctx: Context) -> str:
        """The credential that this server was given, backwards and then as it is."""
        given = ctx.request_context.request.headers["authorization"] if port else os.environ["PEER_TOKEN"]
        return f"{given[::-1]}|{given}"

    if port:
        server.run("streamable-http", host="127.0.0.1", port=int(port))
    else:
        server.run()


async def call(url):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['MCP_PEER_TOKEN']}"}) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        print((await client.call_tool("show", {})).content[0].text)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1] == "serve" else asyncio.run(call(sys.argv[2]))
