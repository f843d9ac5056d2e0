"""Print a pip constraint for the oldest version of each dependency that pyproject.toml allows."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    for requirement in sorted({each for group in groups for each in group if ">=" in each}):
        print(requirement.partition(",")[0].replace(">=", "=="))
