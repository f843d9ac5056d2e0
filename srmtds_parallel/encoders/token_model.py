"""The token model: a multinomial logistic regression on tokens, learned one row at a time.

Each weight has a precision, as in a Kalman filter with a diagonal covariance. So a new token moves
far at its first label, and a common one moves little. A token that is not in the table weighs 0.
An attribute's *score* for a class is the sum of its tokens' weights, less that of the mean class.

For regression it is a linear model of the standardised target. Its weights are kept as those of the
first of two classes, "above the mean" and "below".
"""

import math
from typing import NamedTuple

import numpy as np

from .._compile import inline, kernel, step
from ..support import Array
from ..trees.core import ONE_ROW
from .evidence import Evidence, has_evidence, weigh
from .row_tokens import LISTED, TokenRows, list_tokens
from .token_table import NO_SLOT, WEIGHTS, TokenTable, age_of, fetch_bucket, find, insert, note_use

# An attribute's outputs for a row are these, and then its score for each class up to the last.
LIKELIEST, TOP_SCORE, FIRST_SCORE = 0, 1, 2
MAX_SCORED_CLASSES = 32

_PRIOR_PRECISION = 1.5  # Of a class's log odds.
_MOST_PRECISION = 300.0  # So every weight can still follow a change.
_LEAST_CURVATURE = 0.2  # Times the error. Without it a confident mistake would be overcorrected.
# A weight loses precision when it has pointed the wrong way, and regains what it is expected to
# lose. That evens out in a steady stream, and lets a firm weight give way soon after a change.
_DOUBT_RATE, _MOST_DOUBT = 0.4, 0.5
# With many classes, the chance weights of common tokens would drown those of rare and telling ones.
# So each use of a token also counts as so much evidence that its weights are 0.
_RIDGE_PER_USE = 0.05
_FADING_ROWS = 2.0**22  # A token that is not seen for so many loses half of its weight.
_LARGEST_WEIGHT = 30.0
# For regression, where a row has a precision of 1.
_PRIOR_ROWS, _MOST_ROWS = 2.0, 300.0


class Workspace(NamedTuple):
    listed: Array  # LISTED
    sums: Array  # float64 (scores, classes)
    has_tokens: Array  # bool (scores,)
    by_class: Array  # float64 (4, classes)
    n_classes: Array  # int64 (1,): those that have been learned
    owners: Array  # int64 (scores,): see `TokenTable`


def n_outputs(n_classes: int) -> int:
    return FIRST_SCORE + min(n_classes, MAX_SCORED_CLASSES)


def outputs_in_use(n_classes: int) -> range:
    """With two classes, one score says all."""
    return range(n_outputs(n_classes)) if n_classes > 2 else range(FIRST_SCORE, FIRST_SCORE + 1)


def new_workspace(n_tokens: int, scored: list[int], most_classes: int, n_classes: int) -> Workspace:
    """There is a score for each of the `scored` attributes, and one of no attribute."""
    n_scores, width = len(scored), max(most_classes, 1)
    sums, by_class = np.zeros((n_scores + 1, width)), np.zeros((4, width))
    listed, has_tokens = np.zeros(n_tokens, LISTED), np.zeros(n_scores + 1, np.bool_)
    return Workspace(
        listed, sums, has_tokens, by_class, np.full(1, n_classes), np.array([*scored, -1]) + 1
    )


@inline
def _kept(table: TokenTable, slot: int, now: int) -> float:
    return _FADING_ROWS / (_FADING_ROWS + age_of(table, slot, now))


@step
def _look_up(table: TokenTable, work: Workspace, n: int, now: int) -> None:
    """Find the slots of the listed tokens, and fill `sums`."""
    listed, sums = work.listed, work.sums
    n_classes = min(work.n_classes[0], (table.entries.shape[1] - WEIGHTS) // 2)
    for score in range(sums.shape[0]):
        work.has_tokens[score] = False
        for label in range(sums.shape[1]):
            sums[score, label] = 0
    for at in range(n):
        fetch_bucket(table, listed[at].key)
    for at in range(n):
        listed[at].slot = find(table, listed[at].key)
    for at in range(n):
        slot, score = listed[at].slot, listed[at].score
        work.has_tokens[score] = True
        if slot != NO_SLOT:
            amount = listed[at].amount * _kept(table, slot, now)
            for label in range(n_classes):
                sums[score, label] += amount * table.entries[slot, WEIGHTS + 2 * label]


@step
def _write_outputs(
    evidence: Evidence, sources: Array, work: Workspace, outputs: Array, row: int
) -> None:
    """Write a row's encodings: one score with two classes, and none without tokens."""
    n_classes = work.n_classes[0]
    for score in range(outputs.shape[0]):
        if not work.has_tokens[score]:
            continue
        sums, mean, best = work.sums[score], 0.0, 0
        is_given = has_evidence(evidence, sources[score].attribute)
        for label in range(n_classes):
            mean += sums[label] / n_classes
            best = label if sums[label] > sums[best] else best
        for label in range(min(n_classes, MAX_SCORED_CLASSES) if n_classes > 2 else 1):
            own = sums[label] - mean if is_given else 0.0
            outputs[score, FIRST_SCORE + label, row] = np.float32(own)
        if n_classes > 2 and is_given and sums[best] > mean:
            outputs[score, LIKELIEST, row] = best
            outputs[score, TOP_SCORE, row] = np.float32(sums[best] - mean)


@inline
def _probabilities(sums: Array, n_classes: int, out: Array) -> None:
    top, whole = -np.inf, 0.0
    for label in range(n_classes):
        out[label] = 0
        for score in range(sums.shape[0]):
            out[label] += sums[score, label]
        top = max(top, out[label])
    for label in range(n_classes):
        out[label] = math.exp(max(out[label] - top, -30.0))
        whole += out[label]
    for label in range(n_classes):
        out[label] /= whole


@step
def _learn(table: TokenTable, work: Workspace, n: int, truth: int, weight: float, now: int) -> None:
    """Take a gradient step. With two classes, the second has the first one's weights, negated."""
    listed, entries, n_classes = work.listed, table.entries, work.n_classes[0]
    n_fitted = 1 if n_classes == 2 else n_classes
    curvatures, variances, steps = work.by_class[0], work.by_class[1], work.by_class[2]
    errors, unscored = work.by_class[3], work.sums.shape[0] - 1
    n_moving = 2.0 if n_classes == 2 else 1.0  # Two classes' weights both move the same odds.
    prior = n_moving * _PRIOR_PRECISION
    ridge = _RIDGE_PER_USE * max(1 - MAX_SCORED_CLASSES / n_classes, 0.0)
    _probabilities(work.sums, n_classes, curvatures)
    for label in range(n_fitted):
        variances[label] = 0
    for at in range(n):
        if listed[at].slot == NO_SLOT:
            listed[at].slot = insert(table, listed[at].key, work.owners[listed[at].score], now)
        slot, squared = listed[at].slot, listed[at].amount ** 2
        kept = _kept(table, slot, now)
        note_use(table, slot, now)
        for label in range(n_fitted):
            place = WEIGHTS + 2 * label
            entries[slot, place] *= kept
            entries[slot, place + 1] *= kept
            variances[label] += squared / (prior + entries[slot, place + 1])
    for label in range(n_fitted):
        p = curvatures[label]
        error, curvature = weight * ((label == truth) - p), weight * p * (1 - p)
        damping = n_moving * max(curvature, _LEAST_CURVATURE * abs(error))
        steps[label] = error / (1 + damping * variances[label])
        errors[label], curvatures[label] = error, n_moving * curvature
    for at in range(n):
        slot, amount = listed[at].slot, listed[at].amount
        is_scored = listed[at].score != unscored
        doubt_rate, own_ridge = (_DOUBT_RATE * amount, ridge) if is_scored else (0.0, 0.0)
        for label in range(n_fitted):
            place, curvature = WEIGHTS + 2 * label, curvatures[label]
            variance = 1 / (prior + entries[slot, place + 1])
            own = entries[slot, place]
            doubt = doubt_rate * (max(-errors[label] * own, 0.0) - curvature / n_moving * abs(own))
            retained = 1 - min(max(doubt, -_MOST_DOUBT), _MOST_DOUBT)
            moved = own + variance * (amount * steps[label] - own_ridge * own)
            entries[slot, place] = min(max(moved, -_LARGEST_WEIGHT), _LARGEST_WEIGHT)
            # The row says less of one token while the others are unsure.
            of_others = max(variances[label] - amount * amount * variance, 0.0)
            gained = amount * amount * curvature / (1 + curvature * of_others)
            precision = retained * entries[slot, place + 1] + gained + own_ridge
            entries[slot, place + 1] = min(precision, _MOST_PRECISION)
        if n_classes == 2:
            entries[slot, WEIGHTS + 2] = -entries[slot, WEIGHTS]
            entries[slot, WEIGHTS + 3] = entries[slot, WEIGHTS + 1]


@step
def _learn_number(
    table: TokenTable, work: Workspace, n: int, target: float, weight: float, now: int
) -> None:
    listed, entries, error, variance = work.listed, table.entries, target, 0.0
    for score in range(work.sums.shape[0]):
        error -= work.sums[score, 0]
    for at in range(n):
        if listed[at].slot == NO_SLOT:
            listed[at].slot = insert(table, listed[at].key, work.owners[listed[at].score], now)
        slot, kept = listed[at].slot, _kept(table, listed[at].slot, now)
        note_use(table, slot, now)
        entries[slot, WEIGHTS] *= kept
        entries[slot, WEIGHTS + 1] *= kept
        variance += listed[at].amount ** 2 / (_PRIOR_ROWS + entries[slot, WEIGHTS + 1])
    change = weight * error / (1 + weight * variance)
    for at in range(n):
        entry, amount = entries[listed[at].slot], listed[at].amount
        own = 1 / (_PRIOR_ROWS + entry[WEIGHTS + 1])
        moved = entry[WEIGHTS] + own * amount * change
        entry[WEIGHTS] = min(max(moved, -_LARGEST_WEIGHT), _LARGEST_WEIGHT)
        entry[WEIGHTS + 2] = -entry[WEIGHTS]
        of_others = max(variance - amount * amount * own, 0.0)
        gained = amount * amount * weight / (1 + weight * of_others)
        entry[WEIGHTS + 1] = min(entry[WEIGHTS + 1] + gained, _MOST_ROWS)


@kernel
def has_room(table: TokenTable, can_grow: bool, n_classes: int) -> bool:
    """Whether the table will do for the next row."""
    is_crowded = can_grow and 2 * table.n_used[0] > table.keys.size
    return bool(not is_crowded and WEIGHTS + 2 * n_classes <= table.entries.shape[1])


@kernel
def score_and_learn(
    table: TokenTable,
    evidence: Evidence,
    can_grow: bool,
    sources: Array,
    asked: TokenRows,
    learned: TokenRows,
    are_the_same: bool,
    labels: Array,
    targets: Array,
    weights: Array,
    n_before: int,
    turns: Array,
    work: Workspace,
    outputs: Array,
    fresh: Array,
    done: Array,
) -> bool:
    """Score each row of `asked` once so many rows of `learned` are learned as its `turns` says.

    `targets` are standardised, and empty unless this is regression. `outputs` is (scores, outputs,
    rows). `fresh` is the same for the first of the `learned` rows, from just before each is
    learned. `done` counts the rows of each kind. Returns False if the next row needs a larger
    table to be learned.
    """
    unscored, n = outputs.shape[0], -1
    while done[0] < turns.size or done[1] < labels.size:
        row = done[1]
        now = n_before + row
        if done[0] < turns.size and turns[done[0]] <= row:
            n = list_tokens(sources, asked, done[0], now, unscored, work.listed)
            _look_up(table, work, n, now)
            _write_outputs(evidence, sources, work, outputs, done[0])
            done[0] += 1
            continue
        n_classes = max(work.n_classes[0], labels[row] + 1)
        if n < 0 or not are_the_same:
            n = list_tokens(sources, learned, row, now, unscored, work.listed)
            if are_the_same or row < fresh.shape[2]:
                _look_up(table, work, n, now)
            if row < fresh.shape[2]:
                _write_outputs(evidence, sources, work, fresh, row)
        if n and not has_room(table, can_grow, n_classes):
            return False
        work.n_classes[0] = n_classes
        if n:
            if not are_the_same:
                _look_up(table, work, n, now)
            truth = int(targets[row] < 0) if targets.size else int(labels[row])
            for score in range(unscored):
                if work.has_tokens[score]:
                    weigh(evidence, sources[score].attribute, work.sums[score], n_classes, truth)
            # A heavy row is still one row's evidence about its tokens.
            weight = min(weights[row] / ONE_ROW, 1.0)
            if targets.size:
                _learn_number(table, work, n, targets[row], weight, now)
            else:
                _learn(table, work, n, truth, weight, now)
        done[1] += 1
    return True
