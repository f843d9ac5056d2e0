"""`s3://` files and folders, through Arrow's file system, which pages listings and retries.

Keys, the region and any other endpoint come from AWS's usual variables and files.
"""

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterator
from typing import Any

from ..errors import InputError, SourceLostError

PREFIX = "s3://"

_BUCKET = re.compile(r"[A-Za-z0-9._-]+")
_QUERY = re.compile(r"\?[\w-]{3,}=")  # A pattern such as `y?=*` is none.
_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID")
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_ATTEMPTS, _CONNECT_SECONDS, _SILENT_SECONDS = 6, 5, 30
_READ_BYTES = 8 * 2**20  # Of one request.
_FOR_GOOD = re.compile(
    r"ACCESS_DENIED|NO_SUCH_|INVALID_|SIGNATURE_|EXPIRED|HTTP status 4(?!08|29)|status 301"
)


def is_s3(path: str) -> bool:
    return path.startswith(PREFIX)


def checked(path: str) -> str:
    """The message does not repeat a bad address, which may hold a key."""
    bucket, _, name = path[len(PREFIX) :].partition("/")
    if not _BUCKET.fullmatch(bucket) or _QUERY.search(name):
        raise InputError(
            "name data in S3 as s3://BUCKET/PATH. Keys go in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, and another server in AWS_ENDPOINT_URL"
        )
    return f"{PREFIX}{bucket}/{name}".rstrip("/")


def _variable(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _place(path: str) -> tuple[Any, str]:
    """The file system, and the path in it."""
    own, endpoint = path[len(PREFIX) :], _variable(_ENDPOINTS)
    if endpoint and "@" in endpoint:
        raise InputError("AWS_ENDPOINT_URL must not hold a user or a password")
    keys = tuple(map(os.environ.get, _SECRETS))
    return _file_system(own.partition("/")[0], endpoint, _variable(_REGIONS), keys), own


@functools.lru_cache(maxsize=8)
def _file_system(bucket: str, endpoint: str | None, region: str | None, keys: object) -> Any:
    """Arrow reads the `keys` itself. They are an argument so that new ones are not passed over."""
    import pyarrow.fs

    if not hasattr(pyarrow.fs, "AwsStandardS3RetryStrategy"):
        raise InputError("this build of pyarrow cannot read S3. Install the one from PyPI")
    pyarrow.fs.ensure_s3_initialized()
    return pyarrow.fs.S3FileSystem(
        region=region or (None if endpoint else pyarrow.fs.resolve_s3_region(bucket)),
        endpoint_override=endpoint,
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENT_SECONDS,
        retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
    )


def failure(path: str, error: OSError) -> Exception:
    """An error that says why a path cannot be read. What may pass is no fault of the input."""
    if isinstance(error, FileNotFoundError) or "NO_SUCH_BUCKET" in str(error):
        return InputError(f"cannot read {path}: there is no such bucket or object")
    cause = str(error).rpartition("AWS Error ")[2].strip()
    for secret in filter(None, map(os.environ.get, _SECRETS)):
        cause = cause.replace(secret, "(not shown)")
    if _FOR_GOOD.search(cause):
        advice = "Check AWS_ACCESS_KEY_ID and its secret, the key's rights, and AWS_REGION"
        return InputError(f"cannot read {path}: {cause.rstrip('.')}. {advice}")
    return SourceLostError(f"cannot read {path}: {cause}")


def is_failure(error: Exception) -> bool:
    return isinstance(error, OSError) and "AWS Error" in str(error)


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(path, error) from None
    except ValueError as error:  # Arrow refuses some names, such as those with `//`.
        if isinstance(error, InputError):
            raise
        raise InputError(f"cannot read {path}: {error}") from None


def size_of(path: str) -> int | None:
    """None unless it is an object."""
    with reading(path):
        system, own = _place(path)
        found = system.get_file_info(own) if "/" in own else None
    return int(found.size) if found and found.is_file else None


def sizes_in(folder: str, is_deep: bool = True) -> dict[str, int]:
    """The objects in a folder. If it is not deep, its subfolders are listed too, with size 0."""
    import pyarrow.fs

    with reading(folder):
        system, own = _place(folder)
        found = system.get_file_info(pyarrow.fs.FileSelector(own, recursive=is_deep))
    return {PREFIX + x.path: x.size or 0 for x in found if x.is_file or not is_deep}


def is_folder(path: str) -> bool:
    with contextlib.suppress(InputError):
        return bool(sizes_in(path, is_deep=False))
    return False


def exists(path: str) -> bool:
    """False too if the key may not look there."""
    import pyarrow.fs

    with contextlib.suppress(InputError), reading(path):
        system, own = _place(path)
        return bool(system.get_file_info(own).type != pyarrow.fs.FileType.NotFound)
    return False


def open_object(path: str) -> Any:
    """Arrow's own file, which makes a request for each read."""
    with reading(path):
        system, own = _place(path)
        return system.open_input_file(own)


def check_unchanged(path: str, file: Any) -> None:
    """Each read is a request of its own, and so may have had its bytes from a later object."""
    with open_object(path) as now:
        if now.metadata().get("ETag") != file.metadata().get("ETag"):
            raise SourceLostError(f"{path} was replaced while it was being read")


class _Object(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._path, self._file = path, open_object(path)
        self.size: int = self._file.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with reading(self._path):
            n_bytes = int(self._file.readinto(buffer))
        if n_bytes:
            check_unchanged(self._path, self._file)
        return n_bytes


def open_buffered(path: str) -> tuple[io.BufferedReader, int]:
    """The object as a file to read from its start, and its size."""
    raw = _Object(path)
    return io.BufferedReader(raw, _READ_BYTES), raw.size
