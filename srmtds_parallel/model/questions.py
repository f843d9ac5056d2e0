"""The rows that River's adapter has predicted lately, so that it knows one when its label comes.

River has no ids. It passes a row again with its label, however much later, and a model with two
votes must learn it with the context of its prediction.
"""

import hashlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

MOST_ROWS = 100_000

Questions = dict[bytes, bytes]  # Each row's packed context by its digest, the oldest first.


def digests_of(rows: Any) -> list[bytes] | None:
    """Equal for equal dicts, or equal rows of frames. None for any other table."""
    rows = rows.to_dict("records") if hasattr(rows, "to_records") else rows
    if not isinstance(rows, list) or not all(isinstance(row, Mapping) for row in rows):
        return None
    texts = ("\0".join(sorted(f"{key}\0{value}" for key, value in row.items())) for row in rows)
    return [hashlib.blake2b(x.encode(errors="replace"), digest_size=12).digest() for x in texts]


def remember(questions: Questions, digests: list[bytes], contexts: Iterable[bytes]) -> None:
    for digest, context in zip(digests, contexts, strict=True):
        questions.pop(digest, None)
        questions[digest] = context
    if len(questions) > MOST_ROWS:  # Many go at once, since a dict is slow to give up its first.
        for digest in list(itertools.islice(questions, len(questions) - MOST_ROWS * 9 // 10)):
            del questions[digest]
