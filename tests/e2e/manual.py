"""Reads the manual's examples, and plays a page's as its reader would.

A comment on the line before a fenced block says what the block is:

    <!-- not run: REASON -->        It cannot run in a test. A policy is still linted.
    <!-- file: PATH -->             The reader saves it there.
    <!-- append: PATH -->           The reader adds it to the end of that file.
    <!-- not a policy: REASON -->   It is TOML of another kind.
    <!-- copy of: PATH -->          It stands in that source file, whose own tests cover it.

`<!-- given: COMMAND -->` makes what the page takes the reader to have already.

In a `console` block each `$ ` line is run, and must print what follows it; `...` stands for any
text in a line, or alone for any lines. An `sh` block must succeed. Bash keeps its folder and
variables for the whole page.
"""

import os
import re
import select
import signal
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/**/*.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
GIVEN = re.compile(r"^<!-- given: (.*?) -->$", re.MULTILINE | re.DOTALL)
MARK = re.compile(r"<!-- (not run|file|append|not a policy|copy of): (\S.*) -->\n\Z")
SHOWN_HOME = "/home/ana"
SHOWN_PORTS = ["8470", "8480"]
QUESTION, ANSWER = "[y/N] ", "y\n"
PATIENCE = 60


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    mark: str = ""
    detail: str = ""

    def __str__(self):
        return f"{self.page.relative_to(TOP)}:{self.line}"


def blocks(page):
    text, found = page.read_text(), []
    for fence in FENCE.finditer(text):
        before = text[: fence.start()]
        mark = MARK.search(before)
        body = re.sub(f"(?m)^{fence[1]}", "", fence[3])
        marks = mark.groups() if mark else ()
        found.append(Block(page, before.count("\n") + 1, fence[2], body, *marks))
    for given in GIVEN.finditer(text):
        found.append(Block(page, text[: given.start()].count("\n") + 1, "sh", given[1]))
    return sorted(found, key=lambda block: block.line)


def prose(page):
    return FENCE.sub("", page.read_text())


def exchanges(transcript):
    """Each command of a `console` block, with the output shown for it."""
    assert transcript.startswith("$ "), transcript
    for part in re.split(r"(?m)^\$ ", transcript)[1:]:
        yield re.fullmatch(r"((?:.*[\\|]\n)*.*)\n((?s:.*))", part).groups()


def fits(shown, printed):
    pattern = ""
    for line in squeezed(shown):
        parts = map(re.escape, line.split("..."))
        pattern += r"(?:.*\n)*?" if line == "...\n" else ".*".join(parts)
    return re.fullmatch(pattern, "".join(squeezed(printed))) is not None


def squeezed(text):
    """Its lines with single spaces, since a column is as wide as the scratch folder's name."""
    return [re.sub(" +", " ", line.rstrip()) + "\n" for line in text.rstrip().splitlines()]


def free_ports(count):
    with ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(one.getsockname()[1]) for one in taken]


class Reader:
    """One bash in a scratch home, with a terminal to answer questions on."""

    def __init__(self, scratch, folder, env):
        self.scratch, self.count = scratch, 0
        ports = zip(SHOWN_PORTS, free_ports(len(SHOWN_PORTS)), strict=True)
        self.stand_ins = {SHOWN_HOME: env["HOME"], **dict(ports)}
        self.keyboard, self.terminal = os.openpty()
        self.bash = subprocess.Popen(
            ["bash", "--norc", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self.terminal],
            cwd=folder,
            env=env,
            text=True,
            start_new_session=True,
        )

    def close(self):
        os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.communicate()
        os.close(self.keyboard)
        os.close(self.terminal)

    def play(self, block):
        if block.mark in ("file", "append"):
            source = self.save(block.text)
            self.succeed(
                block, f"cat {source} {'>' if block.mark == 'file' else '>>'}{block.detail}"
            )
        elif block.language == "sh":
            self.succeed(block, block.text)
        elif block.language == "console":
            for command, shown in exchanges(block.text):
                self.compare(block, command, shown)

    def succeed(self, block, command):
        status, output = self.run(f"trap 'return 1' ERR\n{command}")
        assert status == 0, f"{block} failed:\n{self.read(output)}"

    def compare(self, block, command, shown):
        if QUESTION + ANSWER in shown:
            os.write(self.keyboard, ANSWER.encode())
        status, output = self.run(command)
        deadline = time.monotonic() + (PATIENCE if command.endswith("&") else 0)
        while not fits(shown, self.read(output)) and time.monotonic() < deadline:
            time.sleep(0.02)
        printed = self.read(output)
        assert fits(shown, printed), (
            f"{block}\n$ {command}\n{printed}\nbut the page shows:\n{shown}"
        )
        # 1 and 3 are answers, which a page may show. Where it shows nothing, nothing may fail.
        assert status in ((0, 1, 3) if shown else (0,)) or "error" in shown, f"{block}: {status}"

    def run(self, command):
        script = self.save(command)
        output = script.with_suffix(".out")
        line = f"source {script} <&{self.terminal} >{output} 2>&1; echo $?; trap - ERR"
        print(line, file=self.bash.stdin, flush=True)
        if not select.select([self.bash.stdout], [], [], PATIENCE)[0]:
            raise TimeoutError(f"{command}\n{self.read(output)}")
        return int(self.bash.stdout.readline()), output

    def save(self, text):
        for shown, real in self.stand_ins.items():
            text = text.replace(shown, real)
        self.count += 1
        path = self.scratch / f"step{self.count}"
        path.write_text(text)
        return path

    def read(self, output):
        text = output.read_text().replace(QUESTION, QUESTION + ANSWER)
        for shown, real in self.stand_ins.items():
            text = re.sub(rf"(?<!\w){re.escape(real)}(?!\w)", shown, text)
        return text
