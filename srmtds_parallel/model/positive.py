"""The positive class of a saved model, and predictions by a threshold on its probability."""

import numpy as np

from .._names import listing, quoted
from .._types import Array
from ..errors import InputError
from ..streams.rows.schema import Schema
from ..trees.core.importance import subtree_counts
from .state import ModelState


def class_named(name: str | None, schema: Schema) -> int | None:
    if name is None:
        return None
    if (code := schema.classes.find_loosely(name)) is None:
        raise InputError(no_such_class(name, schema.target, schema.classes.names))
    return code


def no_such_class(name: str, target: str, classes: list[str]) -> str:
    return (
        f"--positive {quoted(name)} is no class of {quoted(target)}, which has {listing(classes)}"
    )


def rarer(names: list[str], n_rows: Array) -> int:
    """Of two classes. With as many rows each, the one whose name sorts last."""
    return max((0, 1), key=lambda code: (-n_rows[code], names[code]))


def rarer_in_training(model: ModelState) -> int:
    names, counts = model.schema.classes.names, model.summary.rows.counts[0]
    if len(names) != 2:
        raise InputError(f"--threshold needs --positive, to say which class: {listing(names)}")
    n_rows = np.array(
        [counts["n_of_first_class"], counts["n_offered"] - counts["n_of_first_class"]]
    )
    if counts["n_offered"] < model.n_rows:  # Version 0.1 did not count them, but its trees did.
        n_rows = model.weight_totals.by_class
        if not n_rows.any():
            trees = (tree for member in model.members for tree in model.learner.trees(member))
            n_rows = sum((subtree_counts(tree)[0] for tree in trees), n_rows)
    return rarer(names, n_rows)


def predicted_classes(votes: Array, positive: int | None, threshold: float | None) -> Array:
    """The positive class where it reaches the threshold, and otherwise the likeliest other one."""
    if threshold is not None and positive is not None:
        votes = votes.copy()
        votes[:, positive] = np.where(votes[:, positive] >= threshold, np.inf, -np.inf)
    codes: Array = votes.argmax(axis=1)
    return codes
