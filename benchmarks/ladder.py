"""The papers' ablation ladder on COCO, with a small backbone and input, and equal steps.

python benchmarks/ladder.py --output DIR [KEY VALUE ...]

COCO is read from $DETECTRON2_DATASETS. Runs in DIR are resumed, so the script can be stopped and started again.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

import hsd
from hsd.engine.config import load_config
from hsd.engine.datasets import read_validation_data
from hsd.engine.meta_arch import build_network
from hsd.evaluation import evaluate
from hsd.evaluation.bootstrap import RESAMPLES, resampled_ap
from hsd.inference.timing import time_side_by_side
from hsd.modeling.folding import folded_copy

# The paper's head, matching, losses and augmentation, and its anchors at this scale. The widths and the frozen
# backbone are what a CPU can afford, and AdamW makes more of a short run.
SMALL = {
    "MODEL.HSD.TRUNK.NAME": "mobilenetv4_conv_small.e2400_r224_in1k",
    "MODEL.HSD.TRUNK.STRIDES": [8, 16, 32],
    "MODEL.HSD.TRUNK.EXTRA_BLOCKS": ["1x1 64, 3x3 128 stride=2"],
    "MODEL.BACKBONE.FREEZE_AT": 5,
    "MODEL.HSD.LATERAL": "3x3 32 | 3x3 64 | 1x1 128, 3x3 128",
    "MODEL.HSD.FE.BRANCHES": ["1x1 32, attention", "3x3 32", "1x1 32, 3x3 32 dilation=3"],
    "MODEL.HSD.LTD.CHANNELS": 32,
    "MODEL.ANCHOR_GENERATOR.SIZES": [[16], [36], [90], [205]],
    "INPUT.SIZE": [256, 256],
    "DATALOADER.NUM_WORKERS": 0,
    "DATALOADER.CACHE_GB": 0.0,
    "SOLVER.OPTIMIZER": "AdamW",
    "SOLVER.IMS_PER_BATCH": 16,
    "SOLVER.BASE_LR": 0.002,
    "SOLVER.WEIGHT_DECAY": 0.05,
    "SOLVER.WEIGHT_DECAY_NORM": 0.0,
    "SOLVER.WEIGHT_DECAY_BIAS": 0.0,
    "SOLVER.LINEAR_DECAY": True,
    "SOLVER.STEPS": [],
    "SOLVER.WARMUP_ITERS": 200,
    "SOLVER.MAX_ITER": 6250,
    "TEST.EVAL_PERIOD": -1,
}
# Each rung's config, its changes to that, and the rung that it adds one part to.
RUNGS = {
    "SSD-like": ("ablations/ssd-like", {}, None),
    "SSD-like + LTD": ("ablations/ssd-like", {"MODEL.HSD.LTD.REACH": 2}, "SSD-like"),
    "one ROC without offsets": ("ablations/one-roc-no-offsets-iou60", {}, "SSD-like"),
    "one ROC": ("ablations/one-roc", {}, "one ROC without offsets"),
    "two ROCs": ("ablations/two-rocs", {}, "one ROC"),
    "two ROCs + FE": ("HSD-VGG16-320", {}, "two ROCs"),
    "two ROCs + FE + LTD": ("HSD-LTD-VGG16-320", {}, "two ROCs + FE"),
}


def configure(rung, output, options):
    name, changes, _ = RUNGS[rung]
    settings = SMALL | changes | {"OUTPUT_DIR": str(output / rung.replace(" ", ""))}
    return load_config(name, [word for pair in settings.items() for word in pair] + options)


def climb(rung, output, options):
    """Train and score one rung. Returns its metrics, and its AP on resamples that all rungs share."""
    torch.set_num_threads(1)
    cfg = configure(rung, output, options)
    model, result = Path(cfg.OUTPUT_DIR, "model_final.pth"), output / f"{rung}.json"
    if not result.exists():
        if not model.exists():
            trainer = hsd.Trainer(cfg)
            trainer.resume_or_load()
            trainer.train()
        dataset = read_validation_data(cfg)
        records = dataset.splits["val"]
        found = hsd.load(model).detect_records(records, 100)
        draws = np.random.default_rng(0).multinomial(len(records), np.full(len(records), 1 / len(records)), RESAMPLES)
        metrics, resampled = evaluate(dataset, "val", found).metrics, resampled_ap(dataset, "val", found, draws)
        result.write_text(json.dumps({"metrics": metrics, "resampled": resampled.tolist()}))
    scores = json.loads(result.read_text())
    return scores["metrics"], np.array(scores["resampled"])


def time_networks(configs):
    """Milliseconds for one picture with every stage at every anchor, which does not depend on the weights."""
    torch.set_num_threads(2)
    calls = {
        rung: partial(folded_copy(build_network(cfg)), torch.rand(1, 3, *cfg.INPUT.SIZE) * 255)
        for rung, cfg in configs.items()
    }
    with torch.inference_mode():
        return time_side_by_side(calls, rounds=10, calls=5)


def interval(figure, resampled, sign=""):
    """The resamples' spread, around the figure: photos drawn twice raise the AP of rare classes."""
    bounds = figure + np.quantile(resampled - resampled.mean(), [0.025, 0.975])
    return "{:{sign}.1f} to {:{sign}.1f}".format(*bounds, sign=sign)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--rung", action="append", choices=RUNGS, help="by default, all")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("options", nargs="*", metavar="KEY VALUE")
    args = parser.parse_args()

    rungs = args.rung or list(RUNGS)
    with ProcessPoolExecutor(args.jobs, max_tasks_per_child=1) as pool:
        results = pool.map(partial(climb, output=args.output, options=args.options), rungs)
    metrics, resampled = (dict(zip(rungs, column, strict=True)) for column in zip(*results, strict=True))
    times = time_networks({rung: configure(rung, args.output, args.options) for rung in rungs})

    def gain(rung, over):
        if over == rung or over not in rungs:
            return ""
        return interval(metrics[rung]["AP"] - metrics[over]["AP"], resampled[rung] - resampled[over], "+")

    rows = []
    for rung, own in metrics.items():
        gains = gain(rung, RUNGS[rung][2]), gain(rung, "SSD-like")
        spread = interval(own["AP"], resampled[rung])
        rows.append([rung, own["AP"], spread, *gains, own["AP50"], own["AP75"], times[rung]])
    headers = ["", "AP", "95% interval", "Gain of its new part", "Gain over SSD-like", "AP50", "AP75", "ms"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
