"""Columns as they were read: their kinds, their roles, and their conversion to numbers."""
