"""The Hoeffding trees that the paper compares itself with: VFDT and VFDTc."""

from collections.abc import Collection, Iterator, Mapping

from ...support import listing
from ..description import Description
from ..hyperparameters import Hyperparameters


class _Hoeffding(Description):
    default_members, is_random = 1, False
    is_from_paper = is_baseline = True

    def settings_warnings(self, given: Hyperparameters, changed: Collection[str]) -> Iterator[str]:
        if given.trees > 1:
            yield f"a Hoeffding tree draws nothing at random, so all {given.trees} are the same"


class Vfdtc(_Hoeffding):
    name, uses = "vfdtc", ("leaf", "n_min", "delta", "tau")
    reference = ".learner:VfdtcLearner"


class Vfdt(_Hoeffding):
    name, uses = "vfdt", ("n_min", "delta", "tau")
    reference = ".learner:VfdtLearner"

    def data_warnings(self, given: Hyperparameters, kinds: Mapping[str, str]) -> Iterator[str]:
        if numeric := [name for name, kind in kinds.items() if kind == "numeric"]:
            yield f"vfdt cannot split on numbers, unlike vfdtc, and leaves out {listing(numeric)}"
        if others := [name for name, kind in kinds.items() if kind not in ("numeric", "nominal")]:
            yield f"vfdt cannot split on scores, and gains little from {listing(others)}"
