"""The reply to `/predict`."""

from typing import Any

import numpy as np

from .._types import Array
from ..model.explaining import Explainer
from ..settings import Settings
from ..streams.output.predictions import class_texts
from ..streams.rows.batch import Batch
from ..streams.rows.schema import Schema
from ..streams.values import as_text


class Replies:
    """For one schema. An earlier answer may have fewer classes."""

    def __init__(self, schema: Schema, settings: Settings) -> None:
        self.schema, self._settings = schema, settings
        self._labels = [as_text(x) if isinstance(x, bytes) else x for x in schema.labels]
        self._keys = class_texts(schema)

    def of_votes(self, votes: list[list[float]]) -> dict[str, Any]:
        """NaN becomes null in JSON."""
        if self._settings.is_regression:
            reply: dict[str, Any] = {
                "predictions": [vote[0] for vote in votes],
                "probabilities": None,
            }
            if self._settings.interval is not None:
                reply["intervals"] = [vote[1:] or [None, None] for vote in votes]
            return reply
        labels, keys = self._labels, self._keys
        return {
            "predictions": [labels[vote.index(max(vote))] if vote else None for vote in votes],
            "probabilities": [dict(zip(keys, vote)) for vote in votes],  # noqa: B905
        }

    def explanations(
        self, explainer: Explainer, batch: Batch, vote: Array, n_reasons: int
    ) -> list[dict[str, Any] | None]:
        """Of the number; or of the positive class if there is one, or else of the predicted one."""
        settings, codes = self._settings, vote.argmax(axis=1)
        if settings.is_regression:
            codes[:] = 0
        elif settings.positive is not None:
            positive = self.schema.classes.find_loosely(settings.positive)
            codes[:] = codes if positive is None else positive
        bases, effects = explainer.explain(batch, codes)
        orders = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :n_reasons].tolist()
        return [
            {
                "class": None if settings.is_regression else self._labels[code],
                "base": base,
                "effects": {explainer.names[at]: own[at] for at in order},
            }
            for code, base, own, order in zip(
                codes, bases.tolist(), effects.tolist(), orders, strict=True
            )
        ]
