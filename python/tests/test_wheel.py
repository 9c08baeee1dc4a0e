import os
import re
import subprocess
import sys
from pathlib import Path

import leastwise

TOP = Path(__file__).parents[2]


def test_the_wheel_runs_the_guide_and_the_readme_in_a_clean_environment(tmp_path):
    def run(*command):
        clean = {"HOME": str(tmp_path), "PATH": os.defpath}
        return subprocess.check_output(command, cwd=tmp_path, env=clean, text=True)

    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "install", "--no-index", os.environ["LEASTWISE_WHEEL"])
    guide = (TOP / "docs/guides/embedding.md").read_text()
    policy, example = re.findall(r"```(?:toml|python)\n(.*?)```", guide, re.DOTALL)[:2]
    (tmp_path / "leastwise.toml").write_text(policy)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/monday.md").write_text("Buy milk")

    note, denied, pending = run(programs / "python", "-c", example).splitlines()
    assert note == "Buy milk" and denied.startswith("DENIED: ") and pending.startswith("PENDING: ")
    assert run(programs / "leastwise", "--version") == f"leastwise {leastwise.__version__}\n"
    assert "read_note" in run(programs / "leastwise", "audit")
    # A hook must not wait for Python to start.
    assert not (programs / "leastwise").read_bytes().startswith(b"#!")
    assert f"leastwise-{leastwise.__version__}.data" in (TOP / "pyproject.toml").read_text()

    readme = (TOP / "README.md").read_text()
    policy, example = re.findall(r"```(?:toml|python)\n(.*?)```", readme, re.DOTALL)
    (tmp_path / "leastwise.toml").write_text(policy)
    note, denied = run(programs / "python", "-c", example).splitlines()
    assert note == "Buy milk" and denied.startswith("DENIED: reading '.env'")
