"""A scaling experiment, as terminal text, CSV, a plot and a page."""

import textwrap

from ..display import (
    GOOD,
    GREY,
    MODERATE,
    POOR,
    UNKNOWN,
    Page,
    Plot,
    Report,
    Section,
    Step,
    Table,
    Verdict,
    count,
    plot,
    seconds,
    table,
    write_page,
)
from ..display.plots import colour_at
from ..streams.output.tables import write_records
from ..support import plural
from .run import error_text, names_in

_PHASES = ("startup", "reading", "training", "waiting", "testing")
_KEY = (
    "Wall time is the whole command's, with the range of the repeats. Training alone starts\n"
    "from rows in memory. A speed-up is the baseline's time divided by this one: 1x is no gain.\n"
    "Efficiency is the speed-up before it, divided by the CPUs."
)
_NOTABLE_GAP, _NOISE_OF_ONE_RUN, _GOOD_EFFICIENCY = 1.05, 1.2, 0.6


def _key(report: Report) -> str:
    has_mark = any(run["oversubscribed"] for run in report["runs"])
    return _KEY + (" * More workers than CPUs." if has_mark else "")


def _name(run: Report) -> str:
    mark = "*" if run["oversubscribed"] else ""
    return f"{run['workers']}{mark}" if run["workers"] else "baseline"


def _times(report: Report) -> Table:
    header = ["workers", "CPUs", "wall", "range", "speed-up", "efficiency", "training alone"]
    rows = [
        [
            *(_name(run), run["cpus"], seconds(run["wall_seconds"])),
            f"{run['min_wall_seconds']:.2f}-{run['max_wall_seconds']:.2f}",
            *(f"{run['speedup']:.2f}x", f"{run['efficiency']:.0%}"),
            seconds(run["training_seconds"]),
            *(f"{run['training_speedup']:.2f}x", f"{run['training_efficiency']:.0%}"),
            *(count(run["rows_per_second"]), seconds(run["max_train_seconds"])),
        ]
        for run in report["runs"]
    ]
    return Table([*header, "its speed-up", "its efficiency", "rows/s", "slowest tree"], rows)


def _phases(report: Report) -> Table:
    runs = report["runs"]
    rows = [[_name(r), r["cpus"], *(seconds(r["phase_seconds"][p]) for p in _PHASES)] for r in runs]
    return Table(["workers", "CPUs", "start-up", *_PHASES[1:]], rows)


def _projection(report: Report) -> Table:
    ahead = report["projection"]
    rows = [
        [p["cpus"], seconds(p["wall_seconds"]), f"{p['speedup']:.2f}x", p["bound"]] for p in ahead
    ]
    return Table(["CPUs", "wall", "speed-up", "bound by"], rows)


def _verdict(report: Report) -> Verdict:
    baseline, *others = report["runs"]
    if not others:
        return Verdict(UNKNOWN, "Only one process was timed")
    most = max(run["speedup"] for run in others)
    best = next(run for run in others if run["speedup"] * _NOTABLE_GAP >= most)  # The fewest.
    who = f"{plural(best['workers'], 'worker')} on {plural(best['cpus'], 'CPU')}"
    grade, headline = MODERATE, "Workers make little difference to this job"
    notable = _NOISE_OF_ONE_RUN if report["repeats"] == 1 else _NOTABLE_GAP
    if best["speedup"] >= notable:
        grade = GOOD if best["efficiency"] >= _GOOD_EFFICIENCY else MODERATE
        headline = f"With {who}, this job is {best['speedup']:.2f}x as fast as in one process"
    elif best["speedup"] <= 1 / notable:
        grade, headline = POOR, "Workers make this job slower"
    findings = [
        f"One process with one thread took {seconds(baseline['wall_seconds'])}. With {who} it "
        f"took {seconds(best['wall_seconds'])}, and training alone was "
        f"{best['training_speedup']:.2f}x as fast. No other count of workers was clearly faster."
    ]
    flag = f"--workers {best['workers'] if best['speedup'] >= notable else 0}"
    steps = [Step(f"Run this job with {flag}."), Step(report["limit"])]
    if report["repeats"] == 1:
        findings.append("Each was timed only once, so a gap of a fifth may be noise.")
        steps.append(Step("For times that you can rely on, pass --repeats 5."))
    return Verdict(grade, headline, findings, steps)


def _lead(report: Report) -> str:
    runs = "one run each" if report["repeats"] == 1 else f"medians of {report['repeats']} runs"
    return (
        f"{report['settings']['trees']} {report['settings']['learner']} trees, "
        f"{report['rows']['train']:,} training rows, {runs}. All runs gave the same errors "
        f"(the model: {error_text(report, report['vote']['error_rate'])}; "
        f"a constant guess: {error_text(report, report['baseline_error_rate'])})."
    )


def render(report: Report) -> str:
    _, headline, findings, _ = _verdict(report)
    parts = [
        _lead(report),
        textwrap.fill(" ".join([f"{headline}.", *findings]), 100),
        table(*_times(report)[:2], left=1) + "\n\n" + _key(report),
        "Where the coordinator's time went:\n" + table(*_phases(report)[:2], left=1),
        textwrap.fill(report["limit"], 100),
        "A projection from the last run, not a measurement:\n" + table(*_projection(report)[:2]),
    ]
    return "\n\n".join(parts)


def write_table(report: Report, path: str) -> None:
    rows = [
        {name: x for name, x in run.items() if name != "phase_seconds"}
        | {f"{phase}_phase_seconds": x for phase, x in run["phase_seconds"].items()}
        for run in report["runs"]
    ]
    write_records(path, rows)


def _speedups(
    runs: list[Report], baseline: float, times: str
) -> tuple[list[float], list[list[float]]]:
    """The median runs' speed-ups, and how far the slowest and the fastest lie from them."""
    keys = (f"{which}{times}_seconds" for which in ("", "max_", "min_"))
    middles, least, most = ([baseline / run[key] for run in runs] for key in keys)
    return middles, [[abs(a - b) for a, b in zip(middles, x, strict=True)] for x in (least, most)]


def _draw(report: Report, drawn: Plot) -> Plot:
    (speeds, phases), runs = drawn.axes, report["runs"]
    for at, cpus in enumerate(sorted({run["cpus"] for run in runs[1:]})):
        own, on = [run for run in runs[1:] if run["cpus"] == cpus], plural(cpus, "CPU")
        workers = [run["workers"] for run in own]
        for times, form, name in (("wall", "o-", "end to end"), ("training", "s--", "training")):
            middles, spreads = _speedups(own, runs[0][f"{times}_seconds"], times)
            style = {"fmt": form, "color": colour_at(at), "capsize": 3, "label": f"{name}, {on}"}
            speeds.errorbar(workers, middles, spreads, **style)
    speeds.axhline(1, color=GREY, linewidth=0.8, label="baseline")
    speeds.set(title="speed-up; bars span the repeats", xlabel="workers", ylim=(0, None))
    speeds.set_xticks(sorted({run["workers"] for run in runs[1:]}))
    speeds.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=2,
        fontsize=8,
        handlelength=3,
        columnspacing=1,
    )
    names = [f"{_name(r)} on {r['cpus']}" if r["workers"] else "baseline" for r in runs]
    for at, phase in enumerate(_PHASES):
        starts = [sum(run["phase_seconds"][p] for p in _PHASES[:at]) for run in runs]
        phases.barh(names, [run["phase_seconds"][phase] for run in runs], left=starts, label=phase)
    phases.invert_yaxis()
    phases.set(title="where the time went", xlabel="seconds", ylabel="workers on CPUs")
    phases.legend(loc="upper center", bbox_to_anchor=(0.4, -0.2), ncols=3, fontsize=8)
    return drawn


def save_plot(report: Report, path: str) -> None:
    with plot(2, 3.7) as drawn:
        _draw(report, drawn).save(path)


def write(report: Report, path: str, command: str) -> None:
    with plot(2, 3.7) as drawn:
        image = _draw(report, drawn).image()
    calculated = "Calculated from the last run, and not measured. Take it as an upper bound."
    sections = [
        Section("Speed-up", _key(report).replace("\n", " "), image, [_times(report)]),
        Section("Where the coordinator's time went", tables=[_phases(report)]),
        Section("With more CPUs", calculated, tables=[_projection(report)]),
    ]
    page = Page("Scaling", _lead(report), _verdict(report), command, sections=sections)
    write_page(path, page, report["warnings"], names_in(report["schema"]))
