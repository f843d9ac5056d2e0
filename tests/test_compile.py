import collections
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from helpers import ROOT, command, errors, in_process, run, write

from srmtds_parallel._compile import cache, inline, kernel, target
from srmtds_parallel.model import file

PACKAGE = ROOT / "srmtds_parallel"
KERNELS = """
import numpy as np
from srmtds_parallel._compile import kernel, step

@step
def field(records, at) -> int:
    return records[at].x

@kernel
def read(records, at) -> int:
    return field(records, at)

def records(*names):
    return np.array([tuple(range(len(names)))], [(name, "i8") for name in names])
"""
# Each spoils the driver, and leaves plain numba as it is.
BREAKAGES = {
    "a missing name": """
import numba.core.codegen, srmtds_parallel._compile.kernels as kernels
moved = vars(numba.core.codegen).pop("CodeLibrary")
assert not kernels.Driver.works()
numba.core.codegen.CodeLibrary = moved
""",
    "another signature": """
import srmtds_parallel._compile.compiler as compiler
compiler.compile_extra = lambda: None
""",
    "a wrong result": """
import srmtds_parallel._compile.entry as entry
entry._Entry._pack = lambda self, value, kind: self._new_reference(None)
""",
}


def python(script, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.parametrize("use", ["from limits import MOST", "import limits"])
def test_a_constant_from_any_module_is_part_of_the_key(use, tmp_path):
    most = "MOST" if "MOST" in use else "limits.MOST"
    source = f"""{use}
from srmtds_parallel._compile import inline, kernel, step
@inline
def inner() -> int:
    return {most}
@step
def middle() -> int:
    return inner()
@kernel
def outer(n) -> int:
    return n + middle()
"""
    write("kernels.py", source)
    script = "import sys, kernels; print(kernels.outer(1), 'numba' in sys.modules)"
    found = []
    for value in (10, 2000, 10):
        write("limits.py", f"MOST = {value}")
        found.append(python(script, XDG_CACHE_HOME=str(tmp_path), PYTHONDONTWRITEBYTECODE="1"))
    assert found == ["11 True", "2001 True", "11 False"]


class _Settings(NamedTuple):
    factor: int


@inline
def factor(settings) -> int:
    return settings.factor


@kernel
def _doubled(settings) -> int:
    return 2 * factor(settings)


def test_a_step_may_read_a_field_that_has_its_own_name():
    assert _doubled(_Settings(3)) == 6


def test_a_changed_limit_on_tokens_gives_the_kernels_of_words_other_names():
    script = """
import srmtds_parallel.streams.rows.words as words
words.MAX_TOKENS += {}
print([each.digest for each in vars(words).values() if hasattr(each, "code_for")])
"""
    assert python(script.format(0)) != python(script.format(-1))


def test_old_folders_and_idle_files_are_removed_when_something_is_compiled(tmp_path):
    write("kernels.py", KERNELS)
    home, cached = tmp_path / "srmtds-parallel", {"XDG_CACHE_HOME": str(tmp_path)}
    own = Path(
        python("from srmtds_parallel._compile.cache import *; print(cache_folder())", **cached)
    )
    days = {f"{n:016x}": n for n in (1, 2, 3, 4, 30)} | {"notes": 30, f"{own.name}/idle.code": 30}
    for name, age in days.items():
        (path := home / name).parent.mkdir(exist_ok=True)
        path.touch() if path.suffix else path.mkdir()
        os.utime(path, (time.time() - age * 86400,) * 2)
    python("from kernels import *; read(records('x'), 0)", **cached)
    assert [name for name in days if (home / name).exists()] == [*list(days)[:3], "notes"]


@kernel
def _last(values, pair, factor) -> float:
    return values[values.shape[0] - 1, values.shape[1] - 1] * factor + pair.second


Pair = collections.namedtuple("Pair", "first second")


def test_a_kernel_finds_the_code_for_each_kind_of_argument():
    table = np.arange(12.0).reshape(3, 4)
    frozen = table.copy()
    frozen.flags.writeable = False
    kinds = [table, table.T, table[:, ::2], frozen, table.astype("i2"), table.view(np.matrix)]
    for values in kinds * 2:
        assert _last(values, Pair(True, 1), 2) == 2 * values[-1, -1] + 1
    assert _last(table, Pair(table, 0.5), np.float32(0.25)) == 3.25
    assert len(_last.signatures) == 6
    with pytest.raises(OverflowError):
        _last(table, Pair(True, 1), 2**70)
    with pytest.raises(TypeError, match="not list"):
        _last([[1.0]], Pair(True, 1), 2)


@pytest.mark.slow
def test_after_warm_up_a_run_needs_no_compiler():
    assert "the kernels are in" in command("warm-up", "--learner", "srmtds, hybrid").stderr
    script = """
import sys, srmtds_parallel
for settings in ({}, {"learner": "hybrid", "prequential": True}, {"task": "regression"}):
    target = "amount" if "task" in settings else None
    srmtds_parallel.run("gen:transactions,rows=900", target=target, workers=0, **settings)
print("numba" in sys.modules)
"""
    assert python(script) == "False"


@pytest.mark.slow
def test_warm_up_fills_an_empty_cache_for_every_command(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert command("warm-up", "--learner", "hybrid", env=environment).returncode == 0
    files, rows = set(tmp_path.glob("cache/*/*/*")), "gen:transactions,rows=5000"
    in_process("generate", "gen:waveform40,rows=20000", "-o", "large.csv")
    for arguments in (
        ["large.csv", "--learner", "hybrid", "--effort", 0.1],
        ["gen:payments,rows=20000", "--learner", "hybrid", "--id", "id", "--read-threads", 2],
        [rows, "--learner", "hybrid", "--save", "m", "--report", "r.html"],
        ["predict", "m", rows, "--explain", 2, "--max-rows", 10],
        ["drift", "m", rows],
        ["gen:friedman,rows=5000", "--interval", 0.9, "--task", "regression", "--prequential"],
    ):
        assert command(*arguments, env=environment).returncode == 0
    assert set(tmp_path.glob("cache/*/*/*")) == files


@pytest.mark.slow
def test_the_online_members_are_compiled_only_when_a_sample_overflows(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_OPT": "1"}

    def said(*arguments):
        done = command(*arguments, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stderr

    table = ["gen:waveform40,rows=9000", "--learner", "boosted", "--save", "m"]
    assert "compiling the boosted kernels" in said(*table)
    assert not list(tmp_path.glob("cache/*/*/*boosting.loop*"))
    assert said(*table) == ""
    done = command(*table, "--max-memory", "1MB", "--json", env=environment)
    assert "compiling more boosted kernels" in done.stderr
    phases = json.loads(done.stdout)["phase_seconds"]
    assert max(phases, key=phases.get) == "startup"
    assert file.read("m")["members"]


def test_predicting_from_an_export_loads_nothing_that_only_learning_needs():
    in_process("generate", "gen:sea,rows=300", "-o", "d.csv")
    run("d.csv", learner="hybrid", save="m")
    in_process("export", "m", "-o", "small")
    in_process("predict", "small", "d.csv")
    script = """
import sys, numpy
of_numpy = set(sys.modules)  # Before version 2, that is all of its parts.
import srmtds_parallel.cli as cli
assert cli.exit_code(["predict", "small", "d.csv", "-o", "answers.csv"]) == 0
loaded = set(sys.modules) - of_numpy
print({"numba", "numpy.ma", "numpy.random", "pandas", "psutil", "rich"} & loaded)
"""
    assert python(script) == "set()"


def test_a_compiler_that_a_worker_imports_late_shrinks_no_tree():
    script = """
from srmtds_parallel.model.members import MemberJob, job_spec
from srmtds_parallel.settings import Settings
from workers.memory import MemoryMonitor

job = MemberJob(job_spec(Settings.of({"max_memory": "64KB"})), range(1))
monitor = MemoryMonitor(job, 2**20, may_shrink=True)
before = monitor.peak
import srmtds_parallel._compile.compiler
print(monitor.check(), monitor.peak - before > 2**22)
"""
    assert python(script) == "None True"


def test_warm_up_refuses_an_unknown_learner_and_a_folder_that_it_cannot_write():
    done = command("warm-up", "--learner", "hybird")
    assert (done.returncode, "hybird" in done.stderr) == (2, True)
    done = command("warm-up", env=os.environ | {"XDG_CACHE_HOME": os.path.abspath(write("f", ""))})
    assert (done.returncode, "XDG_CACHE_HOME" in done.stderr) == (1, True)


@pytest.mark.slow
def test_warm_up_leaves_no_temporary_file(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    done = command("warm-up", "--learner", "srmtds,rdt", env=os.environ | {"TMPDIR": str(folder)})
    assert (done.returncode, list(folder.iterdir())) == (0, [])


@pytest.mark.slow
def test_warm_up_fails_if_a_kernel_cannot_be_kept(tmp_path):
    assert command("warm-up", "--learner", "rdt").returncode == 0
    folder = cache.cache_folder()
    (copy := tmp_path / folder.parent.name / folder.name).mkdir(parents=True)
    for path in folder.glob("*.code"):
        shutil.copy(path, copy)
    for path in list(copy.glob("*._count_vote-*.code")):
        path.unlink()
        path.mkdir()
    done = command(
        "warm-up", "--learner", "rdt", env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    )
    assert done.returncode == 1
    assert f"cannot keep the kernels in {copy}: Is a directory" in done.stderr


def test_the_notice_of_compiling_promises_reuse_only_if_the_cache_can_be_written(tmp_path):
    script = """
from srmtds_parallel.model.warming import notice_of_compiling
from srmtds_parallel.settings import Settings
print(notice_of_compiling(Settings.of({"learner": "hybrid", "task": "regression"})))
"""
    kept = python(script, XDG_CACHE_HOME=str(tmp_path))
    assert kept == "compiling the hybrid kernels for regression; later runs reuse them"
    lost = python(script, XDG_CACHE_HOME=os.path.abspath(write("f", "")))
    assert "every run will" in lost
    assert "Set XDG_CACHE_HOME" in lost


def test_a_unit_that_another_process_has_claimed_is_left_to_it():
    with cache.claim("claimed") as is_first, cache.claim("claimed") as is_second:
        assert (is_first, is_second) == (True, False)
    with cache.claim("claimed") as is_free_again:
        assert is_free_again


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx2"])
def test_narrower_vectors_give_the_same_answers(features):
    if features and features not in target.processor()[2].split(","):
        pytest.skip("this processor cannot run such code")
    script = """
import json, srmtds_parallel
for learner in ("srmtds", "adaptive"):
    for rows in ("gen:waveform40,rows=60000", "gen:rbf,rows=30000,classes=27"):
        report = srmtds_parallel.run(rows, learner=learner, workers=0)
        print(json.dumps(report["metrics"]))
model = srmtds_parallel.Model.load("m.srmtds")
print([model.predict_proba([[x / 9] * 40]).tolist() for x in range(20)])
"""
    run("gen:waveform40,rows=3000", learner="hybrid", save="m.srmtds")
    assert python(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features) == python(script)


def test_code_that_writes_machine_code_takes_no_constant_from_elsewhere():
    """Its folders are the only ones that the name of the cache's folder depends on."""
    for source in (PACKAGE / "trees/simd/llvm").glob("*.py"):
        assert "from ...." not in source.read_text().replace("from ...._compile", ""), source


def test_each_processor_and_bounds_checks_have_their_own_folder():
    script = "from srmtds_parallel._compile.cache import cache_folder; print(cache_folder())"
    other_cpu = "import llvmlite.binding as b; b.get_host_cpu_name = lambda: 'other'\n"
    plain = {"NUMBA_BOUNDSCHECK": "0"}
    folders = [
        python(script, **plain),
        python(other_cpu + script, **plain),
        python(script, NUMBA_CPU_NAME="generic", **plain),
        python(script, NUMBA_BOUNDSCHECK="1"),
    ]
    assert len(set(folders)) == 4
    assert python(script, **plain) == folders[0]


@pytest.mark.slow
def test_code_cached_by_two_processes_for_two_record_types_stays_apart(tmp_path):
    write("kernels.py", KERNELS)
    calls = ["read(records('x', 'y'), 0)", "read(records('y', 'x'), 0)"]
    cached = {"XDG_CACHE_HOME": str(tmp_path)}
    assert [python(f"from kernels import *; print({c})", **cached) for c in calls] == ["0", "1"]
    script = f"import sys; from kernels import *; print({', '.join(calls)}, 'numba' in sys.modules)"
    assert python(script, **cached) == "0 1 False"


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK"])
def test_kernels_can_be_run_with_bounds_checks(variable, tmp_path):
    write("kernels.py", KERNELS)
    script = """
from kernels import *
import srmtds_parallel.river
try:
    read(records("x"), 1)
except IndexError:
    print("caught")
"""
    assert python(script, XDG_CACHE_HOME=str(tmp_path), **{variable: "1"}) == "caught"


@pytest.mark.slow
@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_driver_that_fails_its_probe_gives_way_to_plain_numba_and_says_so(breakage, tmp_path):
    write("kernels.py", KERNELS)
    script = f"""{BREAKAGES[breakage]}
from functools import partial
from kernels import *
from srmtds_parallel._compile import fallback_warning
from srmtds_parallel._compile.chains import Chain
found = int(Chain([partial(read, records("y", "x"), 0)]).run())
print(found, len(read._plain.signatures), fallback_warning())
"""
    output = python(script, XDG_CACHE_HOME=str(tmp_path))
    assert output.startswith("1 1 this version of numba does not suit our compiler")
    assert not list(tmp_path.glob("*/*/kernels.*"))


@pytest.mark.slow
def test_a_numba_with_other_internals_gives_the_same_answers(tmp_path):
    script = f"""{BREAKAGES["a missing name"]}
import json, srmtds_parallel
print(json.dumps(srmtds_parallel.run("gen:agrawal,rows=9000", learner="srmtds", workers=0)))
"""
    report = json.loads(python(script, XDG_CACHE_HOME=str(tmp_path), NUMBA_OPT="0"))  # Sooner.
    assert errors(report) == errors(run("gen:agrawal,rows=9000"))
    assert "plain numba is used" in report["warnings"][0]
