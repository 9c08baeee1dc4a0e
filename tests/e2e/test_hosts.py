"""Real coding agents, wired up by `init` and driven by a scripted model.

Each has a scratch home, none of this environment, and a network that is only its own loopback.
"""

import json
import os
import subprocess
import sys

import pytest
from conftest import BINARY, HERE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs network namespaces")

FOLDERS = {"claude-code": ".claude", "codex": ".codex", "gemini": ".gemini"}
SHELLS = {
    "claude-code": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "gemini": ("run_shell_command", "command"),
}
MORE_POLICY = """
[secrets]
api = { file = "api.txt" }

[approvals]
wait = "0s"
"""


def drive(project, host, commands, flags=()):
    """Gives all that the model was told, and the log."""
    home = project.top / "home"
    (home / FOLDERS[host]).mkdir()
    if host == "gemini":
        login = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        (home / ".gemini/settings.json").write_text(json.dumps(login))
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}

    def run(*command, stdin=""):
        options = {"env": env, "cwd": project.root, "text": True, "timeout": 200}
        return subprocess.run(
            command, input=stdin, stdout=subprocess.PIPE, check=True, **options
        ).stdout

    run(BINARY, "init", "--yes", *flags)
    (home / ".config/leastwise/api.txt").write_text("dummy-api-key")
    (project.root / "leak.txt").write_text("key dummy-api-key\n")
    with (home / ".config/leastwise/leastwise.toml").open("a") as policy:
        policy.write(MORE_POLICY)
    tool, key = SHELLS[host]
    script = {"host": host, "env": env, "calls": [(tool, {key: text}) for text in commands]}
    isolated = ["unshare", "--map-root-user", "--net", sys.executable, HERE / "hosts/scripted.py"]
    requests = json.loads(run(*isolated, stdin=json.dumps(script)))
    run(BINARY, "audit", "verify")
    log = (home / ".local/state/leastwise/audit.log").read_text()
    return json.dumps(requests[-1]), [json.loads(line) for line in log.splitlines()]


@pytest.mark.parametrize("host", FOLDERS)
def test_one_call_runs_and_another_is_refused(project, host):
    commands = ["cp notes.txt copy.txt", "cat .env", "cat leak.txt"]
    # With nobody at its prompt, Gemini CLI does not end.
    commands += [] if host == "gemini" else ["touch ../asked.txt"]
    told, log = drive(project, host, commands)
    assert (project.root / "copy.txt").read_text() == "hello\n"
    assert "reading '.env' is denied" in told
    assert "dummy secret" not in told
    assert "key [redacted]" in told
    assert "dummy-api-key" not in told
    assert not (project.top / "asked.txt").exists()

    decisions = [line for line in log if line["event"] == "decision"][-len(commands) :]
    verdicts = ["allow", "deny", "allow", "ask"][: len(commands)]
    assert [line["decision"] for line in decisions] == verdicts
    ended = [line["id"] for line in log if line["event"] == "outcome"]
    assert ended == [line["id"] for line in decisions if line["decision"] == "allow"]


@pytest.mark.parametrize("host", FOLDERS)
def test_the_sandbox_holds_a_script_that_the_rules_cannot_read(project, host):
    (project.root / "job.sh").write_text("cp notes.txt copy.txt; cat .env\n")
    told, log = drive(project, host, ["bash job.sh"], ["--exec"])
    assert (project.root / "copy.txt").exists()
    assert "dummy secret" not in told
    assert "exec" in [line.get("tool") for line in log]
