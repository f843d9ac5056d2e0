"""The migration of a body from format version 2 to 3.

Version 2 stored an adaptive leaf's model four classes at a time: all vectors for the first four,
then all for the next four. Version 3 has each vector whole.
"""

from typing import Any

import numpy as np

from .codec import decode, encode

_GROUP = 4


def migrate(body: dict[str, Any]) -> dict[str, Any]:
    n_groups = -(-int(body["layout"]["n_classes"]) // _GROUP)
    for member in body["members"] if n_groups > 1 else []:
        if "candidate_seed" in member.get("nodes", {}).get("fields", {}):
            old = decode(member["statistics"], np.zeros((0, 0), np.float32))
            groups = old.reshape(len(old), n_groups, old.shape[1] // n_groups // _GROUP, _GROUP)
            member["statistics"] = encode(groups.swapaxes(1, 2).reshape(old.shape))
    return body
