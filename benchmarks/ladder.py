"""The papers' ablation ladder on a small backbone: equal steps, several seeds, scored on each set's test split.

python benchmarks/ladder.py --data BCCD CHESS --output DIR

Finished runs in DIR are reused, so the script can be stopped and started again.
"""

import argparse
import json
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from tabulate import tabulate

import hsd
from hsd.cli import main as hsd_command
from hsd.data import load_split
from hsd.evaluation import evaluate

# ResNet-18 and HSD-N's optimizer, with the paper's anchors and loss, and its FE and LTD at a quarter of their width.
COMMON = {
    "MODEL.HSD.FIT_TO_DATA": False,
    "MODEL.HSD.TRUNK.NAME": "resnet18.tv_in1k",
    "MODEL.HSD.TRUNK.EXTRA_BLOCKS": ["1x1 64, 3x3 64 stride=2"],
    "MODEL.ANCHOR_GENERATOR.SIZES": [[20], [45], [112], [256]],
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[1.0, 0.5, 2.0]],
    "MODEL.HSD.PYRAMID": False,
    "MODEL.HSD.OFFSET_SPAN": 0,
    "MODEL.HSD.BOX_NOISE": 0,
    "MODEL.HSD.BACKBONE_DROPOUT": 0,
    "MODEL.HSD.LOSS": "multibox",
    "MODEL.HSD.REJECT_THRESHOLD": 0.01,
    "MODEL.HSD.NMS_THRESH_TEST": 0.45,
    "MODEL.HSD.VOTE_THRESH_TEST": 1,
    "SOLVER.BACKBONE_LR_FACTOR": 1,
    "INPUT.SIZE": [224, 320],
    "INPUT.KEEP_ASPECT": False,
    "INPUT.ANTIALIAS": False,
    "TEST.EVAL_PERIOD": -1,
    "MODEL.HSD.FE.BEFORE_STAGE": 0,
    "MODEL.HSD.FE.BRANCHES": ["1x1 32, attention", "3x3 32", "1x1 32, 3x3 32 dilation=3"],
    "MODEL.HSD.FE.ON_TOP_LEVEL": True,
    "MODEL.HSD.LTD.CHANNELS": 32,
}
ONE_ROC = {"MODEL.HSD.NUM_STAGES": 1}
SSD_LIKE = ONE_ROC | {"MODEL.HSD.OFFSET_CONVS": 0, "MODEL.HSD.CLASSIFY_REGRESSED": False, "MODEL.HSD.CLASS_IOU": [0.5]}
FE, LTD = {"MODEL.HSD.FE.BEFORE_STAGE": 2}, {"MODEL.HSD.LTD.REACH": 2}
RUNGS = {
    "SSD-like": SSD_LIKE,
    "SSD-like + LTD": SSD_LIKE | LTD,
    "one ROC": ONE_ROC,
    "two ROCs": {},
    "two ROCs + FE": FE,
    "two ROCs + FE + LTD": FE | LTD,
}


def score(folder, data, settings):
    """Train and test one rung on one core."""
    torch.set_num_threads(1)
    result = folder / "test.json"
    if not result.exists():
        options = [str(word) for pair in settings.items() for word in pair]
        if hsd_command(
            ["train", "--config-file", "HSD-N", "--data", str(data), "--output", str(folder), "--resume", *options]
        ):
            raise SystemExit(f"The run in {folder} did not finish.")
        dataset = load_split(data, "test")
        detections = hsd.load(folder / "model_final.pth").detect_records(dataset.splits["test"])
        result.write_text(json.dumps(evaluate(dataset, "test", detections).metrics))
    return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    args = parser.parse_args()

    with ProcessPoolExecutor(args.jobs, max_tasks_per_child=1) as pool:
        runs = {
            (rung, data, seed): pool.submit(
                score,
                args.output / f"{data.name}-{rung.replace(' ', '')}-{args.steps}-{seed}",
                data,
                COMMON | settings | {"SOLVER.MAX_ITER": args.steps, "SEED": seed},
            )
            for seed in range(args.seeds)
            for data in args.data
            for rung, settings in RUNGS.items()
        }

    def cell(rung, data, metric):
        values = [runs[rung, data, seed].result()[metric] for seed in range(args.seeds)]
        return f"{statistics.mean(values):.1f} ± {(max(values) - min(values)) / 2:.1f}"

    columns = [(data, metric) for data in args.data for metric in ("AP", "AP75")]
    rows = [[rung, *(cell(rung, *column) for column in columns)] for rung in RUNGS]
    print(tabulate(rows, ["", *(f"{data.name} {metric}" for data, metric in columns)], "github"))


if __name__ == "__main__":
    main()
