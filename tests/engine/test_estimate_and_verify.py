import os
import time

import pytest

import sstudy
from support.studies import n_calls, write_random_study


def test_the_estimate_prices_what_is_left_from_the_pilots_timings(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")

    @sstudy.study(grid={"pause": [0.02, 0.1]}, replications=3605, gpus=lambda pause: pause > 0.05)
    def sleeps(pause):
        time.sleep(pause)
        return {}

    estimate = sleeps.estimate(tmp_path / "s.db", workers=2)
    pilot = sstudy.load(tmp_path / "s.db").frame(details=True)
    slowest = pilot.groupby("pause")["elapsed_seconds"].max()
    assert len(pilot) == 10 and estimate.replications == 7200
    assert 0.12 <= estimate.cpu_hours <= slowest.sum() and 0.1 <= estimate.gpu_hours <= slowest[0.1]


def test_the_pilot_is_kept_as_results(project):
    expected = write_random_study(project, 50)
    assert "270 replications left" in project.sstudy("run", "study.py", "--estimate")
    project.sstudy("run", "study.py")
    assert project.frame().equals(expected) and n_calls(project) == 300
    assert "20 replications run again; 0 differ" in project.sstudy(
        "verify", "study.py", "--sample", 20
    )
    project.edit("study.py", ".sum()", ".sum() + 0.25")
    assert "0.25" in project.sstudy("verify", "study.py", expect=1)


def test_verify_reports_what_differs_and_by_how_much(tmp_path, monkeypatch):
    @sstudy.study(grid={"n": [1, 2]}, replications=5, volatile="clock")
    def drifting(n, rng):
        drift = float(os.environ.get("DRIFT", 0)) * (n == 2)
        return {"x": rng.normal(size=3) + drift, "gap": float("nan"), "clock": time.time()}

    drifting.run(tmp_path / "s.db", workers=1)
    assert drifting.verify(tmp_path / "s.db", workers=1).empty
    monkeypatch.setenv("DRIFT", "0.125")
    found = drifting.verify(tmp_path / "s.db", workers=1)
    assert sorted(found["replication"]) == [0, 1, 2, 3, 4]
    assert set(found["n"]) == {2} and set(found["output"]) == {"x"}
    assert list(found["largest_difference"]) == pytest.approx([0.125] * 5)
