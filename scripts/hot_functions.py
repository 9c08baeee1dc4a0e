"""Rewrites crates/leastwise-cli/hot.ld, from what a hook and the gateway really run.

    CARGO_PROFILE_RELEASE_STRIP=false cargo build --release
    python3 scripts/hot_functions.py target/release/leastwise

It needs valgrind, and what `scripts/test` installs. A stale list costs only memory and time.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parent.parent
FILESYSTEM = TOP / "tests/e2e/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
HEADING = "/* Made by scripts/hot_functions.py; build.rs says why. */"
# What the kernel maps around each page that is touched.
NEIGHBOURHOOD = 64 << 10
SPARE_BYTES = 1 << 10
CLIENT = {"name": "hot", "version": "1"}
MODERN = "2026-07-28"

Start = Callable[..., "subprocess.Popen[str]"]


def request(method: str, params: dict[str, Any]) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def hook(start: Start, project: Path) -> None:
    settings = project.parent / ".config/leastwise"
    settings.mkdir(parents=True)
    shutil.copy(TOP / "examples/coding/leastwise.toml", settings)
    commands = ["ls -la", "git status -s && pytest -q | tail -5", "grep -rn 'a' . >b", "cat .env"]
    calls = [("Read", {"file_path": "a.txt"}), ("Edit", {"file_path": "a.txt"})]
    for tool, args in calls + [("Bash", {"command": command}) for command in commands]:
        for moment in ["PreToolUse", "PostToolUse"]:
            event = {"hook_event_name": moment, "session_id": "s", "cwd": str(project)}
            process = start("hook", "claude-code")
            process.communicate(json.dumps(event | {"tool_name": tool, "tool_input": args}))
            assert process.returncode == 0


def mcp(start: Start, project: Path) -> None:
    command = json.dumps([shutil.which("node"), str(FILESYSTEM), "."])
    server = f"servers.files = {{ command = {command}, pack = 'filesystem' }}"
    (project / "leastwise.toml").write_text(f"allow.files = ['.']\n{server}")
    process = start("mcp")
    assert process.stdin and process.stdout
    steps: dict[str, dict[str, Any]] = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT},
        "tools/list": {},
        "tools/call": {"name": "read_text_file", "arguments": {"path": "a.txt"}},
    }
    for method, params in steps.items():
        print(request(method, params), file=process.stdin, flush=True)
        answer = next(line for line in process.stdout if '"id"' in line)
    assert "hello" in answer, answer
    process.communicate()


def serve(start: Start, project: Path) -> None:
    command = [sys.executable, TOP / "bench/tool_server.py", "--http", "--record", "/dev/null"]
    server = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    assert server.stdout
    url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
    tools = f"servers.a = {{ url = '{url}', tools.plain.args.key = 'read' }}"
    (project / "leastwise.toml").write_text(f"allow.read = ['.']\n{tools}")
    token = start("token", "--user", "ana").communicate()[0].strip()
    gate = start("serve", "--listen", "127.0.0.1:0")
    assert gate.stdout
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": MODERN,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "plain",
    }
    meta = {"protocolVersion": MODERN, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    body = request("tools/call", {"name": "plain", "arguments": {"key": "a.txt"}, "_meta": meta})
    try:
        url = gate.stdout.readline().split()[-1] + "/mcp"
        for _ in range(3):
            answer = urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers))
            assert b'"ran"' in answer.read()
    finally:
        for process in [gate, server]:
            process.terminate()
            process.wait()


def functions_run(binary: Path, work: Callable[[Start, Path], None]) -> set[str]:
    with tempfile.TemporaryDirectory() as home:
        project = Path(home, "project")
        (project / ".git").mkdir(parents=True)
        (project / "a.txt").write_text("hello")
        trace = [str(shutil.which("valgrind")), "-q", "--tool=callgrind", "--demangle=no"]
        trace += ["--compress-strings=no", f"--callgrind-out-file={home}/trace.%p", str(binary)]

        def start(*args: str) -> "subprocess.Popen[str]":
            pipe, env = subprocess.PIPE, {"HOME": home}
            return subprocess.Popen(
                [*trace, *args], cwd=project, env=env, stdin=pipe, stdout=pipe, text=True
            )

        work(start, project)
        text = "".join(path.read_text() for path in Path(home).glob("trace.*"))
        return set(re.findall(r"^fn=([^'\n]+)", text, re.MULTILINE))


def exact(symbol: str) -> str:
    return re.sub(r"(\.[a-z]+)?\.\d+$", "", symbol) + "*"


def pattern(symbol: str) -> str:
    """Without the hashes, which change from build to build."""
    if symbol.startswith("_R"):
        return "_R*"
    return re.sub(r"17h[0-9a-f]{16}E", "17h", exact(symbol))


def main() -> None:
    binary = Path(sys.argv[1]).resolve()
    listing = subprocess.check_output(["nm", "--print-size", binary], text=True)
    sizes = {name: int(size, 16) for size, name in re.findall(r" (\w+) [tT] (\S+)", listing)}
    family_sizes: Counter[str] = Counter()
    for symbol, size in sizes.items():
        family_sizes[pattern(symbol)] += size
    groups: list[set[str]] = []
    families: Counter[str] = Counter()
    for work in [hook, mcp, serve]:
        run = functions_run(binary, work) & sizes.keys()
        # A generic function's name stands for all of its copies, and most of those are cold.
        generic = {one for one in run if family_sizes[pattern(one)] > sizes[one] + SPARE_BYTES}
        groups.append({exact(one) for one in generic} | {pattern(one) for one in run - generic})
        families.update(pattern(one) for one in generic)
    # What runs once is marked as unlikely. The families help where the hashes have changed.
    groups.append({"unlikely.*", "startup*"})
    groups.append({name for name, n in families.items() if family_sizes[name] < n * NEIGHBOURHOOD})
    lines = [HEADING, "SECTIONS { .text.hot : {"]
    for index, group in enumerate(groups):
        lines += [
            "*(",
            *(f".text.{name}" for name in sorted(group.difference(*groups[:index]))),
            ")",
        ]
    lines.append("} } INSERT BEFORE .text;\n")
    (TOP / "crates/leastwise-cli/hot.ld").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
