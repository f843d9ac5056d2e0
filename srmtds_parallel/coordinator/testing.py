"""Testing a trained ensemble on labelled rows."""

import logging
import time
from collections.abc import Iterable, Iterator

from ..model.ensemble import Ensemble
from ..model.scoring import Scorer
from ..streams.block import Block
from ..streams.names import listing, quoted
from ..streams.source import Source
from .intake import Intake
from .progress import OnProgress, Progress
from .stopping import Stop

log = logging.getLogger("srmtds")


def labelled_blocks(source: Source, intake: Intake) -> Iterator[Block]:
    for block in source.blocks():
        yield intake.usable(block)


def score(
    ensemble: Ensemble,
    blocks: Iterable[Block],
    stop: Stop,
    on_progress: OnProgress,
    grace: float = 3,
) -> Scorer:
    """After a signal, testing may take `grace` seconds more."""
    scorer, started = Scorer(ensemble.schema, ensemble.settings.trees), time.monotonic()
    for block in blocks:
        if stop.is_overdue(started, grace):
            log.warning("testing was cut short by the signal")
            break
        if len(block):
            ensemble.predict(scorer.encode(block), scorer.add)
        ensemble.pool.poll()
        on_progress(Progress("testing", scorer.n_rows))
    ensemble.pool.drain()
    if scorer.taken_as:
        pairs = [f"{quoted(name)} as {quoted(known)}" for name, known in scorer.taken_as.items()]
        log.warning(
            "test labels are taken as the training labels they resemble: %s", ", ".join(pairs[:5])
        )
    if strangers := scorer.strangers.names:
        log.warning("test labels that training never had count as errors: %s", listing(strangers))
    return scorer
