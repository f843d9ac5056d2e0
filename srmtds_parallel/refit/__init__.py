"""Refitting: batch gradient boosting on a sample of the stream, again and again as it grows.

    sample --> table --> trial boosters on folds --> final boosters on all rows --> fit

A *fit* is a function of the sample's first rows, the settings and the seed. So it may be made at
any time, on any workers, or never if nobody asks for its answers.
"""
