"""Batch gradient boosting: a booster that goes over one table of binned rows many times.

    score = offset + linear model + effects of keys + sum of trees

A *key* is a category, an identifier or a word. Scores have one lane for a number or two classes,
and otherwise a lane for each class, in groups of four.
"""
