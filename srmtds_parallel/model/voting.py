"""From the members' answers to the vote: the combiner, and then the boost of likeliest classes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._compile.recording import Run
from .._types import Array
from ..combiners.base import Combiner
from ..combiners.given import Delay, GivenAnswers
from ..combiners.regression.stacker import NumberStacker
from ..encoders.class_boost import LIVE, SETTLED, ClassBoost
from ..encoders.features import Feature
from ..settings import Settings
from ..streams.rows.block import NO_LABEL
from ..trees.core.layout import Rows


class Wanted(NamedTuple):
    vote: str  # "live" or "settled".
    level: float | None = None  # Of the intervals, in regression.

    @staticmethod
    def of(settings: Settings, is_live: bool) -> "Wanted":
        """`is_live` says that fresh labels keep coming. That picks the vote, if no setting does."""
        return Wanted(settings.vote_in_force(is_live), settings.interval)


class Use(NamedTuple):
    """How a vote is about to be used."""

    is_chosen: bool  # The user named it.
    follows_on: bool  # The rows may come after those learned, and are not from among them.
    is_frozen: bool  # Many rows are answered, and none is learned meanwhile.


class Voting:
    """It meets the rows in order."""

    def __init__(self, combiner: Combiner, boost: ClassBoost) -> None:
        self.combiner, self.boost = combiner, boost
        self.given: GivenAnswers | None = None  # Set by a caller whose labels come late.

    def vote(
        self,
        answers: Array,
        rows: Rows,
        features: list[Feature],
        asked: Array,
        learns: bool,
        wanted: Wanted | None,
    ) -> Array | None:
        """The `wanted` vote. `asked` is negative for unasked rows."""
        combiner, votes = self.combiner, {}
        kinds = [LIVE, SETTLED] if combiner.has_settled_vote else [LIVE]
        in_force = [kinds[-1] if wanted.vote == "settled" else LIVE] if wanted else []
        updated = self._update(answers, rows if learns else None, asked)
        places = self.boost.places(features, answers.shape[2]) if combiner.learns else []
        for which in kinds if places and learns else in_force:
            if which == SETTLED:
                votes[which] = combiner.settled(answers)
            else:
                votes[which] = combiner.combine(answers) if updated is None else updated
            if places:
                labels = rows.labels if learns else np.full_like(rows.labels, NO_LABEL)
                self.boost.apply(which, places, rows.values, labels, votes[which])
        return votes[in_force[0]] if in_force else None

    def record(
        self, answers: Array, rows: Rows, features: list[Feature], wanted: Wanted, run: Run
    ) -> tuple[Array, Array]:
        """For rows that are not learned. See `Combiner.record`."""
        is_settled = wanted.vote == "settled" and self.combiner.has_settled_vote
        vote, inputs = self.combiner.record(answers, is_settled, run)
        if self.combiner.learns and (places := self.boost.places(features, answers.shape[2])):
            which = SETTLED if is_settled else LIVE
            run(self.boost.apply, which, places, rows.values, rows.labels, vote)
        return vote, inputs

    def warnings(self, wanted: Wanted, use: Use) -> Iterator[str]:
        """Of the `wanted` vote as it stands."""
        yield from ()

    def _update(self, answers: Array, learned: Rows | None, asked: Array) -> Array | None:
        """Returns the live vote, if there was anything for the combiner to take in."""
        if not self.combiner.learns or (learned is None and self.given is None):
            return None
        labels, weights = np.full_like(asked, NO_LABEL), np.zeros(asked.size, np.uint16)
        if learned is not None:
            labels, weights = learned.labels, learned.weights
        if self.given is None:
            return self.combiner.update(answers, labels, weights)
        return self.combiner.update_late(answers, labels, weights, Delay(self.given, asked >= 0))


class NumberVoting(Voting):
    """For regression. A vote is the prediction, and with a `level` also its interval's bounds."""

    combiner: NumberStacker

    def vote(
        self,
        answers: Array,
        rows: Rows,
        features: list[Feature],
        asked: Array,
        learns: bool,
        wanted: Wanted | None,
    ) -> Array | None:
        targets = np.where(rows.labels >= 0, rows.targets if learns else np.nan, np.nan)
        delay = None if self.given is None else Delay(self.given, asked >= 0)
        level, is_settled = (wanted.level, wanted.vote == "settled") if wanted else (None, False)
        vote = self.combiner.answer(answers, targets, rows.weights, delay, is_settled, level)
        return vote if wanted else None

    def record(
        self, answers: Array, rows: Rows, features: list[Feature], wanted: Wanted, run: Run
    ) -> tuple[Array, Array]:
        return self.combiner.record(answers, wanted.vote == "settled", run, wanted.level)

    def warnings(self, wanted: Wanted, use: Use) -> Iterator[str]:
        stacker, errors = self.combiner, self.combiner.errors(wanted.vote == "settled")
        if wanted.level is not None and not errors.supports(wanted.level):
            yield (
                f"the model has learned too few rows for an interval of {wanted.level:g}, so the "
                "bounds are its largest errors so far, and will hold fewer targets than that"
            )
        if (
            use.follows_on
            and wanted.vote == "settled"
            and not use.is_chosen
            and stacker.is_settled_stale
        ):
            yield (
                "the settled vote, which answers unless you choose, did badly on the last rows "
                "that this model learned. If those were only sorted, shuffle them. If the target "
                'has changed over time, use --vote live (in Python, vote="live")'
            )
        if use.is_frozen and wanted.vote == "live" and stacker.needs_fresh_targets:
            yield (
                "this model's live vote leans on the latest targets, and gets no new ones here, so "
                "it is good only for the next few rows. To predict N rows ahead, train with "
                "--prequential --label-delay N"
            )


def new_voting(combiner: Combiner, boost: ClassBoost) -> Voting:
    kind = NumberVoting if isinstance(combiner, NumberStacker) else Voting
    return kind(combiner, boost)
