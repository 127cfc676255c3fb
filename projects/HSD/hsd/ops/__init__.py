"""Tensor functions with no parameters of their own.

One legend of shapes serves the whole package: B images, C channels, H x W cells, N anchors a cell, A anchors an
image, O outputs an anchor, K classes, G labelled objects an image, D detections an image. Boxes are x1, y1, x2, y2.
"""

from ..compatibility import require_pytorch

require_pytorch()
