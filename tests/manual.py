"""Running the blocks of a page of the docs."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from helpers import write


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_script(script, variables=None):
    """Returns what it printed. `srmtds` and `python` are this checkout's."""
    Path("bin").mkdir(exist_ok=True)
    command = shlex.join([sys.executable, "-c", "from srmtds_parallel.cli import main; main()"])
    Path(write("bin/srmtds", f'#!/bin/sh\nexec {command} "$@"')).chmod(0o755)
    folders = [Path("bin").resolve(), Path(sys.executable).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))} | (variables or {})
    script = "set -e\ntrap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n" + script
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_printed(shown, printed):
    """Each line that a page shows. `...` stands for any text."""
    for line in shown.splitlines():
        assert re.search(".*".join(map(re.escape, line.split("..."))), printed), (line, printed)
