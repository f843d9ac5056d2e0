"""Measuring a model: which rows test it, how its predictions are counted, and the figures."""
