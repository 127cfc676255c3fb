"""The frame rate and peak memory of `hsd predict --json` on many pictures or frames, against the model alone.

python benchmarks/streaming.py --model MODEL --picture PICTURE
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import hsd
from hsd.data import read_image


def predict(model, folder):
    """Images a second from the first line to the last, and peak GB."""
    command = [sys.executable, "-m", "hsd", "predict", "--model", model, "--json", folder]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    moments = [time.perf_counter() for _ in process.stdout]
    return (len(moments) - 1) / (moments[-1] - moments[0]), os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def write_pictures(folder, picture, count):
    for number in range(count):
        Path(folder, f"{number}{picture.suffix}").symlink_to(picture.resolve())


def write_video(folder, picture, count):
    """The picture, panning."""
    image = read_image(picture)
    video = cv2.VideoWriter(f"{folder}/clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, image.shape[1::-1])
    for number in range(count):
        video.write(np.roll(image, number, axis=1))
    video.release()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--picture", type=Path, required=True)
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 5000])
    args = parser.parse_args()
    for (kind, write), count in itertools.product((("pictures", write_pictures), ("frames", write_video)), args.counts):
        with tempfile.TemporaryDirectory() as folder:
            write(folder, args.picture, count)
            rate, peak = predict(args.model, folder)
        print(f"{count} {kind}: {rate:.1f} images/s, peak {peak:.3f} GB", flush=True)

    detector, image = hsd.load(args.model), read_image(args.picture)
    detector(image)
    start = time.perf_counter()
    for _ in range(300):
        detector(image)
    print(f"the model alone, on a decoded picture: {300 / (time.perf_counter() - start):.1f} images/s")


if __name__ == "__main__":
    main()
