"""The stacker for regression: a weighted mean whose weights are learned from the given predictions.

Its *inputs* are the prediction of each group of members; the same plus that group's last residual,
and plus the mean of its recent residuals; and the previous target. The weights are not negative and
sum to one, so no prediction lies outside its inputs. Each of two *blends*, with a short memory and
a long one, keeps the weights with the least squared error, and the live prediction is the mean of
the two.

A row's *record* is its inputs, its live prediction, and the volatility at the time. The first input
is also the settled prediction.
"""
