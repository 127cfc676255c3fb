import json
import subprocess
import sys
import tempfile

from hsd.cli import main
from hsd.data import read_image


def test_json_counts_what_will_be_used(data, tmp_path, capsys):
    data.simple("voc", data.labels() | {"flat.jpg": [("cat", 5, 5, 9, 5)]}, "train")
    data.simple("voc", data.labels(count=2), "valid")
    assert main(["check", "--data", str(data.root), "--output", str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["classes"] == ["cat", "dog"]
    assert report["splits"] == {"train": {"images": 6, "boxes": 10}, "val": {"images": 2, "boxes": 4}}
    assert [problem["file"] for problem in report["problems"]] == [str(data / "train/labels/flat.xml")]
    assert read_image(tmp_path / "contact_sheet.jpg").std() > 10


def test_the_sheet_never_goes_among_the_data(data, tmp_path, monkeypatch, capsys):
    data.simple("coco", data.labels())
    before = sorted(data.root.rglob("*"))
    monkeypatch.chdir(data.root)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert main(["check", "--data", "."]) == main(["check", "--data", "labels/labels.json"]) == 0
    assert "No problems found" in capsys.readouterr().out
    assert main(["check", "--data", ".", "--output", "sheets"]) == 2
    assert sorted(data.root.rglob("*")) == before
    assert len(list(tmp_path.glob("hsd-check-*/contact_sheet.jpg"))) == 2


def test_importing_the_data_layer_is_light():
    code = "import sys, hsd.data; print(sorted({'torch', 'cv2', 'PIL', 'matplotlib', 'yaml'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
