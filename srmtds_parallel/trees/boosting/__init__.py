"""Gradient boosting on a stream: a *chain* of trees, fitted to a sample of the rows so far.

    rows --> bins --> scored by the chain --> answers
                            `--> store --(each round)--> draw --> a new tree --> the stored scores

A class's score is its log prior, plus a linear model's score, plus the trees' values. A *round*
fits one tree, and comes whenever the stream has grown enough. `loop` drives all this.
"""
