"""How many of the objects that a model finds in whole validation pictures it finds again in crops of other shapes.

python benchmarks/crops.py --model MODEL --data DATA
"""

import argparse

import numpy as np
import torch
from torchvision.ops import box_iou

import hsd
from hsd.data import load_split, read_image

# Each gives a crop's width and height from the picture's.
SHAPES = {
    "9:16 portrait": lambda width, height: (min(height * 9 // 16, width), height),
    "strip a third as high": lambda width, height: (width, height // 3),
}
PLACES = (0, 0.5, 1)


def is_found(boxes, classes, found):
    """(G,): whether a detection of its class overlaps each of the (G, 4) boxes by half."""
    overlaps = box_iou(torch.tensor(boxes).float(), torch.tensor(found.boxes)).numpy()
    names = np.array(found.names, object)
    return ((overlaps >= 0.5) & (classes[:, None] == names)).any(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    args = parser.parse_args()

    detector, dataset = hsd.load(args.model), load_split(args.data)
    again = {shape: [] for shape in SHAPES}
    for record in dataset.splits["val"]:
        image, names = read_image(record.path), np.array(dataset.class_names, object)[record.classes]
        in_whole = is_found(record.boxes, names, detector(image))
        for shape, sides_of in SHAPES.items():
            width, height = sides_of(record.width, record.height)
            for place in PLACES:
                x, y = int(place * (record.width - width)), int(place * (record.height - height))
                boxes = record.boxes - [x, y, x, y]
                held = in_whole & ((boxes >= 0) & (boxes <= [width, height] * 2)).all(axis=1)
                again[shape] += is_found(
                    boxes[held], names[held], detector(image[y : y + height, x : x + width])
                ).tolist()
    for shape, outcomes in again.items():
        print(f"{shape}: {np.mean(outcomes):.1%} of {len(outcomes)} objects")


if __name__ == "__main__":
    main()
