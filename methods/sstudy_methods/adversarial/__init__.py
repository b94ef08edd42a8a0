"""GCIT: a conditional independence test whose null distribution comes from a conditional GAN."""

from sstudy_methods.adversarial.generative_test import gcit
from sstudy_methods.adversarial.settings import GAN
from sstudy_methods.registry import register

__all__ = ["GAN", "gcit"]

register("gcit", gcit, kind="independence", extra="torch")
