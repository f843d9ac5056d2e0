"""From the members' outputs to a prediction: the combiner, and then the class boost.

The class boost is not gradient boosting. With many classes, it raises the probability of the class
that a row's identifiers and words point to.
"""

from functools import partial

import numpy as np

from ..combiners import base
from ..combiners.base import SETTLED, Combination, Combiner, Delay, PredictionOptions
from ..encoders.class_boost import ClassBoost
from ..encoders.features import Feature
from ..settings import Settings
from ..streams.rows import is_labelled
from ..support import Array
from ..trees.core import BinnedBatch
from .vote_choice import VoteChoice


class Voting:
    """The combiner and the class boost, which meet the rows and their `features` in order."""

    def __init__(
        self, settings: Settings, combiner: Combiner, boost: ClassBoost, choice: VoteChoice
    ) -> None:
        self.combiner, self.boost, self.choice = combiner, boost, choice
        self._vote, self._level = settings.vote, settings.interval

    def options(self) -> PredictionOptions:
        """The vote that answers now."""
        is_settled = self._vote == "settled" if self._vote else self.choice.is_settled
        return PredictionOptions(is_settled, self._level)

    def _is_settled(self, options: PredictionOptions) -> bool:
        """Whether the options choose the settled vote. A learner's only vote counts as live."""
        return options.is_settled and self.combiner.settled_members is not None

    def members_for(self, options: PredictionOptions, n_members: int) -> list[int]:
        """The members whose outputs the chosen vote reads."""
        if options.member is not None:
            return [options.member]
        return (options.is_settled and self.combiner.settled_members) or list(range(n_members))

    def _boosted(self, features: list[Feature], outputs: Array) -> list[tuple[int, int]]:
        return self.boost.places(features, outputs.shape[2]) if self.combiner.learns else []

    def combining(
        self,
        outputs: Array,
        rows: BinnedBatch,
        features: list[Feature],
        options: PredictionOptions,
        on_trail: Array | None = None,
    ) -> Combination:
        """The calls that combine the outputs for rows without labels, perhaps along a trail."""
        if options.member is not None:
            return Combination([], outputs[options.member], base.no_inputs(outputs.shape[1]))
        if on_trail is not None:
            return self.combiner.along_trail(outputs, options, on_trail)
        found = self.combiner.combining(outputs, options)
        if places := self._boosted(features, outputs):
            which, labels = int(self._is_settled(options)), rows.labels
            boost = self.boost.apply
            boosting = partial(boost, which, places, rows.values, labels, found.predictions)
            found.calls.append(boosting)
        return found

    def update(
        self,
        outputs: Array,
        rows: BinnedBatch,
        features: list[Feature],
        delay: Delay | None,
        were_asked: bool,
    ) -> tuple[Array, Array]:
        """Combine the outputs and learn the labels. Returns the predictions, and any inputs.

        Only rows that `were_asked` about before their labels came can speak for the live vote.
        """
        labelled = np.flatnonzero(is_labelled(rows.labels))
        if labelled.size:
            self.choice.note_rows(were_asked)
        options, places = self.options(), self._boosted(features, outputs)
        is_weighing = were_asked and not self._vote and self._is_settled(options)
        votes = [options]
        if places or is_weighing:  # Each vote has a boost of its own.
            live = options._replace(is_settled=False)
            votes = [live, options._replace(is_settled=True)][: 1 + self._is_settled(SETTLED)]
        found, inputs, gains = self.combiner.update(outputs, rows, votes, delay)
        for which, vote in enumerate(found if places else []):
            self.boost.apply(which, places, rows.values, rows.labels, vote)
        predictions = found[self._is_settled(options) if len(votes) > 1 else 0]
        if is_weighing and (n_weighed := self.choice.weigh(gains)) and not self.choice.is_settled:
            first_live = labelled[n_weighed - 1] + 1
            predictions[first_live:] = found[0][first_live:]
        return predictions, inputs
