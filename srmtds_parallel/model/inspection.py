"""A saved model described in its user's own names."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..refit.fitting import in_turn
from ..refit.inspection import describe_boosters
from ..support.declarations import LEARNER
from .counters import trust_in_features
from .nodes import describe_batch_nodes, describe_nodes
from .state import ModelState, rules_of


def _with_final(model: ModelState) -> ModelState:
    """A checkpoint may have neither members nor a fit to show."""
    if model.members or model.fits.final or not (refitter := model.refitter()):
        return model
    refitter.final(model.n_rows, in_turn)
    return model._replace(refit=refitter.state())


def _boosters(model: ModelState) -> list[dict[str, Any]]:
    """The final fit's batch boosters are numbered after the members."""
    described = describe_boosters(final.fits[0]) if (final := model.fits.final) else []
    return [{"tree": at} | each for at, each in enumerate(described, len(model.members))]


def check_tree_number(model: ModelState, number: int | None) -> None:
    if number is None:
        return
    if not 0 <= number < (n := len(model.members) + len(_boosters(_with_final(model)))):
        raise InputError(f"--tree must be from 0 to {n - 1}, not {number}")
    if model.members and number in model.lacking_members:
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
    has_part = model.layout.n_attributes and not (model.refit and model.refit.answers_alone)
    for member in filter(None, model.members) if has_part else []:
        np.add.at(totals, attributes, learner.importance(member) * trust[: attributes.size])
    if model.refit and model.refit.weight:
        own = refitter.importance() if (refitter := model.refitter()) else model.refit.importance
        totals += model.refit.weight * (own - totals) if own.size else 0
    names = (attribute.name for attribute in model.schema.attributes)
    pairs = zip(names, (totals / (totals.sum() or 1)).tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def describe(model: ModelState, tree: int | None = None, is_public: bool = False) -> dict[str, Any]:
    """Describe a model, and with a member's number as `tree`, the nodes of its first tree.

    What `is_public` has no rare category, and rounds thresholds, which may be a row's own value.
    """
    check_tree_number(model := _with_final(model), tree)
    model = model._replace(schema=model.discreet_schema()) if is_public else model
    learner = model.learner
    in_force = learner.settings_in_force()
    if "vote" in model.settings.description.uses:
        in_force["vote"] = (
            "settled" if model.voting(model.settings).options().is_settled else "live"
        )
    tracker, hashed = model.tracker, model.encoder.hashed_numbers(model.schema)
    description = {
        "settings": model.settings.as_dict(LEARNER) | rules_of(model) | in_force,
        "is_export": model.is_export,
        "rows": {"train": model.n_rows},
        "schema": model.schema.for_report(hashed, tracker.entities if tracker else ()),
        "entity_history": tracker and tracker.for_report(model.features),
        "importance": importance(model),
        "trees": [
            {"tree": n} | learner.describe(each) for n, each in enumerate(model.members) if each
        ]
        + _boosters(model),
    }
    if tree is not None and tree >= len(model.members):
        nodes = describe_batch_nodes(model, tree - len(model.members), is_public)
        description["tree"] = {"tree": tree, "nodes": nodes}
    elif tree is not None and (trees := learner.trees(model.members[tree])):
        description["tree"] = {"tree": tree, "nodes": describe_nodes(trees[0], model, is_public)}
    return description
