"""Drawing the rows that a tree's splits are chosen on: minimal variance sampling."""

from typing import Any

import numpy as np

from ..._compile import inline, step
from ..core import uniform
from ..simd.float32x4 import (
    WIDTH,
    first,
    load,
    load_like,
    one_at,
    splat,
    splat_like,
    store,
    total,
    two_zeros,
)
from .booster import SOFTMAX, Workspace
from .losses import sum_of

_EVENNESS = 0.15  # Of the mean squared gradient, which is added to each row's.
_SIGN = 3**-0.5


@inline
def _draw_signs(n_classes: int, state: Any, work: Workspace) -> None:
    """Three classes fit a sketch as they are. More are mixed at random."""
    for part in range(WIDTH - 1):
        for label in range(work.signs.shape[1]):
            sign = _SIGN if uniform(state) < 0.5 else -_SIGN
            work.signs[part, label] = sign if n_classes >= WIDTH else 1.0 if label == part else 0.0


@step
def _sketch_classes(n_classes: int, work: Workspace, n_drawn: int) -> None:
    lanes = work.signs.shape[1]
    for k in range(n_drawn):
        at = 2 * lanes * np.int64(work.drawn[k])
        hessian, x, y, z = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for lane in range(0, lanes, WIDTH):
            gradient = load(work.derivatives, at + lanes + lane)
            hessian += load(work.derivatives, at + lane)
            x += gradient * load(work.signs, lane)
            y += gradient * load(work.signs, lanes + lane)
            z += gradient * load(work.signs, 2 * lanes + lane)
        sketch = total(hessian) * one_at(0) * splat(1 / n_classes) + total(x) * one_at(1)
        sketch += total(y) * one_at(2) + total(z) * one_at(3)
        store(work.sketches, WIDTH * k, sketch / splat(work.sizes[work.drawn[k]]))


@step
def draw_rows(config: Any, state: Any, work: Workspace) -> int:
    """Fill `drawn` and `sketches`, and return their number. `sizes` become the rows' chances."""
    n, sizes, n_drawn = config.n_training, work.sizes, 0
    squares = sum_of(sizes, n) + 1e-20
    floor = np.float32(_EVENNESS * squares / n)
    for i in range(n):
        sizes[i] = np.sqrt(sizes[i] + floor)
    factor = np.float32(config.drawn_share * n / sum_of(sizes, n))
    least = np.float32(1 if config.drawn_share >= 1 else 0)
    for i in range(n):
        sizes[i] = min(sizes[i] * factor + least, np.float32(1))
    chances = work.chances[int(uniform(state) * (work.chances.size - n)) :]
    drawn, sketches, derivatives = work.drawn, work.sketches, work.derivatives
    for i in range(n):
        drawn[np.uint64(n_drawn)] = i
        n_drawn += chances[i] < sizes[i]
    if config.loss == SOFTMAX:
        _draw_signs(config.n_classes, state, work)
        _sketch_classes(config.n_classes, work, n_drawn)
    else:
        for k in range(n_drawn):
            own = load_like(two_zeros(), derivatives, 2 * np.int64(drawn[k]))
            store(sketches, 2 * k, own / splat_like(own, sizes[drawn[k]]))
    hessians, width = splat(0.0), work.sketches.shape[1]
    for at in range(0, width * n_drawn - WIDTH + 1, WIDTH):
        hessians += load(work.sketches, at)
    of_rows = one_at(0) + one_at(2 if width == 2 else -1)
    state.gain_by_chance = squares / (first(total(hessians * of_rows)) + 1e-12)
    return n_drawn
