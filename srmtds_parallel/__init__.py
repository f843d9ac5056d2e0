"""Classification and regression on streams: semi-random decision trees on worker processes."""

import os
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__
from .errors import InputError, RunError

if TYPE_CHECKING:
    from .model.api import Model

__all__ = ["InputError", "Model", "RunError", "run"]

_Path = str | os.PathLike[str]


def run(
    data: _Path | Sequence[_Path], *, config: _Path | None = None, **settings: Any
) -> dict[str, Any]:
    """Train and evaluate as the command line does, and return what its `--json` prints.

    `data` is one or more files, folders, patterns or generators, and `settings` are the flags with
    underscores. After Ctrl-C the run saves and reports what there is, with `interrupted` set.
    `scheduler` may be a Dask client.

    >>> run("gen:led24,rows=5000", learner="srmtds", height=2, workers=2)["min_error_rate"]
    0.0
    """
    from .coordinator import launch
    from .coordinator.job_control import JobControl
    from .coordinator.stopping import Stop
    from .notices import Notices, to_log
    from .settings import Settings, read_config
    from .support.values import PATHS

    def abort(_: int) -> None:
        raise KeyboardInterrupt

    try:
        paths = PATHS.parse(data)
    except (TypeError, ValueError):
        raise InputError("run() reads files and generators; for rows in memory use Model") from None
    client = None if isinstance(settings.get("scheduler"), str) else settings.get("scheduler")
    settings |= {"scheduler": client.scheduler.address} if client else {}
    checked = Settings.of((read_config(config) if config else {}) | settings)
    with Stop().on([signal.SIGINT], abort) as stop:
        control = JobControl(stop, Notices(to_log), config=os.fsdecode(config) if config else None)
        report = launch.run(paths, checked, control, client)
    if model := report.pop("model", None):
        from .report import run_page

        run_page.write(report, model, paths, checked)
    return report


def __getattr__(name: str) -> Any:
    """`Model` loads numpy and LLVM, which the command line's help should not wait for."""
    if name != "Model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .model.api import Model

    return Model
