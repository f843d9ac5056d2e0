import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, errors, run, write

from srmtds_parallel._compile.cache import HASHED_FOLDERS, source_digest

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
WITHOUT_INTERNALS = """
import json, numba.core.codegen
moved = vars(numba.core.codegen).pop("CodeLibrary")
import srmtds_parallel, srmtds_parallel._compile.kernels
assert srmtds_parallel._compile.kernels.own_compiler() is None
numba.core.codegen.CodeLibrary = moved
"""


def python(script, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def test_a_change_to_any_kernel_source_changes_the_cache_folder(tmp_path):
    package, digests = shutil.copytree(PACKAGE, tmp_path / "copy"), {source_digest(PACKAGE)}
    sources = [path for folder in HASHED_FOLDERS for path in (package / folder).rglob("*.py")]
    assert package / "trees/core/storage.py" in sources
    for source in sources:
        source.write_text(source.read_text() + "#")
        digests.add(source_digest(package))
    assert len(digests) == 1 + len(sources)


def test_steps_outside_the_hashed_folders_are_private_to_their_files():
    for source in PACKAGE.rglob("*.py"):
        if source.relative_to(PACKAGE).parts[0] not in HASHED_FOLDERS:
            text = source.read_text().replace("@inline\n", "@step\n")
            assert text.count("@step\n") == text.count("@step\ndef _"), source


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


def test_code_cached_by_two_processes_for_two_record_types_stays_apart(tmp_path):
    write("kernels.py", KERNELS)
    calls = ["read(records('x', 'y'), 0)", "read(records('y', 'x'), 0)"]
    cached = {"XDG_CACHE_HOME": str(tmp_path)}
    assert [python(f"from kernels import *; print({c})", **cached) for c in calls] == ["0", "1"]
    script = f"import sys; from kernels import *; print({', '.join(calls)}, 'numba' in sys.modules)"
    assert python(script, **cached) == "0 1 False"


@pytest.mark.parametrize("variable", ["NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK"])
def test_kernels_can_be_run_with_bounds_checks(variable, tmp_path):
    write("kernels.py", KERNELS)
    script = """
from kernels import *
import srmtds_parallel.river, srmtds_parallel.learners.adaptive.single_row
try:
    read(records("x"), 1)
except IndexError:
    print("caught")
"""
    assert python(script, XDG_CACHE_HOME=str(tmp_path), **{variable: "1"}) == "caught"


def test_with_other_internals_kernels_are_plain_functions_that_can_be_recorded(tmp_path):
    write("kernels.py", KERNELS)
    script = f"""{WITHOUT_INTERNALS}
from kernels import *
from srmtds_parallel._compile.recording import Recording
recording = Recording()
recording.add(read, records("y", "x"), 0)
recording.play()
print(len(read._plain.signatures), read(records("y", "x"), 0))
"""
    assert python(script, XDG_CACHE_HOME=str(tmp_path)) == "1 1"


@pytest.mark.slow
def test_a_numba_with_other_internals_gives_the_same_answers(tmp_path):
    script = f"""{WITHOUT_INTERNALS}
print(json.dumps(srmtds_parallel.run("gen:agrawal,rows=9000", workers=0)))
"""
    report = json.loads(python(script, XDG_CACHE_HOME=str(tmp_path), NUMBA_OPT="0"))  # Sooner.
    assert errors(report) == errors(run("gen:agrawal,rows=9000"))
