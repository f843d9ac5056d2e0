"""This project beside MOA, River and Vowpal Wabbit, on the same rows in the same run.

python -m benchmarks.speed [SECTION...] [--scale 1] [--rounds 5]
"""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.coordinator.startup.machine import keep_freed_memory
from srmtds_parallel.coordinator.testing import score
from srmtds_parallel.display.text import table
from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.output.generating import generate
from srmtds_parallel.streams.source import Purpose, Source

from . import links, moa, parallel, product, single_rows, streams, vowpal
from .cluster import local_cluster
from .commands import SRMTDS, report_of, timed, write_bytecode
from .hosts import NoNamespacesError
from .ratios import Line, Measure, beside, pinned

TREE, FOREST = "trees.HoeffdingTree", "meta.AdaptiveRandomForest -s 10"


def _learning_seconds(report: dict[str, Any]) -> float:
    return float(report["shared_seconds"] + sum(tree["train_seconds"] for tree in report["trees"]))


def _write_clusters(path: Path, n_rows: int, n_classes: int) -> None:
    """Twenty columns, with a Gaussian for each class. The classes come in random order."""
    random = np.random.default_rng(0)
    centres, labels = (
        2 * random.normal(size=(20, n_classes)),
        random.integers(n_classes, size=n_rows),
    )
    columns = {f"x{a}": own[labels] + random.normal(size=n_rows) for a, own in enumerate(centres)}
    pyarrow.parquet.write_table(pa.table(columns | {"y": [f"c{k}" for k in labels]}), path)


class Bench:
    """Each public method is a section."""

    def __init__(self, folder: Path, size: float, n_rounds: int) -> None:
        self._folder, self._size, self._n_rounds = folder, size, n_rounds
        self._n = int(1_000_000 * size)
        self._wave = f"gen:waveform40,rows={self._n}"

    def _file(self, spec: str, extension: str) -> Path:
        if not (path := self._folder / f"{spec.removeprefix('gen:')}.{extension}").exists():
            generate(spec, str(path))
            os.sync()  # Else the disk is written during the first rounds.
        return path

    def _beside(self, what: str, ours: Measure, theirs: Measure) -> Line:
        return beside(what, ours, theirs, self._n_rounds)

    def _command(self, *arguments: object, running: bool = False) -> Measure:
        """The whole command's time, or its time after start-up."""

        def measure() -> tuple[float, float | None]:
            report, finished = report_of(*arguments)
            phases = report["phase_seconds"]
            seconds = sum(phases.values()) - phases["startup"] if running else finished.seconds
            return seconds, report["metrics"]["accuracy"]

        return measure

    def tree(self) -> Iterator[Line]:
        for spec, learners in (
            (self._wave, "srmtds vfdtc"),
            (f"gen:led24,rows={self._n},noise=0.1", "vfdtc"),
        ):
            test = spec.replace(f"rows={self._n}", f"rows={self._n // 10},seed=1")
            rows, files = product.load(spec), [self._file(each, "arff") for each in (spec, test)]
            source = Source([test], Settings(), Notices(), 1, Purpose.TEST, rows.schema)
            blocks = list(source.batches())
            ours: dict[str, list[moa.Timed]] = {name: [] for name in learners.split()}
            theirs = []
            with pinned(1), moa.warm_jvm() as measure:
                measure(TREE, files[1], files[1])
                for _ in range(self._n_rounds):
                    theirs.append(measure(TREE, *files))
                    for name, rounds in ours.items():
                        model, seconds = product.train(rows, learner=name)
                        start = time.process_time()
                        accuracy = score([model], blocks, JobControl())[0].metrics()["accuracy"]
                        rounds.append(moa.Timed(seconds, time.process_time() - start, accuracy))
            for name, rounds in ours.items():
                for at, phase in enumerate(("training", "predicting")[: 1 + (name == "srmtds")]):
                    sides = (
                        iter([(t[at], t.accuracy) for t in side]).__next__
                        for side in (rounds, theirs)
                    )
                    yield self._beside(
                        f"{name} {phase}, {spec[4:].split(',')[0]}: MOA's tree", *sides
                    )

    def tree_from_file(self) -> Iterator[Line]:
        """Parsing is left out of both times, but empties the core's caches between batches."""
        spec = f"gen:waveform40,rows={self._n // 2}"
        arff, test = (
            self._file(spec, "arff"),
            self._file(f"gen:waveform40,rows={self._n // 10},seed=1", "arff"),
        )

        def ours() -> tuple[float, float]:
            report, _ = report_of(arff, "--workers", 0, "--test", test)
            return _learning_seconds(report), report["metrics"]["accuracy"]

        with pinned(1), moa.warm_jvm() as measure:

            def theirs() -> tuple[float, float]:
                timing = measure(TREE, arff, test)
                return timing.train_seconds, timing.accuracy

            theirs()
            yield self._beside("srmtds training from a file: MOA's tree", ours, theirs)

    def forest(self) -> Iterator[Line]:
        """MOA's forest is slow, so both get at most the first 200,000 rows of each stream."""
        lines: list[Line] = []
        with pinned(1), moa.warm_jvm() as measure:
            for name in streams.MOA_ACCURACY:
                rows = product.load(streams.path_of(name), max_rows=int(200_000 * self._size))
                path = moa.write_arff(rows, self._folder / f"{name}.arff")

                def ours(rows: product.Loaded = rows) -> tuple[float, float]:
                    metrics, seconds = product.test_then_train(rows, learner="adaptive")
                    return seconds, metrics["accuracy"]

                def theirs(path: Path = path) -> tuple[float, float]:
                    timing = measure(FOREST, path, "-")
                    return timing.train_seconds, timing.accuracy

                if not lines:  # Warms both.
                    ours()
                    theirs()
                lines.append(beside(f"  {name}", ours, theirs, 1))
        mean = statistics.geometric_mean(line.figures[0] for line in lines)
        yield Line("adaptive, test then train: MOA's forest", [mean], "x", "geometric mean of:")
        yield from lines

    def files(self) -> Iterator[Line]:
        arff, csv = self._file(self._wave, "arff"), self._file(self._wave, "csv")
        task = f"EvaluatePeriodicHeldOutTest -l {TREE} -s (ArffFileStream -f {arff})"
        task += f" -n {self._n // 5} -i {self._n * 4 // 5 - 1} -f {self._n * 4 // 5 - 1}"

        def their_command() -> tuple[float, float]:
            finished = timed(moa.task(task))
            names, *_, values = (
                line.split(",") for line in finished.output.split("\n") if "," in line
            )
            return finished.seconds, float(
                values[names.index("classifications correct (percent)")]
            ) / 100

        def parse() -> tuple[float, None]:
            start = time.perf_counter()
            pyarrow.csv.read_csv(csv)
            return time.perf_counter() - start, None

        with pinned(2):
            pa.set_cpu_count(2)
            yield self._beside("ARFF to report: MOA's command", self._command(arff), their_command)
            running = self._command(csv, running=True)
            yield self._beside("CSV to report, after start-up: pyarrow parsing", running, parse)
            five = self._command(csv, "--workers", 5)
            yield self._beside(
                "--workers 5: the baseline", five, self._command(csv, "--workers", 0)
            )
            unguarded = self._command(csv, "--max-restarts", 0, running=True)
            yield self._beside("with worker recovery: without", running, unguarded)

    def vowpal(self) -> Iterator[Line]:
        for n_rows in (self._n // 5, 2 * self._n):
            csv, text = self._file(f"gen:waveform40,rows={n_rows}", "csv"), self._folder / "rows.vw"
            ours = self._command(csv, "--learner", "adaptive", "--prequential")
            theirs = vowpal.one_against_all(csv, text, n_classes=3)
            os.sync()
            with pinned(2):
                yield self._beside(
                    f"adaptive, {n_rows:,} rows to report: Vowpal Wabbit", ours, theirs
                )

    def river(self) -> Iterator[Line]:
        yield from single_rows.beside_river(int(50_000 * self._size), self._n_rounds)

    def row(self) -> Iterator[Line]:
        with pinned(1):
            yield from (
                single_rows.beside_lightgbm(x, self._size, self._n_rounds)
                for x in single_rows.TABLES
            )
        yield single_rows.whole_command(self._folder, self._size, self._n_rounds)

    def workers(self) -> Iterator[Line]:
        covtype = [streams.path_of("covtype"), "--prequential", "--max-rows", self._n, "--learner"]
        jobs: dict[str, list[object]] = {
            "100 SRMTDS trees": [self._wave, "--trees", 100, "--max-test-rows", 1000],
            "adaptive on Covertype": [*covtype, "adaptive"],
            "hybrid on Covertype": [*covtype, "hybrid"],
        }
        with pinned(2):
            for name, job in jobs.items():
                yield from parallel.speed_ups(name, job, self._n_rounds)

    def serial(self) -> Iterator[Line]:
        jobs = {
            "100 SRMTDS trees": ["--trees", "100"],
            "adaptive, test then train": ["--learner", "adaptive", "--prequential"],
            "adaptive, hold-out": ["--learner", "adaptive"],
            "hybrid, test then train": ["--learner", "hybrid", "--prequential"],
            "hybrid, hold-out": ["--learner", "hybrid"],
        }
        for name, flags in jobs.items():
            job = [self._file(self._wave, "parquet"), *flags]
            yield parallel.serial_share(name, job, self._n_rounds)
        for name, log, delay in (("handbook", "logs", 67_000), ("flights", "events", 1000)):
            job = [streams.public(f"{log}/{name}.csv.gz"), "--learner=hybrid", "--prequential"]
            job += ["--label-delay", max(1, int(self._size * delay)), "--max-rows", self._n]
            yield parallel.serial_share(f"hybrid, with a history, {name}", job, self._n_rounds)

    def classes(self) -> Iterator[Line]:
        def measure(n_classes: int) -> Measure:
            path = self._folder / f"{n_classes}.parquet"
            _write_clusters(path, max(self._n // 50, 2 * n_classes), n_classes)
            return self._command(path, "--learner=adaptive", "--prequential", running=True)

        yield self._beside("adaptive, 100 classes: 1,000", measure(100), measure(1000))

    def cluster(self) -> Iterator[Line]:
        job = [
            f"gen:waveform21,rows={self._n // 2}",
            "--learner",
            "adaptive",
            "--trees",
            100,
            "--prequential",
        ]
        with local_cluster(2) as (address, _):
            remote = self._command(*job, "--scheduler", address)
            remote()
            yield self._beside(
                "two Dask workers, 100 adaptive trees: local workers",
                remote,
                self._command(*job, "--workers", 2),
            )
            report, _ = report_of(*job, "--scheduler", address)
        each = 1e6 / report["rows"]["train"]
        of_tree = statistics.mean(tree["train_seconds"] for tree in report["trees"])
        yield Line("  a tree's time for a row", [each * of_tree], " us", "")
        yield Line("  the coordinator's serial time", [each * report["serial_seconds"]], " us", "")

    def links(self) -> Iterator[Line]:
        try:
            yield from links.calculated_and_measured(self._n // 10, self._n_rounds)
        except NoNamespacesError as error:
            print(f"Slow links are not measured, for want of network namespaces: {error}")

    def start(self) -> Iterator[Line]:
        adult = [streams.public("clean/adult-train.csv.gz"), "--trees", 5, "--workers", 5]
        for what, arguments in (("the whole command on Adult", adult), ("--help", ["--help"])):
            yield Line(
                what,
                [timed([*SRMTDS, *arguments]).seconds for _ in range(3 * self._n_rounds)],
                " s",
                "",
            )

    def first(self) -> Iterator[Line]:
        def seconds(flags: str) -> float:
            with tempfile.TemporaryDirectory() as cache:
                job = ["gen:waveform40,rows=10000", "--learner", *flags.split()]
                return timed(["env", f"XDG_CACHE_HOME={cache}", *SRMTDS, *job]).seconds

        with pinned(2):
            for flags in ("srmtds", "hybrid", "hybrid --prequential"):
                times = [seconds(flags) for _ in range(self._n_rounds)]
                yield Line(f"the first run of {flags}, compilation included", times, " s", "")


SECTIONS = [name for name in vars(Bench) if not name.startswith("_")]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    write_bytecode()
    keep_freed_memory()  # As the command line does.
    logging.getLogger("srmtds").setLevel(logging.ERROR)
    print(f"{len(os.sched_getaffinity(0))} CPUs. Median, range, and the times and accuracies.")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.scale, options.rounds)
        for section in options.sections or SECTIONS:
            print(
                table(None, [line.cells() for line in getattr(bench, section)()], left=4),
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
