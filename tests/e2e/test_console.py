"""The console, in Chromium. The cases are in console.test.mjs."""

import os
import subprocess

from conftest import BINARY, HERE


def test_in_a_browser():
    env = {**os.environ, "LEASTWISE_BIN": BINARY}
    subprocess.run(["node", HERE / "console.test.mjs"], env=env, check=True, timeout=600)
