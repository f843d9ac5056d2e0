"""Figures beside those that are required of them, measured section by section."""

import argparse
import logging
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srmtds_parallel.coordinator.startup.machine import keep_freed_memory
from srmtds_parallel.display.text import table


class Figure(NamedTuple):
    what: str
    value: float
    beside: str = ""
    least: float = -np.inf
    most: float = np.inf

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    def cells(self) -> list[str]:
        bounds = (("at least", self.least), ("at most", self.most))
        required = ", ".join(f"{word} {x:.4g}" for word, x in bounds if np.isfinite(x))
        verdict = required and ("met" if self.is_met else "SHORT")
        return [self.what, f"{self.value:.4g}", self.beside, required, verdict]


def sections_of(bench: type) -> list[str]:
    """Each public method is a section, and yields figures."""
    return [name for name in vars(bench) if not name.startswith("_")]


def run_sections(bench: type, arguments: list[str], about: str | None) -> bool:
    """`bench` takes a folder, a scale and a number of seeds. Returns whether all was met."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("sections", nargs="*", help=", ".join(sections_of(bench)))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    options, is_met = parser.parse_args(arguments), True
    keep_freed_memory()  # As the command line does.
    logging.getLogger("srmtds").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        measurer = bench(Path(folder), options.scale, options.seeds)
        for section in options.sections or sections_of(bench):
            figures = list(getattr(measurer, section)())
            print(table(None, [figure.cells() for figure in figures], left=5), flush=True)
            is_met &= all(figure.is_met for figure in figures)
    return is_met
