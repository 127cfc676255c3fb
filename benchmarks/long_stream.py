"""The memory of `hsd predict --track` on a live stream that is cut again and again.

python benchmarks/long_stream.py --model mine.onnx

A camera on the loopback address sends generated scenes as Motion JPEG. The command writes its default formats too.
"""

import argparse
import itertools
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from hsd.data.pictures.scenes import draw_scene

camera = runpy.run_path(str(Path(__file__).parents[1] / "tests/cameras.py"))["camera"]
FRAMES_A_SCENE, FRAMES_A_CONNECTION = 50, 5000


def connection(seed, rate):
    rng = np.random.default_rng(seed)
    for _ in range(FRAMES_A_CONNECTION // FRAMES_A_SCENE):
        scene = draw_scene(rng, (240, 320), 6, (14, 48))[0]
        for shift in range(FRAMES_A_SCENE):
            yield np.roll(scene, shift, axis=1)
            time.sleep(1 / rate)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--frames", type=int, default=50_000, help="that the detector answers")
    parser.add_argument("--rate", type=float, default=200, help="the most frames a second that the camera sends")
    args = parser.parse_args()
    connections = (connection(seed, args.rate) for seed in itertools.count())
    with camera("http", connections) as address, tempfile.TemporaryDirectory() as folder:
        words = ["predict", "--model", args.model, address, "--track", "--json", "--output", folder]
        with psutil.Popen([sys.executable, "-m", "hsd", *words], stdout=subprocess.PIPE) as process:
            for count, _ in enumerate(itertools.islice(process.stdout, args.frames), start=1):
                if count % (args.frames // 10) == 0:
                    print(f"{count} frames: {process.memory_info().rss / 1e6:.1f} MB", flush=True)
            process.send_signal(signal.SIGTERM)
            process.communicate()


if __name__ == "__main__":
    main()
