"""Whether a classifier is good, and the sentences that say why."""

import math
from collections.abc import Iterator

import numpy as np

from ...display import GOOD, MODERATE, POOR, count, share
from ...evaluation.baselines import RANKS_WELL, Metrics, Shortfall
from ...support import listing, plural, quoted
from ..presenter import Change
from .baselines import RARE
from .main_classes import main_classes

_GOOD_AUC, _GOOD_ERROR_RATIO, _LEVEL_RATIO = 0.8, 0.5, 0.9
_GOOD_PRECISION, _GOOD_LIFT = 0.3, 5.0  # An average precision, and its ratio to chance.
_LEAST_POSITIVE_ROWS, _WEAK_RECALL = 10, 0.5
_NOTABLE_AUC, _NOTABLE_RATIO = 0.02, 1.2  # Smaller changes are none, however many rows show them.


def is_rare(metrics: Metrics) -> bool:
    """Whether the positive class is so rare that the error says little."""
    return metrics["auc"] is not None and (metrics.get("positive_share") or 1) < RARE


def _auc_error(metrics: Metrics, n_rows: int) -> float:
    """The standard error of the positive class's AUC (Hanley and McNeil, 1982)."""
    auc, n_positive = metrics["auc"], metrics["positive_share"] * n_rows
    n_negative = n_rows - n_positive
    of_positives = (n_positive - 1) * (auc / (2 - auc) - auc**2)
    of_negatives = (n_negative - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    variance = (auc * (1 - auc) + of_positives + of_negatives) / (n_positive * n_negative)
    return math.sqrt(max(variance, 0))


def _has_ranking(metrics: Metrics) -> bool:
    return metrics["positive"] is not None and metrics["auc"] is not None


def _n_rows(metrics: Metrics) -> int:
    return sum(map(sum, metrics["confusion"]))


def _n_outside_majority(metrics: Metrics) -> int:
    return _n_rows(metrics) - max(map(sum, metrics["confusion"]))


def grade(metrics: Metrics, shortfall: Shortfall | None) -> str | None:
    if _n_outside_majority(metrics) < _LEAST_POSITIVE_ROWS:
        return None
    error, baseline = 1 - metrics["accuracy"], 1 - metrics["majority_accuracy"]
    if not shortfall and error <= _GOOD_ERROR_RATIO * baseline:
        return GOOD
    if not _has_ranking(metrics):
        ranks_well = (metrics["auc"] or 0) >= _GOOD_AUC
        return MODERATE if ranks_well or not shortfall else POOR
    auc, least = metrics["auc"], metrics["auc"] - 2 * _auc_error(metrics, _n_rows(metrics))
    good_precision = max(_GOOD_PRECISION, _GOOD_LIFT * metrics["positive_share"])
    ranks_well = auc >= _GOOD_AUC or metrics["average_precision"] >= good_precision
    if ranks_well and least > RANKS_WELL and (is_rare(metrics) or not shortfall):
        return GOOD
    return MODERATE if not shortfall or (auc >= RANKS_WELL and least > 0.5) else POOR


def _of_the_error(metrics: Metrics) -> str:
    error, baseline = 1 - metrics["accuracy"], 1 - metrics["majority_accuracy"]
    majority = quoted(max(metrics["per_class"], key=lambda each: each["rows"])["class"])
    text = (
        f"It is wrong on {share(error)} of the rows. Always answering {majority}, the most common "
        f"class, is wrong on {share(baseline)}"
    )
    if error < 0.99 * baseline:
        text += f", so the model avoids {share(1 - error / baseline, 0)} of those mistakes"
    return text + "."


def _of_the_ranking(metrics: Metrics) -> str:
    name, rate = quoted(metrics["positive"]), metrics["positive_share"]
    text = (
        f"It ranks a row of the class {name} above one of another class {share(metrics['auc'], 0)} "
        "of the time (the AUC), where guessing gives 50%."
    )
    if not is_rare(metrics):
        return text
    text += f" Only {share(rate)} of the rows are {name}"
    if line := next((x for x in metrics["budgets"] or () if x["budget"] >= min(rate, 0.1)), None):
        found = share(line["recall"], 0)
        return f"{text}, and the top {100 * line['budget']:g}% of its ranking hold {found} of them."
    return (
        f"{text}, so guessing gives an average precision of {rate:.3f}. The model's is "
        f"{metrics['average_precision']:.3f}."
    )


def _of_the_classes(metrics: Metrics) -> Iterator[str]:
    """What a figure over many classes would hide."""
    classes = metrics["per_class"]
    main = [classes[at] for at in main_classes(np.array([each["rows"] for each in classes]))]
    judged = [each for each in main if each["rows"] >= _LEAST_POSITIVE_ROWS]
    weakest = min(judged, key=lambda each: each["recall"], default=None)
    if main[2:] and weakest and weakest["recall"] < _WEAK_RECALL:
        found, name = share(weakest["recall"], 0), quoted(weakest["class"])
        yield f"Its weakest class is {name}: it finds {found} of its {count(weakest['rows'])} rows."
    if strays := [each["class"] for each in classes if each["rows"] and each not in main]:
        yield f"The AUC leaves out labels with too few rows: {listing(strays, 3)}."


def findings(metrics: Metrics, has_late_labels: bool) -> Iterator[str]:
    if (n := _n_outside_majority(metrics)) < _LEAST_POSITIVE_ROWS:
        yield (
            f"The test has {plural(n, 'row')} outside the most common class, and a verdict needs "
            f"{count(_LEAST_POSITIVE_ROWS)}."
        )
    texts = [_of_the_error(metrics), *([_of_the_ranking(metrics)] if _has_ranking(metrics) else [])]
    yield from texts[::-1] if is_rare(metrics) else texts
    yield from _of_the_classes(metrics)
    is_level = 1 - metrics["accuracy"] > _LEVEL_RATIO * (1 - metrics["majority_accuracy"])
    if is_level and _has_ranking(metrics) and metrics["auc"] >= RANKS_WELL:
        yield "So use its ranking, and not the class that it finds likeliest."
    previous = metrics.get("previous_label_accuracy")
    if previous is not None and previous > metrics["majority_accuracy"] and not has_late_labels:
        yield f"Repeating the previous row's label is wrong on {share(1 - previous)}."


def changes(before: Metrics, now: Metrics, n_before: int, n_now: int) -> Iterator[Change]:
    if _has_ranking(before) and _has_ranking(now):
        chance = math.hypot(_auc_error(before, n_before), _auc_error(now, n_now))
        gain = now["auc"] - before["auc"]
        is_clear = abs(gain) > max(_NOTABLE_AUC, 2 * chance)
        yield Change("AUC", f"{before['auc']:.3f}", f"{now['auc']:.3f}", gain if is_clear else 0)
    old, new = 1 - before["accuracy"], 1 - now["accuracy"]
    chance = math.sqrt(old * (1 - old) / n_before + new * (1 - new) / n_now)
    is_clear = abs(new - old) > 2 * chance and max(old, new) > _NOTABLE_RATIO * min(old, new)
    # More of a rare class brings more errors, for the baseline too.
    old_base, new_base = (1 - each["majority_accuracy"] for each in (before, now))
    is_clear &= (new - old) * (new * old_base - old * new_base) > 0
    yield Change("error", share(old), share(new), old - new if is_clear else 0)
