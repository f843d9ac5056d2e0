"""The process layer. It runs a `Job` on batches of arrays and knows nothing of trees.

A pool (order, recovery) drives workers (a job and its memory monitor) through a back end:

    inline    in this process
    local     processes from a fork server, fed through a shared-memory ring
    cluster   actors on a Dask cluster
"""
