import os
import pty
import subprocess
import tomllib

import pytest
from helpers import (
    COMMAND,
    ROOT,
    command,
    errors,
    in_process,
    json_of,
    mixed_table,
    write,
    write_table,
)

from srmtds_parallel.report.run import headlines


def test_the_main_job_prints_the_papers_results_then_the_vote():
    done = command("--trees", 5, "--workers", 5, write_table("data.csv", mixed_table(3000)))
    assert done.returncode == 0
    labels = ["Target label", "tree", "Minimum error", "Maximum training time", "Error of the vote"]
    places = [done.stdout.index(label) for label in labels]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "cannot read absent.csv: No such file"),
        (["good.csv", "--test", "absent.csv"], "cannot read absent.csv"),
        (["*.arff"], "no file matches *.arff"),
        (
            ["prdeict", "m", "good.csv"],
            "no command, file or folder 'prdeict'. Did you mean predict?",
        ),
        (["sevre", "x"], "no command, file or folder 'sevre'"),
        (["empty.csv"], "empty.csv is empty"),
        (["header.csv"], "header.csv has no rows"),
        (["good.csv", "--target", "lable"], "no column 'lable'. Did you mean 'label'?"),
        (["ragged.csv"], "ragged.csv, line 4: the row has 3 cells where the table has 2"),
        (["good.csv", "--trees", "0"], "--trees must be a whole number from 1"),
        (["good.csv", "--test-fraction", "1"], "--test-fraction must be a number at least 0 and"),
        (["good.csv", "--max-memory", "lots"], "--max-memory must be a size"),
        (["good.csv", "--tres", "3"], "Did you mean --trees?"),
        (["good.csv", "--config", "bad.toml"], "bad.toml: there is no setting 'tres'"),
        (["gen:wave"], "there is no generator 'wave'"),
        ([], "name some data"),
    ],
)
def test_a_mistake_gets_exit_code_2_and_one_message(arguments, cause):
    good = "x,label\n1,a\n2,b\n"
    files = {"good": good, "empty": "", "header": "x,label\n", "ragged": good + "3,a,b\n4,b\n"}
    for name, text in files.items():
        write(f"{name}.csv", text)
    write("bad.toml", "tres = 3")
    done = in_process(*arguments, code=2)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert len([line for line in done.stderr.splitlines() if "compiling" not in line]) == 1


def test_flags_win_over_the_config_file():
    write("c.toml", 'trees = 3\nn-min = 50\nmax_memory = "1MB"\n')
    settings = json_of("gen:led24,rows=500", "--config", "c.toml", "--trees", 2)["settings"]
    assert (settings["trees"], settings["n_min"], settings["max_memory"]) == (2, 50, 2**20)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_shipped_configs_are_valid_and_used(path):
    written = {k.replace("-", "_"): v for k, v in tomllib.loads(path.read_text()).items()}
    settings = json_of("gen:led24,rows=500", "--config", path)["settings"]
    assert written
    assert {name: settings[name] for name in written} == written


@pytest.mark.parametrize(
    "spec", ["gen:waveform21,rows=9000,seed=3", "gen:led24,rows=9000,noise=0.1"]
)
def test_generated_rows_read_back_with_the_same_result(spec):
    in_process("generate", spec, "-o", "rows.csv.gz")
    assert errors(json_of("rows.csv.gz")) == errors(json_of(spec))


def test_a_terminal_gets_a_progress_bar_with_rows_per_second():
    ours, theirs = pty.openpty()
    arguments = [*COMMAND, "gen:waveform21,rows=1e12"]
    with subprocess.Popen(arguments, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"rows/s" not in shown:
            shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert b"training" in shown


@pytest.mark.slow
def test_the_first_run_says_that_it_compiles_and_a_damaged_cache_costs_only_time(tmp_path):
    def messages():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        done = command("gen:led24,rows=100", env=environment)
        assert done.returncode == 0
        return done.stderr

    assert "compiling" in messages()
    for index in tmp_path.rglob("*._count_vote-*"):
        index.write_bytes(index.read_bytes()[:40])
    assert messages() == ""


def test_the_rate_leaves_out_a_long_start():
    report = json_of("gen:led24,rows=1000", "--workers", 0, "--test-fraction", 0)

    def remark(startup):
        times = {"wall_seconds": startup + 1, "phase_seconds": {"startup": startup}}
        return headlines(report | times)[-1][-1]

    assert remark(1) == "one process, 500 rows/s"
    assert remark(9) == "one process, 1,000 rows/s after 9.000 s of start-up"
