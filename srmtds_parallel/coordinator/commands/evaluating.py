"""`evaluate`: a saved model's report on labelled rows."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ...model import inspection
from ...model.cautions import warn_of_vote
from ...settings import Settings
from ...tasks.base import task_of
from .. import results
from ..job_control import JobControl
from ..row_counts import RowCounts
from ..startup.outputs import check_outputs, files_read
from ..testing import labelled_batches, score, tested_rows, write_tested
from .saved_model import SavedModel


def _with_own_positive(saved: SavedModel) -> SavedModel:
    """The positive class stays that of the model's own test, even if it is no longer the rarer."""
    positive = saved.state.own_test["metrics"].get("positive") if saved.state.own_test else None
    classes = saved.state.schema.classes.names
    if saved.settings.positive or len(classes) > 2 or positive not in classes:
        return saved
    return saved._replace(settings=dataclasses.replace(saved.settings, positive=positive))


def evaluate(
    path: str, data: Sequence[str], settings: Settings, control: JobControl
) -> dict[str, Any]:
    """Test a saved model. With `--report`, the report also describes the `model`."""
    started, counts, stop, notices = time.perf_counter(), RowCounts(), control.stop, control.notices
    outputs = {"--predictions": settings.predictions, "--report": settings.report}
    check_outputs(outputs, files_read(data, settings, path, control.config))
    saved = _with_own_positive(SavedModel.load(path, settings))
    with saved.on_workers(data, notices) as (pipeline, source), tested_rows(settings) as tested:
        own = pipeline.settings
        task_of(own).evaluator(pipeline.schema, own, notices).check_positive()
        stop.has_work_to_keep = True
        batches = labelled_batches(source, counts, pipeline.tracker, notices)
        [evaluator] = score([pipeline], batches, control, tested, grace=0)
        counts.warn(source.name, notices)
        if not evaluator.n_rows and not stop.signal:
            raise InputError(f"{source.name} has no labelled rows to test on")
        warn_of_vote(pipeline)
        write_tested(evaluator, tested, control, source.live)
        found = results.of_test(evaluator, {})
        report = results.report(pipeline, evaluator, found, notices)
        report |= {
            "rows": {"train": 0, **found["rows"], "skipped": counts.n_skipped},
            "own_test": saved.state.own_test,
            "interrupted": stop.signal is not None,
            "read_seconds": source.seconds,
            "warnings": notices.warnings,
            "wall_seconds": time.perf_counter() - started,
        }
    if settings.report:
        report["model"] = inspection.describe(saved.state, report["best_tree"] or 0, is_public=True)
        report["model"] |= evaluator.for_plots()
    return report
