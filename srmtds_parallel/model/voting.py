"""From the members' outputs to a prediction: the combiner, and then the class boost.

The class boost is not gradient boosting. With many classes, it raises the probability of the class
that a row's identifiers and words point to.
"""

from functools import partial

from ..combiners import base
from ..combiners.base import LIVE, SETTLED, Combination, Combiner, Delay, PredictionOptions
from ..encoders.class_boost import ClassBoost
from ..encoders.features import Feature
from ..settings import Settings
from ..support import Array
from ..trees.core import BinnedBatch


def options_for(settings: Settings, is_live: bool) -> PredictionOptions:
    """`is_live` says that fresh labels keep coming. That picks the vote, if no setting does."""
    return PredictionOptions(settings.vote_in_force(is_live) == "settled", settings.interval)


class Voting:
    """The combiner and the class boost, which meet the rows and their `features` in order."""

    def __init__(self, combiner: Combiner, boost: ClassBoost) -> None:
        self.combiner, self.boost = combiner, boost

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
        self, outputs: Array, rows: BinnedBatch, features: list[Feature], options: PredictionOptions
    ) -> Combination:
        """The calls that combine the outputs for rows without labels."""
        if options.member is not None:
            return Combination([], outputs[options.member], base.no_inputs(outputs.shape[1]))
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
        options: PredictionOptions,
        delay: Delay | None,
    ) -> tuple[Array, Array]:
        """Combine the outputs and learn the labels. Each vote has a boost, so that needs both."""
        combiner, places = self.combiner, self._boosted(features, outputs)
        if not places:
            return combiner.update(outputs, rows, options, delay)
        live, inputs = combiner.update(outputs, rows, LIVE, delay)
        votes = [live]
        if self._is_settled(SETTLED):
            votes.append(combiner.combining(outputs, SETTLED).run())
        for which, vote in enumerate(votes):
            self.boost.apply(which, places, rows.values, rows.labels, vote)
        return votes[self._is_settled(options)], inputs
