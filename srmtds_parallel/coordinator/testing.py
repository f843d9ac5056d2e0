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
    return score_all([ensemble], blocks, stop, on_progress, grace)[0]


def score_all(
    ensembles: list[Ensemble],
    blocks: Iterable[Block],
    stop: Stop,
    on_progress: OnProgress,
    grace: float = 3,
) -> list[Scorer]:
    scorers, started = [Scorer(e.schema, e.settings.trees) for e in ensembles], time.monotonic()
    for block in blocks:
        if stop.is_overdue(started, grace):
            log.warning("testing was cut short by the signal")
            break
        for ensemble, scorer in zip(ensembles, scorers, strict=True):
            if len(block):
                ensemble.predict(scorer.encode(block), scorer.add)
            ensemble.pool.poll()
        on_progress(Progress("testing", scorers[0].n_rows))
    for ensemble in ensembles:
        ensemble.pool.drain()
    _warn_of_labels(scorers[0])
    return scorers


def _warn_of_labels(scorer: Scorer) -> None:
    if scorer.taken_as:
        pairs = [f"{quoted(name)} as {quoted(known)}" for name, known in scorer.taken_as.items()]
        log.warning(
            "test labels are taken as the training labels they resemble: %s", ", ".join(pairs[:5])
        )
    if strangers := scorer.strangers.names:
        log.warning("test labels that training never had count as errors: %s", listing(strangers))
