"""Before the first row: checking settings and outputs, compiling, and starting workers."""
