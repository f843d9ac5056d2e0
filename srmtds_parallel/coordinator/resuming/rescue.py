"""Saving a run that ends early, and telling its user how to carry on."""

from collections.abc import Callable

from ...streams.source import Source
from ..row_counts import RowCounts
from .checkpoint import Checkpoints


def rescue(
    checkpoints: Checkpoints,
    save: Callable[[], None],
    source: Source,
    counts: RowCounts,
    n_unlearned: int,
) -> str:
    """Save the part that is done, and return the message. It replaces no model but its own.

    `n_unlearned` of the latest rows are held out. The sender of a pipe counts its rows, whether or
    not they were usable.
    """
    named, kept, remedy = checkpoints.path, "", "--resume"
    if checkpoints.step_aside(counts.n_used):
        kept, remedy = f"{named} is unchanged. ", f"--save {checkpoints.path} --resume"
    save()
    n_rows, then = counts.n_used, "carries on from there"
    if source.live and not source.topic:
        n_rows = counts.n_read
        then = f"takes the rows after row {n_rows:,} of the input"
    saved = f"The {n_rows:,} rows before are saved in {checkpoints.path}"
    if n_unlearned:
        saved += f", though the latest {n_unlearned:,} are held out and not yet learned"
    return f"{kept}{saved}; {remedy} {then}{', in that file' if kept else ''}"
