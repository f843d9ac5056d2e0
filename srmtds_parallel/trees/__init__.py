"""Trees as flat arrays, and the kernels that fill them. No files, processes or clocks."""
