"""Threads follow a container's quota, and not the machine's cores."""

import os

import cv2
import pytest
import torch

import hsd
from hsd import cores


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cores, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return write


def version_1(quota):
    return {
        "cgroup": "3:cpuset:/\n2:cpu,cpuacct:/docker/1f",
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": "100000",
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cgroup": "0::/", "cpu.max": "max 100000"}, 64),
        ({"cgroup": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"cgroup": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"cgroup": "0::/pod/app", "pod/cpu.max": "400000 100000", "pod/app/cpu.max": "max 100000"}, 4),
        (version_1("-1"), 64),
        (version_1("200000"), 2),
    ],
)
def test_the_quota_is_read(files, expected, control_groups):
    control_groups(files)
    assert cores.usable_cores() == expected


def test_every_runtime_keeps_to_it(control_groups, model, exported):
    control_groups({"cgroup": "0::/", "cpu.max": "100000 100000"})
    before = torch.get_num_threads(), cv2.getNumThreads()
    try:
        torch.set_num_threads(4)
        cv2.setNumThreads(4)
        hsd.load(model)
        assert torch.get_num_threads() == cv2.getNumThreads() == 1
    finally:
        torch.set_num_threads(before[0])
    session = hsd.load(exported, runtime="onnxruntime").runner.session
    assert session.get_session_options().intra_op_num_threads == 1
    runner = hsd.load(exported, runtime="openvino").runner
    for request in (runner.alone, *runner.side_by_side):
        assert request.get_compiled_model().get_property("INFERENCE_NUM_THREADS") == 1
    cv2.setNumThreads(before[1])
