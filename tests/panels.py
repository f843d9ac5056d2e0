"""Small panels of series, and quick forecasts of them."""

import numpy as np
import pandas as pd
from helpers import read_exactly, run

QUICK = {"effort": 0.1, "horizon": "7d", "entity": "store"}
WEEK = np.array([0.7, 0.8, 0.9, 1.0, 1.2, 1.6, 0.8])


def daily(n_days, sizes=(5, 40, 300, 2000), seed=0):
    """Counts with a weekly pattern and promotions, in order of time. Stores are numbered."""
    random, (days, stores) = (
        np.random.default_rng(seed),
        np.divmod(np.arange(n_days * len(sizes)), len(sizes)),
    )
    promotion = (random.random(days.size) < 0.15).astype(int)
    means = np.array(sizes)[stores] * WEEK[days % 7] * (1 + 0.5 * promotion)
    dates = (np.datetime64("2024-01-01") + days).astype(str)
    return pd.DataFrame(
        {"date": dates, "store": stores + 1, "promotion": promotion, "sales": random.poisson(means)}
    )


def backtest(frame, **settings):
    """The report, and the tested rows."""
    frame.to_csv("panel.csv", index=False)
    report = run("panel.csv", predictions="tested.csv", **QUICK | settings)
    return report, read_exactly("tested.csv")


def wape(targets, forecasts):
    return np.abs(np.asarray(targets) - np.asarray(forecasts)).sum() / np.abs(targets).sum()
