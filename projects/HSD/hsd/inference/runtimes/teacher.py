"""An open-vocabulary detector from the Hugging Face hub, OWL-ViT or OWLv2, which finds objects by their names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert, nms

from ...errors import UserError
from ...hardware import choose_device, prepare_process

FAMILIES = ("owlvit", "owlv2")
# Bare names score lower, and tell less clearly whether the teacher knows them.
PROMPT = "a photo of a {}"
MOST_DETECTIONS = 300
SAME_OBJECT = 0.5


class TeacherRunner:
    """Gives each box its best name. The names are embedded once."""

    batch_size = 1  # a picture fills a processor by itself, and an interruption then loses only one

    def __init__(self, teacher: str, names: Sequence[str], device: str = "auto") -> None:
        prepare_process()
        self.device = choose_device(device)
        model, self.processor = _load(teacher)
        self.model = model.to(self.device).eval()
        prompts = [PROMPT.format(name.replace("_", " ").replace("-", " ")) for name in names]
        most = model.config.text_config.max_position_embeddings
        tokens = self.processor.tokenizer(prompts, padding=True, truncation=True, max_length=most, return_tensors="pt")
        encoders = getattr(model, model.config.model_type)
        with torch.no_grad():
            text = encoders.text_model(**tokens.to(self.device)).pooler_output
            self.queries = encoders.text_projection(text).unsqueeze(0)  # (1, C, E)

    def __call__(
        self, images: Sequence[np.ndarray], least_score: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.zeros((len(images), MOST_DETECTIONS, 6), np.float32)
        for own, image in zip(rows, images, strict=True):
            found = self._detect(image)
            own[: len(found)] = found
        return rows[..., :4], rows[..., 4], rows[..., 5].astype(int)

    @torch.no_grad()
    def _detect(self, image: np.ndarray) -> np.ndarray:
        """(H, W, 3) BGR to (D, 6): a box, its score and its class, best first."""
        rgb = torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)
        inputs = self.processor.image_processor(rgb, input_data_format="channels_first", return_tensors="pt")
        grid = self.model.image_embedder(inputs["pixel_values"].to(self.device))[0]  # (1, h, w, F)
        patches = grid.flatten(1, 2)
        scores, classes = self.model.class_predictor(patches, self.queries)[0][0].sigmoid().max(dim=1)
        boxes = box_convert(self.model.box_predictor(patches, grid)[0], "cxcywh", "xyxy")

        height, width = image.shape[:2]
        limits = boxes.new_tensor([width, height] * 2)
        # OWLv2 pads a picture to a square, and OWL-ViT stretches it.
        scale = limits.max() if self.model.config.model_type == "owlv2" else limits
        boxes = (boxes * scale).clamp(min=0).minimum(limits)
        rows = torch.column_stack([boxes, scores, classes])[(boxes[:, 2:] - boxes[:, :2] >= 1).all(dim=1)]
        # Across classes, since one object often answers to several names.
        return rows[nms(rows[:, :4], rows[:, 4], SAME_OBJECT)[:MOST_DETECTIONS]].cpu().numpy()


def _load(teacher: str) -> tuple[Any, Any]:
    """The model and its processor. A repository's own code is never run."""
    # For a model with no safetensors file, transformers would ask a service on the hub to make one.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, AutoProcessor
    except ImportError as error:
        raise UserError(
            "Labelling from names needs the `label` extra, which brings transformers. Install it with "
            "`pip install '.[label]'` in HSD's folder, or with `pip install transformers`."
        ) from error
    try:
        config = AutoConfig.from_pretrained(teacher, trust_remote_code=False)
        if config.model_type not in FAMILIES:
            raise ValueError(f"it is a {config.model_type} model")
        model = AutoModelForZeroShotObjectDetection.from_pretrained(teacher, config=config, dtype=torch.float32)
        return model, AutoProcessor.from_pretrained(teacher, trust_remote_code=False)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(
            f"The teacher {teacher} cannot be loaded: {cause}. Give --teacher an OWL-ViT or OWLv2 model, as its "
            "folder or as its name on the Hugging Face hub, which has to be reachable the first time."
        ) from error
