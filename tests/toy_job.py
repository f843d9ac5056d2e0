"""A job that knows nothing of trees: each member keeps a running sum."""

import logging
import struct

import numpy as np


def warm_up(_):
    pass


class Sums:
    allowance = 2**20

    def __init__(self, spec, members):
        self.members, self.sums, self.ballast = members, [0.0] * len(members), []

    def handle(self, item, answers):
        if item.mode == "leak":
            self.ballast.append(np.ones(item.details, np.uint8))
        elif item.mode == "litter":  # The last piece lives on, which pins the others in the heap.
            self.ballast.append([np.ones(2**16, np.uint8) for _ in range(item.details >> 16)][-1])
        elif item.mode == "log":
            logging.getLogger("srmtds.workers").warning("100%s of %s", "%", list(self.members))
        elif item.mode == "fail":
            raise KeyError("the job's own fault")
        elif item.mode == "add":
            for at, member in enumerate(self.members):
                self.sums[at] += member * item.arrays["x"].sum()
                if answers is not None:
                    answers[at] = self.sums[at]
        return len(self.ballast)

    def shrink(self):
        self.ballast.clear()

    def snapshot(self, copies):
        return [struct.pack("d", total) for total in self.sums]

    def restore(self, states):
        self.sums = [struct.unpack("d", state)[0] for state in states]
