"""Build a conda environment from environment.yml with py-rattler, so that no conda is needed.

Usage: create_env.py ENVIRONMENT_FILE PREFIX
"""

from __future__ import annotations

import asyncio
import shlex
import subprocess
import sys
from pathlib import Path

import rattler
import yaml


async def install_conda_packages(channels: list[str], specs: list[str], prefix: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    if any(package.into_generic().name.normalized == "__cuda" for package in machine):
        # Left to itself, the solver may prefer a CPU build that has a newer Python.
        specs = [*specs, "detectron2 * cuda*"]
    records = await rattler.solve(channels, specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main(environment_file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(environment_file.read_bytes())
    *conda_specs, pip_section = environment["dependencies"]
    print(f"Building {prefix} from {environment_file}; this happens once.", file=sys.stderr)
    asyncio.run(install_conda_packages(environment["channels"], conda_specs, prefix))
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    arguments = [word for line in pip_section["pip"] for word in shlex.split(line)]
    subprocess.run([*pip, *arguments], cwd=environment_file.parent, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
