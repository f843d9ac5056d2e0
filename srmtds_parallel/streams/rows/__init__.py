"""Rows as numbers: blocks, the schema that turns them into batches, and rows put on disk."""
