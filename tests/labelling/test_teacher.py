"""The teacher's runtime against transformers' own pipeline, and the default teacher on real pictures."""

import string

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from hsd.cli import main
from hsd.data import load_split
from hsd.errors import UserError
from hsd.inference import Detector
from hsd.inference.runtimes.teacher import PROMPT, TeacherRunner

pytestmark = pytest.mark.slow


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.mark.parametrize("family", ["OwlViT", "Owlv2"])
def test_it_agrees_with_transformers(family, transformers, pictures, tmp_path):
    def part(name):
        return getattr(transformers, family + name)

    words = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {word: index for index, word in enumerate(["!", *words, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    processor = part("Processor")(part("ImageProcessor")(size={"height": 64, "width": 64}), tokenizer)
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, vision = tower | {"vocab_size": len(vocabulary)}, tower | {"image_size": 64, "patch_size": 16}
    torch.manual_seed(0)
    model = part("ForObjectDetection")(part("Config")(text_config=text, vision_config=vision, projection_dim=16)).eval()
    for weights in [*model.box_head.parameters(), *model.class_head.parameters()]:
        torch.nn.init.normal_(weights, std=0.1)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    image, names = cv2.imread(str(pictures[0])), ["cat", "ox"]
    found = Detector(TeacherRunner(str(tmp_path), names, "cpu"), names)(image, 0)
    inputs = processor(image[..., ::-1].copy(), [[PROMPT.format(name) for name in names]], return_tensors="pt")
    with torch.no_grad():
        (expected,) = processor.post_process_grounded_object_detection(model(**inputs), 0, [image.shape[:2]])
    boxes = expected["boxes"].clamp(min=0).minimum(torch.tensor([170, 120] * 2))
    overlaps, rows = box_iou(torch.from_numpy(found.boxes), boxes).max(dim=1)
    assert len(found) > 5 and overlaps.min() > 0.999
    np.testing.assert_allclose(found.scores, expected["scores"][rows], atol=1e-5)
    assert found.classes.tolist() == expected["labels"][rows].tolist()


def test_another_kind_of_model_is_refused(transformers, tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="it is a bert model"):
        TeacherRunner(str(tmp_path), ["cat"])


def test_the_default_teacher_finds_raccoons_and_warns_on_blood_cells(transformers, shared, tmp_path, capsys):
    raccoons = shared / "data/raccoon"
    assert main(["label", f"{raccoons}/images/*-[2-4].jpg", "--names", "raccoon", "--output", f"{tmp_path}/a"]) == 0
    assert "does not know" not in capsys.readouterr().err
    own = {record.name: record.boxes for record in load_split(raccoons, "all").splits["all"]}
    for record in load_split(tmp_path / "a", "all").splits["all"]:
        assert len(record.boxes) == len(own[record.name])
        assert box_iou(torch.from_numpy(record.boxes), torch.from_numpy(own[record.name])).amax(dim=1).min() > 0.5

    cells = map(str, sorted((shared / "data/bccd").rglob("*.jpg"))[:2])
    assert main(["label", *cells, "--names", "RBC", "WBC", "--output", f"{tmp_path}/b"]) == 0
    assert "does not know 'RBC', 'WBC'" in capsys.readouterr().err
