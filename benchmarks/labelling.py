"""What `hsd label` is worth: labels from names against a set's own, and picked pictures against random ones.

python benchmarks/labelling.py --names raccoon=RACCOON aquarium=AQUARIUM --pick bccd=BCCD chess=CHESS dense
python benchmarks/labelling.py --names bccd=BCCD --label-splits val --no-training

--names labels a set's training and validation pictures from its class names, scores those labels against the set's
own, and trains on each. --pick trains on --first random pictures, picks as many more, and trains on all of them with
the set's own labels, against twice as many random ones. Models are scored on the test split, as in race.py.

Results are appended to --results, and those that are there already are not run again. Labels are kept in --keep.
Training by the clock needs the machine to itself.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

import hsd
from hsd.data import Dataset, load_dataset, load_split
from hsd.data.pictures.scenes import write_scenes
from hsd.detections import Detections
from hsd.evaluation import evaluate
from hsd.labelling import DEFAULT_TEACHER
from peers.splits import prepare_splits, write_yolo_data


def command(*words, **keywords):
    return subprocess.run([sys.executable, "-m", "hsd", *map(str, words)], check=True, **keywords)


def length(args):
    return f"{args.steps} steps" if args.steps else f"{args.minutes:g} minutes"


def train(data, args, seed, scratch):
    run = Path(tempfile.mkdtemp(dir=scratch), "run")
    limit = ["SOLVER.MAX_ITER", args.steps, "TEST.EVAL_PERIOD", -1] if args.steps else ["--minutes", args.minutes]
    command("train", "--data", data, "--output", run, *limit, "SEED", seed)
    return run / "model_final.pth"


def bare(records, folder):
    """Link the pictures into a folder without their labels, and give each one's record by its new stem."""
    folder.mkdir(parents=True, exist_ok=True)
    numbered = {f"{record.fingerprint:x}-{Path(record.path).stem}": record for record in records}
    for stem, record in numbered.items():
        if not (link := folder / f"{stem}{Path(record.path).suffix}").exists():
            link.symlink_to(Path(record.path).resolve())
    return numbered


def figures(evaluation, *keys):
    def rounded(values):
        return {key: round(values[key], 2) for key in keys if values.get(key) is not None}

    return {"all": rounded(evaluation.metrics), **{name: rounded(own) for name, own in evaluation.classes.items()}}


def score(model, dataset):
    return figures(evaluate(dataset, "test", hsd.load(model).detect_records(dataset.splits["test"])), "AP", "AP50")


def label_from_names(dataset, args, folder):
    """Fill `folder`/labels, and score those labels against the set's own."""
    own = bare([record for split in args.label_splits for record in dataset.splits[split]], folder / "pictures")
    words = ["--names", *dataset.class_names, "--teacher", args.teacher, "--output", folder / "labels"]
    log = command("label", folder / "pictures", *words, stderr=subprocess.PIPE, text=True).stderr
    made = load_split(folder / "labels", "all")
    records = made.splits["all"]
    found = [Detections(one.boxes, np.ones(len(one.boxes)), one.classes, made.class_names) for one in records]
    truth = Dataset(dataset.class_names, {"all": [own[Path(record.name).stem] for record in records]})
    evaluation = evaluate(truth, "all", found, [0.5] * len(made.class_names))
    warning = next((line for line in log.splitlines() if line.startswith("warning:")), "")
    return {"figures": figures(evaluation, "precision", "recall"), "pictures": len(records), "warning": warning}


def with_pictures(dataset, records, scratch):
    """A data set with these training pictures, and the set's own validation split."""
    splits = {"train": records, "val": dataset.splits["val"]}
    return write_yolo_data(dataset.class_names, splits, Path(tempfile.mkdtemp(dir=scratch))).parent


def picked(model, pool, count, scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    own = bare(pool, folder / "pictures")
    command("label", folder / "pictures", "--model", model, "--pick", count, "--output", folder / "picked")
    return [own[path.stem] for path in sorted(folder.glob("picked/images/*.json"))]


def read_results(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def once(path, terms, measure):
    if all(line["terms"] != terms for line in read_results(path)):
        line = {"terms": terms, **measure()}
        with path.open("a") as stream:
            print(json.dumps(line), file=stream)


def run_names(name, dataset, args, scratch):
    source = f"{args.teacher} on {'+'.join(args.label_splits)}"
    folder = args.keep / name / source.replace("/", "-").replace(" ", "-")
    label = cache(partial(label_from_names, dataset, args, folder))
    once(args.results, {"data": name, "labels": source}, label)

    def measure(is_own, seed):
        if not is_own:
            label()  # which only resumes, unless the folder has gone
        data = with_pictures(dataset, dataset.splits["train"], scratch) if is_own else folder / "labels"
        return {"figures": score(train(data, args, seed, scratch), dataset)}

    for seed in [] if args.no_training else args.seeds:
        for labels in ("own", source):
            terms = {"data": name, "labels": labels, "length": length(args), "seed": seed}
            once(args.results, terms, partial(measure, labels == "own", seed))


def run_picking(name, dataset, args, scratch):
    def model_of(records, seed):
        return train(with_pictures(dataset, records, scratch), args, seed, scratch)

    def measure(how, seed):
        pool = sorted(dataset.splits["train"], key=lambda record: (record.fingerprint, record.name))
        random.Random(seed).shuffle(pool)
        first, rest = pool[: args.first], pool[args.first :]
        more = picked(model_of(first, seed), rest, args.first, scratch) if how == "picked" else rest[: args.first]
        return {"figures": score(model_of(first + more, seed), dataset)}

    for seed in args.seeds:
        for how in ("random", "picked"):
            terms = {"data": name, "labels": f"{args.first} + {args.first} {how}", "length": length(args)}
            once(args.results, terms | {"seed": seed}, partial(measure, how, seed))


def report(results):
    """Means over the seeds, and for picking over the sets too. Labels from names are shown class by class."""
    groups = defaultdict(lambda: defaultdict(list))
    for line in results:
        terms = line["terms"]
        is_picking = terms["labels"].endswith((" random", " picked"))
        for data in [terms["data"], *["(mean)"] * is_picking]:
            for name in ["all"] if is_picking or len(line["figures"]) == 2 else line["figures"]:
                for key, value in line["figures"][name].items():
                    groups[data, name, terms["labels"], terms.get("length", "")][key].append(value)
    rows = [
        dict(zip(("data", "class", "labels", "length"), key, strict=True))
        | {"runs": max(map(len, values.values()))}
        | {metric: round(statistics.mean(own), 1) for metric, own in values.items()}
        for key, values in sorted(groups.items())
    ]
    warnings = (f"{line['terms']['data']}: {line['warning']}" for line in results if line.get("warning"))
    return "\n".join([tabulate(rows, "keys", "github"), *warnings])


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--names", nargs="+", default=[], metavar="NAME=PATH")
    parser.add_argument("--pick", nargs="+", default=[], metavar="NAME=PATH")
    parser.add_argument("--teacher", default=DEFAULT_TEACHER)
    parser.add_argument("--label-splits", nargs="+", choices=["train", "val"], default=["train", "val"])
    parser.add_argument("--no-training", action="store_true", help="for --names: score only the labels")
    parser.add_argument("--first", type=int, default=20, metavar="N")
    parser.add_argument("--minutes", type=float, default=3.0)
    parser.add_argument("--steps", type=int, help="in place of --minutes")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--results", type=Path, default=Path("runs/labelling.jsonl"))
    parser.add_argument("--keep", type=Path, default=Path("runs/labelling"))
    return parser.parse_args()


def main():
    args = parse_arguments()
    args.results.parent.mkdir(parents=True, exist_ok=True)
    for run, entries in ((run_names, args.names), (run_picking, args.pick)):
        for name, _, source in (entry.partition("=") for entry in entries):
            with tempfile.TemporaryDirectory() as scratch:
                if name == "dense":
                    source = Path(scratch, name)
                    write_scenes(source, {"train": 200, "val": 30, "test": 60}, (384, 384), (40, 80), (6, 14))
                run(name, load_dataset(prepare_splits(name, source, None, 0, Path(scratch, "splits"))), args, scratch)
    print(report(read_results(args.results)))


if __name__ == "__main__":
    main()
