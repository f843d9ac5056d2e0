"""Combiners: the members' answers in, the ensemble's answer out."""
