"""Delivering a forecast's predictions, which the pipeline has as scores, in the target's units."""

import numpy as np

from ..combiners.base import PredictionOptions
from ..streams.rows import EncodedBatch
from .ensemble import Deliver, Predicted
from .history.series import scaling


def rescaling(deliver: Deliver, batch: EncodedBatch, options: PredictionOptions) -> Deliver:
    """The rows of `batch` come in order. If it has labels, a row may come again without its own."""
    n_delivered, has_labels = 0, not np.isnan(batch.labels).all()

    def rescale(predicted: Predicted) -> None:
        nonlocal n_delivered
        outputs, predictions, scores, restarts, _ = predicted
        if not scores.size:
            deliver(predicted)
            return
        is_new = ~np.isnan(scores) | (not has_labels)
        rows = batch.take(n_delivered + is_new.cumsum() - 1)
        n_delivered, columns = n_delivered + int(is_new.sum()), scaling.columns_of(rows)
        values = (
            scaling.as_values(outputs, columns),
            scaling.with_bounds(predictions, columns, options),
        )
        deliver(Predicted(*values, np.where(is_new, rows.labels, np.nan), restarts, rows))

    return rescale
