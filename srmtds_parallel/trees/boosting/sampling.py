"""Choosing rows: the subsample that a tree is grown on, and the thinning of a full sample.

Both favour the rows that the booster finds hard, and weigh each chosen row by one over its chance,
so that sums stay unbiased (minimal variance sampling: Ibragimov and Gusev, 2019).
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ..core import uniform
from ..simd.denormals import FLOOR
from ..simd.float32x4 import WIDTH, first, load, one_at, splat, store, total
from ..simd.hints import unlikely
from ..simd.softmax import exp_in_place
from .booster import TILE, Booster, Workspace
from .scores import update_prior

_LEAST_SUBSAMPLE, _SUBSAMPLE_SHARE = 256, 0.5  # Of the sampled rows.
# A floor for easy rows, as a part of the mean difficulty.
_EASY_IN_SUBSAMPLE, _EASY_IN_SAMPLE = 0.1, 0.3
_OF_HESSIAN = np.float32(0.3)
_KEPT_BY_THINNING = 0.75
_TILE = np.uint64(TILE)


@inline
def _find_probabilities(booster: Booster, work: Workspace, start: int, stop: int) -> None:
    """Fill `probabilities`, and put that of each row's own class into `sampling_weights`.

    Odds against that class need no maximum, so all of the rows' powers are one long loop.
    """
    rows, lanes, out = booster.sample.rows, booster.log_prior.size, work.probabilities
    tree_scores, linear_scores = booster.sample.tree_scores, booster.sample.linear_scores
    for row in range(start, stop):
        label, at = rows[row].label, np.uint64(row)
        own = booster.log_prior[label] + linear_scores[at, label] + tree_scores[at, label]
        work.sampling_weights[at] = own
    for lane in range(0, lanes, WIDTH):
        prior = load(booster.log_prior, lane)
        for row in range(start, stop):
            place, own = row * lanes + lane, work.sampling_weights[np.uint64(row)]
            score = prior + load(linear_scores, place) + load(tree_scores, place)
            store(out, place, score - splat(own))
    exp_in_place(work.flat_probabilities[start * lanes : stop * lanes])
    for row in range(start, stop):
        odds, at = load(out, row * lanes), np.uint64(row)
        for lane in range(WIDTH, lanes, WIDTH):
            odds += load(out, row * lanes + lane)
        own = np.float32(1) / first(total(odds))
        for lane in range(0, lanes, WIDTH):
            store(out, row * lanes + lane, load(out, row * lanes + lane) * splat(own))
        work.sampling_weights[at] = own


@inline
def _find_two_probabilities(booster: Booster, work: Workspace, start: int, stop: int) -> None:
    """`_find_probabilities` for two classes, which needs only one power for each row."""
    rows, odds = booster.sample.rows[start:stop], work.sampling_weights[start:stop]
    prior, signs = load(booster.log_prior, 0), one_at(1) - one_at(0)
    for i in range(odds.size):
        at = (start + i) * WIDTH
        scores = prior + load(booster.sample.linear_scores, at)
        scores += load(booster.sample.tree_scores, at)
        odds[i] = first(total(signs * scores)) * np.float32(1 - 2 * np.int32(rows[i].label))
    exp_in_place(odds)
    for i in range(odds.size):
        own, label = np.float32(1) / (np.float32(1) + odds[i]), rows[i].label
        shares = splat(own) * (one_at(label) + splat(odds[i]) * one_at(1 - label))
        store(work.probabilities, (start + i) * WIDTH, shares)
        odds[i] = own


@step
def weigh_rows(booster: Booster, work: Workspace) -> tuple[float, float, float]:
    """Fill `probabilities`, `sampling_weights` and `is_validation`.

    Returns the training rows' weight, their mean difficulty, and the weight that counts as one
    independent row when a leaf is regularised.
    """
    rows = booster.sample.rows
    weights, weighted, squared, n = 1e-30, 1e-30, 1e-30, booster.state[0].n_sampled
    for start in range(0, n, TILE):
        stop = min(start + TILE, n)
        if booster.classes.size == 2:
            _find_two_probabilities(booster, work, start, stop)
        else:
            _find_probabilities(booster, work, start, stop)
        for row in range(start, stop):  # The gradient's size, and a part of the Hessian.
            own = work.sampling_weights[np.uint64(row)]
            error = abs(np.float32(1) - own)
            work.sampling_weights[np.uint64(row)] = math.sqrt(error * (error + _OF_HESSIAN * own))
        for row in range(start, stop):
            at = np.uint64(row)
            is_held = rows[at].sampling_key < work.validation_shares[rows[at].label]
            work.is_validation[at] = is_held
            if unlikely(is_held):
                work.sampling_weights[at] = 0
                continue
            weight = np.float64(rows[at].weight)
            weights += weight
            weighted += weight * work.sampling_weights[at]
            squared += weight * weight * work.sampling_weights[at]
    return weights, weighted / weights + 1e-9, squared / weighted


@inline
def hessian_share(n_classes: int) -> float:
    """The part of a Newton step to take. With two classes, two scores share one step."""
    return 0.5 if n_classes == 2 else 1.0


@step
def _deal_signs(state: Any, n_classes: int, signs: Any) -> None:
    """Deal the classes at random to the sketch's three sums. Up to three have one each."""
    for label in range(signs.shape[0]):
        size = 1.0 if n_classes <= 3 else math.sqrt(0.5)
        sign = 0.0 if label >= n_classes else size if label // 3 % 2 == 0 else -size
        store(signs, WIDTH * label, splat(sign) * one_at(1 + label % 3))
    for label in range(1, n_classes):
        other = int(uniform(state) * (label + 1))
        own = load(signs, WIDTH * label)
        store(signs, WIDTH * label, load(signs, WIDTH * other))
        store(signs, WIDTH * other, own)


@step
def choose_rows(booster: Booster, config: Any, work: Workspace, weights: float, mean: float) -> int:
    """Fill the subsample's rows, with their chances as weights, and return their number."""
    state, rows, subsample = booster.state[0], booster.sample.rows, work.subsample
    n_wanted = min(config.max_subsample, max(_LEAST_SUBSAMPLE, _SUBSAMPLE_SHARE * state.n_sampled))
    floor = _EASY_IN_SUBSAMPLE * mean
    scale, position, n = n_wanted / (weights * (mean + floor)), uniform(state), 0
    for row in range(state.n_sampled):  # Systematic sampling, without a branch.
        chance = min(1.0, scale * rows[row].weight * (work.sampling_weights[row] + floor))
        chance *= not work.is_validation[row]
        position += chance
        subsample.rows[np.uint64(n)], subsample.weights[np.uint64(n)] = row, chance
        n = min(int(position), subsample.rows.size - 1)
    return n


@step
def draw_subsample(
    booster: Booster, config: Any, work: Workspace, weights: float, mean: float
) -> int:
    """Fill the subsample's rows, weights and sketches, and return how many there are."""
    state = booster.state[0]
    rows = booster.sample.rows
    subsample = work.subsample
    n_classes = booster.classes.size
    n = choose_rows(booster, config, work, weights, mean)
    _deal_signs(state, n_classes, subsample.signs)
    weighted, squared = 1e-30, 1e-30
    for i in range(n):
        row = subsample.rows[i]
        shares, weight = work.probabilities[row], rows[row].weight / subsample.weights[i]
        sketch, hessian = load(subsample.signs, WIDTH * rows[row].label), np.float32(1)
        for label in range(n_classes):
            sketch = sketch - splat(shares[label]) * load(subsample.signs, WIDTH * label)
            share = shares[label] + np.float32(FLOOR)
            hessian -= share * share
        sketch += splat(max(float(hessian), 0.0) * hessian_share(n_classes)) * one_at(0)
        store(subsample.sketches, WIDTH * i, sketch)
        subsample.weights[i] = weight
        spread = np.float64(weight) * work.sampling_weights[row] * work.sampling_weights[row]
        weighted, squared = weighted + spread, squared + spread * weight
    # Heavy rows say less than as many light ones would: Kish's design effect.
    for i in range(n):
        subsample.weights[i] *= weighted / squared
        weighted_sketch = splat(subsample.weights[i]) * load(subsample.sketches, WIDTH * i)
        store(subsample.sketches, WIDTH * i, weighted_sketch)
    return n


@step
def thin(booster: Booster, config: Any, work: Workspace) -> None:
    update_prior(booster, config, work.validation_shares)
    thin_weighed(booster, config, work, weigh_rows(booster, work)[1])


@step
def thin_weighed(booster: Booster, config: Any, work: Workspace, mean: float) -> None:
    """Cut the sample to a part of `max_rows`. Validation rows stay, up to a quarter of that."""
    n_kept = int(_KEPT_BY_THINNING * config.max_rows)
    state, tiles, rows = booster.state[0], booster.sample.tiles, booster.sample.rows
    tree_scores, linear_scores = booster.sample.tree_scores, booster.sample.linear_scores
    chances, n, n_validation = work.sampling_weights, state.n_sampled, 0
    for row in range(n):
        if work.is_validation[row]:
            n_validation += 1
        else:
            chances[row] = rows[row].weight * (chances[row] + _EASY_IN_SAMPLE * mean)
    held_chance, scale = min(1.0, n_kept / 4 / max(n_validation, 1)), 0.0
    for _ in range(4):  # What the certain rows cannot use goes to the others.
        n_left, whole = n_kept - held_chance * n_validation, 1e-30
        for row in range(n):
            if scale * chances[row] >= 1:
                n_left -= 1
            elif chances[row] > 0:
                whole += chances[row]
        scale = max(scale, n_left / whole)
    position, at, lanes = uniform(state), 0, booster.log_prior.size
    for row in range(n):
        chance = held_chance if work.is_validation[row] else min(1.0, scale * chances[row])
        position += chance
        if position >= at + 1 and at < n_kept:
            rows[at] = rows[row]
            rows[at].weight /= chance
            to, source = np.uint64(at), np.uint64(row)
            for a in range(tiles.shape[1]):
                tiles[to // _TILE, a, to % _TILE] = tiles[source // _TILE, a, source % _TILE]
            for lane in range(0, lanes, WIDTH):
                store(tree_scores, at * lanes + lane, load(tree_scores, row * lanes + lane))
                store(linear_scores, at * lanes + lane, load(linear_scores, row * lanes + lane))
            at += 1
    state.n_sampled = at
