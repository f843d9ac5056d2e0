"""The whole graph: the settled vote of a predictor. See `Voting.combining`."""

import json

import numpy as np

from ..._version import __version__
from ...errors import InputError
from ...refit.frozen import FrozenFit
from ...refit.mixing import learned_weight
from ...streams.values import as_text
from ...support import quoted
from ...trees.boosting.frozen import FrozenBooster
from ..predictor import Predictor
from . import boosters, fits, refusals
from .graph import Graph, whole
from .inputs import Features
from .refusals import OTHERWISE

_LARGEST_FILE = 2**31 - 1  # Of Protocol Buffers.


def _mixed(graph: Graph, own: str, width: int, fit: FrozenFit, fitted: str, weight: float) -> str:
    """As `mixing.mix`: classes that the fit lacks keep their share."""
    if (n_known := fit.n_outputs) < width:
        others = graph.columns(own, range(n_known, width))
        known = graph("Max", graph("Sub", np.float64(1), graph.row_sums(others)), np.float64(0))
        fitted = graph.joined([graph("Mul", fitted, known), others])
    return graph("Add", own, graph("Mul", graph("Sub", fitted, own), np.float64(weight)))


def onnx_file(predictor: Predictor, names_people: bool) -> bytes:
    """`predictor` has the settled vote, of a learner with fits."""
    schema, (final, weight, running) = predictor.schema, predictor.fits
    width, output = (
        (1, "prediction") if schema.has_numeric_target else (schema.n_strata, "probabilities")
    )
    fit, weight = (final, weight) if final else (running, learned_weight(predictor.voting.evidence))
    long = [x if isinstance(x, FrozenBooster) else x[0] for x in predictor.members.values()]
    refusals.check_columns(predictor, [fit] if fit else [], long)
    refusals.check_names(predictor, names_people)
    names = [attribute.name for attribute in schema.inputs]
    if output in names:
        raise InputError(f"the column {quoted(output)} has the name of the ONNX output. Rename it")
    if not names or (predictor.options.is_median and not final):
        lacks = "batch boosters, for which --max-memory was too small" if names else "any column"
        raise InputError(f"this model is not written as ONNX, since it lacks {lacks}; {OTHERWISE}")
    graph, n_features = Graph(names), len(predictor.encoder.features)
    features = Features(graph, predictor)
    vote = fits.predictions(graph, features, fit, n_features) if fit else None
    if long:
        [booster] = long
        own = boosters.predictions(graph, features, booster, width)
        vote = _mixed(graph, own, width, fit, vote, weight) if fit and vote else own
    elif fit and vote and fit.n_outputs < width:
        vote = graph("Pad", vote, whole(0, 0, 0, width - fit.n_outputs))
    assert vote is not None
    model = graph.model(vote, output, width)
    model.producer_name, model.producer_version = "srmtds-parallel", __version__
    about = {"target": schema.target}
    if not schema.has_numeric_target:
        about["classes"] = json.dumps(schema.labels, default=as_text)
    about["categories"] = json.dumps(
        {x.name: x.categories.names for x in schema.inputs if x.categories}
    )
    for key, value in about.items():
        model.metadata_props.add(key=key, value=value)
    if model.ByteSize() > _LARGEST_FILE:
        raise InputError("the model is over ONNX's limit of 2 GB. Train it with a lower --effort")
    data: bytes = model.SerializeToString()
    return data
