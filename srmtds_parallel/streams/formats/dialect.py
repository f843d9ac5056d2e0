"""A dialect of delimited text: where its cells and records end."""

import functools
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """A delimiter of " " stands for any run of spaces and tabs.

    The patterns are put together from the parts below. A quote opens a string only at the start of
    a cell. A group that repeats possessively is atomic too: otherwise, before Python 3.11.5, it
    keeps a part of its last, failed attempt.
    """

    delimiter: str
    quote: str = '"'
    escape: str | None = None

    @property
    def _delimiters(self) -> str:
        return r" \t" if self.delimiter == " " else re.escape(self.delimiter)

    @property
    def _padding(self) -> str:
        return {" ": "", "\t": "[ ]*+"}.get(self.delimiter, r"[ \t]*+")

    def _run_without(self, characters: str, also: str = "") -> str:
        """A pattern for any text up to one of `characters` that is not escaped."""
        if not self.escape:
            return f"(?>[^{characters}]++{also})*+" if also else f"[^{characters}]*+"
        escape = re.escape(self.escape)
        return f"(?>[^{characters}{escape}]++|{escape}(?s:.){also})*+"

    def _string(self, on_one_line: bool = False) -> str:
        quote = self.quote
        ends = quote + r"\n" if on_one_line else quote
        return quote + self._run_without(ends, f"|{quote}{quote}") + quote

    @property
    def _rest_of_cell(self) -> str:
        return self._run_without(self._delimiters + r"\n")

    def _record(self, on_one_line: bool = False) -> str:
        string = self._string(on_one_line)
        cell = f"{self._padding}(?:{string}|(?!{self.quote})){self._rest_of_cell}"
        return rf"{cell}(?>[{self._delimiters}]{cell})*+\n"

    def _well_formed(self, width: int | None) -> str:
        string = self._string() + self._padding
        cell = f"{self._padding}(?:{string}|(?!{self.quote}){self._rest_of_cell})"
        repeats = "*+" if width is None else f"{{{width - 1}}}+"
        return rf"{cell}(?>[{self._delimiters}]{cell}){repeats}\n"

    @functools.cached_property
    def record(self) -> re.Pattern[bytes]:
        """A pattern for one record with its line end."""
        return re.compile(self._record().encode())

    @functools.cached_property
    def well_formed_record(self) -> re.Pattern[bytes]:
        """A pattern for a record in which no cell goes on after its closing quote."""
        return re.compile(self._well_formed(None).encode())

    def ordinary_records(self, width: int) -> re.Pattern[bytes]:
        """A pattern for records that are each on one line, or well-formed and of this width."""
        short = self._record(on_one_line=True)
        return re.compile(f"(?>{short}|{self._well_formed(width)})*+".encode())

    def may_span_lines(self, data: bytes) -> bool:
        return self.quote.encode() in data or bool(self.escape and self.escape.encode() in data)

    def tidy(self, data: bytes) -> bytes:
        """Remove what Arrow does not expect: runs of blanks as delimiters, blanks before quotes.

        Arrow would also drop an escape character before an ordinary one, as in `C:\\new`.
        """
        quote, ends = self.quote.encode(), self._delimiters + r"\n"
        if self.delimiter == " ":
            if quote in data:
                blanks = r"(?<![^\n])[ \t]++|[ \t]++(?=\n)|[ \t]*([ \t])"
                pattern = f"(?<![^{ends}])({self._string()})|{blanks}".encode()
                data = re.sub(pattern, lambda m: m[1] or (b" " if m[2] else b""), data)
            else:
                data = data.replace(b"\t", b" ")
                while b"  " in data:
                    data = data.replace(b"  ", b" ")
                data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
        elif quote in data and (b" " + quote in data or b"\t" + quote in data):
            data = re.sub(f"(?<![^{ends}]){self._padding}({self._string()})".encode(), rb"\1", data)
        if self.quote == '"' and self.escape and self.escape.encode() in data:
            escape = re.escape(self.escape)
            data = re.sub(f'({escape}["{ends}{escape}])|({escape})'.encode(), rb"\1\2\2", data)
        return data

    def split(self, record: str) -> list[str]:
        """The cells of one record, for looking at a few lines."""
        data = self.tidy(record.encode() + b"\n")[:-1]
        if not self.may_span_lines(data):
            return [cell.strip() for cell in data.decode().split(self.delimiter)]
        cell = f"((?:{self._string()})?)({self._run_without(self._delimiters)})"
        pattern, at, texts = re.compile(cell.encode()), 0, []
        while at <= len(data) and (match := pattern.match(data, at)):
            inside = match[1][1:-1].decode()
            unescaped = f"{re.escape(self.escape)}(.)|" if self.escape else "()(?!)|"
            doubled = f"{unescaped}({self.quote}){self.quote}"
            text = re.sub(doubled, r"\1\2", inside + match[2].decode())
            texts.append(text.strip())
            at = match.end() + 1
        return texts
