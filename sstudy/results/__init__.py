"""Analysis of a study: summaries with Monte Carlo errors, tables, plots and reports.

Importing this package loads no heavy library; `sstudy.results.plots` loads Matplotlib.
"""

from sstudy.results.api import Results
from sstudy.results.tables.cells import Estimate
from sstudy.results.tables.table import Table
from sstudy.results.text import TeX

__all__ = ["Estimate", "Results", "Table", "TeX"]
