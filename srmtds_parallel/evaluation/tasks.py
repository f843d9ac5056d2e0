"""How each task is measured."""

from ..notices import Notices
from ..settings import Settings
from ..streams.rows.schema import Schema
from .classification import ClassScorer
from .measures import Accuracy, Measure, Rmse
from .regression import NumberScorer
from .scorer import Scorer
from .tested_rows import TestedRows


def new_scorer(
    schema: Schema, settings: Settings, notices: Notices, tested: TestedRows | None = None
) -> Scorer:
    """`tested` gets every row that is scored."""
    kind = NumberScorer if settings.is_regression else ClassScorer
    return kind(schema, settings, notices, tested)


def measure_of(settings: Settings) -> Measure:
    return Rmse() if settings.is_regression else Accuracy()
