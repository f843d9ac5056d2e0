"""Hints to the processor, which change speed and never a result."""

from ..._compile import inline, intrinsics
from ...support import Array

CACHE_LINE = 64

prefetch, unlikely = intrinsics(f"{__package__}.llvm.hints", "prefetch", "unlikely")


@inline
def fetch_ahead(array: Array, start: int, stop: int) -> None:
    """Load a range of bytes in order, which is several times faster than meeting them at random."""
    for byte in range(start, stop, CACHE_LINE):
        prefetch(array, byte)
