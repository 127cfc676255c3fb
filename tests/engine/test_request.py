"""`hsd.train`."""

import io
import logging
import signal

import pytest

import hsd
from hsd.engine.request import train
from hsd.inference.model_file import read_model_file
from tiny import TINY


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def process_state():
    logger = logging.getLogger("hsd")
    signals = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return list(logger.handlers), logger.level, list(logging.root.handlers), signals


@pytest.mark.slow
def test_it_trains_twice_in_a_notebook_and_leaves_nothing_behind(scenes, model, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stderr", screen := Notebook())
    for name, value in (("handlers", []), ("propagate", False)):
        monkeypatch.setattr(logging.getLogger("hsd"), name, value)
    before = process_state()
    first = hsd.train(scenes, options=TINY | {"MODEL.WEIGHTS": model})
    second = train(scenes, output=tmp_path / "second", rename={"star": None, "disc": "dot"}, options=TINY)
    assert process_state() == before

    assert len(first(pictures[0], 0)) and first.path.match("runs/*/model_final.pth")
    assert read_model_file(first.path).calibration != read_model_file(model).calibration
    assert second.class_names == ["dot", "triangle", "square", "cross"]
    assert "% |" in screen.getvalue() and "validation after" in screen.getvalue()
    assert "images/s" not in screen.getvalue() and "images/s" in (tmp_path / "second/log.txt").read_text()
    with pytest.raises(hsd.UserError, match="already holds a run"):
        train(scenes, output=tmp_path / "second", options=TINY)
