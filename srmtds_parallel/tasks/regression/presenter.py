"""What a report of regression has of its own: its main figures, and the plots of its page."""

from collections.abc import Iterator
from typing import Any

from ...display import BLUE, GREY, ORANGE, Report, Section, Step, Table, number, percent, plot
from ...display.text import table
from ...evaluation.metrics import telling
from ...learners.hyperparameters import ABSOLUTE_LOSS
from ...settings import Settings
from ..presenter import Change, Figure, LiveMeasure, Presenter, Show, has_late_labels
from . import forecast_report, verdict
from .quantiles import name_of


class NumberPresenter(Presenter):
    error_name = error_axis = "RMSE"
    baseline = "always predicting the mean"
    curve_baselines = (("mean_rmse", "the mean"), ("previous_value_rmse", "previous value"))

    def live_measure(self, settings: Report) -> LiveMeasure:
        if settings["horizon"]:
            return LiveMeasure("WAPE", "wape", "the last known value", "last_value_wape", True)
        return LiveMeasure("RMSE", "rmse", "always the mean", "mean_rmse", is_root=True)

    def baseline_of(self, settings: Report) -> str:
        if settings["horizon"]:
            return "the better of two naive forecasts: the last known value, and a season before"
        return "always predicting the mean, or for the MAE the median"

    def describe_target(self, schema: Report) -> str:
        return "a number"

    def other_figures(self, metrics: Report) -> list[str]:
        coverage = (
            [] if metrics["coverage"] is None else [f"coverage {percent(metrics['coverage'])}"]
        )
        return [f"MAE {number(metrics['mae'])}", *coverage]

    def describe_previous(self, metrics: Report) -> str:
        if (wape := metrics.get("last_value_wape")) is not None:
            return f"each series' last known value has a WAPE of {percent(wape)}"
        rmse = metrics["previous_value_rmse"]
        return "" if rmse is None else f"the previous value {number(rmse)}"

    def compared_metrics(self, settings: Report) -> dict[str, tuple[str, Show]]:
        found: dict[str, tuple[str, Show]] = (
            {"WAPE": ("wape", percent)} if settings["horizon"] else {}
        )
        return found | ({"coverage": ("coverage", percent)} if _band(settings) else {})

    def headlines(self, report: dict[str, Any], vote_remark: str) -> list[tuple[str, str, str]]:
        settings, metrics = report["settings"], report["metrics"]
        r2 = "-" if metrics["r2"] is None else f"{metrics['r2']:.4g}"
        lines = [
            ("RMSE of the vote", number(metrics["rmse"]), vote_remark),
            ("RMSE of the mean", number(metrics["mean_rmse"]), "always predicting the mean"),
        ]
        if settings.get("horizon"):  # The mean of all series is no baseline for any of them.
            lines = [*forecast_report.headlines(report), lines[0]]
        if (previous := metrics["previous_value_rmse"]) is not None:
            remark = "always predicting the previous value"
            remark += ", as if labels were prompt" if has_late_labels(report) else ""
            lines.append(("RMSE of the previous", number(previous), remark))
        lines.append(("MAE", number(metrics["mae"]), "" if settings.get("horizon") else f"R² {r2}"))
        if metrics["coverage"] is not None:
            width = number(metrics["interval_width"])
            remark = f"of the {_band(settings)}s; their mean width is {width}"
            lines.append(("Coverage", percent(metrics["coverage"]), remark))
        if (loss := metrics.get("pinball_loss")) is not None:
            lines.append(("Pinball loss", number(loss), "the mean over the quantiles"))
        return lines

    def figures(self, metrics: Report, settings: Report) -> list[Figure]:
        is_forecast, units = metrics["wape"] is not None, "in the target's units. Lower is better."
        of_mean, of_median = (
            "" if is_forecast else number(metrics.get(key)) for key in ("mean_rmse", "median_mae")
        )
        errors = [
            Figure("RMSE", number(metrics["rmse"]), of_mean, f"The typical error, {units}"),
            Figure("MAE", number(metrics["mae"]), of_median, f"The mean error, {units}"),
        ]
        errors = errors[::-1] if settings["loss"] == ABSOLUTE_LOSS else errors
        own = list(forecast_report.figures(metrics, settings)) if is_forecast else errors
        if metrics["coverage"] is not None and (band := _band(settings)):
            width = number(metrics["interval_width"])
            scale = f"The share of true values within the {band}s, whose mean width is {width}."
            own.insert(2, Figure("Coverage", percent(metrics["coverage"]), "", scale))
        if is_forecast:
            own += errors
        elif metrics["r2"] is not None:
            scale = "The share of the variance that it explains. 1 is perfect."
            own.append(Figure("R²", f"{metrics['r2']:.3g}", "0", scale))
        if (loss := metrics.get("pinball_loss")) is not None:
            own.append(Figure("Pinball loss", number(loss), "", f"The quantiles' error, {units}"))
        return own

    def findings(self, metrics: Report, settings: Report, has_late_labels: bool) -> Iterator[str]:
        own = telling(metrics, settings)
        return verdict.findings(own, settings["loss"], _level(settings), has_late_labels)

    def changes(self, before: Report, now: Report, n_before: int, n_now: int) -> Iterator[Change]:
        return verdict.changes(before, now, n_before, n_now)

    def steps(self, report: Report, model: str) -> Iterator[Step]:
        settings = report["settings"]
        if settings["interval"] or not settings["quantiles"]:
            level = settings["interval"] or 0.9
            yield Step(
                f"Predict new rows, with bounds for {100 * level:g}% of the true values:",
                f"srmtds predict {model} NEW_ROWS --interval {level:g}",
            )

    def tables(self, report: Report) -> Iterator[str]:
        yield from forecast_report.tables(report)
        if report["metrics"].get("quantiles"):
            yield table(*_quantiles(report), left=1)

    def sections(self, report: Report, plots: Report, of_stream: list[Section]) -> list[Section]:
        own, sample = (
            [*forecast_report.sections(report, plots, _band(report["settings"]))],
            plots["sample"],
        )
        if report["metrics"].get("quantiles"):
            note = "Below q0.05 should lie 5% of the true values, and so on."
            of_stream = [
                Section("Quantiles", note, tables=[Table(*_quantiles(report))]),
                *of_stream,
            ]
        return own + ([_sample_section(report, sample)] if sample["row"] else []) + of_stream


def _level(settings: Report) -> float | None:
    own = {name: settings[name] for name in ("task", "interval", "quantiles")}
    return Settings(**own).band_level


def _band(settings: Report) -> str:
    """Such as "90% interval", if there is one."""
    level = _level(settings)
    return f"{100 * level:g}% {'interval' if settings['interval'] else 'band'}" if level else ""


def _quantiles(report: Report) -> tuple[list[str], list[list[object]]]:
    rows: list[list[object]] = [
        [name_of(each["quantile"]), percent(each["share_below"]), number(each["pinball_loss"])]
        for each in report["metrics"]["quantiles"]
    ]
    return ["quantile", "targets below it", "pinball loss"], rows


def _sample_section(report: dict[str, Any], sample: dict[str, list[float]]) -> Section:
    rows, targets, predictions = sample["row"], sample["target"], sample["prediction"]
    residuals = [true - predicted for true, predicted in zip(targets, predictions, strict=True)]
    dots = {"s": 7, "color": BLUE, "alpha": 0.5 if len(rows) > 200 else 0.9, "linewidths": 0}
    with plot(2, 3.6) as drawn:
        against, over_time = drawn.axes
        against.scatter(targets, predictions, **dots)
        ends = _limits(targets + predictions)
        against.plot(ends, ends, color=ORANGE, linewidth=1)
        against.set(title="predicted against true", xlabel="true", ylabel="predicted")
        against.set(xlim=ends, ylim=ends)
        over_time.scatter(rows, residuals, **dots)
        over_time.axhline(0, color=GREY, linewidth=1)
        over_time.set(
            title="residuals, in the order of the rows",
            xlabel="tested rows",
            ylim=_limits(residuals),
        )
        over_time.set(ylabel="true - predicted")
        over_time.xaxis.set_major_formatter("{x:,.0f}")
        for axis in (against.xaxis, against.yaxis, over_time.yaxis):
            axis.set_major_formatter("{x:,.10g}")
        against.locator_params(axis="x", nbins=4)
        over_time.locator_params(axis="x", nbins=6)
        n_tested, (low, high) = report["rows"]["test"], ends
        note = f"{len(rows):,} of the {n_tested:,} tested rows, drawn at random."
        notes = ["A perfect model would have every point on the lines."]
        notes += [note] if len(rows) < n_tested - report["rows"]["unanswered"] else []
        if n_beyond := sum(not low <= true <= high for true in targets):
            notes.append(f"Targets far from the rest are off the scale: {n_beyond:,}.")
        return Section("Predictions", " ".join(notes), drawn.image())


def _limits(values: list[float]) -> tuple[float, float]:
    """Axis limits that show all values, but for any that would squeeze the rest into a line."""
    ordered = sorted(values)
    low, high = ordered[len(ordered) // 200], ordered[-1 - len(ordered) // 200]
    reach = 5 * (high - low)
    near = [x for x in ordered if low == high or low - reach <= x <= high + reach]
    margin = max(0.04 * (near[-1] - near[0]), 1e-9 * abs(near[0])) or 1
    return near[0] - margin, near[-1] + margin
