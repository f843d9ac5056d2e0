"""Refusing labels that are plainly a quantity, where nobody has said that they are classes.

A run takes its task from the target. A `Model` cannot, since its first call may have one row, and
how rows are batched must not change an answer.
"""

from typing import Any

import pyarrow as pa

from ..errors import InputError
from ..settings import Settings
from ..streams.columns.name_hints import names_a_quantity
from ..streams.columns.targets import OtherTaskError, TargetSample
from ..streams.frames import Labelled, column_of

_FEW_ROWS = 30
_ENOUGH_ROWS = 500  # In fewer, the codes of many classes are mostly different, like amounts.


def refuse_other_task(rows: Labelled, y: Any, settings: Settings) -> None:
    parsed, plan, _, read_cells = rows
    if not settings.leaves_task_open or len(parsed.classes) <= 2:
        return
    cells, n = read_cells(), Settings.infer_rows
    columns = {name: x[:n] for name, x in zip(cells.names, cells.columns, strict=True)}
    own = columns.pop(plan.target, None)
    labels = own if y is None else column_of(y, len(parsed)).column[:n]
    is_number = pa.types.is_integer(labels.type) or pa.types.is_floating(labels.type)
    if not is_number or plan.target in settings.nominal:
        return
    # The name that labels without one get is no hint of what they are.
    name = "y" if y is not None and getattr(y, "name", None) != plan.target else plan.target
    has_fractions = TargetSample.of(labels, plan.notation).has_fractions
    n_needed = _FEW_ROWS if has_fractions or names_a_quantity(name) else _ENOUGH_ROWS
    if len(labels) < n_needed:
        return
    try:
        plan.target_reader.check_task(name, labels, plan.notation, columns)
    except OtherTaskError as error:
        raise InputError(
            f"{error}. To predict a number, pass task={error.task!r}; to take each value as a "
            f"class, task={settings.task!r}"
        ) from None
