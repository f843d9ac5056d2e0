"""A learner from outside the package: each member keeps the classes' means of one attribute.

Its members are no trees, and answer with distances. Its combiner makes probabilities of those.
"""

from typing import NamedTuple

import numpy as np

from srmtds_parallel import registry
from srmtds_parallel.combiners.base import Combination, Combiner, Updated, no_inputs
from srmtds_parallel.learners.base import Learner
from srmtds_parallel.learners.description import Description

STATE = np.dtype([("choice", "f8"), ("n_gaps", "i8")])


class Means(NamedTuple):
    state: np.ndarray
    sums: np.ndarray
    counts: np.ndarray


class Labels(NamedTuple):
    n_seen: np.ndarray


class Softmin(Combiner):
    """It grows surer with the labels that it has seen."""

    learns = True

    def __init__(self):
        self.state = Labels(np.zeros(1, np.int64))

    def combining(self, outputs, options):
        vote = np.empty(outputs.shape[1:])

        def combine():
            vote[:] = softmin(outputs, self.state.n_seen)

        return Combination([combine], vote, no_inputs(len(vote)))

    def update(self, outputs, rows, votes, delay=None, rivals=None):
        labels = rows.labels
        n_seen = self.state.n_seen + np.cumsum(labels >= 0) - (labels >= 0)
        self.state.n_seen[0] += np.count_nonzero(labels >= 0)
        inputs = no_inputs(delay.is_asked.sum() if delay else 0)
        return Updated([softmin(outputs, n_seen)] * len(votes), inputs)


def softmin(outputs, n_seen):
    scores = 1 / (1 - outputs.astype(float).sum(axis=0) * np.sqrt(n_seen)[:, None])
    return scores / scores.sum(axis=1, keepdims=True)


class MeansLearner(Learner):
    def new(self, number):
        state, n_classes = np.zeros(1, STATE), self.layout.n_classes
        state["choice"] = np.random.default_rng([self.hyperparameters.seed, number]).random()
        return Means(state, np.zeros(n_classes), np.zeros(n_classes))

    def learn(self, member, rows, answers):
        columns = rows.values if len(rows.values) else [np.full(rows.labels.size, np.nan)]
        values = columns[int(member.state["choice"][0] * len(columns))]
        if not len(answers):
            answers = np.empty((values.size, self.n_outputs))
        for value, label, answer in zip(values, rows.labels, answers, strict=True):
            answer[:] = -np.nan_to_num(abs(value - member.sums / np.maximum(member.counts, 1)))
            if label >= 0 and np.isnan(value):
                member.state["n_gaps"] += 1
            elif label >= 0:
                member.sums[label] += value
                member.counts[label] += 1
        return member, ()

    def predicting(self, frozen, rows, outputs):
        return lambda: self.learn(frozen, rows._replace(labels=np.full(len(outputs), -1)), outputs)

    def relayout(self, member, change):
        more = (0, change.new.n_classes - change.old.n_classes)
        return Means(member.state, np.pad(member.sums, more), np.pad(member.counts, more))

    def release(self, member, limit):
        return member

    def validate(self, member):
        if not member.sums.size == member.counts.size == self.layout.n_classes:
            raise ValueError("the means do not fit the classes")

    def new_combiner(self):
        return Softmin()

    def describe(self, member):
        return super().describe(member) | {"gaps": int(member.state["n_gaps"][0])}


class NearestMean(Description):
    name, default_members = "nearest-mean", 6

    reference = f"{__name__}:MeansLearner"

    def data_warnings(self, given, kinds):
        if "nominal" in kinds.values():
            yield "nearest-mean takes categories for numbers"


registry.register(registry.CLASSIFICATION, NearestMean())
