"""`export`: a model that only predicts, in our own format or as ONNX."""

import importlib.util
import os

from ...combiners.base import LIVE, SETTLED
from ...errors import InputError, RunError, explain
from ...model import file, state
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...streams.rows import is_sealed
from ...support import listing, refuse_url
from ...support.drafts import draft_of
from ...support.layer import InlineBackend
from ...support.values import format_size
from ..startup.outputs import as_file, claimed, refuse_overwriting


def export(path: str, output: str, all_members: bool, notices: Notices) -> None:
    """Save a model without its rows, and by default with only the members that its vote needs."""
    written = {"--output": output, "--output's draft": file.partial_path(output)}
    refuse_overwriting(written, [as_file(path)])
    with claimed(output):
        file.check_writable(output)
        model = state.load(path)
        if all_members and model.lacking_members:
            raise InputError(f"{path} lacks members already; export the model that it came from")
        pipeline = Pipeline(model.settings, model.schema, InlineBackend(), notices, model)
        reference, options = pipeline.reference(), LIVE if all_members else pipeline.options()
        weight = pipeline.fits(SETTLED).weight
        pipeline.fits(options)
        kept = pipeline.ensemble.voting.members_for(options, model.settings.trees, weight)
        if not model.is_export:
            model = pipeline.state()._replace(choice=model.choice, own_test=model.own_test)
        body = state.encode(small := state.exported(model, reference, kept))
        with file.replacing(output) as out:
            file.write(out, body)
    before, after = (format_size(os.path.getsize(each)) for each in (path, output))
    notices.inform(f"{output} is {after}; {path} is {before}")
    nominal = ((a.name, a.categories.names) for a in small.schema.attributes if a.categories)
    if readable := [name for name, values in nominal if not all(map(is_sealed, values))]:
        notices.inform(f"it names the common categories of {listing(readable)}")
    if small.tracker:
        whose = listing(sorted(small.tracker.entities)) or "its series"
        notices.inform(
            f"it keeps the history of {whose} under hashes: each one's latest times, numbers and "
            "labels"
        )


def export_onnx(path: str, output: str, names_people: bool, notices: Notices) -> None:
    """Write a model's settled vote as an ONNX graph."""
    if not importlib.util.find_spec("onnx"):
        raise InputError("writing ONNX needs the onnx package: install this package's `onnx` extra")
    from ...model.onnx.refusals import OTHERWISE
    from ...model.onnx.writing import onnx_file

    refuse_url(output, "--output")
    refuse_overwriting({"--output": output}, [as_file(path)])
    if file.is_model(file.start_of(output)):
        raise InputError(f"{output} is a model in srmtds's own format, so it is not replaced")
    model = state.load(path)
    if not model.n_rows:
        raise InputError(f"{path} has not learned any rows")
    if not (settings := model.settings).description.refits:
        usual = settings.task_description.default_learner
        raise InputError(
            f"{path} is of --learner {settings.learner}, which is not written as ONNX. Train it "
            f"with --learner {usual}, or {OTHERWISE}"
        )
    if settings.horizon:
        whose = listing(model.tracker.entities if model.tracker else []) or "its series"
        raise InputError(
            f"a forecast reads the latest values of {whose}, which ONNX cannot hold. Train without "
            f"--horizon, on columns of earlier values that you supply; or {OTHERWISE}"
        )
    pipeline = Pipeline(settings, model.schema, InlineBackend(), notices, model)
    options = pipeline.options().without_bounds()
    data = onnx_file(pipeline.freeze(options._replace(is_settled=True)), names_people)
    try:
        with draft_of(output) as draft, open(draft, "wb") as out:
            out.write(data)
    except OSError as error:
        raise RunError(f"cannot write {output}: {explain(error)}") from None
    notices.inform(f"{output} is {format_size(len(data))}")
    if nominal := [a.name for a in model.schema.inputs if a.categories]:
        notices.inform(
            f"it names every category of {listing(model.schema.in_table_order(nominal))}"
        )
    if not options.is_settled:
        notices.warn("it has the settled vote, and so answers as `predict --vote settled` does")
    if settings.quantiles or settings.interval:
        notices.warn("it gives the prediction alone, without quantiles or an interval")
