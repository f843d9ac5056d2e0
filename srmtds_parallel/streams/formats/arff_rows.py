r"""Rewriting ARFF's rows with commas between values, single quotes, and `\` only before a quote.

In Weka's grammar, any run of commas and blanks parts two values, and `%` starts a comment anywhere
outside quotes. Inside them, escapes are C's. A row may end in its weight, as `{5}`.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from .quotes import as_stray

STRING = r"""'(?>[^'\\\n]|\\.)*+'|"(?>[^"\\\n]|\\.)*+\""""
LINE_BREAK = (
    "\ufdd0"  # Stands for one until the rows are parsed. Unicode reserves it for such uses.
)

NUMBER = re.compile(rb"['\"]?([-+.\d][-+.\deE]*|(?i:nan|[-+]?inf(inity)?))['\"]?")
ANYTHING = re.compile(rb".*")

_QUOTED = rf"(?<![^\s,{{])(?:{STRING})"  # The apostrophe in o'clock opens nothing.
_COMMENT = re.compile(rf"({_QUOTED})|%[^\n]*".encode())
_COMMENT_AFTER_BLANK = re.compile(rf"({_QUOTED})|(?<![^\s,}}'\"])%[^\n]*".encode())
_STRING_OR_BACKSLASH = re.compile(rf"({_QUOTED})|\\".encode())
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
_UNUSUAL_ESCAPE = re.compile(rb"""\\(?![\\'"%])""")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_PAIR = re.compile(rf"\s*(\d+)\s+({STRING}|[^,}}]*?)\s*[,}}]".encode())
_WEIGHT = re.compile(rb"(?<=[\s,}])\{\s*([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)\s*\}[\s,]*$")
_BETWEEN_BLANKS = re.compile(rf"{STRING}|[^\s,]+".encode())
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*((?:{STRING})?[^,]*)".encode())


def unescaped(inside: str) -> str:
    def meant(match: re.Match[str]) -> str:
        is_octal = match[1][0] in "01234567"
        return chr(int(match[1], 8)) if is_octal else _CONTROLS.get(match[1], match[1])

    return _ESCAPE.sub(meant, inside)


def _bare(value: bytes) -> bytes:
    return value.strip(b"'\"").replace(b"\\", b"")


def declared_values(inside_braces: str) -> frozenset[bytes]:
    return frozenset(map(_bare, _BETWEEN_BLANKS.findall(inside_braces.encode())))


@dataclass(frozen=True)
class Rewriter:
    """Rewrites rows for the CSV parser. It returns the text, and any weights of the lines."""

    defaults: list[bytes]  # Of the attributes that a sparse row leaves out.
    patterns: list[re.Pattern[bytes] | frozenset[bytes]]  # What each attribute's values may be.
    has_percent: bool  # The header has values such as 10%, so there it starts no comment.

    def quickly(self, data: bytes) -> tuple[bytes, list[float]]:
        """Rewrite rows that have commas between their values."""
        data, weights = self._without_comments(data), list[float]()
        if b"{" in data:
            lines, weights = self._dense_lines(data.split(b"\n"))
            data = b"\n".join(lines)
        # MOA ends each row with a comma. Searching for two bytes is slow, so look before line ends.
        text = np.frombuffer(data, np.uint8)
        if np.isin(text[np.flatnonzero(text == ord("\n")) - 1], list(b", \t")).any():
            data = re.sub(rb"[ \t]+\n", b"\n", data) if b" " in data or b"\t" in data else data
            data = data.replace(b",\n", b"\n")
        return self._requoted(data), weights

    def line_by_line(self, data: bytes) -> tuple[bytes, list[float]]:
        lines, weights = self._dense_lines([self._best_cut(line) for line in data.split(b"\n")])
        return self._requoted(b"\n".join(map(self._with_commas, lines))), weights

    def _without_comments(self, data: bytes, only_after_blanks: bool = False) -> bytes:
        if b"%" not in data:
            return data
        is_careful = only_after_blanks or self.has_percent
        return (_COMMENT_AFTER_BLANK if is_careful else _COMMENT).sub(rb"\1", data)

    def _best_cut(self, line: bytes) -> bytes:
        """Cut off a line's comment. If Weka's way leaves too few values, a `%` was in one."""
        cut = self._without_comments(line)
        width = len(self.defaults)
        if len(cut) == len(line) or len(_BETWEEN_COMMAS.findall(cut)) >= width:
            return cut
        n_fitting = self._n_fitting(_BETWEEN_BLANKS.findall(cut)[:width])
        is_row = n_fitting == width or cut.lstrip()[:1] == b"{"
        return cut if is_row else self._without_comments(line, only_after_blanks=True)

    def _n_fitting(self, values: list[bytes]) -> int:
        """How many values are as their attributes declare; none if there are too few or too many.

        Counting them would not do, since a short row with a blank in it may have enough.
        """
        if len(values) != len(self.patterns):
            return 0

        def fits(value: bytes, allowed: Any) -> bool:
            is_pattern = isinstance(allowed, re.Pattern)
            return bool(allowed.fullmatch(value)) if is_pattern else _bare(value) in allowed

        return sum(x == b"?" or fits(x, own) for x, own in zip(values, self.patterns, strict=True))

    def _dense_lines(self, lines: list[bytes]) -> tuple[list[bytes], list[float]]:
        dense, weights, has_weights = [], [], False
        for line in map(bytes.strip, lines):
            weight = 1.0
            if b"{" in line[1:] and (match := _WEIGHT.search(line)):
                line, weight = line[: match.start()].rstrip(b", \t"), float(match[1])
                has_weights = True
            line = line.removesuffix(b",") if line.strip(b", \t") else b""
            dense.append(self._as_dense(line) if line.startswith(b"{") else line)
            weights += [weight] if dense[-1] else []
        return dense, weights if has_weights else []

    def _as_dense(self, sparse: bytes) -> bytes:
        """A sparse row in full. One that makes no sense is left to be reported as ragged."""
        row, at = self.defaults.copy(), 1
        while (pair := _PAIR.match(sparse, at)) and len(pair[1]) < 9 and int(pair[1]) < len(row):
            row[int(pair[1])], at = pair[2], pair.end()
        is_whole = sparse.endswith(b"}") and sparse[at:].strip() in (b"", b"}")
        return b",".join(row) if is_whole else sparse.replace(b",", b";")

    def _with_commas(self, line: bytes) -> bytes:
        """A row that commas alone part rightly may have blanks in its values."""
        values, width = _BETWEEN_COMMAS.findall(line), len(self.defaults)
        if len(values) != width and not line.startswith(b"{"):
            tokens = _BETWEEN_BLANKS.findall(line)
            n_needed = width if b"," in line else width // 2 + 1
            values = tokens if self._n_fitting(tokens) >= n_needed else values
        if any(x[:1] in (b"'", b'"') and not re.match(STRING.encode(), x) for x in values):
            return as_stray(line, ",", width)
        return b",".join(values)

    def _requoted(self, data: bytes) -> bytes:
        if b'"' in data or (b"\\" in data and _UNUSUAL_ESCAPE.search(data)):
            return _STRING_OR_BACKSLASH.sub(self._requote, data)
        return data

    def _requote(self, match: re.Match[bytes]) -> bytes:
        if not match[1]:  # Outside quotes a backslash is itself.
            return b"\\\\"
        text = unescaped(match[1][1:-1].decode())
        text = text.replace("\\", "\\\\").replace("'", "\\'")
        return ("'" + re.sub(r"\r\n?|\n", LINE_BREAK, text) + "'").encode()
