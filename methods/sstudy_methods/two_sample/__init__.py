"""Tests of whether two samples share a distribution, and the distance between them."""

from sstudy_methods.registry import add_bundled
from sstudy_methods.two_sample.classical import ks, mann_whitney, welch
from sstudy_methods.two_sample.classifier import c2st
from sstudy_methods.two_sample.distance import VAEDistance, vae_distance
from sstudy_methods.two_sample.kernel import energy, mmd, mmd_fuse
from sstudy_methods.two_sample.pooled_vae import vaecompare
from sstudy_methods.two_sample.vae import VAE

__all__ = [
    "VAE",
    "VAEDistance",
    "c2st",
    "energy",
    "ks",
    "mann_whitney",
    "mmd",
    "mmd_fuse",
    "vae_distance",
    "vaecompare",
    "welch",
]

for _test in (ks, mann_whitney, welch, energy, mmd, mmd_fuse, c2st):
    add_bundled(_test.__name__, _test, kind="two-sample")
add_bundled("vaecompare", vaecompare, kind="two-sample", extra="torch")
