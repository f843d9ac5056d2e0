"""128 bytes as one value, to send that many rows through a split at once.

The compiler cuts it into as many registers as the processor needs. Arrays are addressed by places
in their data, whatever their shape.
"""

from ..._compile import intrinsics

WIDTH = 128

zeros, load, store, replace_outside = intrinsics(
    f"{__package__}.llvm.uint8x128", "zeros", "load", "store", "replace_outside"
)
