"""A task from outside the package: predicting a direction, in degrees or as a point of the compass.

A member keeps the mean unit vector of the labels on each side of 0 of one feature. A prediction is
the direction of the members' mean vector, and that vector's length.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from srmtds_parallel import registry
from srmtds_parallel.combiners.base import Combination, Combiner, no_inputs
from srmtds_parallel.evaluation.evaluator import Evaluator
from srmtds_parallel.evaluation.measures import Rmse
from srmtds_parallel.evaluation.metrics import NO_METRICS
from srmtds_parallel.learners.base import Learner
from srmtds_parallel.learners.description import Description
from srmtds_parallel.model.objective import Objective
from srmtds_parallel.streams.columns.targets import Labels, Target
from srmtds_parallel.tasks.base import Task
from srmtds_parallel.tasks.presenter import Figure, Presenter

POINTS = {"N": 0, "E": 90, "S": 180, "W": 270, "": np.nan, None: np.nan}


def degrees(vectors):
    return np.degrees(np.arctan2(vectors[..., 1], vectors[..., 0])) % 360


def turn(first, second):
    return abs((first - second + 180) % 360 - 180)


class Vectors(NamedTuple):
    number: np.ndarray
    sums: np.ndarray  # For each side: of cosines, of sines, and of rows.


class MeanDirection(Combiner):
    def combining(self, outputs, options):
        predictions = np.empty((outputs.shape[1], 2))

        def combine():
            mean = outputs.sum(axis=0) / len(outputs)
            predictions[:] = np.c_[degrees(mean), np.hypot(*mean.T)]

        return Combination([combine], predictions, no_inputs(len(predictions)))


class VectorLearner(Learner):
    label_dtype = output_dtype = np.float64
    n_outputs, uses_bins = 2, False

    def new(self, number):
        return Vectors(np.array([number]), np.zeros((2, 3)))

    def learn(self, member, rows, outputs):
        columns = rows.values if len(rows.values) else [np.zeros(rows.labels.size)]
        for row, value in enumerate(columns[member.number[0] % len(columns)]):
            sums, angle = member.sums[int(value > 0)], np.radians(rows.labels[row])
            outputs[row : row + 1] = sums[:2] / max(sums[2], 1) if len(outputs) else 0
            if rows.weights[row] and angle == angle:
                sums += [np.cos(angle), np.sin(angle), 1]
        return member, ()

    def predicting(self, frozen, rows, outputs):
        return lambda: self.learn(frozen, rows, outputs)

    def relayout(self, member, change):
        return member

    def release(self, member, limit):
        return member

    def validate(self, member):
        if member.sums.shape != (2, 3):
            raise ValueError("the sums have the wrong shape")

    def new_combiner(self):
        return MeanDirection()


class Compass(Description):
    name, default_members = "compass", 4

    reference = f"{__name__}:VectorLearner"


class DirectionTarget(Target):
    is_numeric = True

    def read(self, column, notation, mixed=None):
        cells = column.cast(pa.string()).to_pylist()
        return Labels(np.array([float(POINTS.get(cell, cell)) % 360 for cell in cells]))


class TurnEvaluator(Evaluator):
    measure, n_rows = Rmse(), 0

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.turns = np.zeros(self.settings.trees + 1, np.int64)  # The vote's come last.

    def add(self, predicted):
        asked = ~np.isnan(predicted.labels)
        found = np.vstack([degrees(predicted.outputs), predicted.predictions[:, 0]])
        turns = turn(found[:, asked], predicted.labels[asked])
        self.turns += turns.round().astype(np.int64).sum(axis=1)
        self.n_rows += int(asked.sum())
        return turns[-1]

    def errors_of(self, predicted, outcomes):
        return outcomes

    def errors(self, member=None):
        whole = int(self.turns[-1 if member is None else member])
        return {"errors": None, "error_rate": whole / self.n_rows if self.n_rows else None}

    def metrics(self):
        return NO_METRICS | {"mean_turn": self.errors()["error_rate"]}

    def state(self):
        return {"turns": self.turns.tolist(), "n_rows": self.n_rows}

    def restore(self, state):
        self.turns[:], self.n_rows = state["turns"], state["n_rows"]

    def write_tested(self, path, tested):
        raise NotImplementedError


class DirectionPresenter(Presenter):
    error_name = "turn"

    def describe_target(self, schema):
        return "a direction"

    def headlines(self, report, vote_remark):
        yield "Mean turn", f"{report['metrics']['mean_turn']:.0f} degrees", vote_remark

    def figures(self, metrics, settings):
        return [Figure("Mean turn", f"{metrics['mean_turn']:.0f} degrees", "", "Up to 180.")]


class Bearings:
    """Both the columns of a table and the parts of a reply."""

    names = ("prediction", "strength")

    def columns(self, predictions, is_good):
        return [pa.array(column, mask=~is_good) for column in predictions.T]

    def of(self, predictions):
        return {
            "predictions": [own[0] for own in predictions],
            "strengths": [own[1] for own in predictions],
        }


class Direction(Task):
    target = DirectionTarget()
    objective = Objective()
    evaluator = TurnEvaluator
    presenter = DirectionPresenter()

    def columns(self, model, output, notices):
        return Bearings()

    def replies(self, schema, settings):
        return Bearings()


TASK = Direction()
registry.register(registry.TaskDescription("direction", f"{__name__}:TASK"), Compass())
