import numpy as np
import pytest

from srmtds_parallel.combiners.base import LIVE, SETTLED, Delay, no_inputs
from srmtds_parallel.combiners.stacker import Stacker
from srmtds_parallel.trees.core.layout import BinnedBatch

GROUPS = [[0, 2], [1], [3]]


def answers_and_labels(n, n_classes):
    """Member 1 knows the label in the first half, and member 3 in the second."""
    random = np.random.default_rng(0)
    labels = random.integers(n_classes, size=n).astype(np.int32)
    scores = random.normal(size=(4, n, n_classes))
    scores[np.where(np.arange(n) < n // 2, 1, 3), np.arange(n), labels] += 3
    return (np.exp(scores) / np.exp(scores).sum(axis=2, keepdims=True)).astype("f4"), labels


class ObviousPool:
    def __init__(self, weights, memory, least):
        self.weights, self.kept, self.gradients = np.array(weights), 1 - 16 / memory, []
        self.curvature, self.least = np.zeros((3, 3)), least

    def answer(self, inputs):
        powers = np.exp(self.weights @ inputs)
        return powers / powers.sum()

    def learn(self, inputs, label):
        self.gradients.append(inputs[:, label] - inputs @ self.answer(inputs))
        self.curvature += np.outer(self.gradients[-1], self.gradients[-1])
        if len(self.gradients) == 16:
            matrix, moved = self.curvature + 120 * np.eye(3), self.weights.copy()
            for i in [0, 1, 2] * 4:
                left = sum(self.gradients)[i] - matrix[i] @ (moved - self.weights)
                moved[i] = np.clip(moved[i] + left / matrix[i, i], self.least, 4)
            self.weights, self.gradients, self.curvature = moved, [], self.kept * self.curvature


def obvious_votes(answers, labels, delay, weights=(4 / 6, 1 / 6, 1 / 6)):
    inputs = np.stack([np.log(answers[group] + 1e-3).mean(axis=0) for group in GROUPS], axis=1)
    blends = [ObviousPool(weights, 600, 0), ObviousPool(weights, 20_000, -0.5)]
    for row in range(labels.size):
        yield np.mean([blend.answer(inputs[row]) for blend in blends], axis=0)
        for blend in blends if row >= delay else ():
            blend.learn(inputs[row - delay], labels[row - delay])


@pytest.mark.parametrize("n_classes", [2, 4, 9])
def test_it_agrees_with_the_obvious_stacker_and_follows_the_better_member(n_classes):
    (answers, labels), stacker = answers_and_labels(3000, n_classes), Stacker(4, GROUPS, 0)
    rows = BinnedBatch(None, labels, np.full(3000, 16, np.uint16))
    stacker.state.weights[:] = even = [1 / 3] * 3
    [votes] = stacker.update(answers, rows, [LIVE], None).predictions
    np.testing.assert_allclose(votes, list(obvious_votes(answers, labels, 0, even)), atol=1e-3)
    worst, middling, best = stacker.state.weights[0]
    assert best > middling > 5 * worst


def test_a_late_label_is_scored_on_the_answers_that_were_given():
    """When the label comes, the members have other answers for its row. Those must not count."""
    (answers, labels), stacker = answers_and_labels(600, 3), Stacker(4, GROUPS, 0)
    pending, votes = [], []
    for row in range(600):
        turn = np.stack([answers[:, row], np.full((4, 3), 1 / 3, "f4")], axis=1)
        due = np.array([-1, labels[row - 50] if row >= 50 else -1], np.int32)
        earlier = pending.pop(0) if row >= 50 else no_inputs(0)
        delay = Delay(earlier, np.array([True, False]), np.arange(len(earlier)))
        rows = BinnedBatch(None, due, np.full(2, 16, np.uint16))
        [vote], inputs, _ = stacker.update(turn, rows, [LIVE], delay)
        votes.append(vote[0])
        pending.append(inputs)
    np.testing.assert_allclose(votes, list(obvious_votes(answers, labels, 50)), atol=1e-3)


def test_the_settled_vote_is_the_geometric_mean_of_the_first_group():
    answers, _ = answers_and_labels(100, 5)
    roots = np.sqrt(answers[0] * answers[2])
    expected = roots / roots.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        Stacker(4, GROUPS, 0).combining(answers, SETTLED).run(), expected, atol=1e-5
    )
