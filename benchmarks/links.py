"""A cluster behind slow links, beside the time that its bytes alone would take."""

import json
import statistics
from collections.abc import Iterator

from .cluster import cluster_on
from .commands import SRMTDS, timed
from .hosts import three_hosts
from .ratios import Line

_N_TREES, _ROW_BYTES, _ANSWER_BYTES = 100, 174, 12  # For Waveform-21.


def calculated_and_measured(n_rows: int, n_rounds: int) -> Iterator[Line]:
    """Testing then training on two hosts, so that each link carries half of the answers."""
    job = [f"gen:waveform21,rows={n_rows}", "--learner=adaptive", "--prequential", "--json"]
    link_bytes = _ROW_BYTES + _ANSWER_BYTES * _N_TREES / 2
    with three_hosts() as (first, links), cluster_on(first, [x.worker for x in links]) as cluster:

        def micros() -> float:
            command = [*first.prefix, *SRMTDS, *job, "--trees", _N_TREES, "--scheduler", cluster[0]]
            phases = json.loads(timed(command).output)["phase_seconds"]
            return float(1e6 * (sum(phases.values()) - phases["startup"]) / n_rows)

        micros()
        for megabits in (10_000, 1000, 100, 30):
            for link in links:
                link.slow_to(megabits)
            times, calculated = [micros() for _ in range(n_rounds)], 8 * link_bytes / megabits
            remark = (
                f"{statistics.median(times) / calculated:.2f} times the link's {calculated:.3g}"
            )
            yield Line(f"a row's time behind links of {megabits:,} Mbit/s", times, " us", remark)
