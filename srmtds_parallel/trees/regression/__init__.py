"""A booster on the squared error. Its bins, sample, trees and iterations are `trees.boosting`'s.

A row's *basis* is (1, its linear score, the previous target). Each leaf holds a coefficient for
each of those, so a tree can bend the linear model as well as shift it:

    prediction = linear score + basis . (the sum of the row's leaves)

The basis takes the first three lanes of a row's `linear_scores`, and its target the last.
"""
