"""The label join: which rows are learned, with which labels, and when.

    events ──> clock ──┐
                       ├──> join ──> rows that are due, in the order in which they are learned
    labels ──> ids ────┘

Events are numbered from 0 as they come. A run, `Model` and the service all use one `LabelJoin`, and
differ only in where their rows wait.
"""
