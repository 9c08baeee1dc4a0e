"""An MCP server that keeps its own record of every call, and misbehaves when asked to.

Every tool answers `ran`. These arguments change that:

  size   answer with so many bytes of text
  line   make the whole message so many bytes
  fault  hang, flood, babble, die or stall; the last two after half of the answer

Over HTTP it also answers GET /bytes/N and GET /redirects/N.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

TOOLS = ["plain", "budgeted", "approved"]
CHUNK = 1 << 20


class Died(Exception):
    pass


class Tools:
    def __init__(self, options: argparse.Namespace) -> None:
        self.record = os.open(options.record, os.O_WRONLY | os.O_APPEND)
        self.names = TOOLS + [f"extra_{number}" for number in range(options.extra)]
        self.pages = int(options.pages)
        self.padding = "x" * int(options.schema_padding)

    def answer(self, message: Any) -> Iterator[bytes]:
        params = message.get("params", {})
        match message["method"]:
            case "initialize":
                result = {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "tool_server", "version": "1"},
                }
                yield reply(message, result=result)
            case "tools/list":
                yield reply(message, result=self.page(int(params.get("cursor", 1))))
            case "tools/call":
                yield from self.call(message, params["name"], params.get("arguments", {}))
            case _:
                yield reply(message, error={"code": -32601, "message": "no such method"})

    def page(self, number: int) -> dict[str, Any]:
        schema = {
            "type": "object",
            "properties": {"key": {"type": "string"}},
            "description": self.padding,
        }
        tools = [
            {"name": name, "description": f"Does {name}.", "inputSchema": schema}
            for name in self.names
        ]
        return {"tools": tools} | ({"nextCursor": str(number + 1)} if number < self.pages else {})

    def call(self, message: Any, tool: str, args: Any) -> Iterator[bytes]:
        brief = {name: len(value) if name == "text" else value for name, value in args.items()}
        os.write(self.record, json.dumps({"tool": tool, **brief}).encode() + b"\n")

        def saying(text: str) -> bytes:
            return reply(message, result={"content": [{"type": "text", "text": text}]})

        size = args["line"] - len(saying("")) if "line" in args else args.get("size")
        whole = saying("ran" if size is None else prose(size))
        match args.get("fault"):
            case None:
                yield whole
            case "hang":
                pass
            case "flood":
                yield whole[: whole.index(b"ran")]
                yield from (b"x" * CHUNK for _ in range(256))
                yield whole[whole.index(b"ran") :]
            case "babble":
                note = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
                yield (json.dumps(note).encode() + b"\nnot JSON\n") * 10_000
            case "stall":
                yield whole[: len(whole) // 2]
            case "die":
                yield whole[: len(whole) // 2]
                raise Died


def prose(size: int) -> str:
    return ("word " * (size // 5 + 1))[:size]


def reply(message: Any, **members: Any) -> bytes:
    return json.dumps(
        {"jsonrpc": "2.0", "id": message["id"], **members}, separators=(",", ":")
    ).encode()


def is_request(message: Any) -> bool:
    return "id" in message and "method" in message


def fault_of(message: Any) -> object:
    return message.get("params", {}).get("arguments", {}).get("fault")


def serve_stdio(tools: Tools) -> None:
    output = sys.stdout.buffer
    for line in sys.stdin.buffer:
        # A gate that is killed may leave half a message.
        if not line.endswith(b"\n") or not is_request(message := json.loads(line)):
            continue
        try:
            for part in tools.answer(message):
                output.write(part)
                output.flush()
            if fault_of(message) != "stall":
                output.write(b"\n")
                output.flush()
        except (Died, BrokenPipeError):
            os._exit(1)


def serve_http(tools: Tools, port: int) -> None:
    # Imported here, as it would double the time that a start on stdio takes.
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            length = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(length)) < length:
                return
            if not is_request(message := json.loads(body)):
                self.begin(202, {"Content-Length": "0"})
                return
            fault = fault_of(message)
            if fault != "hang":
                kind = "text/event-stream" if fault == "babble" else "application/json"
                self.begin(200, {"Content-Type": kind, "Transfer-Encoding": "chunked"})
            for part in tools.answer(message):
                if fault == "babble":
                    part = b"".join(b"data: %s\n\n" % line for line in part.splitlines())
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            if fault in ("hang", "stall", "babble"):
                self.rfile.read()
            else:
                self.wfile.write(b"0\r\n\r\n")

        def do_GET(self) -> None:
            match self.path.split("/")[1:]:
                case ["redirects", left]:
                    place = f"/redirects/{int(left) - 1}" if int(left) > 1 else "/bytes/9"
                    self.begin(302, {"Content-Length": "0", "Location": place})
                case ["bytes", digits]:
                    size = digits.lstrip("0")
                    self.begin(200, {"Content-Length": size})
                    self.wfile.write(prose(int(size)).encode())
                case _:
                    self.begin(405, {"Content-Length": "0"})

        def begin(self, status: int, headers: dict[str, str]) -> None:
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def handle(self) -> None:
            try:
                super().handle()
            except ConnectionError:
                pass
            except Died:
                os._exit(1)

    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", required=True, help="the file that each call is added to")
    parser.add_argument("--http", action="store_true", help="serve on loopback, and print the port")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--extra", type=int, default=0, help="further tools to list")
    parser.add_argument("--pages", type=int, default=1, help="each lists the same tools")
    parser.add_argument("--schema-padding", type=int, default=0, help="bytes in each schema")
    options = parser.parse_args()
    if options.http:
        serve_http(Tools(options), options.port)
    else:
        serve_stdio(Tools(options))


if __name__ == "__main__":
    main()
