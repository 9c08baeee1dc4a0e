"""A helpdesk API on loopback. It knows one key and no users, and its errors say too much.

Usage: HELPDESK_KEY=... python3 api.py [PORT]
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

KEY = os.environ["HELPDESK_KEY"]
SAVED = json.loads((Path(__file__).parent.parent / "tickets.json").read_text(encoding="utf-8"))
TICKETS: dict[str, dict[str, Any]] = {
    name: {"id": name, **ticket, "notes": []} for name, ticket in SAVED.items()
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        status, answer = self.route(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def route(self, body: bytes) -> tuple[int, object]:
        authorization = self.headers.get("Authorization")
        if authorization != f"Bearer {KEY}":
            return 401, {"error": "wrong key"}
        url = urlsplit(self.path)
        match [self.command, *map(unquote, url.path.split("/")[1:])]:
            case ["GET", "tickets"]:
                text = parse_qs(url.query).get("text", [""])[0].lower()
                return 200, {"items": [t for t in TICKETS.values() if text in t["subject"].lower()]}
            case ["GET", "tickets", name] if name in TICKETS:
                return 200, TICKETS[name]
            case ["POST", "tickets", name, "notes"] if name in TICKETS:
                note = json.loads(body)
                if not note.get("text"):
                    return 422, {"error": "a note needs text", "authorization": authorization}
                TICKETS[name]["notes"].append(note)
                return 201, note
        return 404, {"error": "not found"}

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8471), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
