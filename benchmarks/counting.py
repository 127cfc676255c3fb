"""How many objects `hsd predict --track` counts in videos of objects that cross the picture.

python benchmarks/counting.py --model runs/demo/run/model_final.pth
python benchmarks/counting.py --model runs/bccd/model_final.pth --data BCCD

The first generates videos of 40 shapes from `hsd demo`, which come from both sides and pass over each other. The second
moves a data set's test pictures past the camera, as on a conveyor belt.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from hsd.data import load_split, read_image
from hsd.data.pictures.scenes import OUTLINES, draw_scene
from hsd.data.pictures.video import TimedImage, write_video

HEIGHT, WIDTH = 240, 320
OBJECTS, FRAMES_APART, SPEEDS, RADII = 40, 20, (2, 4), (16, 30)
BELT_PICTURES, BELT_WIDTH, BELT_STEP = 10, 640, 8


def filmed(image, frame, rng):
    return TimedImage((image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8), frame / 25, 1 / 25)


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
            add(filmed(image, frame, rng))
    return OBJECTS


def write_belt(path, data):
    rng, records = np.random.default_rng(0), load_split(data, "test").splits["test"]
    records = [one for one in records if (one.width, one.height) == (records[0].width, records[0].height)]
    records, height = records[:BELT_PICTURES], round(BELT_WIDTH * records[0].height / records[0].width)
    size = (BELT_WIDTH, height)
    belt = np.hstack([cv2.resize(read_image(record.path), size, interpolation=cv2.INTER_AREA) for record in records])
    with write_video(path, *size) as add:
        for frame, left in enumerate(range(0, belt.shape[1] - BELT_WIDTH + 1, BELT_STEP)):
            add(filmed(belt[:, left : left + BELT_WIDTH], frame, rng))
    return sum(len(record.boxes) for record in records)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 10), help="0 and 10 to 18 chose the tracker")
    args = parser.parse_args()
    for source in [args.data] if args.data else args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            objects = (write_belt if args.data else write_crossing)(video := Path(folder, "video.mp4"), source)
            command = [sys.executable, "-m", "hsd", "predict", "--model", args.model, video, "--track", "--json"]
            lines = map(json.loads, subprocess.check_output(command).splitlines())
        count = len({item["track"] for line in lines for item in line["detections"]})
        print(f"{source}: {count} of {objects} objects ({count / objects - 1:+.1%})", flush=True)


if __name__ == "__main__":
    main()
