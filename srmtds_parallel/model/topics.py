"""The players of an explanation, and the words for their effects.

Each attribute is a player. So is each *topic* of a history, such as a card's events or its labels.
A topic's effect counts under its column, and can give that column's reason its words.
"""

import numpy as np

from ..encoders.features import FIRST_DERIVED
from ..support import Array
from .history.history import History
from .history.reasons import PLAINNESS, phrase
from .history.tracker import Tracker
from .predictor import Predictor

# A bare name says less than a topic's words, and so its own effect must be far larger to prevail.
_CLAIM_OF_A_NAME = 0.2


class Topics:
    def __init__(self, predictor: Predictor, background: Array, tracker: Tracker | None) -> None:
        """`background` has usual values of the features: (features, rows)."""
        schema, self._history = predictor.schema, tracker.history if tracker else None
        self._target, self._derived = schema.target, schema.derived
        self._names = [attribute.name for attribute in schema.attributes]
        players = {(at, ""): at for at in range(len(self._names))}
        # For each topic, its features' places in a batch's history, and their usual values.
        self._features: dict[int, list[tuple[int, Array]]] = {}
        of_features = []
        for feature, usual in zip(predictor.encoder.features, background, strict=True):
            place = feature.part - FIRST_DERIVED
            topic = schema.derived[place].topic if feature.is_derived else ""
            of_features.append(
                player := players.setdefault((feature.attribute, topic), len(players))
            )
            if topic:
                self._features.setdefault(player, []).append((place, usual))
        self.players = np.array(of_features, np.int64)  # Of the features.
        self.attributes = np.array([at for at, _ in players], np.int64)  # Of the players.

    def by_attribute(self, effects: Array) -> Array:
        """Add up the players' effects, (rows, players)."""
        totals = effects[:, : len(self._names)].copy()
        for player in self._features:
            totals[:, self.attributes[player]] += effects[:, player]
        return totals

    def reasons(self, attributes: Array, effects: Array, features: Array | None) -> list[list[str]]:
        """The words for some `attributes` of each row, (rows, n), from its history's `features`."""
        texts = [[self._names[at] for at in own] for own in attributes.tolist()]
        if not self._features or features is None:
            return texts
        assert self._history is not None
        signs = np.sign(np.take_along_axis(self.by_attribute(effects), attributes, axis=1))
        is_own = self.attributes == attributes[:, :, None]
        claims = signs[:, :, None] * effects[:, None]
        claims[:, :, : len(self._names)] *= _CLAIM_OF_A_NAME
        leading = np.where(is_own, claims, -np.inf).argmax(axis=2)
        for player in self._features:
            rows, ranks = np.nonzero(leading == player)
            if not isinstance(self._history, History):
                for row, rank in zip(rows, ranks, strict=True):
                    texts[row][rank] += f": {self._derived[self._features[player][0][0]].topic}"
                continue
            places = self._most_telling(player, features[rows])
            subjects = self._history.recipe.formulas.features["subject"]
            for row, rank, place in np.column_stack([rows, ranks, places]).tolist():
                if not np.isnan(features[row, subjects == subjects[place]]).all():  # It has one.
                    words = phrase(self._history, place, float(features[row, place]), self._target)
                    texts[row][rank] += f": {words}"
        return texts

    def _most_telling(self, player: int, features: Array) -> Array:
        """The place of each row's feature that is furthest from the usual, among plain ones."""
        assert isinstance(self._history, History)
        measures, scores = self._history.recipe.formulas.features["measure"], []
        own = sorted(self._features[player], key=lambda each: each[0])
        for place, usual in own:
            values = features[:, place, None]
            skew = np.abs(np.mean(values > usual, axis=1) - np.mean(values < usual, axis=1))
            scores.append(
                np.where(np.isnan(values[:, 0]), -2, skew) + PLAINNESS.get(measures[place], 0)
            )
        places: Array = np.array([place for place, _ in own])[np.argmax(scores, axis=0)]
        return places
