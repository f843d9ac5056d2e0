"""The sums over all labels that a service has scored. The page plots their differences."""

from fractions import Fraction
from typing import NamedTuple

from ...evaluation.metrics import Sums
from ...support import require


class RunningSums(NamedTuple):
    """They are exact. In floats, one huge error would round all later ones away."""

    totals: tuple[Fraction, ...] = (Fraction(),) * len(Sums._fields)

    @property
    def rows(self) -> int:
        return int(self.totals[0])

    def plus(self, sums: Sums) -> "RunningSums":
        return RunningSums(tuple(a + Fraction(b) for a, b in zip(self.totals, sums, strict=True)))

    def since(self, earlier: "RunningSums") -> Sums:
        return Sums(*(float(a - b) for a, b in zip(self.totals, earlier.totals, strict=True)))

    def encoded(self) -> list[str]:
        return [f"{each.numerator}/{each.denominator}" for each in self.totals]

    @staticmethod
    def decoded(texts: list[str]) -> "RunningSums":
        pairs = [tuple(map(int, text.split("/"))) for text in texts]
        require(len(pairs) == len(Sums._fields) and all(x[1] > 0 for x in pairs), "the sums")
        return RunningSums(tuple(Fraction(*pair) for pair in pairs))
