"""One version of the model, as it answers requests: in the service that learns, or in a replica."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..model.contexts import form_of, packed_contexts, unpacked
from ..model.explaining import Explainer
from ..model.history.tracker import Tracker
from ..model.predictor import Predictor
from ..model.reference import Reference
from ..streams.rows import NO_LABEL, EncodedBatch
from ..support import Array
from ..tasks.base import Replies, task_of
from .priority import Priority
from .requests.reading import Reader

Reply = dict[str, Any]


class Answerer:
    """Its `reader` is for one thread at a time."""

    def __init__(
        self,
        version: int,
        predictor: Predictor,
        reader: Reader,
        reference: Callable[[], Reference | None],
        earlier: "Answerer | None" = None,
    ) -> None:
        """The `predictor` keeps contexts. `reference` is called for the first explanation."""
        self.version, self.predictor, self.reader = version, predictor, reader
        self._reference, self._for_questions = reference, predictor.without_context()
        settings = predictor.settings
        self.replies: Replies = (
            earlier.replies
            if earlier and earlier.reader is reader
            else task_of(settings).replies(reader.schema, settings)
        )
        self.asks_few_members = len(self._for_questions.members) < len(predictor.members)
        self._explainer: Explainer | None = None
        self._used = set[bool]()  # Whether single rows have had whole contexts, and whether not.

    def get_ready(self, earlier: "Answerer | None", priority: Priority) -> None:
        """Spare the first requests the making of workspaces, if they are like the earlier ones."""
        for is_whole in earlier._used.copy() if earlier else ():
            priority.give_way()
            (self.predictor if is_whole else self._for_questions).get_ready()

    @property
    def needs_history(self) -> bool:
        features = self.predictor.encoder.features
        return bool(self.predictor.settings.horizon) or any(x.is_derived for x in features)

    def predict(
        self, batch: EncodedBatch, has_ids: bool, defers: bool = False
    ) -> tuple[Array, list[bytes]]:
        """The predictions, and the contexts with which rows that have ids are to wait.

        If it `defers`, those lack the live vote's inputs.
        """
        self._used.add(is_whole := has_ids and not defers)
        predictor = self.predictor if is_whole else self._for_questions
        if not has_ids:
            return predictor.predict(batch), []
        context = predictor.context_of(batch)
        return context.predictions, packed_contexts(context, predictor)

    @functools.cached_property
    def _example(self) -> bytes:
        values = np.full((len(self.reader.schema.attributes), 1), np.nan)
        return self.predict(EncodedBatch(values, np.full(1, NO_LABEL, np.int32)), True)[1][0]

    @functools.cached_property
    def has_inputs(self) -> bool:
        """Whether its whole contexts have any."""
        [example] = unpacked([self._example], self.predictor.settings, self.reader.schema)
        return bool(example.inputs.size)

    def predictions_in(self, contexts: list[bytes]) -> Array | None:
        """The predictions in a replica's contexts. None unless this model could have made those."""
        form, size = form_of(self._example), len(self._example)
        if not all(len(each) == size and each.startswith(form) for each in contexts):
            return None
        [context] = unpacked(contexts, self.predictor.settings, self.reader.schema)
        numbers = [context.predictions, *context.encodings.values()]
        is_sound = np.isfinite(context.inputs).all() and not any(np.isinf(x).any() for x in numbers)
        return context.predictions if is_sound else None

    def first_prediction(self, context: bytes) -> list[float]:
        [first] = unpacked([context], self.predictor.settings, self.reader.schema)
        found: list[float] = first.predictions[0].tolist()
        return found

    def explanations(
        self, batch: EncodedBatch, predictions: Array, n_reasons: int, tracker: Tracker | None
    ) -> list[Reply | None] | None:
        if not (n_reasons and self.predictor.n_rows):
            return None
        if self._explainer is None:
            predictor = self.predictor.without_context(self.predictor.options.without_bounds())
            self._explainer = Explainer(predictor, self._reference(), "the model", tracker)
        explainer, (columns, classes) = self._explainer, self.replies.explained(predictions)
        found = explainer.explain(batch, columns)
        bases, effects, texts = found.reasons(n_reasons)
        names = ([explainer.names[at] for at in order] for order in found.order(n_reasons).tolist())
        by_name = (
            dict(zip(*own, strict=True)) for own in zip(names, effects.tolist(), strict=True)
        )
        return [
            {"class": name, "base": base, "effects": own, "reasons": reasons}
            for name, base, own, reasons in zip(
                classes, bases.tolist(), by_name, texts, strict=True
            )
        ]

    def reply(
        self, predictions: list[Any], explanations: list[Reply | None] | None = None
    ) -> Reply:
        reply = self.replies.of(predictions)
        reply["explanations"], reply["model_version"] = explanations, self.version
        return reply
