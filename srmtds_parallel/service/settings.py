"""The service's own settings, and the limits that no setting changes."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..support import refuse_url, values
from ..support.declarations import declarations_of, setting

MAX_BODY_BYTES = 16 * 2**20
MAX_BYTES_IN_FLIGHT = 8 * MAX_BODY_BYTES  # Of all requests that have yet to be answered.
# Of the waiting rows that one request names. Written again, a body can be nearly 4 times as long.
MAX_FOUND_BYTES = 4 * MAX_BODY_BYTES
MAX_ROWS = 10_000  # In one request.
MAX_CELLS = 2_000_000  # A request's rows times their columns, or the model's.
MAX_EXPLAINED_ROWS = 100
MAX_NAME_LENGTH = 256  # Of an id, a label or a new column's name.
MAX_CATEGORY_LENGTH = 100_000  # Of a value in a column that is not known to hold free text.
MAX_BODY_SECONDS = 60.0
MAX_FIRST_REQUEST_SECONDS = 10.0  # From a new connection to the end of its first headers.
MAX_QUEUED_CELLS = 20_000_000
MAX_UNWATCHED_BYTES = (
    64 * 2**20
)  # Of answered requests. Beyond these, rows are not watched for drift.

_service = functools.partial(setting, "the service")


@dataclass(frozen=True)
class ServiceSettings:
    state: str = _service(
        None, values.PATH._replace(metavar="DIR"), "the folder that keeps everything"
    )
    host: str = _service(
        "127.0.0.1", values.HOST, "where to listen; any but the loopback needs SRMTDS_TOKEN"
    )
    port: int = _service(8000, values.whole(0, 65535), "the port; 0 picks a free one")
    follow: str | None = _service(
        None, values.PATH._replace(metavar="URL"), "be a replica of the service at this address"
    )
    max_pending: int = _service(10_000_000, values.whole(1), "most rows that may wait")
    max_backlog: int = _service(
        50_000, values.whole(1), "labels are refused while so many rows are unlearned"
    )
    max_new_columns: int = _service(
        200, values.whole(0), "most columns besides those that the model began with"
    )
    max_new_classes: int = _service(
        100, values.whole(0), "most classes besides those of --from-model"
    )

    @staticmethod
    def of(given: Mapping[str, Any]) -> "ServiceSettings":
        """Other names are passed over."""
        if not given.get("state"):
            raise InputError("serve needs --state DIR, a folder for the model and waiting rows")
        refuse_url(str(given["state"]), "--state")
        own = SERVICE_DECLARATIONS.keys() & given.keys()
        return ServiceSettings(**{n: SERVICE_DECLARATIONS[n].parse(given[n]) for n in own})


SERVICE_DECLARATIONS = declarations_of(ServiceSettings)
