"""A copy of a model after some row, of which the costly parts come later."""

from collections.abc import Callable
from typing import Any

from ..refit.fit import Fit
from ..support import Array
from .state import ModelState


class SavedCopy:
    """Until it is `whole`, its `state` may lack the members, the voting and the final fit."""

    def __init__(
        self,
        state: ModelState,
        make_fit: Callable[[], Fit] | None = None,
        wait_for_members: Callable[[], None] | None = None,
    ) -> None:
        self.state, self._make_fit, self._wait_for_members = state, make_fit, wait_for_members

    @property
    def has_members(self) -> bool:
        return self._wait_for_members is None

    @property
    def has_fit(self) -> bool:
        return self._make_fit is None

    def complete(self, members: list[Any], combiner: Any, boosts: Array, evidence: Array) -> None:
        self.state = self.state._replace(
            members=members, combiner=combiner, boosts=boosts, evidence=evidence
        )
        self._wait_for_members = None

    def make_fit(self) -> None:
        if self._make_fit and self.state.refit:
            refit = self.state.refit.answered_by(self._make_fit())
            self.state, self._make_fit = self.state._replace(refit=refit), None

    def whole(self) -> ModelState:
        self.make_fit()
        if self._wait_for_members:
            self._wait_for_members()
        return self.state
