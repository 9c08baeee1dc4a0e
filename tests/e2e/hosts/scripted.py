"""Runs a real coding agent against a model that only follows a script.

Started by `unshare`, inside a network namespace of its own. Reads the host's name, its tool calls
and its environment as JSON, and prints the requests that the model was sent.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODULES = Path(__file__).parent / "node_modules"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def anthropic(call, number):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted"}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(call, number):
    text = {"type": "output_text", "text": "Done."}
    item = {"type": "message", "role": "assistant", "content": [text]}
    if call:
        namespace, _, name = call[0].rpartition(".")
        item = {"call_id": f"call_{number}", "name": name, "namespace": namespace or None}
        if isinstance(call[1], str):
            item |= {"type": "custom_tool_call", "input": call[1]}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call[1])}
    response = {"id": f"resp_{number}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def google(call, _number):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


def launch(host, url):
    """The host's command, the variables that point it at `url`, and how its model talks."""
    if host == "claude-code":
        command = ["node", MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs", "-p", "go"]
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "scripted"}
        return command, env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}, anthropic
    if host == "codex":
        provider = f'model_providers.scripted={{name="scripted",base_url="{url}/v1"}}'
        command = ["node", MODULES / "@openai/codex/bin/codex.js", "exec", "--skip-git-repo-check"]
        # Codex's own sandbox is off so that only the hook can be what stops a call.
        command += ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
        return [*command, "-c", provider, "-c", "model_provider=scripted", "go"], {}, openai
    command = ["node", MODULES / "@google/gemini-cli/bundle/gemini.js", "--yolo", "--skip-trust"]
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "scripted"}
    return [*command, "-m", "gemini-2.5-pro", "-p", "go"], env, google


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "needs a network namespace"
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    script, requests = json.load(sys.stdin), []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            # A request with no tools is the host's own errand, such as naming the session.
            is_turn = bool(request.get("tools")) or script["host"] == "codex"
            calls = script["calls"][len(requests) :] if is_turn else []
            if is_turn:
                requests.append(request)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in events(calls[0] if calls else None, len(requests)):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    command, env, events = launch(script["host"], f"http://127.0.0.1:{server.server_port}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env |= script["env"]
    subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True, timeout=170
    )
    json.dump(requests, sys.stdout)


if __name__ == "__main__":
    main()
