"""How many of a file's commands the coding preset passes with no question. None of them is run.

    python3 bench/preset.py target/release/leastwise COMMANDS.jsonl /testbed

Each line of the file is `{"command": "..."}`. The last argument is the folder that they were
written for, and becomes the root. Exits 1 if fewer than 90% pass.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PRESET = Path(__file__).parent.parent / "examples/coding/leastwise.toml"


def main() -> int:
    parser = argparse.ArgumentParser(description="Judge commands under the coding preset")
    parser.add_argument("binary", type=Path)
    parser.add_argument("commands", type=Path)
    parser.add_argument("project")
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.commands.read_bytes().splitlines() if line.strip()]
    with tempfile.TemporaryDirectory() as home:
        root = Path(home, "project")
        (root / ".git").mkdir(parents=True)
        commands = (row["command"].replace(args.project, str(root)) for row in rows)
        calls = (json.dumps({"tool": "run_shell", "args": {"command": text}}) for text in commands)
        check = [args.binary.resolve(), "check", "--json", "--policy", PRESET, "--root", root]
        output = subprocess.check_output(
            check, input="\n".join(calls), env={"HOME": home}, text=True
        )
    answers = [json.loads(line) for line in output.replace(str(root), ".").splitlines()]
    stopped = [answer for answer in answers if answer["decision"] != "allow"]
    passed = len(answers) - len(stopped)
    print(f"{passed} of {len(rows)} pass with no question ({passed / len(rows):.1%})")
    causes = Counter(f"{it['decision']}: {re.split('[;:]', it['reason'])[0]}" for it in stopped)
    for cause, count in causes.most_common(10):
        print(f"{count:5} {cause}")
    return 0 if passed >= 0.9 * len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
