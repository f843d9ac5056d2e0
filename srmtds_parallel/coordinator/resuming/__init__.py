"""Where a run starts from, and the checkpoints that it leaves."""
