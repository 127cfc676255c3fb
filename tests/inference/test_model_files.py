"""A file that is not a whole model is refused with its own cause, and no code in it is run."""

import pickle
import zipfile

import numpy as np
import pytest
import torch

import hsd
from hsd.cli import main
from hsd.inference.model_file.archive import read_checkpoint
from tiny import predictor


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def zeroed(contents, start, count=64):
    return contents[:start] + bytes(count) + contents[start + count :]


def save_legacy(contents, path):
    torch.save(contents, path, _use_new_zipfile_serialization=False)


CAUSES = {
    "empty": "is empty",
    "truncated": "cut short",
    "zeroed": "checksums",
    "page": "web page",
    "pointer": "git lfs pull",
    "picture": "not a PyTorch file",
    "archive": "cannot be read as a PyTorch",
    "foreign": "not an HSD model",
    "newer": "Upgrade HSD",
    "partial": "do not fit",
    "code": "not safe",
    "legacy code": "not safe",
    "legacy truncated": "cut short",
    "pickle": "not a PyTorch file",
}


@pytest.fixture(params=CAUSES)
def bad_file(request, model, pictures, tmp_path):
    kind, whole = request.param, model.read_bytes()
    path, contents = tmp_path / ("bad.pkl" if kind == "pickle" else "bad.pth"), torch.load(model)
    payload = Payload(tmp_path / "executed")
    {
        "empty": path.touch,
        "truncated": lambda: path.write_bytes(whole[:-5000]),
        "zeroed": lambda: path.write_bytes(zeroed(whole, len(whole) // 2)),
        "page": lambda: path.write_text("<html>404</html>"),
        "pointer": lambda: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
        "picture": lambda: path.write_bytes(pictures[0].read_bytes()),
        "archive": lambda: zipfile.ZipFile(path, "w").writestr("run/model_final.pth", whole),
        "foreign": lambda: torch.save(torch.nn.Linear(2, 2).state_dict(), path),
        "newer": lambda: torch.save(contents | {"hsd_format_version": 99}, path),
        "partial": lambda: torch.save(contents | {"model": dict(list(contents["model"].items())[:-1])}, path),
        "code": lambda: torch.save(contents | {"class_names": payload}, path),
        "legacy code": lambda: save_legacy(contents | {"class_names": payload}, path),
        "legacy truncated": lambda: (save_legacy(contents, path), path.write_bytes(path.read_bytes()[:-50])),
        "pickle": lambda: path.write_bytes(pickle.dumps(payload)),
    }[kind]()
    yield path, CAUSES[kind]
    assert not (tmp_path / "executed").exists()


def test_the_commands_name_the_file_and_the_cause(bad_file, pictures, capsys):
    path, cause = bad_file
    assert main(["predict", "--model", str(path), "--json", str(pictures[0])]) == 2
    message = capsys.readouterr().err
    assert str(path) in message and cause in message


def test_detectron2s_predictor_refuses_it_too(bad_file, run):
    with pytest.raises(hsd.UserError):
        predictor(run, bad_file[0])


@pytest.mark.parametrize("runtime", ["pytorch", "onnxruntime", "openvino"])
def test_zeros_anywhere_are_refused_or_change_nothing(runtime, model, exported, pictures, tmp_path):
    source = model if runtime == "pytorch" else exported
    whole, path, refused = source.read_bytes(), tmp_path / source.name, 0
    expected = hsd.load(source, runtime=runtime)(pictures[0], 0).to_json()
    for start in [0, len(whole) - 64, len(whole) - 1000, *np.random.default_rng(0).integers(len(whole) - 64, size=12)]:
        path.write_bytes(zeroed(whole, start))
        try:
            assert hsd.load(path, runtime=runtime)(pictures[0], 0).to_json() == expected
        except hsd.UserError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused >= 12


def test_the_format_from_before_pytorch_1_6_is_read_as_it_was_saved(tmp_path):
    table = torch.arange(24.0).view(4, 6)
    tensors = {
        "whole": table,
        "view": table[1:, ::2].T,
        "count": torch.tensor(7),
        "half": torch.rand(3).half(),
        "empty": torch.zeros(0, 4),
        "parameter": torch.nn.Parameter(torch.rand(2)),
    }
    save_legacy({"model": tensors, "size": "300", "state": torch.nn.BatchNorm1d(2).state_dict()}, tmp_path / "old.pth")
    contents = read_checkpoint(tmp_path / "old.pth")
    torch.testing.assert_close(contents["model"], tensors, atol=0, rtol=0)
    assert contents["size"] == "300" and contents["state"]["running_var"].tolist() == [1, 1]
