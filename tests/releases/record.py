"""Record what a release stores and answers, for `test_releases.py` to hold later code to.

    git archive COMMIT | tar -x -C RELEASE
    PYTHONPATH=RELEASE python tests/releases/record.py tests/releases/COMMIT

It writes COMMIT.json and COMMIT.tar.xz. Only the public interface is used, so that any release can
run this file.
"""

import contextlib
import json
import pickle
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd

import srmtds_parallel
from srmtds_parallel import InputError, Model, river, sklearn

COMMAND = [sys.executable, "-P", "-c", "from srmtds_parallel.cli import main; main()"]
TREES, BOOSTERS = {"trees": 2, "n_min": 40}, {"max_memory": "96KB"}
NUMBER = BOOSTERS | {"task": "regression"}
CASES = {
    **{name: TREES | {"learner": name} for name in ("srmtds", "adaptive", "vfdt", "vfdtc", "rdt")},
    "hybrid": BOOSTERS | {"learner": "hybrid"},
    "boosted": BOOSTERS | {"learner": "boosted"},
    "hybrid-number": NUMBER | {"learner": "hybrid"},
    "boosted-number": NUMBER | {"learner": "boosted"},
    "events": BOOSTERS | {"learner": "hybrid", "trees": 3},
    "events-number": NUMBER | {"learner": "hybrid"},
    "many-classes": {"learner": "boosted", "max_memory": "400KB", "trees": 1},
}
# Each case has a model file and an export. These have all that can be stored, and these a
# checkpoint with late labels.
IN_FULL = ["srmtds", "events", "events-number"]
WITH_LATE_LABELS = [*IN_FULL, "adaptive", "vfdt", "vfdtc", "rdt", "boosted", "boosted-number"]
CHECKPOINTS = {
    "hold-out": {"weight": "x1 squared"},
    "late-labels": {"prequential": True, "label_delay": 70, "curve_every": 100},
}
N_ROWS, N_BEFORE_CHECKPOINT, N_QUESTIONS = 2400, 1500, 12
N_LOGGED, N_WAITING = 150, 50  # In a service's state, after its checkpoint.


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


def is_number(case):
    return CASES[case].get("task") == "regression"


def table_of(case, n=N_ROWS, seed=0):
    frame, random = table(n, seed), np.random.RandomState(seed + 100)
    label = frame.pop("label").to_numpy()
    if case.startswith(("events", "many")):
        user, words = random.randint(300, size=n), random.randint(40, size=(n, 5))
        frame["at"] = pd.date_range("2024-01-30", periods=n, freq="7min").astype(str)
        frame["user_id"] = [f"u{each}" for each in user]
        frame["note"] = [" ".join(f"w{word}" for word in row) for row in words]
        label = user % 70 if case == "many-classes" else (label > 2) + user % 2
    return frame.assign(label=(label + frame["x0"] / 4).round(3) if is_number(case) else label)


def questions(case, n=N_QUESTIONS):
    return table_of(case, 300, seed=1).drop(columns="label")[-n:]


def answers(case, estimator, X):
    """Probabilities; or numbers, with their bounds if the estimator has any."""
    if hasattr(estimator, "predict_one"):
        rows = X.to_dict("records")
        if is_number(case):
            return np.array([[estimator.predict_one(row)] for row in rows])
        return np.array([list(estimator.predict_proba_one(row).values()) for row in rows])
    if is_number(case):
        return np.column_stack([estimator.predict(X), estimator.predict_interval(X)])
    return estimator.predict_proba(X)


def rounded_answers(case, estimator):
    return answers(case, estimator, questions(case))[:, :8].round(8).tolist()


def lines(case):
    return table_of(case).to_csv(index=False).splitlines(keepends=True)


def flags_of(case):
    return [f"--{name.replace('_', '-')}={value}" for name, value in CASES[case].items()]


def pipe(text, case, *flags):
    """Run the command on standard input."""
    words = [*COMMAND, "-", *flags, *flags_of(case), "--workers", "0"]
    return subprocess.run(words, input=text, capture_output=True, text=True)


def figures(report):
    return {"rows": report["rows"], "error_rate": report["vote"]["error_rate"]}


def new_estimators(case):
    settings = {name: value for name, value in CASES[case].items() if name != "task"}
    kind = "SRMTDSRegressor" if is_number(case) else "SRMTDSClassifier"
    return {
        "model": Model(threads=2, nominal="flag", ignore="x2", **CASES[case]),
        "sklearn": getattr(sklearn, kind)(**settings),
        "river": getattr(river, kind)(**settings),
    }


def teach(estimator, frame):
    X, y = frame.drop(columns="label"), frame["label"]
    if hasattr(estimator, "learn_many"):
        estimator.learn_many(X, y)
    elif hasattr(estimator, "partial_fit"):
        estimator.partial_fit(X, y)
    else:
        estimator.learn(X, y)


def record_checkpoints(case, folder):
    """A bad row stops a run, which then saves a checkpoint."""
    whole, expected = "".join(lines(case)), {}
    broken = "".join([*lines(case)[: 1 + N_BEFORE_CHECKPOINT], "a bad row\n"])
    for name in CHECKPOINTS if case in IN_FULL else ["late-labels"]:
        settings = CASES[case] | CHECKPOINTS[name] | {"workers": 0, "predictions": "tested.csv"}
        Path("d.csv").write_text(broken)
        with contextlib.suppress(InputError):
            srmtds_parallel.run("d.csv", save=folder / f"{case}-{name}.srmtds", **settings)
        Path("d.csv").write_text(whole)
        expected[name] = figures(srmtds_parallel.run("d.csv", **settings))
    if case in IN_FULL:
        assert pipe(broken, case, "--save", folder / f"{case}-pipe.srmtds").returncode == 2
        expected["pipe"] = figures(srmtds_parallel.run("d.csv", workers=0, **CASES[case]))
    return expected


def record_models(case, folder):
    expected, path = {}, folder / f"{case}.srmtds"
    for kind, estimator in new_estimators(case).items():
        teach(estimator, table_of(case)[:N_BEFORE_CHECKPOINT])
        if case in IN_FULL:
            (folder / f"{case}-{kind}.pickle").write_bytes(pickle.dumps(estimator))
            expected[kind] = rounded_answers(case, estimator)
        if kind == "model":
            estimator.save(path)
            expected["file"] = rounded_answers(case, estimator)
    subprocess.run([*COMMAND, "export", path, "-o", folder / f"{case}-export.srmtds"], check=True)
    live = rounded_answers(case, Model.load(path, vote="live"))
    return expected | {"live": live, "importance": Model.load(path).importance}


def served_rows(case):
    """The rows of a service's state, and their labels."""
    frame = table_of(case)[N_BEFORE_CHECKPOINT:][: N_LOGGED + N_WAITING]
    return json.loads(frame.drop(columns="label").to_json(orient="records")), list(frame["label"])


def record_service(case, folder):
    """It is killed with labels in its log, and with rows that wait."""

    def post(route, **body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{address}/{route}", json.dumps(body).encode(), headers)
        return json.load(urllib.request.urlopen(request))

    flags = ["--state", folder / f"{case}-state", "--from-model", folder / f"{case}.srmtds"]
    flags += ["--port", "0", "--label-ttl", "36500d"]
    with subprocess.Popen([*COMMAND, "serve", *flags], stderr=subprocess.PIPE, text=True) as server:
        address = next(filter(None, (re.search(r"http://\S+", x) for x in server.stderr)))[0]
        rows, labels = served_rows(case)
        reply = post("predict", rows=rows, ids=list(range(len(rows))))
        post("labels", ids=list(range(N_LOGGED)), labels=labels[:N_LOGGED])
        server.kill()
    return {"state": (reply["probabilities"] or reply["predictions"])[-N_QUESTIONS:]}


def write_expected(path, recorded):
    entries = (
        f"{json.dumps(f'{case}, {name}')}: {json.dumps(result)}"
        for case, results in recorded.items()
        for name, result in results.items()
    )
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    stem = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        (stored := Path("stored")).mkdir()
        recorded = {case: record_models(case, stored) for case in CASES}
        for case in WITH_LATE_LABELS:
            recorded[case] |= record_checkpoints(case, stored)
        for case in IN_FULL:
            recorded[case] |= record_service(case, stored)
        with tarfile.open(stem.with_suffix(".tar.xz"), "w:xz", preset=9) as archive:
            archive.add(stored, ".")
    write_expected(stem.with_suffix(".json"), recorded)
