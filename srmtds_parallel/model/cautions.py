"""What a user should be told of the vote that a pipeline answers with."""

import math

from ..combiners.base import Usage
from ..encoders import outliers
from .pipeline import Pipeline
from .voting import held_out_of


def warn_of_vote(pipeline: Pipeline, follows_on: bool = True, n_ahead: float = math.inf) -> None:
    """Warn if the vote does not suit this `Usage`."""
    options, refitting = pipeline.options(), pipeline.refitting
    final = refitting.fits(options.is_settled).final if refitting else None
    held_out = held_out_of(final) if final else None
    usage = Usage(pipeline.settings.vote is not None, follows_on, n_ahead, held_out)
    for warning in pipeline.ensemble.voting.combiner.warnings(options, usage):
        pipeline.notices.warn(warning)


def outlier_warning(pipeline: Pipeline) -> str | None:
    """Of the targets that the vote has left out. A final fit judges them for itself."""
    refitting = pipeline.refitting
    if refitting and pipeline.options().is_settled and (final := refitting.refitter.latest_final):
        header = final.fits[0].header[0]
        n, last = header[["n_outliers", "last_outlier"]].item()
        return outliers.outlier_warning(n, last, pipeline.encoder.is_forecast)
    return pipeline.encoder.outlier_warning()
