"""The next running fit, which is made while rows are learned: on a spare CPU, or between them."""

import itertools
from collections.abc import Callable

from ..support import in_background
from .fit import Fit
from .fitting import Steps

_USUAL_STEPS = 100


class Upcoming:
    def __init__(self, source: Fit | Callable[[], Steps[Fit]]) -> None:
        """The `source` is the fit itself, or what begins to make it."""
        self._source, self._n_steps = source, 0
        self._steps: Steps[None] | None = None
        self._wait: Callable[[], None] | None = None

    def _making(self, begin: Callable[[], Steps[Fit]]) -> Steps[None]:
        self._source = yield from begin()

    def advance(self, share: float | None) -> None:
        """Do about this share of the work, unless it is being done in the background; or all."""
        if self._wait or isinstance(source := self._source, Fit):
            return
        steps, self._steps = self._steps, None  # An interrupted generator is of no use.
        if steps is None:
            steps, self._n_steps = self._making(source), 0
        if share is not None and (wait := in_background(steps)):
            self._wait = wait
            return
        n_due = None if share is None else max(int(_USUAL_STEPS * share) - self._n_steps, 0)
        for _ in itertools.islice(steps, n_due):
            self._n_steps += 1
        self._steps = steps

    def fit(self) -> Fit:
        wait, self._wait = self._wait, None
        if wait:
            wait()
        self.advance(None)
        assert isinstance(self._source, Fit)
        return self._source
