"""PASCAL VOC's two definitions of average precision."""

from __future__ import annotations

import numpy as np

from .matching import Ranking

# Built as the devkit's ports build it: 0.3 comes out a hair above 3/10, and published figures include that.
ELEVEN_RECALLS = np.arange(0.0, 1.1, 0.1)


def voc_average_precisions(ranking: Ranking) -> tuple[float, float]:
    """VOC 2007's 11-point AP and VOC 2012's area under the curve, as fractions; NaN for a class with no objects."""
    if not ranking.objects:
        return np.nan, np.nan
    precision, recall = ranking.curve()
    # The best precision at this recall or beyond, and 0 for recalls that are never reached.
    envelope = np.maximum.accumulate(np.append(precision, 0.0)[::-1])[::-1]
    eleven_points = envelope[np.searchsorted(recall, ELEVEN_RECALLS)].mean()
    return float(eleven_points), float(np.diff(recall, prepend=0.0) @ envelope[:-1])
