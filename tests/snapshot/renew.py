"""Renew snapshot.json: what each learner makes of some trainings, to the last bit.

Run `make snapshot` after a change that is meant to alter results, and say why in the commit.
"""

import contextlib
import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from releases.record import CASES, answers, questions, table, table_of

import srmtds_parallel
from srmtds_parallel import Model

PATH = Path(__file__).resolve().with_name("snapshot.json")
TRAININGS = {
    "defaults": {},
    "majority": {"leaf": "majority", "height": 4, "seed": 3, "ranges": "x0=-1:1"},
    "literal": {"max_split_rows": 5000, "delta": 0.01, "tau": 0.2, "n_min": 50, "drift": False},
    "cap of 40KB": {"max_memory": "40KB", "n_min": 40},
    "cap of 9KB": {"max_memory": "9KB", "n_min": 40},
    "cap of 2KB": {"max_memory": "2KB", "n_min": 40},
    "weights": {"weight": "x1 squared", "class_weight": "balanced"},
    "test then train": {"prequential": True},
    "late labels": {"prequential": True, "label_delay": 300, "max_memory": "60KB"},
}
OF_TREES = ["srmtds", "adaptive", "vfdt", "vfdtc", "rdt"]
OF_BOOSTERS = ["hybrid", "hybrid-number", "events", "events-number", "many-classes"]
NAMES = [f"{case}, {training}" for case in OF_TREES for training in TRAININGS] + [
    f"{case}, {training}"
    for case in OF_BOOSTERS
    for training in ("defaults", "test then train", "late labels")
]


def digest(numbers):
    return hashlib.sha256(np.ascontiguousarray(numbers, np.float64)).hexdigest()[:24]


def outcome(name):
    """The figures of a run, and the answers of the model that it saved."""
    case, training = name.split(", ")
    rows, settings = table_of(case, 5000), CASES[case]
    if case in OF_TREES:
        rows, settings = table(30_000), {"learner": case}
    rows.to_csv("rows.csv", index=False)
    settings = TRAININGS[training] | settings
    report = srmtds_parallel.run("rows.csv", workers=0, save="m.srmtds", **settings)
    keys = ("errors", "nodes", "model_bytes", "restarts", "majority_leaves")
    model = Model.load("m.srmtds")
    return {
        "error_rate": report["vote"]["error_rate"],
        "trees": [" ".join(str(tree[key]) for key in keys) for tree in report["trees"]],
        "cuts": report["trees"][0]["cuts"],
        "curve": digest([list(point.values()) for point in report["curve"]]),
        "importance": digest(np.round(sorted(model.importance.values()), 6)),
        "predictions": digest(answers(case, model, questions(case, 300))),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        entries = [f"{json.dumps(name)}: {json.dumps(outcome(name))}" for name in NAMES]
    PATH.write_text("{\n" + ",\n".join(entries) + "\n}\n")
