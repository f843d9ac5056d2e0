"""Snapshot slots: files in memory where a local worker leaves its snapshots for recovery.

The coordinator only keeps them open, and hands them on to a worker's successor. So it spends no
time on a snapshot that is never needed. Each worker has two, and one is always whole.
"""

import os
from typing import Any

import msgpack

N_SNAPSHOT_SLOTS = 2


def put(slot: int, states: list[Any]) -> None:
    with open(slot, "wb", closefd=False) as file:
        file.seek(0)
        file.writelines(map(msgpack.packb, states))
        file.truncate()


def take(slot: int) -> list[Any]:
    os.lseek(slot, 0, os.SEEK_SET)
    with open(slot, "rb", closefd=False) as file:
        return list(msgpack.Unpacker(file, max_buffer_size=0))
