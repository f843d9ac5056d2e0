"""Record what a release stores and answers, for `test_releases.py` to hold later code to.

    git archive COMMIT | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python tests/releases/record.py tests/releases/COMMIT

It writes COMMIT.json and COMMIT.tar.xz; add COMMIT to `RELEASES` in the tests. Only the public
interface is used, so that any release can run this file.
"""

import contextlib
import hashlib
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import srmtds_parallel
from srmtds_parallel import InputError, Model, river, sklearn

LEARNERS = ["srmtds", "adaptive", "vfdt", "vfdtc", "rdt"]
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
SMALL = {"trees": 2, "n_min": 40}
CHECKPOINTS = {
    "hold-out": {"weight": "x1 squared"},
    "late-labels": {"prequential": True, "label_delay": 70, "curve_every": 100},
}
N_ROWS, N_BEFORE_CHECKPOINT = 2400, 1500


def table(n, seed=0):
    """Gaps, a drift, and a class, a category and a column that come late.

    numpy promises that `RandomState` never changes its numbers.
    """
    random, age = np.random.RandomState(seed), np.arange(n) / n
    x = random.normal(size=(6, n)).round(3)
    colour = random.choice(["red", "blue", "grey", None], n)
    colour[(age > 0.4) & (random.rand(n) < 0.2)] = "green"
    shop = random.choice([f"s{i}" for i in range(12)], n)
    score = x[0] * np.where(age < 0.55, 1, -1) + x[2] * x[3] + (colour == "red") - (shop < "s3")
    label = np.digitize(score + 0.3 * random.normal(size=n), [-1.5, -0.5, 0.3, 1.2])
    label[(age > 0.3) & (x[4] > 1.3)] = 5
    frame = pd.DataFrame({f"x{i}": column for i, column in enumerate(x)})
    frame["x1 squared"] = (x[1] ** 2 + 0.1).round(3)
    frame["x3"] = frame["x3"].mask(random.rand(n) < 0.1)
    frame["x5"] = (frame["x5"] + 20 * age).round(3).mask(age < 0.2)
    return frame.assign(flag=(x[4] > 0) * 1, colour=colour, shop=shop, label=label)


def questions():
    return table(300, seed=1).drop(columns="label")


def digest(probabilities):
    return hashlib.sha256(np.ascontiguousarray(probabilities, np.float64)).hexdigest()[:24]


def outcome(report, path):
    """The figures of a run, and the answers of the model that it saved."""
    keys = ("errors", "nodes", "model_bytes", "restarts", "majority_leaves")
    model = Model.load(path)
    return {
        "errors": report["vote"]["errors"],
        "trees": [" ".join(str(tree[key]) for key in keys) for tree in report["trees"]],
        "cuts": report["trees"][0]["cuts"],
        "curve": digest([list(point.values()) for point in report["curve"]]),
        "importance": digest(np.round(sorted(model.importance.values()), 6)),
        "probabilities": digest(model.predict_proba(questions())),
    }


def run(path, **settings):
    return outcome(srmtds_parallel.run(path, workers=0, save="m.srmtds", **settings), "m.srmtds")


def train(learner, training):
    table(30_000).to_csv("long.csv", index=False)
    return run("long.csv", learner=learner, **TRAININGS[training])


def lines():
    return table(N_ROWS).to_csv(index=False).splitlines(keepends=True)


def pipe(text, learner, *flags):
    """Run the command on standard input."""
    start = [sys.executable, "-P", "-c", "from srmtds_parallel.cli import main; main()", "-"]
    flags = [*flags, "--learner", learner, "--trees", "2", "--n-min", "40", "--workers", "0"]
    return subprocess.run([*start, *flags], input=text, capture_output=True, text=True)


def new_estimators(learner):
    settings = SMALL | {"learner": learner}
    return {
        "model": Model(threads=2, nominal="flag", ignore="x2", **settings),
        "sklearn": sklearn.SRMTDSClassifier(**settings),
        "river": river.SRMTDSClassifier(**settings),
    }


def teach(kind, estimator, frame):
    X, y = frame.drop(columns="label"), frame["label"]
    if kind == "model":
        estimator.learn(X, y)
    elif kind == "sklearn":
        estimator.partial_fit(X, y)
    else:
        for row, label in zip(X.to_dict("records"), y.tolist(), strict=True):
            estimator.learn_one(row, label)


def ask(kind, estimator):
    X = questions()
    if kind == "river":
        answers = [estimator.predict_proba_one(row) for row in X.to_dict("records")]
        return [list(answers[0]), digest([list(answer.values()) for answer in answers])]
    return [estimator.predict(X)[:8].tolist(), digest(estimator.predict_proba(X))]


def answers_before_and_after_more_rows(kind, estimator):
    before = ask(kind, estimator)
    teach(kind, estimator, table(N_ROWS)[N_BEFORE_CHECKPOINT:])
    return [before, ask(kind, estimator)]


def record(learner, folder):
    expected = {training: train(learner, training) for training in TRAININGS}
    # A bad row stops a run, which then saves a checkpoint.
    broken = "".join([*lines()[: 1 + N_BEFORE_CHECKPOINT], "a bad row\n"])
    for name, flags in CHECKPOINTS.items():
        settings = SMALL | flags | {"learner": learner}
        Path("d.csv").write_text(broken)
        with contextlib.suppress(InputError):
            srmtds_parallel.run("d.csv", save=folder / f"{learner}-{name}.srmtds", **settings)
        Path("d.csv").write_text("".join(lines()))
        expected[name] = run("d.csv", **settings)
    assert pipe(broken, learner, "--save", folder / f"{learner}-pipe.srmtds").returncode == 2
    expected["pipe"] = run("d.csv", learner=learner, **SMALL)
    for kind, estimator in new_estimators(learner).items():
        teach(kind, estimator, table(N_ROWS)[:N_BEFORE_CHECKPOINT])
        (folder / f"{learner}-{kind}.pickle").write_bytes(pickle.dumps(estimator))
        if kind == "model":
            estimator.save(folder / f"{learner}.srmtds")
        expected[kind] = answers_before_and_after_more_rows(kind, estimator)
    return expected


if __name__ == "__main__":
    stem = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        (stored := Path("stored")).mkdir()
        recorded = {name: record(name, stored) for name in LEARNERS}
        shutil.make_archive(str(stem), "xztar", stored)
    entries = (
        f"{json.dumps(f'{name}, {case}')}: {json.dumps(result)}"
        for name, cases in recorded.items()
        for case, result in cases.items()
    )
    stem.with_suffix(".json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
