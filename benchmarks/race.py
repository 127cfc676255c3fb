"""Test AP against training time, for HSD and its peers, on the same splits and with one evaluator.

python benchmarks/race.py --data bccd=BCCD chess=CHESS raccoon=RACCOON dense --minutes 1.5 3 12 --plot race.png

Each point is a run of its own, with its whole schedule fitted into that time, and with the machine to itself. Results
are appended to --results, and those that are there already are not run again. "dense" is generated.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from matplotlib.figure import Figure
from tabulate import tabulate

import hsd
from hsd.data import load_dataset
from hsd.data.pictures.scenes import write_scenes
from hsd.engine.config import load_config
from hsd.engine.planning import plan_training
from hsd.evaluation import evaluate
from peers.torchvision_models import run_fcos, run_ssdlite
from peers.yolo import run_yolo, write_yolo_data

PEERS = {"SSDLite": run_ssdlite, "FCOS": run_fcos, "YOLO26n": run_yolo}
OURS = ["HSD-N", "HSD-S", "HSD-M"]
# The raccoon set has no splits of its own, so it is cut by the numbers in its file names.
RACCOON_SPLITS = {"train": range(1, 141), "val": range(141, 161), "test": range(161, 1000)}


def prepare(name, source, folder):
    """The path that `--data` is given."""
    if name == "dense":
        write_scenes(folder, {"train": 200, "val": 30, "test": 60}, (384, 384), (40, 80), (6, 14))
        return folder
    if name == "raccoon":
        dataset = load_dataset(source)
        numbered = {int(re.findall(r"\d+", r.name)[-1]): r for split in dataset.splits.values() for r in split}
        splits = {split: [numbered[n] for n in numbers if n in numbered] for split, numbers in RACCOON_SPLITS.items()}
        return write_yolo_data(dataset.class_names, splits, folder).parent
    return Path(source)


def run(contender, data, minutes, seed, folder):
    """The test figures of one run, and for HSD the seconds that its whole command took."""
    dataset, extra = load_dataset(data), {}
    if contender in OURS:
        words = ["train", "--config-file", contender, "--data", data, "--minutes", minutes, "--output", folder]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "hsd", *map(str, words), "SEED", str(seed)], check=True)
        extra["command_seconds"] = round(time.perf_counter() - start)
        detections = hsd.load(folder / "model_final.pth").detect_records(dataset.splits["test"])
    else:
        # Peers get the choices that HSD-N fits to the data. torchvision's stretch a picture to that input.
        options = ["DATASETS.FOLDER", str(data), "SOLVER.MINUTES", minutes, "SEED", seed, "MODEL.DEVICE", "cpu"]
        cfg = plan_training(load_config("HSD-N", [*options, "INPUT.KEEP_ASPECT", False])).cfg
        detections = PEERS[contender](cfg, dataset, folder)
    metrics = evaluate(dataset, "test", detections).metrics
    return {name: round(metrics[name], 2) for name in ("AP", "AP50")} | extra


def read_results(path):
    """{(data, contender, minutes): {seed: figures}}"""
    results = defaultdict(dict)
    for line in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        results[line["data"], line["contender"], line["minutes"]][line["seed"]] = line
    return results


def mean(seeds, metric):
    return statistics.mean(figures[metric] for figures in seeds.values())


def table(results):
    columns = sorted({minutes for _, _, minutes in results})
    rows = defaultdict(lambda: [""] * len(columns))
    for (data, contender, minutes), seeds in sorted(results.items()):
        rows[data, contender][columns.index(minutes)] = f"{mean(seeds, 'AP'):.1f} ({mean(seeds, 'AP50'):.1f})"
    headers = ["Data", "Detector", *(f"{minutes:g} min" for minutes in columns)]
    return tabulate([[*key, *cells] for key, cells in rows.items()], headers, "github")


def plot(results, path):
    sets, times = sorted({key[0] for key in results}), sorted({key[2] for key in results})
    figure = Figure((2.7 * len(sets), 3.2), dpi=100, layout="constrained")
    lines = {}
    for data, axes in zip(sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True):
        for colour, contender in enumerate([OURS[0], *PEERS, *OURS[1:]]):
            if ran := [minutes for minutes in times if (data, contender, minutes) in results]:
                scores = [mean(results[data, contender, minutes], "AP") for minutes in ran]
                lines[contender] = axes.plot(ran, scores, "o-", color=f"C{colour}")[0]
        axes.set(title=data, xscale="log", xlabel="minutes of training", xlim=(times[0] / 1.3, times[-1] * 1.3))
        axes.set_xticks(times, [f"{minutes:g}" for minutes in times])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("test AP")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="*", default=[], metavar="NAME=PATH")
    parser.add_argument("--contenders", nargs="+", choices=[*OURS, *PEERS], default=[OURS[0], *PEERS])
    parser.add_argument("--minutes", type=float, nargs="+", default=[3.0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--results", type=Path, default=Path("runs/race.jsonl"))
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()

    args.results.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:
        for name, _, source in (entry.partition("=") for entry in args.data):
            data = prepare(name, source, Path(scratch, name))
            for minutes, seed, contender in itertools.product(args.minutes, args.seeds, args.contenders):
                if seed not in read_results(args.results)[name, contender, minutes]:
                    folder = Path(args.keep or scratch, f"{name}-{contender}-{minutes:g}-{seed}")
                    figures = fresh_process.submit(run, contender, data, minutes, seed, folder).result()
                    line = {"data": name, "contender": contender, "minutes": minutes, "seed": seed} | figures
                    with args.results.open("a") as stream:
                        print(json.dumps(line), file=stream)
    results = read_results(args.results)
    print(table(results))
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
