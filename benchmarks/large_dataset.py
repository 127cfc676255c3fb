"""Time and peak memory of loading a generated data set of COCO's size.

python benchmarks/large_dataset.py --scale 0.1 1       # loading and checking
python benchmarks/large_dataset.py --train             # `hsd train`, up to its first step
"""

from __future__ import annotations

import argparse
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SPLITS = {"train2017": (118_000, 860_000), "val2017": (5_000, 36_000)}  # images, boxes
WIDTH, HEIGHT, CLASSES = 640, 480, 80
POLYGON_POINTS = 28  # which makes the training file about as large as COCO's own

LOAD = "import sys, hsd.data; hsd.data.load_dataset(sys.argv[1]); print('loaded', flush=True)"


def write_split(root: Path, name: str, image_count: int, box_count: int) -> None:
    """Write distinct JPEG files, which differ only in a comment, and stream their annotations to disk."""
    random = np.random.default_rng(image_count)
    stream = io.BytesIO()
    Image.new("L", (WIDTH, HEIGHT), 128).save(stream, "JPEG", optimize=True)
    body, end = stream.getvalue()[:-2], b"\xff\xd9"
    (root / name).mkdir(parents=True)
    images = [{"id": n, "file_name": f"{n:012}.jpg", "width": WIDTH, "height": HEIGHT} for n in range(image_count)]
    for n in range(image_count):
        comment = f"{name} {n}".encode()
        (root / name / f"{n:012}.jpg").write_bytes(body + b"\xff\xfe\0" + bytes([len(comment) + 2]) + comment + end)

    sizes = random.uniform(10, 200, (box_count, 2))
    corners = random.uniform(0, 1, (box_count, 2)) * ((WIDTH - 1, HEIGHT - 1) - sizes)
    owners, classes = random.integers(image_count, size=box_count), random.integers(CLASSES, size=box_count) + 1
    polygon = json.dumps(random.uniform(0, HEIGHT, 2 * POLYGON_POINTS).round(2).tolist(), separators=(",", ":"))
    categories = [{"id": n + 1, "name": f"class {n + 1}"} for n in range(CLASSES)]
    (root / "annotations").mkdir(exist_ok=True)
    with (root / f"annotations/instances_{name}.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        for n, ((x, y), (w, h), owner, category) in enumerate(zip(corners, sizes, owners, classes, strict=True)):
            file.write(
                f'{"," if n else ""}{{"segmentation": [{polygon}],"area": {w * h:.4f},"iscrowd": 0,"id": {n + 1},'
                f'"image_id": {owner},"bbox": [{x:.2f},{y:.2f},{w:.2f},{h:.2f}],"category_id": {category}}}'
            )
        file.write(f'], "categories": {json.dumps(categories)}}}')


def private_gigabytes_of_children(pid: int) -> list[float]:
    """What each loader worker holds that it does not share with the trainer. Linux only."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    reports = [Path(f"/proc/{child}/smaps_rollup").read_text() for child in children]
    return [int(report.partition("Private_Dirty:")[2].split()[0]) * 1024 / 1e9 for report in reports]


def measure(arguments: list[str], last_line: str, watch_workers: float = 0) -> tuple[float, float, float]:
    """Run Python until it prints a line that starts with `last_line`.

    Returns the seconds until then, the process's peak GB, and its largest worker's GB `watch_workers` seconds later.
    """
    start, output = time.perf_counter(), []
    command = [sys.executable, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0)
    for line in process.stdout or []:
        output.append(line)
        if line.startswith(last_line):
            break
    seconds = time.perf_counter() - start
    time.sleep(watch_workers)
    worker = max(private_gigabytes_of_children(process.pid), default=0) if watch_workers else 0
    os.killpg(process.pid, signal.SIGKILL)
    usage = os.wait4(process.pid, 0)[2]
    if not output or not output[-1].startswith(last_line):
        sys.exit("".join(output[-30:]) + f"It ended without printing {last_line!r}.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, worker


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, nargs="+", default=[1.0], help="sizes, as fractions of COCO's")
    parser.add_argument("--train", action="store_true", help="measure `hsd train` up to its first step, not loading")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated data, and to reuse it from")
    args = parser.parse_args()
    print("| Scale | Training images | Boxes | JSON, MB | Seconds | Peak GB | A worker's GB |\n" + "| --- " * 7 + "|")
    for scale in args.scale:
        with tempfile.TemporaryDirectory() as scratch:
            root = (args.keep or Path(scratch)) / f"scale-{scale:g}"
            counts = {name: [max(1, round(count * scale)) for count in full] for name, full in SPLITS.items()}
            if not root.exists():
                for name, (images, boxes) in counts.items():
                    write_split(root, name, images, boxes)
            if args.train:
                train = ["train", "--data", str(root), "--output", f"{scratch}/run", "DATALOADER.NUM_WORKERS", "2"]
                seconds, peak, worker = measure(["-m", "hsd", *train], "step 1", watch_workers=10)
            else:
                seconds, peak, worker = measure(["-c", LOAD, str(root)], "loaded")
            images, boxes = counts["train2017"]
            megabytes = (root / "annotations/instances_train2017.json").stat().st_size / 1e6
            figures = f"{megabytes:.0f} | {seconds:.1f} | {peak:.2f} | {worker:.2f}"
            print(f"| {scale:g} | {images:,} | {boxes:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
