"""One table means the same by every route: each file format, a folder, a frame and dict rows."""

import json
import logging

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from helpers import run, write

from srmtds_parallel import Model
from srmtds_parallel.cli import exit_code

N_ROWS = 150
NAMES = [
    "Size",
    "size",
    "a b",
    "naïve",
    "x.y",
    "50%",
    "it's",
    "a,b",
    "=A1",
    "名前",
    "class",
    "2020",
]
WORDS = [
    "red",
    "Red",
    "NA",
    "a, b",
    'say "hi"',
    "o'clock",
    "C:\\new",
    "é",
    "5%",
    "{x}",
    "a\tb",
    "007",
]
LABELS = [
    [True, False],
    [0, 1],
    [-1, 7, 10**12],
    [0.5, 2.0],
    ["1.0", "+2", " a"],
    ["1", "2"],
    ["=1+1", "it's", "x,y"],
    ["spam", "ham"],
]


class Table:
    """Columns of Python values, None where missing. It is sorted by its partition column."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)

        def draw(values, share_missing=0.15):
            picks = random.integers(len(values), size=N_ROWS)
            return [None if random.random() < share_missing else values[at] for at in picks]

        words = random.permutation(WORDS).tolist()
        columns = [
            draw(random.normal(size=N_ROWS).round(3).tolist(), 0),
            draw(random.integers(-5, 500, N_ROWS).tolist()),
            draw([True, False]),
            draw([3, 10, 200]),
            draw(["word", *words[:4]]),
            sorted(draw(["a/b", "c d", "e=f"], 0)),
        ]
        names = random.permutation(NAMES).tolist()[:6]
        self.labels, self.target = LABELS[seed % len(LABELS)], "spam"
        self.codes, self.partition = names[3], names[5]
        self.nominal = names[2:]
        scores = [
            int(x > 0) + bool(flag) + (code == 10) + (word == "word") + (part == "c d")
            for x, _, flag, code, word, part in zip(*columns, strict=True)
        ]
        labels = [self.labels[score % len(self.labels)] for score in scores]
        self.columns = dict(zip([*names, self.target], [*columns, labels], strict=True))
        self.rows = [
            dict(zip(self.columns, row, strict=True)) for row in zip(*columns, labels, strict=True)
        ]

    def frame(self):
        frame = pd.DataFrame(self.columns)
        return frame.astype({self.codes: "Int64"}).astype({self.codes: "category"})

    def csv(self):
        self.frame().to_csv("t.csv", index=False)
        return "t.csv"

    def arff(self):
        def cell(value):
            if not isinstance(value, str):
                return "?" if value is None else str(value).lower()
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("\t", "\\t") + "'"

        lines = ["@relation t"]
        for name, values in self.columns.items():
            kind = "{" + ",".join(sorted(set(map(cell, values)) - {"?"})) + "}"
            is_nominal = name in (*self.nominal, self.target)
            lines.append(f"@attribute {cell(name)} {kind if is_nominal else 'numeric'}")
        rows = (",".join(map(cell, row.values())) for row in self.rows)
        return write("t.arff", "\n".join([*lines, "@data", *rows]))

    def parquet(self):
        self.frame().to_parquet("t.parquet", row_group_size=40)
        return "t.parquet"

    def folder(self):
        self.frame().to_parquet("parts", partition_cols=[self.partition])
        return "parts"

    def jsonl(self):
        return write("t.jsonl", "".join(json.dumps(row) + "\n" for row in self.dicts()))

    def workbook(self):
        book = openpyxl.Workbook()
        for row in [list(self.columns), *(list(row.values()) for row in self.rows)]:
            book.active.append(row)
        for row in book.active.iter_rows():
            for cell in row:
                cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
        book.save("t.xlsx")
        return "t.xlsx"

    def dicts(self):
        """Only the first row has every key."""
        later = [{name: x for name, x in row.items() if x is not None} for row in self.rows[1:]]
        return [self.rows[0], *later]


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "learner"), [*((seed, "srmtds") for seed in range(len(LABELS))), (0, "hybrid")]
)
def test_a_model_from_any_route_predicts_the_same_by_every_other(seed, learner, monkeypatch):
    monkeypatch.setattr(logging.getLogger("srmtds"), "handlers", [])  # A command sets its own.
    table, settings = Table(seed), {"learner": learner, "trees": 3, "n_min": 20}
    untyped = [table.csv(), table.arff()]
    files = [*untyped, table.parquet(), table.folder(), table.jsonl(), table.workbook()]
    in_memory = {"frame": table.frame(), "dicts": table.dicts()}
    # Text, JSON and a sheet cannot say that integers are categories.
    for path in files:
        flags = {} if path in ("t.arff", "t.parquet", "parts") else {"nominal": table.codes}
        run(path, test_fraction=0, save=f"{path}.srmtds", **settings, **flags)
    Model(**settings).learn(in_memory["frame"]).save("frame.srmtds")
    by_rows = Model(nominal=table.codes, **settings)
    for start in range(0, N_ROWS, 7):
        by_rows.learn(in_memory["dicts"][start : start + 7])
    by_rows.save("dicts.srmtds")

    expected = Model.load("frame.srmtds").predict_proba(in_memory["frame"])
    assert len(np.unique(expected, axis=0)) > 20
    given = list(dict.fromkeys(table.columns[table.target]))
    for origin in [*files, *in_memory]:
        model = Model.load(f"{origin}.srmtds")
        for rows in in_memory.values():
            assert (model.predict_proba(rows) == expected).all(), origin
        predicted = model.predict(in_memory["frame"]).tolist()
        if origin not in untyped:
            # A sheet has one type for all numbers.
            assert model.classes == given
            assert origin == "t.xlsx" or typed(model.classes) == typed(given)
            assert typed(predicted) == typed(given[at] for at in expected.argmax(axis=1))
        for path in files:
            flags = ["--proba", "-o", "p.parquet", "--workers", "0"]
            assert exit_code(["predict", f"{origin}.srmtds", path, *flags]) == 0
            labels, *shares = pyarrow.parquet.read_table("p.parquet").to_pydict().values()
            assert (np.transpose(shares) == expected).all(), (origin, path)
            assert typed(labels) == typed(predicted), (origin, path)
