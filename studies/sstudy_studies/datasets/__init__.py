"""The real data sets of the bundled studies."""

from sstudy_studies.datasets.sources import MissingData, Source

__all__ = ["MissingData", "Source"]
