"""The boxes and scores that NMS chooses from.

With many classes, scoring every class at every anchor takes longer than the rest of the network. A model whose classes
are vectors knows each box's objectness without that, and classifies only a shortlist.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.boxes import take
from ..ops.selection import pad_rows
from .head import Head, StageOutput

# The shortlist holds this many of a picture's likeliest boxes, and in a crowd all that reach this objectness.
SHORTLIST, ALWAYS_LISTED = 200, 0.15
# A level's part of it is padded to a multiple of this, since a runtime plans its work once for each length.
CELL_STEP = 32


class Candidates(NamedTuple):
    boxes: Tensor  # (B, M, 4)
    scores: Tensor  # (B, M, K)
    rows: Tensor | None = None  # (B, A): each anchor's among the M, or one that scores 0. None if all are there

    def by_anchor(self) -> tuple[Tensor, Tensor]:
        """Boxes (B, A, 4) and scores (B, A, K)."""
        if self.rows is None:
            return self.boxes, self.scores
        return take(self.boxes, self.rows), take(self.scores, self.rows)


def find_candidates(head: Head, last: StageOutput) -> Candidates:
    """From the last stage's output with `only_detections`."""
    scores = last.logits.softmax(dim=-1)[..., 1:] * last.kept.unsqueeze(-1)
    if head.classes is None or not head.shortlists:
        return Candidates(last.boxes, scores)

    objectness = scores.squeeze(-1)
    least = objectness.topk(min(SHORTLIST, objectness.shape[1])).values[:, -1:].clamp(max=ALWAYS_LISTED)
    objectness = objectness * (objectness >= least)
    anchors, embeddings, first = [], [], 0
    levels = zip(head.last_classifiers(), last.features, last.offsets, head.level_shapes, strict=True)
    for classify, features, offsets, (height, width, per_cell) in levels:
        assert offsets is not None
        cells = _listed_cells(objectness.narrow(1, first, height * width * per_cell).unflatten(1, (-1, per_cell)))
        embeddings.append(classify.at(features.float(), offsets, cells)[..., 1:])
        anchors.append((first + cells.unsqueeze(-1) * per_cell + torch.arange(per_cell).to(cells)).flatten(1))
        first += height * width * per_cell

    listed = torch.cat(anchors, dim=1)
    count = listed.shape[1]
    scores = take(objectness, listed).unsqueeze(-1) * head.classes.shares(torch.cat(embeddings, dim=1))
    places = torch.arange(count, device=listed.device).expand_as(listed)
    rows = torch.full_like(objectness, count, dtype=torch.int64).scatter(1, listed, places)
    return Candidates(pad_rows(take(last.boxes, listed), count + 1), pad_rows(scores, count + 1), rows)


def _listed_cells(objectness: Tensor) -> Tensor:
    """(B, M) cells that include all whose (B, H * W, N) objectness is above 0."""
    by_cell = objectness.amax(dim=-1)
    needed = (by_cell > 0).sum(dim=1).amax(dim=0)
    length = ((needed // CELL_STEP + 1) * CELL_STEP).clamp(max=by_cell.shape[1]).item()
    torch._check(length >= min(CELL_STEP, by_cell.shape[1]))
    torch._check(length <= by_cell.shape[1])
    return by_cell.topk(length).indices  # type: ignore[arg-type]
