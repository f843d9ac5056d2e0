"""Large chunks of a CSV take their short decimals past Arrow. They must read as small ones do."""

import numpy as np
import pytest
from helpers import read, write

from srmtds_parallel.errors import InputError
from srmtds_parallel.streams.formats import decimals, delimited, records

ODD = ["", "?", "NA", "-0", "-0.0", "007", "1e3", "-2.5E-3", "+4", ".5", "5.", " 6 ", "inf", "nan"]
ODD += ["0.1234567890123456789", "123456789012345", "1234567890123456", "9" * 30]
N_ROWS = 3000


@pytest.fixture
def both_ways(monkeypatch):
    """Reads a file with the sifting and without it. Each gives the rows, or else the message."""
    results, sifted = [], decimals.sifted

    def noted(*arguments):
        results.append(sifted(*arguments))
        return results[-1]

    def outcome(path, least_sifted):
        monkeypatch.setattr(records, "LEAST_SIFTED", least_sifted)
        try:
            return repr(read(path))  # It tells -0.0 from 0.0.
        except InputError as error:
            return str(error)

    def both(lines):
        path = write("d.csv", "\n".join([*lines, ""]))
        found = outcome(path, 0), outcome(path, 2**40)
        assert results
        return found

    monkeypatch.setattr(decimals, "sifted", noted)
    monkeypatch.setattr(delimited, "chunk_bytes", lambda _: 2000)
    monkeypatch.setattr("srmtds_parallel.streams.formats.text.CHUNK_BYTES", 2000)
    return both


def table(delimiter=",", point="."):
    random = np.random.default_rng(0)
    lines = [delimiter.join(["a", "b", "town", "c", "label"])]
    for row in range(N_ROWS):
        numbers = random.normal(size=3) * 10.0 ** random.integers(-3, 9, 3)
        a, b, c = (f"{x:.{random.integers(9)}f}".replace(".", point) for x in numbers)
        lines.append(delimiter.join([a, b, ["Bern", "", "Orléans"][row % 3], c, str(row % 2)]))
    return lines


@pytest.mark.parametrize("marks", [",.", ";,", "\t."])
def test_each_number_is_the_nearest_float(both_ways, marks):
    quick, plain = both_ways(lines := table(*marks))
    assert quick == plain
    written = [float(line.split(marks[0])[0].replace(",", ".")) for line in lines[1:]]
    assert [row["a"] for row in read("d.csv")] == written


def test_other_spellings_among_them_are_read_as_ever(both_ways):
    lines = table()
    for at, cell in enumerate(ODD):
        lines[2000 + 50 * at] = f"{cell},1.5,Bern,{cell},1"
    quick, plain = both_ways(lines)
    assert quick == plain


@pytest.mark.parametrize(
    "line", ["", "1,2,Bern,3", "1,2,Bern,3,0,9", "1,two,Bern,3,0", "-,2,Bern,1.2.3,0", ",,,,", "1"]
)
def test_a_bad_line_among_them_is_met_as_ever(both_ways, line):
    lines = table()
    lines[2500] = line
    quick, plain = both_ways(lines)
    assert quick == plain
