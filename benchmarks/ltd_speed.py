"""The share of SSD's frame rate that LTD keeps, picture in and boxes out, side by side.

The weights are random, with a bias towards background, so that neither model is timed on a flood of boxes.
"""

from functools import partial

import numpy as np
from tabulate import tabulate

from hsd.data.pictures.scenes import draw_scene
from hsd.engine.config import load_config
from hsd.engine.meta_arch import build_network
from hsd.inference.runtimes.pytorch import TorchRunner
from hsd.inference.timing import time_side_by_side


def network_of(name):
    network = build_network(load_config(name)).requires_grad_(False)
    for level in network.head.stages[-1]:
        level.classify.weight.mul_(0.01)
        level.classify.bias.view(-1, network.architecture.num_classes + 1)[:, 0] = 10
    return network


def main():
    image = draw_scene(np.random.default_rng(0), (480, 640), 8, (28, 96))[0]
    rows = []
    for size in (300, 512):
        networks = {kind: network_of(f"{kind}-VGG16-{size}") for kind in ("SSD", "LTD")}
        for precision in ("auto", "float32"):
            runners = {kind: partial(TorchRunner(network, precision), [image]) for kind, network in networks.items()}
            times = time_side_by_side(runners, rounds=9)
            rows.append([size, precision, times["SSD"], times["LTD"], f"{times['SSD'] / times['LTD']:.0%}"])
    print(tabulate(rows, ["Input", "Precision", "SSD, ms", "LTD, ms", "Frame rate kept"], "github", floatfmt=".0f"))


if __name__ == "__main__":
    main()
