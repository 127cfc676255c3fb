"""The `hsd` command.

Each command is a module with `add_arguments(parser)` and `run(args)`. It imports its heavy dependencies inside
`run`, so that `--help` answers at once.
"""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps

from .. import PRECISIONS, __version__
from ..errors import UserError

COMMANDS = {
    "label": "label pictures from the names of objects, or with a model",
    "check": "show what training would use from a labelled folder, and its problems",
    "train": "train a detector",
    "eval": "score a model, or a file of detections, against labels",
    "predict": "find objects in pictures, videos or a camera's view",
    "export": "write one ONNX file to deploy",
    "benchmark": "time a model on this machine",
    "convert": "turn one of the HSD authors' checkpoints into a model file",
    "cascade": "draw how the cascade arrives at a detection",
    "demo": "train and evaluate on generated scenes",
}


class Once(argparse.Action):
    """For a flag that names an input. Whoever gives two means both, and argparse would keep only the last."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        earlier = vars(namespace).setdefault("_given", {}).setdefault(self.dest, value)
        if earlier != value:
            parser.error(f"{flag} is given as both {earlier} and {value}, but takes one. Run the command for each.")
        setattr(namespace, self.dest, value)


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=PRECISIONS, default="auto", help="of the model's arithmetic")


def build_parser(wanted: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hsd", description="The Hierarchical Shot Detector.")
    parser.add_argument("--version", action="version", version=f"hsd {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == wanted:
            module = importlib.import_module(f".{name}", __name__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = build_parser(words[0] if words else None).parse_args(words)
    return reporting_mistakes(args.run)(args)


def reporting_mistakes[**Arguments](command: Callable[Arguments, int | None]) -> Callable[Arguments, int]:
    """Make a command log to standard error, and end on a user's mistake with a message and status 2."""

    @wraps(command)
    def reporting(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> int:
        return _status_of(partial(command, *arguments, **keywords))

    return reporting


def _status_of(command: Callable[[], int | None]) -> int:
    logger = logging.getLogger("hsd")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    try:
        return command() or 0
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would try to flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        print(f"error: {error}. Check the path, its permissions and the free disk space.", file=sys.stderr)
        return 2
