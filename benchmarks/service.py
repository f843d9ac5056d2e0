"""The service and the one-row path, with `hybrid` on Waveform's 40 columns, on 127.0.0.1.

python -m benchmarks.service [SECTION ...] [--scale X] [--seeds ROUNDS]
"""

import contextlib
import itertools
import json
import multiprocessing
import statistics
import sys
import time
import timeit
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from river import forest

from srmtds_parallel import Model
from srmtds_parallel.service.storage.versions import MOST_VERSIONS
from srmtds_parallel.streams.output.generating import generate

from .figures import Figure, run_sections, sections_of
from .served import Client, Served, request, served

_RATE = 300  # Requests a second, for latency.
_CONNECTIONS = 4


def _ids(n: int) -> list[str]:
    return [uuid.uuid4().hex for _ in range(n)]


def _rate(port: int, requests: list[bytes], n_connections: int) -> float:
    """Requests a second, with one under way on each connection."""
    clients, started = [Client(port) for _ in range(n_connections)], time.perf_counter()
    for at, data in enumerate([*requests, *[b""] * n_connections]):
        client = clients[at % n_connections]
        if at >= n_connections and client.receive() is None:
            raise RuntimeError("a request was refused")
        client.send(data)
    return len(requests) / (time.perf_counter() - started)


def _paced(port: int, requests: list[bytes], rate: float) -> list[float]:
    """Each one's latency, from when it was due. So a stall counts for all that it holds up."""
    client, started, latencies = Client(port), time.perf_counter(), []
    # Each is due at a random moment of its turn, so that two clients do not keep in step.
    turns = np.arange(len(requests)) + np.random.default_rng().random(len(requests))
    for turn, data in zip(turns.tolist(), requests, strict=True):
        due = started + turn / rate
        if (wait := due - time.perf_counter()) > 0:
            time.sleep(wait)
            due = time.perf_counter()
        client.ask(data)
        latencies.append(time.perf_counter() - due)
    return latencies


def _spread(values: list[float], unit: str = "") -> str:
    return f"{min(values):,.3g} to {max(values):,.3g}{unit}"


class Bench:
    def __init__(self, folder: Path, scale: float, n_rounds: int) -> None:
        self._folder, self._scale, self._n_rounds = folder, scale, n_rounds
        n_trained, path = self._scaled(100_000), folder / "rows.csv"
        generate(f"gen:waveform40,rows={n_trained + 20_000}", str(path))
        table = pd.read_csv(path)
        labels = table.pop(table.columns[-1])
        self._model = Model(learner="hybrid").learn(table[:n_trained], labels[:n_trained])
        self._model.save(folder / "model.srmtds")
        self._rows: list[Any] = table[n_trained:].to_dict("records")
        self._labels, self._at = labels[n_trained:].tolist(), 0

    def _scaled(self, n: int) -> int:
        return max(1, round(n * self._scale))

    def _served(self, *flags: object) -> contextlib.AbstractContextManager[Served]:
        state, model = self._folder / uuid.uuid4().hex, self._folder / "model.srmtds"
        return served("--state", state, "--from-model", model, *flags)

    def _next(self, n: int) -> tuple[list[Any], list[Any]]:
        start = self._at if self._at + n <= len(self._rows) else 0
        self._at = start + n
        return self._rows[start : self._at], self._labels[start : self._at]

    def _predictions(self, n_requests: int, n_rows: int) -> list[bytes]:
        bodies = ({"rows": self._next(n_rows)[0], "ids": _ids(n_rows)} for _ in range(n_requests))
        return [request("/predict", body) for body in bodies]

    def rates(self) -> Iterator[Figure]:
        n = self._scaled(6000)
        with self._served() as (port, _):
            for n_connections in (1, _CONNECTIONS):
                rounds = [
                    (
                        _rate(port, [request("/health")] * n, n_connections),
                        _rate(port, self._predictions(n, 1), n_connections),
                        1000 * _rate(port, self._predictions(n // 200 + 1, 1000), n_connections),
                    )
                    for _ in range(self._n_rounds)
                ]
                health, one, many = np.median(rounds, axis=0)
                shares, gains = [100 * b / a for a, b, _ in rounds], [c / b for _, b, c in rounds]
                on = f"{n_connections} connection{'s' if n_connections > 1 else ''}"
                beside = f"{_spread(shares)}; {one:,.0f} against {health:,.0f} a second"
                what = f"one row with an id, % of /health, {on}"
                yield Figure(what, statistics.median(shares), beside, least=45)
                beside = f"{_spread(gains)}; {many:,.0f} rows a second"
                what = f"1,000 rows with ids, times one row, {on}"
                yield Figure(what, statistics.median(gains), beside, least=10)
        yield from self._learning()

    def latency(self) -> Iterator[Figure]:
        n = self._scaled(10 * _RATE)
        with self._served() as (port, _):
            # The rows in a request, the labels a second, and the most that the ratio may be.
            for size, rate, most in ((1, _RATE, 2), (1000, 5000, 4)):
                rounds = [
                    (self._p99(port, n, []), self._p99(port, n, *self._flow(port, n, size, rate)))
                    for _ in range(self._n_rounds)
                ]
                ratios, (quiet, busy) = [b / a for a, b in rounds], 1000 * np.median(rounds, axis=0)
                beside = f"{_spread(ratios)}; {busy:.2f} against {quiet:.2f} ms"
                what = f"p99 with {rate:,} labels a second in requests of {size:,}, times none"
                yield Figure(what, statistics.median(ratios), beside, most=most)

    def _flow(self, port: int, n: int, size: int, rate: int) -> tuple[list[bytes], float]:
        """Requests that label waiting rows for as long as `n` predictions take, and their rate."""
        client, requests = Client(port), []
        for _ in range(n * rate // (_RATE * size) + 1):
            (rows, labels), ids = self._next(size), _ids(size)
            client.ask(request("/predict", {"rows": rows, "ids": ids}))
            requests.append(request("/labels", {"ids": ids, "labels": labels}))
        return requests, rate / size

    def _p99(self, port: int, n: int, labels: list[bytes], rate: float = 1) -> float:
        requests, context = self._predictions(n, 1), multiprocessing.get_context("fork")
        labeller = context.Process(target=_paced, args=(port, labels, rate))
        labeller.start()
        latencies = _paced(port, requests, _RATE)
        labeller.join()
        (client := Client(port)).wait_until_learned()
        client.ask(request("/versions"))  # Or this round's checkpoint would fall into the next.
        time.sleep(2 * self._scale)  # So would the wiping of its log.
        return float(np.quantile(latencies, 0.99))

    def replica(self) -> Iterator[Figure]:
        """Each label comes as the last has taken effect, which is when it has longest to wait."""
        with (
            self._served() as leader,
            served("--state", self._folder / "replica", "--follow", leader.url) as replica,
        ):
            client, seconds = Client(replica.port), []

            def version(ids: list[str] | None = None) -> int:
                reply = client.ask(request("/predict", {"rows": self._next(1)[0], "ids": ids}))
                return int(json.loads(reply)["model_version"])

            for _ in range(self._scaled(20) * self._n_rounds):
                before, label = version(ids := _ids(1)), self._labels[self._at - 1]
                started = time.perf_counter()
                client.ask(request("/labels", {"ids": ids, "labels": [label]}))
                while version() == before:
                    time.sleep(1 / _RATE)
                seconds.append(time.perf_counter() - started)
            what = "seconds from a label to a replica's answers, at most"
            yield Figure(what, max(seconds), f"median {statistics.median(seconds):.2f}", most=5)
            n = self._scaled(3000)
            questions = [request("/predict", {"rows": self._next(1)[0]}) for _ in range(n)]
            for what, same in (("with an id", None), ("without", questions)):
                own, other = (
                    _rate(each.port, same or self._predictions(n, 1), _CONNECTIONS)
                    for each in (replica, leader)
                )
                beside = f"{own:,.0f} against {other:,.0f} a second"
                yield Figure(f"one row {what}, replica over leader", own / other, beside)

    def _learning(self) -> Iterator[Figure]:
        parts = [self._next(1000) for _ in range(self._scaled(200))]
        requests = [request("/learn", {"rows": rows, "labels": labels}) for rows, labels in parts]
        with self._served() as (port, _):
            client, started = Client(port), time.perf_counter()
            for data in requests:
                client.ask(data)
            client.wait_until_learned()
            yield Figure(
                "rows learned a second", 1000 * len(parts) / (time.perf_counter() - started)
            )

    def one_row(self) -> Iterator[Figure]:
        peer, n = forest.ARFClassifier(seed=1), self._scaled(10_000)
        for row, label in zip(self._rows[:n], self._labels, strict=False):
            peer.learn_one(row, label)

        def seconds(predict: Callable[[Any], object]) -> float:
            rows = itertools.cycle(self._rows[n:])
            predict(next(rows))
            return timeit.timeit(lambda: predict(next(rows)), number=n) / n

        live = Model.load(self._folder / "model.srmtds", vote="live")
        for vote, model, least in (("settled", self._model, 1), ("live", live, -np.inf)):
            pairs = [
                (seconds(model.predict), seconds(peer.predict_one)) for _ in range(self._n_rounds)
            ]
            ratios, (own, other) = [b / a for a, b in pairs], 1e6 * np.median(pairs, axis=0)
            beside = f"{_spread(ratios)}; {own:.0f} against {other:.0f} µs"
            what = f"Model.predict of a dict, {vote} vote, times as fast as River's forest"
            yield Figure(what, statistics.median(ratios), beside, least=least)

    def endurance(self) -> Iterator[Figure]:
        """A million events at a steady rate. A fifth get their labels, a second late."""
        n_requests, size, rate, n_late = max(8, self._scaled(2000)), 500, 20, 20
        late, sizes, state = [], [], self._folder / "endurance"
        with self._served("--state", state, "--label-ttl", 5) as (port, pid):
            client, process, started = Client(port), psutil.Process(pid), time.perf_counter()
            for at in range(n_requests):
                time.sleep(max(0, started + at / rate - time.perf_counter()))
                (rows, labels), ids = self._next(size), _ids(size)
                client.ask(request("/predict", {"rows": rows, "ids": ids}))
                late.append(request("/labels", {"ids": ids[::5], "labels": labels[::5]}))
                if len(late) > n_late:
                    client.ask(late.pop(0))
                memory = sum(each.memory_info().rss for each in (process, *process.children()))
                sizes.append((memory, _size_of(state)))
        # The first quarter ends with the first checkpoint. Each later one has another.
        _, second, _, last = (np.array(part) / 2**20 for part in np.array_split(sizes, 4))
        for at, name in enumerate(["memory", "disk"]):
            early, end = np.median(second[:, at]), np.median(last[:, at])
            beside = (
                f"{early:,.0f} to {end:,.0f} MB; at most {max(x[at] for x in sizes) / 2**20:,.0f}"
            )
            yield Figure(f"{name}, last quarter over second", end / early, beside, most=1.15)
        beside = f"{_size_of(state / 'versions') / 2**20:,.0f} MB more on the disk"
        yield Figure("kept versions", len([*state.glob("versions/*")]), beside, most=MOST_VERSIONS)


def _size_of(folder: Path) -> int:
    total = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # A checkpoint has just been renamed.
            total += path.stat().st_size
    return total


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
