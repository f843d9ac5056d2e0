import math

import pytest

from srmtds_parallel.support import cpu_quota

V1 = "30 25 0:26 {} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct"
V2 = "31 25 0:27 {} /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw"


def v1(folder, quota):
    files = {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": 100_000}
    return {f"cpu,cpuacct/{folder}/{name}": value for name, value in files.items()}


@pytest.mark.parametrize(
    ("groups", "mount", "files", "expected"),
    [
        ("0::/", V2.format("/"), {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", V2.format("/"), {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", V2.format("/"), {"a/b/cpu.max": "200000 100000"}, 2),
        ("0::/a/b", V2.format("/"), {"a/cpu.max": "1 2", "a/b/cpu.max": "max 100000"}, 0.5),
        (
            "0::/a/b",
            V2.format("/"),
            {"a/cpu.max": "4 1", "a/b/cpu.max": "3 1", "c/cpu.max": "1 1"},
            3,
        ),
        ("4:cpu,cpuacct:/a/b\n3:cpuset:/c", V1.format("/"), v1("a", 300_000) | v1("a/b", -1), 3),
        ("4:cpu,cpuacct:/docker/7", V1.format("/docker/7"), v1(".", 50_000), 0.5),
        ("4:cpu,cpuacct:/", V1.format("/docker/7"), v1(".", 50_000), 0.5),
        ("4:cpu,cpuacct:/", V1.format("/"), v1(".", -1), math.inf),
    ],
)
def test_the_least_quota_of_our_groups_counts(tmp_path, groups, mount, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    mounts = f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}"
    for name, text in (texts | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == expected


def test_without_control_groups_there_is_no_quota(tmp_path):
    assert cpu_quota(tmp_path) == math.inf
