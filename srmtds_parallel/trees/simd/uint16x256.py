"""256 uint16 values as one, to send that many rows through a split at once."""

from ..._compile import intrinsics

WIDTH = 256

zeros, load, clipped, replace = intrinsics(
    f"{__package__}.llvm.integers", "zero_nodes", "load_nodes", "clipped", "replace"
)
[store] = intrinsics(f"{__package__}.llvm.vectors", "store")
