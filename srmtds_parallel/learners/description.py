"""What is known of a learner before its kernels are loaded. There is one for each of its tasks."""

import functools
import importlib
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from .base import Learner


class Description:
    name: str
    reference: str  # `module:name` of its `Learner`, perhaps relative to this class's package.
    default_members: int
    uses: tuple[str, ...] = ()  # Its hyperparameters, besides those that all learners use.
    is_random = True  # Otherwise neither the seed nor a member's number changes anything.
    restarts_on_drift = False
    is_from_paper = False  # Then the paper's two figures lead its report.
    is_baseline = False  # Whether the paper has it only to compare its own learner with.
    reads_events = False  # Whether times, identifiers and text are used without a flag.
    refits = False  # Whether batch boosters on a sample of the rows give its settled vote.
    advice: tuple[str, ...] = ()  # Paragraphs that end the text of a run's report.

    @functools.cached_property
    def learner(self) -> "type[Learner[Any]]":
        """Imported only now, so that --help does not wait for numpy and LLVM."""
        module, name = self.reference.split(":")
        loaded = importlib.import_module(module, type(self).__module__)
        found: type[Learner[Any]] = getattr(loaded, name)
        return found

    def settings_warnings(self, given: Hyperparameters, changed: Collection[str]) -> Iterable[str]:
        """`changed` names the settings that the user gave another value than the default."""
        return ()

    def data_warnings(self, given: Hyperparameters, kinds: Mapping[str, str]) -> Iterable[str]:
        """`kinds` has each attribute's kind by its name, once training is over."""
        return ()
