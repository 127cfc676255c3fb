"""The manual's commands and snippets run, and its tables are complete."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import hsd
from hsd.cli import main
from tiny import CONFIGS, TINY, options, write_video

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "projects/HSD/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def shortened(words, model):
    """A training command that takes a second, and starts from a model that has learnt something."""
    if "--resume" in words:
        return words
    flags = shlex.split(re.sub(r"--minutes \S+", "", shlex.join(words)))
    return flags + options({"MODEL.WEIGHTS": None if "MODEL.WEIGHTS" in words else model})


@pytest.mark.slow
@pytest.mark.detectron2
@pytest.mark.parametrize(
    "pages", [PAGES[:1], [ROOT / "docs/training.md", *(page for page in PAGES[1:] if page.stem != "training")]]
)
def test_commands_and_snippets_run(pages, scenes, pictures, model, tmp_path, monkeypatch):
    def train_shortly(data, minutes=None, options=None, train=hsd.train, **keywords):
        return train(data, options=TINY | {"MODEL.WEIGHTS": model} | (options or {}), **keywords)

    monkeypatch.setattr(hsd, "train", train_shortly)
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.avi", pictures)
    data = shutil.copytree(scenes, tmp_path / "data")
    shutil.copytree(data / "val", data / "test")
    stand_ins = {"DATA": data, "PICTURES": scenes / "val", "PICTURE": pictures[0], "VIDEO": "clip.avi"}
    stand_ins["DETECTIONS"] = tmp_path / "found.json"
    stand_ins["DETECTIONS"].write_text(json.dumps({"image": pictures[0].name, "detections": []}))
    commands = 0
    for language, code in (block for page in pages for block in blocks(page)):
        code = re.sub(r"\b(DATA|PICTURES?|VIDEO|DETECTIONS)\b", lambda match: str(stand_ins[match[0]]), code)
        if language == "python":
            exec(code.replace('file("HSD-N")', f'file("HSD-N"); cfg.merge_from_list({options()})'), {})
            continue
        for line in code.splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "hsd":
                assert main(shortened(words, model) if words[0] == "train" else words) == 0, line
                commands += 1
    assert commands >= 3


@pytest.mark.slow
@pytest.mark.detectron2
def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hsd.cli.demo.SCENES", {"train": 8, "val": 2, "test": 2})
    assert main(["demo", "--output", str(tmp_path), "--minutes", "0.01"]) == 0
    assert "AP50" in capsys.readouterr().out and len(list(tmp_path.glob("demo/predictions/*.jpg"))) == 2


@pytest.mark.detectron2
def test_every_key_and_config_is_documented():
    script = runpy.run_path(str(ROOT / "scripts/generate.py"))
    assert script["MANUAL"].read_text("utf-8") == script["manual"](), "run `make generate`"
    assert script["DIGESTS"].read_text("utf-8") == script["digests"](), "run `make generate`"
    papers = (ROOT / "docs/papers.md").read_text("utf-8")
    assert [name for name in CONFIGS if f"`{name}`" not in papers and name not in ("HSD-N", "HSD-S", "HSD-M")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
