"""The stack against plain `torch.nn` networks, trained one at a time by an obvious loop."""

import copy
import dataclasses
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from sstudy_methods.neural import members
from sstudy_methods.neural.data import RowSets
from sstudy_methods.neural.layers import StackedMLP
from sstudy_methods.neural.noise import Noise
from sstudy_methods.neural.settings import Architecture, BatchGrowth, Recipe, warm_up_then_decay
from sstudy_methods.neural.trainer import fit_chunks, join_fits, members_per_chunk, predict

ARCHITECTURES = {
    "plain": Architecture(hidden=(7, 5), activation="tanh"),
    "batch norm": Architecture(hidden=(7, 5), activation="elu", norm="batch", init="xavier"),
    "layer norm": Architecture(hidden=(7, 5), norm="layer", init="he"),
}
ACTIVATIONS = {"elu": nn.ELU, "silu": nn.SiLU, "tanh": nn.Tanh}
SMALL = partial(StackedMLP, 3, 1, ARCHITECTURES["plain"])
BRIEF = Recipe(rate=0.02, batch_size=16, steps=20)


def plain_network(stack, member):
    def linear(stacked):
        layer = nn.Linear(*stacked.weight.shape[:0:-1])
        layer.load_state_dict(
            {"weight": stacked.weight[member], "bias": stacked.bias[member, :, 0]}
        )
        return layer

    layers, architecture = [], stack.architecture
    for stacked, width in zip(stack.layers, architecture.hidden, strict=True):
        activation = ACTIVATIONS[architecture.activation]()
        layers += {
            None: [linear(stacked), activation],
            "batch": [linear(stacked), activation, nn.BatchNorm1d(width)],
            "layer": [linear(stacked), nn.LayerNorm(width), activation],
        }[architecture.norm]
    return nn.Sequential(*layers, linear(stack.output))


def squared_error(model, batch, step):
    return (model(batch[0], step.noise) - batch[1]).square().squeeze(2)


def regression_data(n_members, n_rows=80):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_members, n_rows, 3)).astype(np.float32)
    return x, np.sin(x[..., :1]) + rng.normal(scale=0.5, size=(n_members, n_rows, 1)).astype("f")


def train_plainly(network, x, y, recipe, orders, validation):
    """Return the best validation loss and the number of epochs; `network` ends at its best."""
    kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adamax
    optimiser = kind(network.parameters(), recipe.rate, weight_decay=recipe.weight_decay)
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    best, best_loss, n_stale, n_epochs = None, np.inf, 0, 0
    while n_stale < recipe.patience and n_epochs != recipe.epochs:
        order, size = orders[n_epochs], recipe.batch_rows(n_epochs, len(orders[0]))
        network.train()
        for rows in order[: len(order) // size * size].reshape(-1, size):
            optimiser.zero_grad()
            (network(x[rows]) - y[rows]).square().mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), recipe.max_gradient_norm or np.inf)
            optimiser.step()
        n_epochs, n_stale = n_epochs + 1, n_stale + 1
        loss = (network.eval()(x[validation]) - y[validation]).square().mean().item()
        if loss < best_loss:
            best, best_loss, n_stale = copy.deepcopy(network.state_dict()), loss, 0
        elif n_stale in (recipe.patience // 3, 2 * (recipe.patience // 3)):
            network.load_state_dict(best)
            optimiser.param_groups[0]["lr"] /= 2
    network.load_state_dict(best)
    return best_loss, n_epochs


@pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_outputs_and_gradients_match_plain_networks(architecture, device):
    stack = StackedMLP(3, 2, architecture, Noise(4, 0, torch.device(device)))
    x = torch.from_numpy(regression_data(4)[0])
    outputs = stack(x.to(device))
    outputs.square().sum().backward()
    for member in range(4):
        network = plain_network(stack, member)
        expected = network(x[member])
        expected.square().sum().backward()
        torch.testing.assert_close(outputs[member].cpu(), expected, atol=1e-5, rtol=1e-4)
        linears = [layer for layer in network if isinstance(layer, nn.Linear)]
        for ours, theirs in zip([*stack.layers, stack.output], linears, strict=True):
            gradient = ours.weight.grad[member].cpu()
            torch.testing.assert_close(gradient, theirs.weight.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain", {"weight_decay": 0.1, "max_gradient_norm": 0.5}),
        ("batch norm", {"optimiser": "adamax", "growth": BatchGrowth(cap=50)}),
        ("layer norm", {}),
    ],
)
def test_early_stopping_matches_plain_networks(name, options, device, monkeypatch):
    recipe = Recipe(rate=0.02, batch_size=16, patience=6, epochs=60, **options)
    x, y = regression_data(5)
    initial = StackedMLP(3, 1, ARCHITECTURES[name], Noise(5, 1, torch.device(device)))
    orders, shuffled = [], RowSets.shuffled
    monkeypatch.setattr(
        RowSets, "shuffled", lambda *args: orders.append(shuffled(*args)[0]) or orders[-1][None]
    )
    validation = np.arange(60, 80)
    (fit,) = fit_chunks(
        lambda noise: copy.deepcopy(initial),
        squared_error,
        [x, y],
        recipe,
        n_members=5,
        rows=np.arange(60),
        validation_rows=validation,
        chunk_size=5,
        rng=0,
        device=device,
    )
    assert len(set(fit.n_epochs)) > 1
    predictions = predict(fit.model, x)
    for member in range(5):
        network = plain_network(initial, member)
        loss, n_epochs = train_plainly(network, x[member], y[member], recipe, orders, validation)
        assert fit.n_epochs[member] == n_epochs
        assert fit.validation_loss[member] == pytest.approx(loss, rel=1e-3)
        expected = network(torch.from_numpy(x[member])).detach().numpy()
        np.testing.assert_allclose(predictions[member], expected, atol=2e-3)


@pytest.mark.parametrize("chunk_size", [1, 4, 6])
def test_a_members_place_and_chunk_change_nothing(chunk_size, device):
    x, y = regression_data(6)
    build = partial(
        StackedMLP, 3, 1, dataclasses.replace(ARCHITECTURES["batch norm"], dropout=0.25)
    )
    recipe = Recipe(rate=0.02, batch_size=20, patience=3, epochs=12)

    def fitted(order, chunk_size):
        chunks = fit_chunks(
            build,
            squared_error,
            [x[order], y[order]],
            recipe,
            n_members=6,
            rows=np.arange(60),
            validation_rows=np.arange(60, 80),
            shared_noise=True,
            chunk_size=chunk_size,
            rng=3,
            device=device,
        )
        return predict(join_fits(chunks).model, x[0])[np.argsort(order)]

    moved = fitted(np.array([3, 5, 0, 1, 4, 2]), chunk_size)
    np.testing.assert_allclose(moved, fitted(np.arange(6), 6), atol=1e-3)


def test_members_see_only_their_own_rows_of_any_length(device):
    x = np.zeros((90, 3))
    y = np.repeat([1.0, -1.0, np.nan], [50, 20, 20])[:, None]
    recipe = Recipe(rate=0.05, batch_size=10, steps=150, schedule=warm_up_then_decay)
    (fit,) = fit_chunks(
        SMALL,
        squared_error,
        [x, y],
        recipe,
        n_members=2,
        rows=[np.arange(45), np.arange(50, 67)],
        validation_rows=[np.arange(45, 50), np.arange(67, 70)],
        rng=0,
        device=device,
    )
    np.testing.assert_allclose(predict(fit.model, x[:1]).ravel(), [1, -1], atol=0.01)


def test_only_a_diverged_member_starts_again(device):
    x, y = regression_data(3)
    sizes = []

    def build(noise):
        model = SMALL(noise)
        sizes.append(noise.size)
        if len(sizes) == 1:
            model.output.bias.data[1] = np.nan
        return model

    (fit,) = fit_chunks(
        build, squared_error, [x, y], BRIEF, n_members=3, chunk_size=3, rng=0, device=device
    )
    assert sizes == [3, 1]
    assert fit.members.tolist() == [0, 1, 2]
    assert np.isfinite(predict(fit.model, x)).all()


def test_a_loss_that_is_never_finite_is_an_error():
    x, y = regression_data(1)
    with pytest.raises(FloatingPointError, match="standardise"):
        list(fit_chunks(SMALL, squared_error, [x, y * np.inf], BRIEF, n_members=1, rng=0))


def test_chunks_and_predictions_keep_to_the_memory_budget(monkeypatch):
    x, y = regression_data(9)
    (whole,) = fit_chunks(SMALL, squared_error, [x, y], BRIEF, n_members=9, rng=0)
    expected = predict(whole.model, x)
    monkeypatch.setitem(members.MEMORY_BUDGET, "cpu", 30_000)
    limit = members_per_chunk(whole.model, BRIEF.batch_size)
    chunks = list(fit_chunks(SMALL, squared_error, [x, y], BRIEF, n_members=9, rng=0))
    assert max(len(chunk.members) for chunk in chunks) <= limit < 9
    assert join_fits(chunks).members.tolist() == list(range(9))
    np.testing.assert_allclose(predict(whole.model, x), expected, atol=1e-6)


def test_the_seed_fixes_the_fit_and_leaves_torchs_own_generator_alone(device):
    x, y = regression_data(2)
    build = partial(StackedMLP, 3, 1, Architecture(hidden=(8,), dropout=0.5))
    state = torch.get_rng_state()

    def fitted(seed):
        (fit,) = fit_chunks(
            build, squared_error, [x, y], BRIEF, n_members=2, rng=seed, device=device
        )
        return predict(fit.model, x)

    np.testing.assert_array_equal(fitted(1), fitted(1))
    assert not np.allclose(fitted(1), fitted(2))
    assert torch.equal(state, torch.get_rng_state())


def test_bfloat16_reaches_the_same_loss(device):
    x, y = regression_data(2, 400)
    build = partial(StackedMLP, 3, 1, ARCHITECTURES["batch norm"])
    errors = []
    for bfloat16 in (False, True):
        recipe = Recipe(
            rate=0.02, batch_size=100, steps=100, schedule=warm_up_then_decay, bfloat16=bfloat16
        )
        (fit,) = fit_chunks(build, squared_error, [x, y], recipe, n_members=2, rng=0, device=device)
        errors.append(np.mean((predict(fit.model, x) - y) ** 2))
    assert errors[1] == pytest.approx(errors[0], rel=0.03)


@pytest.mark.parametrize("rate", [0.125, 0.5])
def test_dropout_masks_drop_their_share_and_keep_the_mean(rate, device):
    mask = Noise(3, 0, torch.device(device)).dropout_mask((101, 331), rate, torch.float32)
    low, high = stats.binom.interval(1 - 1e-6, mask.numel(), rate)
    assert low <= (mask == 0).sum() <= high
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert not torch.equal(mask[0], mask[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": np.array([0, 80])}, "integers from 0 to 79"),
        ({"rows": [np.arange(3)] * 3}, "rows for 2 members"),
        ({"data": [np.zeros((80, 3)), np.zeros((79, 1))]}, "same rows"),
        ({"recipe": Recipe(rate=0.1, batch_size=8, patience=3)}, "needs validation_rows"),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    arguments = {"data": regression_data(2), "recipe": BRIEF, "n_members": 2} | options
    with pytest.raises(ValueError, match=message):
        list(fit_chunks(SMALL, squared_error, **arguments))


def test_a_recipe_must_end():
    with pytest.raises(ValueError, match="never end"):
        Recipe(rate=0.1, batch_size=8)
