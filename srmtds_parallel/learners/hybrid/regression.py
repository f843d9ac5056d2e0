"""The hybrid for a number. What follows the last few rows is a chain that is told their targets."""

from ..boosted.recipes import LAGGED_REGRESSION
from ..boosted.regression import BoostedRegressor


class HybridRegressor(BoostedRegressor):
    recipes = (*BoostedRegressor.recipes, LAGGED_REGRESSION)
