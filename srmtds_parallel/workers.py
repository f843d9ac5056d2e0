"""In a checkout, makes the top-level `workers` folder a subpackage, as it is in the wheel."""

__path__ = [__file__.removesuffix("workers.py") + "../workers"]
