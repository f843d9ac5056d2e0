"""Random decision trees (section 2.2 of the paper): attributes and thresholds are both drawn."""

from collections.abc import Iterator, Mapping

from ...support import key, listing
from ...support.values import parse_range
from ..description import Description
from ..hyperparameters import Hyperparameters


class Rdt(Description):
    name, default_members = "rdt", 10
    reference = ".learner:RdtLearner"
    uses = ("height", "n_min", "ranges")
    is_from_paper = is_baseline = True

    def data_warnings(self, given: Hyperparameters, kinds: Mapping[str, str]) -> Iterator[str]:
        numeric = [name for name, kind in kinds.items() if kind == "numeric"]
        named = {key(parse_range(text)[0]) for text in given.ranges}
        if unknown := sorted(named - {"*", *map(key, numeric)}):
            yield f"--ranges names no numeric attribute in {listing(unknown)}"
        if others := [name for name in numeric if not named & {"*", key(name)}]:
            yield (
                f"rdt takes the ranges of {listing(others)} from their first {given.n_min} values "
                "(see --ranges)"
            )
