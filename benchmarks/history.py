"""The history of entities, on nine public logs and beside LightGBM.

python -m benchmarks.history [SECTION...] [--scale 1] [--seeds 3]
"""

import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import srmtds_parallel
from srmtds_parallel.coordinator.tracking import tracker_for
from srmtds_parallel.model.history.events import Events
from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.columns.targets import Labels
from srmtds_parallel.streams.source import Source
from srmtds_parallel.support import Array

from .commands import SRMTDS, report_of, timed, write_bytecode
from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .served import Client, request, served
from .streams import public


class Log(NamedTuple):
    delay: int  # Of the labels, in rows.
    best: float  # The lowest loss that was known, with features for entities named by hand.
    settings: dict[str, Any] = {}  # noqa: RUF012


LOGS = {
    "handbook": Log(67_000, 0.01919),
    "bitcoin-otc": Log(100, 0.2281),
    "bpi13": Log(1000, 0.7503),
    "kt-algebra05": Log(0, 0.3989, {"time": "timestamp"}),
    "tennis": Log(300, 0.5944),
    "noshows": Log(4700, 0.4471),
    "talkingdata": Log(1000, 0.0068),
}
WITH_NUMBERS = {
    "reg-cdnow": Log(100, 16.56, {"task": "regression"}),
    "reg-retail": Log(0, 1952, {"task": "regression"}),
}
_N_REFITS, _LEAST_ROWS, _DAY = 5, 3000, 86_400
_THREE_WEEKS = 0.22  # Of the Handbook's log.
# LightGBM gets the better of its defaults and this.
_CAUTIOUS = {"n_estimators": 300, "learning_rate": 0.03, "min_child_samples": 100, "reg_lambda": 10}


def _loss(labels: Array, answers: Array) -> float:
    """On the second half: the RMSE of numbers, or the log loss of (rows, classes)."""
    labels, answers = labels[labels.size // 2 :], answers[labels.size // 2 :]
    if answers.ndim == 1:
        return float(np.sqrt(np.mean((answers - labels) ** 2)))
    return float(-np.log(answers[np.arange(labels.size), labels].clip(1e-15)).mean())


def _precision(labels: Array, answers: Array) -> float:
    return float(average_precision_score(labels[(half := labels.size // 2) :], answers[half:, 1]))


class _Trial:
    """One log, tested and then learned in its order, with its labels late."""

    def __init__(self, name: str, folder: Path, size: float) -> None:
        log, self._answers = (LOGS | WITH_NUMBERS)[name], folder / "answers.parquet"
        self.path = public(f"logs/{name}.csv.gz")
        self.frame, self.delay, self.settings = pd.read_csv(self.path), log.delay, log.settings
        if size < 1:
            self.frame = self.frame[: max(_LEAST_ROWS, int(len(self.frame) * size))]
            self.frame.to_csv(path := folder / f"{name}.csv", index=False)
            self.path, self.delay = path, int(log.delay * size)
        self.labels, self.classes = self.frame.iloc[:, -1].to_numpy(), list[str]()
        if name in LOGS:
            classes, self.labels = np.unique(self.labels.astype(str), return_inverse=True)
            self.classes = classes.tolist()

    def answers(self, data: Path, **settings: Any) -> Array:
        srmtds_parallel.run(data, learner="hybrid", predictions=self._answers, **settings)
        table = pd.read_parquet(self._answers)
        own = table[[f"p_{name}" for name in self.classes] or "prediction"]
        return np.asarray(own.fillna(0), np.float64)

    def ours(self, **settings: Any) -> Array:
        late = {"prequential": True, "label_delay": self.delay}
        return self.answers(self.path, **late, **self.settings, **settings)

    def history(self) -> Array:
        """All features of the history, as each row had them."""
        settings = Settings.of({"learner": "hybrid"} | self.settings)
        batches = list((source := Source([str(self.path)], settings, Notices())).batches())
        tracker = tracker_for(source, None, settings, is_resumed=False)
        history = tracker.history if tracker else None
        assert history is not None
        events = Events.joined([Events.of(each, history.recipe.columns) for each in batches])
        values = self.labels.astype(np.int32 if self.classes else np.float64)
        places = np.arange(1, values.size + 1) + self.delay
        arrived = history.arrived(events, Labels(values, self.classes), places)
        return history.observe(events, arrived.take(places <= values.size))

    def lightgbm(self, has_history: bool) -> Array:
        """It is fitted again five times in the second half, on the labels that have come."""
        table = self.frame.iloc[:, 1:-1].copy()
        table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
        if not pd.api.types.is_numeric_dtype(times := self.frame.iloc[:, 0]):
            table["hour"], table["weekday"] = (t := pd.to_datetime(times).dt).hour, t.day_of_week
        if has_history:
            table = table.join(pd.DataFrame(self.history()).add_prefix("history_"))
        tried = (self._refitted(table, settings) for settings in ({}, _CAUTIOUS))
        return min(tried, key=lambda answers: _loss(self.labels, answers))

    def _refitted(self, table: Any, settings: dict[str, Any]) -> Array:
        n, n_classes = len(table), len(self.classes)
        answers = np.zeros((n, n_classes) if n_classes else n)
        new = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
        for rows in np.array_split(np.arange(n // 2, n), _N_REFITS):
            known, asked = slice(rows[0] - self.delay), table.iloc[rows]
            model = new(n_jobs=1, verbose=-1, **settings).fit(table[known], self.labels[known])
            if n_classes:
                found = model.predict_proba(asked)[:, : model.classes_.size]
                answers[rows[:, None], model.classes_] = found
            else:
                answers[rows] = model.predict(asked)
        return answers


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)

    def _trial(self, name: str) -> _Trial:
        return _Trial(name, self._folder, self._size)

    def _answers(self, trial: _Trial) -> list[list[Array]]:
        """Ours, and ours without a history, for each seed; then the same of LightGBM."""
        ours = [[trial.ours(seed=seed, history=x) for seed in self._seeds] for x in (True, False)]
        return ours + [[trial.lightgbm(has_history)] for has_history in (True, False)]

    def logs(self) -> Iterator[Figure]:
        ratios = []
        for name, log in LOGS.items():
            every = self._answers(trial := self._trial(name))
            losses = [mean(_loss(trial.labels, each) for each in own) for own in every]
            ratios.append([loss / log.best for loss in losses])
            what = f"{name}: log loss over the best known"
            yield Figure(what, ratios[-1][0], _beside(losses), most=1.02)
            if name == "handbook":
                found = [mean(_precision(trial.labels, each) for each in own) for own in every]
                yield Figure(f"{name}: average precision", found[0], _beside(found), least=0.74)
        means = list(map(geometric_mean, zip(*ratios, strict=True)))
        yield Figure("their geometric mean", means[0], _beside(means), most=1)

    def chargebacks(self) -> Iterator[Figure]:
        """The Handbook's log. Only fraud gets a label, after 1 to 7 days."""
        trial = _Trial("handbook", self._folder, max(self._size, _THREE_WEEKS))
        paths = [self._folder / name for name in ("rows.csv", "late.csv")]
        log = trial.frame.assign(id=trial.frame.index)
        seconds = np.random.default_rng(0).integers(_DAY, 7 * _DAY, len(log))
        known = pd.to_datetime(log["TX_DATETIME"]) + pd.to_timedelta(seconds, "s")
        log.drop(columns="TX_FRAUD").to_csv(paths[0], index=False)
        log[["id", "TX_FRAUD"]].assign(known=known)[trial.labels == 1].to_csv(paths[1], index=False)
        given = {"labels": paths[1], "id": "id", "label_time": "known", "label_default": 0}
        found = [
            _precision(trial.labels, trial.answers(paths[0], seed=seed, history=history, **given))
            for seed, history in [*((seed, True) for seed in self._seeds), (0, False)]
        ]
        beside = f"{found[-1]:.3f} without a history"
        yield Figure("average precision", mean(found[:-1]), beside, least=0.82)

    def numbers(self) -> Iterator[Figure]:
        for name, most in zip(WITH_NUMBERS, (17.03, 1964), strict=True):
            every = self._answers(trial := self._trial(name))
            losses = [mean(_loss(trial.labels, each) for each in own) for own in every]
            yield Figure(f"{name}: RMSE", losses[0], _beside(losses), most=most)

    def times(self) -> Iterator[Figure]:
        """Whole commands on two CPUs, in turns."""
        write_bytecode()
        for name in LOGS | WITH_NUMBERS:
            trial = self._trial(name)
            flags = [f"--{flag}={value}" for flag, value in trial.settings.items()]
            late = ["--prequential", f"--label-delay={trial.delay}"]
            for what, more in (("backtest", late), ("hold-out", [])):
                command = [*SRMTDS, trial.path, "--learner=hybrid", *flags, *more]
                with pinned(2):
                    turns = [
                        [timed(each).seconds for each in (command, [*command, "--no-history"])]
                        for _ in self._seeds
                    ]
                kept, none = map(median, zip(*turns, strict=True))
                beside = f"{kept:.2f} s to {none:.2f} s"
                yield Figure(f"{name}, {what}: time over none", kept / none, beside, most=2.5)

    def service(self) -> Iterator[Figure]:
        """One payment with its id in each request, to two services in turns."""
        trial = _Trial("handbook", self._folder, 0.2 * self._size)
        n_asked = len(trial.frame) // 10
        trial.frame[:-n_asked].to_csv(path := self._folder / "first.csv", index=False)
        rows = trial.frame[-n_asked:].iloc[:, :-1].to_dict("records")
        requests = [request("/predict", {"rows": [x], "ids": [uuid.uuid4().hex]}) for x in rows]
        flags = []
        for history in (True, False):
            model = self._folder / f"history-{history}"
            srmtds_parallel.run(path, learner="hybrid", history=history, save=model)
            flags.append(["--from-model", model, "--state", f"{model}-state"])
        with served(*flags[0]) as first, served(*flags[1]) as second:
            clients = Client(first.port), Client(second.port)
            turns = [
                [_seconds_each(client, requests[start : start + 100]) for client in clients]
                for start in range(0, n_asked, 100)
            ]
        kept, none = map(median, zip(*turns, strict=True))
        beside = f"{1e6 * kept:.0f} us to {1e6 * none:.0f} us"
        yield Figure("one row in the service: time over none", kept / none, beside, most=1.5)

    def memory(self) -> Iterator[Figure]:
        """Logs in which each card pays about once."""
        peaks = []
        for n_cards in (max(_LEAST_ROWS, int(n * self._size)) for n in (1e6, 1e7)):
            path = self._folder / "cards.parquet"
            cards = np.random.default_rng(0).permutation(n_cards + n_cards // 10) % n_cards
            times = np.datetime64("2024-01-01T00:00:00") + np.arange(cards.size)
            log = {"time": times, "card_id": cards, "amount": cards % 977, "odd": cards % 977 > 900}
            pd.DataFrame(log).to_parquet(path, row_group_size=2**16)
            flags = "--learner=hybrid", "--prequential", "--workers=2"
            report, finished = report_of(path, *flags, watch_memory=True)
            peaks.append(finished.peak_bytes / 2**20)
        kept = report["entity_history"]["entities"]
        beside = f"{peaks[1]:.0f} MB to {peaks[0]:.0f} MB; {kept:,} entities kept"
        what = "the coordinator's memory, at ten times the entities"
        yield Figure(what, peaks[1] / peaks[0], beside, most=1.15)


def _beside(figures: list[float]) -> str:
    return "{:.4g}, {:.4g} without; LightGBM {:.4g}, {:.4g} without".format(*figures)


def _seconds_each(client: Client, requests: list[bytes]) -> float:
    started = time.perf_counter()
    for data in requests:
        client.ask(data)
    return (time.perf_counter() - started) / len(requests)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
