"""Imports go one way, and the product works from its wheel."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hsd
from tiny import train_words

PACKAGE = Path(hsd.__file__).parent
ROOT = Path(__file__).parents[1]
LAYERS = ["ops", "modeling", "data", "evaluation", "inference", "labelling", "engine", "cli"]


def python(*words, **keywords):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, **keywords)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    files = list((PACKAGE / layer).rglob("*.py"))
    assert files
    for path in files:
        depth = len(path.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                assert (node.module or "").partition(".")[0] not in LAYERS[LAYERS.index(layer) + 1 :], path


def test_help_imports_nothing_heavy():
    for command in ([], *([name] for name in hsd.cli.COMMANDS)):
        imports = python("-X", "importtime", "-m", "hsd", *command, "--help", check=True).stderr
        assert "hsd.cli" in imports and "numpy" not in imports


@pytest.mark.slow
def test_what_works_without_detectron2(model, scenes, pictures, tmp_path):
    def without(*words):
        program = "import sys; sys.modules['detectron2'] = None; from hsd.cli import main; sys.exit(main())"
        return python("-c", program, *words, cwd=tmp_path)

    assert without("check", "--data", scenes).returncode == 0
    assert without("predict", "--model", model, pictures[0]).returncode == 0
    assert without("export", "--model", model, "--output", "model.onnx", "--data", scenes).returncode == 0
    refusal = without("train", "--data", scenes)
    assert refusal.returncode == 2 and refusal.stderr.count("\n") == 1 and "conda-forge" in refusal.stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_trains_and_predicts_from_any_folder(kind, scenes, pictures, tmp_path):
    source = tmp_path / "source"
    for name in ("projects", "configs"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if kind == "wheel":
        python("-m", "pip", "wheel", *offline, "--wheel-dir", tmp_path, source, check=True)
        target = next(tmp_path.glob("*.whl"))
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
        ):
            subprocess.run(["git", *words], cwd=source, check=True, capture_output=True)
        target = f"git+{source.as_uri()}"
    python("-m", "pip", "install", *offline, "--target", tmp_path / "site", target, check=True)
    shutil.rmtree(source)

    program = f"""
import sys; sys.path.insert(0, "site")
from hsd.cli import main
from hsd.engine.config.files import SHIPPED, find_config
assert "site/hsd/configs" in str(SHIPPED) and find_config("released/HSD-R101-512").is_file()
assert main({train_words(scenes, "run")}) == 0
assert main(["predict", "--model", "run/model_final.pth", {str(pictures[0])!r}]) == 0
"""
    result = python("-c", program, cwd=tmp_path)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
