"""A run's folder: who may write to it, and its checkpoints."""

from __future__ import annotations

import fcntl
import itertools
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from ...errors import DamagedFileError, UserError
from ...files import PARTIAL_SUFFIX, write_whole
from ...inference.model_file import read_model_file

logger = logging.getLogger(__name__)

RUN_FILES = ("last_checkpoint", "metrics.json", "report.html", "model_*.pth")


def default_folder(name: str, data: str, resume: bool) -> Path:
    """The first free one of runs/NAME, runs/NAME-2, ...; to resume, the last one that is taken."""
    root = Path("runs")
    if data and Path.cwd().is_relative_to(data):
        root = Path(data).parent / root
    candidates = (root / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    last_taken = None
    while (path := next(candidates)).exists():
        last_taken = path
    return last_taken if resume and last_taken else path


class RunFolder:
    def __init__(self, path: Path, request: str = "") -> None:
        """`request` is the dump of the run's config, which Detectron2's `default_setup` may have saved here."""
        self.path, self._request = path, request
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.json"
        self.final_model = path / "model_final.pth"
        self.best_model = path / "model_best.pth"
        self.report = path / "report.html"
        self._damaged: list[Path] = []

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"{self.path} cannot be written to: {error.strerror}. Choose another --output.") from error

    @contextmanager
    def given_up_on_failure(self, is_default: bool) -> Iterator[None]:
        """A run that is refused before its first step leaves no empty folder behind."""
        try:
            yield
        except BaseException:
            if is_default:
                with suppress(OSError):
                    self.path.rmdir()
            raise

    @contextmanager
    def claim(self, resume: bool, checkpoint: Path | None) -> Iterator[None]:
        """Be the only writer, to go on from `checkpoint`. The system lifts the lock however the process ends."""
        self.create()
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError) as error:
                raise UserError(
                    f"Another run is using {self.path}. Wait for it, or choose another --output."
                ) from error
            self.refuse_to_overwrite(resume)
            if next((path for path in self._checkpoints() if path not in self._damaged), None) != checkpoint:
                raise UserError(f"Another run has gone on in {self.path} meanwhile. Resume again.")
            # Lest they outlast the checkpoints to come, as the newer files.
            for path in self._damaged:
                path.replace(path.with_suffix(".damaged"))
            for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield

    def refuse_to_overwrite(self, resume: bool) -> None:
        has_config = self.config.exists() and self.config.read_bytes() != self._request.encode()
        if not resume and (has_config or any(any(self.path.glob(pattern)) for pattern in RUN_FILES)):
            raise UserError(f"{self.path} already holds a run. Go on with --resume, or choose another --output.")
        if self.final_model.exists() and self.last_checkpoint() is None:
            raise UserError(
                f"{self.path} holds a finished model but no checkpoint to resume from. To train it further, choose "
                f"another --output and set MODEL.WEIGHTS {self.final_model}."
            )

    def last_checkpoint(self) -> Path | None:
        """The newest one. Checkpoints appear whole, so this holds even if a run died before it named it."""
        return next(iter(self._checkpoints()), None)

    def last_good(self) -> str:
        checkpoint = self.last_checkpoint()
        return f"The last good checkpoint is {checkpoint}." if checkpoint else "No checkpoint had been saved yet."

    def last_whole_checkpoint(self) -> Path | None:
        """The newest one that is not damaged."""
        checkpoints = self._checkpoints()
        for path in checkpoints:
            try:
                read_model_file(path)
                return path
            except DamagedFileError as error:
                if path == checkpoints[-1]:
                    raise UserError(f"{error} {self.path} has no whole checkpoint to take its place.") from error
                logger.warning("%s The checkpoint before it is taken.", error)
                self._damaged.append(path)
        return None

    def note_newest(self) -> None:
        """For Detectron2's tools."""
        if checkpoint := self.last_checkpoint():
            with write_whole(self.path / "last_checkpoint") as stream:
                stream.write(checkpoint.name.encode())

    def keep_newest(self, count: int) -> None:
        for old in self._checkpoints()[count:]:
            old.unlink()

    def save_config(self, cfg: CfgNode) -> None:
        portable = cfg.clone()
        # Without these, the file also serves another machine, and a new run.
        del portable.MODEL["DEVICE"], portable["OUTPUT_DIR"]
        with write_whole(self.config) as stream:
            stream.write(portable.dump(allow_unicode=False, default_flow_style=None).encode())

    def history(self) -> list[dict[str, Any]]:
        """The lines of metrics.json, but for any that a kill or a power cut has spoilt."""
        lines = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            with suppress(ValueError):
                lines.append(json.loads(line))
        return lines

    def rewind_history(self, steps: int) -> None:
        """Forget what was logged after the checkpoint, since those steps are about to be taken again."""
        lines = [json.dumps(line) + "\n" for line in self.history() if line["iteration"] < steps]
        with write_whole(self.metrics) as stream:
            stream.write("".join(lines).encode())

    def _checkpoints(self) -> list[Path]:
        """Newest first."""
        numbered = (path for path in self.path.glob("model_*.pth") if re.fullmatch(r"model_\d+", path.stem))
        return sorted(numbered, key=lambda path: int(path.stem.removeprefix("model_")), reverse=True)
