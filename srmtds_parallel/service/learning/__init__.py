"""Learning, in a process of its own.

    service ──> log, in SQLite ──> worker: learns, fits, writes checkpoints
       ↑                             │
       └── frozen models, over a socket

The service's side is `supervisor`, with `launching` and `backlog`. The other starts in `worker`.
"""
