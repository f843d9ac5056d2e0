"""Vector operations and processor hints that numba does not offer, in portable LLVM."""
