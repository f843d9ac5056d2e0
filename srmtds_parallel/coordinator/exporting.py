"""`export`: a model that only predicts."""

import os

from .._values import format_size
from ..model import file, state
from ..model.local import LocalModel
from ..notices import Notices
from .outputs import as_file, claimed, refuse_overwriting


def export(path: str, output: str, notices: Notices) -> None:
    written = {"--output": output, "--output's draft": file.partial_path(output)}
    refuse_overwriting(written, [as_file(path)])
    with claimed(output):
        file.check_writable(output)
        model = state.load(path)
        reference = LocalModel(model.settings, 1, model).reference()
        body = state.encode(state.exported(model, reference))
        with file.replacing(output) as out:
            file.write(out, body)
    before, after = (format_size(os.path.getsize(each)) for each in (path, output))
    notices.inform(f"{output} is {after}; {path} is {before}")
