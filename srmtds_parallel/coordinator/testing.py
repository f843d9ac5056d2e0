"""Testing a trained ensemble on labelled rows."""

import logging
import time
from collections.abc import Iterable, Iterator

from ..model.ensemble import Ensemble
from ..model.scoring import Scorer
from ..streams.block import Block
from ..streams.names import listing, quoted
from ..streams.schema import Batch
from ..streams.source import Source
from .intake import Intake
from .progress import OnProgress, Progress
from .stopping import Stop

log = logging.getLogger("srmtds")

_BATCH_VALUES = 250_000  # Held-out rows come in small blocks, and leaves answer many rows faster.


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
    waiting: list[list[Batch]] = [[] for _ in ensembles]

    def ask() -> None:
        for ensemble, scorer, batches in zip(ensembles, scorers, waiting, strict=True):
            if batches:
                ensemble.predict(Batch.joined(batches, len(ensemble.schema.attributes)), scorer.add)
            batches.clear()
            ensemble.pool.poll()

    for block in blocks:
        if stop.is_overdue(started, grace):
            log.warning("testing was cut short by the signal")
            break
        for scorer, batches in zip(scorers, waiting, strict=True) if len(block) else []:
            batches.append(scorer.encode(block))
        if not len(block) or sum(batch.values.size for batch in waiting[0]) >= _BATCH_VALUES:
            ask()
        on_progress(Progress("testing", scorers[0].n_rows))
    ask()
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
