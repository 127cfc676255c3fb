import os
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from evaluation.builders import dataset, found, grid, noisy_scenes, record
from hsd.evaluation import Evaluation, evaluate, write_report
from hsd.evaluation.matching import match
from hsd.evaluation.mistakes import confusion_matrix, count_errors, errors_by_image

NAMES = ["<script>document.title='ran'</script>", '"><img src=x> 猫']
HISTORY = [
    {"iteration": 10, "total_loss": 3.0, "loss_box1": float("nan"), "lr": 1e-4},
    {"iteration": 20, "total_loss": 1.0, "loss_box1": 0.5, "lr": 0.0, "bbox/AP": 40.0, "bbox/AP50": None},
]


def one_error_of_each_kind(path=None):
    boxes = grid(6)
    labels = record(boxes[:4], name="<b>.png", path=path)
    hit, wrong_class, poorly_placed, background = boxes[0], boxes[1], boxes[2] + [0, 12, 0, 12], boxes[5]
    detections = found([hit, hit, wrong_class, poorly_placed, background], None, [0, 0, 1, 0, 1], NAMES)
    return dataset(labels, names=NAMES), [detections]


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "detectron2.evaluation.fast_eval_api", None)  # saves its import
    cv2.imwrite(str(tmp_path / "green.png"), np.full((480, 640, 3), (0, 255, 0), dtype=np.uint8))
    data, detections = one_error_of_each_kind(str(tmp_path / "green.png"))
    write_report(tmp_path / "report.html", data, "val", detections, evaluate(data, "val", detections), HISTORY)
    return tmp_path / "report.html"


def test_errors_are_told_apart():
    data, detections = one_error_of_each_kind()
    matches = match(data.splits["val"], detections)
    kinds = ["missed", "wrong class", "poorly placed", "duplicate", "background"]
    assert count_errors(matches) == dict.fromkeys(kinds, 1)
    assert confusion_matrix(matches, 2).tolist() == [[1, 1, 2], [0, 0, 0], [2, 1, 0]]
    assert np.ravel(errors_by_image(matches, 1)).tolist() == [3, 4]


@pytest.mark.parametrize("seed", range(5))
def test_the_confusion_matrix_counts_each_object_and_detection_once(seed):
    data, detections = noisy_scenes(seed)
    matches = match(data.splits["val"], [own[np.argsort(-own.scores)] for own in detections])
    matrix = confusion_matrix(matches, 3)
    assert matrix.sum(axis=1)[:-1].tolist() == np.bincount(matches.object_classes).tolist()
    assert matrix.sum(axis=0)[:-1].tolist() == np.bincount(matches.classes).tolist()
    assert matrix.trace() == matches.hits.sum()


def test_names_stay_text_and_nothing_is_fetched(page):
    html = page.read_text("utf-8")
    assert "&lt;script&gt;" in html and "猫" in html
    assert not re.search(r"<script|<img|<b>\.png|https?:|\bnan\b", html)
    assert {link[:5] for link in re.findall(r'href="([^"]*)"', html)} == {"data:", "#imag"}


@pytest.mark.parametrize("boxes", [grid(0), grid(1)], ids=["nothing found", "all found"])
def test_a_report_needs_no_images_sizes_or_errors(tmp_path, boxes):
    labels = record(grid(1), path="missing.jpg")
    labels.width = labels.height = 0
    write_report(tmp_path / "r.html", dataset(labels), "val", [found(boxes)], Evaluation({}, {"cat": {}}, [], 1))
    assert f"{len(boxes)} of 1 objects are found" in (tmp_path / "r.html").read_text("utf-8")


def test_the_page_does_not_grow_with_images_or_steps(tmp_path):
    names, sizes = [f"class {index}" for index in range(30)], []
    for images in (300, 3000):
        data, detections = noisy_scenes(0, images, names)
        history = [{"iteration": step, "total_loss": 1 / step} for step in range(1, images * 10)]
        evaluation = Evaluation({}, {name: {} for name in names}, [], images)
        write_report(tmp_path / "r.html", data, "val", detections, evaluation, history)
        sizes.append((tmp_path / "r.html").stat().st_size)
    assert sizes[1] < 1.5 * sizes[0]


@pytest.mark.slow
def test_a_browser_shows_the_pictures_and_makes_no_element_of_a_name(page, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not browser:
        pytest.skip("needs Chromium or Chrome on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom --window-size=1200,3200"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    files = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}", page.as_uri()]
    dom = subprocess.run(
        [browser, *flags.split(), *files], capture_output=True, check=True, timeout=120
    ).stdout.decode()

    assert "<title>HSD report</title>" in dom and "<th>&lt;script&gt;" in dom
    assert not re.search("<script|<img", re.sub(r'aria-label="[^"]*"', "", dom))
    green = cv2.inRange(cv2.imread(str(tmp_path / "page.png")), (0, 235, 0), (20, 255, 20))
    areas = cv2.connectedComponentsWithStats(green)[2][1:, cv2.CC_STAT_AREA]
    assert (areas > 15_000).sum() == 3  # labels, detections, and the one with no label
