"""The migration of a body from format version 1 to 2.

Version 1 stored each array as a shape and raw bytes, and all learners shared one set of fields.
The record types and learners named here are that version's, and must never change.
"""

from typing import Any, NamedTuple

import numpy as np

from ...support import Array
from .codec import encode, encode_records


def _record(fields: str) -> np.dtype[Any]:
    return np.dtype([tuple(field.split(":")) for field in fields.split()])


_NODE = _record(
    "cut:f8 top:f8 countdown:i8 attribute:u4 first:u4 if_missing:u4 branches:u4 n_branches:u4 "
    "parent:i4 entries:i4 n_entries:i4 level:u2 kind:u1 has_statistics:u1 errors:f4"
)
_STATE = _record(
    "random:u8 n_rows:i8 next_scan:i8 growing:i8 free_entry:i8 n_cuts_by_bound:i8 n_cuts_by_tie:i8 "
    "n_cuts_by_full_list:i8 learning_rate:f8 split_threshold:f8 drift_window:f8 drift_threshold:f8 "
    "recent_error:f8 long_error:f8 age:i8 n_restarts:i8"
)
_BUFFER = _record("size:i8 used:i8 free:i8 wanted:i8")
_ENTRY = _record("next:i4 label:u2 weight:u2")
_RANGE = _record("low:f8 high:f8 n_seen:i8")
_CLOCK = _record("n_rows:i8 next_review:i8")
_ATTRIBUTE = _record(
    "first_row:i8 n_sampled:i8 next_sample:i8 next_review:i8 n_categories:i8 nominal:i8"
)
_ERROR_TOTALS = _record(
    "n_rows:i8 n_errors:i8 n_repeats:i8 n_majority:i8 previous:i8 majority:i8 log_loss:f8"
)
_WAITING, _BINARY = 2, 3


class _Learner(NamedTuple):
    state_fields: str  # Besides those of every tree.
    is_adaptive: bool = False
    has_ranges: bool = False


_LEARNERS = {
    "srmtds": _Learner("next_scan n_cuts_by_bound n_cuts_by_tie n_cuts_by_full_list"),
    "vfdt": _Learner("n_cuts_by_bound n_cuts_by_tie"),
    "vfdtc": _Learner("n_cuts_by_bound n_cuts_by_tie"),
    "rdt": _Learner("", has_ranges=True),
    "adaptive": _Learner(
        "learning_rate split_threshold drift_window drift_threshold recent_error long_error age "
        "n_restarts",
        is_adaptive=True,
    ),
}


def _array(stored: Any, dtype: Any) -> Array:
    shape, data = stored
    if min(shape) < 0:
        raise ValueError("an array has the wrong shape")
    return np.frombuffer(data, dtype).reshape(shape)


def _renamed(stored: dict[str, Any], **fields: tuple[str, Any]) -> dict[str, Any]:
    """`fields` gives for each new name the old one and the type."""
    return {new: encode(_array(stored[old], dtype)) for new, (old, dtype) in fields.items()}


def migrate(body: dict[str, Any]) -> dict[str, Any]:
    learner, totals = _LEARNERS[body["settings"]["learner"]], _array(body["totals"], "f8")
    layout = _renamed(body["layout"], nominal=("nominal", "?"), offsets=("offsets", "u4"))
    layout |= _renamed(body["layout"], edges=("edges", "f8"))
    return {
        "settings": body["settings"],
        "schema": body["schema"],
        "layout": layout | {"n_classes": body["layout"]["n_classes"]},
        "summary": _renamed(
            body["watch"],
            clock=("clock", _CLOCK),
            attributes=("columns", _ATTRIBUTE),
            sample=("sample", "f8"),
        ),
        "weight_totals": {
            "overall": encode_records({"n_rows": totals[:1], "weight": totals[1:2]}),
            "by_class": encode(totals[2:]),
        },
        "combiner": _renamed(body, proportions=("weights", "f8")) if learner.is_adaptive else {},
        "members": [_member(tree, learner) for tree in body["trees"]],
        "run": body.get("run") and _run(dict(body["run"])),
    }


def _member(stored: dict[str, Any], learner: _Learner) -> dict[str, Any]:
    state = _array(stored["state"], _STATE)
    names = ["random", "n_rows", "growing", "free_entry", *learner.state_fields.split()]
    tree = {
        "state": encode_records({name: state[name] for name in names}),
        "nodes": encode_records(_nodes(_array(stored["nodes"], _NODE), learner)),
    } | _renamed(
        stored,
        buffers=("pools", _BUFFER),
        counts=("counts", "f8"),
        statistics_of=("block_of", "i4"),
        branches=("branches", "i4"),
        statistics=("blocks", "f4" if learner.is_adaptive else "u2"),
        free_statistics=("free_blocks", "i4"),
        entries=("entries", _ENTRY),
        entry_values=("entry_values", "f8"),
    )
    if learner.has_ranges:
        return {"tree": tree} | _renamed(stored, ranges=("ranges", _RANGE))
    return tree


def _nodes(nodes: Array, learner: _Learner) -> dict[str, Array]:
    fields = {name: nodes[name] for name in _NODE.names or ()}
    fields["attribute"] = np.minimum(nodes["attribute"], 2**16 - 1).astype(np.uint16)
    if not learner.is_adaptive:
        del fields["errors"]
        return fields
    # A waiting leaf kept its seed in `cut`, and the range of its candidates in `attribute`.
    del fields["countdown"]
    is_waiting, is_split = nodes["kind"] == _WAITING, nodes["kind"] == _BINARY
    seeds = np.where(is_waiting, nodes["cut"], 0)
    if not (np.abs(seeds) <= 2**50).all():
        raise ValueError("something is wrong with a leaf's candidates")
    return fields | {
        "candidate_seed": seeds.astype(np.int64),
        "last_attribute": np.where(is_waiting, fields["attribute"], 0),
        "cut": np.where(is_split, nodes["cut"], 0),
        "attribute": np.where(is_split, fields["attribute"], 0),
    }


def _run(run: dict[str, Any]) -> dict[str, Any]:
    if "intake" in run:
        run["row_counts"] = run.pop("intake")
    if prequential := run.get("prequential"):
        prequential["error_counts"] = _renamed(
            prequential.pop("tally"),
            totals=("totals", _ERROR_TOTALS),
            member_errors=("tree_errors", "i8"),
            support=("support", "i8"),
            confusion=("confusion", "i8"),
        )
    return run
