"""Use an installed wheel: its command, its workers, and every file that is not Python."""

import json
import pkgutil
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import srmtds_parallel

COMMAND = Path(sys.executable).with_name("srmtds")


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.PIPE).stdout


def served_page():
    serve = [COMMAND, "serve", "--state", "live", "--from-model", "m.srmtds", "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"serving (http://127.0.0.1:\d+)", line) for line in server.stderr)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(next(filter(None, found))[1]).read()
        finally:
            server.terminate()


if __name__ == "__main__":
    assert Path(srmtds_parallel.__file__).is_relative_to(sys.prefix)
    assert "workers" not in [module.name for module in pkgutil.iter_modules()]
    outputs = ["--save", "m.srmtds", "--report", "m.html", "--json"]
    report = json.loads(command("gen:led24,rows=5000", "--workers", "2", *outputs))
    assert len(report["workers"]) == 2
    assert report["vote"]["error_rate"] < 0.1
    assert "The model is " in Path("m.html").read_text()
    assert len(command("predict", "m.srmtds", "gen:led24,rows=9").splitlines()) == 10
    assert srmtds_parallel.Model.load("m.srmtds").rows_learned == report["rows"]["train"]
    assert b"table7" in command("reproduce", "table7", "--quick", "--json", "-q")
    assert b"drawChart" in served_page()
    print("the wheel works")
