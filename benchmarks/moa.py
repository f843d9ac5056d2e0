"""MOA, fetched from the capymoa wheel into `.bench/`. It needs Java."""

import contextlib
import functools
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from srmtds_parallel.streams.rows import Codes

from .product import Loaded

FOLDER = Path(__file__).parent.parent / ".bench"


@functools.cache
def jar() -> Path:
    path = FOLDER / "moa.jar"
    if not path.exists():
        fetch = [
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "capymoa==0.15.1",
            "-d",
            str(FOLDER),
        ]
        subprocess.run([sys.executable, *fetch], check=True)
        [wheel] = FOLDER.glob("capymoa-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            path.write_bytes(archive.read("capymoa/jar/moa.jar"))
    return path


def task(text: str) -> list[str]:
    """The command line for one of MOA's tasks."""
    return ["java", "-cp", str(jar()), "moa.DoTask", text]


class Timed(NamedTuple):
    train_seconds: float
    test_seconds: float
    accuracy: float  # For a numeric target, the RMSE.


@contextlib.contextmanager
def warm_jvm() -> Iterator[Callable[[str, object, object], Timed]]:
    """Yields a function of a learner, a training file, and a test file or "-"; see Timing.java."""
    command = ["java", "-Xmx6g", "-cp", str(jar()), str(Path(__file__).with_name("Timing.java"))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as java:

        def measure(learner: str, train: object, test: object) -> Timed:
            assert java.stdin is not None and java.stdout is not None  # noqa: PT018
            print(learner, train, test, sep="\t", file=java.stdin, flush=True)
            return Timed(*map(float, java.stdout.readline().split()))

        yield measure


def write_arff(rows: Loaded, path: Path) -> Path:
    """The same rows for MOA, with codes in place of names."""

    def kind(codes: Codes | None) -> str:
        return (
            "numeric" if codes is None else "{" + ",".join(map(str, range(len(codes.names)))) + "}"
        )

    classes = None if rows.schema.has_numeric_target else rows.schema.classes
    kinds = [*(attribute.categories for attribute in rows.schema.attributes), classes]
    with open(path, "wb") as file:
        header = "".join(f"@attribute a{at} {kind(codes)}\n" for at, codes in enumerate(kinds))
        file.write(f"@relation rows\n{header}@data\n".encode())
        for batch in rows.batches:
            columns = [
                pa.array(column, from_pandas=True).cast(pa.string()).fill_null("?")
                for column in [*batch.values, batch.labels]
            ]
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            table = pa.table(columns, list(map(str, range(len(kinds)))))
            pyarrow.csv.write_csv(table, file, options)
    return path
