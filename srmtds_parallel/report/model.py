"""A model's description, as terminal text or as a Graphviz drawing."""

from typing import Any

from ..display.text import count, number, percent, printable, table
from ..support import plural
from ..support.values import format_size
from .run import describe_data, with_kinds

Node = dict[str, Any]
_NO_ROWS = "no rows"


def _answer(node: Node) -> str:
    if node.get("mean") is not None:
        return f"{number(node['mean'])} (the mean of {node['rows']:,})"
    if node["class"] is None:
        return _NO_ROWS
    return f"{printable(node['class'])} ({node['share']:.0%} of {node['rows']:,})"


def tree_text(nodes: list[Node], deepest: int = 1000) -> str:
    def line(test: str, node: Node) -> str:
        """An exported booster has no rows to count."""
        return test if _answer(nodes[0]) == _NO_ROWS and nodes[1:] else f"{test}: {_answer(node)}"

    lines = [line("all rows", nodes[0])]
    for node in nodes[1:]:
        if node["level"] <= deepest:
            test = printable(f"{nodes[node['parent']]['attribute']} {node['test']}")
            lines.append("|  " * (node["level"] - 2) + line(test, node))
    return "\n".join(lines)


def render(model: dict[str, Any]) -> str:
    if "tree" in model:
        return tree_text(model["tree"]["nodes"])
    settings = model["settings"] | {"max_memory": format_size(model["settings"]["max_memory"])}
    kinds = {attribute["name"]: attribute["kind"] for attribute in model["schema"]["attributes"]}
    attributes = [[name, kinds[name], percent(x)] for name, x in model["importance"].items()]
    trees = [
        [tree["tree"], count(tree["nodes"]), tree["height"], format_size(tree["model_bytes"])]
        for tree in model["trees"]
    ]
    classes = model["schema"]["classes"]
    parts = [
        describe_data(model) + ("\nClasses: " + printable(", ".join(classes)) if classes else ""),
        table(
            ["setting", "value"], [[k.replace("_", "-"), v] for k, v in settings.items()], left=2
        ),
        table(["attribute", "kind", "importance"], attributes, left=2),
        table(*with_kinds(["tree", "nodes", "height", "memory"], trees, model["trees"])),
    ]
    if model["is_export"]:
        n_batch = sum("batch" in tree.get("kind", "") for tree in model["trees"])
        members = (
            [f"{len(trees) - n_batch} of the {settings['trees']} members"]
            if trees[n_batch:]
            else []
        )
        kept = " and ".join(members + ([plural(n_batch, "batch booster")] if n_batch else []))
        parts.insert(0, f"This is an export, which only predicts. It has {kept}.")
    return "\n\n".join(parts)


def _label(*lines: str) -> str:
    """A DOT string. Graphviz reads backslashes and character entities even inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


def render_dot(model: dict[str, Any]) -> str:
    lines = ["digraph tree {", "  rankdir=LR;", '  node [shape=box, fontname="Helvetica"];']
    for node in model["tree"]["nodes"]:
        if node["attribute"] is None:
            lines.append(f"  {node['node']} [label={_label(_answer(node))}, style=rounded];")
        else:
            lines.append(f"  {node['node']} [label={_label(node['attribute'])}];")
        if node["parent"] is not None:
            lines.append(f"  {node['parent']} -> {node['node']} [label={_label(node['test'])}];")
    return "\n".join([*lines, "}"])
