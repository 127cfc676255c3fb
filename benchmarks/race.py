"""Test AP against training time, for HSD and its peers, on the same splits and with one evaluator.

python benchmarks/race.py --data bccd=BCCD chess=CHESS raccoon=RACCOON dense --minutes 1.5 3 12 --plot race.png
python benchmarks/race.py --data aquarium=AQUARIUM --yolov5-weights yolov5n.pt --samples 2000 --labelled 20

Each point is a run of its own, with its whole schedule fitted into that time, and with the machine to itself. Results
are appended to --results, and those that are there already are not run again. "dense" is generated. A data set
without a test split gives a fifth of its training pictures for one.

--samples is for comparing recipes: it needs no quiet machine, and scores on the validation split.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from tabulate import tabulate

import hsd
from hsd.data import load_dataset
from hsd.data.pictures.scenes import write_scenes
from hsd.engine.config import load_config
from hsd.engine.planning import plan_training
from hsd.engine.planning.schedule import CPU_BATCH
from hsd.evaluation import evaluate
from peers.splits import prepare_splits
from peers.torchvision_models import run_fcos, run_ssdlite
from peers.yolo import run_yolo
from peers.yolov5 import TUNINGS, run_yolov5

PEERS = {"SSDLite": run_ssdlite, "FCOS": run_fcos, "YOLO26n": run_yolo}
FROM_COCO = {f"YOLOv5n-{name}": tuning for name, tuning in TUNINGS.items()}
OURS = ["HSD-N", "HSD-S", "HSD-M"]


class Terms(NamedTuple):
    """What results must share to be compared. A line of results that lacks one has its default."""

    unit: str = "minutes"
    split: str = "test"
    labelled: int | None = None

    def options(self, budget):
        if self.unit == "minutes":
            return ["SOLVER.MINUTES", budget]
        return ["SOLVER.IMS_PER_BATCH", CPU_BATCH, "SOLVER.MAX_ITER", math.ceil(budget / CPU_BATCH)]


def run(contender, data, terms, budget, seed, folder, weights):
    """The figures of one run, and for HSD the seconds that its whole command took."""
    dataset, extra = load_dataset(data), {}
    records, options = dataset.splits[terms.split], [*terms.options(budget), "SEED", seed]
    if contender in OURS:
        words = ["train", "--config-file", contender, "--data", data, "--output", folder, *options]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "hsd", *map(str, words)], check=True)
        extra["command_seconds"] = round(time.perf_counter() - start)
        detections = hsd.load(folder / "model_final.pth").detect_records(records)
    else:
        # Peers get the choices that HSD-N fits to the data. torchvision's stretch a picture to that input.
        options += ["DATASETS.FOLDER", str(data), "MODEL.DEVICE", "cpu", "INPUT.KEEP_ASPECT", contender in FROM_COCO]
        options += ["MODEL.HSD.COCO_WEIGHTS", False]  # the rates for an ImageNet backbone, which torchvision's have
        peer = partial(run_yolov5, FROM_COCO[contender], weights) if contender in FROM_COCO else PEERS[contender]
        detections = peer(plan_training(load_config("HSD-N", options)).cfg, dataset, records, folder)
    metrics = evaluate(dataset, terms.split, detections).metrics
    return {name: round(metrics[name], 2) for name in ("AP", "AP50")} | extra


def read_results(path, terms):
    """{(data, contender, budget): {seed: figures}}"""
    results = defaultdict(dict)
    for line in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        if Terms(**{key: line[key] for key in Terms._fields if key in line}) == terms:
            results[line["data"], line["contender"], line[terms.unit]][line["seed"]] = line
    return results


def mean(seeds, metric):
    return statistics.mean(figures[metric] for figures in seeds.values())


def table(results, terms):
    columns = sorted({budget for _, _, budget in results})
    rows = defaultdict(lambda: [""] * len(columns))
    for (data, contender, budget), seeds in sorted(results.items()):
        rows[data, contender][columns.index(budget)] = f"{mean(seeds, 'AP'):.1f} ({mean(seeds, 'AP50'):.1f})"
    unit = "min" if terms.unit == "minutes" else terms.unit
    headers = ["Data", "Detector", *(f"{budget:g} {unit}" for budget in columns)]
    return tabulate([[*key, *cells] for key, cells in rows.items()], headers, "github")


def plot(results, terms, path):
    sets, budgets = sorted({key[0] for key in results}), sorted({key[2] for key in results})
    figure = Figure((2.7 * len(sets), 3.2), dpi=100, layout="constrained")
    lines, limits = {}, (budgets[0] / 1.3, budgets[-1] * 1.3)
    for data, axes in zip(sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True):
        for colour, contender in enumerate([OURS[0], *PEERS, *FROM_COCO, *OURS[1:]]):
            if ran := [budget for budget in budgets if (data, contender, budget) in results]:
                scores = [mean(results[data, contender, budget], "AP") for budget in ran]
                lines[contender] = axes.plot(ran, scores, "o-", color=f"C{colour}")[0]
        axes.set(title=data, xscale="log", xlabel=f"{terms.unit} of training", xlim=limits)
        axes.set_xticks(budgets, [f"{budget:g}" for budget in budgets])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel(f"{terms.split} AP")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(path)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="*", default=[], metavar="NAME=PATH")
    parser.add_argument("--contenders", nargs="+", choices=[*OURS, *PEERS, *FROM_COCO])
    parser.add_argument("--yolov5-weights", type=Path, metavar="FILE", help="yolov5n.pt, which adds that peer")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, nargs="+", default=[3.0])
    budget.add_argument("--samples", type=int, nargs="+", help="YOLO26n rounds them to whole epochs")
    parser.add_argument("--split", choices=["val", "test"], help="to score on (default: test, or val with --samples)")
    parser.add_argument("--labelled", type=int, metavar="N", help="train on N pictures, which each seed draws anew")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--results", type=Path, default=Path("runs/race.jsonl"))
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    if min(args.samples or args.minutes) <= 0 or (args.labelled is not None and args.labelled <= 0):
        parser.error("--minutes, --samples and --labelled must be more than 0")
    args.contenders = args.contenders or [OURS[0], *PEERS, *(FROM_COCO if args.yolov5_weights else [])]
    if FROM_COCO.keys() & args.contenders and not (args.yolov5_weights and args.yolov5_weights.is_file()):
        parser.error("YOLOv5n needs the path of yolov5n.pt as --yolov5-weights")
    return args


def main():
    args = parse_arguments()
    unit, split = ("samples", "val") if args.samples else ("minutes", "test")
    terms = Terms(unit, args.split or split, args.labelled)
    args.results.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:
        for name, _, source in (entry.partition("=") for entry in args.data):
            if name == "dense":
                source = Path(scratch, name)
                write_scenes(source, {"train": 200, "val": 30, "test": 60}, (384, 384), (40, 80), (6, 14))
            for seed in args.seeds:
                data = prepare_splits(name, source, terms.labelled, seed, Path(scratch, f"{name}-{seed}"))
                for budget, contender in itertools.product(args.samples or args.minutes, args.contenders):
                    if seed in read_results(args.results, terms)[name, contender, budget]:
                        continue
                    title = f"{name}-{contender}-{budget:g}-{unit}-{terms.split}-{terms.labelled or 'all'}-{seed}"
                    job = contender, data, terms, budget, seed, Path(args.keep or scratch, title), args.yolov5_weights
                    figures = fresh_process.submit(run, *job).result()
                    line = {"data": name, "contender": contender, unit: budget, "seed": seed} | terms._asdict()
                    with args.results.open("a") as stream:
                        print(json.dumps(line | figures), file=stream)
    results = read_results(args.results, terms)
    print(table(results, terms))
    if args.plot:
        plot(results, terms, args.plot)


if __name__ == "__main__":
    main()
