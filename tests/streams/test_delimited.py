import bz2
import csv
import gzip
import io
import lzma
import unicodedata
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import read, write
from hypothesis import given, settings
from hypothesis import strategies as st

from srmtds_parallel.errors import InputError

CLEAN = "size,town,label\n1.5,Orléans,yes\n2,Bern,no\n,NA,yes\n4.25,Bern,no\n-5,,yes\n"
ROWS = [
    {"size": 1.5, "town": "Orléans", None: "yes"},
    {"size": 2, "town": "Bern", None: "no"},
    {"town": "NA", None: "yes"},
    {"size": 4.25, "town": "Bern", None: "no"},
    {"size": -5, None: "yes"},
]
FULL = CLEAN.replace("\n,", "\n?,").replace(",,", ",?,")


def quote_all(text, separator=","):
    lines = (line.split(",") for line in text.splitlines())
    return "".join(separator.join(f'"{cell}"' for cell in cells) + "\n" for cells in lines)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": FULL.replace(",", " "),
    "aligned": "  " + FULL.replace(",", " \t  ").replace("\n", " \n  "),
    "spaces and quotes": quote_all(CLEAN, "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "quotes": quote_all(CLEAN),
    "spaces before quotes": quote_all(CLEAN, " , "),
    "spaces around cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "question marks": FULL.replace(",", ", "),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n   \n"),
    "bare separators": ",,\n" + CLEAN.replace("\n2", "\n,,\n,\n , , \n2") + ",,\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "delimiter after rows only": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
    "delimiter after header only": CLEAN.replace("label", "label,"),
    "title": "Towns of the survey\n\n" + CLEAN,
    "padded title": "Towns,,\n,,\n" + CLEAN,
    "title with a comma": "Towns, 2024\n" + CLEAN,
    "comments": "# Towns, by size\n" * 40 + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    **{
        word: CLEAN.replace("\n,", f"\n{word},") for word in ["NA", "n/a", "NaN", "null", "#DIV/0!"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form):
    assert read(write("t.csv", FORMS[form])) == ROWS


def test_later_files_are_matched_by_name_whatever_the_case_or_order():
    other = write("b.csv", "LABEL,Town, Size \nno,Bern,7\n")
    assert read(write("a.csv", CLEAN), other)[-1] == {"size": 7, "town": "Bern", None: "no"}


def test_quotes_hold_delimiters_line_breaks_and_a_real_question_mark():
    text = 'note,label\n"a, ""b""\r\nc",x\n5" disk,y\n"?",x\n?,y\n'
    assert [row.get("note") for row in read(write("t.csv", text))] == [
        'a, "b"\nc',
        '5" disk',
        "?",
        None,
    ]


def test_quoted_line_breaks_survive_the_ends_of_chunks():
    rows = read(write("t.csv", "n,note,label\n" + '7,"one\ntwo",a\n8,3" nail,b\n' * 120_000))
    assert [row["note"] for row in rows] == ["one\ntwo", '3" nail'] * 120_000


def test_missing_replaces_the_list():
    path = write("t.csv", "x,town,label\n-999,?,a\n1,none,b\n-999.0,NA,a\nnone,x,b\n")
    assert read(path, missing="-999,none") == [
        {"town": "?", None: "a"},
        {"x": 1, None: "b"},
        {"town": "NA", None: "a"},
        {"town": "x", None: "b"},
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_flag(encoding):
    path = write("t.csv", CLEAN, encoding)
    with pytest.raises(InputError, match=r"t.csv, line \d: .*--encoding"):
        read(path)
    assert read(path, encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("text", "n_rows"),
    [
        ("sky,wind,play\nsun,low,yes\nrain,low,no\nsun,high,no\n", 3),
        ("sun,low,yes\nrain,low,no\nsun,high,yes\n", 3),
        ("1,2,a\n3,4,b\n5,6,a\n", 3),
        ("0,1,2\n0.5,0.7,1\n0.1,0.2,0\n", 2),
        ("2019,2020,class\n" + "5,6,a\n7,8,b\n" * 20, 40),
        ("?,,a\n3,4,b\n5,6,a\n", 3),
    ],
)
def test_a_header_is_recognised_when_there_is_one(text, n_rows):
    assert len(read(write("t.csv", text))) == n_rows


def test_every_guess_has_a_flag():
    path = write("t.csv", "a;b;c\n1:2,500:x\n3:4,250:y\n")
    rows = read(path, skip_lines=1, delimiter=":", header=True, decimal="comma")
    assert rows == [{"1": 3, "2,500": 4.25, None: "y"}]
    assert len(read(write("t.csv", CLEAN), header=False, nominal="0")) == 6


def test_a_point_among_decimal_commas_is_not_guessed():
    with pytest.raises(InputError, match=r"line 4: column 'x' .* '1.234'"):
        read(write("t.csv", "x;label\n1,5;a\n2,5;b\n1.234;a\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,label\n1,a\n\n"2\n",b\n3\n', "line 6: the row has 1 cell where the table has 2"),
        ('x,label\n1,a\n2,"b\n3,a\n', "line 3: a quote is never closed"),
        ("x,label\n" + "1" * (17 * 2**20), "line 2: longer than 16 MB"),
        (",".join(["1"] * 5002) + "\n", "more than 5,000 columns"),
        ("a,y\np,q\nr,s\na,y\np,s\nr,q\n", "line 4: the row repeats the header"),
    ],
    ids=["ragged", "open quote", "long line", "too wide", "joined"],
)
def test_a_broken_table_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read(write("t.csv", text))


COMPRESSORS = {
    "GZ": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_compressed_text_reads_whole_or_not_at_all(extension):
    path, compress = Path(f"t.CSV.{extension}"), COMPRESSORS[extension]
    path.write_bytes(compress(CLEAN.encode()) + compress(b"9,Bern,no\n"))
    assert read(path)[:-1] == ROWS
    whole = compress(CLEAN.encode() + b"".join(b"%d,Bern,no\n" % (i * i) for i in range(50_000)))
    for damaged in (
        whole[: len(whole) // 2],
        whole[:-3],
        whole + b"?" + whole[1:],
        b"not compressed at all",
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged or cut short"):
            read(path)


WORDS = st.text('abé ,;|"\n\t', min_size=1, max_size=5).map(lambda text: f"w{text}w")
NUMBERS = st.floats(-1e9, 1e9).filter(lambda x: x != int(x))


@pytest.mark.slow
@settings(max_examples=150)
@given(
    data=st.data(),
    kinds=st.lists(st.booleans(), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    top=st.sampled_from(["", "\ufeff", "Title\n", "\n"]),
    decimal_comma=st.booleans(),
)
def test_random_tables_in_random_dialects_read_back(
    tmp_path_factory, data, kinds, delimiter, line_end, quoting, top, decimal_comma
):
    cells = [st.none() | (NUMBERS if numeric else WORDS) for numeric in kinds]
    rows = data.draw(st.lists(st.tuples(*cells, st.sampled_from("pq")), min_size=3, max_size=15))
    names, text = [f"name {i}" for i in range(len(kinds))], io.StringIO()
    mark = "," if decimal_comma and delimiter == ";" else "."
    writer = csv.writer(text, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerow([*names, "label"])
    writer.writerows(
        [repr(c).replace(".", mark) if isinstance(c, float) else c for c in r] for r in rows
    )
    path = write(tmp_path_factory.mktemp("d") / "t.csv", top + text.getvalue())
    expected = [
        {k: v for k, v in zip([*names, None], r, strict=True) if v is not None} for r in rows
    ]
    assert read(path) == expected


def test_rows_joined_by_stray_quotes_get_a_warning(caplog):
    read(write("t.csv", 'size,label\nbig,a\n"big,b\nsmall,a\nbig",b\nsmall,b\n'))
    assert "lines 3 to 5 look like rows" in caplog.text


@pytest.mark.parametrize("extension", ["GZ", "bz2", "xz"])
def test_zeros_after_compressed_text_are_padding(extension):
    path, packed = Path(f"t.csv.{extension}"), COMPRESSORS[extension](CLEAN.encode())
    path.write_bytes(packed + bytes(600_000) + COMPRESSORS[extension](b"9,Bern,no\n") + bytes(9))
    assert read(path)[:-1] == ROWS
    assert read(path)[-1]["size"] == 9
