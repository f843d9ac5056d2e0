"""The state folder: the checkpoint, the log, and the rows that wait for labels."""
