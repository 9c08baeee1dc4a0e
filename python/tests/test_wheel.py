import os
import re
import subprocess
import sys
from pathlib import Path

import leastwise

README = Path(__file__).parents[2] / "README.md"


def test_the_wheel_runs_the_readme_in_a_clean_environment(tmp_path):
    def run(*command):
        clean = {"HOME": str(tmp_path), "PATH": os.defpath}
        return subprocess.check_output(command, cwd=tmp_path, env=clean, text=True)

    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "install", "--no-index", os.environ["LEASTWISE_WHEEL"])
    section = README.read_text().split("## Embed it")[1]
    policy, example = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "leastwise.toml").write_text(policy)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/monday.md").write_text("Buy milk")

    reason, note = run(programs / "python", "-c", example).splitlines()
    assert "/etc/passwd" in reason and note == "Buy milk"
    assert run(programs / "leastwise", "--version") == f"leastwise {leastwise.__version__}\n"
    assert "read_note" in run(programs / "leastwise", "audit")
    # A hook must not wait for Python to start.
    assert not (programs / "leastwise").read_bytes().startswith(b"#!")
    assert (
        f"leastwise-{leastwise.__version__}.data" in (README.parent / "pyproject.toml").read_text()
    )
