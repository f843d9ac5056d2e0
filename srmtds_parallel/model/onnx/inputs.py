"""The graph's inputs, one for each column, and the features that they give."""

import unicodedata

import numpy as np

from ...encoders.features import AS_IT_IS
from ...streams.columns.numbers import missing_numbers
from ...streams.frames import plan_for_frames
from ...streams.rows import Attribute
from ...streams.values import TRUTHS, as_number, name_of
from ...support import Array
from ..predictor import Predictor
from .graph import DOUBLE, ML, Graph

_WIDEST_PADDED = 32


def _spellings_of_number(name: str) -> list[str]:
    whole, _, fraction = name.partition(".")
    forms = [name, name.lstrip("0"), *(f"{whole}.{fraction.ljust(n, '0')}" for n in range(1, 7))]
    return [sign + form for sign in ("", "+", "-") for form in forms]


class Features:
    """A nominal feature's *index* is 0 for a missing value, or else its code plus one."""

    def __init__(self, graph: Graph, predictor: Predictor) -> None:
        self._graph, schema = graph, predictor.schema
        self._schema, self._notation = (
            schema,
            plan_for_frames(schema, predictor.settings, {}).notation,
        )
        inputs = {each.name: each for each in schema.inputs}
        columns = {name: self._column(inputs[name]) for name in schema.in_table_order(inputs)}
        first = next(iter(columns.values()))[0]
        self._blank = graph("Mul", first, np.float64(np.nan))
        self.zeros = graph("Expand", np.float32(0), graph("Shape", first))
        own = [
            columns.get(schema.attributes[at].name) if part == AS_IT_IS else None
            for at, part in predictor.encoder.features
        ]
        self._indexes = {place: each[1] for place, each in enumerate(own) if each and each[1]}
        self._sizes = [each.n_categories(schema) for each in predictor.encoder.features]
        self.values = graph.joined([each[0] if each else self._blank for each in own])

    def _column(self, attribute: Attribute) -> tuple[str, str | None]:
        """Its values as the model has them, and its indexes."""
        graph = self._graph
        given = graph.input(attribute.name, attribute.kind != "numeric")
        if attribute.kind == "numeric":
            for number in missing_numbers(self._notation):
                given = graph(
                    "Where", graph("Equal", given, np.float64(number)), np.float64(np.nan), given
                )
            return given, None
        indexes, unseen = self._spellings(attribute)
        index = graph(
            "LabelEncoder",
            given,
            domain=ML,
            keys_strings=list(indexes),
            values_int64s=list(indexes.values()),
            default_int64=unseen,
        )
        is_missing = graph("Equal", index, np.int64(0))
        code = graph.cast(graph("Sub", index, np.int64(1)), DOUBLE)
        return graph("Where", is_missing, np.float64(np.nan), code), index

    def _spellings(self, attribute: Attribute) -> tuple[dict[str, int], int]:
        """The index of each category in its usual spellings, and that of any other text."""
        if (codes := attribute.categories) is None:  # The model does not read it.
            return {"": 0}, 0
        most, notation = self._schema.most_categories, self._notation

        def index(text: str) -> int:
            name = name_of(text, notation)
            return int(np.nan_to_num(codes.code(name, most), nan=-1)) + 1 if name else 0

        truths = [spelling for word in TRUTHS for spelling in (word, word.title(), word.upper())]
        texts = [*notation.missing_anywhere, *codes.names, *truths]
        numbers = [name for name in ["0", "1", *codes.names] if as_number(name) is not None]
        texts += [x for name in numbers for x in _spellings_of_number(name)]
        texts += [unicodedata.normalize("NFD", name) for name in codes.names]
        texts += [own for text in texts for own in (f" {text}", f"{text} ")]
        # SQL pads a char(n) with spaces.
        texts += [name.ljust(n) for name in ["", *codes.names] for n in range(_WIDEST_PADDED + 1)]
        unseen = len(codes.names) + 1 if len(codes.names) < most else 0
        found = {text: index(text) for text in texts}
        return {text: at for text, at in found.items() if at != unseen or not text}, unseen

    def blanks(self, n: int) -> list[str]:
        return [self._blank] * n

    def index(self, feature: int) -> tuple[str, Array]:
        """A nominal feature's indexes, and the value that each stands for."""
        values = np.append(np.nan, np.arange((self._sizes[feature] or 0) + 1))
        return self._indexes[feature], values
