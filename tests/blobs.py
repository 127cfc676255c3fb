"""A perfect detector of bright rectangles, and a video of them, for what comes after detection."""

import cv2
import numpy as np

from hsd.data.pictures.video import TimedImage, write_video
from hsd.inference import Detector


class BlobRunner:
    """A blob's class is whether it is wider than 20 pixels."""

    batch_size = 1

    def __init__(self, score):
        self.score = score

    def __call__(self, images, _least_score):
        stats = cv2.connectedComponentsWithStats((images[0][..., 0] > 128).astype(np.uint8))[2][1:, :4]
        boxes = np.vstack([np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]), [0] * 4]).astype(np.float32)
        scores = np.append(np.full(len(stats), self.score), 0)
        return boxes[None], scores[None], (boxes[None, :, 2] - boxes[None, :, 0] > 20).astype(int)


def blob_detector(score=0.9):
    return Detector(BlobRunner(score), ["small", "large"])


def write_crossing(path):
    """4 small and 2 large blobs cross to the right, of which one blinks. Another shows for a single frame."""
    with write_video(path, 160, 96) as add:
        for frame in range(110):
            image = np.zeros((96, 160, 3), np.uint8)
            for blob, width in enumerate([16, 30, 16, 16, 30, 16]):
                left, top = 3 * (frame - 4 - 12 * blob), 4 + 24 * (blob % 3)
                if 0 <= left <= 160 - width and (blob, frame) != (0, 15):
                    image[top : top + 16, left : left + width] = 255
            image[78:94, 8:24] = 255 * (frame == 30)
            add(TimedImage(image, frame / 25, 1 / 25))
    return path
