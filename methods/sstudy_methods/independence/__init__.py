"""Tests of whether x is independent of y given z."""

from sstudy_methods.independence.covariance import gcm, pcm
from sstudy_methods.independence.kernels import kci, rcot
from sstudy_methods.independence.predictive import coinp, cpi
from sstudy_methods.registry import add_bundled

__all__ = ["coinp", "cpi", "gcm", "kci", "pcm", "rcot"]

for _test in (coinp, cpi, gcm, pcm, kci, rcot):
    add_bundled(_test.__name__, _test, kind="independence")
