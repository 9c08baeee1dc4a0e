"""The manual's examples, policies, links and list of commands. `manual.py` explains the marks."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from conftest import BINARY, HERE
from manual import PAGES, TOP, Reader, blocks, fits, prose

LEASTWISE = Path(BINARY).resolve()
BLOCKS = [block for page in PAGES for block in blocks(page)]
COMMANDS_PAGE = (TOP / "docs/commands.md").read_text()
# Their commands are not played. Their policies and links are checked like any other page's.
NOT_PLAYED = {
    "docs/benchmarks.md": "its commands build for release, and measure",
    "docs/audit.md": "its commands follow the log for ever, or need another machine or a database",
    "docs/pins.md": "it needs a server that rewrites a tool, as the gateway's own tests have",
}


def name(page):
    return str(page.relative_to(TOP))


def is_played(block):
    runs = block.language in ("sh", "console") or block.mark in ("file", "append")
    return runs and block.mark != "not run" and name(block.page) not in NOT_PLAYED


@pytest.fixture
def reader(tmp_path):
    """Someone in a clone, with the command installed."""
    top = tmp_path.resolve()
    clone, programs = top / "home/leastwise", top / "bin"
    shutil.copytree(TOP / "examples", clone / "examples")
    programs.mkdir()
    (programs / "leastwise").symlink_to(LEASTWISE)
    # `npx` finds the pinned server here, and so downloads none.
    for part in [".bin/mcp-server-filesystem", "@modelcontextprotocol/server-filesystem"]:
        (top / "node_modules" / part).parent.mkdir(parents=True)
        (top / "node_modules" / part).symlink_to((HERE / "node_modules" / part).resolve())
    env = {
        "HOME": str(clone.parent),
        "PATH": os.pathsep.join(
            [str(programs), os.path.dirname(sys.executable), os.environ["PATH"]]
        ),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    (clone.parent / ".npmrc").write_text("offline=true\nupdate-notifier=false\n")
    reader = Reader(top, clone, env)
    yield reader
    reader.close()


def policies(page):
    """Its TOML, less any saved file that another example names, and so has checked."""
    found = [it for it in blocks(page) if it.language == "toml" and it.mark != "not a policy"]
    named = re.findall(r'"([^"]*)"', "".join(it.text for it in found))
    return [it for it in found if it.mark != "file" or it.detail not in named]


@pytest.mark.parametrize("page", sorted({block.page for block in BLOCKS}), ids=name)
def test_a_page_works_from_top_to_bottom_and_its_policies_pass_lint(page, reader):
    for block in filter(is_played, blocks(page)):
        reader.play(block)
    for block in policies(page):
        saved = reader.save(block.text)
        reader.succeed(block, f"cp {saved} example.toml\nleastwise lint --policy example.toml")


def test_a_wrong_example_is_noticed(reader):
    block = next(it for it in BLOCKS if it.language == "console")
    for command, shown in [("echo a", "b\n"), ("echo a; echo b", "a\n"), ("false", "")]:
        with pytest.raises(AssertionError):
            reader.compare(block, command, shown)
    with pytest.raises(AssertionError):
        reader.succeed(block, "false\ntrue")
    assert fits("a ...\n...\nd\n", "a b\nc\nd\n") and not fits("a ... d\n", "a\nd\n")


def test_every_other_block_is_checked_or_says_why_not():
    for block in BLOCKS:
        if block.mark == "copy of":
            source = re.sub(r"(?m)^ *//[/!] ?", "", (TOP / block.detail).read_text())
            assert block.text in source, f"{block} is not in {block.detail}"
        elif block.language == "json":
            for value in re.split(r"\n(?=\{)", block.text):
                json.loads(value)
        elif block.language not in ("toml", "text", "sh", "console"):
            assert block.mark or name(block.page) in NOT_PLAYED, f"{block} needs a mark"
        if block.language == "python":
            compile(block.text, str(block), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for target in re.findall(r'(?:\]\(|src=")([^)"\s]+)', text):
        if not re.match(r"https?://", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    broken = [
        f"{name(page)}: {os.path.relpath(file, TOP)}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    readme = TOP / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} == {readme}


@cache
def help_of(*command):
    return subprocess.check_output([LEASTWISE, *command, "-h"], text=True, env={})


def subcommands(*command):
    listed = re.search(r"(?ms)^Commands:\n(.*?)\n\n", help_of(*command))
    for word in re.findall(r"(?m)^  (\S+)", listed[1] if listed else ""):
        if word != "help":
            yield (*command, word)
            yield from subcommands(*command, word)


def flags_in_help(*command):
    rows = re.findall(r"(?m)^ +(?:(-\w), )?(--[\w-]+)", help_of(*command))
    return {flag for row in rows for flag in row if flag}


def flags_in(text):
    return set(re.findall(r"`(--?[a-zA-Z][\w-]*)", text))


def test_the_commands_page_agrees_with_help():
    sections = dict(re.findall(r"(?ms)^## ([^\n]*)\n(.*?)(?=^## |\Z)", COMMANDS_PAGE))
    everywhere, caller = flags_in(sections["Every command"]), flags_in(sections["The caller"])
    assert everywhere == flags_in_help()
    described = {}
    for title, text in re.findall(r"(?ms)^### `([a-z ]+)`\n(.*?)(?=^#|\Z)", COMMANDS_PAGE):
        own = flags_in("".join(re.findall(r"(?m)^\| [^|]*", text)))
        described[tuple(title.split())] = own | (caller if "(#the-caller)" in text else set())
    assert described == {it: flags_in_help(*it) - everywhere for it in subcommands()}

    helps = "".join(help_of(*command) for command in subcommands())
    for variable in re.findall(r"\[env: (\w+)=", helps):
        assert f"`{variable}`" in sections["Variables"]
