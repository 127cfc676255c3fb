"""The calibration error and AP of models on the race's test splits, with raw scores and with calibrated ones.

python benchmarks/calibration.py --run runs/bccd/model_final.pth BCCD --run runs/chess/model_final.pth CHESS

"By chance" is the mean error that perfectly calibrated scores would show on as many detections.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

import hsd
from hsd.data import load_split
from hsd.data.checks.training_pictures import leave_out_learnt
from hsd.evaluation import evaluate
from hsd.evaluation.alignment import align
from hsd.evaluation.calibration import calibration_error
from hsd.evaluation.matching import match
from hsd.inference.model_file import read_model_file
from peers.splits import prepare_splits


def measure(path, dataset):
    records = dataset.splits["test"]
    found = hsd.load(path).detect_records(records)
    return evaluate(dataset, "test", found).metrics["AP"], match(records, align(found, dataset.class_names))


def row(path, data, folder):
    model = read_model_file(path)
    replace(model, calibration=None).save(folder / "raw.pth")
    dataset = load_split(prepare_splits(data.name.lower(), data, None, 0, folder / "data"), "test")
    leave_out_learnt(dataset, model.trained_on, data)
    (raw_ap, raw), (ap, matches) = measure(folder / "raw.pth", dataset), measure(path, dataset)
    scores, rng = matches.scores, np.random.default_rng(0)
    near = matches.hits[np.abs(scores - 0.8) < 0.1]
    return {
        "data": data.name,
        "raw AP": raw_ap,
        "AP": ap,
        "raw error": calibration_error(raw.scores, raw.hits),
        "error": calibration_error(scores, matches.hits),
        "by chance": np.mean([calibration_error(scores, rng.random(len(scores)) < scores) for _ in range(100)]),
        "right at 0.7 to 0.9": f"{near.sum()} of {len(near)}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--run", nargs=2, type=Path, action="append", required=True, metavar=("MODEL", "DATA"))
    rows = []
    for path, data in parser.parse_args().run:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(row(path, data, Path(folder)))
    print(tabulate(rows, "keys", "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
