"""GCIT as its authors released it in November 2019.

Two slips are corrected: the p-value is the upper tail (1 + count) / (1 + draws), and the
information network's weight of 10 is applied once, not squared.
"""

from functools import partial

from sstudy_methods.independence import gcit as top_level
from sstudy_methods.neural.settings import constant
from sstudy_methods.registry import add_bundled

__all__ = ["GAN", "gcit"]

GAN = partial(
    top_level.GAN,
    scaling="range",
    depth=1,
    width=None,
    n_noise=None,
    activation="tanh",
    init="he",
    iterations=1000,
    critic_steps=5,
    batch_size=64,
    rate=1e-4,
    betas=(0.5, 0.999),
    schedule=constant,
    penalty="two-sided",
    energy_weight=0,
    information_weight=10,
    validation_share=0,
    tolerance=0.1,
)
GAN.__doc__ = "The released GAN: one narrow hidden layer, and at most 1000 steps at rate 0.0001."

gcit = partial(top_level.gcit, statistic="rdc", gan=GAN(), cross_fit=False, n_permutations=1000)
gcit.__doc__ = """GCIT as released, which rejects far too often where z confounds x and y.

Two thirds of the rows train the GAN, and the rest are tested by a statistic that ignores z.
"""

add_bundled("published.gcit", gcit, kind="independence", extra="torch")
