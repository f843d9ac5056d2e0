"""Small files that unpack to a great deal are read in bounded batches, or refused."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import read

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import state
from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.formats import read_format
from srmtds_parallel.streams.formats.context import ReadContext

MOST_BYTES = 2**26


def first_batches(name, path, n=3):
    jobs = read_format(name, path, ReadContext(Settings(), Notices()))
    return [job(None) for _, job in zip(range(n), jobs, strict=False)]


@pytest.mark.parametrize("form", ["plain", "late", "in a list", "prefixes"])
def test_a_long_value_that_parquet_repeats_is_decoded_a_few_rows_at_a_time(form):
    places = np.ones(3000, np.int32)
    places[:50] = form == "plain"
    notes = pa.DictionaryArray.from_arrays(places, ["short", "ab" * 50_000])
    if form == "in a list":
        notes = pa.ListArray.from_arrays(np.arange(3001, dtype=np.int32), notes)
    options = {"store_schema": False, "compression": "zstd"}
    if form == "prefixes":
        notes = notes.dictionary_decode()
        options |= {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}
        options |= {"data_page_size": 2**30}
    pq.write_table(pa.table({"note": notes, "y": np.arange(3000) % 2}), "t.parquet", **options)
    batches = first_batches("parquet", "t.parquet")
    assert len(batches) == 3
    assert max(each.n_bytes(each.n_rows) for each in batches) < MOST_BYTES


def test_one_long_value_does_not_make_every_batch_small():
    notes = ["x" * 2**20 if at == 7 else "ok" for at in range(100_000)]
    pq.write_table(pa.table({"note": notes, "y": np.arange(100_000) % 2}), "t.parquet")
    assert first_batches("parquet", "t.parquet", 1)[0].n_rows > 10_000


def test_a_parquet_row_of_millions_of_items_is_refused():
    items = pa.ListArray.from_arrays([0, 5_000_000], np.zeros(5_000_000, np.int8))
    pq.write_table(pa.table({"items": items, "x": [1], "y": [1]}), "t.parquet")
    with pytest.raises(InputError, match=r"'items.*a row is over 16 MB"):
        read("t.parquet")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "top", "row"),
    [("csv", "note,y\n", "{},a\n"), ("jsonl", "", '{{"note":"{}","y":1}}\n')],
)
def test_the_first_rows_of_a_file_of_long_cells_are_bounded_in_bytes(name, top, row):
    with gzip.open(f"t.{name}.gz", "wt", compresslevel=1) as out:
        out.write(top + row.format("ab" * 2**19) * 150)
    assert max(x.n_bytes(x.n_rows) for x in first_batches(name, f"t.{name}.gz")) < MOST_BYTES
    assert len(read(f"t.{name}.gz")) == 150


def test_a_model_keeps_a_short_name_for_a_long_category():
    notes = ["x" * 20_000 + "a", "x" * 20_000 + "b"] * 20
    model = Model().learn({"note": notes}, [0, 1] * 20)
    assert model.predict({"note": notes[:2]}).tolist() == [0, 1]
    model.save("m.srmtds")
    assert max(map(len, state.load("m.srmtds").schema.attributes[0].categories.names)) < 300
