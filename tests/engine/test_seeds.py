import random

import numpy as np
import pytest
from scipy import stats

import sstudy
from support.project import assert_identical

NOISE = stats.norm(0, 1)


def draws(n, method, rng):
    return {
        "own": rng.random(),
        "numpy": np.random.rand(),
        "python": random.random(),
        "frozen": NOISE.cdf(NOISE.rvs()),
    }


STUDY = sstudy.Study(draws, grid={"n": [1, 2], "method": ["a", "b"]}, replications=500)
STREAMS = ["own", "numpy", "python", "frozen"]


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    return STUDY.run(tmp_path_factory.mktemp("seeds") / "s.db", workers=2).frame()


def test_no_number_repeats_across_streams_replications_or_configurations(frame):
    assert len(np.unique(frame[STREAMS])) == frame[STREAMS].size


def test_streams_are_uniform_and_uncorrelated(frame):
    # Ten checks, with one false alarm in a million between them.
    assert all(stats.kstest(frame[name], "uniform").pvalue > 1e-7 for name in STREAMS)
    correlations = np.corrcoef(frame[STREAMS].T)[np.triu_indices(4, 1)]
    assert np.abs(correlations).max() < stats.norm.isf(0.5e-7) / np.sqrt(len(frame))


def test_workers_and_the_order_of_the_grid_change_nothing(frame, tmp_path):
    reordered = STUDY.replace(grid={"method": ["b", "a"], "n": [2.0, 1]})
    other = reordered.run(tmp_path / "s.db", workers=1).frame()[frame.columns]
    assert_identical(other.sort_values(["n", "method", "replication"], ignore_index=True), frame)


def test_replay_gives_the_stored_numbers_and_restores_the_global_state(frame):
    before = np.random.get_state()[1].copy(), random.getstate()
    [stored] = frame.query("n == 2 and method == 'b' and replication == 77")[STREAMS].to_dict(
        "records"
    )
    assert STUDY.replay(77, n=2, method="b") == stored
    assert (np.random.get_state()[1] == before[0]).all() and random.getstate() == before[1]


def test_paired_levels_share_their_numbers_and_others_do_not():
    paired = STUDY.replace(paired="method")
    assert paired.replay(3, n=1, method="a") == paired.replay(3, n=1, method="b")
    assert paired.replay(3, n=1, method="a") != paired.replay(3, n=2, method="a")
    assert STUDY.replay(3, n=1, method="a") != STUDY.replace(seed=1).replay(3, n=1, method="a")


def test_torch_is_seeded_and_limited_even_if_first_imported_in_a_replication(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    @sstudy.study(grid={"n": [1]}, replications=6)
    def late(n):
        import threadpoolctl
        import torch

        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return {"draw": torch.rand(1).item(), "threads": max(torch.get_num_threads(), *pools)}

    frame = late.run(tmp_path / "s.db", workers=1).frame()
    assert list(frame["draw"]) == [late.replay(number)["draw"] for number in range(6)]
    assert frame["draw"].is_unique and set(frame["threads"]) == {1}


def test_a_generator_made_outside_the_function_is_refused(tmp_path):
    shared = np.random.default_rng(0)
    study = sstudy.Study(
        lambda n: {"x": shared.random()}, name="s", grid={"n": [1]}, replications=1
    )
    with pytest.raises(sstudy.StudyError, match="random generator made outside"):
        study.run(tmp_path / "s.db")
    assert not (tmp_path / "s.db").exists()
