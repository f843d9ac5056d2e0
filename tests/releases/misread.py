"""Record version 0.1 on inputs that read differently now, for `test_misread.py`.

    git archive 67f2c2c | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release python tests/releases/misread.py

It writes misread.tar.xz: for each case a checkpoint, and the results of an unbroken run.
"""

import contextlib
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import srmtds_parallel
from srmtds_parallel import Model

N_ROWS, N_BEFORE_CHECKPOINT = 400, 250
SKIP = {"on_bad_rows": "skip"}
ARFF = "@relation r\n@attribute x numeric\n@attribute c string\n@attribute y string\n@data\n"


def rows():
    random = np.random.RandomState(0)
    x, c = random.rand(N_ROWS).round(3), random.choice(["p", "q", "r"], N_ROWS)
    return pd.DataFrame({"x": x, "c": c, "y": np.where(x + (c == "p") / 2 > 0.6, "yes", "no")})


def text(name, top, line):
    Path(name).write_text(top + "".join(line(*row) + "\n" for row in rows().itertuples()))
    return [name]


def parquet(frame):
    frame.to_parquet("t.parquet")
    return ["t.parquet"]


def partitioned():
    for c, part in rows().groupby("c"):
        Path(f"c={c}").mkdir(exist_ok=True)
        part.drop(columns="c").to_parquet(f"c={c}/0.parquet", index=False)
    return [f"c={c}/0.parquet" for c in "pqr"]


def nested(i, x, c, y, changes_type):
    number = str(x) if changes_type and i % 2 else x
    return json.dumps({"m": {"c": c, "n": 1}, "x": number, "y": y})


def as_bytes(column):
    return column.map(str.encode)


CASES = {
    "escapes": lambda: (text("t.arff", ARFF, lambda i, x, c, y: rf"{x},'\t{c}','a\n{y}'"), {}),
    "comments": lambda: (text("t.arff", ARFF, lambda i, x, c, y: f"{x},{c},{y}%{i % 2}"), {}),
    "row weights": lambda: (
        text("t.arff", ARFF, lambda i, x, c, y: f"{x},{c},{y}" + ",{5}" * (i % 9 == 5)),
        SKIP,
    ),
    "label like its heading": lambda: (
        text("t.csv", "x,yes\n", lambda i, x, c, y: f"{x},{y if i % 3 else c}"),
        SKIP,
    ),
    "true minus": lambda: (
        text("t.csv", "x,y\n", lambda i, x, c, y: ("\u2212" if i % 9 == 5 else "") + f"{x},{y}"),
        SKIP,
    ),
    "stray quotes": lambda: (
        text("t.csv", "x,c,y\n", lambda i, x, c, y: f"{x}," + '"' * (i in (50, 53)) + f"{c},{y}"),
        {},
    ),
    "booleans and digits": lambda: (
        text("t.csv", "x,y\n", lambda i, x, c, y: f"{x},{[bool, int][i % 2](y == 'yes')}"),
        {},
    ),
    "nested": lambda: (text("t.jsonl", "", lambda *row: nested(*row, False)), {}),
    "nested as text": lambda: (text("t.jsonl", "", lambda *row: nested(*row, True)), {}),
    "partitions": lambda: (partitioned(), {}),
    "integer categories": lambda: (parquet(rows().assign(c=pd.Categorical([1, 2] * 200))), {}),
    "bytes": lambda: (parquet(rows().assign(c=as_bytes(rows().c))), {}),
    "bytes as categories": lambda: (parquet(rows().assign(c=as_bytes(rows().c))), {"nominal": "c"}),
    "question marks": lambda: (parquet(rows().replace("p", "?")), {}),
}


def run(data, **settings):
    return srmtds_parallel.run(data, trees=2, n_min=30, workers=0, save="m.srmtds", **settings)


def outcome(report):
    importance = {name: round(x, 6) for name, x in Model.load("m.srmtds").importance.items()}
    return {key: report[key] for key in ("rows", "vote", "schema")} | {"importance": importance}


def command(*arguments):
    from srmtds_parallel.cli import exit_code

    with open("printed", "w") as printed, contextlib.redirect_stdout(printed):
        assert exit_code([*arguments, "--workers", "0"]) == 0
    return Path("printed").read_text()


def answers(model, data, on_bad_rows="skip"):
    data = [*data, "--on-bad-rows", on_bad_rows]
    command("predict", model, *data, "--proba", "-o", "p.csv")
    errors = json.loads(command("evaluate", model, *data, "--json"))["vote"]["errors"]
    return {"predictions": Path("p.csv").read_text().splitlines(), "errors": errors}


def nested_rows():
    """Python objects that Arrow could not convert were categories."""
    frame = rows()
    return [{"pair": (1, c), "object": {"k": 1 if c == "p" else c}} for c in frame["c"]], frame["y"]


if __name__ == "__main__":
    stem = Path(__file__).resolve().with_suffix("")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        (stored := Path("stored")).mkdir()
        for case, make in CASES.items():
            data, settings = make()
            expected = {"unbroken": outcome(run(data, **settings))}
            run(data, max_rows=N_BEFORE_CHECKPOINT, **settings)
            shutil.copy("m.srmtds", stored / f"{case}.srmtds")
            (stored / f"{case}.json").write_text(json.dumps(expected | answers("m.srmtds", data)))
        model = Model(trees=2).learn(*nested_rows())
        (stored / "objects.pickle").write_bytes(
            pickle.dumps((model, model.predict_proba(nested_rows()[0]).tolist()))
        )
        shutil.make_archive(str(stem), "xztar", stored)
