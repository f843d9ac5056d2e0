"""32 uint16 values as one: counts, or four counts of four bits each, or sixteen bits each."""

from ..._compile import intrinsics

WIDTH = 32

_CODE = f"{__package__}.llvm.integers"
zeros, load = intrinsics(_CODE, "zero_counts", "load_counts")
add_bits, add_nibble, drop_nibble = intrinsics(_CODE, "add_bits", "add_nibble", "drop_nibble")
[store] = intrinsics(f"{__package__}.llvm.vectors", "store")
