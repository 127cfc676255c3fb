"""Our figures against pycocotools and Detectron2's evaluators."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from evaluation.builders import dataset, found, grid, noisy_scenes, record
from hsd.cli import main
from hsd.data import load_split
from hsd.evaluation import evaluate, read_detections, write_server_results

COCO_KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR", "ARs", "ARm", "ARl"]


@pytest.fixture(params=["pycocotools", pytest.param("detectron2", marks=pytest.mark.slow)])
def back_end(request, monkeypatch):
    if request.param == "pycocotools":
        monkeypatch.setitem(sys.modules, "detectron2.evaluation.fast_eval_api", None)


def pycocotools_figures(labels_file, results_file):
    labels = COCO(labels_file)
    labels.dataset.setdefault("info", {})
    reference = COCOeval(labels, labels.loadRes(str(results_file)), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    return pytest.approx([100 * value if value >= 0 else None for value in reference.stats], abs=1e-7)


def hsd_eval(capsys, *arguments):
    capsys.readouterr()
    assert main(["eval", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def instances(own, size=(1000, 1000)):
    import torch
    from detectron2.structures import Boxes, Instances

    boxes, scores, classes = map(torch.tensor, (own.boxes, own.scores, own.classes))
    return {"instances": Instances(size, pred_boxes=Boxes(boxes), scores=scores, pred_classes=classes)}


@pytest.mark.usefixtures("back_end")
def test_real_coco_results_score_as_in_pycocotools(shared, capsys):
    labels, results = shared / "data/coco-metric/ground_truth.json", shared / "data/coco-metric/detections.json"
    ours = hsd_eval(capsys, "--data", labels, "--detections", results)
    assert [ours[key] for key in COCO_KEYS] == pycocotools_figures(labels, results)
    assert [round(ours[key], 3) for key in COCO_KEYS[:3]] == [50.365, 69.697, 57.167]


@pytest.mark.usefixtures("back_end")
@pytest.mark.parametrize("seed", range(4))
def test_tied_scores_in_shuffled_images_score_as_in_pycocotools(seed, tmp_path):
    data, detections = noisy_scenes(seed, decimals=1)
    records = data.splits["val"]
    objects = [
        {"image_id": own.image_id, "category_id": 5 * index, "bbox": [x, y, x2 - x, y2 - y], "iscrowd": int(crowd)}
        for own in records
        for (x, y, x2, y2), index, crowd in zip(own.boxes.tolist(), own.classes.tolist(), own.crowd, strict=True)
    ]
    labels = {
        "images": [{"id": own.image_id} for own in records],
        "categories": [{"id": number} for number in data.category_ids.values()],
        "annotations": [own | {"id": n, "area": own["bbox"][2] * own["bbox"][3]} for n, own in enumerate(objects, 1)],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    results = write_server_results(data, "val", detections, tmp_path)
    ours = evaluate(data, "val", detections).metrics
    assert [ours[key] for key in COCO_KEYS] == pycocotools_figures(tmp_path / "labels.json", results)


@pytest.mark.slow
def test_detectron2s_core_scores_a_dense_image_100_and_no_detections_0():
    data = dataset(record(grid(300)))
    assert [evaluate(data, "val", [found(grid(count))]).metrics["AP"] for count in (300, 0)] == [100, 0]


@pytest.mark.slow
def test_real_coco_results_score_as_in_detectron2(shared):
    from detectron2.data import MetadataCatalog
    from detectron2.evaluation import COCOEvaluator

    labels = shared / "data/coco-metric/ground_truth.json"
    data = load_split(labels, as_written=True)
    detections = read_detections(labels.with_name("detections.json"), data, "val")
    # It holds boxes in float32, which can tip an IoU that lies on a threshold. Eighths of a pixel are exact.
    detections = [replace(own, boxes=(own.boxes * 8).round() / 8) for own in detections]
    MetadataCatalog.get("coco_reference").set(
        json_file=str(labels),
        thing_classes=data.class_names,
        thing_dataset_id_to_contiguous_id={data.category_ids[name]: n for n, name in enumerate(data.class_names)},
    )
    evaluator = COCOEvaluator("coco_reference", distributed=False)
    evaluator.reset()
    evaluator.process([{"image_id": own.image_id} for own in data.splits["val"]], map(instances, detections))
    theirs = evaluator.evaluate()["bbox"]

    ours = evaluate(data, "val", detections).to_json()
    assert [ours[key] for key in COCO_KEYS[:6]] == pytest.approx([theirs[key] for key in COCO_KEYS[:6]])
    per_class = {name: None if np.isnan(theirs[f"AP-{name}"]) else theirs[f"AP-{name}"] for name in data.class_names}
    assert ours["per_class"] == pytest.approx(per_class)


@pytest.mark.slow
@pytest.mark.parametrize(("year", "key"), [(2007, "voc07_mAP"), (2012, "voc12_mAP")])
def test_real_voc_detections_score_as_in_detectron2(shared, tmp_path, capsys, year, key):
    from detectron2.data import MetadataCatalog
    from detectron2.evaluation import PascalVOCDetectionEvaluator

    labels, results = shared / "data/voc100/pascalvoc_format", shared / "data/voc100/detections.json"
    data = load_split(labels, as_written=True)
    stems = [own.name.removesuffix(".jpg") for own in data.splits["val"]]
    (tmp_path / "ImageSets/Main").mkdir(parents=True)
    (tmp_path / "ImageSets/Main/val.txt").write_text("\n".join(stems))
    (tmp_path / "Annotations").symlink_to(labels)
    name = f"voc_reference_{year}"
    MetadataCatalog.get(name).set(dirname=str(tmp_path), split="val", year=year, thing_classes=data.class_names)
    evaluator = PascalVOCDetectionEvaluator(name)
    evaluator.reset()
    detections = read_detections(results, data, "val")
    # It adds 1 to x1 and y1, and rounds scores to three decimals: ranks keep their order through that.
    ranks = np.sort(np.concatenate([own.scores for own in detections]))
    for stem, own in zip(stems, detections, strict=True):
        shifted = found(own.boxes - [1, 1, 0, 0], ranks.searchsorted(own.scores), own.classes)
        evaluator.process([{"image_id": stem}], [instances(shifted)])

    ours = hsd_eval(capsys, "--data", labels, "--detections", results)
    assert ours[key] == pytest.approx(evaluator.evaluate()["bbox"]["AP50"], abs=1e-7)
