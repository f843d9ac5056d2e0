import datetime
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xlwt
from helpers import command_json, errors, mixed_table, read, run, write, write_table

from srmtds_parallel import InputError

ROWS = [
    [None, "Towns of the survey"],
    [],
    [None, "size", 2020, "town", "open", "day", "label"],
    [None, 1.5, 3, "Orléans", True, datetime.date(2024, 1, 2), 1],
    [],
    [None, "n/a", "4", " Bern ", False, datetime.date(2024, 1, 3), 0],
    [None, "#DIV/0!", 5, "?", None, None, 1],
]


def book(name="t.xlsx", **sheets):
    made = openpyxl.Workbook()
    made.remove(made.active)
    for title, rows in sheets.items():
        sheet = made.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    made.save(name)
    return name


def test_a_sheet_reads_as_the_same_table_in_csv_does(caplog):
    lines = (",".join("" if x is None else str(x) for x in row[1:]) for row in ROWS)
    expected = read(write("t.csv", "\n".join(lines)))
    assert read(book(data=ROWS)) == expected
    assert expected[1] == {"2020": 4, "town": "Bern", "open": "False", None: "0"}
    assert "t.xlsx, sheet 'data': the table starts on row 3" in caplog.text
    assert read("t.xlsx", skip_lines=2) == expected


def test_all_three_formats_give_the_result_of_csv_from_a_pipe_too():
    frame = pd.read_csv(write_table("t.csv", mixed_table(300)))
    frame.to_excel("t.xlsx", index=False)
    frame.to_excel("t.ods", index=False, engine="odf")
    sheet = (old := xlwt.Workbook()).add_sheet("data")
    for row, values in enumerate([frame.columns, *frame.astype(object).fillna("").to_numpy()]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    old.save("t.xls")
    for name in ("t.xlsx", "t.ods", "t.xls"):
        assert read(name) == read("t.csv")
    with open("t.xlsx") as file:
        assert errors(command_json("-", "--input-format", "excel", stdin=file)) == errors(
            run("t.csv")
        )


def test_the_first_shown_sheet_with_cells_is_read_unless_another_is_named(caplog):
    tables = {name: [["x", "y"], [1, name]] for name in ("hidden", "First", "Second")}
    path = book(empty=[], **tables)
    assert read(path)[0][None] == "First"
    assert "--sheet names another: 'Second'" in caplog.text
    assert read(path, sheet="second")[0][None] == read(path, sheet=3)[0][None] == "Second"
    with pytest.raises(InputError, match=r"no sheet 'Third'.* 'First', 'Second'"):
        read(path, sheet="Third")
    with pytest.raises(InputError, match="sheet 'empty' is empty"):
        read(path, sheet="empty")


def test_a_bad_cell_is_named_by_its_row():
    rows = [[], ["x", "y"], *([n + 0.5, "a"] for n in range(30)), ["big", "b"]]
    with pytest.raises(InputError, match=r"sheet 'data', row 33: column 'x' .* 'big'"):
        read(book(data=rows))


def test_a_workbook_past_a_limit_or_damaged_is_refused():
    with open("large.xlsx", "wb") as file:
        file.truncate(51 * 2**20)
    with zipfile.ZipFile("packed.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.filelist[0].file_size = 501 * 2**20
    far = openpyxl.Workbook()
    far.active["A1"] = far.active["XFD1048576"] = 1
    far.save("far.xlsx")
    Path("cut.xlsx").write_bytes(Path(book(data=ROWS)).read_bytes()[:-300])
    for name, message in {
        "large.xlsx": "over 50 MB.*CSV or Parquet",
        "packed.xlsx": "unpacks to over 500 MB",
        "far.xlsx": "cannot be read as a workbook",
        "cut.xlsx": "cannot be read as a workbook",
        write("text.xls", "x,y\n1,a\n"): "--input-format csv",
    }.items():
        with pytest.raises(InputError, match=message):
            read(name)


def test_a_cell_merged_down_over_rows_is_in_each():
    frame = pd.DataFrame({"region": list("nnnss"), "plan": list("aabbb"), "y": [1, 0, 1, 0, 1]})
    frame.set_index(["region", "plan"]).to_excel("t.xlsx", startrow=2, startcol=1)
    frame.to_csv("t.csv", index=False)
    assert read("t.xlsx") == read("t.csv")


def test_a_row_of_totals_gets_a_warning_as_it_does_in_csv(caplog):
    rows = [["plan", "spend", "churn"], *[["a", 1.5, 0], ["b", 2, 1]] * 3, ["Total", 10.5, 3]]
    read(book(data=rows))
    read(write("t.csv", "".join(",".join(map(str, row)) + "\n" for row in rows)))
    assert "row 8 looks like totals" in caplog.text
    assert "line 8 looks like totals" in caplog.text
