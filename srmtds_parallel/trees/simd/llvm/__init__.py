"""The LLVM code of the operations in `simd`. These modules are imported only to compile."""
