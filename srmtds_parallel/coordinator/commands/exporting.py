"""`export`: a model that only predicts."""

import os

from ...combiners.base import LIVE, SETTLED
from ...errors import InputError
from ...model import file, state
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...streams.rows import is_sealed
from ...support import listing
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
        model = model if model.is_export else pipeline.state()._replace(choice=model.choice)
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
