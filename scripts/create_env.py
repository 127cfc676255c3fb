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
from rattler.exceptions import SolverError


async def solve(channels: list[str], specs: list[str]) -> list[rattler.RepoDataRecord]:
    """The newest Python that the specs allow, with Detectron2's CUDA build if there is a driver and such a build."""
    machine = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    without_gpu = [package for package in machine if package.name.normalized != "__cuda"]
    if len(without_gpu) < len(machine):
        try:
            # Left to itself, the solver may prefer a CPU build that has a newer Python.
            return await rattler.solve(channels, [*specs, "detectron2 * cuda*"], virtual_packages=machine)
        except SolverError:
            print(
                "conda-forge has no CUDA build of Detectron2 that fits this Python, PyTorch and driver, so the CPU one "
                "is installed. To train on the GPU, see the README's other ways to install.",
                file=sys.stderr,
            )
    return await rattler.solve(channels, specs, virtual_packages=without_gpu)


async def install_conda_packages(channels: list[str], specs: list[str], prefix: Path) -> None:
    await rattler.install(await solve(channels, specs), prefix, show_progress=sys.stderr.isatty())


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
