"""Parts that learners build their trees from: flat arrays, and kernels that fill them.

Nothing here touches a file, a process or a clock.
"""
