"""From files, pipes and generators to batches of numbers.

format reader --> Cells --(Plan: each column's role)--> Batch --(Schema: codes)--> Batch
"""
