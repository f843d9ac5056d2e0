"""From the members' outputs to a prediction: the fits, the combiner, and then the class boost.

The running fit is mixed into the long boosters' outputs, so the combiner takes the two as one. The
final fit gives the settled vote, alone or mixed with those boosters.

The class boost is not gradient boosting. With many classes, it raises the probability of the class
that a row's identifiers and words point to.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import Call, run_all
from ..combiners import base
from ..combiners.base import (
    SETTLED,
    Combination,
    Combiner,
    Delay,
    HeldOut,
    PredictionOptions,
    RowUpdate,
)
from ..encoders.class_boost import ClassBoost
from ..encoders.features import Feature
from ..learners.hyperparameters import ABSOLUTE_LOSS
from ..refit import mixing
from ..refit.frozen import FrozenFit
from ..settings import Settings
from ..streams.rows import is_labelled
from ..support import Array
from ..trees.core import BinnedBatch
from .refitted import Fitted, Refitted
from .vote_choice import VoteChoice


class Outputs(NamedTuple):
    """All that a vote is made of. The arrays may be filled by calls that are yet to run."""

    of_members: Array  # (members, rows, outputs of one)
    running: Fitted | None = None
    final: Fitted | None = None
    final_weight: float = 0


def held_out_of(frozen: FrozenFit) -> HeldOut:
    fit, (low, high) = frozen.fits[0], frozen.fits[-1].header[0][["low", "high"]].item()
    sizes = fit.spreads[0].held_out[:, 0] if fit.spreads else None
    quantiles = tuple(float(each.header["quantile"][0]) for each in fit.spreads[1:])
    return HeldOut(fit.held_out[:, 0], fit.targets, low, high, sizes, quantiles)


def options_of(settings: Settings, is_settled: bool) -> PredictionOptions:
    is_median = settings.loss == ABSOLUTE_LOSS
    return PredictionOptions(is_settled, settings.interval, None, settings.quantiles, is_median)


class Voting:
    """It meets the rows and their `features` in order."""

    def __init__(
        self,
        settings: Settings,
        combiner: Combiner,
        boost: ClassBoost,
        choice: VoteChoice,
        evidence: Array,
    ) -> None:
        """`evidence` is for the running fit's weight."""
        self.combiner, self.boost, self.choice, self.evidence = combiner, boost, choice, evidence
        self._vote, self._options = settings.vote, options_of(settings, is_settled=False)

    def options(self) -> PredictionOptions:
        """The vote that answers now."""
        is_settled = self._vote == "settled" if self._vote else self.choice.is_settled
        return self._options._replace(is_settled=is_settled)

    @property
    def is_fixed(self) -> bool:
        """Whether a setting has chosen the vote."""
        return bool(self._vote)

    def _is_settled(self, options: PredictionOptions) -> bool:
        """Whether the options choose the settled vote. A learner's only vote counts as live."""
        return options.is_settled and self.combiner.settled_members is not None

    def members_for(
        self, options: PredictionOptions, n_members: int, final_weight: float = 0
    ) -> list[int]:
        """The members whose outputs the chosen vote reads."""
        if options.member is not None:
            return [options.member]
        if options.is_settled and final_weight == 1:
            return []
        return (options.is_settled and self.combiner.settled_members) or list(range(n_members))

    def _boosted(self, features: list[Feature], outputs: Array) -> list[tuple[int, int]]:
        return self.boost.places(features, outputs.shape[2]) if self.combiner.learns else []

    def _mixing(
        self, outputs: Array, running: Fitted | None, rows: BinnedBatch
    ) -> tuple[list[Call], list[Call]]:
        """The calls that mix the running fit into the long boosters' outputs, and undo that.

        Any labels of the rows are evidence for its weight in the later ones.
        """
        if not (running and (long := self.combiner.settled_members)):
            return [], []
        header, weights = running.fit.fits[0].header[0], np.empty(rows.labels.size)
        scale = 0.0 if header["n_classes"] else float(header["scale"])
        known = outputs[long[0]], running.predictions, rows.labels, rows.weights
        before: list[Call] = [partial(mixing.weigh, *known, scale, self.evidence, weights)]
        after: list[Call] = []
        for own in (outputs[at] for at in long):
            kept = np.empty_like(own)
            before += [
                partial(np.copyto, kept, own),
                partial(mixing.mix, own, running.predictions, weights),
            ]
            after.append(partial(np.copyto, own, kept))
        return before, after

    def _sized(self, running: Fitted | None) -> tuple[list[Call], Combiner]:
        """The combiner with the running fit's sizes of the errors, and the calls for those."""
        if not (running and running.spreads.shape[1]):
            return [], self.combiner
        usual, sizes = (
            running.fit.fits[0].spreads[0].header["scale"],
            np.empty(len(running.spreads)),
        )
        dividing = partial(np.divide, running.spreads[:, 0], usual, sizes)
        return [dividing], self.combiner.with_sizes(sizes)

    def _with_final(
        self, outputs: Array, final: Fitted, weight: float, options: PredictionOptions
    ) -> Combination:
        n = len(final.predictions)
        found = Combination([], final.predictions, base.no_inputs(n))
        if weight < 1:
            found = self.combiner.combining(outputs, SETTLED)
            found.calls.append(
                partial(mixing.mix, found.predictions, final.predictions, np.full(n, weight))
            )
        if not options.n_bounds:
            return found
        return self.combiner.with_bounds(found, options, held_out_of(final.fit), final.spreads)

    def combining(
        self,
        given: Outputs,
        rows: BinnedBatch,
        features: list[Feature],
        options: PredictionOptions,
        on_trail: Array | None = None,
    ) -> Combination:
        """The calls that combine the outputs for rows without labels, perhaps along a trail."""
        outputs, n = given.of_members, rows.labels.size
        if options.member is not None:
            return Combination([], outputs[options.member], base.no_inputs(n))
        if options.is_settled and given.final:
            return self._with_final(outputs, given.final, given.final_weight, options)
        before, after = self._mixing(outputs, given.running, rows)
        sizing, combiner = self._sized(given.running)
        if on_trail is not None:
            found = combiner.along_trail(outputs, options, on_trail)
        else:
            found = combiner.combining(outputs, options)
        if places := self._boosted(features, outputs):
            which, boost = int(self._is_settled(options)), self.boost.apply
            after.append(partial(boost, which, places, rows.values, rows.labels, found.predictions))
        return found._replace(calls=[*before, *sizing, *found.calls, *after])

    def update(
        self,
        outputs: Array,
        refitted: Refitted,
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
        finals = self._finals(outputs, refitted, options) if options.is_settled else []
        answers = _as_outputs(finals, outputs) if is_weighing else None
        rivals = None if answers is None else self._as_given(answers, labelled, delay)
        delay = delay and delay._replace(earlier=delay.earlier[:, : self.combiner.n_inputs])
        before, after = self._mixing(outputs, refitted.running, rows)
        sizing, combiner = self._sized(refitted.running)
        run_all([*before, *sizing])
        found, inputs, gains = combiner.update(outputs, rows, votes, delay, rivals)
        self.combiner.state = combiner.state
        run_all(after)
        for which, vote in enumerate(found if places else []):
            self.boost.apply(which, places, rows.values, rows.labels, vote)
        predictions = found[self._is_settled(options) if len(votes) > 1 else 0]
        for own, answered in finals:
            predictions[own, : answered.shape[1]] = answered
        if is_weighing and (n_weighed := self.choice.weigh(gains)) and not self.choice.is_settled:
            first_live = labelled[n_weighed - 1] + 1
            predictions[first_live:] = found[0][first_live:]
        if delay and finals and answers is not None:
            inputs = base.with_answers(inputs, answers[delay.is_asked])
        return predictions, inputs

    def _finals(
        self, outputs: Array, refitted: Refitted, options: PredictionOptions
    ) -> list[tuple[Array, Array]]:
        """The rows that each final fit answers, and the settled vote for them."""
        weight = refitted.weight
        return [
            (rows, self._with_final(outputs.take(rows, axis=1), final, weight, options).run())
            for rows, final in refitted.by_final()
        ]

    def updating_one(
        self, given: Outputs, row: BinnedBatch, features: list[Feature], inputs: Array | None
    ) -> RowUpdate | None:
        """As `update`, for a chain; None if there is no such way.

        `inputs` are those of the row's prediction, if any, with room for the final fit's answer.
        """
        outputs, rival = given.of_members, None
        if self._boosted(features, outputs) or self._sized(given.running)[0]:
            return None
        if inputs is not None:
            inputs, answer = np.split(inputs, [self.combiner.n_inputs], axis=1)
            if not self._vote and self._is_settled(self.options()):
                rival = answer[:, 0].view(outputs.dtype)[:, : outputs.shape[2]]
        if not (found := self.combiner.updating_one(outputs, row, inputs, rival)):
            return None
        before, _ = self._mixing(outputs, given.running, row)
        weighing = [] if rival is None else [self.choice.weighing(found.gains)]
        return found._replace(calls=[*before, *found.calls, *weighing])

    def _as_given(self, answers: Array, labelled: Array, delay: Delay | None) -> Array:
        """The final fit's answer that each labelled row was given; zeros if it got none."""
        if delay is None:
            return answers[labelled]
        earlier = base.answers_in(delay.earlier, self.combiner.n_inputs, answers)
        given: Array = np.concatenate([earlier, answers[delay.is_asked]])[delay.places]
        return given


def _as_outputs(finals: Sequence[tuple[Array, Array]], like: Array) -> Array:
    """The answers, without any bounds, in the form of one member's outputs."""
    answers = np.zeros(like.shape[1:], like.dtype)
    for rows, predictions in finals:
        own = predictions[:, : like.shape[2]]
        answers[rows, : own.shape[1]] = own
    return answers
