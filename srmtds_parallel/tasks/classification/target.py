"""Reading the target as classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from ...notices import Notices
from ...registry import REGRESSION
from ...streams.columns import Column
from ...streams.columns.categories import read_labels
from ...streams.columns.numbers import read_numbers
from ...streams.columns.targets import Labels, OtherTaskError, Target, TargetSample
from ...streams.rows import Schema
from ...streams.values import FEW_CLASSES, Notation, name_of
from ...support import Array, quoted
from .quantities import is_quantity


class ClassTarget(Target):
    is_numeric, default_name = False, "class"

    def read(self, column: Column, notation: Notation, mixed: list[Any] | None = None) -> Labels:
        return Labels(*read_labels(column, notation, mixed))

    def read_known(self, labels: list[Any], schema: Schema, notation: Notation) -> Array | None:
        texts = list(map(repr, labels))  # Many are alike, and naming one takes far longer.
        distinct = dict(zip(texts, labels, strict=True)).items()
        codes = {text: schema.classes.find(name_of(label, notation)) for text, label in distinct}
        return None if None in codes.values() else np.array([codes[x] for x in texts], np.int32)

    def check_task(
        self, name: str, column: Column, notation: Notation, others: Mapping[str, Column]
    ) -> None:
        found, what = TargetSample.of(column, notation), f"the target {quoted(name)}"
        if found.is_continuous:
            raise OtherTaskError(REGRESSION.name, f"{what} is continuous")
        numbers, are_words = read_numbers(column, notation)
        is_whole = found.is_numeric and not found.has_fractions
        has_few_words = are_words is None or 100 * are_words.sum() <= found.n_values
        if is_whole and has_few_words and is_quantity(name, numbers, others, notation):
            raise OtherTaskError(REGRESSION.name, f"{what} looks like a quantity")

    def check(
        self, name: str, column: Column, notation: Notation, hint: str, notices: Notices
    ) -> None:
        found, what = TargetSample.of(column, notation), f"the target {quoted(name)}"
        remedy = f"Name the class column with --target{hint}"
        if found.is_continuous:
            raise InputError(
                f"{what} is continuous, and this is a classifier. {remedy}; or predict the number "
                f"with --task regression (and the learner {' or '.join(REGRESSION.learners)})"
            )
        if found.is_nearly_unique:
            plain = "" if found.is_numeric else "write it as plain numbers and "
            remedy += f"; or, if it is a quantity, {plain}use --task regression"
            raise InputError(f"{what} has a different value in nearly every row. {remedy}")
        if found.is_numeric and found.n_distinct > FEW_CLASSES:
            notices.warn(
                f"{what} has many different numbers, and each is a class. If it is a "
                "quantity, use --task regression; if they are codes, this classification is right"
            )
