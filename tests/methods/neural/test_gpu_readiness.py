"""What a GPU needs of a training step, as far as it can be checked without one."""

import contextlib

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import sstudy_methods as sm
from sstudy_methods.neural.replay import Replay

X, Y, Z = np.random.default_rng(0).normal(size=(3, 120, 1))
FITS = {
    "compact regressor": lambda: sm.NetworkRegressor(random_state=0).fit(X, Y).predict(X),
    "thesis regressor": lambda: (
        sm.thesis_regressor(depth=2, width=8, n_starts=1, random_state=0).fit(X, Y).predict(X)
    ),
    "gcit": lambda: sm.gcit(X, Y, Z, gan=sm.GAN(iterations=20), rng=0).null_distribution,
    "published gcit": lambda: (
        sm.published.gcit(X, Y, Z, gan=sm.published.GAN(iterations=5), rng=0).null_distribution
    ),
    "VAE": lambda: sm.VAE(steps=20, random_state=0).fit(X).score(X),
    "CDFSNet": lambda: sm.CDFSNet(max_steps=20, random_state=0).fit(X, Y[:, 0]).score(X, Y[:, 0]),
    "published CDFSNet": lambda: (
        sm.published.CDFSNet(depth=2, width=8, max_steps=20, random_state=0)
        .fit(X, Y[:, 0])
        .score(X, Y[:, 0])
    ),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_the_users_default_type_and_device_change_nothing(fit):
    expected = fit()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            np.testing.assert_array_equal(fit(), expected)
    finally:
        torch.set_default_dtype(torch.float32)


class Recording(TorchDispatchMode):
    """Like a CUDA graph, it repeats the same operations on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in ("_local_scalar_dense", "lift_fresh")
        result = operation(*args, **kwargs or {})
        self.operations.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, recorded in self.operations:
            results = tree_leaves(operation(*args, **kwargs))
            for old, new in zip(tree_leaves(recorded), results, strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_replaying_a_recorded_step_changes_nothing(fit, monkeypatch):
    expected, recordings = fit(), {}

    def replayed(replay, step, rows):
        if (key := (replay, rows.shape)) in recordings:
            recording, fixed_rows = recordings[key]
            fixed_rows.copy_(rows)
            recording.replay()
        else:
            recording, fixed_rows = recordings[key] = Recording(), rows.clone()
            with recording:
                step(fixed_rows)

    monkeypatch.setattr(Replay, "__call__", replayed)
    np.testing.assert_allclose(fit(), expected, rtol=1e-4, atol=1e-6)
    assert recordings


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        assert all(tensor.is_meta for tensor in tensors), operation
        return operation(*args, **kwargs or {})


class Stepped(Exception):
    pass


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_step_keeps_every_tensor_on_the_chosen_device(fit, monkeypatch):
    def checked(replay, step, rows):
        with OneDevice():
            step(rows)
        # The meta device holds no values to validate with. GCIT has two kinds of step.
        if step.__name__ != "_train_adversaries":
            raise Stepped

    class HostGenerator(torch.Generator):
        def __new__(cls, device):
            return super().__new__(cls)

    monkeypatch.setenv("SSTUDY_DEVICE", "meta")
    monkeypatch.setattr(torch, "Generator", HostGenerator)
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: contextlib.nullcontext())
    monkeypatch.setattr(Replay, "__call__", checked)
    with pytest.raises(Stepped):
        fit()
