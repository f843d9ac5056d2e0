"""The model file. Importing this loads nothing heavy, so a run can read its settings early."""

from .container import Body, blamed_on, is_model, pack, pieces_of, read, unpack, write
from .replacing import check_writable, partial_path, replacing, start_of
