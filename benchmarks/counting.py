"""How many objects `hsd predict --track` counts in generated videos of 40 that cross the picture.

python benchmarks/counting.py --model runs/demo/run/model_final.pth

The objects are the shapes of `hsd demo`, whose model knows them. They come from both sides, and pass over each other.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from hsd.data.pictures.scenes import OUTLINES, draw_scene
from hsd.data.pictures.video import TimedImage, write_video

HEIGHT, WIDTH = 240, 320
OBJECTS, FRAMES_APART, SPEEDS, RADII = 40, 20, (2, 4), (16, 30)


def write_crossing(path, seed):
    rng = np.random.default_rng(seed)
    ground, movers = draw_scene(rng, (HEIGHT, WIDTH), 0, RADII)[0], []
    for _ in range(OBJECTS):
        outline, radius = np.array(list(OUTLINES.values())[rng.integers(len(OUTLINES))]), rng.uniform(*RADII)
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(outline), endpoint=False)
        points = radius * outline[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        side, (start, end) = rng.choice([-1, 1]), rng.uniform(radius, HEIGHT - radius, 2)
        reach = side * (WIDTH / 2 + radius)
        way = np.linspace((WIDTH / 2 + reach, start), (WIDTH / 2 - reach, end), round(WIDTH / rng.uniform(*SPEEDS)))
        movers.append((points, way, rng.integers(0, 256, (2, 3)).tolist()))
    with write_video(path, WIDTH, HEIGHT) as add:
        for frame in range(OBJECTS * FRAMES_APART + WIDTH // SPEEDS[0]):
            image = ground.copy()
            for number, (points, way, (fill, edge)) in enumerate(movers):
                if 0 <= (step := frame - number * FRAMES_APART) < len(way):
                    polygon = (points + way[step]).astype(np.int32)
                    cv2.fillPoly(image, [polygon], fill, cv2.LINE_AA)
                    cv2.polylines(image, [polygon], True, edge, 1, cv2.LINE_AA)
            add(TimedImage((image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8), frame / 25, 1 / 25))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="0 chose the NMS before the tracker")
    args = parser.parse_args()
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            write_crossing(video := Path(folder, "crossing.mp4"), seed)
            command = [sys.executable, "-m", "hsd", "predict", "--model", args.model, video, "--track", "--json"]
            lines = map(json.loads, subprocess.check_output(command).splitlines())
        count = len({item["track"] for line in lines for item in line["detections"]})
        print(f"seed {seed}: {count} of {OBJECTS} objects ({count / OBJECTS - 1:+.1%})", flush=True)


if __name__ == "__main__":
    main()
