"""Experiments: several runs, measured side by side."""
