#!/usr/bin/env python
"""Train or evaluate a config, as `hsd train` does. Copy this script to change the trainer or to add config keys."""

from __future__ import annotations

import sys
from argparse import Namespace

import hsd
from hsd.cli.train import argument_parser, launch, setup


def main(args: Namespace) -> object:
    from detectron2.config import get_cfg  # here, `launch` has made sure of Detectron2

    cfg = get_cfg()
    hsd.add_hsd_config(cfg)
    setup(args, cfg)
    cfg.freeze()

    if args.eval_only:
        return hsd.eval_only(cfg, args.resume, hsd.Trainer)
    trainer = hsd.Trainer(cfg)
    trainer.resume_or_load(resume=args.resume)
    return trainer.train()


if __name__ == "__main__":
    sys.exit(launch(main, argument_parser().parse_args()))
