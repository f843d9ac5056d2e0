"""Late labels and honest figures, against the figures that must be reached.

python -m benchmarks.clock [SECTION...] [--scale 1] [--seeds 3]
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

import srmtds_parallel
from srmtds_parallel import Model
from srmtds_parallel.streams.output.generating import generate
from srmtds_parallel.support import Array

from .commands import SRMTDS, report_of, timed, write_bytecode
from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .served import Client, request, served
from .streams import public
from .tables import Tables

_WEEK = pd.Timedelta(days=7)
_FIRST_WEEK = 2  # Counted from 0. No label has come in the first, and few in the second.
# A history gains from labels that come sooner, which would hide what the join does with them.
_JOIN_ALONE: dict[str, Any] = {"learner": "hybrid", "history": False}


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)
        self._thinning = max(1, round(0.05 / size))

    def _written(self, frame: Any, name: str) -> str:
        frame.to_csv(path := self._folder / f"{name}.csv", index=False)
        return str(path)

    def _backtest(self, data: str, **settings: Any) -> Array:
        path = self._folder / "predictions.parquet"
        srmtds_parallel.run(data, id="id", predictions=path, **_JOIN_ALONE, **settings)
        return np.asarray(pd.read_parquet(path)["p_1"].fillna(0))

    def _live(self, rows: Any, labels: Any, **settings: Any) -> Array:
        """A `Model` gets rows and labels an hour at a time; of a thinned log, less often."""
        model, scores = Model(**_JOIN_ALONE, **settings), np.zeros(len(rows))
        hours = pd.date_range(rows["TX_DATETIME"].min(), rows["TX_DATETIME"].max(), freq="h")
        hours = hours[:: self._thinning]
        row_ends = [*np.searchsorted(rows["TX_DATETIME"], hours[1:]), len(rows)]
        label_ends = np.searchsorted(labels["known"], hours)
        row = label = 0
        for row_end, label_end in zip(row_ends, label_ends, strict=True):
            if len(due := labels[label:label_end]):
                model.label(due["id"], due["TX_FRAUD"])
            if len(own := rows[row:row_end]):
                found = model.observe(own.drop(columns="id"), own["id"], proba=True)
                if 1 in model.classes[: found.shape[1]]:
                    scores[row:row_end] = found[:, model.classes.index(1)]
            row, label = row_end, label_end
        return scores

    def chargebacks(self) -> Iterator[Figure]:
        """The Handbook's log. Fraud is known after 1 to 7 days, and any other label after 7."""
        log = pd.read_csv(public("logs/handbook.csv.gz"), parse_dates=["TX_DATETIME"])
        log = log[:: self._thinning].reset_index(drop=True)
        log.insert(0, "id", np.arange(len(log)))
        is_fraud, times = log["TX_FRAUD"].to_numpy() == 1, log["TX_DATETIME"]
        seconds = np.random.default_rng(0).integers(86_400, 7 * 86_400, len(log))
        known = times + pd.to_timedelta(np.where(is_fraud, seconds, 7 * 86_400), "s")
        labels = log[["id", "TX_FRAUD"]].assign(known=known).sort_values("known", kind="stable")
        rows, chargebacks = log.drop(columns="TX_FRAUD"), labels[labels["TX_FRAUD"] == 1]
        apart = {"label_time": "known", "target": "TX_FRAUD"}
        path, default = self._written(rows, "rows"), {"label_default": 0}
        held = self._backtest(self._written(log, "log"), label_delay="7d")
        week = ((times - times[0]) // _WEEK).to_numpy()
        weeks = [week == at for at in range(_FIRST_WEEK, week[-1])]
        threshold = np.quantile(held[week >= _FIRST_WEEK], 0.99)

        def precisions(scores: Array) -> Array:
            return np.array([average_precision_score(is_fraud[x], scores[x]) for x in weeks])

        for what, own, rules in (("all labels", labels, {}), ("chargebacks", chargebacks, default)):
            given = {"labels": self._written(own, "labels")} | apart | rules
            for route, scores in (
                ("backtest", self._backtest(path, **given)),
                ("Model", self._live(rows, own, **rules)),
            ):
                ours, theirs = precisions(scores), precisions(held)
                beside = f"means {ours.mean():.3f}, and {theirs.mean():.3f} if held"
                gap, name = np.abs(ours - theirs).max(), f"{what}, {route}"
                yield Figure(f"{name}: the worst week's gap in precision", gap, beside, most=0.03)
                flagged = 100 * max(np.mean(scores[x] > threshold) for x in weeks)
                beside = f"{100 * np.mean(scores[week >= _FIRST_WEEK] > threshold):.2f} over all"
                yield Figure(f"{name}: the most flagged in a week, %", flagged, beside, most=2)

    def serving(self) -> Iterator[Figure]:
        """Models from tables in file order, which are sorted."""
        for name, task in (("magic", "classification"), ("diamonds", "regression")):
            path, model = Tables(self._folder, self._size).in_file_order(name), self._folder / name
            srmtds_parallel.run(path, learner="hybrid", task=task, save=model)
            table = pd.read_csv(path).iloc[:, :-1]
            table = table.sample(min(len(table), 2000), random_state=0)
            out = self._folder / f"{name}.parquet"
            flags = ["-o", out] if task == "regression" else ["-o", out, "--proba"]
            timed([*SRMTDS, "predict", model, self._written(table, "asked"), *flags])
            with served("--from-model", model, "--state", f"{model}-state") as service:
                body = {"rows": table.to_dict("records"), "ids": table.index.tolist()}
                reply = json.loads(Client(service.port).ask(request("/predict", body)))
            expected = pd.read_parquet(out)
            if task == "regression":
                gaps = np.array(reply["predictions"]) - expected["prediction"]
            else:
                found = pd.DataFrame(reply["probabilities"]).add_prefix("p_")
                gaps = found - expected[found.columns]
            yield Figure(f"{name}: serve less predict", np.abs(np.asarray(gaps)).max(), most=0)

    def honesty(self) -> Iterator[Figure]:
        """A run with no flag on the first four fifths, and its saved model on the last."""
        for name in ("flights", "movies"):
            log, model = pd.read_csv(public(f"events/{name}.csv.gz")), self._folder / name
            log = log[: max(5000, int(len(log) * self._size))]
            first, later = log[: len(log) * 4 // 5], log[len(log) * 4 // 5 :]
            path, reported, found = self._written(first, "first"), [], []
            for seed in self._seeds:
                report = srmtds_parallel.run(path, learner="hybrid", seed=seed, save=model)
                saved = Model.load(model)
                scores = saved.predict_proba(later)[:, saved.classes.index("yes")]
                reported.append(report["metrics"]["auc"])
                found.append(roc_auc_score(later.iloc[:, -1] == "yes", scores))
            beside = f"{mean(reported):.4f} reported, {mean(found):.4f} on the next rows"
            excess = mean(reported) - mean(found)
            yield Figure(f"{name}: reported AUC less the next rows'", excess, beside, most=0.04)

    def _payments(self, n_rows: int, table: str) -> Path:
        path = self._folder / f"{table}-{n_rows}.csv"
        generate(f"gen:payments,rows={n_rows},table={table}", str(path))
        return path

    def _apart(self, n_rows: int) -> list[object]:
        return [self._payments(n_rows, "rows"), "--labels", self._payments(n_rows, "labels")]

    def joining(self) -> Iterator[Figure]:
        """Whole commands on two CPUs, in turns."""
        n_rows = max(4000, int(1e6 * self._size))
        hybrid = ["--learner=hybrid", "--id=id", "--no-history"]
        joined, apart = [self._payments(n_rows, "joined")], self._apart(n_rows)
        write_bytecode()
        for what, flags in (("backtest", ["--label-time=labelled_at"]), ("hold-out", [])):
            commands = [[*SRMTDS, *data, *hybrid, *flags] for data in (apart, joined)]
            with pinned(2):
                turns = [[timed(x).seconds for x in commands] for _ in range(len(self._seeds) + 3)]
            ours, theirs = map(median, zip(*turns[1:], strict=True))
            name, beside = f"{what}: time apart over joined", f"{ours:.2f} s to {theirs:.2f} s"
            yield Figure(name, ours / theirs, beside, most=1.3)
        flags = [*hybrid, "--label-time=labelled_at", "--workers=2"]
        few, many = (
            report_of(*data, *flags, watch_memory=True)[1].peak_bytes / 2**20
            for data in (apart, self._apart(10 * n_rows))
        )
        beside = f"{many:.0f} MB to {few:.0f} MB"
        yield Figure(
            "the coordinator's memory, at ten times the rows", many / few, beside, most=1.15
        )


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
