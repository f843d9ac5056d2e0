"""Measuring a model: which rows test it, how its answers are counted, and the figures."""
