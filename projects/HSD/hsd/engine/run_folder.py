"""A run's folder: who may write to it, and its checkpoints."""

from __future__ import annotations

import fcntl
import itertools
import json
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from ..errors import DamagedFileError, UserError
from ..files import PARTIAL_SUFFIX, write_whole
from ..inference.model_file import ModelFile, read_model_file

logger = logging.getLogger(__name__)

RUN_FILES = ("config.yaml", "last_checkpoint", "metrics.json", "report.html", "model_*.pth")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metrics = path / "metrics.json"
        self.final_model = path / "model_final.pth"
        self.best_model = path / "model_best.pth"
        self.report = path / "report.html"
        self._pointer = path / "last_checkpoint"

    @classmethod
    def by_default(cls, name: str, data: str, resume: bool) -> RunFolder:
        """The first free one of runs/NAME, runs/NAME-2, ...; to resume, the last one that is taken."""
        root = Path("runs")
        if data and Path.cwd().is_relative_to(data):
            root = Path(data).parent / root
        candidates = (root / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
        last_taken = None
        while (path := next(candidates)).exists():
            last_taken = path
        return cls(last_taken if resume and last_taken else path)

    @contextmanager
    def claim(self, resume: bool) -> Iterator[None]:
        """Be the folder's only writer, and log into it. The system lifts the lock however the process ends."""
        is_new = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("w")
        except OSError as error:
            raise UserError(f"{self.path} cannot be written to: {error.strerror}. Choose another --output.") from error
        with lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError) as error:
                raise UserError(
                    f"Another run is using {self.path}. Wait for it, or choose another --output."
                ) from error
            self._refuse_to_overwrite(resume)
            for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            try:
                with _logging_to(self.path / "log.txt"):
                    yield
            finally:
                # A run that was refused before its first step leaves nothing behind.
                if is_new and {path.name for path in self.path.iterdir()} <= {".lock", "log.txt"}:
                    shutil.rmtree(self.path)

    def _refuse_to_overwrite(self, resume: bool) -> None:
        if not resume and any(any(self.path.glob(pattern)) for pattern in RUN_FILES):
            raise UserError(f"{self.path} already holds a run. Go on with --resume, or choose another --output.")
        if self.final_model.exists() and self.last_checkpoint() is None:
            raise UserError(
                f"{self.path} holds a finished model but no checkpoint to resume from. To train it further, choose "
                f"another --output and set MODEL.WEIGHTS {self.final_model}."
            )

    def last_checkpoint(self) -> Path | None:
        """The newest one. Checkpoints appear whole, so this holds even if a run died before it named it."""
        return max(self._checkpoints(), key=_steps_of, default=None)

    def last_whole_checkpoint(self) -> Path | None:
        """The newest one that is not damaged."""
        checkpoints = sorted(self._checkpoints(), key=_steps_of, reverse=True)
        for path in checkpoints:
            try:
                read_model_file(path)
                return path
            except DamagedFileError as error:
                if path == checkpoints[-1]:
                    raise UserError(f"{error} {self.path} has no whole checkpoint to take its place.") from error
                logger.warning("%s The checkpoint before it is taken.", error)
        return None

    def recover(self) -> Path | None:
        """The checkpoint to resume from. Damaged ones are renamed, lest they outlast it as the newer files."""
        whole = self.last_whole_checkpoint()
        for path in self._checkpoints():
            if whole and _steps_of(path) > _steps_of(whole):
                path.replace(path.with_suffix(".damaged"))
        return whole

    def save_checkpoint(self, model: ModelFile, steps: int, keep: int) -> Path:
        # Detectron2 numbers a checkpoint by the index of its last step.
        path = self.path / f"model_{steps - 1:07}.pth"
        model.save(path)
        with write_whole(self._pointer) as stream:
            stream.write(path.name.encode())
        for old in sorted(self._checkpoints(), key=_steps_of)[:-keep]:
            old.unlink()
        return path

    def save_config(self, cfg: CfgNode) -> None:
        portable = cfg.clone()
        # Without these, the file also serves another machine, and a new run.
        del portable.MODEL["DEVICE"], portable["OUTPUT_DIR"]
        with write_whole(self.path / "config.yaml") as stream:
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
        return [path for path in self.path.glob("model_*.pth") if re.fullmatch(r"model_\d+", path.stem)]


def _steps_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.removeprefix("model_"))


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    # A full disk is reported once, by the next checkpoint, and not by every line of the log.
    handler.handleError = lambda record: None  # type: ignore[method-assign]
    logging.getLogger("hsd").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("hsd").removeHandler(handler)
        with suppress(OSError):
            handler.close()
