"""The vote on one row at a time, through recorded calls of the usual kernels."""

import numpy as np

from .._compile.recording import Recording
from .._layer import InlineBackend
from .._types import Array
from ..encoders.features import Columns
from ..streams.rows.batch import Batch
from ..trees.core.layout import Rows
from .ensemble import Ensemble
from .voting import Wanted


class OneRow:
    """Valid until the ensemble learns. Each answer overwrites `vote` and `inputs`."""

    def __init__(self, ensemble: Ensemble, backend: InlineBackend, wanted: Wanted) -> None:
        self._ensemble, self._recording = ensemble, Recording()
        layout, combiner, run = ensemble.layout, ensemble.combiner, self._recording.add
        self._values = np.zeros((len(ensemble.encoder.features), 1))
        self._cells = self._values.reshape(-1).view(np.uint8).data
        self.is_plain = ensemble.encoder.is_plain(ensemble.schema)

        rows = Rows.unlabelled(self._values[: layout.n_attributes])
        is_settled = wanted.vote == "settled" and combiner.has_settled_vote
        needed, first = combiner.settled_members if is_settled else None, 0
        answers = np.zeros((ensemble.settings.trees, 1, ensemble.learner.answer_width), np.float32)
        for job in backend.jobs:
            members = enumerate(job.members, first)
            asked = [(member, answers[n]) for n, member in members if not needed or n in needed]
            job.learner.record_predictions(asked, rows, run)
            first += len(job.members)
        features = ensemble.encoder.features[: layout.n_attributes]
        self.vote, self.inputs = ensemble.voting.record(answers, rows, features, wanted, run)

    def answer_values(self, values: bytes) -> Array:
        """Only if `is_plain`: the attributes' values are then the features."""
        self._cells[:] = values
        self._recording.play()
        return self.vote

    def answer(self, batch: Batch) -> Columns:
        """Returns the row's scores from the token model."""
        ensemble, scores = self._ensemble, Columns()
        if not self.is_plain:
            scores = ensemble.scores_of(batch)
            batch = ensemble.encoder.with_scores(ensemble.schema, batch, scores)
        self._values[:] = batch.values[: len(self._values)]
        self._recording.play()
        return scores
