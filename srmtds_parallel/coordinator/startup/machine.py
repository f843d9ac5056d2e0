"""How a run fits itself to the machine."""

import dataclasses
import sys

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...support import usable_cpus

MOST_THREADS = 16  # To parse, and as many to help the coordinator, unless --read-threads says so.


def fit_to_machine(settings: Settings, notices: Notices) -> Settings:
    """The settings with `workers` and `read_threads` decided."""
    workers = settings.workers
    if settings.scheduler:  # Without a number, the cluster's size decides.
        if workers == 0:
            raise InputError("--workers 0 is one process, so it cannot go with --scheduler")
        workers = workers and min(workers, settings.trees)
    elif workers is None:
        workers = min(usable_cpus(), settings.trees)
    elif workers > settings.trees:
        notices.warn(f"--workers {workers} is more than one a tree; using {settings.trees}")
        workers = settings.trees
    return dataclasses.replace(settings, workers=workers, read_threads=read_threads(settings))


def read_threads(settings: Settings) -> int:
    usual = 1 if settings.workers == 0 else min(usable_cpus(), MOST_THREADS)
    return settings.read_threads or usual


def has_worker_processes() -> bool:
    """Whether workers can be processes. Outside Linux each is a thread."""
    return sys.platform == "linux"


def keep_freed_memory() -> None:
    """Let glibc reuse batches' memory and not fault in new pages, in a process of our own."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 128 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)
