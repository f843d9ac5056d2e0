"""The next running fit, which is made while rows are learned: on a spare CPU, or between them."""

import collections
import itertools
from collections.abc import Callable

from ..support import Background, has_helpers
from .fit import Fit
from .fitting import Steps

_USUAL_STEPS = 100


class Upcoming:
    def __init__(self, begin: Callable[[], Steps[Fit]]) -> None:
        self._begin, self._n_steps = begin, 0
        self._made: Fit | None = None
        self._steps: Steps[None] | None = None
        self._background: Background | None = None

    def _making(self) -> Steps[None]:
        self._made = yield from self._begin()

    def _taken_steps(self) -> Steps[None]:
        """The steps that are left. An interrupted generator is of no use, so none is kept."""
        steps, self._steps = self._steps, None
        if steps is None:
            steps, self._n_steps = self._making(), 0
        return steps

    def advance(self, share: float) -> None:
        """Do about this share of the work, unless it can be done in the background."""
        if self._background:
            self._background.count_seconds()
        elif self._made:
            return
        elif has_helpers():
            self._background = Background(self._taken_steps())
        else:
            steps = self._taken_steps()
            for _ in itertools.islice(steps, max(int(_USUAL_STEPS * share) - self._n_steps, 0)):
                self._n_steps += 1
            self._steps = steps

    def fit(self) -> Fit:
        background, self._background = self._background, None
        if background:
            background.wait()
        if not self._made:
            collections.deque(self._taken_steps(), 0)
        assert self._made
        return self._made
