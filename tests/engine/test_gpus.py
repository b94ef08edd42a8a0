import os
import time
from collections import Counter

import pytest

import sstudy
from sstudy.execution.backends.placement import Node, place


def test_gpu_and_cpu_workers_together_fill_the_nodes():
    nodes = [Node("gpu", 6, ("0", "1")), Node("cpu", 3, ())]
    placed = place(nodes, [], {0.5: 100, 0: 100}, threads=1, most=100)
    assert Counter((p.node, p.devices) for p in placed) == {
        ("gpu", ("0",)): 2,
        ("gpu", ("1",)): 2,
        ("gpu", ()): 2,
        ("cpu", ()): 3,
    }


def where_am_i(kind, device):
    time.sleep(0.05)
    return {"given": device, "visible": os.environ.get("CUDA_VISIBLE_DEVICES")}


def test_local_workers_are_spread_over_the_visible_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    study = sstudy.Study(
        where_am_i, grid={"kind": ["cpu", "gpu"]}, replications=100, gpus=lambda kind: kind == "gpu"
    )
    frame = study.run(tmp_path / "s.db", workers=3).frame(details=True)
    on_gpu = frame[frame["kind"] == "gpu"]
    assert set(on_gpu["visible"]) == {"3", "5"} and set(on_gpu["given"]) == {"cuda:0"}
    assert set(frame[frame["kind"] == "cpu"]["given"]) == {"cpu"}
    assert list(frame["ran_on"]) == list(frame["given"])


def test_a_missing_gpu_is_an_error_unless_it_is_optional(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    study = sstudy.Study(where_am_i, grid={"kind": ["gpu"]}, replications=2, gpus=0.5)
    with pytest.raises(sstudy.WorkerError, match=r"gpus=0\.5"):
        study.run(tmp_path / "s.db")
    frame = study.replace(gpus_optional=True).run(tmp_path / "s.db").frame()
    assert list(frame["given"]) == ["cpu", "cpu"]


@pytest.mark.cuda
def test_cuda_draws_do_not_depend_on_the_workers(tmp_path):
    @sstudy.study(grid={"n": [1000]}, replications=40, gpus=0.25)
    def on_gpu(n, device):
        import torch

        x = torch.randn(n, device=device)
        return {"total": x.sum(), "is_cuda": x.is_cuda}

    frames = [on_gpu.run(tmp_path / f"{count}.db", workers=count).frame() for count in (1, 4)]
    assert frames[0].equals(frames[1]) and frames[0]["is_cuda"].all()
    assert frames[0]["total"].is_unique
