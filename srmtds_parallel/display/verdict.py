"""The verdict that opens a report: what was found, in plain words, and what to do next."""

from collections.abc import Sequence
from typing import NamedTuple

# The grades. The style sheet has a class for each.
GOOD, MODERATE, POOR, UNKNOWN = "good", "moderate", "poor", "unknown"


class Step(NamedTuple):
    text: str
    command: str = ""


class Verdict(NamedTuple):
    grade: str
    headline: str
    findings: Sequence[str] = ()
    steps: Sequence[Step] = ()
