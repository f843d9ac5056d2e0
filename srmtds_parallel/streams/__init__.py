"""From files, pipes and generators to batches of numbers.

reader --> RawBatch --(Plan: columns' kinds)--> ParsedBatch --(Schema: codes)--> EncodedBatch
"""
