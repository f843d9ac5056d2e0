"""Columns that come with their types, as Parquet's and a data frame's do."""

from ..._names import clean
from .cells import NOMINAL, Cells, Column
from .kinds import kind_of_type
from .naming import unique_names


def typed_cells(source: str, names: list[str], columns: list[Column], first_row: int = 0) -> Cells:
    n_rows = len(columns[0]) if columns else 0
    # pandas stores its index as a last column.
    named = {
        name: column
        for name, column in zip(unique_names(source, list(map(clean, names))), columns, strict=True)
        if not name.startswith("__index_level_")
    }
    declared = {
        name: kind_of_type(column) or NOMINAL
        for name, column in named.items()
        if str(column.type) != "null"
    }

    def locate(row: int) -> str:
        return f"{source}, row {first_row + row + 1}"

    return Cells(list(named), list(named.values()), n_rows, locate, declared=declared)
