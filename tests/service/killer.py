"""Runs the command in the arguments, and kills it at a seeded moment, twenty times over.

Each run is a fork of this process, which has loaded the kernels. At last it runs it itself.
"""

import os
import random
import signal
import socket
import sys
import time

from srmtds_parallel import cli
from srmtds_parallel.service import learning, recovery
from srmtds_parallel.service.web import app  # noqa: F401


def start():
    if not (pid := os.fork()):
        cli.main()
    return pid


def is_listening():
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1]))) == 0


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL


if __name__ == "__main__":
    learning._CHECKPOINT_BATCHES = 25  # So that kills also land in checkpoints.
    recovery.warm_up("hybrid", "classification")
    moments = random.Random(0)
    for _ in range(20):
        if moments.random() < 0.3:  # Once more, while it recovers.
            pid = start()
            time.sleep(moments.uniform(0, 0.2))
            kill(pid)
        pid = start()
        while not is_listening():
            time.sleep(0.01)
        time.sleep(moments.uniform(0.05, 0.4))
        kill(pid)
    print("done", flush=True)
    cli.main()
