"""As many bytes as the processor can look up in a table with one instruction."""

from ..._compile import LOOKUP_BYTES, intrinsics

WIDTH = LOOKUP_BYTES

zeros, load, looked_up, is_outside, added, replaced = intrinsics(
    f"{__package__}.llvm.lookups", "zeros", "load", "looked_up", "is_outside", "added", "replaced"
)
