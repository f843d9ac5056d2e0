"""The report of a run, as a page."""

from collections.abc import Sequence
from typing import Any

from ..display import Report
from ..display.page import Section, command_line, write_page
from ..display.plots import GREY, ORANGE, named_bars, numbered_bars, plot
from ..settings import Settings
from ..support.values import format_size
from . import curves
from .model import tree_text
from .run import describe_data, headlines, leads_with_the_paper, task_in, tree_table

_MOST_ATTRIBUTES = 20


def _trees(report: Report) -> Section:
    trees, is_tested = report["trees"], report["best_tree"] is not None
    phase, what = ("train", "training") if report["rows"]["train"] else ("test", "testing")
    with plot(1 + is_tested) as drawn:
        times = [tree[f"{phase}_seconds"] for tree in trees]
        numbered_bars(drawn.axes[-1], times, f"{what}, CPU seconds", "tree")
        if is_tested:
            axes = drawn.axes[0]
            presenter = task_in(report).presenter
            unit, title = presenter.error_unit, presenter.error_axis
            bars = numbered_bars(axes, [unit * t["error_rate"] for t in trees], title, "tree")
            best = bars[[tree["tree"] for tree in trees].index(report["best_tree"])]
            best.set(color=ORANGE, label="best tree")
            vote = axes.axhline(unit * report["vote"]["error_rate"], color="black", label="vote")
            axes.margins(y=0.22)
            axes.legend(handles=[best, vote], ncols=2, loc="upper right")
        header, rows = tree_table(report)
        return Section("Trees", image=drawn.image(), header=header, rows=rows)


def _memory(report: Report) -> Section:
    cap, busy = report["settings"]["max_memory"], {tree["worker"] for tree in report["trees"]}
    workers = [worker for worker in report["workers"] if worker["worker"] in busy]
    members = report["trees"]
    owned = [[t["model_bytes"] for t in members if t["worker"] == w["worker"]] for w in workers]
    with plot(2, 2.5) as drawn:
        trees, processes = drawn.axes
        numbered_bars(trees, [sum(sizes) / 2**20 for sizes in owned], "trees, MB", "worker")
        places, caps = range(len(owned)), [len(sizes) * cap / 2**20 for sizes in owned]
        trees.bar(places, caps, fill=False, edgecolor=GREY, linestyle="--", label="cap")
        trees.set(yscale="log", ylim=(min(map(sum, owned)) / 2**20 / 10, 8 * max(caps)))
        trees.yaxis.set_major_formatter("{x:g}")
        trees.minorticks_off()
        trees.legend(loc="upper right")
        peaks = [worker["peak_memory_bytes"] / 2**20 for worker in workers]
        numbered_bars(processes, peaks, "whole process at its peak, MB", "worker")
        largest = format_size(max(map(max, owned)))
        note = f"The largest member has {largest} of {format_size(cap)}."
        return Section("Memory", note, drawn.image())


def _importance(model: dict[str, Any]) -> Section:
    shares = list(model["importance"].items())[:_MOST_ATTRIBUTES]
    with plot(1, 0.4 + 0.21 * len(shares)) as drawn:
        names = [name for name, _ in shares]
        named_bars(drawn.axes[0], names, [100 * x for _, x in shares], "", "%.1f%%")
        is_cut = len(shares) < len(model["importance"])
        note = f"The {len(shares)} most important." if is_cut else ""
        return Section("Attribute importance", note, drawn.image())


def write(
    report: Report,
    model: dict[str, Any],
    data: Sequence[str],
    settings: Settings,
    model_path: str | None = None,
) -> None:
    """`model` is the description of the model, with its best tree. `evaluate` gives its path."""
    task = task_in(report)
    sections = task.presenter.sections(report, model, list(curves.sections(report, task)))
    sections.append(_importance(model))
    sections.insert(0 if leads_with_the_paper(report) else len(sections), _trees(report))
    if tree := model.get("tree"):
        top = tree_text(tree["nodes"], deepest=4)
        [member] = (each for each in report["trees"] if each["tree"] == tree["tree"])
        is_booster = "booster" in member.get("kind", "")
        what = "the newest of many trees in booster" if is_booster else "tree"
        sections.append(Section(f"The top of {what} {tree['tree']}", text=top))
    command, words = ("run", data) if model_path is None else ("evaluate", [model_path, *data])
    repeat = command_line(command, words, settings.explicit_values())
    sections += [_memory(report), Section("To repeat this run", text=repeat)]
    title = f"{model_path or report['settings']['learner']} on {', '.join(data)}"
    lead = describe_data(report)
    if report["interrupted"]:
        lead += "\nInterrupted: these are the rows read so far."
    schema, cards = report["schema"], headlines(report)
    names = [schema["target"], *schema["ignored"], *model["importance"], *(schema["classes"] or ())]
    write_page(str(settings.report), title, lead, cards, sections, report["warnings"], names)
