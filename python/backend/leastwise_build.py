"""maturin's build backend, which first builds the `leastwise` command for the wheel.

`LEASTWISE_PROFILE` names another Cargo profile, and `LEASTWISE_BIN` a command already built.
"""

import json
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

import maturin  # type: ignore[import-untyped]

build_sdist = maturin.build_sdist
get_requires_for_build_editable = maturin.get_requires_for_build_editable
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist
get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel

Settings = Mapping[str, Any] | None


def _command(profile: str) -> str:
    # With both packages selected, each crate is compiled as the module will need it.
    packages = ["--package", "leastwise-cli", "--package", "leastwise-python"]
    cargo = os.environ.get("CARGO", "cargo")
    build = [cargo, "build", *packages, "--bin", "leastwise", "--profile", profile]
    messages = subprocess.check_output([*build, "--message-format", "json-render-diagnostics"])
    made = (json.loads(line).get("executable") for line in messages.splitlines())
    return str(next(path for path in made if path))


def _with_command(build: Callable[[str, Settings, str | None], str]) -> Callable[..., str]:
    def hook(
        wheel_directory: str,
        config_settings: Settings = None,
        metadata_directory: str | None = None,
    ) -> str:
        os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
        profile = os.environ.get("LEASTWISE_PROFILE", "wheel")
        if "LEASTWISE_BIN" not in os.environ:
            os.environ["LEASTWISE_BIN"] = _command(profile)
        flags = [*maturin.get_maturin_pep517_args(config_settings), "--profile", profile]
        return build(wheel_directory, {"maturin.build-args": flags}, metadata_directory)

    return hook


build_wheel = _with_command(maturin.build_wheel)
build_editable = _with_command(maturin.build_editable)
