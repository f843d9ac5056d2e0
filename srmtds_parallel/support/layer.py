"""The names that this package takes from the process layer.

Each module loads when a name from it is first used. The layer is `workers` in a checkout and to
mypy, but `srmtds_parallel.workers` in a wheel.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workers.backend import Backend as Backend
    from workers.cluster import ClusterBackend as ClusterBackend
    from workers.discovery import ClusterError as ClusterError
    from workers.forkserver import ForkServer as ForkServer
    from workers.forkserver import die_with as die_with
    from workers.inline import InlineBackend as InlineBackend
    from workers.job import WorkerError as WorkerError
    from workers.job import WorkItem as WorkItem
    from workers.local import LocalBackend as LocalBackend
    from workers.mapping import in_order as in_order
    from workers.pool import Policy as Policy
    from workers.pool import Pool as Pool
else:
    _MODULES = {
        "Backend": "backend",
        "ClusterBackend": "cluster",
        "ClusterError": "discovery",
        "ForkServer": "forkserver",
        "die_with": "forkserver",
        "InlineBackend": "inline",
        "WorkItem": "job",
        "WorkerError": "job",
        "LocalBackend": "local",
        "in_order": "mapping",
        "Policy": "pool",
        "Pool": "pool",
    }

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"..workers.{_MODULES[name]}", __package__), name)
