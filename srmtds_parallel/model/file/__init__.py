"""The model file. Importing this loads nothing heavy, so a run can read its settings early."""

from .container import Body, blamed_on, pack, read, unpack, write
from .replacing import check_writable, replacing

__all__ = [
    "Body",
    "blamed_on",
    "check_writable",
    "pack",
    "read",
    "replacing",
    "unpack",
    "write",
]
