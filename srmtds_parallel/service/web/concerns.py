"""*Concerns*: signs that the answers or the labels have gone wrong, though nothing has failed."""

import math
from collections.abc import Iterator

from ...display import number, share
from ...evaluation.baselines import is_short_of
from ...evaluation.metrics import Sums
from ...support import plural
from ...tasks.presenter import LiveMeasure
from .timeline import Timeline, figures_of

_LEAST_LABELS, _FEW_UNMATCHED = 100, 20
_NOTABLE_SHARE = 0.01  # Of the labels, or of the requests.


def _of_quality(sums: Sums, measure: LiveMeasure) -> Iterator[str]:
    figures, show = figures_of(sums, measure), share if measure.is_share else number
    own, baseline = figures[measure.key], figures[measure.baseline_key]
    if own is None or sums.rows < _LEAST_LABELS:
        return
    chance = 3 / math.sqrt(sums.rows)
    if measure.is_loss:
        is_worse = own > (1 + chance) * baseline
    else:
        is_worse = own < baseline - chance * math.sqrt(1 - own)
    if is_worse:
        yield (
            f"On the latest labels the model does worse than a simple guess. {measure.name}: "
            f"{show(own)}; {measure.baseline}: {show(baseline)}."
        )


def concerns(
    timeline: Timeline, measure: LiveMeasure, level: float | None, n_unknown: int
) -> Iterator[str]:
    """The bounds should hold the share `level`. `n_unknown` labels have never found a row."""
    yield from _of_quality(sums := timeline.recent_sums(), measure)
    if level and sums.bounded and is_short_of(level, sums.covered / sums.bounded, sums.bounded):
        yield (
            f"The bounds held only {share(sums.covered / sums.bounded, 0)} of the latest true "
            f"values. They should hold {100 * level:g}%."
        )
    n_unmatched = min(n_unknown, timeline.total("unmatched"))
    if n_unmatched > max(_NOTABLE_SHARE * timeline.total("labels"), _FEW_UNMATCHED):
        yield (
            f"{plural(n_unmatched, 'label')} of the last 24 hours matched no id. Unless the model "
            "never had their rows, check that /predict and /labels get the same ids."
        )
    if (n_late := timeline.total("late")) > _NOTABLE_SHARE * timeline.total("labels"):
        yield (
            f"{plural(n_late, 'label')} of the last 24 hours came too late to be used. Raise "
            "--label-ttl."
        )
    if (n_refused := timeline.total("refused")) > _NOTABLE_SHARE * timeline.total("requests"):
        yield (
            f"{plural(n_refused, 'request')} of the last 24 hours got a refusal. Each reply has "
            "the cause."
        )
