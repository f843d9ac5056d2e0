"""The verdict that opens a report: what was found, in plain words, and what to do next."""

from collections.abc import Sequence
from typing import NamedTuple

GOOD, FAIR, POOR, UNKNOWN = "good", "fair", "poor", "unknown"  # Also classes of the style sheet.


class Step(NamedTuple):
    text: str
    command: str = ""


class Verdict(NamedTuple):
    grade: str
    headline: str
    findings: Sequence[str] = ()
    steps: Sequence[Step] = ()
