"""Combiners: the members' outputs in, the ensemble's prediction out."""
