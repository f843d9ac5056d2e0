"""A scaling experiment, as terminal text, CSV, a plot and a page."""

from ..display import GREY, Plot, Report, Section, count, plot, seconds, table, write_page
from ..streams.output.tables import write_records
from ..support import plural
from .run import error_text

Table = tuple[list[str], list[list[object]]]
_PHASES = ("startup", "reading", "training", "waiting", "testing")
_KEY = (
    "Wall time is the whole command's. Training alone starts from rows in memory, so it owes\n"
    "nothing to parsing threads. A speed-up is the baseline's time divided by this one, and each\n"
    "efficiency (eff.) is the speed-up before it divided by the CPUs."
)


def _key(report: Report) -> str:
    has_mark = any(run["oversubscribed"] for run in report["runs"])
    return _KEY + (" * More workers than CPUs." if has_mark else "")


def _name(run: Report) -> str:
    mark = "*" if run["oversubscribed"] else ""
    return f"{run['workers']}{mark}" if run["workers"] else "baseline"


def _times(report: Report) -> Table:
    header = ["workers", "CPUs", "wall", "spread", "speed-up", "eff.", "alone", "speed-up", "eff."]
    return [*header, "rows/s", "max/tree"], [
        [
            *(_name(run), run["cpus"], seconds(run["wall_seconds"])),
            f"{run['min_wall_seconds']:.2f}-{run['max_wall_seconds']:.2f}",
            *(
                f"{run['speedup']:.2f}x",
                f"{run['efficiency']:.0%}",
                seconds(run["training_seconds"]),
            ),
            *(f"{run['training_speedup']:.2f}x", f"{run['training_efficiency']:.0%}"),
            *(count(run["rows_per_second"]), seconds(run["max_train_seconds"])),
        ]
        for run in report["runs"]
    ]


def _phases(report: Report) -> Table:
    runs = report["runs"]
    rows = [[_name(r), r["cpus"], *(seconds(r["phase_seconds"][p]) for p in _PHASES)] for r in runs]
    return ["workers", "CPUs", "start-up", *_PHASES[1:]], rows


def _projection(report: Report) -> Table:
    ahead = report["projection"]
    rows = [
        [p["cpus"], seconds(p["wall_seconds"]), f"{p['speedup']:.2f}x", p["bound"]] for p in ahead
    ]
    return ["CPUs", "wall", "speed-up", "bound by"], rows


def _lead(report: Report) -> str:
    return (
        f"{report['settings']['trees']} {report['settings']['learner']} trees, "
        f"{report['rows']['train']:,} training rows, "
        f"median of {report['repeats']}. All runs gave the same errors "
        f"(vote: {error_text(report, report['vote']['error_rate'])}; "
        f"baseline guess: {error_text(report, report['baseline_error_rate'])})."
    )


def render(report: Report) -> str:
    parts = [
        _lead(report),
        table(*_times(report), left=1) + "\n\n" + _key(report),
        "Where the coordinator's time went, in the median run:\n" + table(*_phases(report), left=1),
        report["limit"],
        "A projection from these parts, not a measurement:\n" + table(*_projection(report)),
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
            style = {"fmt": form, "color": f"C{at}", "capsize": 3, "label": f"{name}, {on}"}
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
    baseline, best = report["runs"][0], max(report["runs"], key=lambda run: run["speedup"])
    where = f"workers: {_name(best)}; CPUs: {best['cpus']}"
    cards = [
        ("Baseline", seconds(baseline["wall_seconds"]), "one process, one thread"),
        ("Best speed-up", f"{best['speedup']:.2f}x", where),
        ("Training alone", f"{best['training_speedup']:.2f}x", "the same run, from rows in memory"),
        ("Rows a second", count(best["rows_per_second"]), "end to end"),
    ]
    with plot(2, 3.7) as drawn:
        image = _draw(report, drawn).image()
        calculated = "Calculated from the parts above, not measured."
        sections = [
            Section("Speed-up", _key(report).replace("\n", " "), image, *_times(report)),
            Section("Where the coordinator's time went", report["limit"], None, *_phases(report)),
            Section("Projection", calculated, None, *_projection(report)),
            Section("To repeat this", text=command),
        ]
    write_page(path, "Scaling", _lead(report), cards, sections, report["warnings"])
