"""The sections of a run's page that show the model's members: errors, times, splits and memory."""

from collections.abc import Iterator
from typing import Any

from ..display import Report, Section, Table
from ..display.plots import GREY, INK, ORANGE, numbered_bars, plot
from ..support.values import format_size
from ..tasks.base import task_in
from .model import tree_text
from .run import tree_table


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
            best.set(color=ORANGE)
            axes.axhline(unit * report["vote"]["error_rate"], color=INK)
        note = "A booster, which has many trees, counts as one here." if "kind" in trees[0] else ""
        legend = [("the best tree", ORANGE), ("all together", "var(--ink)")] if is_tested else []
        return Section("Trees", note, drawn.image(), [Table(*tree_table(report))], legend)


def _memory(report: Report) -> Section:
    cap, busy = report["settings"]["max_memory"], {tree["worker"] for tree in report["trees"]}
    workers = [worker for worker in report["workers"] if worker["worker"] in busy]
    members = report["trees"]
    owned = [[t["model_bytes"] for t in members if t["worker"] == w["worker"]] for w in workers]
    with plot(2, 2.5) as drawn:
        trees, processes = drawn.axes
        numbered_bars(
            trees, [sum(sizes) / 2**20 for sizes in owned], "trees, MB; dashed: their cap", "worker"
        )
        places, caps = range(len(owned)), [len(sizes) * cap / 2**20 for sizes in owned]
        trees.bar(places, caps, fill=False, edgecolor=GREY, linestyle="--")
        trees.set(yscale="log", ylim=(max(min(map(sum, owned)), 1) / 2**20 / 10, 8 * max(caps)))
        trees.yaxis.set_major_formatter("{x:g}")
        trees.minorticks_off()
        peaks = [worker["peak_memory_bytes"] / 2**20 for worker in workers]
        numbered_bars(processes, peaks, "whole process at its peak, MB", "worker")
        largest = format_size(max(map(max, owned)))
        note = f"The largest tree or booster takes {largest}, of a cap of {format_size(cap)}."
        return Section("Memory", note, drawn.image())


def sections(report: Report, model: dict[str, Any]) -> Iterator[Section]:
    """`model` is its description, with the nodes of its best tree."""
    yield _trees(report)
    if tree := model.get("tree"):
        [member] = (each for each in report["trees"] if each["tree"] == tree["tree"])
        what = "one tree of booster" if "booster" in member.get("kind", "") else "tree"
        yield Section(f"The top of {what} {tree['tree']}", text=tree_text(tree["nodes"], deepest=4))
    yield _memory(report)
