"""No output destroys a file, each follows its extension, and a failure to write is explained."""

import csv
import gzip
import json
import os
import resource
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
from helpers import (
    COMMAND,
    command,
    errors,
    in_process,
    mixed_table,
    read,
    run,
    start,
    wait_until,
    write,
    write_table,
)

from srmtds_parallel import InputError, Model


@pytest.fixture
def files():
    Path("d").mkdir()
    for name in ("a.csv", "b.csv", "n.partial", "n.held", "d/part.csv"):
        write_table(name, mixed_table(100))
    write("c", "trees = 2")
    write("titled", "Towns\nx y\n1 a\n")
    run("a.csv", save="m")
    os.link("b.csv", "link")
    return contents()


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def shell(line, **options):
    line = f"{shlex.join(COMMAND)} {line}"
    return subprocess.run(line, shell=True, capture_output=True, text=True, timeout=180, **options)


@pytest.mark.parametrize(
    "line",
    [
        "--save b.csv a.csv",
        "--report b.csv a.csv",
        "--prequential --curve b.csv a.csv",
        "--prequential --curve titled a.csv",
        "scale --csv b.csv a.csv",
        "predict m -o b.csv a.csv",
        "b.csv --json >> b.csv",
        "a.csv --save m >> m",
        "- --save b.csv < b.csv",
        "- --prequential --curve link < b.csv",
        "predict m - -o b.csv < b.csv",
        "predict m b.csv >> b.csv",
        "predict m d -o d/part.csv",
        "predict m a.csv --config c -o c",
        "a.csv --config c --save c",
        "a.csv --config c --report c",
        "a.csv --test 'd/*' --save d/part.csv",
        "n.partial --save n",
        "a.csv --save n",
        "- --save n --checkpoint-every 5 < n.held",
        "a.csv --prequential --curve x --report x",
        "a.csv --prequential --curve x.partial --save x",
        "a.csv --from-model m --report m",
        "scale a.csv --csv x.svg --plot x.svg",
        "scale a.csv --config c --csv c",
        "compare d --report d/part.csv",
        "generate gen:sea -o m",
    ],
)
def test_no_output_replaces_an_input_or_another_output(files, line):
    done = shell(line)
    assert (done.returncode, "choose another name" in done.stderr) == (2, True), done.stderr
    assert contents() == files


def test_a_model_replaces_a_model_or_an_empty_file_and_a_page_leaves_its_neighbours(files):
    run("a.csv", from_model="m", save="m", report="n")
    run("a.csv", save=write("empty", ""), resume=True)
    assert Model.load("m").rows_learned == 2 * Model.load("empty").rows_learned
    assert Path("n.partial").read_bytes() == files[Path("n.partial")]


def test_predictions_replace_older_ones_and_a_warning_says_if_they_join_their_input(files):
    for _ in range(2):
        in_process("predict", "m", "a.csv", "--keep", "0,1,2", "-o", "p.csv")
    assert "will read it as data" in in_process("predict", "m", "d", "-o", "d/p.csv").stderr


def test_a_second_run_that_saves_to_the_same_file_is_refused_at_the_start(files):
    flags = ["--save", "x", "--checkpoint-every", 50, "--infer-rows", 9, "--workers", 0]
    with start("-", *flags, stdin=subprocess.PIPE) as first:
        first.stdin.write(Path("a.csv").read_text())
        first.stdin.flush()
        wait_until(Path("x").exists)
        with pytest.raises(InputError, match="another run is writing"):
            run("a.csv", save="d/../x")
        run("a.csv", save="y")
        first.communicate("")
    assert first.returncode == 0
    run("a.csv", save="x")


@pytest.mark.parametrize(("curve", "code"), [("fifo", 1), ("/dev/stdout", 0)])
def test_the_model_is_saved_when_the_reader_of_the_curve_goes(curve, code):
    os.mkfifo("fifo")
    flags = ["--prequential", "--curve", curve, "--save", "m", "--workers", 0]
    with start("gen:sea,rows=1000000000", *flags) as process:
        with open("fifo") if code else process.stdout as reader:
            assert reader.readline().startswith("rows,")
        assert process.wait(60) == code
        said = process.stderr.read()
    assert f"The {Model.load('m').rows_learned:,} rows before are saved in m" in said
    assert ("cannot write fifo" in said) == bool(code)


def test_a_resumed_pipe_names_the_input_row_and_counts_each_skipped_row_once():
    lines = [
        f"{i},{'1,2' if i % 10 == 9 else i % 7},{'' if i % 8 == 7 else i % 2}\n" for i in range(400)
    ]
    flags = ["-", "--on-bad-rows", "skip", "--infer-rows", 9, "--workers", 0, "--json"]
    saving = ["--save", "m", "--checkpoint-every", 200, "--resume"]
    header = "id,x,y\n"
    with start(*flags, *saving, stdin=subprocess.PIPE) as first:
        first.stdin.write(header + "".join(lines[:300]))
        first.stdin.flush()
        wait_until(Path("m").exists)
        first.kill()
    n_sent = [i + 1 for i in range(400) if i % 10 != 9 and i % 8 != 7][199]
    done = command(*flags, *saving, input=header + "".join(lines[n_sent:]))
    assert f"after row {n_sent} of the input" in done.stderr
    found, expected = (
        json.loads(done.stdout),
        json.loads(command(*flags, input=header + "".join(lines)).stdout),
    )
    assert (errors(found), found["rows"]) == (errors(expected), expected["rows"])
    assert found["warnings"] == expected["warnings"]


@pytest.mark.parametrize("closed", ["<&- >&- 2>&-", ">&-"])
def test_a_run_without_its_standard_streams_still_saves(files, closed):
    done = shell(f"a.csv --save x --workers 1 {closed}")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert Path("x").read_bytes() == Path("m").read_bytes()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("a.csv --workers 0 > /dev/full", "standard output"),
        ("predict m a.csv > /dev/full", "standard output"),
        ("predict m a.csv -o full.parquet", "full.parquet"),
        ("generate gen:sea -o full.csv.gz", "full.csv.gz"),
        ("a.csv --workers 0 --prequential --curve /dev/full", "/dev/full"),
    ],
)
def test_a_full_disk_is_named_with_the_remedy(files, line, name):
    for link in ("full.parquet", "full.csv.gz"):
        os.symlink("/dev/full", link)
    done = shell(line)
    expected = f"srmtds: error: cannot write {name}: No space left on device; free some space"
    assert (done.returncode, done.stderr[: len(expected)], done.stderr.count("\n")) == (
        1,
        expected,
        1,
    )


@pytest.mark.parametrize(
    ("limit", "size", "workers", "remedy"),
    [(resource.RLIMIT_NOFILE, 12, 5, "ulimit -n"), (resource.RLIMIT_FSIZE, 10**5, 0, "TMPDIR")],
)
def test_a_limit_of_the_system_is_named_with_the_remedy(files, limit, size, workers, remedy):
    limited = {"preexec_fn": lambda: resource.setrlimit(limit, (size, size))}
    done = command("gen:sea", "--workers", workers, **limited)
    assert (done.returncode, remedy in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    ), done.stderr


@pytest.mark.parametrize(
    ("limit", "size"), [(resource.RLIMIT_NOFILE, 40), (resource.RLIMIT_FSIZE, 30 * 2**20)]
)
def test_workers_make_do_with_modest_limits(limit, size):
    limited = {"preexec_fn": lambda: resource.setrlimit(limit, (size, size))}
    done = command("gen:sea,rows=5000", "--workers", 12, "--trees", 12, **limited)
    assert done.returncode == 0, done.stderr


def test_predictions_follow_the_extension_and_keep_their_types():
    frame = pd.DataFrame(
        {"id": [7, 8] * 20, "prediction": ['=a"\n', None] * 20, "y": [True, False] * 20}
    )
    frame.assign(x=[0.5, 2.0] * 20).to_parquet("t.parquet")
    run("t.parquet", target="y", save="m")
    readers = {
        "p.parquet": lambda path: pyarrow.parquet.read_table(path).to_pylist(),
        "p.jsonl.gz": lambda path: list(
            map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        ),
        "p.JSON": lambda path: json.loads(path.read_text()),
        "p.tsv": lambda path: list(csv.reader(path.read_text().splitlines(True), delimiter="\t")),
    }
    found = []
    for name, reader in readers.items():
        done = in_process(
            "predict", "m", "t.parquet", "--keep", "id,x,prediction", "--proba", "-o", name
        )
        assert done.returncode == 0, done.stderr
        found.append(reader(Path(name)))
    assert repr(found[0]) == repr(found[1]) == repr(found[2])
    first, second = ([repr(value) for value in row.values()][:4] for row in found[0][:2])
    assert (first, second) == (["7", "0.5", repr('=a"\n'), "True"], ["8", "2.0", "None", "False"])
    assert list(found[0][0])[2:] == ["prediction_input", "prediction", "p_True", "p_False"]
    assert found[3][1][:4] == ["7", "0.5", "'=a\"", "True"]


def test_a_table_without_rows_is_still_a_whole_file(files):
    in_process("predict", "m", write("none.csv", "size,colour,weight\n"), "-o", "p.parquet")
    assert pyarrow.parquet.read_table("p.parquet").to_pydict() == {"prediction": []}


def test_a_pipe_with_a_bad_row_still_gives_a_whole_file(files):
    reading, writing = os.pipe()
    os.write(writing, b"size,colour,weight\n9,red,0\n1\n")
    os.close(writing)
    done = in_process("predict", "m", f"/dev/fd/{reading}", "-o", "p.json", code=2)
    os.close(reading)
    assert "p.json has only the 1 row before" in done.stderr
    assert len(json.loads(Path("p.json").read_text())) == 1


@pytest.mark.parametrize("name", ["g.jsonl.zst", "g.json", "g.parquet.gz", "g.psv.bz2"])
def test_generated_rows_read_back_from_any_format(name):
    in_process("generate", "gen:sea,rows=9000", "-o", name)
    assert read(name) == read("gen:sea,rows=9000")


@pytest.mark.parametrize("name", ["p.xlsx", "p.arff", "p.csv.zip", "p.parquet.xz"])
def test_a_format_that_is_not_written_is_refused(files, name):
    done = in_process("predict", "m", "a.csv", "-o", name, code=2)
    assert (done.returncode, Path(name).exists(), f"cannot write {name}" in done.stderr) == (
        2,
        False,
        True,
    )


@pytest.mark.parametrize(
    ("top", "flags"),
    [("x,z,y\n", ["--encoding", "latin1"]), ("", ["--encoding", "latin1", "--no-header"])],
)
def test_predict_knows_data_that_only_its_flags_can_read(top, flags):
    run(write("t.csv", "x,z,y\n" + "1,é,a\n2,p,b\n" * 9), save="m")
    data = (top + "1,é,a\n2,p,b\n" * 9).encode("latin1")
    for name in ("a.csv", "b.csv"):
        Path(name).write_bytes(data)
    done = in_process("predict", "m", *flags, "-o", "b.csv", "a.csv", code=2)
    assert (done.returncode, Path("b.csv").read_bytes()) == (2, data)
    assert "b.csv is data" in done.stderr
    for _ in range(2):  # Its own output is as wide as the data.
        in_process("predict", "m", "a.csv", *flags, "--proba", "-o", "p.csv")
