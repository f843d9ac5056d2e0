"""The calls that make predictions of the members' outputs and the fits."""

from typing import NamedTuple

from .._compile import Call
from ..combiners.base import LIVE, PredictionOptions, no_inputs, with_answers
from ..encoders.features import Feature
from ..refit.keys import AnyTokens
from ..refit.state import Fits
from ..support import Array
from ..trees.core import BinnedBatch
from .refitted import Fitted
from .voting import Outputs, Voting


class Question(NamedTuple):
    """What is asked of a model. If it `keeps_context`, the live vote's inputs are wanted too."""

    options: PredictionOptions
    keeps_context: bool

    @property
    def votes(self) -> list[PredictionOptions]:
        has_both = self.keeps_context and self.options.is_settled
        return [LIVE, self.options] if has_both else [self.options]

    def needed(self, fits: Fits) -> Fits:
        is_of_all = self.options.member is None
        final = fits.final if self.options.is_settled and is_of_all else None
        has_running = is_of_all and (self.keeps_context or not final)
        return Fits(final, fits.weight if final else 0, fits.running if has_running else None)


class Answering:
    """The `calls` that fill `predictions`, from the members' `outputs` for the `rows`.

    The fits read the same rows from `values` and `tokens`.
    """

    def __init__(
        self,
        question: Question,
        voting: Voting,
        fits: Fits,
        features: list[Feature],
        values: Array,
        tokens: AnyTokens,
        rows: BinnedBatch,
        outputs: Array,
        on_trail: Array | None = None,
    ) -> None:
        options, keeps_context = question
        has_bounds = bool(options.n_bounds or options.is_median or keeps_context)
        self.calls = list[Call]()
        running, final = (
            Fitted.filled_by(self.calls, fit, values, tokens, has_bounds) if fit else None
            for fit in (fits.running, fits.final)
        )
        given, own = Outputs(outputs, running, final, fits.weight), features[: len(rows.values)]
        votes = [voting.combining(given, rows, own, x, on_trail) for x in question.votes]
        self.calls += [call for vote in votes for call in vote.calls]
        self.predictions = votes[-1].predictions
        self._inputs = votes[0].inputs if keeps_context else no_inputs(rows.labels.size)
        self._keeps_answers = bool(final and keeps_context and not voting.is_fixed)
        self._answers, self._dtype = self.predictions[:, : outputs.shape[2]], outputs.dtype

    def inputs(self) -> Array:
        """A copy of the combiner's inputs, with the final fit's answers if the live vote vies."""
        if self._keeps_answers:
            return with_answers(self._inputs, self._answers.astype(self._dtype))
        inputs: Array = self._inputs.copy()
        return inputs
