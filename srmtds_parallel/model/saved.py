"""A model as plain data: what a model file holds, and what an ensemble can start from."""

from typing import Any, NamedTuple

import numpy as np

from ..settings import LEARNER, Settings
from ..streams.schema import Attribute, Codes, Schema
from ..trees.binning import Binner, Watch
from ..trees.layout import Array, Layout
from ..trees.storage import Tree
from . import checks, codec, file
from .learners import plant


class Saved(NamedTuple):
    settings: Settings  # Those of the learner, the words for missing values, the weight column.
    schema: Schema
    layout: Layout
    watch: Watch
    weights: Array  # float64 (trees,): the vote's
    totals: Array  # float64 (2 + classes,): see `weighing.weigh`
    trees: list[Tree]

    @property
    def n_rows(self) -> int:
        return int(self.watch.clock["n_rows"][0])


def encode(model: Saved, run: dict[str, Any] | None = None) -> file.Body:
    """`run` says how far the run that made the model had got."""
    schema = model.schema
    return {
        "settings": model.settings.as_dict(LEARNER, "missing", "weight"),
        "schema": {
            "target": schema.target,
            "columns": schema.columns,
            "ignored": schema.ignored,
            "empty": schema.empty,
            "attributes": [
                [a.name, a.categories and a.categories.names] for a in schema.attributes
            ],
            "classes": schema.classes.names,
            "label_type": schema.label_type,
        },
        "layout": codec.encode(model.layout),
        "watch": codec.encode(model.watch),
        "weights": codec.encode_array(model.weights),
        "totals": codec.encode_array(model.totals),
        "trees": [codec.encode(tree) for tree in model.trees],
        "run": run,
    }


def _texts(items: Any) -> list[str]:
    checks.require(isinstance(items, list) and all(isinstance(i, str) for i in items), "names")
    return list(items)


def _decode_schema(data: dict[str, Any]) -> Schema:
    target, label_type = _texts([data["target"], data["label_type"]])
    attributes = [
        Attribute(_texts([name])[0], None if categories is None else Codes(_texts(categories)))
        for name, categories in data["attributes"]
    ]
    columns, ignored, empty = (_texts(data[name]) for name in ("columns", "ignored", "empty"))
    classes = Codes(_texts(data["classes"]))
    return Schema(target, columns, ignored, empty, attributes, classes, label_type)


def decode(body: file.Body, name: str) -> Saved:
    """A model whose every shape and index has been checked."""
    with file.blamed_on(name):
        settings, layout = (
            Settings.of(body["settings"]),
            codec.decode(body["layout"], Layout.empty()),
        )
        like = plant(settings, 0, Layout.empty())
        model = Saved(
            settings=settings,
            schema=_decode_schema(body["schema"]),
            layout=layout,
            watch=codec.decode(body["watch"], Binner().watch),
            weights=codec.decode_array(body["weights"], np.empty(0)),
            totals=codec.decode_array(body["totals"], np.empty(0)),
            trees=[codec.decode(tree, like) for tree in body["trees"]],
        )
        checks.check_shared(model.schema, layout, model.watch)
        checks.require(len(model.trees) == settings.trees, "the number of trees")
        checks.check_weights(model.weights, model.totals, settings.trees, layout.n_classes)
        like = plant(settings, 0, layout)
        for tree in model.trees:
            checks.check_tree(tree, like, layout, settings)
    return model


def load(path: str) -> Saved:
    return decode(file.read(path), path)
