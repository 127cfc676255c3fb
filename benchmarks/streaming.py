"""The frame rate and peak memory of `hsd predict --json` on many pictures, against the model's own frame rate.

python benchmarks/streaming.py --model MODEL --picture PICTURE
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hsd
from hsd.data import read_image


def predict(model, folder):
    """Images a second from the first line to the last, and peak GB."""
    command = [sys.executable, "-m", "hsd", "predict", "--model", model, "--json", folder]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    moments = [time.perf_counter() for _ in process.stdout]
    return (len(moments) - 1) / (moments[-1] - moments[0]), os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--picture", type=Path, required=True)
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 5000])
    args = parser.parse_args()
    for count in args.counts:
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                Path(folder, f"{number}{args.picture.suffix}").symlink_to(args.picture.resolve())
            rate, peak = predict(args.model, folder)
        print(f"{count} pictures: {rate:.1f} images/s, peak {peak:.3f} GB", flush=True)

    detector, image = hsd.load(args.model), read_image(args.picture)
    detector(image)
    start = time.perf_counter()
    for _ in range(300):
        detector(image)
    print(f"the model alone, on a decoded picture: {300 / (time.perf_counter() - start):.1f} images/s")


if __name__ == "__main__":
    main()
