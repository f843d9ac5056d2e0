"""What every tree has: storage, routing, cut points, random numbers and validation."""

from .cuts import SortSpace, new_sort_space
from .kinds import BINARY, DISCRETE, LEAF, NEW, WAITING
from .layout import BIN, N_INTERVALS, ONE_ROW, BinnedBatch, Layout, LayoutChange
from .random import first_state, uniform
from .routing import WINDOW, Routes, descend, new_routes
from .storage import BRANCHES, ENTRIES, MAX_HEIGHT, NEVER, NODES, NONE, STATISTICS, Tree
