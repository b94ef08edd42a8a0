"""The trainer that all networks share: it fits a stack of independent networks at once.

`settings` and `regressor` load without torch. Import the other modules where they are used.
"""

from sstudy_methods.neural.regressor import NetworkRegressor, thesis_regressor
from sstudy_methods.neural.settings import Architecture, Recipe

__all__ = ["Architecture", "NetworkRegressor", "Recipe", "thesis_regressor"]
