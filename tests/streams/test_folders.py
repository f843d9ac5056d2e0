import gzip
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import (
    errors,
    in_process,
    json_of,
    mixed_table,
    read,
    run,
    write,
    write_table,
)

import srmtds_parallel
from srmtds_parallel import InputError, Model


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write(name, text)


def put_parquet(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pa.table(columns), name)
    return name


@pytest.mark.parametrize("data", ["d", "d/", "d/**/*.csv", "d/*", "d/**"])
def test_parts_are_read_in_natural_order_past_all_that_is_no_data(data, caplog):
    for x, name in enumerate(["9/b", "10/part-2", "10/Part-10", "day"]):
        put(f"d/{name}.csv", f"x,y\n{x}.5,a\n")
    for name in ("_SUCCESS", ".hidden.csv", "_temporary/0.csv", "~$open.csv", "README.md"):
        put(f"d/{name}", "x,y\n99,b\n")
    put("d/9/empty.csv", "")
    put("d/9/no columns.csv", '""\n')
    put("d/9/header.csv", "x,y\n")
    Path("d/9/empty.csv.gz").write_bytes(gzip.compress(b""))
    assert [row["x"] for row in read(data)] == [0.5, 1.5, 2.5, 3.5]
    assert ("README.md" in caplog.text) == (not data.endswith(".csv"))


def test_a_file_that_links_lead_to_is_read_once():
    put("d/a.csv", "x,y\n1,a\n")
    os.symlink("..", Path(put("d/e/_SUCCESS", "")).with_name("up"))
    os.symlink("a.csv", "d/latest.csv")
    assert len(read("d")) == 1


def test_a_folder_of_several_formats_gets_a_warning_whose_remedy_works(caplog):
    put("d/a.csv", "x,y\n1,a\n")
    put("d/manifest.json", '{"x": 5, "y": "b"}')
    assert (len(read("d")), len(read("d", input_format="csv"))) == (2, 1)
    assert "several formats, such as 'd/a.csv', 'd/manifest.json'" in caplog.text


def test_an_index_counts_a_files_own_columns():
    paths = [put(f"day={day}/t.csv", "y,x,z\na,1,2\n") for day in (1, 2)]
    assert read(*paths, target=0, ignore=-1)[0] == {"day": 1, "x": 1, None: "a"}


@pytest.mark.parametrize("threads", [1, 2])
def test_a_column_that_settles_late_is_then_required_on_any_threads(threads):
    texts = ["x,c,y\n1,,a\n", "x,c,y\n1,p,a\n", "x,y\n1,a\n"]
    paths = [put(f"{at}.csv", text) for at, text in enumerate(texts)]
    with pytest.raises(InputError, match="lacks the column 'c'"):
        srmtds_parallel.run(paths, infer_rows=1, read_threads=threads, workers=0)


def test_a_file_whose_name_looks_like_a_pattern_is_that_file():
    assert len(read(write("t[1].csv", "x,y\n1,a\n"))) == 1


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("d/_SUCCESS", "d", "d has no files"),
        ("d/a.csv", "d/*.parquet", r"no file matches d/\*.parquet"),
        ("d/a.png", "d", "only 'd/a.png'.*--input-format"),
        ("d/_delta_log/0.json", "d", "Delta Lake table, whose files may hold deleted rows"),
    ],
)
def test_a_folder_without_a_table_is_refused(name, data, message):
    put(name, "x,y\n1,a\n")
    with pytest.raises(InputError, match=message):
        read(data)


@pytest.mark.parametrize(
    "data", [["d"], ["d/*/*/*"], ["d/n=2/_s=a%2Fb/0.csv", "d/n=10/_s=7/0.csv"]]
)
def test_folders_names_are_columns_however_the_files_were_found(data):
    put("d/n=2/_s=a%2Fb/0.csv", "x,y\n1,a\n")
    put("d/n=10/_s=7/0.csv", "x,y\n2,b\n")
    assert read(*data) == [
        {"n": 2, "_s": "a/b", "x": 1, None: "a"},
        {"n": 10, "_s": "7", "x": 2, None: "b"},
    ]


def test_a_partition_may_be_missing_and_its_files_may_have_no_header():
    put("d/c=__HIVE_DEFAULT_PARTITION__/part-00000", "1,a\n")
    put("d/c=p/part-00000", "2,b\n")
    assert read("d") == [{"column_0": 1, None: "a"}, {"c": "p", "column_0": 2, None: "b"}]


def test_a_folder_that_was_typed_is_a_column_only_if_it_is_asked_for():
    path = put("rate=3/t.csv", "x,y\n1,a\n")
    assert read(path) == read("rate=3") == [{"x": 1, None: "a"}]
    assert read(path, target="rate") == [{"x": 1, "y": "a", None: "3"}]


def test_a_partition_is_the_target_where_pandas_had_it_last_and_keeps_its_type():
    frame = pd.DataFrame({"x": np.arange(100) % 7 + 0.5, "y": np.arange(100) % 7 > 3})
    frame.to_parquet("d", partition_cols=["y"])
    report = run("d", save="m.srmtds")
    assert any("--shuffle" in warning for warning in report["warnings"])
    assert list(map(repr, Model.load("m.srmtds").classes)) == ["False", "True"]


def test_one_part_alone_has_the_partition_column_that_a_model_needs():
    for c in "pq":
        put(f"d/c={c}/0.csv", "x,y\n" + f"1,{c}\n" * 30)
    run("d", save="m.srmtds")
    lines = in_process("predict", "m.srmtds", "d/c=q/0.csv", "--keep", "c").stdout.splitlines()
    assert set(lines) == {"c,prediction", "q,q"}


@pytest.mark.parametrize("infer_rows", [1, 1000])
@pytest.mark.parametrize("data", [["d"], [f"d/{n}.parquet" for n in range(3)]])
def test_parts_may_differ_as_spark_and_pandas_write_them(data, infer_rows, caplog):
    nothing = pa.array([float("nan")])
    put_parquet("d/0.parquet", n=pa.array([1], pa.int8()), s=nothing, b=[True], gone=[1], y=[1])
    put_parquet("d/1.parquet", y=[0.0], n=[2.5], s=["u"], b=pa.nulls(1), new=["k"])
    put_parquet("d/2.parquet", N=["3"], s=pa.array(["v"]).dictionary_encode(), b=[False], y=["1"])
    assert read(*data, infer_rows=infer_rows) == [
        {"n": 1, "b": "True", "gone": 1, None: "1"},
        {"n": 2.5, "s": "u", "new": "k", None: "0"},
        {"n": 3, "s": "v", "b": "False", None: "1"},
    ]
    assert "d/1.parquet lacks the column 'gone'" in caplog.text


def test_a_file_of_another_table_is_refused_and_so_is_a_listed_one_that_lacks_a_column():
    put("d/a.csv", "x,z,y\n1,2,a\n")
    with pytest.raises(InputError, match="lacks the column 'z'"):
        read("d/a.csv", put("d/b.csv", "x,y\n1,a\n"))
    put("d/c.csv", "town,people\nBern,5\n")
    with pytest.raises(InputError, match=r"c\.csv lacks"):
        read("d")


@pytest.mark.parametrize("ordered", [False, True])
def test_parts_with_more_categories_than_one_has_codes_for_are_one_stream(ordered):
    for part in range(12):
        c = pd.Categorical([f"{part}_{i % 100}" for i in range(300)], ordered=ordered)
        pd.DataFrame({"c": c, "y": np.arange(300) % 2}).to_parquet(f"{part}.parquet")
    assert len({row["c"] for row in read("*.parquet")}) == 1200


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl"])
def test_many_small_parts_give_the_result_of_one_file(extension, threads):
    frame = pd.read_csv(write_table("whole.csv", mixed_table(3000)))
    Path("d").mkdir()
    for number, start in enumerate(range(0, 3000, 12)):
        part, name = frame[start : start + 12], f"d/{number}.{extension}"
        if extension == "jsonl":
            part.to_json(name, orient="records", lines=True)
        else:
            getattr(part, f"to_{extension}")(name, index=False)
    assert errors(run("d", read_threads=threads)) == errors(run("whole.csv"))


def test_a_bad_row_among_small_parts_is_named_and_the_rows_before_it_are_saved():
    for number in range(30):
        put(f"d/{number}.csv", "x,y\n1,a\n\n" + ("oops,b\n" if number == 20 else "2,b\n"))
    with pytest.raises(InputError, match=r"d/20.csv, line 4: column 'x'.*The 41 rows before"):
        run("d", infer_rows=4, save="m.srmtds")


def test_every_command_takes_a_folder_and_a_resumed_run_takes_new_parts():
    for seed in range(2):
        write_table(put(f"d/{seed}.csv", ""), mixed_table(500, seed))
    run("d", save="m.srmtds")
    write_table("d/2.csv", mixed_table(500, 2))
    assert errors(run("d", save="m.srmtds", resume=True)) == errors(run("d/*.csv"))
    assert json_of("evaluate", "m.srmtds", "d")["rows"]["test"] == 1500
    report = json_of("compare", "d", "--test", "d/1.csv", "--learners", "srmtds")
    assert "also training rows" in json.dumps(report["warnings"])


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("metadata/00001-a.metadata.json", "an Iceberg"),
        ("_delta_log/0.json", "a Delta Lake"),
        (".hoodie/hoodie.properties", "a Hudi"),
    ],
)
def test_no_part_of_a_table_with_a_log_is_taken_for_its_rows(log, kind):
    for path in (f"lake/t/{log}", "lake/t/data/day=1/part.csv"):
        Path(path).parent.mkdir(parents=True)
        write(path, "x,y\n" + "1,a\n2,b\n" * 20)
    files = "lake/t/data/*/*.csv", "lake/**/*.csv", "lake/t/data/day=1/part.csv"
    for path in ("lake", "lake/t", "lake/t/data", "lake/t/data/day=1", "lake/t/data/day=*", *files):
        with pytest.raises(InputError, match=f"{kind} table, whose files may hold deleted rows"):
            read(path)
    for path in files:
        assert f"{kind} table" in run(path, input_format="csv")["warnings"][0]


def test_a_folder_of_other_metadata_makes_no_iceberg_table():
    for path in ("proj/metadata/report.pdf.metadata.json", "proj/exports/a.csv"):
        Path(path).parent.mkdir(parents=True)
        write(path, "x,y\n1,a\n2,b\n")
    assert len(read("proj/exports")) == 2
