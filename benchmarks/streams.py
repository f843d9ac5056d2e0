"""The twelve streams on which the adaptive learner is compared with MOA."""

import os
import subprocess
from pathlib import Path

from . import moa

# Test-then-train accuracy of MOA (capymoa 0.15.1, defaults): its ten-tree adaptive random forest,
# and the best of that, its Hoeffding tree, its adaptive tree and ten streaming random patches.
MOA_ACCURACY = {
    "elec": (89.13, 89.13),
    "covtype": (94.08, 94.08),
    "weather": (78.24, 78.91),
    "insects-gradual": (77.52, 78.55),
    "letter": (58.03, 77.97),
    "connect4": (77.48, 77.77),
    "nursery": (93.45, 93.45),
    "sea_abrupt": (89.00, 89.00),
    "agrawal_abrupt": (81.06, 89.44),
    "led_drift": (73.01, 73.01),
    "rbf_moderate": (84.40, 84.40),
    "hyperplane": (83.72, 85.90),
}


def _abrupt(generator: str, options: list[str]) -> str:
    """Four concepts of 50,000 rows."""
    *earlier, stream = (
        f"generators.{generator} {text} -i {i}" for i, text in enumerate(options, 1)
    )
    for concept in reversed(earlier):
        stream = f"ConceptDriftStream -s ({concept}) -d ({stream}) -p 50000 -w 1"
    return stream


_GENERATED = {
    "sea_abrupt": _abrupt("SEAGenerator", [f"-f {i}" for i in (1, 2, 3, 4)]),
    "agrawal_abrupt": _abrupt("AgrawalGenerator", [f"-f {i}" for i in (1, 2, 3, 4)]),
    "led_drift": _abrupt("LEDGeneratorDrift", [f"-d {i} -n 10" for i in (1, 3, 5, 7)]),
    "rbf_moderate": "generators.RandomRBFGeneratorDrift -c 5 -a 10 -n 50 -k 50 -s 0.0001 -r 1 -i 1",
    "hyperplane": "generators.HyperplaneGenerator -a 10 -k 10 -t 0.001 -n 5 -s 10 -i 1",
}


def public(name: str) -> Path:
    if not os.environ.get("SRMTDS_DATA"):
        raise SystemExit(
            "set SRMTDS_DATA to the folder of public data sets; see docs/architecture.md"
        )
    return Path(os.environ["SRMTDS_DATA"], name)


def path_of(name: str) -> Path:
    """Generated streams are written by MOA, so that both systems get the same rows."""
    if name not in _GENERATED:
        return public("uci/covtype.data.gz" if name == "covtype" else f"clean/{name}.csv.gz")
    path = moa.FOLDER / f"{name}.arff"
    if not path.exists():
        task = f"WriteStreamToARFFFile -s ({_GENERATED[name]}) -f {path} -m 200000"
        subprocess.run(moa.task(task), check=True, capture_output=True)
    return path
