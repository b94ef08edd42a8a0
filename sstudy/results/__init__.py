"""Analysis of a study: summaries with Monte Carlo errors, tables, plots and reports.

Importing this package loads no heavy library; `sstudy.results.plots` loads Matplotlib.
"""

from sstudy.results.facade import Results
from sstudy.results.table import Estimate, Table

__all__ = ["Estimate", "Results", "Table"]
