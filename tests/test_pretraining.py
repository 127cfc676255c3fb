"""The pre-training script, on a CPU and without its teacher."""

import numpy as np
import pytest
import torch

pytest.importorskip("detectron2")

import hsd
import pretrain
from hsd.data import load_dataset
from hsd.engine.config import load_config
from hsd.modeling.losses.aligned import Positives
from pretraining.corpus import Corpus
from pretraining.loop import Pretraining
from pretraining.views import draw_images, lay_out, sample, visible_objects
from tiny import options

SIDE = 96
WORDS = options({"INPUT.SIZE": [SIDE, SIDE]})


@pytest.fixture
def pretraining(scenes):
    dataset = load_dataset(scenes)
    records = [record for record in dataset.splits["train"] if len(record.boxes) == 1][:8]
    corpus = Corpus(len(records), torch.device("cpu"), is_taught=False)
    corpus.add(records, list(map(pretrain.squashed, records)), None)
    return Pretraining(load_config("pretrain/HSD-N", WORDS), corpus, dataset.class_names, 0)


@pytest.mark.parametrize("is_mosaic", [False, True])
def test_boxes_lie_on_their_objects_and_name_their_rows(pretraining, is_mosaic):
    corpus = pretraining.corpus
    marks = torch.zeros(corpus.count, 256, 256, 1)
    for number, (x1, y1, x2, y2) in enumerate((corpus.boxes[:, 0] * 256).round().int()):
        marks[number, y1:y2, x1:x2] = 1
    pictures = torch.randint(corpus.count, (32, 4))
    views = lay_out(corpus, pictures, torch.full((32, 1), is_mosaic), pretraining.augmentation)
    (drawn, is_picture), (targets, rows) = sample(marks, views, SIDE, SIDE), visible_objects(corpus, views, SIDE)
    present = targets.labels > 0
    assert present.sum() > 16 and targets.labels[present].equal(corpus.labels.flatten()[rows[present]])
    for view, (x1, y1, x2, y2) in zip(present.nonzero()[:, 0], targets.boxes[present].round().int(), strict=True):
        assert drawn[view, y1:y2, x1:x2].mean() > 0.85
        if not is_mosaic:
            assert 0.8 < (drawn[view, ..., 0] * is_picture[view]).sum() / ((x2 - x1) * (y2 - y1)) < 1.2
    assert (draw_images(corpus, views, SIDE).permute(0, 2, 3, 1)[~is_picture] == 114).all()


@torch.no_grad()
def test_the_saved_model_gives_the_classes_that_training_saw_at_a_positive(pretraining):
    student, images = pretraining.student.eval(), 255 * torch.rand(1, 3, SIDE, SIDE)
    for classify in student.network.head.last_classifiers():
        classify.weight.normal_(), classify.bias.normal_()
    anchors = torch.tensor([[[70], [160], [185]]])  # one on each level
    levels = student.network.body(student.network.normalize(images))[-1]
    positives = Positives(anchors, torch.ones(1, 3, 1), torch.ones(1, 3, 1))
    embeddings, objects, weights = student._embed_positives(levels, student.network(images)[-1], positives)
    saved = student.model_file().build_network()(images)[-1].logits[0, anchors.flatten(), 1:]
    assert objects[weights > 0].tolist() == [0, 1, 2]
    np.testing.assert_allclose(student.classes(embeddings[weights > 0]).log_softmax(dim=-1), saved, atol=1e-3)


def test_the_script_writes_a_model_and_never_over_one(scenes, tmp_path, monkeypatch):
    output = tmp_path / "model.pth"
    monkeypatch.setattr("sys.argv", ["", "--data", str(scenes), "--output", str(output), "--teacher-weight=0", *WORDS])
    pretrain.main()
    assert hsd.load(output).class_names == load_dataset(scenes).class_names
    with pytest.raises(SystemExit):
        pretrain.main()
