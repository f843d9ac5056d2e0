"""The kinds of node. The first three have no children."""

NEW = 0  # No row has reached it yet.
LEAF = 1
WAITING = 2  # It collects values in a list to choose a split from, and predicts as a leaf.
BINARY = 3  # Values in [cut, top] go to the second child and all others to the first.
DISCRETE = 4  # One branch for each promoted value. The node itself predicts for the others.
