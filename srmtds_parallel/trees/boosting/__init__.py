"""Gradient boosting on a stream: a *booster* fits its trees to a weighted sample of the rows.

    rows --> bins --> the booster's scores --> outputs
                `--> sample --(each iteration)--> subsample --> a new tree --> the sample's scores

A class's score is its log prior, plus a linear model's score, plus the trees' values. An iteration
fits one tree, and comes whenever the stream has grown enough. Older trees decay, so their number
stays bounded. `loop` drives all this.
"""
