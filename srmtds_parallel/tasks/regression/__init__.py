"""Predicting a number. A prediction is that number, and perhaps the two bounds of an interval."""
