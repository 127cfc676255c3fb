#!/usr/bin/env python
"""Train or evaluate a config, as in any Detectron2 project. This is `hsd train`; see `--help`."""

import sys

from hsd.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
