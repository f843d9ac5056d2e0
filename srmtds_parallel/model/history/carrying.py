"""A waiting row's features from the history, as bytes in front of its context.

They begin with a mark that no context does, and a tag of the recipe that made them.
"""

from collections.abc import Sequence

import numpy as np

from ...streams.rows.schema import Derived
from ...support import Array

_ASKED, _UNASKED = b"\xff", b"\xfe"  # A row of the latter has no context besides,
_TAINTED = b"\xfd"  # nor has one whose features were made with labels that were later undone.
_MARKS = _ASKED, _UNASKED, _TAINTED
_SIZE, _START = slice(5, 7), 7  # After the mark and four bytes of the tag.


def with_features(contexts: Sequence[bytes | None], features: Array, tag: bytes) -> list[bytes]:
    size, data = 4 * features.shape[1], features.tobytes()
    head = tag + size.to_bytes(2)
    return [
        b"".join(
            [_UNASKED if own is None else _ASKED, head, data[start : start + size], own or b""]
        )
        for own, start in zip(contexts, range(0, len(data), size), strict=True)
    ]


def without_features(context: bytes | None) -> bytes | None:
    if not context or context[:1] not in _MARKS:
        return context
    return context[_START + int.from_bytes(context[_SIZE]) :] if context[:1] == _ASKED else None


def in_place_of(context: bytes, new: bytes) -> bytes:
    """A `new` context, with any features of the earlier one."""
    return context[: len(context) - len(without_features(context) or b"")] + new


def as_unasked(context: bytes | None) -> bytes | None:
    """The context of the same row, had it never been predicted."""
    if not context or context[:1] not in _MARKS:
        return None
    return _UNASKED + context[1 : _START + int.from_bytes(context[_SIZE])]


def as_tainted(context: bytes | None) -> bytes | None:
    """The same if it has no features. Otherwise its answer, too, counts as never given."""
    unasked = as_unasked(context)
    return _TAINTED + unasked[1:] if unasked else context


def is_tainted(context: bytes | None) -> bool:
    return context is not None and context[:1] == _TAINTED


def features_in(
    contexts: Sequence[bytes | None], derived: Sequence[Derived], tag: bytes, fresh: Array | None
) -> Array:
    """Rows without any context get their `fresh` features, and other rows that lack them none.

    Tainted rows get `fresh` ones too, or else lose those that come from labels.
    """
    n_features = len(derived)
    size = 4 * n_features
    head, blank = tag + size.to_bytes(2), np.full(n_features, np.nan, np.float32).tobytes()
    rows = [
        own[_START : _START + size]
        if own and own[:1] in _MARKS and own[1:_START] == head
        else blank
        for own in contexts
    ]
    features = np.frombuffer(bytearray().join(rows), np.float32).reshape(len(rows), n_features)
    if tainted := [at for at, own in enumerate(contexts) if is_tainted(own)]:
        features[np.ix_(tainted, [at for at, x in enumerate(derived) if x.is_of_labels])] = np.nan
    if fresh is not None:
        anew = [*tainted, *(at for at, own in enumerate(contexts) if own is None)]
        features[anew] = fresh[anew]
    return features
