"""256 uint16 values as one, to send that many rows through a split at once."""

from ..._compile import intrinsics

WIDTH = 256

_CODE = f"{__package__}.llvm.integers"
zeros, load, clipped, replace = intrinsics(_CODE, "zero_nodes", "load_nodes", "clipped", "replace")
[store] = intrinsics(f"{__package__}.llvm.vectors", "store")
