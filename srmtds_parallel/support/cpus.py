"""How many CPUs this process may use: by affinity and by quota, not by what the machine has."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def usable_cpus() -> int:
    n = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, math.ceil(min(n, cpu_quota(Path("/")))))


def cpu_quota(root: Path) -> float:
    """The least quota, in CPUs, of our control groups and of all groups above them."""
    quotas = [math.inf]
    with contextlib.suppress(OSError, ValueError):  # Not Linux, or no control groups.
        quotas += map(_quota_of, _groups(root))
    return min(quotas)


def _groups(root: Path) -> Iterator[Path]:
    """The folders of those groups, in cgroup v1 and v2, as far up as they are mounted."""
    own = {}  # By the type of file system.
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            own["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            own["cgroup"] = PurePosixPath(path)
    for line in (root / "proc/self/mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = (part.split() for part in line.partition(" - "))
        if (group := own.get(file_system[0])) is not None:
            top, folder = mount[3], root / mount[4].lstrip("/")
            # A container may have only its own group mounted, under another name.
            below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            yield from (folder / each for each in (below, *below.parents))


def _quota_of(folder: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # In v2, no quota is "max"; in v1, -1.
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if quota > 0:
                return quota / period
    return math.inf
