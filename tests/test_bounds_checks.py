"""Without bounds checks, a bad index that validation lets through may go unseen."""

import os
import subprocess
import sys

import pytest
from helpers import ROOT


@pytest.mark.slow
@pytest.mark.timeout(800)  # It compiles every learner again.
def test_the_model_files_tests_pass_with_bounds_checks(tmp_path):
    # It also proves that predicting writes to no frozen array: see `reading_kernel`.
    # Only changed and older files can have a bad index. The hybrid has all that `boosted` has.
    chosen = "(changed or kept or opens_whole) and not (checksum and boosted)"
    tests = ["tests/model/test_file.py", "-m", "", "-k", chosen, "--basetemp", tmp_path / "inner"]
    arguments = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}  # Compiles sooner.
    done = subprocess.run(arguments, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
