"""A saved model described in its user's own names."""

from typing import Any

import numpy as np

from ..encoders.features import Feature
from ..errors import InputError
from ..streams.rows import is_sealed
from ..support import Array
from ..support.declarations import LEARNER
from ..support.discretion import HIDDEN_VALUE
from ..trees.core import BINARY, DISCRETE, Tree
from ..trees.core.importance import subtree_counts
from .counters import trust_in_features
from .objective import objective_of
from .state import ModelState, rules_of

_PUBLIC_DIGITS = 4


def check_tree_number(model: ModelState, number: int | None) -> None:
    if number is not None and not 0 <= number < len(model.members):
        raise InputError(f"--tree must be from 0 to {len(model.members) - 1}, not {number}")
    if number in model.lacking_members:
        raise InputError(
            f"this export lacks member {number}: it has only the members of the settled vote. "
            "Use the model that it came from, or export that with --all-members"
        )


def importance(model: ModelState) -> dict[str, float]:
    """Shares that sum to one, largest first; all zero if nothing has been learned."""
    learner, totals = model.learner, np.zeros(len(model.schema.attributes))
    attributes = model.encoder.features["attribute"][: model.layout.n_attributes]
    trust = np.ones(attributes.size)
    if not learner.tests_importance:
        trust = model.reference.trust if model.reference else trust_in_features(model.summary)
    for member in filter(None, model.members) if model.layout.n_attributes else []:
        np.add.at(totals, attributes, learner.importance(member) * trust[: attributes.size])
    names = (attribute.name for attribute in model.schema.attributes)
    pairs = zip(names, (totals / (totals.sum() or 1)).tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def describe(model: ModelState, tree: int | None = None, is_public: bool = False) -> dict[str, Any]:
    """Describe a model, and with a member's number as `tree`, the nodes of its first tree.

    What `is_public` has no rare category, and rounds thresholds, which may be a row's own value.
    """
    check_tree_number(model, tree)
    model = model._replace(schema=model.discreet_schema()) if is_public else model
    learner = model.learner
    in_force = learner.settings_in_force()
    if "vote" in model.settings.description.uses:
        in_force["vote"] = (
            "settled" if model.voting(model.settings).options().is_settled else "live"
        )
    description = {
        "settings": model.settings.as_dict(LEARNER) | rules_of(model) | in_force,
        "is_export": model.is_export,
        "rows": {"train": model.n_rows},
        "schema": model.schema.for_report(model.encoder.hashed_numbers(model.schema)),
        "importance": importance(model),
        "trees": [
            {"tree": n} | learner.describe(each) for n, each in enumerate(model.members) if each
        ],
    }
    if tree is not None and (trees := learner.trees(model.members[tree])):
        description["tree"] = {"tree": tree, "nodes": describe_nodes(trees[0], model, is_public)}
    return description


def _number(x: float) -> str:
    """Short, unless that would name another threshold."""
    short = f"{x:.12g}"
    return short if abs(float(short) - x) <= 4 * np.spacing(abs(x)) else repr(x)


def _branches(
    tree: Tree, node: Any, categories: list[str] | None, is_public: bool
) -> dict[int, str]:
    """The test that leads to each child."""
    names = categories or []

    def category(code: int) -> str:
        name = names[code] if code < len(names) else f"#{code}"
        return HIDDEN_VALUE if is_sealed(name) else name

    if node["kind"] == DISCRETE:
        table = tree.branches[node["branches"] :][: node["n_branches"]].tolist()
        places = {child: place for place, child in enumerate(table) if child > 0}
        return {to: f"= {category(at - 1)}" if at else "is missing" for to, at in places.items()}
    cut, first = float(node["cut"]), int(node["first"])
    if categories is not None and cut < 0:
        return {first + 1: "is missing", first: "is not missing"}
    if categories is not None:
        return {first + 1: f"= {category(int(cut))}", first: f"is not {category(int(cut))}"}
    shown = _number(float(f"{cut:.{_PUBLIC_DIGITS}g}") if is_public else cut)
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
