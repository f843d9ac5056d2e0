"""The process layer. It runs a `Job` on batches of arrays and knows nothing of trees.

Pool (order, recovery) --> back end --> Worker (memory watch) --> Job
                           inline: this process
                           local:  processes from a fork server, fed through a shared ring
"""
