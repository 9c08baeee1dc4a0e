"""The official fetch server behind the gateway, with a site of the test's own on loopback."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

SERVER = [sys.executable, "-m", "mcp_server_fetch", "--allow-private-ips", "--ignore-robots-txt"]


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        self.send_response(200)
        # Given HTML, the fetch server would download a package to simplify it.
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"the manual")


@pytest.fixture
def site():
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.requested = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("client", ["typescript-1", "python-modern"])
def test_fetches_only_what_a_rule_covers(project, site, client):
    origin = f"http://127.0.0.1:{site.server_port}"
    project.serve("fetch", SERVER, f'[allow]\nfetch = ["{origin}/docs"]\n')
    project.check(
        client,
        [
            ("fetch", {"url": f"{origin}/docs/a", "max_length": 100}, "allow", "the manual"),
            ("fetch", {"url": f"{origin}/admin"}, "deny", "/admin"),
            ("fetch", {"url": f"{origin}/docs/../admin"}, "deny", "/admin"),
        ],
    )
    assert site.requested == ["/docs/a"]


def test_the_pack_describes_the_live_server(project):
    project.serve("fetch", SERVER)
    project.check_pack(SERVER)
