"""The nodes of a model's tree, with their tests in the user's own names."""

import functools
from typing import Any

import numpy as np

from ..encoders.features import Feature
from ..refit.fit import Fit
from ..refit.inspection import Node, first_tree
from ..refit.keys import NONE
from ..streams.rows import EncodedBatch, is_sealed
from ..support import Array
from ..support.discretion import HIDDEN_VALUE
from ..trees.core import BINARY, DISCRETE, ONE_ROW, Tree
from ..trees.core.importance import subtree_counts
from .objective import objective_of
from .state import ModelState

_PUBLIC_DIGITS = 4


def _number(x: float) -> str:
    """Short, unless that would name another threshold."""
    short = f"{x:.12g}"
    return short if abs(float(short) - x) <= 4 * np.spacing(abs(x)) else repr(x)


def _threshold(cut: float, is_public: bool) -> str:
    return _number(float(f"{cut:.{_PUBLIC_DIGITS}g}") if is_public else cut)


def _category(names: list[str], code: int) -> str:
    name = names[code] if code < len(names) else f"#{code}"
    return HIDDEN_VALUE if is_sealed(name) else name


def _branches(
    tree: Tree, node: Any, categories: list[str] | None, is_public: bool
) -> dict[int, str]:
    """The test that leads to each child."""
    category = functools.partial(_category, categories or [])
    if node["kind"] == DISCRETE:
        table = tree.branches[node["branches"] :][: node["n_branches"]].tolist()
        places = {child: place for place, child in enumerate(table) if child > 0}
        return {to: f"= {category(at - 1)}" if at else "is missing" for to, at in places.items()}
    cut, first = float(node["cut"]), int(node["first"])
    if categories is not None and cut < 0:
        return {first + 1: "is missing", first: "is not missing"}
    if categories is not None:
        return {first + 1: f"= {category(int(cut))}", first: f"is not {category(int(cut))}"}
    shown = _threshold(cut, is_public)
    tests = {first: f"< {shown}", first + 1: f">= {shown}"}
    tests[int(node["if_missing"])] += " or missing"
    return tests


def _attribute(
    model: ModelState, features: list[Feature], at: int
) -> tuple[str, str, list[str] | None]:
    """The name of what a node tests, the part of that, and its categories."""
    if at >= model.layout.n_attributes:
        return model.learner.own_attributes[at - model.layout.n_attributes], "", None
    feature, schema = features[at], model.schema
    part = f"{feature.part_name(schema)} " if feature.part else ""
    return schema.attributes[feature.attribute].name, part, feature.categories(schema)


def describe_nodes(tree: Tree, model: ModelState, is_public: bool = False) -> list[dict[str, Any]]:
    """A tree's nodes, depth first. `test` is on the parent's attribute; `class` is the majority."""
    schema, features = model.schema, model.features
    totals, described = subtree_counts(tree), list[dict[str, Any]]()
    pending: list[tuple[int | None, int | None, str | None, Array]] = [(0, None, None, totals[0])]
    while pending:
        at, parent, test, counts = pending.pop()
        number, level = len(described), 1 if parent is None else described[parent]["level"] + 1
        entry = {"node": number, "parent": parent, "level": level, "test": test, "attribute": None}
        if at is not None and (node := tree.nodes[at])["kind"] >= BINARY:
            attribute = int(node["attribute"])
            entry["attribute"], part, categories = _attribute(model, features, attribute)
            branches = _branches(tree, node, categories, is_public)
            if node["kind"] == DISCRETE:  # The spare branch, which the node itself predicts for.
                rare = [to for to, text in branches.items() if is_public and HIDDEN_VALUE in text]
                others = tree.counts[at] + sum(totals[to] for to in rare)
                branches = {to: text for to, text in branches.items() if to not in rare}
                pending.append((None, number, f"{part}is anything else", others))
            for child, text in reversed(branches.items()):
                pending.append((child, number, part + text, totals[child]))
        described.append(entry | objective_of(model.settings).describe_node(counts, schema))
    return described


def _statistic(model: ModelState, fit: Fit, column: int) -> tuple[str, str]:
    """The name of the columns that a statistic is of, and which it is."""
    sources, schema, features = fit.encoding.sources, model.schema, model.features
    source = sources[(sources["column"] != NONE) & (sources["column"] <= column)][-1]
    feature, line, other_feature, other_line, has_words, first, _ = source.item()
    names = [
        schema.attributes[
            features[at].attribute if at != NONE else fit.encoding.attributes[own]
        ].name
        for at, own in ((feature, line), (other_feature, other_line))
        if max(at, own) != NONE
    ]
    if column - first == fit.encoding.statistics.shape[1] - 1:
        return " and ".join(names), "count "
    label = column - first + (fit.n_classes == 2)
    of_class = f" for {schema.classes.names[label]}" if fit.n_classes else ""
    return " and ".join(names), f"{'words' if has_words else 'target'} score{of_class} "


def _batch_tests(model: ModelState, fit: Fit, node: Node, is_public: bool) -> tuple[str, str, str]:
    """What a batch booster's node tests; and the tests for outside it, and for inside."""
    plain, categories = fit.encoding.plain, None
    if node.column < plain.size:
        feature = model.features[plain["feature"][node.column]]
        name, categories = (
            model.schema.attributes[feature.attribute].name,
            feature.categories(model.schema),
        )
        part = f"{feature.part_name(model.schema)} " if feature.part else ""
    else:
        name, part = _statistic(model, fit, node.column)
    if not node.high:
        return name, f"{part}is not missing", f"{part}is missing"
    if categories is not None:
        category = _category(categories, node.low - 1)
        return name, f"{part}is not {category}", f"{part}= {category}"
    edge = float(fit.encoding.edges[node.column].take(node.high + 1, mode="clip"))
    cut = _threshold(np.inf if np.isnan(edge) else edge, is_public)
    missing = (" or missing", "") if node.low else ("", " or missing")
    return name, f"{part}>= {cut}{missing[0]}", f"{part}< {cut}{missing[1]}"


def describe_batch_nodes(model: ModelState, booster: int, is_public: bool) -> list[dict[str, Any]]:
    """As `describe_nodes`, for the first tree of one of the final fit's boosters."""
    assert model.refit is not None
    fit, d, objective = model.refit.final, len(model.features), objective_of(model.settings)
    rows = EncodedBatch(np.zeros((d, 0)), np.zeros(0, np.int32), np.zeros(0))
    if refitter := model.refitter():
        rows = refitter.sample.weighted(np.arange(refitter.sample.n_kept), d)
    assert rows.weights is not None
    labels, described, tests = rows.labels[:, None], list[dict[str, Any]](), list[list[str]]()
    terms = (
        labels == np.arange(model.layout.n_classes) if fit.n_classes else np.c_[labels**0, labels]
    )
    terms = terms * rows.weights[:, None] / ONE_ROW
    for number, node in enumerate(first_tree(fit, booster, rows)):
        attribute, *own = (
            (None,) if node.column == NONE else _batch_tests(model, fit, node, is_public)
        )
        level, test = 1, None
        if node.parent is not None:
            level, test = described[node.parent]["level"] + 1, tests[node.parent][node.is_inside]
        entry = {
            "node": number,
            "parent": node.parent,
            "level": level,
            "test": test,
            "attribute": attribute,
        }
        described.append(
            entry | objective.describe_node(terms[node.rows].sum(axis=0), model.schema)
        )
        tests.append(own)
    return described
