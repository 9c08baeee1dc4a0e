"""A FastMCP proxy at its fastest, with one shared connection. Takes the server's URL and a port."""

import asyncio
import importlib
import sys

# Only this benchmark installs it.
fastmcp = importlib.import_module("fastmcp")


async def main(url: str, port: int) -> None:
    async with fastmcp.Client(url) as client:
        proxy = fastmcp.server.create_proxy(client)
        await proxy.run_http_async(
            host="127.0.0.1", port=port, json_response=True, show_banner=False, log_level="error"
        )


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
