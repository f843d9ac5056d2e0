"""The paper's tables and figures, run again from the files in configs/paper.

A file lists `arms` (learners), `cases` (data sets) and at most one variable `x` with its `values`.
A case's `paper` table has the published figures: for each measure and arm, one for each value.
"""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from ..coordinator.job_control import JobControl, Progress
from ..display import Report
from ..errors import InputError
from .cases import Case, Design, find_file
from .compare import settings_for

_QUICK_ROWS, _QUICK_TESTS = 100_000, 5000


def experiments() -> dict[str, Report]:
    here = Path(__file__).parent
    folder = here / "paper" if (here / "paper").is_dir() else here.parents[1] / "configs" / "paper"
    paths = sorted(folder.glob("*.toml"), key=lambda path: (path.stem.startswith("f"), path.stem))
    return {path.stem: tomllib.loads(path.read_text("utf-8")) for path in paths}


def _recipe(case: Report, **variables: Any) -> Design:
    design = Design(**{name: case[name] for name in Design._fields if name in case})
    return design._replace(train=design.train.format(**variables))


class _Bench:
    """Measures each thing once, however many tables show it."""

    def __init__(self, folder: Path, seeds: int, quick: bool) -> None:
        self._folder, self._seeds, self._quick = folder, seeds, quick
        self._known: dict[Any, list[dict[str, float]]] = {}
        self._loaded: tuple[Design, Case] | None = None
        self.n_rows = 0

    def figures(
        self, design: Design, arm: str, height: int | None, sizes: list[int], n_seeds: int
    ) -> list[Report]:
        """Medians over the seeds. A learner that draws nothing runs once."""
        description = settings_for(arm, {}).description
        given = {"height": height} if "height" in description.uses else {}
        key = (design, settings_for(arm, given), n_seeds, *sizes)
        if key not in self._known:
            if self._loaded is None or self._loaded[0] != design:
                limits = (_QUICK_ROWS, _QUICK_TESTS) if self._quick else (2**62, 2**62)
                self._loaded = None  # Frees the last case's rows first.
                self._loaded = design, Case(design, self._folder, *limits)
            seeds = range(n_seeds if description.is_random else 1)
            each_seed = (settings_for(arm, given | {"seed": seed}) for seed in seeds)
            runs = [self._loaded[1].measure(settings, sizes) for settings in each_seed]
            self._known[key] = [
                {name: median(run[at][name] for run in runs) for name in runs[0][at]}
                for at in range(len(sizes))
            ]
        return self._known[key]

    def results(self, experiment: Report, case: Report) -> Iterator[Report]:
        x, n_seeds = experiment.get("x"), min(self._seeds, experiment.get("seeds", self._seeds))
        values: list[Any] = case.get("values") or experiment.get("values") or [None]
        if self._quick:
            values = [v for v in values if x != "rows" or v <= 4 * _QUICK_ROWS]
        for arm in experiment["arms"]:
            if x == "rows":
                sizes = [size // 4 for size in values] if self._quick else values
                found = self.figures(_recipe(case), arm, case.get("height"), sizes, n_seeds)
                pairs = list(zip(sizes, found, strict=True))
            else:
                pairs = []
                for value in values:
                    height = value if x == "height" else case.get("height")
                    [figures] = self.figures(_recipe(case, x=value), arm, height, [2**62], n_seeds)
                    pairs.append((value, figures))
            for value, figures in pairs:
                of_arm = {m: arms[arm] for m, arms in case.get("paper", {}).items() if arm in arms}
                published = {m: of_arm[m][values.index(value)] for m in of_arm if value in values}
                result = {"case": case["name"], "arm": arm, "x": value, "paper": published}
                yield result | {"baseline": settings_for(arm, {}).description.is_baseline} | figures


def _as_ratios(results: list[Report], base: int) -> list[Report]:
    """Tables 1 to 3 give each figure over that at one height."""
    bases = {(result["case"], result["arm"]): result for result in results if result["x"] == base}
    measures = ("error", "seconds", "kilobytes")
    own_bases = ((each, bases[each["case"], each["arm"]]) for each in results)
    return [x | {f"{m}_ratio": x[m] / (base[m] or 1) for m in measures} for x, base in own_bases]


def reproduce(
    names: Sequence[str], folder: str | None, seeds: int, quick: bool, control: JobControl
) -> Report:
    known = experiments()
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no experiment {unknown[0]!r}; choose from {', '.join(known)}")
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"--data {folder} is not a folder")
    chosen, place = {name: known[name] for name in names or known}, Path(folder or ".")
    bench, outcomes, missing = _Bench(place, seeds, quick), [], dict[str, str]()
    n_cases, n_done = sum(len(experiment["cases"]) for experiment in chosen.values()), 0
    for name, experiment in chosen.items():
        results: list[Report] = []
        for case in experiment["cases"]:
            control.on_progress(Progress("reproducing", 0, n_done / n_cases))
            absent = [file for file in _recipe(case, x=0).files() if not find_file(place, file)]
            missing |= dict.fromkeys(absent, case.get("source", ""))
            results += [] if absent else bench.results(experiment, case)
            n_done += 1
        for result in results:
            result["seconds"] = result["train_seconds"] + result["test_seconds"]
        if "relative_to" in experiment:
            results = _as_ratios(results, experiment["relative_to"])
        shown = {key: experiment.get(key) for key in ("title", "x", "measures", "arms")}
        outcomes.append({"name": name, **shown, "cells": results})
    where = f"{place}/ (--data)"
    warnings = [f"{file} is not in {where}; get it from {url}" for file, url in missing.items()]
    for warning in warnings:
        control.notices.warn(warning)
    return {
        "experiments": outcomes,
        "seeds": seeds,
        "quick": quick,
        "missing": list(missing),
        "warnings": warnings,
    }
