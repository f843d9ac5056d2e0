"""The files that folders and patterns stand for. Importing this loads nothing heavy."""

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..notices import Notices
from ..support import extension, is_topic, listing, named_format, scheme_of
from . import s3
from .kafka.address import Address

GENERATOR_PREFIX = "gen:"

_WILDCARD = re.compile(r"[*?\[]")
_PERHAPS_TABLES = ("", ".txt", ".data", ".dat", ".log", ".c000")
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-.*?)(\.gz)?\.metadata\.json")
_LOGGED_TABLES = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}
_LOG_IN_S3 = re.compile(rf"(.*?)/(?:(_delta_log|\.hoodie)/|metadata/{_ICEBERG_METADATA.pattern}$)")


class InputFile(NamedTuple):
    path: str  # Or `-`, a generator or a topic.
    root: str | None = None  # For a *part*: the folder it was found in, or a pattern's fixed start.
    size: int | None = None  # Of an object in S3.


def list_inputs(
    paths: Sequence[str], input_format: str | None, notices: Notices | None = None
) -> list[InputFile]:
    """The files that the paths name. Anything but a folder or a pattern stands for itself."""
    files, named, notices = [], [], notices or Notices()
    for path in paths:
        if not path or "\0" in path:
            raise InputError(f"{path!r} is not the name of a file")
        if is_topic(path):
            files.append(InputFile(str(Address.of(path))))
        elif scheme := scheme_of(path):
            files += _in_s3(_as_s3(path, scheme), path.endswith("/"), input_format, notices)
        elif path == "-" or path.startswith(GENERATOR_PREFIX):
            files.append(InputFile(path))
        elif os.path.isdir(path) or (is_pattern(path) and not os.path.lexists(path)):
            files += _parts(path, input_format, notices)
        else:
            files.append(InputFile(path))
            named.append(path)
    _refuse_logged(named, input_format, notices)
    return files


def is_pattern(path: str) -> bool:
    return bool(_WILDCARD.search(path))


def _parts(path: str, input_format: str | None, notices: Notices) -> list[InputFile]:
    is_folder, root, tops = os.path.isdir(path), path, [path]
    if not is_folder:
        pattern = os.path.expanduser(path)
        root = os.path.dirname(_WILDCARD.split(pattern)[0])
        tops = [top for top in glob.glob(pattern, recursive=True) if _is_shown(top, root, pattern)]
    _refuse_logged(tops, input_format, notices)
    found = sorted({file for top in tops for file in _files_in(top, ())}, key=_natural_order)
    return [
        InputFile(x, root)
        for x in _tables_in(path, _each_once(found), is_folder, input_format, notices)
    ]


def _tables_in(
    path: str, found: list[str], is_folder: bool, input_format: str | None, notices: Notices
) -> list[str]:
    if not found:
        raise InputError(f"{path} has no files" if is_folder else f"no file matches {path}")
    chosen = _tables_among(found, input_format, is_folder)
    if not chosen:
        raise InputError(
            f"{path} has no file with the extension of a table, only {listing(found, 3)}. "
            "To read those, name their --input-format"
        )
    if others := sorted(set(found).difference(chosen)):
        notices.warn(f"{path}: files of other kinds are left out: {listing(others, 3)}")
    examples = {named_format(file): file for file in reversed(chosen)}
    if len(examples) > 1 and input_format is None:
        notices.warn(
            f"{path} has files of several formats, such as {listing(sorted(examples.values()))}, "
            "and all are read as data; --input-format takes only one"
        )
    return chosen


def _as_s3(path: str, scheme: str) -> str:
    if scheme in ("s3", "s3a"):  # The latter is Spark's spelling.
        return s3.checked(s3.PREFIX + path.partition("://")[2])
    way = "Name the file by its path" if scheme == "file" else "Copy the data, or pipe it in as -"
    raise InputError(f"{scheme}:// is not read; only files, s3:// and kafka:// are. {way}")


def _in_s3(
    path: str, has_slash: bool, input_format: str | None, notices: Notices
) -> list[InputFile]:
    """An object, or those of a folder or a pattern, by the rules for files."""
    size = None if has_slash else s3.size_of(path)
    if size or (size == 0 and not s3.is_folder(path)):  # Some tools mark a folder by an empty one.
        _refuse_logged_in_s3(path.rpartition("/")[0], [], False, input_format, notices)
        return [InputFile(path, None, size)]
    is_folder = not is_pattern(path)
    root = path if is_folder else _WILDCARD.split(path)[0].rpartition("/")[0]
    sizes, wanted = s3.sizes_in(root), path[len(root) :].split("/")[1:]
    matching = [name for name in sizes if _matches(name[len(root) + 1 :].split("/"), wanted)]
    _refuse_logged_in_s3(root, list(sizes), is_folder, input_format, notices)
    found = sorted((x for x in matching if _is_shown(x, root, path)), key=_natural_order)
    tables = _tables_in(path, found, is_folder, input_format, notices)
    return [InputFile(name, root, sizes[name]) for name in tables]


def _matches(names: list[str], wanted: list[str]) -> bool:
    """Whether a pattern names a path, or a folder above it."""
    if not (wanted and names):
        return not wanted
    if wanted[0] == "**":
        return any(_matches(names[at:], wanted[1:]) for at in range(len(names)))
    return fnmatch.fnmatchcase(names[0], wanted[0]) and _matches(names[1:], wanted[1:])


def _refuse_logged_in_s3(
    folder: str, objects: list[str], is_named: bool, input_format: str | None, notices: Notices
) -> None:
    """As `_refuse_logged`. `objects` are those within the folder."""
    names = folder.split("/")
    for above in ("/".join(names[:n]) for n in range(3, len(names) + 1)):
        objects += [f"{above}/{log}/" for log in _LOGGED_TABLES if s3.exists(f"{above}/{log}")]
        if s3.exists(f"{above}/metadata"):
            with contextlib.suppress(InputError):
                objects += s3.sizes_in(f"{above}/metadata", is_deep=False)
    if found := next(filter(None, map(_LOG_IN_S3.match, objects)), None):
        table, kind = found[1], _LOGGED_TABLES.get(found[2], "an Iceberg")
        if input_format is None or is_named:
            is_within = table.startswith(folder)
            raise _logged(table if is_within else folder, kind, is_root=is_within)
        notices.warn(f"{folder} has files of {kind} table, which may hold deleted rows")


def _each_once(files: list[str]) -> list[str]:
    """Less the other names that links give a file."""
    folders = {folder: os.path.realpath(folder) for folder in map(os.path.dirname, files)}
    chosen: dict[str, str] = {}
    for file in files:
        folder, name = os.path.split(file)
        in_folder = os.path.join(folders[folder], name)
        real = os.path.realpath(file) if os.path.islink(file) else in_folder
        if real not in chosen or real.endswith(os.path.normpath(file)):
            chosen[real] = file
    kept = set(chosen.values())
    return [file for file in files if file in kept]


def _is_hidden(name: str) -> bool:
    """Such as `.part-0.crc`, `_SUCCESS` and Excel's `~$book.xlsx`; but not `_year=2024`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _is_shown(path: str, root: str, pattern: str) -> bool:
    """A pattern finds hidden names only if it spells such a name out."""
    found, asked = (text[len(root) :].split(os.sep) for text in (path, pattern))
    return any(map(_is_hidden, asked)) or not any(map(_is_hidden, found))


def _files_in(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """Links are followed, but not back to a folder `above`."""
    if not os.path.isdir(path):
        yield path
        return
    if (real := os.path.realpath(path)) in above:
        return
    try:
        names = os.listdir(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if kind := _logged_table(path, names):
        raise _logged(path, kind, is_root=True)
    for name in names:
        if not _is_hidden(name):
            yield from _files_in(os.path.join(path, name), (*above, real))


def _refuse_logged(paths: list[str], input_format: str | None, notices: Notices) -> None:
    """Refuse what is in a table with a log. With an `input_format`, its files are plain files."""
    for folder in sorted({x if os.path.isdir(x) else os.path.dirname(x) or "." for x in paths}):
        if kind := _logged_table_around(folder):
            if input_format is None or folder in paths:
                raise _logged(folder, kind, is_root=_logged_table_around(f"{folder}/..") is None)
            notices.warn(f"{folder} has files of {kind} table, which may hold deleted rows")
            return


def _logged_table(folder: str, names: Collection[str]) -> str | None:
    """The kind of table that a folder is the root of, if a log says which of its rows are live."""
    with contextlib.suppress(OSError):
        listed = os.listdir(os.path.join(folder, "metadata")) if "metadata" in names else []
        if any(map(_ICEBERG_METADATA.match, listed)):
            return "an Iceberg"
    return next((kind for log, kind in _LOGGED_TABLES.items() if log in names), None)


def _logged_table_around(path: str) -> str | None:
    """The same for a folder or any above it."""
    for folder in map(str, [real := Path(os.path.realpath(path)), *real.parents]):
        logs = [x for x in ("metadata", *_LOGGED_TABLES) if os.path.isdir(os.path.join(folder, x))]
        if kind := _logged_table(folder, logs):
            return kind
    return None


def _logged(path: str, kind: str, is_root: bool) -> InputError:
    return InputError(
        f"{path} is {'' if is_root else 'part of '}{kind} table, whose files may hold deleted "
        "rows. Export it, or read every file with the pattern "
        f"{os.path.join(path, '**', '*.parquet')!r} and --input-format parquet"
    )


def _natural_order(path: str) -> tuple[list[list[str | int]], str]:
    """Folder by folder, with runs of digits as numbers: `day=9` is before `day=10`."""
    names = (re.split(r"([0-9]+)", name.casefold()) for name in path.split(os.sep))
    return [[int(x) if at % 2 else x for at, x in enumerate(pieces)] for pieces in names], path


def _tables_among(files: list[str], input_format: str | None, is_folder: bool) -> list[str]:
    """The named tables among files; or else the likely ones; or else all that were asked for."""
    formats = {file: named_format(file) for file in files}
    named = [file for file, name in formats.items() if name and input_format in (None, name)]
    likely = [file for file in files if extension(file) in _PERHAPS_TABLES]
    if not is_folder:
        return named or files
    return named or likely or (files if input_format else [])
