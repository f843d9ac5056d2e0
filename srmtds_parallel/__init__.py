"""A stream classifier: semi-random decision trees on worker processes."""

__version__ = "0.1.0"
