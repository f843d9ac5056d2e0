"""Shelves: files in memory where a local worker leaves its snapshots for recovery.

The coordinator only keeps them open, and hands them on to a worker's successor. So it spends no
time on a snapshot that is never needed. Each worker has two, and one is always whole.
"""

import os
from typing import Any

import msgpack

N_SHELVES = 2


def put(shelf: int, states: list[Any]) -> None:
    with open(shelf, "wb", closefd=False) as file:
        file.seek(0)
        file.writelines(map(msgpack.packb, states))
        file.truncate()


def take(shelf: int) -> list[Any]:
    os.lseek(shelf, 0, os.SEEK_SET)
    with open(shelf, "rb", closefd=False) as file:
        return list(msgpack.Unpacker(file, max_buffer_size=0))
