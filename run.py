"""The command line, from a checkout: `python run.py ARGS` is `srmtds ARGS`."""

from srmtds_parallel.cli import main

if __name__ == "__main__":
    main()
