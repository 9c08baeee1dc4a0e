"""The official git server behind the gateway."""

import sys
from pathlib import Path

import pytest

SERVER = [sys.executable, "-m", "mcp_server_git"]
MODERN_ONLY = str(Path(__file__).parent / "modern_only.sh")
RULES = '[allow]\nfiles = ["."]\n[deny]\nfiles = ["**/.env*"]\n'


@pytest.mark.parametrize(
    ("client", "command"),
    [
        ("python-modern", SERVER),
        ("typescript-1", [MODERN_ONLY, *SERVER]),
        ("python-modern", [MODERN_ONLY, *SERVER]),
    ],
)
def test_commits_inside_the_project_and_nowhere_else(project, client, command):
    (project.top / "home/.gitconfig").write_text("[user]\nname = e2e\nemail = e2e@example.com\n")
    project.run("git", "init", "--quiet", "--initial-branch=main")
    project.run("git", "init", "--quiet", "../other")
    project.run("git", "commit", "--quiet", "--allow-empty", "--message=Start")
    project.serve("git", command, RULES)
    here = {"repo_path": "."}
    project.check(
        client,
        [
            ("git_status", here, "allow", "notes.txt"),
            ("git_add", here | {"files": ["notes.txt"]}, "allow", "staged"),
            ("git_diff_staged", here, "allow", "+hello"),
            ("git_commit", here | {"message": "Add notes"}, "allow", "committed"),
            ("git_log", here | {"max_count": 1}, "allow", "Add notes"),
            ("git_show", here | {"revision": "HEAD"}, "allow", "+hello"),
            ("git_create_branch", here | {"branch_name": "topic"}, "allow", "topic"),
            ("git_checkout", here | {"branch_name": "topic"}, "allow", "topic"),
            ("git_branch", here | {"branch_type": "local"}, "allow", "* topic"),
            ("git_add", here | {"files": [".env"]}, "deny", ".env"),
            ("git_add", here | {"files": ["."]}, "deny", ""),
            ("git_diff", here | {"target": "--output=../marker"}, "deny", "target"),
            ("git_status", {"repo_path": "../other"}, "deny", "../other"),
            ("git_push", here, "deny", "unknown tool"),
        ],
    )
    assert project.run("git", "ls-files") == "notes.txt\n"


def test_the_pack_describes_the_live_server(project):
    project.serve("git", SERVER, RULES)
    project.check_pack(SERVER)
