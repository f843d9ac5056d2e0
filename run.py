"""The paper's runner: `python run.py ARGS` is `srmtds ARGS`, with SRMTDS as its default learner."""

from srmtds_parallel.cli import main
from srmtds_parallel.registry import PAPERS_LEARNER

if __name__ == "__main__":
    main(PAPERS_LEARNER)
