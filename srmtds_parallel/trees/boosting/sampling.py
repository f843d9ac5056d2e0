"""Samples of the stored rows: the draw that a tree is grown on, and the thinning of a full store.

Both favour the rows that the chain finds hard, and weigh each chosen row by one over its chance,
so that sums stay unbiased (minimal variance sampling: Ibragimov and Gusev, 2019).
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ..core.random import uniform
from ..simd.denormals import FLOOR
from ..simd.float32x4 import WIDTH, first, load, one_at, splat, store, total
from ..simd.hints import unlikely
from ..simd.softmax import exp_in_place
from .booster import TILE, Chain, Workspace
from .scores import update_prior

_LEAST_DRAW, _DRAW_SHARE = 256, 0.5  # Of the stored rows.
_EASY_IN_DRAW, _EASY_IN_STORE = 0.1, 0.3  # A floor for easy rows, as a part of the mean importance.
_OF_HESSIAN = np.float32(0.3)
_KEPT_BY_THINNING = 0.75
_TILE = np.uint64(TILE)


@inline
def _find_probabilities(chain: Chain, work: Workspace, start: int, stop: int) -> None:
    """Also put that of each row's own class into `importance`.

    Odds against that class need no maximum, so all of the rows' powers are one long loop.
    """
    rows, lanes, out = chain.store.rows, chain.log_prior.size, work.probabilities
    tree_scores, linear_scores = chain.store.tree_scores, chain.store.linear_scores
    for row in range(start, stop):
        label, at = rows[row].label, np.uint64(row)
        own = chain.log_prior[label] + linear_scores[at, label] + tree_scores[at, label]
        work.importance[at] = own
    for lane in range(0, lanes, WIDTH):
        prior = load(chain.log_prior, lane)
        for row in range(start, stop):
            place, own = row * lanes + lane, work.importance[np.uint64(row)]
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
        work.importance[at] = own


@inline
def _find_two_probabilities(chain: Chain, work: Workspace, start: int, stop: int) -> None:
    """`_find_probabilities` for two classes, which needs only one power for each row."""
    rows, odds = chain.store.rows[start:stop], work.importance[start:stop]
    prior, signs = load(chain.log_prior, 0), one_at(1) - one_at(0)
    for i in range(odds.size):
        at = (start + i) * WIDTH
        scores = prior + load(chain.store.linear_scores, at) + load(chain.store.tree_scores, at)
        odds[i] = first(total(signs * scores)) * np.float32(1 - 2 * np.int32(rows[i].label))
    exp_in_place(odds)
    for i in range(odds.size):
        own, label = np.float32(1) / (np.float32(1) + odds[i]), rows[i].label
        shares = splat(own) * (one_at(label) + splat(odds[i]) * one_at(1 - label))
        store(work.probabilities, (start + i) * WIDTH, shares)
        odds[i] = own


@step
def weigh_rows(chain: Chain, work: Workspace) -> tuple[float, float, float]:
    """Fill `probabilities`, `importance` and `is_validation`.

    Returns the training rows' weight, their mean importance, and the weight that counts as one
    independent row when a leaf is regularised.
    """
    rows = chain.store.rows
    weights, weighted, squared, n = 1e-30, 1e-30, 1e-30, chain.state[0].n_stored
    for start in range(0, n, TILE):
        stop = min(start + TILE, n)
        if chain.classes.size == 2:
            _find_two_probabilities(chain, work, start, stop)
        else:
            _find_probabilities(chain, work, start, stop)
        for row in range(start, stop):  # The gradient's size, and a part of the Hessian.
            own = work.importance[np.uint64(row)]
            error = abs(np.float32(1) - own)
            work.importance[np.uint64(row)] = math.sqrt(error * (error + _OF_HESSIAN * own))
        for row in range(start, stop):
            at = np.uint64(row)
            work.is_validation[at] = is_held = rows[at].lottery < work.held_shares[rows[at].label]
            if unlikely(is_held):
                work.importance[at] = 0
                continue
            weight = np.float64(rows[at].weight)
            weights += weight
            weighted += weight * work.importance[at]
            squared += weight * weight * work.importance[at]
    return weights, weighted / weights + 1e-9, squared / weighted


@inline
def hessian_share(n_classes: int) -> float:
    """With two classes, both scores take the step that one alone would need."""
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
def choose_rows(chain: Chain, plan: Any, work: Workspace, weights: float, mean: float) -> int:
    """Fill the draw's rows, put their chances in its weights, and return how many there are."""
    state, rows, draw = chain.state[0], chain.store.rows, work.draw
    n_wanted = min(plan.max_draw, max(_LEAST_DRAW, _DRAW_SHARE * state.n_stored))
    floor = _EASY_IN_DRAW * mean
    scale, position, n = n_wanted / (weights * (mean + floor)), uniform(state), 0
    for row in range(state.n_stored):  # Systematic sampling, without a branch.
        chance = min(1.0, scale * rows[row].weight * (work.importance[row] + floor))
        chance *= not work.is_validation[row]
        position += chance
        draw.rows[np.uint64(n)], draw.weights[np.uint64(n)] = row, chance
        n = min(int(position), draw.rows.size - 1)
    return n


@step
def draw_rows(chain: Chain, plan: Any, work: Workspace, weights: float, mean: float) -> int:
    """Fill the draw's rows, weights and sketches, and return how many there are."""
    state, rows, draw, n_classes = chain.state[0], chain.store.rows, work.draw, chain.classes.size
    n = choose_rows(chain, plan, work, weights, mean)
    _deal_signs(state, n_classes, draw.signs)
    weighted, squared = 1e-30, 1e-30
    for i in range(n):
        row = draw.rows[i]
        shares, weight = work.probabilities[row], rows[row].weight / draw.weights[i]
        sketch, hessian = load(draw.signs, WIDTH * rows[row].label), np.float32(1)
        for label in range(n_classes):
            sketch = sketch - splat(shares[label]) * load(draw.signs, WIDTH * label)
            share = shares[label] + np.float32(FLOOR)
            hessian -= share * share
        sketch += splat(max(float(hessian), 0.0) * hessian_share(n_classes)) * one_at(0)
        store(draw.sketches, WIDTH * i, sketch)
        draw.weights[i] = weight
        spread = np.float64(weight) * work.importance[row] * work.importance[row]
        weighted, squared = weighted + spread, squared + spread * weight
    # Heavy rows say less than as many light ones would: Kish's design effect.
    for i in range(n):
        draw.weights[i] *= weighted / squared
        store(draw.sketches, WIDTH * i, splat(draw.weights[i]) * load(draw.sketches, WIDTH * i))
    return n


@step
def thin(chain: Chain, plan: Any, work: Workspace) -> None:
    update_prior(chain, plan, work.held_shares)
    thin_by_importance(chain, plan, work, weigh_rows(chain, work)[1])


@step
def thin_by_importance(chain: Chain, plan: Any, work: Workspace, mean: float) -> None:
    """Cut the store to a part of `max_rows`. Held-out rows stay, up to a quarter of that."""
    n_kept = int(_KEPT_BY_THINNING * plan.max_rows)
    state, tiles, rows = chain.state[0], chain.store.tiles, chain.store.rows
    tree_scores, linear_scores = chain.store.tree_scores, chain.store.linear_scores
    chances, n, n_held = work.importance, state.n_stored, 0
    for row in range(n):
        if work.is_validation[row]:
            n_held += 1
        else:
            chances[row] = rows[row].weight * (chances[row] + _EASY_IN_STORE * mean)
    held_chance, scale = min(1.0, n_kept / 4 / max(n_held, 1)), 0.0
    for _ in range(4):  # What the certain rows cannot use goes to the others.
        n_left, whole = n_kept - held_chance * n_held, 1e-30
        for row in range(n):
            if scale * chances[row] >= 1:
                n_left -= 1
            elif chances[row] > 0:
                whole += chances[row]
        scale = max(scale, n_left / whole)
    position, at, lanes = uniform(state), 0, chain.log_prior.size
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
    state.n_stored = at
