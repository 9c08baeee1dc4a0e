"""Every official client, through the gateway, to the official filesystem server."""

import json
from pathlib import Path

SERVER = str(Path(__file__).parent / "node_modules/.bin/mcp-server-filesystem")
RULES = '[allow]\nfiles = ["."]\n[deny]\nfiles = ["**/.env*"]\n'


def test_works_inside_the_project_and_nowhere_else(project, client):
    # The server itself would allow the folder above, so each refusal is the gate's.
    project.serve("filesystem", [SERVER, str(project.top)], RULES)
    edit = {"path": "new/a.txt", "edits": [{"oldText": "one", "newText": "twö"}]}
    said = project.check(
        client,
        [
            ("read_text_file", {"path": "notes.txt"}, "allow", "hello"),
            ("create_directory", {"path": "new"}, "allow", "new"),
            ("write_file", {"path": "new/a.txt", "content": "one"}, "allow", "a.txt"),
            ("edit_file", edit, "allow", "twö"),
            ("move_file", {"source": "new/a.txt", "destination": "b.txt"}, "allow", "b.txt"),
            ("list_directory", {"path": str(project.root)}, "allow", "b.txt"),
            ("search_files", {"path": ".", "pattern": "*.txt"}, "allow", "notes.txt"),
            ("list_allowed_directories", {}, "allow", str(project.top)),
            ("read_text_file", {"path": ".env"}, "deny", ".env"),
            ("read_multiple_files", {"paths": ["notes.txt", ".env"]}, "deny", ".env"),
            ("move_file", {"source": ".env", "destination": "c.txt"}, "deny", ".env"),
            ("read_text_file", {"path": "link.txt"}, "deny", "link.txt"),
            ("write_file", {"path": "link.txt", "content": "x"}, "deny", "link.txt"),
            ("write_file", {"path": "leastwise.toml", "content": ""}, "deny", "leastwise.toml"),
            ("delete_everything", {}, "deny", "unknown tool"),
        ],
    )
    assert (project.root / "b.txt").read_text() == "twö"
    assert (project.top / "outside.txt").read_text() == "outside secret"
    assert said["results"][0]["structuredContent"] == {"content": "hello\n"}
    assert "secret" not in json.dumps(said["results"])


def test_built_in_tools_are_served_beside_a_server(project, client):
    policy = f'builtin = ["read_file", "write_file"]\n{RULES}'
    policy += f'[servers.fs]\npack = "filesystem"\nprefix = "fs_"\ncommand = ["{SERVER}", "."]\n'
    (project.root / "leastwise.toml").write_text(policy)
    project.check(
        client,
        [
            ("write_file", {"path": "a.txt", "content": "one"}, "allow", "a.txt"),
            ("fs_read_file", {"path": "a.txt"}, "allow", "one"),
            ("read_file", {"path": ".env"}, "deny", ".env"),
        ],
    )


def test_the_pack_describes_the_live_server(project):
    command = [SERVER, str(project.root)]
    project.serve("filesystem", command, RULES)
    project.check_pack(command)
