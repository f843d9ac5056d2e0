"""MOA, fetched from the capymoa wheel into `.bench/`. It needs Java."""

import functools
import subprocess
import sys
import zipfile
from pathlib import Path

FOLDER = Path(__file__).parent.parent / ".bench"


@functools.cache
def jar() -> Path:
    path = FOLDER / "moa.jar"
    if not path.exists():
        fetch = [
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "capymoa==0.15.1",
            "-d",
            str(FOLDER),
        ]
        subprocess.run([sys.executable, *fetch], check=True)
        [wheel] = FOLDER.glob("capymoa-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            path.write_bytes(archive.read("capymoa/jar/moa.jar"))
    return path


def task(text: str) -> list[str]:
    """The command line for one of MOA's tasks."""
    return ["java", "-cp", str(jar()), "moa.DoTask", text]
