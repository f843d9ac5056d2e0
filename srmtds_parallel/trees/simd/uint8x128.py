"""128 bytes as one value, to send that many rows through a split at once."""

from ..._compile import intrinsics

WIDTH = 128

_CODE = f"{__package__}.llvm.integers"
zeros, load, replace_outside = intrinsics(_CODE, "zero_bytes", "load_bytes", "replace_outside")
[store] = intrinsics(f"{__package__}.llvm.vectors", "store")
[add_outside] = intrinsics(_CODE, "add_outside")
