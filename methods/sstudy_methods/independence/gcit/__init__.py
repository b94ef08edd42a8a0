"""GCIT: a conditional independence test whose null distribution comes from a conditional GAN."""

from sstudy_methods.independence.gcit.generative_test import gcit
from sstudy_methods.independence.gcit.settings import GAN
from sstudy_methods.registry import add_bundled

__all__ = ["GAN", "gcit"]

add_bundled("gcit", gcit, kind="independence", extra="torch")
